"""The SQL that differs for an embedding with several relations. In it, `r` is a relation's row."""

from collections.abc import Sequence

import pyarrow as pa

from gdbembed.graph.numbering import MAX_RELATIONS
from gdbembed.storage.manifest import Manifest
from gdbembed.storage.printing import concatenation
from gdbembed.suggestions import by_content
from gdbembed.suggestions.relational.paths import LONGEST
from gdbembed.suggestions.relational.reasons import AGAINST, ALONG, BY_PATH, CHANGED, without_a_path
from gdbembed_duckdb import keys
from gdbembed_duckdb.catalog import RELATION_TABLE, failure, literal
from gdbembed_duckdb.framing import failing
from gdbembed_duckdb.paths import PathQueries
from gdbembed_duckdb.source import DuckDBSource
from gdbembed_duckdb.sql import MARGIN, with_steps

BEST_FIRST = "p.probability DESC, p.relation ASC, p.energy ASC, p.id ASC"
SLACK = 0.9999  # as in `pruning_limit`, for a probability


def relation_rows(manifest: Manifest[DuckDBSource]) -> pa.Table:
    """`joined` has each pair of types as one number, and `offsets` what the pair adds to an energy."""
    places = {type: place for place, type in enumerate(manifest.types or [None])}
    rows = [
        {
            "id": number,
            "name": relation.name,
            "predicted": relation.predicted,
            "loops": relation.loops,
            "joined": [places[src] * len(places) + places[dst] for src, dst, _ in relation.joined],
            "offsets": [offset for _, _, offset in relation.joined],
            **{f"c_{name}": value for name, value in relation.constants.items()},
        }
        for number, relation in enumerate(manifest.relations)
    ]
    return pa.Table.from_pylist(rows)


