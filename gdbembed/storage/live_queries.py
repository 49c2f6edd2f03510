"""The queries for which the graph is read whole, as it is now."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any

from gdbembed.runtime.errors import InputError, not_found
from gdbembed.storage.queries import NAME, USUAL_LENGTH, Row
from gdbembed.storage.stored_queries import StoredQueries

if TYPE_CHECKING:
    import numpy as np

    from gdbembed.graph.graph import Graph


class LiveQueries(StoredQueries):
    def _number(self, graph: "Graph", key: Any, type: str | None) -> int:
        return int(graph.nodes.find([self.connector.key_as_read(graph.source, key)], type)[0])

    def _graph_now(self, name: str, rel: str | None = None) -> "Graph":
        """With `rel`, only the edges of that relation."""
        from gdbembed.graph.triples import of_relation

        known = self.current(name).relation_names
        graph = self.read(name=name)
        if rel is not None and str(rel) not in (names := sorted({*known, *graph.relation_names})):
            raise not_found("relation", rel, names)
        return graph if rel is None else of_relation(graph, str(rel))

    def live_path(
        self,
        src: Any,
        dst: Any,
        name: str = NAME,
        *,
        rel: str | None = None,
        src_type: str | None = None,
        dst_type: str | None = None,
    ) -> list[Any] | None:
        """The keys along a shortest path."""
        from gdbembed.graph.cycles import shortest_path

        graph = self._graph_now(name, rel)
        return shortest_path(graph, self._number(graph, src, src_type), self._number(graph, dst, dst_type))

    def cycles(
        self,
        node: Any,
        max_length: int | None = None,
        min_probability: float = 0.1,
        name: str = NAME,
        *,
        rel: str | None = None,
        **types: str | None,
    ) -> list[Row]:
        """The cycles through a node over observed and suggested edges, likeliest first.

        With no `max_length`, those of up to 4 edges; and if none of them is observed, a shortest one that is.
        `complete` is false on every row if the search stopped early; if it found nothing, one row with no path says so.
        """
        limits = {"max_length": USUAL_LENGTH if max_length is None else max_length, "min_probability": min_probability}
        rows = self.ask("cycles", name, node=node, rel=rel, **limits, **types)
        if max_length is None:
            if any(row["path"] and not any(row["predicted"]) for row in rows):
                return rows
        elif rows or self.connector.types_of(name, self.current(name), node):
            return rows
        graph = self._graph_now(name, rel)
        if (number := self._number(graph, node, types.get("node_type"))) < 0:
            raise self._no_node(name, node, types.get("node_type"))
        from gdbembed.graph.cycles import shortest_cycle
        from gdbembed.graph.triples import relations_between

        if max_length is not None or not (path := shortest_cycle(graph, number)):
            return rows
        found = {"path": graph.keys.take(path).to_pylist()}
        found |= {"types": graph.nodes.type_names(path).to_pylist()} if graph.nodes.types else {}
        if self.current(name).is_relational:
            found["rel"] = [relations_between(graph, src, dst)[0] for src, dst in pairwise(path)]
        found |= {
            "predicted": [False] * (len(path) - 1),
            "probability": 1.0,
            "complete": all(row["complete"] for row in rows),
        }
        return [found, *(row for row in rows if row["path"])]

    def cyclic_components(self, k: int = 10, name: str = NAME, *, rel: str | None = None) -> dict[str, Any]:
        """The k largest components that hold a cycle, with every member, and how many there are in all."""
        from gdbembed.graph.cycles import summary

        graph = self._graph_now(name, rel)
        return summary(graph, self._back_pairs(graph, name) if graph.directed else None, k)

    def live_back_edges(self, name: str = NAME, *, rel: str | None = None) -> list[Row]:
        """The stored back edges, and more for any cycle that has come since."""
        import pyarrow as pa

        from gdbembed.graph.triples import relations_between

        if not (graph := self._graph_now(name, rel)).directed:
            raise InputError("Back edges are a matter of directed graphs. Give a node to list the cycles through it.")
        columns = {}
        pairs = self._back_pairs(graph, name)
        for end, numbers in zip(("src", "dst"), pairs):
            columns[end] = graph.keys.take(numbers)
            columns |= {f"{end}_type": graph.nodes.type_names(numbers)} if graph.nodes.types else {}
        rows: list[Row] = pa.table(columns).to_pylist()
        if not self.current(name).is_relational:
            return rows
        return [row | {"rel": one} for row, pair in zip(rows, pairs.T) for one in relations_between(graph, *pair)]

    def _back_pairs(self, graph: "Graph", name: str) -> "np.ndarray":
        import numpy as np

        from gdbembed.graph.cycles import complete_back_edges

        rows = self.back_edges(name) if "back" in self.current(name).columns else []
        rows = list({tuple(value for column, value in row.items() if column != "rel"): row for row in rows}.values())
        earlier = np.full((2, len(rows)), -1)
        for side, end in enumerate(("src", "dst")):
            for type in graph.nodes.types or [None]:
                places = [at for at, row in enumerate(rows) if row.get(f"{end}_type") == type]
                earlier[side, places] = graph.nodes.find([rows[at][end] for at in places], type)
        return complete_back_edges(graph, earlier)
