"""The SQL of the queries that need the model, and what all queries share.

DuckDB pastes a macro's arguments into its body, where a column of the same name would capture them. So each macro
first selects its arguments on their own, under names that begin with `gdbembed_`, and uses only those afterwards.
"""

from collections.abc import Sequence

from gdbembed.models.core.formula import Expr
from gdbembed.node_columns import VECTOR_SIZE
from gdbembed.runtime.errors import listing
from gdbembed.storage.manifest import Manifest
from gdbembed.storage.printing import Printer, StoredFormulas, pruning_limit
from gdbembed_duckdb import keys
from gdbembed_duckdb.catalog import failure, literal
from gdbembed_duckdb.framing import Frame, failing
from gdbembed_duckdb.reading import as_name
from gdbembed_duckdb.source import DuckDBSource


def number(value: float) -> str:
    """DuckDB reads 0.5 as a DECIMAL. An exponent prevents that, but 1.5 leaves it out of a backup."""
    return repr(value) if "e" in repr(value) else f"{value!r}e0::DOUBLE"


printer = Printer(
    {
        "exp": "exp({0})",
        "log": "ln({0})",
        "sqrt": "sqrt({0})",
        "fabs": "abs({0})",
        "fmax": "greatest({0}, {1})",
        "fmin": "least({0}, {1})",
        "atan2": "atan2({0}, {1})",
        "sigmoid": "(1 / (1 + exp(-({0}))))",
        "softplus": "CASE WHEN {0} > 30 THEN {0} WHEN {0} < -15 THEN exp({0}) ELSE ln(1 + exp({0})) END",
        "log_softplus": "CASE WHEN {0} > 30 THEN ln({0}) WHEN {0} < -15 THEN {0} ELSE ln(ln(1 + exp({0}))) END",
        "smooth_max": "CASE WHEN {0} > {1} + 30 * ({2}) THEN {0} WHEN {1} > {0} + 30 * ({2}) THEN {1} "
        "ELSE {1} + ({2}) * ln(1 + exp(({0} - ({1})) / ({2}))) END",
        "above": "CASE WHEN {0} > {1} THEN {2} ELSE {3} END",  # as 2.0 stores if(), 1.x cannot read it
    },
    number,
)
MARGIN = 32  # nodes scored exactly beyond k, to set the threshold that prunes the rest


