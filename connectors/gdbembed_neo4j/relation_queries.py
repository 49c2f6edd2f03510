"""The Cypher that differs for an embedding with several relations.

A query has their names as `relations`, and as `asked` the number of the one that $rel names, or null.
"""

from collections.abc import Sequence

from gdbembed.graph.numbering import MAX_RELATIONS
from gdbembed.models.core.formula import Expr
from gdbembed.node_columns import BESIDE_SUGGESTED, RELATION_HUBS
from gdbembed.storage.manifest import Manifest
from gdbembed.storage.printing import concatenation
from gdbembed.suggestions import by_content
from gdbembed.suggestions.relational.reasons import AGAINST, ALONG, BY_PATH, CHANGED, without_a_path
from gdbembed_neo4j import state
from gdbembed_neo4j.cypher import DIMS, WIDTH
from gdbembed_neo4j.framing import Body, Needs, failure
from gdbembed_neo4j.names import ID_LISTS, MARKER, RELATION_VALUES, RELATIONS, prefix, string
from gdbembed_neo4j.paths import PathQueries
from gdbembed_neo4j.patterns import block, every, first_k, let, where, with_names
from gdbembed_neo4j.query_builder import ELEMENT_ID_PREFIX, NO_DIRECTION, ONE, PAIR, SUGGESTIONS
from gdbembed_neo4j.source import Neo4jSource

NAMED = "toString($rel)"
UNKNOWN = failure("$rel names no relation of the embedding")
UNNAMED = failure("this embedding has several relations; name one as $rel")
HOP_LISTS = ("suggestions", "suggestions_types", ID_LISTS["suggestions"], "confidence", "suggested_label")
RANK = "guess.suggested_rank[0]"
IS_ASKED = "coalesce(its_suggested_label[i] / 2 = asked, true)"


