"""The Cypher for suggestions, transitivity and cycles. But for `shortcuts`, none of it depends on the model."""

from gdbembed.storage.queries import BEAM, LIMITS
from gdbembed_neo4j import state
from gdbembed_neo4j.cypher import Cypher
from gdbembed_neo4j.framing import Body, Needs, failure
from gdbembed_neo4j.names import ID_LISTS, MARKER
from gdbembed_neo4j.patterns import block, every, let, where, with_names

HOPS = 100_000  # that `cycles` follows in one step, over all its paths
ONE, PAIR = {"src": "node"}, {"src": "src", "dst": "dst"}
NO_DIRECTION = f"state[{state.DIRECTED}] = 0"
ELEMENT_ID_PREFIX = 39  # characters before the number in a node's elementId, which are the same throughout a database


class QueryBuilder(Cypher):
    def bodies(self) -> dict[str, Body]:
        return super().bodies() | {
            "suggestions": self.all_suggestions(),
            "suggestions_for": self.suggestions(ONE, self.own_guesses()),
            "best_suggestions": self.suggestions({}, self.best_guesses()),
            "shortcuts": self.shortcuts(),
            "reaches": self.reaches(),
            "closes_cycle": self.closes_cycle(),
            "cycles": self.cycles(),
            "back_edges": self.back_edges(),
        }

    def stored_list(self, node: str, suffix: str) -> str:
        return self.frame.property(node, suffix)

    def targets(self, node: str, suffix: str, condition: str = "true") -> list[str]:
        """Clauses that bind `i` to each place in a stored list of nodes, and `b` to the node that has that key today.

        The id that it had is tried first, which needs no index.
        """
        graph, stored = self.graph, self.stored_list
        key, type, id = (f"{stored(node, name)}[i]" for name in (suffix, f"{suffix}_types", ID_LISTS[suffix]))
        is_it = every(
            f"toStringOrNull({graph.key('hint')}) = toString(key)",
            f"coalesce({type} IN labels(hint), true)" if self.typed else "true",
        )
        # Within another subquery, as in `cycles`, the server loses a variable here unless a list binds it.
        search = let("key", "k", graph.with_key("[k, toIntegerOrNull(k)]", "t" if self.typed else None))
        search = let(type, "t", search) if self.typed else search
        return [
            f"UNWIND range(0, coalesce(size({stored(node, suffix)}), 0) - 1) AS i WITH *, {key} AS key{where(condition)}",
            f"OPTIONAL MATCH (hint) WHERE elementId(hint) = left(elementId({node}), {ELEMENT_ID_PREFIX}) + {id}",
            f"WITH *, CASE WHEN {is_it} THEN hint ELSE {search}[0] END AS b",
        ]

    def every_source(self, least: str = "0") -> list[str]:
        """Clauses that bind `a` to each node whose first guess is at least so sure, and `taken` to its targets."""
        wanted = every(f"{self.frame.property('a', 'confidence')}[0] >= {least}", self.frame.embedded("a"))
        if self.graph.by_rel:
            return [f"{self.every_stored('a')} WHERE {wanted}", *self.graph.neighbours("a", NO_DIRECTION)]
        each = [*self.graph.both_ways(NO_DIRECTION), "WITH one, collect(other) AS others"]
        return [
            block("CALL (state)", [*each, "RETURN collect(one) AS ends, collect([one, others]) AS lists"]),
            f"UNWIND lists AS list WITH ends, list[0] AS a, list[1] AS taken WHERE {wanted}",
        ]

    def every_stored(self, node: str) -> str:
        """A later version may have nodes of more labels."""
        return f"MATCH ({node}{'' if self.graph.open else self.graph.any_label()})"

    def unless_repeats(self, is_absent: str) -> str:
        return "true" if self.manifest.settings.repeats else is_absent

    def guesses(self, sources: list[str]) -> list[str]:
        """Clauses that bind `i`, `b` and `confidence` for each guess of `a` that is no edge, between nodes of the graph."""
        alive = every(self.graph.has_edge("a"), self.graph.has_edge("b"), self.unless_repeats("NOT b IN taken"))
        confidence = f"{self.frame.property('a', 'confidence')}[i] AS confidence"
        return [*sources, *self.targets("a", "suggestions"), f"WITH *, {confidence} WHERE {alive}"]

    def all_suggestions(self) -> Body:
        return self.suggestions({}, self.guesses(self.every_source()))

    def own_guesses(self) -> list[str]:
        *own, last = self.guesses(self.graph.neighbours("a", NO_DIRECTION))
        return [*own, f"{last} AND {self.frame.embedded('a')} WITH * ORDER BY i LIMIT $k"]

    def best_guesses(self) -> list[str]:
        """A node's first guess is its surest, so a few nodes set a threshold that spares reading the others' edges."""
        best = f"WITH a, b, i, confidence{', guess' if self.relational else ''} ORDER BY confidence DESC, {self.graph.key('a')}, i LIMIT $k"
        if not self.graph.by_rel:  # whose query is run whole anyway
            return [*self.guesses(self.every_source()), best]
        match, *neighbours = self.every_source()
        few = f"WITH * ORDER BY {self.frame.property('a', 'confidence')}[0] DESC LIMIT $k + 50"
        least = "RETURN CASE WHEN count(*) = $k THEN min(confidence) ELSE 0.0 END AS least"
        return [
            block("CALL (*)", [*self.guesses([match, few, *neighbours]), best, least]),
            *self.guesses(self.every_source("least")),
            best,
        ]

    def edge_columns(self) -> dict[str, str]:
        return self.identity("a", "src", "src_type") | self.identity("b", "dst", "dst_type")

    def suggestions(self, nodes: dict[str, str], guesses: list[str]) -> Body:
        listed = self.frame.listed(guesses, self.edge_columns() | {"rank": "i + 1", "confidence": "confidence"})
        return Body(nodes, *listed, Needs.NODES, (state.HAS_SUGGESTIONS, "suggestions"), any_node=True)

    def back_edges(self) -> Body:
        """The stored ones that are still there, and today's self-loops."""
        graph = self.graph
        has_some = f"{self.frame.property('a', 'back_edges')} IS NOT NULL"
        stored = [
            f"{self.every_stored('a')} WHERE {has_some} AND {self.frame.embedded('a')}",
            *self.targets("a", "back_edges"),
        ]
        if graph.by_rel:
            stored += [f"WITH a, b WHERE {every(graph.in_graph('b'), f'EXISTS {{ (a){graph.edge()}(b) }}')}"]
            loops = f"MATCH (a){graph.edge()}(a){where(graph.in_graph('a'))}"
        else:
            stored += ["WITH a, b WHERE [a, b] IN edges"]
            loops = "UNWIND edges AS edge WITH edge[0] AS a WHERE a = edge[1]"
        both = block("CALL (*)", [*stored, "RETURN a, b", "UNION", loops, "RETURN a, a AS b"])
        clauses, columns = [*graph.gather_edges(True), both], self.edge_columns()
        if self.relational:
            clauses.append(
                f"UNWIND COLLECT {{ MATCH (a){graph.edge(name='link')}(b) RETURN DISTINCT type(link) }} AS name"
            )
            columns["rel"] = "name"
        listed = self.frame.listed(clauses, columns)
        return Body({}, *listed, Needs.NODES, (state.HAS_BACK_EDGES, "back edges"))

    def shortcuts(self) -> Body:
        graph, directed = self.graph, self.manifest.directed
        clauses = [
            f"WITH state, names, a, {graph.next_to('a', directed)} AS taken",
            f"UNWIND taken AS middle UNWIND {graph.next_to('middle', directed)} AS b",
            f"WITH * WHERE {every('b <> a AND NOT b IN taken', self.joined('a', 'b'), self.frame.embedded('b'))}",
            f"WITH state, names, a, b, min({graph.key('middle')}) AS via",
            *self.score("a", "b", "state, names, b, via"),
            f"WITH * WHERE energy IS NOT NULL WITH * ORDER BY energy, {self.frame.property('b', MARKER)} LIMIT $k",
        ]
        clauses, columns = self.frame.listed(
            clauses, self.identity("b") | {"via": "via", "probability": self.chance("energy")}
        )
        return Body(ONE, [*graph.gather_edges(directed), *clauses], columns)

    def hubs_meet(self) -> str:
        """Whether `a` reaches `b`."""
        lists = {"out": self.frame.property("a", "hubs_out"), "into": self.frame.property("b", "hubs_in")}
        return with_names(lists, "any(hub IN out WHERE hub IN into)")

    def may_use(self, hop: str) -> str:
        """Whether a path may follow a relationship that its pattern admits."""
        return self.graph.is_edge(hop)

    def reaches(self) -> Body:
        """A listed node without an edge has no embedding, and reaches only itself."""
        graph, frame = self.graph, self.frame
        alone = every(
            "n IS NOT NULL", graph.is_listed("n"), f"{frame.property('n', MARKER)} IS NULL", "NOT n IN linked"
        )
        both = f"WITH *, coalesce({frame.embedded('a')} AND {frame.embedded('b')}, false) AS embedded"
        answer = (
            f"CASE WHEN embedded THEN {self.hubs_meet()}\n"
            f"  WHEN all(n IN [a, b] WHERE {frame.embedded('n')} OR {alone}) THEN a = b END"
        )
        stored = state.HAS_HUBS, "reachability labels"
        return Body(
            PAIR,
            [both, graph.linked_among("[a, b]", "NOT embedded"), f"WITH state, {answer} AS value"],
            {"reaches": frame.checked("value")},
            Needs.NODES,
            stored,
            any_node=True,
        )

    def closes_cycle(self) -> Body:
        graph, directed = self.graph, not self.source.undirected
        if graph.by_rel:
            conditions = [] if graph.in_graph("n") == "true" else [f"all(n IN nodes(path) WHERE {graph.in_graph('n')})"]
            conditions += [] if self.may_use("hop") == "true" else [f"all(hop IN hops WHERE {self.may_use('hop')})"]
            if not directed:  # the edge itself is no way back
                conditions.append("none(hop IN hops WHERE startNode(hop) IN [a, b] AND endNode(hop) IN [a, b])")
            path = f"shortestPath((b){graph.edge(directed, hops='*', name='hops')}(a))"
            search = f"EXISTS {{ MATCH path = {path}{where(*conditions)} }}"
        else:
            fresh = every("edge[0] IN known[0] AND NOT edge[1] IN known[1]", "true" if directed else "edge <> [b, a]")
            found = f"COLLECT {{ UNWIND edges AS edge WITH edge WHERE {fresh} RETURN DISTINCT edge[1] }}"
            step = let(found, "new", "[new, known[1] + new]")
            search = f"a IN reduce(known = [[b], [b]], turn IN edges | CASE WHEN known[0] = [] THEN known ELSE {step} END)[1]"

        def answer(for_new_nodes: str) -> dict[str, str]:
            return {
                "closes_cycle": f"CASE WHEN a IS NULL OR b IS NULL THEN {for_new_nodes}\n  WHEN a = b THEN true ELSE {search} END"
            }

        self_loop = "coalesce(a, b) IS NULL AND toString($src) = toString($dst)"
        return Body(
            PAIR,
            [],
            answer("false"),
            Needs.EDGES,
            any_node=True,
            gathering=graph.gather_edges(directed),
            by_key=answer(self_loop),
        )

    def hops(self, directed: bool) -> str:
        """The list of [next node, whether guessed, chance] from the node `last`."""
        chance = f"{self.frame.property('last', 'confidence')}[i]"
        guesses = block(
            "COLLECT",
            [
                *self.targets("last", "suggestions", f"{chance} * walk.chance >= $min_probability"),
                f"WITH * WHERE {self.graph.has_edge('b')} AND NOT b IN taken",
                f"RETURN [b, true, {chance}]",
            ],
        )
        taken = f"COLLECT {{ UNWIND {self.graph.next_to('last', directed)} AS next RETURN DISTINCT next }}"
        return let(taken, "taken", f"[next IN taken | [next, false, 1.0]] + {self.if_it_can_guess(guesses, directed)}")

    def if_it_can_guess(self, guesses: str, directed: bool) -> str:
        """A model with no direction cannot guess a directed hop."""
        can_guess = every(f"state[{state.DIRECTED}] = {int(directed)}", self.frame.embedded("last"))
        return f"CASE WHEN {can_guess} THEN {guesses} ELSE [] END"

    def longer_walks(self, directed: bool) -> str:
        """The list of the walks that go one hop further than `walk`, and visit no node twice but to close at `a`.

        A hub's hops are cut to its `share`, closing ones first. One more is kept to show that they were.
        """
        onward = "NOT hop[0] IN tail(walk.path) AND (hop[0] = a OR length < $max_length)"
        steps = {
            "last": "walk.path[-1]",
            "hops": f"[hop IN {self.hops(directed)} WHERE {onward}]",
        }
        kept = "([h IN hops WHERE h[0] = a] + [h IN hops WHERE h[0] <> a])[..share + 1]"
        longer = "path: walk.path + hop[0], guessed: walk.guessed + hop[1], chance: walk.chance * hop[2]"
        longer += ", rel: coalesce(walk.rel, []) + [hop[3]]" if self.relational else ""
        return with_names(steps, f"[hop IN {kept} | {{{longer}}}]")

    def next_search(self, directed: bool) -> str:
        """The beam search one step on from `search`: the cycles `found`, the walks still `open`, and if it is `complete`."""
        closed, still_open = (
            f"COLLECT {{ UNWIND grown AS some UNWIND some AS w WITH w WHERE w.path[-1] {test} a RETURN w }}"
            for test in ("=", "<>")
        )
        steps = {
            "share": f"{HOPS} / (size(search.open) + 1)",
            "grown": f"[walk IN search.open | {self.longer_walks(directed)}]",
            "parts": f"[part IN [{closed}, {still_open}] | {likeliest_first('part')}]",
        }
        complete = every(
            "search.complete",
            f"all(part IN parts WHERE size(part) <= {BEAM})",
            "all(some IN grown WHERE size(some) <= share)",
        )
        return with_names(
            steps, f"{{found: search.found + parts[0][..{BEAM}], open: parts[1][..{BEAM}], complete: {complete}}}"
        )

    def is_listed_cycle(self, directed: bool) -> str:
        """With no direction, there and back is no cycle, and `w` is found both ways round if it is all observed."""
        if directed:
            return "true"
        identity = f"[{self.graph.key('n')}, {self.graph.type('n')}]"
        second, last = (let(f"w.path[{i}]", "n", identity) for i in (1, -2))
        return f"size(w.path) = 2 OR size(w.path) > 3 AND ({second} < {last} OR true IN w.guessed)"

    def path_columns(self) -> dict[str, str]:
        """Those that name what `walk` passes."""
        types = {"types": f"[n IN walk.path | {self.graph.type('n')}]"} if self.typed else {}
        return {"path": f"[n IN walk.path | {self.graph.key('n')}]"} | types

    def cycles(self) -> Body:
        """Paths grow one hop at a time. All that close are kept, and of the rest the likeliest BEAM of each length."""
        graph, directed = self.graph, not self.source.undirected
        alive = f"a IS NOT NULL AND {graph.has_edge('a')}"
        first = f"{{open: [w IN [{{path: [a], guessed: [], chance: 1.0}}] WHERE {alive}], found: [], complete: true}}"
        keys = self.path_columns()["path"]
        search = [
            f"WITH reduce(search = {first}, length IN range(1, $max_length) | {self.next_search(directed)}) AS search",
            f"WITH search.complete AS complete, [w IN search.found WHERE {self.is_listed_cycle(directed)}] AS closed",
            "UNWIND CASE WHEN closed = [] AND NOT complete THEN [null] ELSE closed END AS walk",
            f"WITH * ORDER BY walk.chance DESC, size(walk.path), {keys}",
        ]
        columns = self.path_columns()
        columns |= {"predicted": "walk.guessed", "probability": "walk.chance", "complete": "complete"}
        search, columns = self.frame.listed(search, columns)

        clauses = [within("max_length"), within("min_probability")]
        if not graph.by_rel:
            clauses.append("WITH *, COLLECT { UNWIND edges AS edge UNWIND edge AS n RETURN DISTINCT n } AS ends")
        return Body(ONE, clauses + search, columns, Needs.NODES, any_node=True, gathering=graph.gather_edges(directed))


def likeliest_first(walks: str) -> str:
    """The likeliest BEAM of these walks and a few more, in bands of half a nat.

    ORDER BY would count the whole search against the server's heap once for each row.
    """
    in_band = f"[w IN {walks} WHERE toInteger(0.99 - 2 * log(w.chance + 2e-9)) = band]"
    return (
        f"reduce(kept = [], band IN range(0, 41) | CASE WHEN size(kept) > {BEAM} THEN kept ELSE kept + {in_band} END)"
    )


def within(parameter: str) -> str:
    """A clause that refuses a parameter outside its limits."""
    low, high = LIMITS[parameter]
    refusal = failure(f"{parameter} must be from {low} to {high}")
    return f"WITH * WHERE CASE WHEN {low} <= ${parameter} <= {high} THEN true ELSE {refusal} IS NULL END"