class RelationQueries(PathQueries):
    def __init__(self, name: str, manifest: Manifest[DuckDBSource], tables: Sequence[str]) -> None:
        super().__init__(name, manifest, tables)
        self.relations = f"{name}_{RELATION_TABLE}"
        self.scalars = {f"c_{scalar.name}": f"r.c_{scalar.name}" for scalar in self.model.scalars()}

    # The model.

    def pair_chance(self) -> str:
        return f"CASE WHEN p.energy IS NULL THEN 0 ELSE {self.chance('p', listed=False)} END"

    def offset(self, src: str, dst: str) -> str:
        return f" + {self.offset_in('r', src, dst)}"

    def offset_in(self, row: str, src: str, dst: str) -> str:
        """NULL for two types that the relation does not join."""
        types = self.manifest.types
        cases = " ".join(f"WHEN {literal(type)} THEN {place}" for place, type in enumerate(types))
        pair = f"CASE {src} {cases} END * {len(types)} + CASE {dst} {cases} END" if types else "0"
        return f"{row}.offsets[list_position({row}.joined, {pair})]"

    def shared_list(self, name: str) -> str:
        return f"r.c_{name}"

    def shared_entry(self, name: str, i: int) -> str:
        return f"a.c_{name}_{i}"

    def energies(self, src: str, dst: str, keep: dict[str, str], rows: str, with_offset: bool = True) -> str:
        return super().energies(src, dst, keep | {"relation": "r.id"} | self.scalars, rows, with_offset)

    def pair(self, result: str, with_offset: bool = True) -> str:
        unnamed = failure("This embedding has several relations. Name one, with rel := ...")
        given = self.arguments("src", "dst", where=f"CASE WHEN rel IS NULL THEN {unnamed} ELSE true END")
        rows = f"{given} {self.find('a', 'src')} {self.find('b', 'dst')} JOIN {self.relations} r ON r.name = q.gdbembed_rel"
        return f"SELECT {result} FROM ({self.energies('a', 'b', {}, rows, with_offset)}) p JOIN {self.relations} r ON r.id = p.relation"

    def with_chances(self, energies: str, listed: bool = True) -> str:
        """The rows that have an energy, with their `probability`."""
        return (
            f"SELECT p.*, r.name AS name, {self.chance('p', listed)} AS probability FROM ({energies}) p "
            f"JOIN {self.relations} r ON r.id = p.relation WHERE p.energy IS NOT NULL"
        )

    def with_chance(self, src: str, dst: str, keep: dict[str, str], rows: str, listed: bool = True) -> str:
        return self.with_chances(self.energies(src, dst, keep, f"{rows} AND (r.loops OR {src}.id <> {dst}.id)"), listed)

    def first_steps(self, incoming: bool = False) -> dict[str, str]:
        """The node, the relations that are asked about, and which edges of those it has."""
        return {
            "anchor": self.anchor(),
            "asked": f"SELECT r.* FROM gdbembed_anchor a JOIN {self.relations} r ON coalesce(r.name = a.gdbembed_rel, r.predicted)",
            "taken": f"SELECT r.id AS relation, b.id FROM gdbembed_anchor a JOIN {self.live(incoming)} e ON {self.is_node('e.near', 'a')} "
            f"JOIN gdbembed_asked r ON r.name = e.rel JOIN {self.table} b ON {self.is_node('e.far', 'b')} "
            "UNION ALL SELECT r.id, a.id FROM gdbembed_anchor a, gdbembed_asked r WHERE NOT r.loops",
        }

    def scan(self, incoming: bool) -> str:
        """The energy of each absent edge of the node, or a bound of it. A relation is applied to the node only once."""
        end = self.ends(incoming)[0]
        related, formula = self.formula.anchored(end)
        terms = formula.bounds or formula.terms
        used = {str(symbol) for term in terms for symbol in term.free_symbols}
        entries = [f"{value} AS {name}" for name, value in self.scalars.items()]
        for i in range(1, self.model.width + 1):
            shared = {f"c_{name}": f"r.c_{name}[{i}]" for name in self.vectors}
            own = {f"{end}_{field}": f"s.{field}[{i}]::DOUBLE" for field in self.fields}
            own |= dict(zip(related, self.text(list(related.values()), **own, **shared)))
            entries += [f"{value} AS {name[2:]}_{i}" for name, value in own.items()]
            entries += [f"{value} AS {name}_{i}" for name, value in shared.items() if name in used]
        anchor = (
            f"SELECT s.type, r.id AS relation, r.joined, r.offsets, {', '.join(entries)} FROM gdbembed_asked r, gdbembed_anchor s "
            "LEFT JOIN gdbembed_gone g ON g.id = s.id WHERE g.id IS NULL"
        )
        added = self.offset_in("a", *("b.type", "a.type")[:: 1 if incoming else -1])
        sums = ", ".join([self.written_out(end, terms), *(f"a.{name}" for name in self.scalars)])
        return (
            f"SELECT d.relation, d.id, {self.text([formula.head])[0]} + d.added AS energy "
            f"FROM (SELECT a.relation, b.id, {added} AS added, {sums} FROM ({anchor}) a, {self.candidates()} b) d "
            "LEFT JOIN gdbembed_taken t ON t.relation = d.relation AND t.id = d.id LEFT JOIN gdbembed_gone g ON g.id = d.id "
            "WHERE t.id IS NULL AND g.id IS NULL"
        )

    def top(self, incoming: bool) -> str:
        """Relations are compared by probability, so that is what prunes."""
        steps = self.first_steps(incoming) | {"among": self.among(), "gone": self.gone()}
        scored = self.with_chances(self.scan(incoming))

        def exact(chosen: str) -> str:
            rows = f"gdbembed_anchor a, ({chosen}) i JOIN {self.table} b ON b.id = i.id JOIN gdbembed_asked r ON r.id = i.relation"
            src, dst = "ba" if incoming else "ab"
            return self.with_chances(self.energies(src, dst, {"id": "b.id"}, rows))

        if self.formula.bounds:
            steps["bound"] = scored
            steps["sample"] = exact(f"SELECT p.* FROM gdbembed_bound p ORDER BY {BEST_FIRST} LIMIT k + {MARGIN}")
            least = (
                f"SELECT min(t.probability) FROM (SELECT p.* FROM gdbembed_sample p ORDER BY {BEST_FIRST} LIMIT k) t"
            )
            scored = exact(f"SELECT p.* FROM gdbembed_bound p WHERE p.probability >= ({least}) * {SLACK}")
        steps["best"] = f"SELECT p.* FROM ({scored}) p ORDER BY {BEST_FIRST} LIMIT k"
        return (
            f"{with_steps(steps)} SELECT {self.identity('s')}, p.name AS rel, p.probability "
            f"FROM gdbembed_best p JOIN {self.table} s ON s.id = p.id ORDER BY {BEST_FIRST}"
        )

    def shortcuts(self) -> str:
        second = "e.near = m.far" + self.if_typed(" AND e.near_type = m.far_type")
        steps = self.first_steps() | {
            "middle": f"SELECT DISTINCT e.far, e.far_type, a.gdbembed_rel FROM gdbembed_anchor a JOIN {self.live()} e "
            f"ON {self.is_node('e.near', 'a')} WHERE {self.is_asked('e', 'a')}",
            "ends": f"SELECT b.id, min(m.far) AS via FROM gdbembed_middle m JOIN {self.live()} e ON {second} "
            f"JOIN {self.table} b ON {self.is_node('e.far', 'b')} WHERE {self.is_asked('e', 'm')} GROUP BY b.id",
        }
        rows = (
            f"gdbembed_anchor a, gdbembed_ends x JOIN {self.table} b ON b.id = x.id CROSS JOIN gdbembed_asked r "
            "LEFT JOIN gdbembed_taken t ON t.relation = r.id AND t.id = b.id WHERE t.id IS NULL AND b.id <> a.id"
        )
        scored = self.energies("a", "b", {"id": "b.id", "node": "b.node", "type": "b.type", "via": "x.via"}, rows)
        return (
            f"{with_steps(steps)} SELECT {self.identity('p')}, p.name AS rel, {keys.plain('p.via', self.source)} AS via, "
            f"p.probability FROM ({self.with_chances(scored)}) p ORDER BY {BEST_FIRST} LIMIT k"
        )

    # Suggestions.

    def listed(self, sources: str, wanted: str, only_absent: bool = False) -> str:
        """The guesses `g` in the stored rows `s` of `FROM sources` that are `wanted`, are `still_absent`, and join nodes
        that are still in the graph.
        """
        beside = {
            "other": "suggested",
            "confidence": "confidence",
            "label": "suggested_label",
            "rank": "suggested_rank",
        }
        spread = ", ".join(f"unnest(s.{column}) AS {name}" for name, column in beside.items())
        lists = "s.reason_steps, s.reason_via, s.reason_counts"
        rows = f"SELECT s.id, generate_subscripts(s.suggested, 1) AS place, {spread}, {lists} FROM {sources}"

        def own(column: str, width: int) -> str:
            return f"[{', '.join(f'u.reason_{column}[{width} * u.place - {back}]' for back in reversed(range(width)))}]"

        turned = (
            "SELECT u.id, u.place, u.other, u.confidence, u.label, u.rank, "
            "CASE WHEN u.label % 2 = 0 THEN [u.id, u.other] ELSE [u.other, u.id] END AS ends, "
            f"list_filter({own('steps', LONGEST)}, lambda step: step >= 0) AS steps, {own('via', LONGEST - 1)} AS via, "
            f"{own('counts', 2)} AS counts FROM ({rows}) u"
        )
        edges, is_absent = self.still_absent("r.name", self.manifest.settings.repeats and not only_absent)
        return (
            f"SELECT {self.ends_of('a', 'b')}, r.name AS rel, g.rank::INTEGER AS rank, g.confidence::DOUBLE AS confidence, "
            "g.id, g.other, g.place, g.label, g.steps, g.counts, [a.id] || g.via[:len(g.steps) - 1] || [b.id] AS path "
            f"FROM ({turned}) g JOIN {self.relations} r ON r.id = g.label // 2 "
            f"JOIN {self.table} a ON a.id = g.ends[1] JOIN {self.table} b ON b.id = g.ends[2] {edges} "
            "LEFT JOIN gdbembed_gone x ON x.id = a.id LEFT JOIN gdbembed_gone y ON y.id = b.id "
            f"WHERE {is_absent} AND x.id IS NULL AND y.id IS NULL AND {wanted}"
        )

    def with_reasons(self, guesses: str, order: str = "", more: str = "") -> str:
        """A path is given only while each of its steps is an edge. `more` selects further columns."""
        if not self.has("suggested"):
            columns = {"rel": "VARCHAR", "rank": "INTEGER", "confidence": "DOUBLE", "reason": "VARCHAR"}
            return failing(self.left_out("suggestions"), self.end_columns() | columns)

        def sentence(template: str, **values: str) -> str:
            return concatenation(
                template, literal, "||", **{name: f"({value})::VARCHAR" for name, value in values.items()}
            )

        shown = ", ".join(f"g.{column}" for column in (*self.end_columns(), "rel", "rank", "confidence"))
        kept = f"{shown}, g.id, g.other, g.place, g.label, g.steps, g.counts"
        against = "g.steps[g.j] % 2"
        step = (
            f"CASE WHEN e.near IS NULL THEN NULL WHEN {against} = 0 THEN {sentence(ALONG, rel='r.name', node='b.node')} "
            f"ELSE {sentence(AGAINST, rel='r.name', node='a.node')} END"
        )
        steps = (
            f"SELECT {kept}, g.j, {step} AS step "
            f"FROM (SELECT g.*, unnest(range(1, greatest(len(g.steps), 1) + 1)) AS j FROM ({guesses}) g) g "
            f"LEFT JOIN {self.table} a ON a.id = g.path[g.j + {against}] LEFT JOIN {self.table} b ON b.id = g.path[g.j + 1 - {against}] "
            f"LEFT JOIN {self.relations} r ON r.id = g.steps[g.j] // 2 "
            f"LEFT JOIN {self.live()} e ON {self.is_node('e.near', 'a')} AND {self.is_node('e.far', 'b')} AND e.rel = r.name"
        )
        path = " || ".join(
            f"CASE WHEN len(g.steps) < {j} THEN '' ELSE max(CASE WHEN g.j = {j} THEN g.step END) END"
            for j in range(1, LONGEST + 1)
        )
        counts = {"reached": "g.counts[1]", "found": "g.counts[2]", "rel": "g.rel"}
        by_model = sentence(
            without_a_path(self.manifest.is_forecast),
            node="CASE WHEN g.label % 2 = 0 THEN g.dst ELSE g.src END",
            **counts,
        )
        by_path = sentence(BY_PATH, src="g.src", steps=path, **counts)
        reason = (
            f"CASE WHEN g.counts[1] < 0 THEN {literal(by_content.REASON)} WHEN len(g.steps) = 0 THEN {by_model} "
            f"ELSE coalesce({by_path}, {literal(CHANGED)}) END"
        )
        return (
            f"SELECT {shown}, {reason} AS reason{more} FROM ({steps}) g GROUP BY {kept}{order and ' ORDER BY '}{order}"
        )

    def outgoing(self, only_absent: bool = False) -> str:
        return self.listed(f"(SELECT 1 WHERE {self.frame.check}) q, {self.table} s", "g.label % 2 = 0", only_absent)

    def suggestions(self, only_absent: bool = False) -> str:
        return with_steps({"gone": self.gone()}) + self.with_reasons(self.outgoing(only_absent))

    def stored_guesses(self) -> str:
        wanted = "EXISTS (FROM gdbembed_anchor q WHERE coalesce(r.name = q.gdbembed_rel, true) AND g.label % 2 = q.gdbembed_side)"
        wanted += " AND (among IS NULL OR EXISTS (FROM gdbembed_among c WHERE c.id = g.other))"
        best = f"{self.listed('gdbembed_anchor s', wanted)} ORDER BY g.place ASC LIMIT k"
        rows = self.with_reasons(best, more=", g.other AS id, g.place, g.label // 2 AS relation")
        return f"{with_steps({'gone': self.gone()})} SELECT g.id, g.confidence, g.place, g.rank, g.relation, g.reason FROM ({rows}) g"

    def best_suggestions(self) -> str:
        order = f"g.confidence DESC, {keys.compared('g.src', self.source)} ASC, g.place ASC, g.id ASC"
        best = f"SELECT g.* FROM {self.arguments()}, ({self.outgoing()}) g WHERE {self.is_asked('g', 'q')} ORDER BY {order} LIMIT k"
        return with_steps({"gone": self.gone()}) + self.with_reasons(best, order)

    # Paths.

    def hubs_meet(self) -> str:
        number = f"(SELECT r.id FROM {self.relations} r WHERE r.name = q.gdbembed_rel)"
        shared = (
            f"list_intersect({self.stored_list('a', 'relation_hubs_out')}, {self.stored_list('b', 'relation_hubs_in')})"
        )
        within = f"a.id = b.id OR list_contains(list_transform({shared}, lambda hub: hub % {MAX_RELATIONS}), {number})"
        return f"CASE WHEN q.gdbembed_rel IS NULL THEN {super().hubs_meet()} ELSE {within} END"

    def guessed_hops(self) -> str:
        return with_steps({"gone": self.gone()}) + self.outgoing(only_absent=True)

    def hops(self) -> str:
        """One for each pair of nodes: the surest, and of those the first by name."""
        return (
            "SELECT h.near, h.near_type, h.far, h.far_type, min(h.guessed) AS guessed, max(h.chance) AS chance, "
            f"first(h.rel ORDER BY h.chance DESC, h.rel ASC) AS rel FROM ({super().hops()}) h GROUP BY ALL"
        )
