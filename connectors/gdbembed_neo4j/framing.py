"""What surrounds every printed query: reading the state, checking it, and finding the nodes that it is about.

A query reads the state once, takes property names and constants from it, and reads it again after its last property:
see `state`. If the state is not one that the query was written for, it raises an error.
"""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from gdbembed.storage.manifest import Manifest
from gdbembed.storage.wrapping import wrap
from gdbembed_neo4j import state
from gdbembed_neo4j.names import FAILURE, META, OWN_KEY, OWN_TYPE, PREDICTED, prefix, string
from gdbembed_neo4j.patterns import Patterns, block, every, let
from gdbembed_neo4j.source import Neo4jSource


def failure(message: str) -> str:
    """An expression that raises an error with this text in it, which Cypher has no function for."""
    return f"date({string(FAILURE + message)})"


NODE_COLUMNS = {
    "node": "found_node",
    "src": "src_node",
    "dst": "dst_node",
    "path": "path_nodes",
}  # beside keys, in subqueries
STALE = failure("stale; print it again")
REPLACED = failure("a new version replaced the one being read; run the query again")


class Needs(Enum):
    """What a query depends on. It survives every change of anything else."""

    EDGES = auto()  # which relationships are the graph
    NODES = auto()  # that, and which properties are the keys
    MODEL = auto()  # those, and the model's formula


class Stored(NamedTuple):
    """What a version must have been published with."""

    place: int  # in the state
    what: str
    least: int = 1


class Body(NamedTuple):
    nodes: dict[str, str]  # by the variable that a CALL block takes a node from, the parameter that names it otherwise
    clauses: list[str]  # these have `state`, `names`, and the nodes as `a` and `b`
    columns: Mapping[str, str]
    needs: Needs = Needs.MODEL
    stored: Stored | None = None
    any_node: bool = False  # otherwise one without an embedding is null
    gathering: list[str] | None = None  # for a query that knows nodes from after training: clauses that come first
    by_key: Mapping[str, str] = {}  # other columns, where the nodes are named by keys
    lists: tuple[str, ...] = ()  # variables with lists of nodes, which parameters of the same names give as keys


