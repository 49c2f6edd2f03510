"""Each query of one embedding as plain Cypher, for versions 5 and 25.

A query reads the state once, takes property names and constants from it, and reads it again after its last property:
see `state`. With a state of another signature, all that follows is null.
"""

from collections.abc import Sequence
from typing import NamedTuple

from gdbembed.database import Manifest
from gdbembed.formula import Expr
from gdbembed.printing import Printer, Stored
from gdbembed_neo4j import state
from gdbembed_neo4j.names import MARKER, META, has_type, key_property, label, prefix, relationship, string, user_edges


def let(value: str, name: str, body: str) -> str:
    """Cypher has no local variables, but a list of one item names a value."""
    return f"[{name} IN [{value}] | {body}][0]"


def with_z(value: str, body: str) -> str:
    """The same for a number named z, without building a list for each dimension of each node."""
    return f"reduce(z = {value}, once IN [0] | {body})"


printer = Printer(
    {
        "exp": "exp({0})",
        "log": "log({0})",
        "sqrt": "sqrt({0})",
        "fabs": "abs({0})",
        "atan2": "atan2({0}, {1})",
        "fmax": "CASE WHEN {0} < {1} THEN {1} ELSE {0} END",
        "fmin": "CASE WHEN {0} > {1} THEN {1} ELSE {0} END",
        "above": "CASE WHEN {0} > {1} THEN {2} ELSE {3} END",
        "sigmoid": "(1.0 / (1.0 + exp(-({0}))))",
        "softplus": with_z("{0}", "CASE WHEN z > 30 THEN z WHEN z < -15 THEN exp(z) ELSE log(1 + exp(z)) END"),
        "log_softplus": with_z("{0}", "CASE WHEN z > 30 THEN log(z) WHEN z < -15 THEN z ELSE log(log(1 + exp(z))) END"),
        "smooth_max": with_z(
            "({0} - ({1})) / ({2})",
            "CASE WHEN z > 30 THEN {0} WHEN z < -30 THEN {1} ELSE {1} + ({2}) * log(1 + exp(z)) END",
        ),
    },
    lambda value: repr(value).replace("e+", "e"),
)
WIDTH = f"toInteger(state[{state.WIDTH}])"
DIMS = f"range(0, {WIDTH} - 1)"
NEAR, ANYWHERE = 250, 100  # nodes that are scored first, beyond k, to set the threshold that prunes the rest


def failure(message: str) -> str:
    """An expression that raises an error with this text in it, which Cypher has no function for."""
    return f"date('gdbembed: {message}' + left(toString(state[0]), 0))"


def indented(lines: Sequence[str]) -> str:
    return "\n".join(f"  {line}" for line in lines)


class Body(NamedTuple):
    # The variable that a CALL block takes each node from, and the parameter that names it otherwise.
    nodes: dict[str, str]
    clauses: list[str]
    embedded: bool = True  # whether only nodes that have an embedding are found


