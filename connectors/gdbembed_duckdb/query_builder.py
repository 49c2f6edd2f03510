"""The SQL for stored suggestions and shortcuts."""

from gdbembed_duckdb import keys
from gdbembed_duckdb.catalog import failure
from gdbembed_duckdb.framing import failing
from gdbembed_duckdb.long_lists import whole_list
from gdbembed_duckdb.sql import Sql, with_steps


class QueryBuilder(Sql):
    def bodies(self) -> dict[str, str]:
        return super().bodies() | {
            "suggestions": self.suggestions(),
            "best_suggestions": self.best_suggestions(),
            **({"shortcuts": self.shortcuts()} if self.fields else {}),
        }

    def has(self, column: str) -> bool:
        return column in self.manifest.columns

    def if_typed(self, text: str) -> str:
        return text if self.typed else ""

    def if_relational(self, text: str) -> str:
        return text if self.relational else ""

    def left_out(self, what: str) -> str:
        return failure(f"{self.name} was published without {what}")

    def stored_list(self, row: str, column: str) -> str:
        return whole_list(row, column, self.table) if column in self.manifest.cut else f"{row}.{column}"

    def end_columns(self) -> dict[str, str]:
        """The type of each column that names an edge."""
        kinds = {"src": self.key_type, "src_type": "VARCHAR", "dst": self.key_type, "dst_type": "VARCHAR"}
        return {column: kind for column, kind in kinds.items() if self.typed or "type" not in column}

    def ends_of(self, src: str, dst: str) -> str:
        values = {"src": f"{src}.node", "src_type": f"{src}.type", "dst": f"{dst}.node", "dst_type": f"{dst}.type"}
        return ", ".join(f"{values[column]} AS {column}" for column in self.end_columns())

    def still_absent(self, rel: str | None, repeats: bool) -> tuple[str, str]:
        """A join and a condition, which leave out a guess from `a` to `b` that is an edge today; unless it may repeat."""
        if repeats:
            return "", "true"
        is_it = f"{self.is_node('e.near', 'a')} AND {self.is_node('e.far', 'b')}" + (
            f" AND e.rel = {rel}" if rel else ""
        )
        return f"LEFT JOIN {self.live()} e ON {is_it}", "e.near IS NULL"

    def guesses(self, sources: str, only_absent: bool = False) -> str:
        """Those of the stored rows `s` in `FROM sources` that are `still_absent`, between nodes still in the graph."""
        if not self.has("suggested"):
            columns = self.end_columns() | {"rank": "INTEGER", "confidence": "DOUBLE"}
            return failing(self.left_out("suggestions"), columns)
        listed = (
            "SELECT s.id, s.node, s.type, unnest(s.suggested) AS target, unnest(s.confidence) AS confidence, "
            f"generate_subscripts(s.suggested, 1) AS rank FROM {sources}"
        )
        edges, is_absent = self.still_absent(None, self.manifest.settings.repeats and not only_absent)
        return (
            f"SELECT {self.ends_of('a', 'b')}, a.rank::INTEGER AS rank, a.confidence::DOUBLE AS confidence "
            f"FROM ({listed}) a JOIN {self.table} b ON b.id = a.target {edges} "
            "LEFT JOIN gdbembed_gone x ON x.id = a.id LEFT JOIN gdbembed_gone y ON y.id = b.id "
            f"WHERE {is_absent} AND x.id IS NULL AND y.id IS NULL"
        )

    def suggestions(self, only_absent: bool = False) -> str:
        every_node = f"(SELECT 1 WHERE {self.frame.check}) q, {self.table} s"
        return with_steps({"gone": self.gone()}) + self.guesses(every_node, only_absent)

    def stored_guesses(self) -> str:
        """Those of the step `anchor` in the direction of its `gdbembed_side`, whatever has become of their edges."""

        def listed(column: str) -> str:
            if not self.manifest.directed:
                return f"s.{column}"
            incoming = f"s.{column}_in" if self.has(f"{column}_in") else self.left_out("incoming suggestions")
            return f"CASE WHEN s.gdbembed_side = 0 THEN s.{column} ELSE {incoming} END"

        return (
            "SELECT g.*, g.place AS rank, 0 AS relation, NULL::VARCHAR AS reason "
            f"FROM (SELECT unnest({listed('suggested')}) AS id, unnest({listed('confidence')}) AS confidence, "
            f"generate_subscripts({listed('suggested')}, 1) AS place FROM gdbembed_anchor s) g"
        )

    def best_suggestions(self) -> str:
        guesses = self.suggestions()
        checked = f"{self.arguments()}, " if self.manifest.relations else ""
        order = f"g.confidence DESC, {keys.compared('g.src', self.source)} ASC, g.rank ASC" + (
            ", g.src_type ASC" if self.typed else ""
        )
        return f"SELECT g.* FROM {checked}({guesses}) g ORDER BY {order} LIMIT k"

    def shortcuts(self) -> str:
        second = "e.near = m.far" + self.if_typed(" AND e.near_type = m.far_type")
        steps = {
            "anchor": self.anchor(),
            "middle": f"SELECT DISTINCT e.far, e.far_type FROM gdbembed_anchor a JOIN {self.live()} e ON {self.is_node('e.near', 'a')}",
            "ends": f"SELECT b.id, min(m.far) AS via FROM gdbembed_middle m JOIN {self.live()} e ON {second} "
            f"JOIN {self.table} b ON {self.is_node('e.far', 'b')} LEFT JOIN gdbembed_middle "
            f"t ON {self.is_node('t.far', 'b')} WHERE t.far IS NULL GROUP BY b.id",
        }
        rows = (
            f"gdbembed_anchor a, gdbembed_ends x JOIN {self.table} b ON b.id = x.id WHERE "
            f"b.id <> a.id AND {self.joined('a.type', 'b.type')}"
        )
        scored = self.energies("a", "b", {"id": "b.id", "node": "b.node", "type": "b.type", "via": "x.via"}, rows)
        return (
            f"{with_steps(steps)} SELECT {self.identity('p')}, {keys.plain('p.via', self.source)} AS via, "
            f"{self.chance('p')} AS probability FROM ({scored}) p ORDER BY p.energy ASC, p.id ASC LIMIT k"
        )