class Sql(StoredFormulas[DuckDBSource]):
    def __init__(self, name: str, manifest: Manifest[DuckDBSource], tables: Sequence[str]) -> None:
        super().__init__(manifest)
        self.name = name
        self.table = f"{name}_store"
        self.key_type = self.source.key_type
        self.frame = Frame(name, manifest, tables)

    def bodies(self) -> dict[str, str]:
        """The SQL of each view and macro, by the suffix of its name."""
        if not self.fields:
            refusal = failing(failure(f"{self.name} was published without a model"), {"probability": "DOUBLE"})
            return {"nodes": self.nodes()} | dict.fromkeys(
                ("energy", "probability", "successors", "predecessors", "shortcuts"), refusal
            )
        return {
            "nodes": self.nodes(),
            "energy": self.pair("p.energy", with_offset=False),
            "probability": self.pair(self.pair_chance()),
            "successors": self.top(incoming=False),
            "predecessors": self.top(incoming=True),
        }

    def identity(self, row: str) -> str:
        return f"{row}.node AS node" + (f", {row}.type AS type" if self.typed else "")

    def nodes(self) -> str:
        arrays = [f"s.{field}::FLOAT[] AS {field}" for field in self.fields]
        if not self.manifest.settings.soft_codes:
            arrays = [a.replace("FLOAT", "UTINYINT") if f.binary else a for a, f in zip(arrays, self.model.fields())]
        arrays += [
            f"{[value] * self.model.width}::UTINYINT[] AS {name}" for name, value in self.model.fillers().items()
        ]
        if "vector" in self.manifest.columns:
            arrays.append(f"s.vector::FLOAT[{VECTOR_SIZE}] AS vector")
        return f"SELECT {', '.join([self.identity('s'), *arrays])} FROM {self.table} s WHERE s.id >= 0"

    def arguments(
        self, *nodes: str, others: Sequence[str] = (), where: str = "true", of_today: bool = False, rel: bool = True
    ) -> str:
        """With `of_today`, `rel` may name a relation that has come since training."""
        given = [
            f"{keys.from_argument(node, self.source)} AS gdbembed_{node}, {node}_type::VARCHAR AS gdbembed_{node}_type"
            for node in nodes
        ]
        given += [f"{other} AS gdbembed_{other}" for other in others]
        if not (rel and self.manifest.relations):
            return f"(SELECT {', '.join(given) or 1} WHERE {where}) q"
        given.append(f"{as_name('rel')} AS gdbembed_rel")
        names = self.manifest.relation_names
        known = f"q.gdbembed_rel IS NULL OR q.gdbembed_rel IN ({', '.join(map(literal, names))})"
        unknown = failure("No relation '", "q.gdbembed_rel", f"'. Available: {listing(names)}.")
        if of_today:
            new = f"CASE WHEN {known} THEN NULL ELSE q.gdbembed_rel END"  # so that a known one reads no edge
            known += f" OR EXISTS (FROM gdbembed_edges e WHERE e.rel = {new})"
        return f"(SELECT * FROM (SELECT {', '.join(given)} WHERE {where}) q WHERE CASE WHEN {known} THEN true ELSE {unknown} END) q"

    def is_asked(self, edge: str, given: str) -> str:
        """Whether an edge has the relation that the arguments name, if they name one."""
        return (
            f"({given}.gdbembed_rel IS NULL OR {edge}.rel = {given}.gdbembed_rel)"
            if self.manifest.relations
            else "true"
        )

    def ambiguous(self, node: str, key: str) -> str:
        return failure("The key ", key, f" names nodes of several types. Give {node}_type := ...")

    def find(self, row: str, node: str) -> str:
        """Join the stored row of the node that an argument names."""
        key = f"q.gdbembed_{node}"
        type = f"q.gdbembed_{node}_type"
        which = (
            f"CASE WHEN {row}.node <> {key} THEN false WHEN {type} IS NOT NULL THEN {row}.type = {type} "
            f"WHEN {row}.ambiguous THEN {self.ambiguous(node, key)} ELSE true END"
        )
        return f"JOIN {self.table} {row} ON {row}.node = {key}" + (f" AND {which}" if self.typed else "")

    def anchor(self) -> str:
        """The arguments and the stored row of `node`, after the check that every query begins with."""
        return f"SELECT s.*, q.* FROM {self.arguments('node', where=self.frame.check)} {self.find('s', 'node')}"

    def among(self) -> str:
        """The ids of the nodes in the table that `among` names; none if it names none. Its column `type` is optional."""
        rows = f"SELECT NULL::VARCHAR AS type WHERE false UNION ALL BY NAME FROM query_table(coalesce(among, '{self.table}'))"
        same_type = f" AND coalesce({as_name('c.type')} = b.type, true)" if self.typed else ""
        return (
            f"SELECT DISTINCT b.id FROM ({rows}) c JOIN {self.table} b ON b.node = {keys.from_argument('c.node', self.source)}"
            f"{same_type} WHERE among IS NOT NULL"
        )

    def candidates(self) -> str:
        """The stored rows that `among` leaves, given a step of that name."""
        return (
            f"(SELECT b.* FROM {self.table} b LEFT JOIN gdbembed_among c ON c.id = b.id "
            "WHERE b.id >= 0 AND (among IS NULL OR c.id IS NOT NULL))"
        )

    def joined(self, src: str, dst: str) -> str:
        """Whether some edge joined these two types."""
        pairs = [f"{src} = {literal(a)} AND {dst} = {literal(b)}" for a, b in self.manifest.joined]
        return f"({' OR '.join(pairs)})" if self.typed else "true"

    def offset(self, src: str, dst: str) -> str:
        """What these two types add to an energy, as a further term."""
        cases = [
            f"WHEN {src} = {literal(a)} AND {dst} = {literal(b)} THEN {number(offset)}"
            for a, b, offset in self.manifest.offsets
        ]
        return f" + CASE {' '.join(cases)} ELSE 0 END" if cases else ""

    def text(self, expressions: Sequence[Expr], **names: str) -> list[str]:
        def symbol(name: str) -> str:
            value = self.constants.get(name[2:]) if name[0] == "c" else None
            return f"({number(value)})" if isinstance(value, float) else names.get(name, name)

        return printer(expressions, symbol)

    def chance(self, row: str, listed: bool = True) -> str:
        return self.text([self.listed_probability if listed else self.probability], io_energy=f"{row}.energy")[0]

    def shared_list(self, name: str) -> str:
        return f"[{', '.join(map(number, self.constants[name]))}]"

    def shared_entry(self, name: str, i: int) -> str:
        return number(self.constants[name][i - 1])

    def energies(self, src: str, dst: str, keep: dict[str, str], rows: str, with_offset: bool = True) -> str:
        """Select `keep`, which must tell pairs apart, and the energy, for each pair of stored rows in `FROM rows`."""
        offset = self.offset(f"{src}.type", f"{dst}.type") if with_offset else ""
        keep = keep | ({"added": f"0{offset}"} if offset else {})
        ends = dict(zip(self.ends(), (src, dst)))
        lists = {f"{end}_{field}": f"{row}.{field}" for end, row in ends.items() for field in self.fields}
        lists |= {f"c_{name}": self.shared_list(name) for name in self.vectors}
        spread = [f"{value} AS {name}" for name, value in keep.items()]
        spread += [f"unnest({values})::DOUBLE AS {name}" for name, values in lists.items()]
        sums = {f"s_{j}": f"sum({term})" for j, term in enumerate(self.text(self.formula.terms))}
        kept = ", ".join(f"d.{name}" for name in keep)
        head = self.text([self.formula.head], **sums)[0]
        head += " + d.added" if offset else ""
        return f"SELECT {kept}, {head} AS energy FROM (SELECT {', '.join(spread)} FROM {rows}) d GROUP BY {kept}"

    def written_out(self, anchor_end: str, terms: Sequence[Expr]) -> str:
        """The sums s_0, s_1, ... with no loop, which is the fastest way to scan: the anchor `a`, whose entries are
        columns, against a stored row `b`.
        """

        def at(i: int) -> list[str]:
            names = {
                f"{end}_{field}": f"a.{field}_{i}" if end == anchor_end else f"b.{field}[{i}]::DOUBLE"
                for end in "uv"
                for field in self.fields
            }
            return self.text(terms, **names, **{f"c_{name}": self.shared_entry(name, i) for name in self.vectors})

        sums = [total(parts) for parts in zip(*map(at, range(1, self.model.width + 1)))]
        return ", ".join(f"{text} AS s_{j}" for j, text in enumerate(sums))

    def pair_chance(self) -> str:
        return f"CASE WHEN {self.joined('p.a_type', 'p.b_type')} THEN {self.chance('p', listed=False)} ELSE 0 END"

    def pair(self, result: str, with_offset: bool = True) -> str:
        rows = f"{self.arguments('src', 'dst')} {self.find('a', 'src')} {self.find('b', 'dst')}"
        keep = {"a_type": "a.type", "b_type": "b.type"}
        return f"SELECT {result} FROM ({self.energies('a', 'b', keep, rows, with_offset)}) p"

    def live(self, incoming: bool = False, directed: bool | None = None) -> str:
        """Today's edges as (near, near_type, far, far_type) and any `rel`, both ways round where direction means nothing."""
        directed = self.manifest.directed if directed is None else directed
        ways = [("src", "dst"), ("dst", "src")][:: -1 if incoming else 1][: 1 if directed else 2]
        select = "SELECT e.{0} AS near, e.{0}_type AS near_type, e.{1} AS far, e.{1}_type AS far_type"
        select += f"{', e.rel' if self.manifest.relations else ''} FROM gdbembed_edges e"
        return f"({' UNION ALL '.join(select.format(*way) for way in ways)})"

    def is_node(self, edge_end: str, row: str) -> str:
        same_type = f" AND {edge_end}_type = {row}.type" if self.typed else ""
        return f"{edge_end} = {row}.node{same_type}"

    def present(self) -> str:
        """The nodes of today's graph as (near, near_type), with repeats. With text or features, they need no edge."""
        if self.source.content:
            return "(SELECT n.key AS near, n.type AS near_type FROM gdbembed_listed n)"
        return self.live(directed=False)

    def gone(self) -> str:
        """The ids of the nodes that have left the graph."""
        return f"SELECT s.id FROM {self.table} s ANTI JOIN {self.present()} e ON {self.is_node('e.near', 's')}"

    def with_chance(self, src: str, dst: str, keep: dict[str, str], rows: str, listed: bool = True) -> str:
        """As `energies`, with the `relation` and the `probability` of each pair that can be an edge."""
        rows = f"{rows} AND {self.joined(f'{src}.type', f'{dst}.type')}"
        scored = self.energies(src, dst, keep, rows)
        return f"SELECT p.*, 0 AS relation, {self.chance('p', listed)} AS probability FROM ({scored}) p"

    def top(self, incoming: bool) -> str:
        ends = ("b", "a") if incoming else ("a", "b")
        entries = ", ".join(
            f"s.{field}[{i}]::DOUBLE AS {field}_{i}" for field in self.fields for i in range(1, self.model.width + 1)
        )
        sums = self.written_out(self.ends(incoming)[0], self.formula.bounds or self.formula.terms)
        # Joins stand where IN would be plainer. In a call for each row of a table, IN takes time quadratic in the nodes,
        # and DuckDB 1.5 cannot anti-join a step.
        types = [f"{end}.type" for end in ends]
        scan = (
            f"SELECT d.id, {self.text([self.formula.head])[0]} + d.added AS energy "
            f"FROM (SELECT b.id, 0{self.offset(*types)} AS added, {sums} "
            f"FROM (SELECT s.id, s.type, {entries} FROM gdbembed_anchor s LEFT JOIN gdbembed_gone g ON g.id = s.id WHERE g.id IS NULL) a, "
            f"{self.candidates()} b WHERE {self.joined(*types)}) d "
            "LEFT JOIN gdbembed_taken t ON t.id = d.id WHERE t.id IS NULL"
        )
        taken = "SELECT a.id FROM gdbembed_anchor a UNION ALL SELECT g.id FROM gdbembed_gone g"
        if self.manifest.settings.target != "reach":  # where direct neighbours are answers too
            taken += (
                f" UNION ALL SELECT b.id FROM gdbembed_anchor a JOIN {self.live(incoming)} e ON {self.is_node('e.near', 'a')} "
                f"JOIN {self.table} b ON {self.is_node('e.far', 'b')}"
            )
        steps = {
            "anchor": self.anchor(),
            "among": self.among(),
            "gone": self.gone(),
            "taken": taken,
        }

        def exact(ids: str) -> str:
            return self.energies(
                *ends, {"id": "b.id"}, f"gdbembed_anchor a, ({ids}) i JOIN {self.table} b ON b.id = i.id"
            )

        if self.formula.bounds:
            steps["bound"] = scan
            steps["sample"] = exact(
                f"SELECT l.id FROM gdbembed_bound l ORDER BY l.energy ASC, l.id ASC LIMIT k + {MARGIN}"
            )
            limit = "SELECT max(t.energy) FROM (SELECT s.energy FROM gdbembed_sample s ORDER BY s.energy ASC LIMIT k) t"
            steps["scored"] = exact(
                f"SELECT l.id FROM gdbembed_bound l WHERE l.energy <= {pruning_limit(f'({limit})')}"
            )
        else:
            steps["scored"] = scan
        steps["best"] = "SELECT s.* FROM gdbembed_scored s ORDER BY s.energy ASC, s.id ASC LIMIT k"
        return (
            f"{with_steps(steps)} SELECT {self.identity('s')}, {self.chance('p')} AS probability "
            f"FROM gdbembed_best p JOIN {self.table} s ON s.id = p.id ORDER BY p.energy ASC, p.id ASC"
        )


def total(parts: Sequence[str]) -> str:
    """A balanced sum, since DuckDB limits the depth of an expression."""
    middle = len(parts) // 2
    return f"({total(parts[:middle])} + {total(parts[middle:])})" if middle else parts[0]


def with_steps(steps: dict[str, str]) -> str:
    return "WITH " + ",\n".join(f"gdbembed_{name} AS MATERIALIZED ({body})" for name, body in steps.items()) + "\n"