class Cypher(Stored):
    def __init__(self, name: str, manifest: Manifest) -> None:
        super().__init__(manifest)
        self.name, self.source, self.labels = name, manifest["source"], manifest["source"]["label"]
        self.scalars = state.scalar_names(manifest)
        self.joined_at = state.CONSTANTS + len(self.scalars)
        self.read_state = f"COLLECT {{ MATCH (m:{META} {{name: '{name}'}}) RETURN m.state }}[0]"

    def bodies(self) -> dict[str, Body]:
        return {
            "energy": Body({"src": "src", "dst": "dst"}, self.pair("energy", "energy")),
            "probability": Body({"src": "src", "dst": "dst"}, self.pair("probability", self.pair_chance())),
            "successors": Body({"src": "node"}, self.top(incoming=False)),
            "predecessors": Body({"dst": "node"}, self.top(incoming=True)),
        }

    def queries(self) -> dict[str, list[str]]:
        """Each query whole, and as a CALL block on nodes of the caller's."""
        return {query: [self.whole(body), self.block(body)] for query, body in self.bodies().items()}

    # The frame of every query. A body has `state`, `names`, and its nodes as `a` and `b`.

    def opening(self) -> list[str]:
        names = f"CASE state[{state.STAGED}] WHEN 0.0 THEN '{prefix(self.name, False)}' WHEN 1.0 THEN '{prefix(self.name, True)}' END"
        return [
            f"WITH {self.read_state} AS state",
            f"WITH CASE state[{state.SIGNATURE}] WHEN {state.signature(self.manifest)}.0 THEN state END AS state",
            f"WITH state, coalesce({names}, '_gdbembed') AS names",
        ]

    def whole(self, body: Body) -> str:
        found = [f"{self.find(parameter, body.embedded)} AS {end}" for end, parameter in zip("ab", body.nodes.values())]
        return "\n".join(
            [*self.opening(), *([f"WITH state, names, {', '.join(found)}"] if found else []), *body.clauses]
        )

    def block(self, body: Body) -> str:
        """Where the caller's node is `src` already, the rows leave that column out."""
        given = ", ".join(["WITH state, names", *(f"{variable} AS {end}" for end, variable in zip("ab", body.nodes))])
        last = body.clauses[-1].replace("row.src AS src, ", "") if body.nodes else body.clauses[-1]
        return f"CALL ({', '.join(body.nodes)}) {{\n{indented([*self.opening(), given, *body.clauses[:-1], last])}\n}}"

    def matches(self, key: str, type: str | None = None) -> str:
        """The list of nodes that have a key."""
        branches = [
            f"MATCH (n{label(name)} {{{key_property(self.source, name)}: {key}}}) WHERE {has_type('n', self.source, name)}"
            + (f" AND coalesce({type} = {string(name)}, true)" if type else "")
            for name in self.labels
        ]
        return f"COLLECT {{ {' UNION '.join(f'{branch} RETURN n' for branch in branches)} }}"

    def find(self, parameter: str, embedded: bool) -> str:
        """The node that a parameter names. Cypher has no optional parameters, so a type is asked for only where some
        key is ambiguous.
        """
        found = self.matches(f"${parameter}", f"${parameter}_type" if self.manifest["ambiguous"] else None)
        found = f"[n IN {found} WHERE {self.embedded('n')}]" if embedded else found
        ambiguous = failure(f"the key names several nodes; give {parameter}_type")
        return let(found, "z", f"CASE WHEN size(z) > 1 THEN z[{ambiguous}.day] ELSE z[0] END")

    def in_graph(self, node: str) -> str:
        return f"({' OR '.join(node + label(name) for name in self.labels)})" if any(self.labels) else "true"

    def embedded(self, node: str) -> str:
        return f"{self.property(node, MARKER)} IS NOT NULL"

    def property(self, node: str, suffix: str) -> str:
        return f"{node}[names + '{suffix}']"

    def checked(self, value: str) -> str:
        """The value, if the properties that it came from have not been reused meanwhile."""
        intact = f"state IS NULL OR {self.read_state}[{state.INTACT_FROM}] <= state[{state.STAMP}]"
        return (
            f"CASE WHEN {intact} THEN {value} ELSE "
            f"[{value}][{failure('a new version replaced the one being read; run the query again')}.day] END"
        )

    def by_type(self, node: str, values: Sequence[str]) -> str:
        if len(values) == 1:
            return values[0]
        return (
            f"CASE {' '.join(f'WHEN {node}{label(name)} THEN {value}' for name, value in zip(self.labels, values))} END"
        )

    def key(self, node: str) -> str:
        return self.by_type(node, [f"{node}.{key_property(self.source, name)}" for name in self.labels])

    def type(self, node: str) -> str:
        return self.by_type(node, [string(name) for name in self.labels])

    def identity(self, node: str, column: str = "node", type_column: str = "type") -> dict[str, str]:
        return {column: self.key(node)} | ({type_column: self.type(node)} if self.manifest["types"] else {})

    def joined(self, src: str, dst: str) -> str:
        """Whether some edge joined the types of these two nodes."""
        count = len(self.labels)
        places = [self.by_type(node, [str(i) for i in range(count)]) for node in (src, dst)]
        return f"state[{self.joined_at} + {count} * {places[0]} + {places[1]}] = 1" if count > 1 else "true"

    # Formulas.

    def text(self, expressions: Sequence[Expr], **names: str) -> list[str]:
        def symbol(name: str) -> str:
            if name in names:
                return names[name]
            if name[0] != "c":
                return f"{name}[i]"
            if name[2:] in self.scalars:
                return f"state[{state.CONSTANTS + self.scalars.index(name[2:])}]"
            first = self.joined_at + len(self.labels) ** 2
            return f"state[{first} + {state.vector_names(self.manifest).index(name[2:])} * {WIDTH} + i]"

        return printer(expressions, symbol)

    def chance(self, energy: str) -> str:
        return self.text([self.probability], io_energy=energy)[0]

    def pair_chance(self) -> str:
        return (
            f"CASE WHEN energy IS NULL THEN null WHEN {self.joined('a', 'b')} THEN {self.chance('energy')} ELSE 0.0 END"
        )

    def lists(self, node: str, end: str) -> str:
        return ", ".join(f"{self.property(node, field)} AS {end}_{field}" for field in self.fields)

    def sums(self) -> list[str]:
        return [f"reduce(s = 0.0, i IN {DIMS} | s + {term})" for term in self.text(self.formula.terms)]

    def head(self, sums: Sequence[str]) -> str:
        if self.formula.head == self.formula.sums[0]:
            return sums[0]
        head = self.text([self.formula.head], **{f"s_{j}": f"sums[{j}]" for j in range(len(sums))})[0]
        return let(f"[{', '.join(sums)}]", "sums", head)

    def score(self, src: str, dst: str, kept: str) -> list[str]:
        """Clauses that add `energy`, of the edge between two nodes, to the variables that are kept."""
        ends = [
            f"CASE state[{state.FLIPPED}] WHEN 0.0 THEN {first} ELSE {second} END"
            for first, second in ((src, dst), (dst, src))
        ]
        whole = " AND ".join(f"{end}_{self.fields[0]} IS NOT NULL" for end in "uv")
        return [
            f"WITH {kept}, {ends[0]} AS u, {ends[1]} AS v",
            f"WITH {kept}, {self.lists('u', 'u')}, {self.lists('v', 'v')}",
            f"WITH {kept}, CASE WHEN {whole} THEN {self.head(self.sums())} END AS energy",
        ]

    def pair(self, column: str, value: str) -> list[str]:
        return [
            *self.score("a", "b", "state, names, a, b"),
            f"WITH state, {value} AS value",
            f"RETURN {self.checked('value')} AS {column}",
        ]

    def linked(self, node: str, directed: bool, incoming: bool = False) -> str:
        """The list of a node's targets or sources, right now, in a graph that relationship types define."""
        edge = (
            f"{'<' * (directed and incoming)}-[{relationship(self.source['rel'])}]-{'>' * (directed and not incoming)}"
        )
        return f"[({node}){edge}(far) WHERE {self.in_graph('far')} | far]"

    def neighbours(self, node: str, name: str, incoming: bool = False) -> str:
        """A clause that adds the same list for any graph, without holding all of a query's edges."""
        directed = self.manifest["directed"]
        if "rel" in self.source:
            return f"WITH *, {self.linked(node, directed, incoming)} AS {name}"
        ways = ["[src, dst]", "[dst, src]"][:: -1 if incoming else 1][: 1 if directed else 2]
        edges = f"CALL () {{ {user_edges(self.source)} UNWIND [{', '.join(ways)}] AS edge RETURN edge }}"
        return f"CALL ({node}) {{ {edges} WITH edge WHERE edge[0] = {node} RETURN collect(edge[1]) AS {name} }}"

    def every_node(self, node: str) -> str:
        return f"MATCH ({node}{':' * any(self.labels)}{'|'.join(label(name)[1:] for name in self.labels)})"

    def top(self, incoming: bool) -> list[str]:
        ends = ("b", "a") if incoming else ("a", "b")
        kept = "state, names, a, taken"
        absent = f"{self.joined(*ends)} AND b <> a AND NOT b IN taken"
        lines = [
            self.neighbours("a", "taken", incoming)
            if self.manifest["settings"]["target"] == "edges"
            else "WITH *, [] AS taken"
        ]
        scan = [f"{self.every_node('b')} WHERE {self.embedded('a')}"]
        if self.formula.bounds:
            # No node whose bound is above the k-th lowest energy of some sample can be among the top k.
            near = f"(a)-[{relationship(self.source['rel']) if 'rel' in self.source else ''}*1..6]-(b)"
            some = f"WHERE {self.in_graph('b')} AND {absent} RETURN b LIMIT"
            sample = [
                f"CALL (*) {{ MATCH {near} WITH DISTINCT b {some} {NEAR} + $k UNION {self.every_node('b')} {some} {ANYWHERE} + $k }}",
                *self.score(*ends, kept),
                "WITH energy ORDER BY energy LIMIT $k",
                "RETURN CASE WHEN count(energy) = $k THEN max(energy) * 1.000001 + 1e-5 ELSE 1e300 END AS most",
            ]
            is_container = f"state[{state.FLIPPED}] = {int(incoming)}"
            lines += [
                f"CALL (state, names, a, taken) {{\n{indented(sample)}\n}}",
                f"WITH {kept}, most, {self.lists('a', 'a')}",
            ]
            bounds = [self.bound(container, contained) for container, contained in ("ab", "ba")]
            scan += [
                f"WITH *, {self.lists('b', 'b')}",
                f"WHERE CASE WHEN {is_container} THEN {bounds[0]} ELSE {bounds[1]} END <= most",
            ]
        scan += [f"WITH {kept}, b WHERE {absent}", *self.score(*ends, "state, names, b")]
        scan += [
            f"WITH state, names, b, energy WHERE energy IS NOT NULL ORDER BY energy, {self.property('b', MARKER)} LIMIT $k"
        ]
        return [*lines, *self.listed(scan, self.identity("b") | {"probability": self.chance("energy")})]

    def bound(self, container: str, contained: str) -> str:
        """A lower bound of the energy, which stops adding once it passes `most`."""
        assert self.formula.bounds
        names = {
            f"{end}_{field}": f"{node}_{field}[i]"
            for end, node in (("u", container), ("v", contained))
            for field in self.fields
        }
        terms = self.text(self.formula.bounds, **names)
        return self.head(
            [f"reduce(s = 0.0, i IN {DIMS} | CASE WHEN s > most THEN s ELSE s + {term} END)" for term in terms]
        )

    def listed(self, clauses: Sequence[str], columns: dict[str, str]) -> list[str]:
        """Return a row for each that the clauses give, once all are computed and checked, even if there are none."""
        row = ", ".join(f"{name}: {value}" for name, value in columns.items())
        return [
            f"CALL (*) {{\n{indented([*clauses, f'RETURN collect({{{row}}}) AS rows'])}\n}}",
            f"UNWIND {self.checked('rows')} AS row",
            "RETURN " + ", ".join(f"row.{name} AS {name}" for name in columns),
        ]
