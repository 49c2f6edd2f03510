"""The queries that run inside a database, as methods."""

from collections.abc import Iterable, Sequence
from typing import Any

from gdbembed.runtime.errors import InputError, listing, not_found
from gdbembed.storage.manifest import Manifest
from gdbembed.storage.queries import (
    LEFT_OUT,
    LIMITS,
    NAME,
    OPTIONS,
    QUERIES,
    TYPE_ARGUMENTS,
    WITHOUT_A_MODEL,
    Row,
    Variant,
)
from gdbembed.storage.reader import Reader

ABOUT_THE_GRAPH = (
    "reaches",
    "closes_cycle",
    "path",
    "cycles",
    "suggestions_for",
)  # these can answer for a node that has no embedding
OF_TODAY = ("closes_cycle", "path", "cycles")  # and these about a relation that has come since training
SINCE_REVISION_2 = ("suggestions_from", "similar", "anomalies", "path", "components")

Among = Iterable[Any] | str | None


class StoredQueries(Reader):
    """Each query takes the embedding's `name`; `rel`, where the graph has relations; and `src_type`, `dst_type` or
    `node_type` where a key is ambiguous. `among` is some keys, or the name of a table in DuckDB or a label in Neo4j.
    """

    def ask(self, query: str, name: str = NAME, **arguments: Any) -> list[Row]:
        """Run one of the stored queries. A node without an embedding is an error here, where the query gives NULL."""
        with self.connector.session():
            return self._ask(query, name, arguments)

    def _ask(self, query: str, name: str, arguments: dict[str, Any]) -> list[Row]:
        manifest = self.current(name)
        self._check_query(query)
        wanted = QUERIES[query].arguments
        types = {end: typed for end, typed in TYPE_ARGUMENTS.items() if end in wanted}
        optional = [*QUERIES[query].options, *types.values()]
        if arguments.keys() - optional != set(wanted):
            raise InputError(f"{query} takes {listing([*wanted, *optional])}, not {listing(arguments)}.")
        options = {option: arguments.pop(option, OPTIONS[option]) for option in QUERIES[query].options}
        self._check_stored(name, manifest, query, bool(options.get("incoming")) or options.get("among") is not None)
        _check_options(manifest, query, options.get("rel"))
        if options.get("incoming") and manifest.directed and not manifest.is_relational:
            self._check_column(name, manifest, "suggested_in")
        # Only those that are given, so that the queries of an earlier release answer too.
        is_given = {"rel": manifest.is_relational, "incoming": manifest.is_relational or options.get("incoming")}
        arguments |= {option: value for option, value in options.items() if is_given.get(option, value is not None)}
        if arguments.get("among") is not None and not isinstance(arguments["among"], str):
            arguments["among"] = _as_keys("among", arguments["among"])
        if "nodes" in arguments:
            arguments["nodes"] = _as_keys("nodes", arguments["nodes"])
            _check_type(manifest, arguments.setdefault(types.pop("nodes"), None))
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
        rows = self.connector.ask(name, manifest, query, arguments)
        if unknown and (query, rows) in (("reaches", [{query: None}]), ("suggestions_for", [])):
            raise self._no_node(name, *unknown[0])
        for key, type in unknown if rows == [{"path": None}] else ():
            itself = arguments | {"src": key, "dst": key, "src_type": type, "dst_type": type}
            if self.connector.ask(name, manifest, query, itself) == rows:  # so it is not in today's graph either
                raise self._no_node(name, key, type)
        return rows

    def _embedded_types(self, name: str, manifest: Manifest[Any], key: Any, given: str | None) -> list[str | None]:
        """The type under which a key has an embedding, if there is one."""
        _check_type(manifest, given)
        types = [found for found in self.connector.types_of(name, manifest, key) if given in (None, found)]
        if len(types) > 1:
            raise InputError(f"The key {key!r} names nodes of types {listing(types)}. Give its type.")
        return types

    def _no_node(self, name: str, key: Any, type: str | None) -> InputError:
        return InputError(
            f"No node {key!r}{f' of type {type!r}' if type else ''} in the embedding: it had no edge at training, "
            f"or is misspelt. Embedded nodes include {listing(self.connector.keys_near(name, self.current(name), key))}."
        )

    def score(self, src: Any, dst: Any, name: str = NAME, **options: str | None) -> Row:
        """The energy and probability of one edge."""
        with self.connector.session():
            return {
                query: self.ask(query, name, src=src, dst=dst, **options)[0][query]
                for query in ("energy", "probability")
            }

    def predict(self, node: Any, k: int = 10, name: str = NAME, *, incoming: bool = False, **options: Any) -> list[Row]:
        """The exact top k among a node's absent edges."""
        return self.ask("predecessors" if incoming else "successors", name, node=node, k=k, **options)

    def suggest(
        self,
        node: Any = None,
        k: int = 10,
        name: str = NAME,
        *,
        rel: str | None = None,
        incoming: bool = False,
        among: Among = None,
        **types: str | None,
    ) -> list[Row]:
        """The best guesses of one node, each with a reason; or those of the whole graph."""
        if node is None and (incoming or among is not None):
            raise InputError(
                f"{'Incoming suggestions are' if incoming else 'Suggestions among some nodes are'} those of one node. Name it."
            )
        if node is None:
            return self.ask("best_suggestions", name, k=k, rel=rel)
        return self.ask("suggestions_for", name, node=node, k=k, rel=rel, incoming=bool(incoming), among=among, **types)

    def suggestions_from(self, nodes: Iterable[Any], k: int = 10, name: str = NAME, **options: Any) -> list[Row]:
        """Guesses for an unknown source that has edges to these nodes, such as a basket. Unknown keys count for nothing."""
        return self.ask("suggestions_from", name, nodes=nodes, k=k, **options)

    def similar(self, node: Any, k: int = 10, name: str = NAME, **options: Any) -> list[Row]:
        """The nodes of the same type that link most as this one does."""
        return self.ask("similar", name, node=node, k=k, **options)

    def anomalies(self, k: int = 10, name: str = NAME, *, rel: str | None = None) -> list[Row]:
        """The existing edges that fit worst, those added since training included."""
        return self.ask("anomalies", name, k=k, rel=rel)

    def shortcuts(self, node: Any, k: int = 10, name: str = NAME, **options: str | None) -> list[Row]:
        """The likeliest absent edges that a two-step path implies."""
        return self.ask("shortcuts", name, node=node, k=k, **options)

    def reaches(self, src: Any, dst: Any, name: str = NAME, **options: str | None) -> bool:
        """Exactly whether a path existed in the graph as it was published."""
        return bool(self.ask("reaches", name, src=src, dst=dst, **options)[0]["reaches"])

    def closes_cycle(self, src: Any, dst: Any, name: str = NAME, **options: str | None) -> bool:
        """Exactly whether adding this edge now would put it on a cycle."""
        return bool(self.ask("closes_cycle", name, src=src, dst=dst, **options)[0]["closes_cycle"])

    def path(self, src: Any, dst: Any, name: str = NAME, **options: str | None) -> list[Any] | None:
        """The keys along a shortest path in the graph as it is now, or None."""
        path: list[Any] | None = self.ask("path", name, src=src, dst=dst, **options)[0]["path"]
        return path

    def back_edges(self, name: str = NAME) -> list[Row]:
        """The edges that made the published graph cyclic and are still there, and today's self-loops."""
        return self.ask("back_edges", name)

    def components(self, name: str = NAME) -> list[Row]:
        """Every member of every cyclic component of the published graph, the largest first."""
        return self.ask("components", name)

    def queries(
        self,
        which: Sequence[str] = (),
        name: str = NAME,
        *,
        subquery: bool = False,
        among: bool = False,
        incoming: bool = False,
    ) -> dict[str, str]:
        """The text of these queries, ready to paste; by default of all that have the options which are asked for."""
        manifest, variant = self.current(name), Variant(subquery, among, incoming)
        wanted = {option for option in OPTIONS if getattr(variant, option, False)}
        for query in which:
            self._check_query(query)
            if lacking := wanted.difference(QUERIES[query].options):
                raise InputError(f"{query} has no option {listing(sorted(lacking))}.")
            self._check_written(name, manifest, query, has_options=bool(wanted))
        which = which or [
            query
            for query in QUERIES
            if wanted.issubset(QUERIES[query].options) and not _why_absent(manifest, query, bool(wanted))
        ]
        return {query: self.connector.query_text(name, manifest, query, variant) for query in which}

    def _check_query(self, query: str) -> None:
        if query not in QUERIES:
            raise not_found("query", query, QUERIES)

    def _check_stored(self, name: str, manifest: Manifest[Any], query: str, has_options: bool = False) -> None:
        self._check_written(name, manifest, query, has_options)
        self._check_column(name, manifest, QUERIES[query].needs)

    def _check_written(self, name: str, manifest: Manifest[Any], query: str, has_options: bool) -> None:
        if cause := _why_absent(manifest, query, has_options):
            raise InputError(f"{name!r} has no such query, since {cause}.")

    def _check_column(self, name: str, manifest: Manifest[Any], column: str | None) -> None:
        if column and column not in manifest.columns:
            raise InputError(f"{name!r} has no {LEFT_OUT[column]}.")


