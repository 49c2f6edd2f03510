"""The SQL for suggestions, transitivity and cycles."""

from gdbembed.queries import BEAM
from gdbembed_duckdb.catalog import literal
from gdbembed_duckdb.sql import Sql, with_steps


class Questions(Sql):
    def bodies(self) -> dict[str, str]:
        guesses = f"SELECT g.* FROM {self.name}_suggestions g"
        own = f"{self.arguments('node')} {self.find('s', 'node')}"
        return super().bodies() | {
            "suggestions": self.suggestions(),
            "suggestions_for": (
                f"SELECT g.* FROM {own} JOIN {self.name}_suggestions g ON "
                f"{self.is_node('g.src', 's')} ORDER BY g.rank LIMIT k"
            ),
            "best_suggestions": f"{guesses} ORDER BY g.confidence DESC, g.src, g.rank LIMIT k",
            "shortcuts": self.shortcuts(),
            "reaches": self.reaches(),
            "closes_cycle": self.closes_cycle(),
            "cycles": self.cycles(),
            "back_edges": self.back_edges(),
        }

    def has(self, column: str) -> bool:
        return column in self.manifest["columns"]

    def ends_of(self, src: str, dst: str) -> str:
        return ", ".join(
            f"{row}.node AS {end}" + f", {row}.type AS {end}_type" * self.typed
            for end, row in (("src", src), ("dst", dst))
        )

    def suggestions(self) -> str:
        targets, confidence = (
            ("s.suggested", "s.confidence") if self.has("suggested") else ("[]::INTEGER[]", "[]::FLOAT[]")
        )
        listed = (
            f"SELECT s.node, s.type, unnest({targets}) AS target, unnest({confidence}) AS "
            f"confidence, generate_subscripts({targets}, 1) AS rank"
        )
        return (
            f"SELECT {self.ends_of('a', 'b')}, a.rank::INTEGER AS rank, a.confidence::DOUBLE AS confidence "
            f"FROM ({listed} FROM {self.table} s) a JOIN {self.table} b ON b.id = a.target "
            f"ANTI JOIN {self.live()} e ON {self.is_node('e.near', 'a')} AND {self.is_node('e.far', 'b')}"
        )

    def shortcuts(self) -> str:
        second = "e.near = m.far" + " AND e.near_type = m.far_type" * self.typed
        steps = {
            "anchor": f"SELECT s.* FROM {self.arguments('node')} {self.find('s', 'node')}",
            "middle": f"SELECT DISTINCT e.far, e.far_type FROM gdbembed_anchor a JOIN {self.live()} e ON {self.is_node('e.near', 'a')}",
            "ends": f"SELECT b.id, min(m.far) AS via FROM gdbembed_middle m JOIN {self.live()} e ON {second} "
            f"JOIN {self.table} b ON {self.is_node('e.far', 'b')} ANTI JOIN gdbembed_middle "
            f"t ON {self.is_node('t.far', 'b')} GROUP BY b.id",
        }
        rows = (
            f"gdbembed_anchor a, gdbembed_ends x JOIN {self.table} b ON b.id = x.id WHERE "
            f"b.id <> a.id AND {self.joined('a.type', 'b.type')}"
        )
        scored = self.energies("a", "b", {"id": "b.id", "node": "b.node", "type": "b.type", "via": "x.via"}, rows)
        return (
            f"{with_steps(steps)} SELECT {self.identity('p')}, p.via, {self.chance('p')} AS probability "
            f"FROM ({scored}) p ORDER BY p.energy, p.id LIMIT k"
        )

    def left_out(self, what: str) -> str:
        return f"error({literal(f'{self.name} was published without {what}')})::BOOLEAN"

    def reaches(self) -> str:
        answer = "list_has_any(a.hubs_out, b.hubs_in)" if self.has("hubs_out") else self.left_out("reachability labels")
        return f"SELECT {answer} FROM {self.arguments('src', 'dst')} {self.find('a', 'src')} {self.find('b', 'dst')}"

    def back_edges(self) -> str:
        targets, where = ("s.back", "true") if self.has("back") else ("[0]", self.left_out("back edges"))
        listed = f"SELECT s.node, s.type, unnest({targets}) AS target FROM {self.table} s"
        return f"SELECT {self.ends_of('a', 'b')} FROM ({listed}) a JOIN {self.table} b ON b.id = a.target WHERE {where}"

    def closes_cycle(self) -> str:
        """A search from the target back to the source. The nodes need no embedding."""
        directed = not self.manifest["source"]["undirected"]

        def type_of(node: str) -> str:
            return (
                f"coalesce(q.gdbembed_{node}_type, (SELECT s.type FROM (SELECT 1) {self.find('s', node)}))"
                if self.typed
                else "NULL::VARCHAR"
            )

        def same(row: str, end: str, column: str = "node", type: str = "type") -> str:
            return f"{row}.{column} = p.gdbembed_{end} AND coalesce({row}.{type} = p.gdbembed_{end}_is, true)"

        given = f"SELECT q.gdbembed_src, q.gdbembed_dst, {type_of('src')} AS gdbembed_src_is, {type_of('dst')} AS gdbembed_dst_is"
        step = (
            f"gdbembed_seen r JOIN {self.live(directed=directed)} e ON e.near = r.node"
            + " AND coalesce(e.near_type = r.type, true)" * self.typed
        )
        if not directed:  # the edge itself is no way back
            step += f", gdbembed_pair p WHERE NOT ({same('r', 'dst')} AND {same('e', 'src', 'far', 'far_type')})"
        return (
            f"WITH RECURSIVE gdbembed_pair AS ({given} FROM {self.arguments('src', 'dst')}), gdbembed_seen(node, type) AS "
            f"(SELECT p.gdbembed_dst, p.gdbembed_dst_is FROM gdbembed_pair p UNION SELECT e.far, e.far_type FROM {step}) "
            f"SELECT bool_or({same('r', 'src')}) FROM gdbembed_seen r, gdbembed_pair p"
        )

    def cycles(self) -> str:
        """Paths grow one hop at a time. All that close are kept, and of the rest the likeliest BEAM of each length."""
        directed = not self.manifest["source"]["undirected"]
        hops = (
            "SELECT DISTINCT e.near, e.near_type, e.far, e.far_type, false AS guessed, 1e0 AS chance FROM "
            f"{self.live(directed=directed)} e WHERE (e.near, e.near_type) IS DISTINCT FROM (e.far, e.far_type)"
        )
        if self.manifest["directed"] == directed:  # a model with no direction cannot guess a directed hop
            kinds = ("g.src_type", "g.dst_type") if self.typed else ("NULL", "NULL")
            hops += (
                f" UNION ALL SELECT g.src, {kinds[0]}, g.dst, {kinds[1]}, true, g.confidence FROM {self.name}_suggestions g, "
                "gdbembed_from q WHERE g.confidence >= q.gdbembed_min_probability"
            )
        start = (
            "SELECT s.node, s.type, q.gdbembed_max_length, q.gdbembed_min_probability FROM "
            f"{self.arguments('node', others=('max_length', 'min_probability'))} {self.find('s', 'node')}"
        )
        far = "{'node': h.far, 'type': h.far_type}"
        grow = (
            f"SELECT list_append(w.path, {far}) AS path, list_append(w.guessed, h.guessed) AS guessed, w.chance * h.chance AS chance, "
            f"{far} IS NOT DISTINCT FROM w.path[1] AS closed FROM gdbembed_walks w JOIN gdbembed_hops h ON h.near = w.path[-1].node "
            f"AND h.near_type IS NOT DISTINCT FROM w.path[-1].type, gdbembed_from q WHERE NOT w.closed AND w.place <= {BEAM} "
            f"AND w.chance * h.chance >= q.gdbembed_min_probability AND NOT list_contains(w.path[2:], {far}) "
            f"AND len(w.path) + ({far} IS DISTINCT FROM w.path[1])::INTEGER <= q.gdbembed_max_length"
        )
        walks = (
            "SELECT [{'node': q.node, 'type': q.type}], []::BOOLEAN[], 1e0, false, 1::BIGINT FROM gdbembed_from q UNION ALL "
            "SELECT * FROM (SELECT n.*, row_number() OVER (PARTITION BY n.closed ORDER BY "
            f"n.chance DESC, n.path) AS place FROM ({grow}) n) n "
            f"WHERE n.place <= {BEAM + 1}"
        )
        # With no direction, a cycle has three nodes at least, and one that is all observed is found both ways round.
        once = "true" if directed else "len(w.path) > 3 AND (w.path[2] < w.path[-2] OR list_contains(w.guessed, true))"
        types = ", list_transform(w.path, lambda x: x.type) AS types" * self.typed
        return (
            f"WITH RECURSIVE gdbembed_from AS MATERIALIZED ({start}), gdbembed_hops AS MATERIALIZED ({hops}), "
            f"gdbembed_walks(path, guessed, chance, closed, place) AS ({walks}) "
            f"SELECT list_transform(w.path, lambda x: x.node) AS path{types}, w.guessed AS predicted, w.chance AS probability, c.complete "
            f"FROM (SELECT max(w.place) <= {BEAM} AS complete FROM gdbembed_walks w) c "
            f"LEFT JOIN (SELECT * FROM gdbembed_walks w WHERE w.closed AND {once}) w ON true "
            "WHERE w.path IS NOT NULL OR NOT c.complete ORDER BY w.chance DESC, len(w.path), w.path"
        )
