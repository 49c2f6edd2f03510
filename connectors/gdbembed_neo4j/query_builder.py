"""The Cypher for stored suggestions and shortcuts."""

from collections.abc import Sequence

from gdbembed_neo4j import state
from gdbembed_neo4j.cypher import Cypher
from gdbembed_neo4j.framing import Body, Needs, Stored
from gdbembed_neo4j.names import ID_LISTS, MARKER
from gdbembed_neo4j.patterns import block, every, first_k, let, where

ONE, PAIR = {"src": "node"}, {"src": "src", "dst": "dst"}
SUGGESTIONS = Stored(state.HAS_SUGGESTIONS, "suggestions")
NO_DIRECTION = f"state[{state.DIRECTED}] = 0"
ELEMENT_ID_PREFIX = 39  # characters before the number in a node's elementId, which are the same throughout a database


class QueryBuilder(Cypher):
    def bodies(self) -> dict[str, Body]:
        return super().bodies() | {
            "suggestions": self.all_suggestions(),
            "best_suggestions": self.suggestions(self.best_guesses()),
            **({"shortcuts": self.shortcuts()} if self.fields else {}),
        }

    def stored_list(self, node: str, suffix: str) -> str:
        return self.frame.property(node, suffix)

    def targets(self, node: str, suffix: str, condition: str = "true") -> list[str]:
        """Clauses that bind `i` to each place in a stored list of nodes, and `b` to the node that has that key today."""
        lists = [self.stored_list(node, name) for name in (suffix, f"{suffix}_types", ID_LISTS[suffix])]
        return self.listed_nodes(node, lists, condition)

    def listed_nodes(self, node: str, lists: Sequence[str], condition: str = "true") -> list[str]:
        """The same for lists of keys, types and ids. The id that a node had is tried first, which needs no index.

        `node` is any of this database.
        """
        graph = self.graph
        key, type, id = (f"{entries}[i]" for entries in lists)
        is_it = every(
            f"toStringOrNull({graph.key('hint')}) = toString(key)",
            f"coalesce({type} IN labels(hint), true)" if self.typed else "true",
        )
        # Within another subquery, as in `cycles`, the server loses a variable here unless a list binds it.
        search = let("key", "k", graph.with_key("[k, toIntegerOrNull(k)]", "t" if self.typed else None))
        search = let(type, "t", search) if self.typed else search
        return [
            f"UNWIND range(0, coalesce(size({lists[0]}), 0) - 1) AS i WITH *, {key} AS key{where(condition)}",
            f"OPTIONAL MATCH (hint) WHERE elementId(hint) = left(elementId({node}), {ELEMENT_ID_PREFIX}) + {id}",
            f"WITH *, CASE WHEN {is_it} THEN hint ELSE {search}[0] END AS b",
        ]

    def every_source(self, least: str = "0") -> list[str]:
        """Clauses that bind `a` to each node whose first guess is at least so sure, and `taken` to its targets."""
        wanted = every(f"{self.frame.property('a', 'confidence')}[0] >= {least}", self.frame.embedded("a"))
        if self.graph.by_rel:
            return [f"{self.every_stored('a')} WHERE {wanted}", *self.graph.neighbours("a", NO_DIRECTION)]
        each = self.graph.both_ways(NO_DIRECTION)
        if self.source.content:  # so that nodes with no edge are there too
            cold = [self.every_stored("one"), "RETURN one, null AS other"]
            each = [block("CALL (state)", [*each, "RETURN one, other", "UNION ALL", *cold])]
        each.append("WITH one, collect(other) AS others")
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
        return self.suggestions(self.guesses(self.every_source()))

    def own_links(self, incoming: bool) -> list[str]:
        """Clauses that bind `links` to the [node, relation] of each edge of `a` on its `side`."""
        return [*self.graph.neighbours("a", NO_DIRECTION, incoming), "WITH *, [n IN taken | [n, 0]] AS links"]

    def own_guesses(self, wanted: str) -> tuple[list[str], dict[str, str]]:
        """Clauses that bind `b` to the first k wanted guesses of `a` on its `side`, and what is known of each."""

        def on_side(outgoing: str, incoming: str) -> str:
            return f"CASE side WHEN 0 THEN {self.frame.property('a', outgoing)} ELSE {self.frame.property('a', incoming)} END"

        suffixes = ((name, f"{name}_types", ID_LISTS[name]) for name in ("suggestions", "suggestions_in"))
        is_open = every(self.graph.has_edge("b"), self.unless_repeats("NOT b IN taken"), wanted)
        clauses = [
            f"WITH * WHERE {every(self.frame.embedded('a'), self.graph.has_edge('a'))}",
            *self.listed_nodes("a", list(map(on_side, *suffixes))),
            f"WITH * WHERE {is_open} WITH * ORDER BY i LIMIT $k",
        ]
        return clauses, {"relation": "0", "rank": "i + 1", "confidence": f"{on_side('confidence', 'confidence_in')}[i]"}

    def best_guesses(self) -> list[str]:
        """A node's first guess is its surest, so a few nodes set a threshold that spares reading the others' edges."""
        best = f"WITH a, b, i, confidence{', guess' if self.relational else ''} {first_k('-confidence', self.graph.key('a'), 'i')}"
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

    def suggestions(self, guesses: list[str]) -> Body:
        listed = self.frame.listed(guesses, self.edge_columns() | {"rank": "i + 1", "confidence": "confidence"})
        return Body({}, *listed, Needs.NODES, SUGGESTIONS)

    def shortcuts(self) -> Body:
        graph, directed = self.graph, self.manifest.directed
        clauses = [
            f"WITH state, names, a, {graph.next_to('a', directed)} AS taken",
            f"UNWIND taken AS middle UNWIND {graph.next_to('middle', directed)} AS b",
            f"WITH * WHERE {every('b <> a AND NOT b IN taken', self.joined('a', 'b'), self.frame.embedded('b'))}",
            f"WITH state, names, a, b, min({graph.key('middle')}) AS via",
            *self.score("a", "b", "state, names, b, via"),
            f"WITH * WHERE energy IS NOT NULL WITH * {first_k('energy', self.frame.property('b', MARKER))}",
        ]
        clauses, columns = self.frame.listed(
            clauses, self.identity("b") | {"via": "via", "probability": self.chance("energy")}
        )
        return Body(ONE, [*graph.gather_edges(directed), *clauses], columns)
