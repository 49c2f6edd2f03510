"""Cypher for the user's graph as it is now: its nodes' keys and types, and its edges.

Labels that were inferred say where to look first, and never limit the graph.
"""

from collections.abc import Mapping, Sequence

from gdbembed.storage.wrapping import indent
from gdbembed_neo4j.names import (
    has_type,
    is_positive,
    is_users,
    key_property,
    label,
    quote,
    relationship,
    string,
    user_edges,
)
from gdbembed_neo4j.source import Neo4jSource


def let(value: str, name: str, body: str) -> str:
    """Cypher has no local variables, but a list of one item names a value."""
    return f"[{name} IN [{value}] | {body}][0]"


def with_names(values: Mapping[str, str], body: str) -> str:
    """Several, each of which may use those before it."""
    for name, value in reversed(list(values.items())):
        body = let(value, name, body)
    return body


def block(opening: str, clauses: Sequence[str], closing: str = "") -> str:
    return f"{opening} {{\n{indent(chr(10).join(clauses))}\n}}{closing}"


def first_k(*keys: str) -> str:
    """The end of a WITH that keeps the k rows with the lowest keys.

    They are one list. Given several, the planner may sort all rows by the first, which takes memory for each.
    """
    return f"ORDER BY [{', '.join(keys)}] LIMIT $k"


def every(*conditions: str) -> str:
    return " AND ".join(condition for condition in conditions if condition != "true") or "true"


def where(*conditions: str) -> str:
    return "" if every(*conditions) == "true" else f" WHERE {every(*conditions)}"