class Frame:
    def __init__(self, name: str, manifest: Manifest[Neo4jSource]) -> None:
        self.name = name
        self.manifest = manifest
        self.graph = Patterns(manifest.source)
        self.read_state = self.of_metadata("m.state")

    def of_metadata(self, value: str) -> str:
        """A value of the metadata node `m`."""
        return f"COLLECT {{ MATCH (m:{META} {{name: '{self.name}'}}) RETURN {value} }}[0]"

    def chosen_relations(self, asked: str) -> str:
        """A list with the number of the relation that is asked about or, if that is null, of each predicted one."""
        chosen = f"[r IN range(0, size(predicted) - 1) WHERE coalesce(r = {asked}, predicted[r])]"
        return let(self.of_metadata(f"m[names + {PREDICTED!r}]"), "predicted", chosen)

    def texts(self, body: Body) -> list[str]:
        """A query as it is printed, as a CALL block on nodes of the caller's, and as the commands run it."""
        printed, asked = (self.whole(body, typed) for typed in (self.manifest.ambiguous, bool(self.manifest.types)))
        return [wrap(printed), wrap(self.subquery(body)), asked]

    def whole(self, body: Body, typed: bool) -> str:
        """Cypher has no optional parameters, so a printed query asks for types only where some key is ambiguous."""
        clauses = [*self.opening(body, by_key=True), *(body.gathering or []), *self.finding(body, typed)]
        clauses += [clause for name in body.lists for clause in self.finding_all(name, typed)]
        columns = {name: value for name, value in body.columns.items() if name not in NODE_COLUMNS.values()}
        return "\n".join([*clauses, *body.clauses, returning({**columns, **body.by_key})])

    def subquery(self, body: Body) -> str:
        """Where the caller's node is `src` already, the rows leave that column out."""
        given = [f"{self.admitted(body, variable)} AS {end}" for end, variable in zip("ab", body.nodes)]
        columns = {name: value for name, value in body.columns.items() if name not in body.nodes}
        clauses = [*self.opening(body, by_key=False), *([f"WITH *, {', '.join(given)}"] if given else [])]
        return block(
            f"CALL ({', '.join([*body.nodes, *body.lists])})",
            [*clauses, *(body.gathering or []), *body.clauses, returning(columns)],
        )

    def opening(self, body: Body, by_key: bool) -> list[str]:
        edges, nodes = state.edge_signature(self.manifest), state.key_signature(self.manifest)
        differs = f"state[{state.KEYS}..] <> [{nodes}, {edges}]"
        read = f"WITH {self.read_state} AS state"
        if body.needs is Needs.EDGES:  # it answers even where there is no embedding
            differs = differs if by_key else f"state[{state.EDGES}] <> {edges}"
            return [read, f"WITH state WHERE CASE WHEN {differs} THEN {STALE} IS NULL ELSE true END"]
        if body.needs is Needs.MODEL:
            differs += f" OR state[{state.SIGNATURE}] <> {state.signature(self.manifest)}"
        cases = [f"  WHEN state IS NULL OR {differs} THEN toString({STALE})"]
        if body.stored:
            cases += [
                f"  WHEN state[{body.stored.place}] < {body.stored.least} "
                f"THEN toString({failure(f'this version was published without {body.stored.what}')})"
            ]
        stable, staging = prefix(self.name, False), prefix(self.name, True)
        return [
            read,
            "WITH state, CASE",
            *cases,
            f"  WHEN state[{state.STAGED}] = 0 THEN '{stable}' ELSE '{staging}' END AS names",
        ]

    def finding(self, body: Body, typed: bool) -> list[str]:
        """Clauses that bind `a` and `b` to the nodes that the parameters name. 7 and '7' name the same."""
        if not body.nodes:
            return []
        parameters = list(body.nodes.values())
        pair = len(body.nodes) == 2
        key, type = ("key", "type") if pair else (f"${parameters[0]}", f"${parameters[0]}_type")
        steps = [
            f"WITH *, {forms(key)} AS keys",
            f"WITH *, {self.graph.with_key('keys', type if typed else None)} AS found",
        ]
        found = "found"
        if self.graph.open and body.needs is not Needs.MODEL:
            search = f"WHEN found = [] AND {self.graph.has_unlisted()} THEN {self.graph.unlisted('keys')}"
            if body.gathering is None:  # stored values are on nodes of other labels once a later version has those
                grown = f"state[{state.LABELS}] <> {state.label_signature(self.manifest)}"
                stored = f"MATCH (n) WHERE {self.graph.key('n')} IN keys AND {self.embedded('n')} RETURN n"
                search = f"WHEN found = [] AND {grown} THEN COLLECT {{ {stored} }}"
            steps = [*steps, f"WITH *, CASE {search} ELSE found END AS nodes"]
            found = "nodes"
        advice = f"; give {' and '.join(f'{name}_type' for name in parameters)}" if typed else ""
        several = failure(f"a key names several nodes{advice}")
        if body.needs is not Needs.EDGES and len(self.graph.labels) > 1:  # a namesake may have come since
            embedded = f"[n IN {found} WHERE size({found}) = 1 OR {self.embedded('n')}]"
            steps = [*steps, f"WITH *, {embedded} AS known"]
            found = "known"
        only = f"{found}[CASE WHEN size({found}) > 1 THEN {several}.day ELSE 0 END]"
        if pair:
            each = "UNWIND [$src, $dst] AS key"
            if typed:
                each = "UNWIND [[$src, $src_type], [$dst, $dst_type]] AS given WITH given[0] AS key, given[1] AS type"
            ends = ", ".join(f"{self.admitted(body, f'pair[{i}]')} AS {end}" for i, end in enumerate("ab"))
            return [block("WITH *, COLLECT", [each, *steps, f"RETURN {only}"], " AS pair"), f"WITH *, {ends}"]
        if body.any_node:
            return [*steps, f"WITH state, names, {'edges, ' if body.gathering else ''}{only} AS a"]
        return [*steps, f"WITH state, names, {only} AS n", f"WITH state, names, {self.admitted(body, 'n')} AS a"]

    def finding_all(self, name: str, typed: bool) -> list[str]:
        """Clauses that bind a list of nodes. A key in a basket must name only one that is the target of an edge."""
        of_a_type = typed and name == "nodes"
        clauses = [
            f"WITH *, COLLECT {{ UNWIND ${name} AS key UNWIND {forms('key')} AS k RETURN k }} AS {name}_keys",
            f"WITH *, {self.graph.with_key(f'{name}_keys', '$node_type' if of_a_type else None)} AS {name}",
        ]
        if of_a_type:
            targets = (
                f"UNWIND nodes AS n WITH n WHERE any(entry IN {self.property('n', 'degrees')} WHERE entry % 2 = 0)"
            )
            twice = f"EXISTS {{ {targets} WITH toString({self.graph.key('n')}) AS key, count(*) AS times WHERE times > 1 RETURN key }}"
            several = failure("a key names several nodes; give node_type")
            clauses.append(f"WITH * WHERE CASE WHEN {twice} THEN {several} IS NULL ELSE true END")
        return clauses

    def admitted(self, body: Body, node: str) -> str:
        return node if body.any_node else f"CASE WHEN {self.embedded(node)} THEN {node} END"

    def embedded(self, node: str) -> str:
        """Whether a node has values that are its own, unlike a clone or a renamed node. It may be null for false."""
        own_key = f"{self.property(node, OWN_KEY)} = {self.graph.key(node)}"
        own_type = f"coalesce({self.property(node, OWN_TYPE)} IN labels({node}), true)"
        return every(own_key, own_type) if self.manifest.types else own_key

    def property(self, node: str, suffix: str) -> str:
        return f"{node}[names + '{suffix}']"

    def checked(self, value: str) -> str:
        """The value, if the properties that it came from have not been reused meanwhile."""
        intact = f"{self.read_state}[{state.INTACT_FROM}] <= state[{state.STAMP}]"
        return f"CASE WHEN {intact} THEN {value} ELSE [{value}][{REPLACED}.day] END"

    def listed(self, clauses: Sequence[str], columns: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        """Clauses and columns with a row for each that these give, once all are computed and checked."""
        row = ", ".join(f"{name}: {value}" for name, value in columns.items())
        rows = block("CALL (*)", [*clauses, f"RETURN collect({{{row}}}) AS rows"])
        return [rows, f"UNWIND {self.checked('rows')} AS row"], {name: f"row.{name}" for name in columns}


def forms(key: str) -> str:
    """The list of the values that a key may be stored as."""
    return f"[k IN [{key}, toString({key}), toIntegerOrNull({key})] WHERE k = {key} OR toString(k) = toString({key})]"


def returning(columns: Mapping[str, str]) -> str:
    return "RETURN " + ", ".join(f"{value} AS {name}" for name, value in columns.items())
