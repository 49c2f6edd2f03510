"""The Cypher for paths and cycles. None of it depends on the model."""

from gdbembed.storage.queries import BEAM, LIMITS
from gdbembed_neo4j import state
from gdbembed_neo4j.framing import NODE_COLUMNS, Body, Needs, Stored, failure
from gdbembed_neo4j.names import MARKER
from gdbembed_neo4j.patterns import block, every, let, where, with_names
from gdbembed_neo4j.query_builder import ONE, PAIR, QueryBuilder

HOPS = 100_000  # that `cycles` follows in one step, over all its paths


class PathQueries(QueryBuilder):
    def bodies(self) -> dict[str, Body]:
        return super().bodies() | {
            "reaches": self.reaches(),
            "closes_cycle": self.closes_cycle(),
            "path": self.path(),
            "cycles": self.cycles(),
            "back_edges": self.back_edges(),
            "components": self.components(),
        }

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
        return Body({}, *listed, Needs.NODES, Stored(state.HAS_BACK_EDGES, "back edges"))

    def components(self) -> Body:
        """The published ones of several nodes, less the nodes that have left; and the nodes with a self-loop today."""
        graph, frame = self.graph, self.frame
        has_loop = f"EXISTS {{ (n){graph.edge()}(n) }}" if graph.by_rel else "[n, n] IN edges"
        clauses = [
            f"{self.every_stored('member')} WHERE {frame.embedded('member')}",
            f"WITH {frame.property('member', 'component')} AS component, collect(member) AS members",
            f"UNWIND members AS n WITH * WHERE (size(members) > 1 OR {has_loop}) AND {graph.has_edge('n')}",
            f"WITH * ORDER BY size(members) DESC, component, {frame.property('n', MARKER)}",
        ]
        clauses, columns = frame.listed(clauses, {"component": "component"} | self.identity("n"))
        gathering = [*graph.gather_edges(True), *graph.gather_ends()]
        return Body({}, [*gathering, *clauses], columns, Needs.NODES, Stored(state.HAS_BACK_EDGES, "components"))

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
        stored = Stored(state.HAS_HUBS, "reachability labels")
        return Body(
            PAIR,
            [both, graph.linked_among("[a, b]", "NOT embedded"), f"WITH state, {answer} AS value"],
            {"reaches": frame.checked("value")},
            Needs.NODES,
            stored,
            any_node=True,
        )

    def shortest(self, src: str, dst: str, condition: str = "true") -> str:
        """A clause that binds `way` to a shortest path between two nodes, and `hops` to its relationships."""
        graph = self.graph
        conditions = [] if graph.in_graph("n") == "true" else [f"all(n IN nodes(way) WHERE {graph.in_graph('n')})"]
        conditions += [] if self.may_use("hop") == "true" else [f"all(hop IN hops WHERE {self.may_use('hop')})"]
        edges = graph.edge(not self.source.undirected, hops="*", name="hops")
        return f"MATCH way = shortestPath(({src}){edges}({dst})){where(*conditions, condition)}"

    def path(self) -> Body:
        graph = self.graph
        if graph.by_rel:
            search, is_there = f"COLLECT {{ {self.shortest('a', 'b')} RETURN nodes(way) }}[0]", graph.has_edge("a")
        else:  # by breadth, with the nodes met last, all that were met, and each one with the node that led to it
            fresh = "UNWIND edges AS edge WITH edge WHERE edge[0] IN known[0] AND NOT edge[1] IN known[1]"
            steps = {
                "found": f"COLLECT {{ {fresh} RETURN edge }}",
                "new": "[hop IN found | hop[1]]",
            }
            step = with_names(steps, "[new, known[1] + new, known[2] + found]")
            met = f"reduce(known = [[a], [a], []], turn IN edges | CASE WHEN known[0] = [] OR b IN known[0] THEN known ELSE {step} END)[2]"
            back = (
                f"reduce(way = [b], hop IN reverse({met}) | CASE WHEN hop[1] = way[0] THEN [hop[0]] + way ELSE way END)"
            )
            search, is_there = f"[whole IN [{back}] WHERE whole[0] = a][0]", "any(edge IN edges WHERE a IN edge)"
        found = f"CASE WHEN a IS NULL OR b IS NULL THEN null WHEN a <> b THEN {search} WHEN {is_there} THEN [a] END"
        columns = {"path": f"[n IN passed | {graph.key('n')}]", NODE_COLUMNS["path"]: "passed"}
        gathering = graph.gather_edges(not self.source.undirected)
        return Body(PAIR, [f"WITH {found} AS passed"], columns, Needs.NODES, any_node=True, gathering=gathering)

    def closes_cycle(self) -> Body:
        graph, directed = self.graph, not self.source.undirected
        if graph.by_rel:
            is_not_the_edge = "none(hop IN hops WHERE startNode(hop) IN [a, b] AND endNode(hop) IN [a, b])"
            search = f"EXISTS {{ {self.shortest('b', 'a', 'true' if directed else is_not_the_edge)} }}"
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
        return {"path": f"[n IN walk.path | {self.graph.key('n')}]", NODE_COLUMNS["path"]: "walk.path"} | types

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
