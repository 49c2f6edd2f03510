"""The questions that run inside a database: the half of the connector protocol that only reads."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from gdbembed.runtime.errors import InputError, listing, not_found
from gdbembed.storage.queries import LEFT_OUT, LIMITS, QUERIES, TYPE_ARGUMENTS

NAME = "embedding"
ABOUT_THE_GRAPH = ("reaches", "closes_cycle", "cycles")  # these can answer for a node that has no embedding
Manifest = dict[str, Any]
Row = dict[str, Any]


class Asking(ABC):
    """Each question takes the embedding's `name`, and `src_type`, `dst_type` or `node_type` where a key is ambiguous."""

    @abstractmethod
    def published(self, name: str = NAME) -> Manifest:
        """What is stored about the published version. An error if there is none."""

    @abstractmethod
    def _ask(self, name: str, manifest: Manifest, query: str, arguments: Mapping[str, Any]) -> list[Row]: ...

    @abstractmethod
    def _query_text(self, name: str, manifest: Manifest, query: str, subquery: bool) -> str: ...

    @abstractmethod
    def _types_of(self, name: str, manifest: Manifest, key: Any) -> list[str | None]:
        """The types under which a key has an embedding."""

    @abstractmethod
    def _keys_near(self, name: str, manifest: Manifest, key: Any) -> list[Any]:
        """A few embedded keys, for the message about one that is missing."""

    def ask(self, query: str, name: str = NAME, **arguments: Any) -> list[Row]:
        """Run one of the stored queries. A node without an embedding is an error here, where the query gives NULL."""
        manifest = self.published(name)
        self._check_query(query)
        wanted, needs = QUERIES[query].arguments, QUERIES[query].needs
        types = {end: typed for end, typed in TYPE_ARGUMENTS.items() if end in wanted}
        if arguments.keys() - types.values() != set(wanted):
            raise InputError(f"{query} takes {listing([*wanted, *types.values()])}, not {listing(arguments)}.")
        if needs and needs not in manifest["columns"]:
            raise InputError(f"{name!r} has no {LEFT_OUT[needs]}.")
        for argument, (low, high) in LIMITS.items():
            if not low <= arguments.get(argument, low) <= high:
                raise InputError(f"{argument} must be from {low} to {high}, not {arguments[argument]}.")
        embedded = {
            end: self._embedded_types(name, manifest, arguments[end], arguments.get(types[end])) for end in types
        }
        unknown = [(arguments[end], arguments.get(types[end])) for end, found in embedded.items() if not found]
        if unknown and query not in ABOUT_THE_GRAPH:
            raise self._no_node(name, *unknown[0])
        for end, found in embedded.items():
            arguments[types[end]] = found[0] if found else arguments.get(types[end])
        rows = self._ask(name, manifest, query, arguments)
        if unknown and rows == [{query: None}]:
            raise self._no_node(name, *unknown[0])
        return rows

    def _embedded_types(self, name: str, manifest: Manifest, key: Any, given: str | None) -> list[str | None]:
        """The type under which a key has an embedding, if there is one."""
        if given is not None and given not in manifest["types"]:
            raise not_found("node type", given, manifest["types"])
        types = [found for found in self._types_of(name, manifest, key) if given in (None, found)]
        if len(types) > 1:
            raise InputError(f"The key {key!r} names nodes of types {listing(types)}. Give its type.")
        return types

    def _no_node(self, name: str, key: Any, type: str | None) -> InputError:
        return InputError(
            f"No node {key!r}{f' of type {type!r}' if type else ''} in the embedding: it had no edge at training, "
            f"or is misspelt. Embedded nodes include {listing(self._keys_near(name, self.published(name), key))}."
        )

    def score(self, src: Any, dst: Any, name: str = NAME, **types: str | None) -> Row:
        """The energy and probability of one edge."""
        return {
            query: self.ask(query, name, src=src, dst=dst, **types)[0][query] for query in ("energy", "probability")
        }

    def predict(
        self, node: Any, k: int = 10, name: str = NAME, *, incoming: bool = False, **types: str | None
    ) -> list[Row]:
        """The exact top k among a node's absent edges."""
        return self.ask("predecessors" if incoming else "successors", name, node=node, k=k, **types)

    def suggest(self, node: Any = None, k: int = 10, name: str = NAME, **types: str | None) -> list[Row]:
        """The stored best guesses of one node, or of the whole graph."""
        return (
            self.ask("best_suggestions", name, k=k)
            if node is None
            else self.ask("suggestions_for", name, node=node, k=k, **types)
        )

    def shortcuts(self, node: Any, k: int = 10, name: str = NAME, **types: str | None) -> list[Row]:
        """The likeliest absent edges that a two-step path implies."""
        return self.ask("shortcuts", name, node=node, k=k, **types)

    def reaches(self, src: Any, dst: Any, name: str = NAME, **types: str | None) -> bool:
        """Exactly whether a path existed in the graph as it was published."""
        return bool(self.ask("reaches", name, src=src, dst=dst, **types)[0]["reaches"])

    def closes_cycle(self, src: Any, dst: Any, name: str = NAME, **types: str | None) -> bool:
        """Exactly whether adding this edge now would put it on a cycle."""
        return bool(self.ask("closes_cycle", name, src=src, dst=dst, **types)[0]["closes_cycle"])

    def back_edges(self, name: str = NAME) -> list[Row]:
        """The edges that made the published graph cyclic and are still there, and today's self-loops."""
        return self.ask("back_edges", name)

    def queries(self, which: Sequence[str] = (), name: str = NAME, *, subquery: bool = False) -> dict[str, str]:
        """The text of these queries, or of all, ready to paste."""
        manifest = self.published(name)
        for query in which:
            self._check_query(query)
        return {query: self._query_text(name, manifest, query, subquery) for query in which or QUERIES}

    def _check_query(self, query: str) -> None:
        if query not in QUERIES:
            raise not_found("query", query, QUERIES)