class RelationQueries(PathQueries):
    def __init__(self, name: str, manifest: Manifest[Neo4jSource]) -> None:
        super().__init__(name, manifest)
        self.own_scalars, self.own_vectors = state.own_names(manifest)

    def opened(self, query: str, body: Body) -> Body:
        relations = f"WITH *, {self.frame.of_metadata(f'm[names + {RELATIONS!r}]')} AS relations"
        place = f"[i IN range(0, size(relations) - 1) WHERE relations[i] = {NAMED}][0]"
        asked = f"WITH *, CASE WHEN $rel IS NULL OR {NAMED} IN relations THEN {place} ELSE {UNKNOWN}.day END AS asked"
        openings = {
            "suggestions": [relations, "WITH *, null AS asked"],
            **{name: [] for name in ("back_edges", "components", "similar")},
            **{name: [self.check_of_today()] for name in ("closes_cycle", "path")},
            "cycles": [
                self.check_of_today(),
                relations,
                f"WITH *, CASE WHEN $rel IS NOT NULL THEN coalesce({place}, -1) END AS asked",
            ],
        }
        return body._replace(clauses=[*openings.get(query, [relations, asked]), *body.clauses])

    def check_of_today(self) -> str:
        """A clause that refuses a $rel which the graph has neither had at training, nor has now."""
        known = f"[{', '.join(map(string, self.source.rel))}]"
        if self.source.has_any_type:
            trained = self.frame.of_metadata(f"m.{prefix(self.frame.name, False)}{RELATIONS}")
            known = f"coalesce({trained}, []) + COLLECT {{ CALL db.relationshipTypes() YIELD relationshipType AS t RETURN t }}"
        return f"WITH * WHERE CASE WHEN $rel IS NULL THEN true WHEN {NAMED} IN {known} THEN true ELSE {UNKNOWN} IS NULL END"

    def links(self, node: str, condition: str, directed: bool, incoming: bool = False, value: str = "far") -> str:
        """The list of a value for each edge `link` of a node, whose other end is `far`, that meets a condition."""
        edge = self.graph.edge(directed, incoming, name="link")
        return f"[({node}){edge}(far) WHERE {every(condition, self.graph.in_graph('far'))} | {value}]"

    def has_link(self, src: str, dst: str, type: str) -> str:
        return f"EXISTS {{ ({src}){self.graph.edge(self.manifest.directed, name='link')}({dst}) WHERE type(link) = {type} }}"

    def may_use(self, hop: str) -> str:
        return every(super().may_use(hop), f"($rel IS NULL OR type({hop}) = {NAMED})")

    # The model. Within these clauses `own` has the values of the relation whose number is `relation`.

    def text(self, expressions: Sequence[Expr], **names: str) -> list[str]:
        scalars = {f"c_{name}": f"own[{place}]" for place, name in enumerate(self.own_scalars, state.OWN_CONSTANTS)}
        return super().text(
            expressions, **scalars, **{f"c_{name}": f"c_{name}[i]" for name in self.own_vectors}, **names
        )

    def place_of_vector(self, number: int) -> str:
        return f"{state.OWN_CONSTANTS + len(self.own_scalars)} + {number} * {WIDTH}"

    def each_relation(self, asked: str = "asked") -> str:
        """A clause with a row for the relation that is asked about, or else for each predicted one."""
        values = self.frame.of_metadata(f"m[names + {RELATION_VALUES!r} + relation]")
        return f"UNWIND {self.frame.chosen_relations(asked)} AS relation WITH *, {values} AS own"

    def anchored(self, incoming: bool) -> list[str]:
        """Clauses that bind the relation's vectors, and what it makes of those of `a`."""
        end = self.ends(incoming)[0]
        related, _ = self.formula.anchored(end)
        vectors = [
            f"own[{self.place_of_vector(j)}..{self.place_of_vector(j + 1)}] AS c_{name}"
            for j, name in enumerate(self.own_vectors)
        ]
        own = {f"{end}_{field}": f"a_{field}[i]" for field in self.fields}
        own |= dict(zip(related, self.text(list(related.values()), **own)))
        lists = [f"[i IN {DIMS} | {value}] AS {name}" for name, value in own.items()]
        return [f"WITH *, {', '.join(vectors)}, {self.lists('a', 'a')}", f"WITH *, {', '.join(lists)}"]

    def offset(self, src: str, dst: str) -> str:
        """Null for two types that the relation does not join."""
        is_it = f"own[j] = {self.type_number(src)} AND own[j + 1] = {self.type_number(dst)}"
        return f"[j IN range({self.place_of_vector(len(self.own_vectors))}, size(own) - 1, 3) WHERE {is_it} | own[j + 2]][0]"

    def of_candidate(self, incoming: bool) -> str:
        """A clause that binds the vectors of `b`, and `added`."""
        src, dst = "ba" if incoming else "ab"
        return f"WITH *, {self.lists('b', self.ends(incoming)[1])}, {self.offset(src, dst)} AS added"

    def energy(self, incoming: bool) -> str:
        return self.head(self.sums(self.formula.anchored(self.ends(incoming)[0])[1].terms))

    def pair_chance(self) -> str:
        chance = self.chance("(energy + added)", listed=False)
        return f"CASE WHEN energy IS NULL THEN null WHEN added IS NULL THEN 0.0 ELSE {chance} END"

    def pair(self, column: str, value: str) -> Body:
        clauses = [
            f"WITH * WHERE CASE WHEN asked IS NULL THEN {UNNAMED} IS NULL ELSE true END",
            self.each_relation(),
            *self.anchored(incoming=False),
            self.of_candidate(incoming=False),
            f"WITH *, CASE WHEN a IS NOT NULL AND b IS NOT NULL THEN {self.energy(incoming=False)} END AS energy",
            f"WITH state, {value} AS value",
        ]
        return Body(PAIR, clauses, {column: self.frame.checked("value")})

    def chance_of_edge(self) -> list[str]:
        return [
            self.each_relation(f"code % {MAX_RELATIONS}"),
            *self.anchored(incoming=False),
            self.of_candidate(incoming=False),
            f"WITH *, {self.energy(incoming=False)} AS energy",
            f"WITH code, {self.pair_chance()} AS chance",
        ]

    def is_candidate(self, incoming: bool) -> str:
        src, dst = "ba" if incoming else "ab"
        absent = f"(b <> a OR own[{state.LOOPS}] = 1) AND NOT b IN taken"
        return every(f"{self.offset(src, dst)} IS NOT NULL", absent, self.frame.embedded("b"), self.graph.has_edge("b"))

    def best_of_each(self, candidates: Sequence[str], incoming: bool, *more: str) -> list[str]:
        """The top k over the relations, of the nodes that these clauses give `of_candidate`; with `more` variables."""
        kept = ", ".join(["b", *more])
        number = self.frame.property("b", MARKER)
        own = [
            *self.anchored(incoming),
            f"WITH *, {self.links('a', 'type(link) = relations[relation]', self.manifest.directed, incoming)} AS taken",
            *candidates,
            f"WITH {kept}, {self.energy(incoming)} + added AS energy WHERE energy IS NOT NULL",
            f"WITH * {first_k('energy', number)}",
            f"RETURN {kept}, energy, {self.chance('energy')} AS probability",
        ]
        return [
            f"WITH * WHERE a IS NOT NULL AND {self.graph.has_edge('a')}",
            self.each_relation(),
            block("CALL (*)", own),
            f"WITH {kept}, relation, energy, probability {first_k('-probability', 'relation', 'energy', number)}",
        ]

    def listing(self, best: list[str], *more: str) -> tuple[list[str], dict[str, str]]:
        own = {"rel": "relations[relation]", **{name: name for name in more}, "probability": "probability"}
        return self.frame.listed(best, self.identity("b") | own)

    def top(self, incoming: bool, among: bool) -> tuple[list[str], dict[str, str]]:
        return self.listing(self.best(incoming, among))

    def best(self, incoming: bool, among: bool) -> list[str]:
        every_node, wanted = self.every_candidate(among), self.is_candidate(incoming)
        scan = [f"{every_node} WHERE {wanted}", self.of_candidate(incoming)]
        if bounds := self.formula.anchored(self.ends(incoming)[0])[1].bounds:
            score = [self.of_candidate(incoming), f"WITH {self.energy(incoming)} + added AS energy"]
            terms = self.text(bounds)
            within = let("most - added", "most", f"{self.up_to_most(terms)} <= most")
            scan = [
                block("CALL (*)", self.threshold(every_node, wanted, score, among, incoming)),
                self.by_telling(scan[0], scan[1], terms),
                *scan,
                f"WITH * WHERE {within}",
            ]
        return self.best_of_each(scan, incoming)

    def shortcuts(self) -> Body:
        first, second = (self.links(node, self.may_use("link"), self.manifest.directed) for node in ("a", "middle"))
        paths = [
            f"UNWIND {first} AS middle UNWIND {second} AS b",
            f"WITH b, min({self.graph.key('middle')}) AS via RETURN [b, via]",
        ]
        candidates = [
            "UNWIND ends AS found WITH *, found[0] AS b, found[1] AS via",
            f"WHERE b <> a AND {self.is_candidate(incoming=False)}",
            self.of_candidate(incoming=False),
        ]
        clauses, columns = self.listing(self.best_of_each(candidates, False, "via"), "via")
        return Body(ONE, [block("WITH *, COLLECT", paths, " AS ends"), *clauses], columns)

    # Suggestions. A node has many, so each of its lists is read once, as `its_SUFFIX`.

    def stored_list(self, node: str, suffix: str) -> str:
        return f"its_{suffix}" if suffix in HOP_LISTS else super().stored_list(node, suffix)

    def reading(self, node: str, suffixes: Sequence[str]) -> str:
        return "WITH *, " + ", ".join(
            f"{self.frame.property(node, suffix)} AS its_{suffix}" for suffix in dict.fromkeys(suffixes)
        )

    def every_source(self, least: str = "0") -> list[str]:
        return super().every_source(least)[:1]

    def guesses(self, sources: list[str], incoming: str = "false") -> list[str]:
        """These bind `guess` too, with the rest that is stored about each."""
        parts = ", ".join(
            f"{name}: its_{name}[{width} * i..{width} * (i + 1)]" for name, width in BESIDE_SUGGESTED.items()
        )
        wanted = f"(its_suggested_label[i] % 2 = 1) = {incoming} AND {IS_ASKED}"
        name = "relations[its_suggested_label[i] / 2]"
        is_edge = self.has_link("a", "b", name)
        if incoming != "false":
            is_edge = f"CASE WHEN {incoming} THEN {self.has_link('b', 'a', name)} ELSE {is_edge} END"
        return [
            *sources,
            f"WITH * WHERE {every(self.frame.embedded('a'), self.graph.has_edge('a'))}",
            self.reading("a", [*HOP_LISTS, *BESIDE_SUGGESTED]),
            *self.targets("a", "suggestions", wanted),
            f"WITH * WHERE {every(self.graph.has_edge('b'), self.unless_repeats(f'NOT {is_edge}'))}",
            f"WITH a, b, i, its_confidence[i] AS confidence, {{{parts}}} AS guess",
        ]

    def own_links(self, incoming: bool) -> list[str]:
        is_own = f"({NO_DIRECTION} OR (startNode(link) = a) = (side = 0))"
        relation = "[r IN range(0, size(relations) - 1) WHERE relations[r] = type(link)][0]"
        return [f"WITH *, {self.links('a', is_own, directed=False, value=f'[far, {relation}]')} AS links"]

    def own_guesses(self, wanted: str) -> tuple[list[str], dict[str, str]]:
        clauses = [*self.guesses([], "(side = 1)"), f"WITH *{where(wanted)} WITH * ORDER BY i LIMIT $k", *self.reason()]
        return clauses, {"relation": "label / 2", "rank": RANK, "confidence": "confidence", "reason": "reason"}

    def all_suggestions(self) -> Body:
        """Node by node, since all of them together may not fit the heap."""
        body = self.suggestions(self.guesses([]))
        return body._replace(clauses=[*self.every_source(), *body.clauses])

    def suggestions(self, guesses: list[str]) -> Body:
        columns = self.identity("first", "src", "src_type") | self.identity("last", "dst", "dst_type")
        columns |= {"rel": "relations[label / 2]", "rank": RANK, "confidence": "confidence", "reason": "reason"}
        return Body({}, *self.frame.listed([*guesses, *self.reason()], columns), Needs.NODES, SUGGESTIONS)

    def reason(self) -> list[str]:
        """Clauses that add a guess's `label`, its ends `first` and `last`, and its `reason`. A path is given only while each
        of its steps is an edge.
        """

        def sentence(template: str, **values: str) -> str:
            return concatenation(template, string, "+", **values)

        def key(node: str) -> str:
            return f"toString({self.graph.key(node)})"

        find = f"UNWIND guess.reason_via AS id MATCH (n) WHERE elementId(n) = left(elementId(a), {ELEMENT_ID_PREFIX}) + id RETURN n"
        step = {"name": "relations[steps[j] / 2]", "near": "path[j]", "next": "path[j + 1]"}
        along, against = (sentence(template, rel="name", node=key("next")) for template in (ALONG, AGAINST))
        holding = (
            f"CASE WHEN steps[j] % 2 = 0 AND {self.has_link('near', 'next', 'name')} THEN {along} "
            f"WHEN steps[j] % 2 = 1 AND {self.has_link('next', 'near', 'name')} THEN {against} END"
        )
        steps = f"reduce(text = '', j IN range(0, size(steps) - 1) | text + {with_names(step, holding)})"
        counts = {"reached": "guess.reason_counts[0]", "found": "guess.reason_counts[1]", "rel": "relations[label / 2]"}
        by_path = sentence(BY_PATH, src=key("first"), steps=steps, **counts)
        return [
            "WITH *, guess.suggested_label[0] AS label",
            "WITH *, CASE label % 2 WHEN 0 THEN a ELSE b END AS first, CASE label % 2 WHEN 0 THEN b ELSE a END AS last",
            f"WITH *, [s IN guess.reason_steps WHERE s >= 0] AS steps, [first] + COLLECT {{ {find} }} + [last] AS path",
            f"WITH *, CASE WHEN guess.reason_counts[0] < 0 THEN {string(by_content.REASON)}",
            f"  WHEN steps = [] THEN {sentence(without_a_path(self.manifest.is_forecast), node=key('b'), **counts)}",
            f"  WHEN size(path) = size(steps) + 1 THEN {by_path} END AS sentence",
            f"WITH *, coalesce(sentence, {string(CHANGED)}) AS reason",
        ]

    # Paths.

    def hubs_meet(self) -> str:
        lists = dict(zip(("out", "into"), map(self.frame.property, "ab", RELATION_HUBS)))
        within = with_names(lists, f"any(hub IN out WHERE hub % {MAX_RELATIONS} = asked AND hub IN into)")
        return f"CASE WHEN asked IS NULL THEN {super().hubs_meet()} ELSE a = b OR {within} END"

    def hops(self, directed: bool) -> str:
        """A guess has its relation too. Of several to one node, only the surest counts."""
        taken = (
            f"COLLECT {{ UNWIND {self.links('last', self.may_use('link'), directed)} AS next RETURN DISTINCT next }}"
        )
        wanted = every(
            "its_suggested_label[i] % 2 = 0", IS_ASKED, "its_confidence[i] * walk.chance >= $min_probability"
        )
        guesses = [
            self.reading("last", HOP_LISTS),
            *self.targets("last", "suggestions", wanted),
            f"WITH * WHERE {self.graph.has_edge('b')} AND NOT b IN taken",
            "RETURN [b, true, its_confidence[i], relations[its_suggested_label[i] / 2]]",
        ]
        steps = {"taken": taken, "guesses": self.if_it_can_guess(block("COLLECT", guesses), directed)}
        surest = "[one IN guesses WHERE one = [same IN guesses WHERE same[0] = one[0]][0]]"
        return with_names(steps, f"[next IN taken | [next, false, 1.0]] + {surest}")

    def path_columns(self) -> dict[str, str]:
        """Of several observed relations between two nodes, the first by name."""
        edge = self.graph.edge(not self.source.undirected, name="link")
        first = "CASE WHEN least < name THEN least ELSE name END"
        types = f"[(near){edge}(next) WHERE {self.may_use('link')} | type(link)]"
        observed = with_names(
            {"near": "walk.path[j]", "next": "walk.path[j + 1]"}, f"reduce(least = null, name IN {types} | {first})"
        )
        return super().path_columns() | {
            "rel": f"[j IN range(0, coalesce(size(walk.rel), 0) - 1) | coalesce(walk.rel[j], {observed})]"
        }
