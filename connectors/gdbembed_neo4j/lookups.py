"""The Cypher that applications call: one node's suggestions, those for a basket, similar nodes, and odd edges.

A list is built in parts, as `rows`: maps with the `node`, the number of its `relation`, and whatever else is known.
`side` is 1 where incoming edges are asked about, and otherwise 0.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gdbembed.graph.numbering import MAX_RELATIONS
from gdbembed.node_columns import GRADES, GRADES_A_NAT, HIGHEST_SCORE, LABELS, LOWEST_SCORE
from gdbembed.storage import reasons
from gdbembed.storage.printing import concatenation
from gdbembed.suggestions import by_content
from gdbembed_neo4j import state
from gdbembed_neo4j.framing import Body, Needs, Stored
from gdbembed_neo4j.names import ID_LISTS, MARKER, string
from gdbembed_neo4j.patterns import block, every, first_k, let, where
from gdbembed_neo4j.query_builder import NO_DIRECTION, SUGGESTIONS, QueryBuilder

MOST_VOTERS = 500  # of a node's neighbours, whose companions are read


class Part(NamedTuple):
    clauses: Sequence[str]  # which bind `b` and `relation`, best first
    known: Mapping[str, str] = {}  # about each
    condition: str = "true"  # on which the part is used


def needing(query: str) -> Stored:
    return Stored(state.HAS_SUGGESTIONS, f"what {query} needs", state.WITH_LOOKUPS)


class Lookups:
    def __init__(self, cypher: QueryBuilder) -> None:
        self.cypher = cypher
        self.frame = cypher.frame
        self.graph = cypher.graph

    def bodies(self) -> dict[str, Body]:
        if not self.cypher.fields:
            return {}
        bodies = {"anomalies": self.anomalies()}
        for among in (False, True):
            own = {
                "suggestions_for": self.suggestions_for(among, incoming=False),
                "suggestions_for incoming": self.suggestions_for(among, incoming=True),
                "suggestions_from": self.suggestions_from(among),
                "similar": self.similar(among),
            }
            for query, body in own.items():
                bodies[query + " among" * among] = body._replace(lists=body.lists + ("among",) * among)
        return bodies

    # What the lists share.

    def number(self, node: str) -> str:
        return self.frame.property(node, MARKER)

    def labels(self) -> str:
        """A clause that binds `wanted` to the labels that are asked about."""
        if not self.cypher.relational:
            return "WITH *, [side] AS wanted"
        return f"WITH *, [r IN {self.frame.chosen_relations('asked')} | 2 * r + side] AS wanted"

    def votes(self, voters: str) -> str:
        """A clause that binds `votes`: a map for each companion of these nodes, with the one that it most came `via`."""
        parts = {
            "key": "companions",
            "type": "companions_types",
            "id": ID_LISTS["companions"],
            "label": "companion_label",
        }
        parts["weight"] = "companion_weight"
        clauses = [
            f"UNWIND {voters} AS voter WITH DISTINCT voter WHERE {self.frame.embedded('voter')}",
            "WITH *, "
            + ", ".join(f"{self.frame.property('voter', suffix)} AS {name}s" for name, suffix in parts.items()),
            "UNWIND [j IN range(0, coalesce(size(keys), 0) - 1) WHERE labels[j] IN wanted] AS i",
            f"WITH voter, {', '.join(f'{name}s[i] AS {name}' for name in parts)} ORDER BY weight DESC, {self.number('voter')}",
            "WITH key, type, id, label, sum(weight) AS total, collect(voter)[0] AS via",
            "RETURN collect({key: key, type: type, id: id, label: label, total: total, via: via}) AS votes",
        ]
        return block("CALL (*)", clauses)

    def voted(self, is_open: str) -> list[str]:
        """Clauses that bind `b` and `relation` for the k with most `votes` that are open."""
        return [
            "UNWIND votes AS vote WITH *, vote.via AS via, vote.label / 2 AS relation",
            *self.cypher.listed_nodes("via", ["[vote.key]", "[vote.type]", "[vote.id]"]),
            f"WITH * WHERE {every(self.graph.has_edge('b'), is_open)}",
            f"WITH b, relation {first_k('-vote.total', self.number('b'), 'relation')}",
        ]

    def by_degree(self, among: bool, is_open: str) -> list[str]:
        """The same for those that most edges of a wanted label lead to. With `among`, they need have none."""
        reached = ", ".join(map(string, self.cypher.manifest.reached_types))
        fits = f"label + ' ' + {self.graph.type('b')} IN [{reached}]" if self.cypher.typed else "true"
        return [
            f"{self.cypher.every_candidate(among) if among else self.cypher.every_stored('b')} WHERE {self.frame.embedded('b')}",
            f"UNWIND wanted AS label WITH b, label, label / 2 AS relation, coalesce({self.degree('b', 'label')}, 0) AS degree",
            f"WHERE {every(f'(degree > 0 OR {fits})' if among else 'degree > 0', is_open, self.graph.has_edge('b'))}",
            f"WITH * {first_k('-degree', self.number('b'), 'relation')}",
        ]

    def degree(self, node: str, label: str) -> str:
        return f"[entry IN {self.frame.property(node, 'degrees')} WHERE entry % {LABELS} = {label}][0] / {LABELS}"

    def adding(self, part: Part, number: int) -> list[str]:
        """Clauses that bind `rows_N`: the rows before it, and the new ones of a further part if those are too few."""
        before = f"rows_{number - 1}"
        row = ", ".join(
            f"{name}: {value}" for name, value in {"node": "b", "relation": "relation", **part.known}.items()
        )
        clauses = [
            f"WITH * WHERE {every(f'size({before}) < $k', part.condition)}",
            *part.clauses,
            f"RETURN collect({{{row}}}) AS part_{number}",
        ]
        new = let(
            f"[r IN {before} | [r.node, r.relation]]",
            "seen",
            f"[r IN part_{number} WHERE NOT [r.node, r.relation] IN seen]",
        )
        return [block("CALL (*)", clauses), f"WITH *, ({before} + {new})[..$k] AS rows_{number}"]

    def in_parts(self, parts: Sequence[Part]) -> list[str]:
        """Clauses that end with each `place` of the list, its map as `item`, and its node as `b`."""
        clauses = ["WITH *, [] AS rows_0"]
        for number, part in enumerate(parts, 1):
            clauses += self.adding(part, number)
        return [
            *clauses,
            f"WITH *, rows_{len(parts)} AS items UNWIND range(0, size(items) - 1) AS place",
            "WITH *, items[place] AS item, items[place].node AS b",
        ]

    def rel_column(self) -> dict[str, str]:
        return {"rel": "relations[item.relation]"} if self.cypher.relational else {}

    # The queries.

    def suggestions_from(self, among: bool) -> Body:
        is_open = every("NOT b IN nodes", "b IN among" if among else "true")
        parts = [Part(self.voted(is_open)), Part(self.by_degree(among, "NOT b IN nodes"))]
        clauses = [
            *self.graph.gather_ends(),
            "WITH *, 0 AS side",
            self.labels(),
            self.votes("nodes"),
            *self.in_parts(parts),
        ]
        columns = self.cypher.identity("b", "dst", "dst_type") | self.rel_column() | {"rank": "place + 1"}
        return Body(
            {}, *self.frame.listed(clauses, columns), Needs.NODES, needing("suggestions_from"), lists=("nodes",)
        )

    def suggestions_for(self, among: bool, incoming: bool) -> Body:
        """Only with `among` does it need the model."""
        cypher, frame = self.cypher, self.frame
        is_incoming = (
            "coalesce($incoming, false)" if cypher.relational and not (among or incoming) else str(incoming).lower()
        )
        had_edges = f"{frame.embedded('a')} AND any(entry IN {frame.property('a', 'degrees')} WHERE entry % 2 <> side)"
        is_among = "b IN among" if among else "true"
        is_open = "b <> a AND NOT [b, relation] IN links"
        parts = [Part(self.voted(every(is_open, is_among)), condition="is_new"), Part(*cypher.own_guesses(is_among))]
        if among:
            is_known = f"coalesce({frame.embedded('a')}, false)"
            parts.append(Part(cypher.best(incoming, among), {"confidence": "probability"}, is_known))
            parts.append(
                Part(self.by_degree(among, is_open), condition=f"NOT {is_known} AND {self.graph.has_edge('a')}")
            )
        clauses = [
            f"WITH *, CASE WHEN {is_incoming} AND NOT {NO_DIRECTION} THEN 1 ELSE 0 END AS side WHERE a IS NOT NULL",
            self.labels(),
            *cypher.own_links(incoming),
            f"WITH *, state[{state.HAS_SUGGESTIONS}] = {state.WITH_LOOKUPS} AND links <> [] AND NOT coalesce({had_edges}, false) AS is_new",
            self.votes(f"[link IN links[..{MOST_VOTERS}] | link[0]]"),
            *self.in_parts(parts),
            "WITH *, [a, b][side] AS from, [b, a][side] AS to",
            f"WITH *, coalesce(item.reason, {self.reason()}) AS sentence",
        ]
        falling = "reduce(least = item.confidence, r IN items[..place] | CASE WHEN r.confidence < least THEN r.confidence ELSE least END)"
        columns = (
            cypher.identity("from", "src", "src_type") | cypher.identity("to", "dst", "dst_type") | self.rel_column()
        )
        columns |= {
            "rank": "place + 1" if among else "CASE WHEN is_new THEN place + 1 ELSE item.rank END",
            "confidence": falling if among else "item.confidence",
            "reason": "sentence",
        }
        stored = needing("suggestions_for") if incoming and not cypher.relational else SUGGESTIONS
        nodes = {"dst" if incoming else "src": "node"}
        return Body(
            nodes, *frame.listed(clauses, columns), Needs.MODEL if among else Needs.NODES, stored, any_node=True
        )

    def reason(self) -> str:
        graph = self.graph

        def key(node: str) -> str:
            return f"toString({graph.key(node)})"

        def sentence(template: str | tuple[str, str], **values: str) -> str:
            if not isinstance(template, str):
                return f"[{', '.join(sentence(one, **values) for one in template)}][side]"
            return concatenation(template, string, "+", src=key("from"), dst=key("to"), **values)

        label = "2 * item.relation + side"
        is_it = f"v.label = {label} AND toString(v.key) = {key('b')} AND coalesce(v.type IN labels(b), true)"
        cases = [
            let(f"[v IN votes WHERE {is_it} | v.via][0]", "n", sentence(reasons.TOGETHER, via=key("n"))),
            let(self.degree("b", label), "edges_of_it", sentence(reasons.POPULAR, count="edges_of_it")),
            string(reasons.UNUSUAL),
        ]
        if self.cypher.source.content:
            is_cold = " OR ".join(f"size({self.frame.property(node, 'degrees')}) = 0" for node in "ab")
            cases.insert(1, f"CASE WHEN {is_cold} THEN {string(by_content.REASON)} END")
        if self.cypher.relational:
            return ", ".join(cases)
        linked = f"WHEN b IN taken THEN {sentence(reasons.AGAIN)}"
        if graph.by_rel:  # the edges of a query are not at hand
            linked += f" WHEN EXISTS {{ (to){graph.edge()}(from) }} THEN {sentence(reasons.BACK)}"
            along = [
                f"EXISTS {{ ({src}){graph.edge(directed)}({dst}) }}"
                for src, dst, directed in (("n", "b", False), ("n", "b", True), ("b", "n", True))
            ]
            leads = f"CASE WHEN {NO_DIRECTION} THEN {along[0]} WHEN side = 0 THEN {along[1]} ELSE {along[2]} END"
            via = (
                f"COLLECT {{ UNWIND taken[..{MOST_VOTERS}] AS n WITH n WHERE {leads} RETURN min({graph.key('n')}) }}[0]"
            )
            cases.insert(0, let(via, "via", sentence(reasons.PATH, via="toString(via)")))
        return ", ".join([f"CASE {linked} END", *cases])

    def similar(self, among: bool) -> Body:
        cypher, graph = self.cypher, self.graph
        same_type = f"{graph.type('b')} = {graph.type('a')}" if cypher.typed else "true"
        candidates = cypher.every_candidate(among) if among else cypher.every_stored("b")
        clauses = [
            f"WITH *, {self.frame.property('a', 'vector')} AS own WHERE a IS NOT NULL AND {graph.has_edge('a')}",
            f"{candidates}{where('b <> a', same_type, self.frame.embedded('b'), graph.has_edge('b'))}",
            f"WITH b, 2 * vector.similarity.cosine(own, {self.frame.property('b', 'vector')}) - 1 AS similarity",
            f"WITH * WHERE similarity IS NOT NULL WITH * {first_k('-similarity', self.number('b'))}",
        ]
        clauses, columns = self.frame.listed(clauses, cypher.identity("b") | {"similarity": "similarity"})
        return Body({"src": "node"}, [*graph.gather_ends(), *clauses], columns, Needs.NODES, needing("similar"))

    def anomalies(self) -> Body:
        """An edge that has come since training is scored by the model, which has not met it."""
        cypher, graph, frame = self.cypher, self.graph, self.frame
        directed, codes = not cypher.source.undirected, MAX_RELATIONS if cypher.relational else 1
        relation = (
            "[r IN range(0, size(relations) - 1) WHERE relations[r] = type(link)][0]" if cypher.relational else "0"
        )
        is_scored = every(
            frame.embedded("far"),
            "true" if directed else f"{self.number('a')} <= {self.number('far')}",
            "true" if cypher.relational else "far <> a",
        )
        if graph.by_rel:
            edges = f"MATCH (a){graph.edge(directed, name='link')}(far){where(graph.in_graph('far'))} WITH far, {relation} AS number"
            sources = [f"{cypher.every_stored('a')} WHERE {frame.embedded('a')}"]
        else:
            edges = "UNWIND others AS far WITH far, 0 AS number"
            sources = [
                *graph.both_ways("false" if directed else "true"),
                f"WITH one AS a, collect(other) AS others WHERE {frame.embedded('a')}",
            ]
        is_asked = "number = coalesce(asked, number)" if cypher.relational else "true"
        entry = f"[{self.number('far')} * {codes} + number, far]"
        density = f"state[{state.HAS_HUBS - len(cypher.labels) ** 2 - 1} - code % {codes}]"
        of_old = [
            f"UNWIND entries AS entry WITH entry / {GRADES} AS code, entry % {GRADES} AS grade WHERE code IN present",
            f"RETURN code, (grade + {LOWEST_SCORE * GRADES_A_NAT}) / {GRADES_A_NAT}.0 AS score",
        ]
        of_new = [
            "UNWIND ends AS end WITH end[0] AS code, end[1] AS b WHERE NOT code IN trained",
            *cypher.chance_of_edge(),
            f"WITH code, log({density}) - log(chance + 1e-300) AS surprise",
            f"RETURN code, CASE WHEN surprise < {HIGHEST_SCORE} THEN surprise ELSE {HIGHEST_SCORE} END AS score",
        ]
        clauses = [
            *sources,
            f"WITH a, {frame.property('a', 'oddness')} AS entries,",
            f"  COLLECT {{ {edges} WHERE {every(is_scored, is_asked)} RETURN DISTINCT {entry} }} AS ends",
            f"WITH *, [end IN ends | end[0]] AS present, [entry IN entries | entry / {GRADES}] AS trained",
            block("CALL (*)", [*of_old, "UNION ALL", *of_new]),
            f"WITH a, ends, code, score {first_k('-score', self.number('a'), 'code')}",
            "WITH *, [end IN ends WHERE end[0] = code][0][1] AS b",
        ]
        columns = cypher.edge_columns() | ({"rel": f"relations[code % {codes}]"} if cypher.relational else {})
        return Body({}, *frame.listed(clauses, columns | {"score": "score"}), stored=needing("anomalies"))