def _why_absent(manifest: Manifest[Any], query: str, has_options: bool) -> str | None:
    """`has_options` is about `among` and `incoming`."""
    if manifest.is_outdated and (has_options or query in SINCE_REVISION_2):
        return "an earlier release wrote it. Run `gdbembed refresh --force`"
    if not manifest.settings.has_model and query not in WITHOUT_A_MODEL:
        return "it was published without a model. Run `gdbembed train --model auto`"
    return None


def _as_keys(argument: str, keys: Any) -> list[Any]:
    if isinstance(keys, str) or not isinstance(keys, Iterable):
        raise InputError(f"{argument} must be a sequence of keys, such as [{keys!r}].")
    return [key.as_py() if hasattr(key, "as_py") else key.item() if hasattr(key, "item") else key for key in keys]


def _check_type(manifest: Manifest[Any], given: str | None) -> None:
    if given is not None and given not in manifest.types:
        raise not_found("node type", given, manifest.types)


def _check_options(manifest: Manifest[Any], query: str, rel: Any) -> None:
    names = manifest.relation_names
    if rel is None:
        if manifest.is_relational and query in ("energy", "probability"):
            raise InputError(f"This embedding has the relations {listing(names)}. Name one, with --rel.")
    elif not names:
        raise InputError("This embedding does not tell relations apart. Leave out --rel.")
    elif str(rel) not in names:
        if not (manifest.is_relational and query in OF_TODAY):
            raise not_found("relation", rel, names)
    elif (
        QUERIES[query].needs in ("suggested", "companions") and not manifest.relations[names.index(str(rel))].predicted
    ):
        raise InputError(
            f"{rel!r} is only evidence here, and has no suggestions. Add it to --predict, and train again."
        )
