"""The SQL for paths and cycles. None of it needs the model."""

from gdbembed.storage.queries import BEAM, LIMITS
from gdbembed_duckdb import keys
from gdbembed_duckdb.catalog import failure
from gdbembed_duckdb.framing import failing
from gdbembed_duckdb.query_builder import QueryBuilder
from gdbembed_duckdb.sql import with_steps


class PathQueries(QueryBuilder):
    def bodies(self) -> dict[str, str]:
        return super().bodies() | {
            "reaches": self.reaches(),
            "closes_cycle": self.closes_cycle(),
            "path": self.path(),
            "cycles": self.cycles(),
            "back_edges": self.back_edges(),
            "components": self.components(),
        }

    def hubs_meet(self) -> str:
        """Whether the stored row `a` reaches `b`."""
        return f"list_has_any({self.stored_list('a', 'hubs_out')}, {self.stored_list('b', 'hubs_in')})"

    def reaches(self) -> str:
        if not self.has("hubs_out"):
            return f"SELECT {self.left_out('reachability labels')}::BOOLEAN"
        meet = self.hubs_meet()
        given = self.arguments("src", "dst")
        if not self.source.nodes:
            return f"SELECT {meet} FROM {given} {self.find('a', 'src')} {self.find('b', 'dst')}"
        # A listed node without an edge has no embedding, and reaches only itself.
        rows = f"{given} LEFT {self.find('a', 'src')} LEFT {self.find('b', 'dst')}"
        known = " AND ".join(
            f"({row}.id IS NOT NULL OR {self.is_unlinked(row, end)})" for row, end in (("a", "src"), ("b", "dst"))
        )
        same = (
            "q.gdbembed_src = q.gdbembed_dst AND a.id IS NOT DISTINCT FROM b.id "
            "AND coalesce(q.gdbembed_src_type = q.gdbembed_dst_type, true)"
        )
        return f"SELECT CASE WHEN a.id IS NOT NULL AND b.id IS NOT NULL THEN {meet} WHEN {known} THEN {same} END FROM {rows}"

    def is_unlinked(self, row: str, end: str) -> str:
        """Whether an argument names a listed node with no edge to another. The edges are not read for an embedded one."""
        key = keys.compared(f"CASE WHEN {row}.id IS NULL THEN q.gdbembed_{end} END", self.source)
        type = f"q.gdbembed_{end}_type"
        return (
            f"(EXISTS (FROM gdbembed_listed n WHERE n.key = {key} AND coalesce(n.type = {type}, true)) "
            f"AND NOT EXISTS (FROM {self.live(directed=False)} e WHERE e.near = {key} AND coalesce(e.near_type = {type}, true) "
            "AND (e.near <> e.far OR e.near_type <> e.far_type)))"
        )

    def back_edges(self) -> str:
        """The stored ones that are still there, and today's self-loops."""
        rel = {"rel": "VARCHAR"} if self.relational else {}
        if not self.has("back"):
            return failing(self.left_out("back edges"), self.end_columns() | rel)
        listed = f"SELECT s.node, s.type, unnest({self.stored_list('s', 'back')}) AS target FROM {self.table} s WHERE s.id >= 0"
        of_edge = self.if_relational(", decode(encode(e.rel)) AS rel")
        loops = (
            f"SELECT {keys.plain('src', self.source)} AS node, src_type AS type, * FROM (SELECT DISTINCT e.src, e.src_type{of_edge} "
            "FROM gdbembed_edges e WHERE e.src = e.dst AND e.src_type IS NOT DISTINCT FROM e.dst_type)"
        )
        return (
            f"SELECT DISTINCT {self.ends_of('a', 'b')}{of_edge} FROM ({listed}) a JOIN {self.table} b ON b.id = a.target "
            f"JOIN {self.live(directed=True)} e ON {self.is_node('e.near', 'a')} AND {self.is_node('e.far', 'b')} "
            f"UNION ALL SELECT {self.ends_of('n', 'n')}{self.if_relational(', n.rel')} FROM ({loops}) n "
            f"UNION ALL SELECT {', '.join('NULL' for _ in self.end_columns() | rel)} WHERE NOT {self.frame.check}"
        )

    def live_type(self, node: str) -> str:
        """The type of the node that an argument names, in the graph as it is now."""
        if not self.typed:
            return "NULL::VARCHAR"
        given = f"q.gdbembed_{node}_type"
        only = f"CASE WHEN min(e.near_type) <> max(e.near_type) THEN {self.ambiguous(node, 'min(e.near)')} ELSE min(e.near_type) END"
        untyped = keys.compared(f"CASE WHEN {given} IS NULL THEN q.gdbembed_{node} END", self.source)
        return f"coalesce({given}, (SELECT {only} FROM {self.live(directed=False)} e WHERE e.near = {untyped}))"

    def pair_of_today(self) -> str:
        """The arguments `src` and `dst`, with the types that they have now as `gdbembed_src_is` and `gdbembed_dst_is`."""
        types = ", ".join(f"{self.live_type(end)} AS gdbembed_{end}_is" for end in ("src", "dst"))
        return f"SELECT q.*, {types} FROM {self.arguments('src', 'dst', of_today=True)}"

    def closes_cycle(self) -> str:
        """A search from the target back to the source. The nodes need no embedding."""
        directed = not self.source.undirected

        def same(row: str, end: str, column: str = "node", type: str = "type") -> str:
            return f"{row}.{column} = p.gdbembed_{end} AND coalesce({row}.{type} = p.gdbembed_{end}_is, true)"

        step = f"gdbembed_seen r JOIN {self.live(directed=directed)} e ON e.near = r.node" + self.if_typed(
            " AND coalesce(e.near_type = r.type, true)"
        )
        wanted = [self.is_asked("e", "p")] if self.manifest.relations else []
        if not directed:  # the edge itself is no way back
            wanted.append(f"NOT ({same('r', 'dst')} AND {same('e', 'src', 'far', 'far_type')})")
        step += f", gdbembed_pair p WHERE {' AND '.join(wanted)}" if wanted else ""
        return (
            f"WITH RECURSIVE gdbembed_pair AS ({self.pair_of_today()}), gdbembed_seen(node, type) AS "
            f"(SELECT p.gdbembed_dst, p.gdbembed_dst_is FROM gdbembed_pair p UNION SELECT e.far, e.far_type FROM {step}) "
            f"SELECT coalesce((SELECT bool_or({same('r', 'src')}) FROM gdbembed_seen r, gdbembed_pair p), "
            "(SELECT CASE WHEN src IS NOT NULL AND dst IS NOT NULL THEN false END))"
        )

    def path(self) -> str:
        """A search by breadth, which keeps the first path to each node and stops at the target."""
        is_end = "{0}.node = p.gdbembed_{1} AND {0}.type IS NOT DISTINCT FROM p.gdbembed_{1}_is".format
        edges = self.live(directed=not self.source.undirected)
        step = (
            f"SELECT e.far, e.far_type, list_append(min(r.path), {keys.plain('e.far', self.source)}) "
            f"FROM gdbembed_seen r JOIN {edges} e ON e.near = r.node AND e.near_type IS NOT DISTINCT FROM r.type "
            "LEFT JOIN recurring.gdbembed_seen o ON o.node = e.far AND o.type IS NOT DISTINCT FROM e.far_type, gdbembed_pair p "
            f"WHERE o.path IS NULL AND {self.is_asked('e', 'p')} AND NOT EXISTS (FROM gdbembed_seen t WHERE {is_end('t', 'dst')}) "
            "GROUP BY e.far, e.far_type"
        )
        start = (
            f"SELECT DISTINCT e.near, e.near_type, [{keys.plain('e.near', self.source)}] FROM gdbembed_pair p "
            f"JOIN {self.present()} e ON e.near = p.gdbembed_src AND e.near_type IS NOT DISTINCT FROM p.gdbembed_src_is"
        )
        return (
            f"WITH RECURSIVE gdbembed_pair AS MATERIALIZED ({self.pair_of_today()}), "
            f"gdbembed_seen(node, type, path) USING KEY (node, type) AS ({start} UNION {step}) "
            f"SELECT min(r.path) FROM gdbembed_seen r, gdbembed_pair p WHERE {is_end('r', 'dst')}"
        )

    def components(self) -> str:
        """The published ones of several nodes, less the nodes that have left; and the nodes with a self-loop today."""
        if not self.has("back"):
            columns = {"component": "INTEGER", "node": self.key_type} | ({"type": "VARCHAR"} if self.typed else {})
            return failing(self.left_out("components"), columns)
        loops = "SELECT DISTINCT e.src, e.src_type FROM gdbembed_edges e WHERE e.src = e.dst AND e.src_type IS NOT DISTINCT FROM e.dst_type"
        size = "count(*) OVER (PARTITION BY s.component)"
        sized = f"SELECT s.id, s.node, s.type, s.component, {size} AS size FROM {self.table} s WHERE s.id >= 0"
        return (
            f"{with_steps({'gone': self.gone()})} SELECT s.component::INTEGER AS component, {self.identity('s')} "
            f"FROM (SELECT 1 WHERE {self.frame.check}) q, ({sized}) s LEFT JOIN ({loops}) l ON {self.is_node('l.src', 's')} "
            "LEFT JOIN gdbembed_gone g ON g.id = s.id WHERE g.id IS NULL AND (s.size > 1 OR l.src IS NOT NULL) "
            "ORDER BY s.size DESC, s.component ASC, s.id ASC"
        )

    def hops(self) -> str:
        """The observed edges, and the guesses that are likely enough for `cycles`."""
        directed = not self.source.undirected
        edge = "e.near, e.near_type, e.far, e.far_type" + self.if_relational(", e.rel")
        hops = f"SELECT DISTINCT {edge}, false AS guessed, 1::DOUBLE AS chance FROM {self.live(directed=directed)} e"
        hops += f", gdbembed_given q WHERE {self.is_asked('e', 'q')}" if self.manifest.relations else ""
        if not self.has("suggested") or self.manifest.directed != directed:
            return hops  # a model with no direction cannot guess a directed hop
        ends = ["g.src", "g.dst"]
        rows = f"({self.guessed_hops()}) g"
        if self.source.collation:  # paths are compared letter by letter, so each key has today's spelling
            spelt = f"(SELECT DISTINCT e.near FROM {self.live(directed=False)} e)"
            ends = ["x.near", "y.near"]
            rows = f"{rows} JOIN {spelt} x ON x.near = g.src JOIN {spelt} y ON y.near = g.dst"
        src, dst = (keys.compared(end, self.source) for end in ends)
        kinds = ("g.src_type", "g.dst_type") if self.typed else ("NULL", "NULL")
        rel = ", g.rel" if self.relational else ""
        return (
            f"{hops} UNION ALL SELECT {src}, {kinds[0]}, {dst}, {kinds[1]}{rel}, true, g.confidence FROM {rows}, "
            f"gdbembed_given q WHERE g.confidence >= q.gdbembed_min_probability AND {self.is_asked('g', 'q') if rel else 'true'}"
        )

    def guessed_hops(self) -> str:
        return self.suggestions(only_absent=True)

    def cycles(self) -> str:
        """Paths grow one hop at a time. All that close are kept, and of the rest the likeliest BEAM of each length."""
        limited = ("max_length", "min_probability")
        within = " ".join(
            f"WHEN ({name} BETWEEN {LIMITS[name][0]} AND {LIMITS[name][1]}) IS NOT TRUE THEN "
            + failure(f"{name} must be from {LIMITS[name][0]} to {LIMITS[name][1]}.")
            for name in limited
        )
        given = self.arguments(
            "node", others=limited, where=f"CASE {within} ELSE {self.frame.check} END", of_today=True
        )
        # With the hops read only in the recursion, DuckDB 2 may compute them again at each step, MATERIALIZED or not.
        start = (
            "SELECT DISTINCT h.near AS node, h.near_type AS type FROM gdbembed_given q JOIN gdbembed_hops h "
            "ON h.near = q.gdbembed_node AND coalesce(h.near_type = q.gdbembed_node_is, true)"
        )
        far = "{'node': h.far, 'type': h.far_type}"
        grow = (
            f"SELECT list_append(w.path, {far}) AS path, list_append(w.guessed, h.guessed) AS guessed, w.chance * h.chance AS chance, "
            f"{far} IS NOT DISTINCT FROM w.path[1] AS closed{self.if_relational(', list_append(w.rels, h.rel) AS rels')} "
            "FROM gdbembed_walks w JOIN gdbembed_hops h ON h.near = w.path[-1].node "
            f"AND h.near_type IS NOT DISTINCT FROM w.path[-1].type, gdbembed_given q WHERE NOT w.closed AND w.place <= {BEAM} "
            f"AND w.chance * h.chance >= q.gdbembed_min_probability AND NOT list_contains(w.path[2:], {far}) "
            f"AND len(w.path) + ({far} IS DISTINCT FROM w.path[1])::INTEGER <= q.gdbembed_max_length"
        )
        walks = (
            f"SELECT [{{'node': s.node, 'type': s.type}}], []::BOOLEAN[], 1::DOUBLE, false{self.if_relational(', []::VARCHAR[]')}, "
            f"1::BIGINT FROM ({start}) s UNION ALL "
            "SELECT * FROM (SELECT n.*, row_number() OVER (PARTITION BY n.closed ORDER BY "
            f"n.chance DESC, n.path ASC) AS place FROM ({grow}) n) n "
            f"WHERE n.place <= {BEAM + 1}"
        )
        # With no direction, there and back is no cycle, and one that is all observed is found both ways round.
        once = "len(w.path) = 2 OR len(w.path) > 3 AND (w.path[2] < w.path[-2] OR list_contains(w.guessed, true))"
        once = once if self.source.undirected else "true"
        types = self.if_typed(", list_transform(w.path, lambda x: x.type) AS types") + self.if_relational(
            ", w.rels AS rel"
        )
        return (
            f"WITH RECURSIVE gdbembed_given AS MATERIALIZED (SELECT q.*, {self.live_type('node')} AS gdbembed_node_is FROM {given}), "
            f"gdbembed_hops AS MATERIALIZED ({self.hops()}), "
            f"gdbembed_walks(path, guessed, chance, closed{self.if_relational(', rels')}, place) AS ({walks}) "
            f"SELECT list_transform(w.path, lambda x: {keys.plain('x.node', self.source)}) AS path{types}, "
            "w.guessed AS predicted, w.chance AS probability, c.complete "
            f"FROM (SELECT max(w.place) <= {BEAM} AS complete FROM gdbembed_walks w) c "
            f"LEFT JOIN (SELECT * FROM gdbembed_walks w WHERE w.closed AND ({once})) w ON true "
            "WHERE w.path IS NOT NULL OR NOT c.complete ORDER BY w.chance DESC, len(w.path) ASC, w.path ASC"
        )
