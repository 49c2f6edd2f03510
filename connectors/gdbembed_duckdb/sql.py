"""The tables, views and macros of one embedding.

DuckDB pastes a macro's arguments into its body, where a column of the same name would capture them. So each macro
first selects its arguments on their own, under names that begin with `gdbembed_`, and uses only those afterwards.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from gdbembed.database import Manifest
from gdbembed.formula import Expr
from gdbembed.printing import Printer, Stored
from gdbembed.queries import QUERIES, TYPE_ARGUMENTS, Query
from gdbembed_duckdb.catalog import INTEGERS, literal
from gdbembed_duckdb.reading import live_edges


def number(value: float) -> str:
    """With an exponent, since DuckDB reads 0.5 as a DECIMAL."""
    return repr(value) if "e" in repr(value) else f"{value!r}e0"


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
        "above": "if({0} > {1}, {2}, {3})",
    },
    number,
)
MARGIN = 32  # nodes scored exactly beyond k, to set the threshold that prunes the rest


class Sql(Stored):
    def __init__(self, name: str, manifest: Manifest) -> None:
        super().__init__(manifest)
        self.name, self.table = name, f"{name}_store"
        self.key_type: str = manifest["source"]["key_type"]
        self.typed = bool(manifest["types"])

    def rows(self, nodes: pa.Table) -> pa.Table:
        """The rows to store: numbered, and marked where a key belongs to nodes of several types."""
        key = (
            nodes["node"].combine_chunks().dictionary_encode().indices.to_numpy()
            if self.typed
            else np.arange(len(nodes))
        )
        nodes = nodes.append_column("ambiguous", pa.array(np.bincount(key)[key] > 1))
        return nodes.add_column(0, "id", pa.array(np.arange(len(nodes), dtype=np.int32)))

    def store(self, rows: str) -> str:
        return f"CREATE TABLE {self.table} AS SELECT * REPLACE (CAST(node AS {self.key_type}) AS node) FROM {rows}"

    def bodies(self) -> dict[str, str]:
        """The SQL of each view and macro, by the suffix of its name, in an order in which they can be created."""
        stand_in = ", ".join(f"NULL::{self.key_type} AS {end}" for end in ("src", "dst"))
        return {
            "nodes": self.nodes(),
            "edges": f"SELECT {stand_in}, NULL::VARCHAR AS src_type, NULL::VARCHAR AS dst_type",
            "key": self.key(),
            "energy": self.pair("p.energy"),
            "probability": self.pair(f"if({self.joined('p.a_type', 'p.b_type')}, {self.chance('p')}, 0)"),
            "successors": self.top(incoming=False),
            "predecessors": self.top(incoming=True),
        }

    def objects(self) -> Iterator[tuple[str, str, str]]:
        """Each one's kind, suffix, and the statement that creates it."""
        for suffix, body in self.bodies().items():
            arguments, single, _ = QUERIES.get(suffix) or (
                Query(("key",), single=True) if suffix == "key" else Query(())
            )
            types = [f"{TYPE_ARGUMENTS[end]} := NULL" for end in arguments if end in TYPE_ARGUMENTS]
            macro = f"CREATE MACRO {self.name}_{suffix}({', '.join([*arguments, *types])}) AS"
            if not arguments:
                yield "VIEW", suffix, f"CREATE VIEW {self.name}_{suffix} AS {body}"
            else:
                yield (
                    ("MACRO", suffix, f"{macro} ({body})")
                    if single
                    else ("MACRO TABLE", suffix, f"{macro} TABLE {body}")
                )
        # Only now the real edges: DuckDB refuses to create a macro whose parameter is named like a column within a view.
        yield "VIEW", "edges", f"CREATE OR REPLACE VIEW {self.name}_edges AS {live_edges(self.manifest['source'])}"

    def identity(self, row: str) -> str:
        return f"{row}.node AS node" + (f", {row}.type AS type" if self.typed else "")

    def nodes(self) -> str:
        arrays = [f"s.{field}::FLOAT[] AS {field}" for field in self.fields]
        if not self.manifest["settings"]["soft_codes"]:
            arrays = [a.replace("FLOAT", "UTINYINT") if f.binary else a for a, f in zip(arrays, self.model.fields())]
        arrays += [
            f"{[value] * self.model.width}::UTINYINT[] AS {name}" for name, value in self.model.fillers().items()
        ]
        return f"SELECT {self.identity('s')}, {', '.join(arrays)} FROM {self.table} s"

    def key(self) -> str:
        """An argument in the keys' own type, or NULL if it is none of them. 7.5 is not rounded to a key."""
        cast = f"try_cast(key AS {self.key_type})"
        return f"if(try_cast(key AS DOUBLE) % 1 = 0, {cast}, NULL)" if self.key_type in INTEGERS else cast

    def arguments(self, *nodes: str, others: Sequence[str] = ()) -> str:
        keys = [
            f"{self.name}_key({node}) AS gdbembed_{node}, {node}_type::VARCHAR AS gdbembed_{node}_type"
            for node in nodes
        ]
        return f"(SELECT {', '.join([*keys, *(f'{other} AS gdbembed_{other}' for other in others)])}) q"

    def find(self, row: str, node: str) -> str:
        """Join the stored row of the node that an argument names."""
        key, type = f"q.gdbembed_{node}", f"q.gdbembed_{node}_type"
        ambiguous = f"error('The key ' || {key} || ' names nodes of several types. Give {node}_type := ...')"
        which = (
            f"CASE WHEN {row}.node <> {key} THEN false WHEN {type} IS NOT NULL THEN {row}.type = {type} "
            f"WHEN {row}.ambiguous THEN {ambiguous} ELSE true END"
        )
        return f"JOIN {self.table} {row} ON {row}.node = {key}" + (f" AND {which}" if self.typed else "")

    def joined(self, src: str, dst: str) -> str:
        """Whether some edge joined these two types."""
        pairs = [f"{src} = {literal(a)} AND {dst} = {literal(b)}" for a, b in self.manifest["joined"]]
        return f"({' OR '.join(pairs)})" if self.typed else "true"

    def text(self, expressions: Sequence[Expr], **names: str) -> list[str]:
        def symbol(name: str) -> str:
            value = self.constants.get(name[2:]) if name[0] == "c" else None
            return f"({number(value)})" if isinstance(value, float) else names.get(name, name)

        return printer(expressions, symbol)

    def chance(self, row: str) -> str:
        return self.text([self.probability], io_energy=f"{row}.energy")[0]

    def energies(self, src: str, dst: str, keep: dict[str, str], rows: str) -> str:
        """Select `keep`, which must tell pairs apart, and the energy, for each pair of stored rows in `FROM rows`."""
        ends = dict(zip(self.ends(), (src, dst)))
        lists = {f"{end}_{field}": f"{row}.{field}" for end, row in ends.items() for field in self.fields}
        lists |= {f"c_{name}": f"[{', '.join(map(number, self.constants[name]))}]" for name in self.vectors}
        spread = [f"{value} AS {name}" for name, value in keep.items()]
        spread += [f"unnest({values})::DOUBLE AS {name}" for name, values in lists.items()]
        sums = {f"s_{j}": f"sum({term})" for j, term in enumerate(self.text(self.formula.terms))}
        kept = ", ".join(f"d.{name}" for name in keep)
        head = self.text([self.formula.head], **sums)[0]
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
            return self.text(
                terms, **names, **{f"c_{name}": number(self.constants[name][i - 1]) for name in self.vectors}
            )

        sums = [total(parts) for parts in zip(*map(at, range(1, self.model.width + 1)))]
        return ", ".join(f"{text} AS s_{j}" for j, text in enumerate(sums))

    def pair(self, result: str) -> str:
        rows = f"{self.arguments('src', 'dst')} {self.find('a', 'src')} {self.find('b', 'dst')}"
        keep = {"a_type": "a.type", "b_type": "b.type"}
        return f"SELECT {result} FROM ({self.energies('a', 'b', keep, rows)}) p"

    def live(self, incoming: bool = False, directed: bool | None = None) -> str:
        """Today's edges as (near, near_type, far, far_type), both ways round where direction means nothing."""
        directed = self.manifest["directed"] if directed is None else directed
        ways = [("src", "dst"), ("dst", "src")][:: -1 if incoming else 1][: 1 if directed else 2]
        select = "SELECT e.{0} AS near, e.{0}_type AS near_type, e.{1} AS far, e.{1}_type AS far_type FROM {2}_edges e"
        return f"({' UNION ALL '.join(select.format(*way, self.name) for way in ways)})"

    def is_node(self, edge_end: str, row: str) -> str:
        same_type = f" AND {edge_end}_type = {row}.type" if self.typed else ""
        return f"{edge_end} = {row}.node{same_type}"

    def top(self, incoming: bool) -> str:
        ends = ("b", "a") if incoming else ("a", "b")
        entries = ", ".join(
            f"s.{field}[{i}]::DOUBLE AS {field}_{i}" for field in self.fields for i in range(1, self.model.width + 1)
        )
        sums = self.written_out(self.ends(incoming)[0], self.formula.bounds or self.formula.terms)
        scan = (
            f"SELECT d.id, {self.text([self.formula.head])[0]} AS energy FROM (SELECT b.id, {sums} "
            f"FROM (SELECT s.id, s.type, {entries} FROM gdbembed_anchor s) a, {self.table} b "
            f"WHERE {self.joined(*(f'{end}.type' for end in ends))}) d "
            "WHERE d.id NOT IN (SELECT t.id FROM gdbembed_taken t UNION ALL SELECT a.id FROM gdbembed_anchor a)"
        )
        steps = {
            "anchor": f"SELECT s.* FROM {self.arguments('node')} {self.find('s', 'node')}",
            "taken": f"SELECT b.id FROM gdbembed_anchor a JOIN {self.live(incoming)} e ON {self.is_node('e.near', 'a')} "
            f"JOIN {self.table} b ON {self.is_node('e.far', 'b')}",
        }

        if self.manifest["settings"]["target"] == "reach":  # direct neighbours are reachable too
            steps["taken"] = "SELECT a.id FROM gdbembed_anchor a"

        def exact(ids: str) -> str:
            return self.energies(*ends, {"id": "b.id"}, f"gdbembed_anchor a, {self.table} b WHERE b.id IN ({ids})")

        if self.formula.bounds:
            # No node whose bound is above the k-th lowest energy of some sample can be among the top k.
            steps["bound"] = scan
            steps["sample"] = exact(f"SELECT l.id FROM gdbembed_bound l ORDER BY l.energy, l.id LIMIT k + {MARGIN}")
            limit = "SELECT max(t.energy) FROM (SELECT s.energy FROM gdbembed_sample s ORDER BY s.energy LIMIT k) t"
            steps["scored"] = exact(f"SELECT l.id FROM gdbembed_bound l WHERE l.energy <= ({limit}) * 1.000001 + 1e-5")
        else:
            steps["scored"] = scan
        steps["best"] = "SELECT s.* FROM gdbembed_scored s ORDER BY s.energy, s.id LIMIT k"
        return (
            f"{with_steps(steps)} SELECT {self.identity('s')}, {self.chance('p')} AS probability "
            f"FROM gdbembed_best p JOIN {self.table} s ON s.id = p.id ORDER BY p.energy, p.id"
        )


def total(parts: Sequence[str]) -> str:
    """A balanced sum, since DuckDB limits the depth of an expression."""
    middle = len(parts) // 2
    return f"({total(parts[:middle])} + {total(parts[middle:])})" if middle else parts[0]


def with_steps(steps: dict[str, str]) -> str:
    return "WITH " + ",\n".join(f"gdbembed_{name} AS MATERIALIZED ({body})" for name, body in steps.items()) + "\n"
