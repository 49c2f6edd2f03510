"""The Cypher for suggestions, transitivity and cycles."""

from gdbembed.queries import BEAM
from gdbembed_neo4j import state
from gdbembed_neo4j.cypher import Body, Cypher, failure, indented, let
from gdbembed_neo4j.names import MARKER, relationship, string, user_edges

HOPS = 100_000  # that `cycles` follows in one step, over all its paths


class Questions(Cypher):
    def bodies(self) -> dict[str, Body]:
        one, pair = {"src": "node"}, {"src": "src", "dst": "dst"}
        everywhere = f"{self.every_node('a')} WHERE {self.property('a', 'confidence')}[0] IS NOT NULL"
        return super().bodies() | {
            "suggestions": Body({}, self.suggestions(self.guesses([everywhere]))),
            "suggestions_for": Body(one, self.suggestions(self.guesses([], "ORDER BY i LIMIT $k"))),
            "best_suggestions": Body({}, self.suggestions(self.best_guesses(everywhere))),
            "shortcuts": Body(one, self.shortcuts()),
            "reaches": Body(pair, self.reaches()),
            "closes_cycle": Body(pair, self.closes_cycle(), embedded=False),
            "cycles": Body(one, self.cycles()),
            "back_edges": Body({}, self.back_edges()),
        }

    # Other nodes are stored as a list of keys and, in a graph with types, a list of types beside it.

    def stored(self, node: str, suffix: str) -> tuple[str, str]:
        """The key and the type at place i."""
        key, type = f"{self.property(node, suffix)}[i]", f"{self.property(node, suffix + '_types')}[i]"
        if 0 < len(integers := self.source["integer_keys"]) < len(self.labels):  # a list cannot mix text and integers
            key = f"CASE WHEN {type} IN [{', '.join(map(string, integers))}] THEN toInteger({key}) ELSE {key} END"
        return key, type if self.manifest["types"] else self.type(node)

    def places(self, node: str, suffix: str) -> str:
        return f"range(0, coalesce(size({self.property(node, suffix)}), 0) - 1)"

    def listed_ends(self, suffix: str) -> dict[str, str]:
        key, type = self.stored("a", suffix)
        return (
            self.identity("a", "src", "src_type")
            | {"dst": key}
            | ({"dst_type": type} if self.manifest["types"] else {})
        )

    def all_edges(self, directed: bool) -> list[str]:
        """A graph that a query defines has no pattern to follow, so its edges are gathered first, as `edges`."""
        if "rel" in self.source:
            return []
        ways = "[[src, dst]]" if directed else "[[src, dst], [dst, src]]"
        each = f"{user_edges(self.source)} UNWIND {ways} AS edge WITH edge WHERE edge[0] <> edge[1]"
        return [f"CALL () {{ {each} RETURN collect(DISTINCT edge) AS edges }}"]

    def next_to(self, node: str, directed: bool) -> str:
        """The list of a node's targets, right now. It needs `all_edges`."""
        if "rel" in self.source:
            return self.linked(node, directed)
        return f"[edge IN edges WHERE edge[0] = {node} AND {self.in_graph('edge[1]')} | edge[1]]"

    def names_of(self, nodes: str) -> str:
        return f"[near IN {nodes} | [{self.key('near')}, {self.type('near')}]]"

    def guesses(self, sources: list[str], order: str = "") -> list[str]:
        """Clauses that bind `a`, `i` and `confidence` for each stored guess that is still no edge."""
        return [
            *sources,
            f"WITH state, names, a, {self.names_of(self.next_to('a', self.manifest['directed']))} AS taken",
            f"UNWIND {self.places('a', 'suggestions')} AS i",
            f"WITH state, names, a, i, taken WHERE NOT [{', '.join(self.stored('a', 'suggestions'))}] IN taken",
            f"WITH state, names, a, i, {self.property('a', 'confidence')}[i] AS confidence {order}",
        ]

    def best_guesses(self, everywhere: str) -> list[str]:
        """A node's first guess is its surest, so a few nodes set a threshold that spares reading the others' edges."""
        first = f"{self.property('a', 'confidence')}[0]"
        sample = [
            *self.guesses(
                [everywhere, f"WITH * ORDER BY {first} DESC LIMIT $k + 50"], "ORDER BY confidence DESC LIMIT $k"
            ),
            "RETURN CASE WHEN count(*) = $k THEN min(confidence) ELSE 0.0 END AS least",
        ]
        sources = [f"CALL (*) {{\n{indented(sample)}\n}}", f"{everywhere} AND {first} >= least"]
        return self.guesses(sources, f"ORDER BY confidence DESC, {self.key('a')}, i LIMIT $k")

    def suggestions(self, guesses: list[str]) -> list[str]:
        columns = self.listed_ends("suggestions") | {"rank": "i + 1", "confidence": "confidence"}
        return [*self.all_edges(self.manifest["directed"]), *self.listed(guesses, columns)]

    def back_edges(self) -> list[str]:
        missing = failure(f"{self.name} was published without back edges")
        clauses = [f"{self.every_node('a')} UNWIND {self.places('a', 'back_edges')} AS i"]
        guard = (
            f"WITH state, CASE WHEN state[{state.HAS_BACK_EDGES}] = 0 THEN toString({missing}) ELSE names END AS names"
        )
        return [guard, *self.listed(clauses, self.listed_ends("back_edges"))]

    def shortcuts(self) -> list[str]:
        directed = self.manifest["directed"]
        clauses = [
            f"WITH state, names, a, {self.next_to('a', directed)} AS taken",
            f"UNWIND taken AS middle UNWIND {self.next_to('middle', directed)} AS b",
            f"WITH * WHERE b <> a AND NOT b IN taken AND {self.joined('a', 'b')}",
            f"WITH state, names, a, b, min({self.key('middle')}) AS via",
            *self.score("a", "b", "state, names, b, via"),
            f"WITH * WHERE energy IS NOT NULL ORDER BY energy, {self.property('b', MARKER)} LIMIT $k",
        ]
        return [
            *self.all_edges(directed),
            *self.listed(clauses, self.identity("b") | {"via": "via", "probability": self.chance("energy")}),
        ]

    def reaches(self) -> list[str]:
        lists = f"WITH state, {self.property('a', 'hubs_out')} AS out, {self.property('b', 'hubs_in')} AS into"
        answer = "CASE WHEN out IS NOT NULL AND into IS NOT NULL THEN any(hub IN out WHERE hub IN into) END"
        return [lists, f"WITH state, {answer} AS value", f"RETURN {self.checked('value')} AS reaches"]

    def closes_cycle(self) -> list[str]:
        directed = not self.source["undirected"]
        if "rel" in self.source:
            path = f"shortestPath((b)-[hops{relationship(self.source['rel'])}*]-{'>' * directed}(a))"
            conditions = [f"all(n IN nodes(path) WHERE {self.in_graph('n')})"]
            if not directed:  # the edge itself is no way back
                conditions.append("none(hop IN hops WHERE startNode(hop) IN [a, b] AND endNode(hop) IN [a, b])")
            search = f"EXISTS {{ MATCH path = {path} WHERE {' AND '.join(conditions)} }}"
        else:
            fresh = (
                f"edge[0] IN known[0] AND NOT edge[1] IN known[1] AND {self.in_graph('edge[1]')}"
                + " AND edge <> [b, a]" * (not directed)
            )
            found = f"COLLECT {{ UNWIND edges AS edge WITH edge WHERE {fresh} RETURN DISTINCT edge[1] }}"
            step = let(found, "new", "[new, known[1] + new]")
            search = f"a IN reduce(known = [[b], [b]], turn IN edges | CASE WHEN known[0] = [] THEN known ELSE {step} END)[1]"
        return [
            *self.all_edges(directed),
            "RETURN CASE WHEN state IS NULL THEN null WHEN a = b THEN true WHEN a IS NULL OR b "
            f"IS NULL THEN false ELSE {search} END AS closes_cycle",
        ]

    def cycles(self) -> list[str]:
        """Paths grow one hop at a time. All that close are kept, and of the rest the likeliest BEAM of each length."""
        directed = not self.source["undirected"]
        hops = "[next IN taken | [next, false, 1.0]]"
        if self.manifest["directed"] == directed:  # a model with no direction cannot guess a directed hop
            key, type = self.stored("last", "suggestions")
            chance = f"{self.property('last', 'confidence')}[i]"
            likely = (
                f"[i IN {self.places('last', 'suggestions')} WHERE {chance} * walk.chance >= "
                f"$min_probability | [{key}, {type}, {chance}]]"
            )
            hops += (
                f" + [hop IN [guess IN {likely} | "
                f"[{self.matches('guess[0]', 'guess[1]')}[0], true, guess[2]]] WHERE NOT hop[0] IN taken]"
            )
        onward = "hop[0] <> last AND NOT hop[0] IN tail(walk.path) AND (hop[0] = a OR length < $max_length)"
        longer = "{path: walk.path + hop[0], guessed: walk.guessed + hop[1], chance: walk.chance * hop[2]}"
        # A hub's hops are cut to a share of HOPS, closing ones first, and one more shows that they were.
        grow = let("walk.path[-1]", "last", let(
            f"COLLECT {{ UNWIND {self.next_to('last', directed)} AS next RETURN DISTINCT next }}", "taken", let(
            f"[hop IN {hops} WHERE {onward}]", "hops",
            f"[hop IN ([h IN hops WHERE h[0] = a] + [h IN hops WHERE h[0] <> a])[..share + 1] | {longer}]")))  # fmt: skip
        # Sorting would count the whole search against the heap once for each row, so paths are dealt into bands.
        banded = (
            "reduce(kept = [], band IN range(0, 41) | CASE WHEN size(kept) > {0} THEN kept ELSE kept + [w IN {1} "
            "WHERE toInteger(0.99 - 2 * log(w.chance + 2e-9)) = band] END)"
        )
        flat = "COLLECT {{ UNWIND grown AS some UNWIND some AS w WITH w WHERE w.path[-1] {0} a RETURN w }}"
        parts = f"[part IN [{flat.format('=')}, {flat.format('<>')}] | {banded.format(BEAM, 'part')}]"
        whole = f"search.complete AND all(part IN parts WHERE size(part) <= {BEAM}) AND all(some IN grown WHERE size(some) <= share)"
        step = let(f"{HOPS} / (size(search.open) + 1)", "share", let(f"[walk IN search.open | {grow}]", "grown", let(
            parts, "parts", f"{{found: search.found + parts[0][..{BEAM}], open: parts[1][..{BEAM}], complete: {whole}}}")))  # fmt: skip
        first = "{open: [w IN [{path: [a], guessed: [], chance: 1.0}] WHERE a IS NOT NULL], found: [], complete: true}"
        # With no direction, a cycle has three nodes at least, and one that is all observed is found both ways round.
        ends = [self.names_of(f"[w.path[{i}]]") for i in (1, -2)]
        once = "true" if directed else f"size(w.path) > 3 AND ({ends[0]} < {ends[1]} OR true IN w.guessed)"
        keys = f"[near IN walk.path | {self.key('near')}]"
        clauses = [
            f"WITH reduce(search = {first}, length IN range(1, $max_length) | {step}) AS search",
            f"WITH search.complete AS complete, [w IN search.found WHERE {once}] AS found",
            "UNWIND CASE WHEN found = [] AND NOT complete THEN [null] ELSE found END AS walk",
            f"WITH * ORDER BY walk.chance DESC, size(walk.path), {keys}",
        ]
        types = {"types": f"[near IN walk.path | {self.type('near')}]"} if self.manifest["types"] else {}
        columns = {
            "path": keys,
            **types,
            "predicted": "walk.guessed",
            "probability": "walk.chance",
            "complete": "complete",
        }
        return [*self.all_edges(directed), *self.listed(clauses, columns)]
