"""A Neo4j database as a `Connector`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from gdbembed.graph.source import GraphOptions
from gdbembed.runtime.errors import InputError, not_found
from gdbembed.storage.connector import Connector, Earlier, ImportMode
from gdbembed.storage.manifest import Manifest, Version, parse_manifest
from gdbembed.storage.queries import TYPE_ARGUMENTS, Row, Variant
from gdbembed_neo4j import metadata, node_values, resolving
from gdbembed_neo4j.lease import Lease
from gdbembed_neo4j.names import (
    IMPORT_CONSTRAINT,
    IMPORT_LABEL,
    MARKER,
    META,
    OWN_KEY,
    OWN_TYPE,
    SUGGESTED,
    has_type,
    is_theirs,
    key_property,
    label,
    prefix,
    quote,
)
from gdbembed_neo4j.patterns import Patterns
from gdbembed_neo4j.server import Server
from gdbembed_neo4j.source import Neo4jSource

if TYPE_CHECKING:
    import pyarrow as pa

    from gdbembed.graph.graph import Graph
    from gdbembed_neo4j.publishing import Publisher


class Neo4j(Connector[Neo4jSource]):
    language = "cypher"
    source_type = Neo4jSource

    def __init__(self, target: Any, *, database: str | None = None, wait: float | None = None) -> None:
        """`wait` is for DuckDB's file lock. Here a live writer is reported at once, and a dead one outwaited."""
        self.server = Server(target, database)
        self._leases: dict[str, Lease] = {}

    def close(self) -> None:
        self.server.close()

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        if name in self._leases:
            yield
            return
        with Lease(self.server, name) as self._leases[name]:
            try:
                if (found := metadata.metadata(self.server, name)).get("busy") and "current" in found:
                    parse_manifest(found["current"][0], name, Neo4jSource)  # refuses a newer format
                    self._publisher(name).repair()
                yield
            finally:
                del self._leases[name]

    def _publisher(self, name: str) -> "Publisher":
        from gdbembed_neo4j.publishing import Publisher

        return Publisher(self._leases[name])

    def resolve(self, options: GraphOptions, stored: Neo4jSource | None) -> Neo4jSource:
        self.server.check_version()
        return resolving.resolve(self.server, options, stored)

    def read(self, source: Neo4jSource) -> "Graph":
        from gdbembed_neo4j.reading import read

        return self.server.transact(lambda transaction: read(transaction, source))

    def node_column(self, source: Neo4jSource, name: str) -> str:
        return node_values.find(self.server, source, name)

    def read_content(self, source: Neo4jSource) -> "pa.Table":
        return node_values.read(self.server, source)

    def display_names(self, name: str, source: Neo4jSource, keys: Sequence[Any], is_stored: bool) -> list[Any]:
        return node_values.names(self.server, source, keys)

    def size(self, source: Neo4jSource) -> tuple[int, int] | None:
        from gdbembed_neo4j.reading import size

        return self.server.transact(lambda transaction: size(transaction, source))

    def manifests(self) -> dict[str, str]:
        rows = self.server.read(
            f"MATCH (m:{META}) WITH m.name AS name, m.current[0] AS text WHERE text IS NOT NULL RETURN *"
        )
        return {row["name"]: row["text"] for row in rows}

    def load(self, name: str, back: int) -> Version[Neo4jSource] | None:
        return metadata.load(self.server, name, back)

    def check_writable(self, name: str, source: Neo4jSource) -> None:
        from gdbembed_neo4j.properties import reserved_suffixes

        self.server.check_version()
        in_use = set(self.server.value("CALL db.propertyKeys() YIELD propertyKey RETURN collect(propertyKey)"))
        if not (suspects := sorted(in_use & {prefix(name, False) + suffix for suffix in reserved_suffixes()})):
            return
        written = [prefix(name, False) + suffix for suffix in metadata.metadata(self.server, name).get("suffixes", [])]
        theirs = f"[key IN keys(n) WHERE key IN $suspects AND (n.{prefix(name, False)}{MARKER} IS NULL OR NOT key IN $written)]"
        for type in source.label:
            find = f"MATCH (n{label(type)}) WITH {theirs} AS found WHERE size(found) > 0 RETURN found[0] LIMIT 1"
            if found := self.server.value(find, suspects=suspects, written=written):
                raise InputError(
                    f"{type or 'Some'} nodes already have {found!r}, which is not part of {name!r}. Choose another --name."
                )

    def write(
        self, name: str, version: Version[Neo4jSource], replaces: Manifest[Neo4jSource] | None, earlier: Earlier
    ) -> None:
        self._publisher(name).publish(version, earlier)

    def amend(self, name: str, old: str, new: str) -> None:
        amend = f"{metadata.FIND_META} WHERE m.current[0] = $old SET m.current = [$new] + m.current[1..]"
        self._leases[name].write(amend, name=name, old=old, new=new)

    def damage(self, name: str, manifest: Manifest[Neo4jSource]) -> str | None:
        return metadata.damage(self.server, name, manifest)

    def drop(self, name: str) -> bool:
        return self._publisher(name).drop()

    def write_suggestions(self, name: str, manifest: Manifest[Neo4jSource]) -> int:
        for other, text in self.manifests().items():
            if resolving.may_read_any_type(parse_manifest(text, other, Neo4jSource).source.query or ""):
                raise InputError(
                    f"The query that defines {other!r} does not name its relationship types, so it would read the new "
                    "ones as edges. Nothing was written. Train it with a query that names them."
                )
        rows = self.ask(name, manifest, "suggestions", {})
        self._publisher(name).write_suggested(manifest.source, rows)
        return len(rows)

    def _texts(self, name: str, query: str, variant: Variant) -> list[str]:
        return metadata.stored_queries(self.server, name)[
            query + " incoming" * variant.incoming + " among" * variant.among
        ]

    def query_text(self, name: str, manifest: Manifest[Neo4jSource], query: str, variant: Variant) -> str:
        return self._texts(name, query, variant)[variant.subquery]

    def ask(self, name: str, manifest: Manifest[Neo4jSource], query: str, arguments: Mapping[str, Any]) -> list[Row]:
        source = manifest.source
        parameters = dict(arguments)
        for end in TYPE_ARGUMENTS.keys() & arguments.keys() - {"nodes"}:
            type = arguments[TYPE_ARGUMENTS[end]] if manifest.types else source.label[0]
            if type is not None:
                parameters[end] = _as_key(source, type, arguments[end])
        if isinstance(arguments.get("among"), str):
            parameters["among"] = self._keys_of_label(source, arguments["among"])
        variant = Variant(among="among" in arguments, incoming=bool(arguments.get("incoming")))
        printed, _, *asked = self._texts(name, query, variant)
        return self.server.read(asked[0] if asked else printed, **parameters)

    def _keys_of_label(self, source: Neo4jSource, name: str) -> list[Any]:
        if name not in (labels := self.server.value("CALL db.labels() YIELD label RETURN collect(label)")):
            raise not_found("label", name, labels)
        keys: list[Any] = self.server.value(f"MATCH (n{label(name)}) RETURN collect({Patterns(source).key('n')})")
        return keys

    def _embedded(self, name: str, source: Neo4jSource, type: str) -> str:
        """A clause that binds `n` to the nodes of a type whose values are their own."""
        key = f"n.{key_property(source, type)}"
        marked = " OR ".join(
            f"n.{names}{MARKER} IS NOT NULL AND coalesce(n.{names}{OWN_KEY} = {key}, true) "
            f"AND (n.{names}{OWN_TYPE} IS NULL OR n.{names}{OWN_TYPE} IN labels(n))"
            for names in (prefix(name, False), prefix(name, True))
        )
        return f"MATCH (n{label(type)}) WHERE {has_type('n', source, type)} AND ({marked})"

    def types_of(self, name: str, manifest: Manifest[Neo4jSource], key: Any) -> list[str | None]:
        source = manifest.source
        return [
            type if manifest.types else None
            for type in source.label
            if self.server.value(
                f"{self._embedded(name, source, type)} AND n.{key_property(source, type)} = $key RETURN true LIMIT 1",
                key=_as_key(source, type, key),
            )
        ]

    def keys_near(self, name: str, manifest: Manifest[Neo4jSource], key: Any) -> list[Any]:
        from difflib import get_close_matches

        source, keys = manifest.source, []
        for type in source.label:
            text = f"toString(n.{key_property(source, type)})"
            order = "ORDER BY toLower(key) STARTS WITH toLower(left($key, 3)) DESC LIMIT 5000"
            keys += self.server.value(
                f"{self._embedded(name, source, type)} WITH {text} AS key {order} RETURN collect(key)", key=str(key)
            )
        return get_close_matches(str(key), keys, 5, 0)

    def import_edges(self, edges: "pa.Table", into: str | None, mode: ImportMode, types: GraphOptions) -> GraphOptions:
        from gdbembed_neo4j.importing import load_edges

        return load_edges(self.server, edges, into, mode, types)

    def holds_only(self, edges: str) -> bool:
        imported = IMPORT_CONSTRAINT in self.server.value("SHOW CONSTRAINTS YIELD name RETURN collect(name)")
        other_node = f"MATCH (n) WHERE {is_theirs('n')} AND NOT ($imported AND n:{IMPORT_LABEL}) RETURN true LIMIT 1"
        other_edge = (
            f"MATCH ()-[r]->() WHERE NOT r:{quote(edges)} AND NOT type(r) STARTS WITH '{SUGGESTED}' RETURN true LIMIT 1"
        )
        return not (self.server.value(other_node, imported=imported) or self.server.value(other_edge))


def _as_key(source: Neo4jSource, type: str, key: Any) -> Any:
    """A key, which a command line gives as text, as the nodes of a type hold it."""
    if type not in source.integer_keys:
        return str(key)
    return int(key) if re.fullmatch(r"-?\d{1,19}", str(key)) and -(2**63) <= int(key) < 2**63 else str(key)
