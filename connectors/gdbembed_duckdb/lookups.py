"""The SQL that applications call: one node's suggestions, those for a basket, similar nodes, and odd edges.

A candidate is a row of (id, relation, part, place), and the lowest part and then the lowest place come first.
"""

from math import log

from gdbembed.graph.numbering import MAX_RELATIONS
from gdbembed.node_columns import GRADES, GRADES_A_NAT, HIGHEST_SCORE, LABELS, LOWEST_SCORE, VECTOR_SIZE
from gdbembed.storage import reasons
from gdbembed.storage.printing import concatenation
from gdbembed.storage.queries import QUERIES
from gdbembed.suggestions import by_content
from gdbembed_duckdb import keys
from gdbembed_duckdb.catalog import RELATION_TABLE, literal
from gdbembed_duckdb.framing import failing
from gdbembed_duckdb.query_builder import QueryBuilder
from gdbembed_duckdb.sql import number, with_steps

VOTED, STORED, BY_MODEL, BY_DEGREE = range(4)  # the parts


class Lookups:
    def __init__(self, sql: QueryBuilder) -> None:
        self.sql = sql
        self.manifest = sql.manifest
        self.table = sql.table

    def bodies(self) -> dict[str, str]:
        sql = self.sql
        rel = {"rel": "VARCHAR"} if sql.relational else {}
        edge = sql.end_columns() | rel

        def node(name: str, type: str) -> dict[str, str]:
            return {name: sql.key_type} | ({type: "VARCHAR"} if sql.typed else {})

        ranked = {"rank": "INTEGER", "confidence": "DOUBLE", "reason": "VARCHAR"}
        queries = {
            "suggestions_for": (self.suggestions_for, edge | ranked),
            "suggestions_from": (self.suggestions_from, node("dst", "dst_type") | rel | {"rank": "INTEGER"}),
            "similar": (self.similar, node("node", "type") | {"similarity": "DOUBLE"}),
            "anomalies": (self.anomalies, edge | {"score": "DOUBLE"}),
        }
        return {
            query: body()
            if sql.has(str(QUERIES[query].needs))
            else failing(sql.left_out(f"what {query} needs"), columns)
            for query, (body, columns) in queries.items()
        }

    # What the lists share. `given` has the arguments, with `gdbembed_side`: 1 for incoming edges, and otherwise 0.

    def stored(self, row: str, column: str) -> str:
        """A list, which is empty in a version from before there were such lists."""
        return f"{row}.{column}" if self.sql.has(column) else "[]::INTEGER[]"

    def asked(self) -> str:
        """The labels that are asked about, each with its relation's `id` and `name`."""
        if not self.sql.relational:
            return "SELECT 0 AS id, q.gdbembed_side AS label FROM gdbembed_given q"
        return (
            f"SELECT r.*, 2 * r.id + q.gdbembed_side AS label FROM gdbembed_given q JOIN {self.sql.name}_{RELATION_TABLE} r "
            "ON coalesce(r.name = q.gdbembed_rel, r.predicted)"
        )

    def votes(self) -> str:
        """The companions of the ids in the step `own`, each with the id that it came `via`."""
        columns = {"id": "companions", "label": "companion_label", "weight": "companion_weight"}
        spread = ", ".join(f"unnest({self.stored('s', column)}) AS {name}" for name, column in columns.items())
        rows = f"SELECT s.id AS via, {spread} FROM (SELECT DISTINCT o.id FROM gdbembed_own o) o JOIN {self.table} s ON s.id = o.id"
        return (
            f"SELECT v.via, v.id, r.id AS relation, v.weight FROM ({rows}) v JOIN gdbembed_asked r ON r.label = v.label"
        )

    def voted(self) -> str:
        return f"SELECT v.id, v.relation, {VOTED} AS part, -sum(v.weight::DOUBLE) AS place FROM gdbembed_votes v GROUP BY ALL"

    def by_degree(self, rows: str) -> str:
        """The stored rows that edges of an asked label lead to; and those in `among` that have the type for it."""
        counts = f"SELECT b.id, unnest({self.stored('b', 'degrees')}) AS entry FROM {rows} b"
        reached = ", ".join(map(literal, self.manifest.reached_types))
        fits = f"r.label || ' ' || b.type IN ({reached})" if self.sql.typed else "true"
        return (
            f"SELECT d.id, r.id AS relation, {BY_DEGREE} AS part, -(d.entry // {LABELS}) AS place FROM ({counts}) d "
            f"JOIN gdbembed_asked r ON r.label = d.entry % {LABELS} "
            f"UNION ALL SELECT b.id, r.id, {BY_DEGREE}, 0 FROM {rows} b, gdbembed_asked r WHERE among IS NOT NULL AND {fits}"
        )

    def rel_column(self, row: str) -> str:
        return self.sql.if_relational(f", (SELECT r.name FROM gdbembed_asked r WHERE r.id = {row}.relation) AS rel")

    # The queries.

    def suggestions_from(self) -> str:
        sql = self.sql
        is_target = "len(list_filter(s.degrees, lambda entry: entry % 2 = 0)) > 0"
        named = (
            f"SELECT s.id, s.node, {is_target} AS is_target FROM gdbembed_given q, unnest(q.gdbembed_nodes) n(key) "
            f"JOIN {self.table} s ON s.node = {keys.from_argument('n.key', sql.source)} "
            "WHERE coalesce(s.type = q.gdbembed_node_type::VARCHAR, true)"
        )
        only = f"CASE WHEN min(n.id) <> max(n.id) THEN {sql.ambiguous('node', 'n.node')} ELSE min(n.id) END"
        arguments = sql.arguments(others=("nodes", "node_type"), where=sql.frame.check)
        steps = {
            "given": f"SELECT q.*, 0 AS gdbembed_side FROM {arguments}",
            "asked": self.asked(),
            "among": sql.among(),
            "gone": sql.gone(),
            "named": named,
            "own": f"SELECT {only} AS id FROM gdbembed_named n WHERE n.is_target GROUP BY n.node",
            "votes": self.votes(),
            "found": f"{self.voted()} UNION ALL {self.by_degree(sql.candidates())}",
            "best": first_k(
                "SELECT f.* FROM gdbembed_found f LEFT JOIN gdbembed_among c ON c.id = f.id "
                "LEFT JOIN gdbembed_gone g ON g.id = f.id LEFT JOIN gdbembed_named n ON n.id = f.id "
                "WHERE (among IS NULL OR c.id IS NOT NULL) AND g.id IS NULL AND n.id IS NULL"
            ),
        }
        return (
            f"{with_steps(steps)} SELECT b.node AS dst{sql.if_typed(', b.type AS dst_type')}{self.rel_column('p')}, "
            f"p.position::INTEGER AS rank FROM gdbembed_best p JOIN {self.table} b ON b.id = p.id ORDER BY p.position ASC"
        )

    def both_ways(self) -> str:
        """Today's edges from either end, with the `side` of each."""
        ways = (f"SELECT e.*, {side} AS side FROM {self.sql.live(bool(side), directed=True)} e" for side in (0, 1))
        return f"({' UNION ALL '.join(ways)})"

    def is_own(self) -> str:
        """Whether such an edge `e` has the direction that is asked about."""
        return "e.side = q.gdbembed_side" if self.manifest.directed else "true"

    def neighbourhood(self) -> dict[str, str]:
        """Steps about the node that is asked about, which need not be embedded: `me`, its `links` today, and in `own`
        the embedded nodes that it has an edge with in the direction that is asked about.
        """
        sql = self.sql
        side = "coalesce(q.gdbembed_incoming::BOOLEAN, false)::INTEGER" if self.manifest.directed else "0"
        of_type = "coalesce(e.near_type = coalesce(q.gdbembed_node_type, (SELECT a.type FROM gdbembed_anchor a)), true)"
        names = (
            "SELECT a.node, a.type FROM gdbembed_anchor a UNION ALL SELECT e.near, e.near_type FROM gdbembed_links e"
        )
        type = f"CASE WHEN min(n.type) <> max(n.type) THEN {sql.ambiguous('node', 'min(n.node)')} ELSE min(n.type) END"
        stored_degrees = f"list_filter({self.stored('a', 'degrees')}, lambda entry: entry % 2 <> a.gdbembed_side)"
        relation = "(SELECT r.id FROM gdbembed_asked r WHERE r.name = e.rel)" if sql.relational else "0"
        return {
            "given": f"SELECT q.*, {side} AS gdbembed_side FROM {sql.arguments('node', others=['incoming'], where=sql.frame.check)}",
            "asked": self.asked(),
            "anchor": f"SELECT s.*, q.* FROM gdbembed_given q {sql.find('s', 'node')}",
            "links": f"SELECT DISTINCT e.*, {self.is_own()} AS is_own "
            f"FROM gdbembed_given q JOIN {self.both_ways()} e ON e.near = q.gdbembed_node WHERE {of_type if sql.typed else 'true'}",
            "me": f"SELECT {keys.plain('min(n.node)', sql.source)} AS node, {type} AS type, "
            f"{sql.has('degrees')} AND NOT EXISTS (FROM gdbembed_anchor a WHERE len({stored_degrees}) > 0) "
            f"AND EXISTS (FROM gdbembed_links e WHERE e.is_own) AS is_new FROM ({names}) n",
            "near": f"SELECT b.id, b.node, b.type, e.is_own, {relation} AS relation FROM gdbembed_links e "
            f"JOIN {self.table} b ON {sql.is_node('e.far', 'b')}",
            "own": "SELECT n.* FROM gdbembed_near n WHERE n.is_own",
        }

    def open_to_me(self, candidates: str, may_repeat: str = "false") -> str:
        """Those candidates that are in `among`, and make no edge yet."""
        is_me = "false" if self.sql.relational else "EXISTS (FROM gdbembed_anchor a WHERE a.id = f.id)"
        return (
            f"SELECT f.* FROM ({candidates}) f LEFT JOIN gdbembed_among c ON c.id = f.id "
            "LEFT JOIN gdbembed_own o ON o.id = f.id AND o.relation = f.relation "
            f"WHERE (among IS NULL OR c.id IS NOT NULL) AND (o.id IS NULL OR {may_repeat}) AND NOT {is_me}"
        )

    def to_score(self) -> str:
        """The pairs of the node with all of `among`, if the lists have fewer than k of those."""
        listed = "SELECT count(DISTINCT (l.id, l.relation)) FROM gdbembed_listed_guesses l JOIN gdbembed_alive x ON x.id = l.id"
        return (
            "SELECT c.id, [a.id, c.id][1 + a.gdbembed_side] AS src, [c.id, a.id][1 + a.gdbembed_side] AS dst "
            f"FROM gdbembed_anchor a, gdbembed_among c WHERE ({listed}) < k"
        )

    def fillers(self) -> str:
        """What follows the lists: by the model, or by degree for a node that it lacks.

        The model's formula takes long to bind, so it is a text that only a call with `among` turns into a query.
        """
        sql = self.sql
        rows = f"gdbembed_among c JOIN {self.table} b ON b.id = c.id"
        pairs = f"gdbembed_to_score x JOIN {self.table} a ON a.id = x.src JOIN {self.table} b ON b.id = x.dst, gdbembed_asked r WHERE true"
        scored = (
            f"SELECT p.id, p.relation, {BY_MODEL} AS part, {'-p.probability' if sql.relational else 'p.energy'} AS place, "
            f"p.probability AS confidence FROM ({sql.with_chance('a', 'b', {'id': 'x.id'}, pairs)}) p"
        )
        by_model = f"query(CASE WHEN among IS NULL THEN 'SELECT 0 AS id WHERE false' ELSE {literal(scored)} END)"
        unknown = (
            f"(SELECT b.* FROM {rows}, gdbembed_me m WHERE m.node IS NOT NULL AND NOT EXISTS (FROM gdbembed_anchor))"
        )
        every = f"SELECT * FROM {by_model} UNION ALL BY NAME SELECT * FROM ({self.by_degree(unknown)})"
        return f"SELECT * FROM ({self.open_to_me(every)}) WHERE among IS NOT NULL"

    def suggestions_for(self) -> str:
        sql = self.sql
        listed = (
            f"SELECT g.*, {STORED} AS part FROM ({sql.stored_guesses()}) g "
            f"UNION ALL BY NAME SELECT v.* FROM ({self.voted()}) v, gdbembed_me m WHERE m.is_new"
        )
        pool = " UNION ".join(f"SELECT s.id FROM gdbembed_{step} s" for step in ("listed_guesses", "among", "anchor"))
        is_gone = "EXISTS (FROM gdbembed_anchor a LEFT JOIN gdbembed_alive x ON x.id = a.id WHERE x.id IS NULL)"
        every = f"SELECT * FROM gdbembed_listed_guesses UNION ALL BY NAME {self.fillers()}"
        steps = self.neighbourhood() | {
            "among": sql.among(),
            "votes": self.votes(),
            "listed_guesses": self.open_to_me(
                listed, f"f.part = {STORED}" if self.manifest.settings.repeats else "false"
            ),
            "alive": f"SELECT DISTINCT s.id FROM ({pool}) p JOIN {self.table} s ON s.id = p.id "
            f"SEMI JOIN {sql.present()} e ON {sql.is_node('e.near', 's')}",
            "to_score": self.to_score(),
            "best": first_k(f"SELECT f.* FROM ({every}) f JOIN gdbembed_alive x ON x.id = f.id WHERE NOT {is_gone}"),
            "rows": f"SELECT p.*, b.node, b.type, {self.stored('b', 'degrees')} AS degrees "
            f"FROM gdbembed_best p JOIN {self.table} b ON b.id = p.id",
        }
        ends = {
            f"{end}{column}": f"CASE WHEN q.gdbembed_side = {side} THEN m.{value} ELSE p.{value} END"
            for side, end in enumerate(("src", "dst"))
            for column, value in (("", "node"), ("_type", "type"))
        }
        shown = ", ".join(f"{ends[column]} AS {column}" for column in sql.end_columns())
        falling = "CASE WHEN p.confidence IS NOT NULL THEN min(p.confidence) OVER (ORDER BY p.position ASC) END"
        return (
            f"{with_steps(steps)} SELECT {shown}{self.rel_column('p')}, "
            "(CASE WHEN among IS NULL AND NOT m.is_new THEN p.rank ELSE p.position END)::INTEGER AS rank, "
            f"({falling})::DOUBLE AS confidence, coalesce(p.reason, {self.reason(ends['src'], ends['dst'])}) AS reason "
            f"FROM gdbembed_rows p {self.evidence()}, gdbembed_me m, gdbembed_given q ORDER BY p.position ASC"
        )

    def evidence(self) -> str:
        """Joins to the rows `p`: `n` with any edges between the two, and `t` and `w` with a node that leads there."""
        sql = self.sql
        joins = (
            "LEFT JOIN (SELECT v.id, v.relation, first(o.node ORDER BY v.weight DESC, v.via ASC) AS via FROM gdbembed_votes v "
            "JOIN gdbembed_rows p ON p.id = v.id JOIN gdbembed_own o ON o.id = v.via GROUP BY ALL) t "
            "ON t.id = p.id AND t.relation = p.relation"
        )
        if sql.relational:
            return joins
        paths = (
            f"SELECT p.id, min(o.node) AS via FROM gdbembed_own o JOIN {self.both_ways()} e ON {sql.is_node('e.near', 'o')} "
            f"JOIN gdbembed_rows p ON {sql.is_node('e.far', 'p')}, gdbembed_given q WHERE {self.is_own()} GROUP BY ALL"
        )
        linked = "SELECT n.id, bool_or(n.is_own) AS is_own FROM gdbembed_near n GROUP BY ALL"
        return f"{joins} LEFT JOIN ({linked}) n ON n.id = p.id LEFT JOIN ({paths}) w ON w.id = p.id"

    def reason(self, src: str, dst: str) -> str:
        def sentence(template: str | tuple[str, str], **values: str) -> str:
            if not isinstance(template, str):
                return "CASE WHEN q.gdbembed_side = 0 THEN {} ELSE {} END".format(
                    *(sentence(one, **values) for one in template)
                )
            texts = {name: f"({value})::VARCHAR" for name, value in ({"src": src, "dst": dst} | values).items()}
            return concatenation(template, literal, "||", **texts)

        count = (
            f"list_filter(p.degrees, lambda entry: entry % {LABELS} = 2 * p.relation + q.gdbembed_side)[1] // {LABELS}"
        )
        cases = [
            sentence(reasons.TOGETHER, via="t.via"),
            sentence(reasons.POPULAR, count=count),
            literal(reasons.UNUSUAL),
        ]
        if self.sql.source.content:
            is_cold = "len(p.degrees) = 0 OR EXISTS (FROM gdbembed_anchor a WHERE len(a.degrees) = 0)"
            cases.insert(1, f"CASE WHEN {is_cold} THEN {literal(by_content.REASON)} END")
        if not self.sql.relational:
            linked = (
                f"CASE WHEN n.is_own THEN {sentence(reasons.AGAIN)} WHEN NOT n.is_own THEN {sentence(reasons.BACK)} END"
            )
            cases = [linked, sentence(reasons.PATH, via="w.via"), *cases]
        return f"coalesce({', '.join(cases)})"

    def similar(self) -> str:
        sql = self.sql
        anchor = f"SELECT s.id, s.type, s.vector FROM {sql.arguments('node', where=sql.frame.check, rel=False)} {sql.find('s', 'node')}"
        vectors = (f"{row}.vector::FLOAT[{VECTOR_SIZE}]" for row in "ab")
        # This is a column, since as a join's condition it would copy each vector.
        is_wanted = "b.id <> a.id" + sql.if_typed(" AND b.type = a.type")
        steps = {
            "among": sql.among(),
            "gone": sql.gone(),
            "anchor": f"SELECT a.* FROM ({anchor}) a LEFT JOIN gdbembed_gone g ON g.id = a.id WHERE g.id IS NULL",
            "scored": f"SELECT b.id, array_inner_product({', '.join(vectors)}) AS product, {is_wanted} AS is_wanted "
            f"FROM gdbembed_anchor a, {sql.candidates()} b",
            "best": "SELECT p.* FROM gdbembed_scored p LEFT JOIN gdbembed_gone g ON g.id = p.id WHERE g.id IS NULL AND p.is_wanted "
            "ORDER BY p.product DESC, p.id ASC LIMIT k",
        }
        return (
            f"{with_steps(steps)} SELECT {sql.identity('s')}, "
            "least(list_inner_product(a.vector::DOUBLE[], s.vector::DOUBLE[]), 1) AS similarity "
            f"FROM gdbembed_anchor a, gdbembed_best p JOIN {self.table} s ON s.id = p.id ORDER BY similarity DESC, p.id ASC"
        )

    def anomalies(self) -> str:
        """An edge that has come since training is scored by the model, which has not met it."""
        sql, directed = self.sql, not self.sql.source.undirected
        relations = f"JOIN {sql.name}_{RELATION_TABLE} r ON r.name = e.rel" if sql.relational else ""
        today = (
            f"SELECT DISTINCT a.id AS src, b.id AS dst, {'r.id' if relations else '0'} AS relation "
            f"FROM {sql.arguments(where=sql.frame.check)}, {sql.live(directed=directed)} e "
            f"JOIN {self.table} a ON {sql.is_node('e.near', 'a')} JOIN {self.table} b ON {sql.is_node('e.far', 'b')} {relations} "
            f"WHERE {sql.is_asked('e', 'q')} AND {'true' if directed else 'a.id <= b.id'} AND {'true' if relations else 'a.id <> b.id'}"
        )
        entries = f"SELECT s.id, unnest({sql.stored_list('s', 'oddness')}) AS entry FROM {self.table} s WHERE s.id >= 0"
        code = f"e.dst::BIGINT * {MAX_RELATIONS} + e.relation" if relations else "e.dst"
        pairs = f"gdbembed_edges_today e JOIN {self.table} a ON a.id = e.src JOIN {self.table} b ON b.id = e.dst "
        pairs += f"{relations.replace('r.name = e.rel', 'r.id = e.relation')} WHERE e.score IS NULL"
        densities = ", ".join(number(log(density)) for density in self.manifest.densities)
        surprise = f"[{densities}][e.relation + 1] - ln(greatest(coalesce(p.probability, 0), 1e-300))"
        score = f"coalesce(e.score, least({surprise}, {HIGHEST_SCORE}))"
        steps = {
            "edges_today": f"SELECT e.*, (s.entry % {GRADES} + {LOWEST_SCORE * GRADES_A_NAT})::DOUBLE / {GRADES_A_NAT} AS score "
            f"FROM ({today}) e LEFT JOIN ({entries}) s ON s.id = e.src AND s.entry // {GRADES} = {code}",
            "chances": sql.with_chance("a", "b", {"src": "e.src", "dst": "e.dst"}, pairs, listed=False),
            "best": f"SELECT e.src, e.dst, e.relation, {score} AS score FROM gdbembed_edges_today e LEFT JOIN gdbembed_chances p "
            "ON p.src = e.src AND p.dst = e.dst AND p.relation = e.relation ORDER BY 4 DESC, 1 ASC, 2 ASC, 3 ASC LIMIT k",
        }
        rel = sql.if_relational(f", (SELECT r.name FROM {sql.name}_{RELATION_TABLE} r WHERE r.id = p.relation) AS rel")
        return (
            f"{with_steps(steps)} SELECT {sql.ends_of('a', 'b')}{rel}, p.score FROM gdbembed_best p JOIN {self.table} a ON a.id = p.src "
            f"JOIN {self.table} b ON b.id = p.dst ORDER BY p.score DESC, p.src ASC, p.dst ASC, p.relation ASC"
        )


def first_k(candidates: str) -> str:
    """With the `position` of each, from 1. A candidate that is in several parts counts in the first."""
    order = "f.part ASC, f.place ASC, f.id ASC, f.relation ASC"
    distinct = f"SELECT f.* FROM ({candidates}) f ORDER BY {order} LIMIT 3 * k"
    distinct = (
        f"SELECT f.* FROM ({distinct}) f QUALIFY row_number() OVER (PARTITION BY f.id, f.relation ORDER BY {order}) = 1"
    )
    return f"SELECT f.*, row_number() OVER (ORDER BY {order}) AS position FROM ({distinct}) f ORDER BY position ASC LIMIT k"
