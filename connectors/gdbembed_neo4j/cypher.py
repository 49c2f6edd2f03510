"""The Cypher of the queries that need the model's formula, for versions 5 and 25."""

from collections.abc import Sequence

from gdbembed.models.core.base import MAX_DIM
from gdbembed.models.core.formula import Expr
from gdbembed.storage.manifest import Manifest
from gdbembed.storage.printing import Printer, StoredFormulas, pruning_limit
from gdbembed_neo4j import state
from gdbembed_neo4j.framing import NODE_COLUMNS, Body, Frame
from gdbembed_neo4j.names import ID_LISTS, MARKER
from gdbembed_neo4j.patterns import block, every, first_k, let
from gdbembed_neo4j.source import Neo4jSource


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
TO_ORDER = 30  # nodes, which show in which dimensions the others will be pruned soonest


class Cypher(StoredFormulas[Neo4jSource]):
    def __init__(self, name: str, manifest: Manifest[Neo4jSource]) -> None:
        super().__init__(manifest)
        self.labels = self.source.label
        self.frame = Frame(name, manifest)
        self.graph = self.frame.graph
        self.scalars = state.scalar_names(manifest)
        self.joined_at = state.CONSTANTS + len(self.scalars)

    def bodies(self) -> dict[str, Body]:
        """By the name of the query, with any options after it."""
        if not self.fields:
            return {}
        return {
            "energy": self.pair("energy", "energy"),
            "probability": self.pair("probability", self.pair_chance()),
            **{
                query + " among" * among: Body({end: "node"}, *self.top(end == "dst", among), lists=("among",) * among)
                for query, end in (("successors", "src"), ("predecessors", "dst"))
                for among in (False, True)
            },
        }

    def texts(self, bodies: dict[str, Body]) -> dict[str, list[str]]:
        return {name: self.frame.texts(self.opened(name.split()[0], body)) for name, body in bodies.items()}

    def opened(self, query: str, body: Body) -> Body:
        """With any clauses that must come first."""
        return body

    def identity(self, node: str, column: str = "node", type_column: str = "type") -> dict[str, str]:
        type = {type_column: self.graph.type(node)} if self.typed else {}
        return {column: self.graph.key(node), **type, NODE_COLUMNS[column]: node}

    def type_number(self, node: str) -> str:
        return self.graph.by_type(node, [str(i) for i in range(len(self.labels))])

    def by_types(self, first: int, src: str, dst: str) -> str:
        """The entry for the types of two nodes, of the matrix that begins at this place in the state."""
        return f"state[{first} + {len(self.labels)} * {self.type_number(src)} + {self.type_number(dst)}]"

    def joined(self, src: str, dst: str) -> str:
        """Whether some edge joined the types of these two nodes."""
        return f"{self.by_types(self.joined_at, src, dst)} = 1" if len(self.labels) > 1 else "true"

    def offset(self, src: str, dst: str) -> str:
        """What the types of these two nodes add to their energy."""
        return self.by_types(state.HAS_HUBS - len(self.labels) ** 2, src, dst)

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

    def chance(self, energy: str, listed: bool = True) -> str:
        return self.text([self.listed_probability if listed else self.probability], io_energy=energy)[0]

    def pair_chance(self) -> str:
        return f"CASE WHEN energy IS NULL THEN null WHEN {self.joined('a', 'b')} THEN {self.chance('energy', listed=False)} ELSE 0.0 END"

    def lists(self, node: str, end: str) -> str:
        return ", ".join(f"{self.frame.property(node, field)} AS {end}_{field}" for field in self.fields)

    def sums(self, terms: Sequence[Expr]) -> list[str]:
        return [f"reduce(s = 0.0, i IN {DIMS} | s + {term})" for term in self.text(terms)]

    def head(self, sums: Sequence[str]) -> str:
        if self.formula.head == self.formula.sums[0]:
            return sums[0]
        head = self.text([self.formula.head], **{f"s_{j}": f"sums[{j}]" for j in range(len(sums))})[0]
        return let(f"[{', '.join(sums)}]", "sums", head)

    def score(self, src: str, dst: str, kept: str, with_offset: bool = True) -> list[str]:
        """Clauses that add `energy`, of the edge between two nodes, to the variables that are kept."""
        ends = [
            f"CASE state[{state.FLIPPED}] WHEN 0.0 THEN {first} ELSE {second} END"
            for first, second in ((src, dst), (dst, src))
        ]
        whole = " AND ".join(f"{end}_{self.fields[0]} IS NOT NULL" for end in "uv")
        first, later, energy = kept, kept, self.head(self.sums(self.formula.terms))
        if with_offset and len(self.labels) > 1:
            first, later, energy = f"{kept}, {self.offset(src, dst)} AS added", f"{kept}, added", f"{energy} + added"
        return [
            f"WITH {first}, {ends[0]} AS u, {ends[1]} AS v",
            f"WITH {later}, {self.lists('u', 'u')}, {self.lists('v', 'v')}",
            f"WITH {kept}, CASE WHEN {whole} THEN {energy} END AS energy",
        ]

    def pair(self, column: str, value: str) -> Body:
        score = self.score("a", "b", "state, names, a, b", with_offset=column != "energy")
        clauses = [*score, f"WITH state, {value} AS value"]
        return Body({"src": "src", "dst": "dst"}, clauses, {column: self.frame.checked("value")})

    def top(self, incoming: bool, among: bool) -> tuple[list[str], dict[str, str]]:
        neighbours = self.graph.neighbours("a", "false" if self.manifest.directed else "true", incoming)
        columns = self.identity("b") | {"probability": "probability"}
        clauses, columns = self.frame.listed(self.best(incoming, among), columns)
        return [*neighbours, *clauses], columns

    def every_candidate(self, among: bool) -> str:
        """A clause that binds `b`, to which a WHERE can be added."""
        if among:
            return "UNWIND COLLECT { UNWIND among AS n RETURN DISTINCT n } AS b WITH *"
        return f"MATCH (b{self.graph.any_label()})" if self.graph.by_rel else "UNWIND ends AS b WITH *"

    def best(self, incoming: bool, among: bool) -> list[str]:
        """Clauses that bind `b`, `relation` and `probability` for the top k, after those of `neighbours`."""
        graph = self.graph
        ends = ("b", "a") if incoming else ("a", "b")
        every_node = self.every_candidate(among)
        absent = "NOT b IN taken" if self.manifest.settings.target == "edges" else "true"
        wanted = every(self.joined(*ends), "b <> a", absent, self.frame.embedded("b"))
        wanted = every(wanted, graph.has_edge("b")) if graph.by_rel or among else wanted
        lines, scan = [f"WITH * WHERE a IS NOT NULL AND {graph.has_edge('a')}"], [every_node]
        if self.formula.bounds:
            sample = self.threshold(every_node, wanted, self.score(*ends, "state, names"), among, incoming)
            terms, lists = self.bound_terms(incoming), f"WITH *, {self.lists('b', 'b')}"
            lines += [block("CALL (*)", sample), f"WITH *, {self.lists('a', 'a')}"]
            lines += [self.by_telling(f"{every_node} WHERE {self.frame.embedded('b')}", lists, terms)]
            scan += [lists, f"WHERE {self.up_to_most(terms)} <= most"]
        best = first_k("energy", self.frame.property("b", MARKER))
        scan += [f"WITH b WHERE {wanted}", *self.score(*ends, "state, names, b")]
        scan += [f"WITH state, names, b, energy WHERE energy IS NOT NULL WITH * {best}"]
        return [*lines, *scan, f"WITH b, 0 AS relation, {self.chance('energy')} AS probability"]

    def chance_of_edge(self) -> list[str]:
        """Clauses that bind `chance` for the edge from `a` to `b`, and leave `code`."""
        return [*self.score("a", "b", "state, names, a, b, code"), f"WITH code, {self.pair_chance()} AS chance"]

    def threshold(self, every_node: str, wanted: str, score: Sequence[str], among: bool, incoming: bool) -> list[str]:
        """Clauses that return `most`, an energy that no node of the top k passes, from a sample.

        The nodes that are suggested for `a`, with their companions, bring it close to the lowest that will do.
        """
        graph = self.graph
        near = f"MATCH (a){graph.edge(False, hops='*1..6') if graph.by_rel else '-[*1..6]-'}(b) WITH DISTINCT b"
        is_scanned = every(wanted, graph.is_listed("b") if graph.by_rel else graph.has_edge("b"))
        close = f"{near} WHERE {is_scanned} RETURN b LIMIT {NEAR} + $k"
        guesses = self.frame.property("a", ID_LISTS["suggestions_in" if incoming else "suggestions"])
        companions = f"coalesce({self.frame.property('guess', ID_LISTS['companions'])}, [])"
        likely = (
            f"UNWIND {guesses} AS one MATCH (guess) WHERE id(guess) = one UNWIND [one] + {companions} AS other "
            f"MATCH (b) WHERE id(b) = other WITH DISTINCT b WHERE {is_scanned} RETURN b LIMIT {NEAR} + $k"
        )
        anywhere = f"{every_node} WHERE {wanted} RETURN b LIMIT {ANYWHERE} + $k"
        return [
            block("CALL (*)", [*([] if among else [likely, "UNION", close, "UNION"]), anywhere]),
            *score,
            "WITH energy ORDER BY energy LIMIT $k",
            f"RETURN CASE WHEN count(energy) = $k THEN {pruning_limit('max(energy)')} ELSE 1e300 END AS most",
        ]

    def bound_terms(self, incoming: bool) -> list[str]:
        """Dimension i's part of each sum of the bound, whichever of `a` and `b` is the container."""
        assert self.formula.bounds
        ways = [
            self.text(
                self.formula.bounds, **{f"{end}_{f}": f"{node}_{f}[i]" for end, node in ends for f in self.fields}
            )
            for ends in (zip("uv", "ab"), zip("uv", "ba"))
        ]
        return [f"CASE WHEN state[{state.FLIPPED}] = {int(incoming)} THEN {x} ELSE {y} END" for x, y in zip(*ways)]

    def by_telling(self, candidates: str, lists: str, terms: Sequence[str]) -> str:
        """A clause that binds `dims` to the dimensions, with those first that add most to some candidates' bounds."""
        clauses = [
            f"{candidates} WITH * LIMIT {TO_ORDER}",
            lists,
            f"UNWIND {DIMS} AS i WITH i, sum({' + '.join(terms)}) AS total",
            f"RETURN i ORDER BY total DESC LIMIT {MAX_DIM}",
        ]
        return block("WITH *, COLLECT", clauses, " AS dims")

    def up_to_most(self, terms: Sequence[str]) -> str:
        """A lower bound of the energy, which stops adding once it passes `most`."""
        return self.head(
            [f"reduce(s = 0.0, i IN dims | CASE WHEN s > most THEN s ELSE s + {term} END)" for term in terms]
        )