class Patterns:
    def __init__(self, source: Neo4jSource) -> None:
        self.source = source
        self.labels = source.label
        self.by_rel = bool(source.rel)
        self.open = source.labels_inferred and any(self.labels)  # nodes of other labels may have joined
        self.keys = list(dict.fromkeys(key_property(source, name) for name in self.labels))

    def any_label(self) -> str:
        return f":{' | '.join(label(name)[1:] for name in self.labels)}" if any(self.labels) else ""

    def is_listed(self, node: str) -> str:
        tests = [node + label(name) for name in self.labels if name]
        return f"({' OR '.join(tests)})" if len(tests) > 1 else every(*tests)

    def in_graph(self, node: str) -> str:
        """Whether an end of an edge counts."""
        return "true" if self.open else self.is_listed(node)

    def by_type(self, node: str, values: Sequence[str], otherwise: str | None = None) -> str:
        if len(values) == 1:
            return values[0]
        cases = " ".join(f"WHEN {node}{label(name)} THEN {value}" for name, value in zip(self.labels, values))
        return f"CASE {cases}{f' ELSE {otherwise}' if otherwise and self.open else ''} END"

    def key(self, node: str) -> str:
        if len(self.keys) == 1:
            return f"{node}.{self.keys[0]}"
        own = [f"{node}.{key_property(self.source, name)}" for name in self.labels]
        return self.by_type(node, own, f"coalesce({', '.join(f'{node}.{key}' for key in self.keys)})")

    def type(self, node: str) -> str:
        return self.by_type(node, [string(name) for name in self.labels], f"labels({node})[0]")

    def with_key(self, keys: str, type: str | None = None) -> str:
        """The list of the listed nodes whose key is among `keys`."""
        if len(self.keys) == 1 and any(self.labels):
            of_type = f"coalesce({self.type('n')} = {type}, true)" if type and len(self.labels) > 1 else "true"
            return f"COLLECT {{ MATCH (n{self.any_label()}){where(f'n.{self.keys[0]} IN {keys}', of_type)} RETURN n }}"
        branches = [
            f"MATCH (n{label(name)}) WHERE n.{key_property(self.source, name)} IN {keys} AND {has_type('n', self.source, name)}"
            + (f" AND coalesce({type} = {string(name)}, true)" if type and name else "")
            for name in self.labels
        ]
        return f"COLLECT {{ {' UNION '.join(f'{branch} RETURN n' for branch in branches)} }}"

    def has_unlisted(self) -> str:
        """Whether some edge may end at a node of another label. Counts by label take no time."""
        if not self.by_rel:
            return "true"
        edge = "-->" if self.source.has_any_type else f"-[{relationship(self.source)}]->"
        listed = (f"COUNT {{ ({label(name)}){edge}() }} + COUNT {{ (){edge}({label(name)}) }}" for name in self.labels)
        return f"2 * COUNT {{ (){edge}() }} <> {' + '.join(listed)}"

    def unlisted(self, keys: str) -> str:
        """The list of the nodes of any label that have an edge and one of these keys. It needs `gather_edges`."""
        ends = f"MATCH (n){self.edge(False)}()" if self.by_rel else "UNWIND edges AS edge UNWIND edge AS n WITH n"
        return f"COLLECT {{ {ends} WHERE {self.key('n')} IN {keys} RETURN DISTINCT n }}"

    # A graph that relationship types define.

    def edge(self, directed: bool = True, incoming: bool = False, hops: str = "", name: str = "") -> str:
        left, right = ("<-", "-") if incoming else ("-", "->")
        inner = name if hops and self.source.has_any_type else relationship(self.source, name, only_edges=not hops)
        return f"{left if directed else '-'}[{inner}{hops}]{right if directed else '-'}"

    def is_edge(self, hop: str) -> str:
        """What a pattern of several `hops` cannot ask of each."""
        weight = self.source.weight
        return every(
            is_users(hop) if self.source.has_any_type else "true",
            is_positive(f"{hop}.{quote(weight)}") if weight else "true",
        )

    def linked(self, node: str, directed: bool, incoming: bool = False) -> str:
        """The list of a node's targets or sources."""
        return f"[({node}){self.edge(directed, incoming)}(far){where(self.in_graph('far'))} | far]"

    # A graph that a query defines has no pattern to follow, so a clause gathers what is needed of it.

    def edge_rows(self) -> str:
        """A clause that binds `near` and `far` to the source and the target of each edge."""
        whole = where("src IS NOT NULL AND dst IS NOT NULL", self.in_graph("src"), self.in_graph("dst"))
        weighed = [f"WITH * WHERE {is_positive(quote(self.source.weight))}"] if self.source.weight else []
        rows = [user_edges(self.source), *weighed, f"WITH src, dst{whole}"]
        return block("CALL ()", [*rows, "RETURN src AS near, dst AS far"])

    def gather_edges(self, directed: bool) -> list[str]:
        """Clauses that add `edges`, a list of pairs."""
        if self.by_rel:
            return []
        ways = "[[near, far]]" if directed else "[[near, far], [far, near]]"
        return [
            block("CALL ()", [self.edge_rows(), f"UNWIND {ways} AS edge", "RETURN collect(DISTINCT edge) AS edges"])
        ]

    def gather_ends(self) -> list[str]:
        """Clauses that add `ends`, which `has_edge` needs."""
        if self.by_rel:
            return []
        return [
            block("CALL ()", [self.edge_rows(), "UNWIND [near, far] AS one", "RETURN collect(DISTINCT one) AS ends"])
        ]

    def both_ways(self, both: str, incoming: bool = False) -> list[str]:
        """Clauses that bind `one` to each end of each edge, and `other` to its target, or null if it is the target.

        With `incoming` it is the other way round, and where the condition `both` holds `other` is never null.
        """
        first, second = ("far", "near") if incoming else ("near", "far")
        ways = f"[[{first}, {second}], [{second}, CASE WHEN {both} THEN {first} END]]"
        return [self.edge_rows(), f"UNWIND {ways} AS edge", "WITH edge[0] AS one, edge[1] AS other"]

    # Either kind.

    def neighbours(self, node: str, both: str, incoming: bool = False) -> list[str]:
        """Clauses that add `taken`, a node's targets or sources; or both, where the condition `both` holds.

        For a query they also add `ends`, which `has_edge` needs, and they do not hold all of its edges.
        """
        if not self.by_rel:
            gathered = f"RETURN collect(DISTINCT one) AS ends, collect(CASE WHEN one = {node} THEN other END) AS taken"
            return [block(f"CALL (state, {node})", [*self.both_ways(both, incoming), gathered])]
        one_way = self.linked(node, True, incoming)
        either_way = self.linked(node, False)
        taken = {"true": either_way, "false": one_way}.get(
            both, f"CASE WHEN {both} THEN {either_way} ELSE {one_way} END"
        )
        return [f"WITH *, {taken} AS taken"]

    def has_edge(self, node: str) -> str:
        """Whether a node is still in the graph. With text or features it needs no edge."""
        if self.source.content:
            return every(f"{node} IS NOT NULL", self.in_graph(node))
        if not self.by_rel:
            return f"{node} IN ends"
        return every(
            self.in_graph(node), f"EXISTS {{ ({node}){self.edge(False)}({'' if self.open else self.any_label()}) }}"
        )

    def linked_among(self, nodes: str, needed: str) -> str:
        """A clause that adds `linked`: those of these nodes that have an edge to another, where `needed` holds."""
        if self.by_rel:
            other = f"EXISTS {{ (n){self.edge(False)}(far){where('far <> n', self.in_graph('far'))} }}"
            return f"WITH *, [n IN {nodes} WHERE {needed} AND {other}] AS linked"
        ends = f"UNWIND [near, far] AS n WITH * WHERE near <> far AND n IN {nodes}"
        return block(
            "CALL (*)", [f"WITH * WHERE {needed}", self.edge_rows(), ends, "RETURN collect(DISTINCT n) AS linked"]
        )

    def next_to(self, node: str, directed: bool) -> str:
        """The list of a node's targets. It needs `gather_edges`."""
        return self.linked(node, directed) if self.by_rel else f"[edge IN edges WHERE edge[0] = {node} | edge[1]]"
