"""A DuckDB file as a `Connector`. The file is open only for the length of each call."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb
from duckdb import DuckDBPyConnection

from gdbembed.graph.source import GraphOptions
from gdbembed.runtime.errors import GdbembedError, InputError, MissingError, listing
from gdbembed.storage.connector import Connector, Earlier, ImportMode
from gdbembed.storage.manifest import Manifest, Version
from gdbembed.storage.queries import QUERIES, TYPE_ARGUMENTS, Row, Variant
from gdbembed.storage.wrapping import wrap
from gdbembed_duckdb import keys, node_values, reading, resolving, storing
from gdbembed_duckdb.catalog import (
    COPIES,
    FAILURE,
    IMPORTED,
    RELATION_TABLE,
    check_name,
    columns,
    entries,
    find_column,
    find_table,
    literal,
)
from gdbembed_duckdb.into import Origin, check_folder, copied, next_file
from gdbembed_duckdb.opening import file_path, is_read_only, open_afresh, open_file
from gdbembed_duckdb.source import DuckDBSource

if TYPE_CHECKING:
    import pyarrow as pa

    from gdbembed.graph.graph import Graph

USER_ERRORS = (duckdb.BinderException, duckdb.CatalogException, duckdb.ConversionException, duckdb.ParserException)


class DuckDB(Connector[DuckDBSource]):
    language = "sql"
    source_type = DuckDBSource

    def __init__(self, target: Any, *, database: str | None = None, wait: float = 15, into: Any = None) -> None:
        """`wait` is how many seconds to wait for another process to release the file. With `into`, the target is only
        read, and embeddings live in that file.
        """
        if database is not None:
            raise InputError("--database is for Neo4j. A DuckDB file is one database.")
        self._given = target if isinstance(target, DuckDBPyConnection) else None
        if self._given and into:
            raise InputError("With into, give the source's path and not a connection.")
        self._path = Path() if self._given else file_path(into or target)
        self._from = str(file_path(target)) if into else None
        self._wait = wait
        self._origins = Origin(wait)
        self._has_replaced = False

    def close(self) -> None:
        self._origins.close()

    @property
    def _is_to_come(self) -> bool:
        """Whether the file is one that the first write makes."""
        return bool(self._from) and not self._path.exists()

    def _origin(self) -> str | None:
        """The source that was given; or else the one that every embedding here was made from, if that is another file."""
        origins = (
            {self._from}
            if self._from
            else {json.loads(text)["source"].get("origin") for text in self.manifests().values()}
        )
        return origins.pop() if len(origins) == 1 else None

    @contextmanager
    def _writing(self, origin: str | None) -> Iterator[DuckDBPyConnection]:
        """For the embeddings. A file that they were published into is replaced, so that its readers are in nobody's way."""
        with ExitStack() as stack:
            path = stack.enter_context(next_file(self._path, self._wait)) if origin and not self._given else None
            yield stack.enter_context(self._open(write=True, create=bool(path), path=path))
        self._has_replaced = bool(path)

    @contextmanager
    def _open(
        self,
        write: bool = False,
        create: bool = False,
        config: dict[str, str] | None = None,
        *,
        path: Path | None = None,
        origin: str | None = None,
    ) -> Iterator[DuckDBPyConnection]:
        """A connection to the file, or to a graph's `origin`. With `write`, all that is done through it commits together
        or not at all.
        """
        connection, given = None, None if origin else self._given
        try:
            if origin:
                connection = self._origins.open(Path(origin), config or {})
            elif self._has_replaced and not write:
                connection = open_afresh(self._path, self._wait)
            else:
                connection = given or open_file(path or self._path, write, create, self._wait, config or {})
            if not given:
                connection.execute("SET enable_progress_bar = false")
            if not write:
                yield connection
                return
            if self._given and _in_transaction(connection):
                raise InputError("This connection has a transaction open. Commit it first.")
            connection.begin()
            try:
                yield connection
                connection.commit()
            except BaseException:
                with suppress(duckdb.Error):
                    connection.rollback()
                raise
        except duckdb.Error as error:
            if FAILURE in str(error):
                raise InputError(str(error).partition(FAILURE)[2].partition("\n\n")[0]) from error
            kind = InputError if isinstance(error, USER_ERRORS) else GdbembedError
            raise kind("DuckDB: " + " ".join(str(error).partition("\n\n")[0].splitlines()[:2])) from error
        finally:
            if connection and not given:
                connection.close()

    @contextmanager
    def session(self) -> Iterator[None]:
        with (
            nullcontext() if self._is_to_come else self._open()
        ):  # further connections share this one's instance, and take no time
            yield

    def resolve(self, options: GraphOptions, stored: DuckDBSource | None) -> DuckDBSource:
        origin = self._from or (stored.origin if stored else self._origin())
        with self._open(origin=origin) as connection:
            source = replace(resolving.resolve(connection, options, is_stored=stored is not None), origin=origin)
            if not (self._given and is_read_only(connection)):  # from which nothing will be published
                resolving.check_lasting(connection, source)
            resolving.check_types(connection, source, is_stored=stored is not None)
            return source

    def _scanning(self, source: DuckDBSource) -> AbstractContextManager[DuckDBPyConnection]:
        """A connection for passes over the edges. A plain table needs little memory, so DuckDB is kept from caching it."""
        with self._open(origin=source.origin) as connection:
            plain = source.edges and not source.nodes and find_table(connection, source.edges).kind == "TABLE"
            (threads,) = connection.execute("SELECT current_setting('threads')").fetchall()[0]
        return self._open(config={"memory_limit": f"{128 + 64 * threads}MiB"} if plain else None, origin=source.origin)

    def read(self, source: DuckDBSource) -> "Graph":
        with self._scanning(source) as connection:
            return reading.read(connection, source)

    def node_column(self, source: DuckDBSource, name: str) -> str:
        with self._open(origin=source.origin) as connection:
            return node_values.find(connection, source, name)

    def read_content(self, source: DuckDBSource) -> "pa.Table":
        with self._open(origin=source.origin) as connection:
            return node_values.read(connection, source)

    def display_names(self, name: str, source: DuckDBSource, keys: Sequence[Any], is_stored: bool) -> list[Any]:
        source = copied(name, source) if is_stored else source
        with self._open(origin=source.origin) as connection:
            return node_values.names(connection, source, keys)

    def size(self, source: DuckDBSource) -> tuple[int, int]:
        with self._scanning(source) as connection:
            return reading.size(connection, source)

    def is_surely_unchanged(self, source: DuckDBSource) -> bool:
        with self._open(origin=source.origin) as connection:
            return bool(reading.checksum(connection, source) == source.checksum)

    def manifests(self) -> dict[str, str]:
        if self._is_to_come:
            return {}
        with self._open() as connection:
            names = [
                str(entry.owner) for entry in entries(connection) if entry.here and entry.name == f"{entry.owner}_meta"
            ]
            return {name: text for name in names if (text := storing.manifest_text(connection, name))}

    def load(self, name: str, back: int) -> Version[DuckDBSource] | None:
        with self._open() as connection:
            return storing.load(connection, name, back)

    def damage(self, name: str, manifest: Manifest[DuckDBSource]) -> str | None:
        with self._open() as connection:
            present = {entry.name for entry in storing.owned(connection, name, macros=True)}
            wanted = [check_name(name), *(f"{name}_{suffix}" for suffix in ("store", "nodes", "edges", *QUERIES))]
            wanted += [f"{name}_{RELATION_TABLE}"] if manifest.is_relational else []
            wanted += [
                f"{name}_{suffix}" for suffix in COPIES[: 1 + bool(manifest.source.nodes)] if manifest.source.origin
            ]
            if missing := [found for found in wanted if found not in present]:
                return f"{listing(missing)} went missing"
            (rows,) = connection.execute(f"SELECT count(*) FROM {name}_store WHERE id >= 0").fetchall()[0]
        return None if rows == manifest.graph.nodes else f"rows of {name}_store went missing"

    def check_writable(self, name: str, source: DuckDBSource) -> None:
        if source.origin and not self._given:
            check_folder(self._path, Path(source.origin))
        if not self._is_to_come:
            with self._open() as connection:
                storing.check_names(connection, name)
                if is_read_only(connection) if self._given else not os.access(self._path, os.W_OK):
                    raise InputError("The database is read-only, so an embedding cannot be written to it.")
        with self._open(origin=source.origin) as connection:
            try:
                connection.execute(f"DESCRIBE {reading.live_edges(source)}")
            except (duckdb.CatalogException, duckdb.BinderException, duckdb.IOException) as error:
                raise MissingError(
                    f"The graph that this version was trained on cannot be read: {str(error).splitlines()[0]} Bring the "
                    "old name back, as a view if you like, or run `gdbembed train` with the new one."
                ) from error
            resolving.check_lasting(connection, source)

    def write(
        self, name: str, version: Version[DuckDBSource], replaces: Manifest[DuckDBSource] | None, earlier: Earlier
    ) -> None:
        origin = version.manifest.source.origin
        with self._open(origin=origin) if origin else nullcontext() as source, self._writing(origin) as connection:
            storing.write(connection, name, version, replaces, earlier, source)

    def amend(self, name: str, old: str, new: str) -> None:
        with self._writing(self._origin()) as connection:
            storing.amend(connection, name, old, new)

    def drop(self, name: str) -> bool:
        with self._writing(self._origin()) as connection:
            storing.remove(connection, ours := storing.owned(connection, name, macros=True))
        return bool(ours)

    def _call(self, name: str, query: str, arguments: Mapping[str, str]) -> str:
        given = [arguments[argument] for argument in QUERIES[query].arguments]
        given += [
            f"{option} := {value}" for option, value in arguments.items() if option not in QUERIES[query].arguments
        ]
        call = f"{name}_{query}" + (f"({', '.join(given)})" if given else "")
        return f"SELECT {call} AS {query}" if QUERIES[query].single else f"SELECT * FROM {call}"

    def _rows(self, query: str, origin: str | None = None) -> list[Row]:
        with self._open(origin=origin) as connection:
            result = connection.execute(query)
            return [dict(zip((column[0] for column in result.description), row)) for row in result.fetchall()]

    def ask(self, name: str, manifest: Manifest[DuckDBSource], query: str, arguments: Mapping[str, Any]) -> list[Row]:
        values = {argument: literal(value) for argument, value in arguments.items()}
        if isinstance(among := arguments.get("among"), str):
            with self._open() as connection:
                find_column(columns(connection, find_table(connection, among).sql), "node", repr(among))
        if not isinstance(among, list):
            return self._rows(self._call(name, query, values))
        listed = f"WITH gdbembed_keys AS (SELECT unnest({literal(among)}) AS node)"
        return self._rows(f"{listed} {self._call(name, query, values | {'among': literal('gdbembed_keys')})}")

    def query_text(self, name: str, manifest: Manifest[DuckDBSource], query: str, variant: Variant) -> str:
        arguments = list(QUERIES[query].arguments)
        arguments += [TYPE_ARGUMENTS[end] for end in arguments if end in TYPE_ARGUMENTS and manifest.types]
        is_shown = {"rel": manifest.is_relational, "incoming": manifest.is_relational, "among": variant.among}
        arguments += [option for option in QUERIES[query].options if is_shown[option]]
        values = {argument: f"${argument}" for argument in arguments}
        call = self._call(name, query, values | ({"incoming": "true"} if variant.incoming else {}))
        return wrap(f"({call})" if variant.subquery else f"{call};")

    def types_of(self, name: str, manifest: Manifest[DuckDBSource], key: Any) -> list[str | None]:
        wanted = keys.from_argument(literal(key), manifest.source)
        found = self._rows(f"SELECT type FROM {name}_store WHERE node = {wanted} ORDER BY id ASC")
        return [row["type"] for row in found]

    def keys_near(self, name: str, manifest: Manifest[DuckDBSource], key: Any) -> list[Any]:
        likeness = f"jaro_winkler_similarity(lower(node::VARCHAR), lower({literal(str(key))}))"
        there = f"SELECT unnest([src, dst]) FROM ({reading.live_edges(copied(name, manifest.source))})"
        near = f"SELECT node::VARCHAR AS key FROM {name}_store WHERE node IN ({there}) ORDER BY {likeness} DESC, id ASC LIMIT 5"
        with suppress(InputError):  # the edges are gone
            return [row["key"] for row in self._rows(near)]
        return []

    def key_as_read(self, source: DuckDBSource, key: Any) -> Any:
        wanted = keys.from_argument(literal(key), source)
        spelt = (
            f"(SELECT spelt FROM ({reading.spellings(source)}) WHERE key = {wanted})"
            if source.collation
            else f"({wanted})"
        )
        return self._rows(f"SELECT {keys.carried(spelt, source)} AS key", source.origin)[0]["key"]

    def keys_as_stored(self, source: DuckDBSource, keys: "pa.ChunkedArray") -> "pa.ChunkedArray":
        import pyarrow as pa

        kind = source.key_type
        if "HUGEINT" in kind:
            return keys  # Parquet has no type that holds them all
        with duckdb.connect(config={"arrow_lossless_conversion": kind == "UUID"}) as connection:
            return connection.from_arrow(pa.table({"k": keys})).project(f"CAST(k AS {kind})").to_arrow_table()[0]

    def import_edges(self, edges: "pa.Table", into: str | None, mode: ImportMode, types: GraphOptions) -> GraphOptions:
        from gdbembed_duckdb.importing import load_edges

        if self._from:
            raise InputError("With into, the source is only read. Connect without it to import edges.")
        with self._open(write=True, create=True) as connection:
            load_edges(connection, edges, into or "edges", mode)
        named = {"src": "src", "dst": "dst", "rel_column": "rel", "time": "time", "weight": "weight"}
        present = {option: column for option, column in named.items() if column in edges.column_names}
        return {"edges": into or "edges", **present, **types}

    def holds_only(self, edges: str) -> bool:
        if not self._given and not self._path.exists():
            return True
        with self._open() as connection:
            found = entries(connection, macros=True)
        return not found or [(entry.label, entry.comment) for entry in found if not entry.owner] == [(edges, IMPORTED)]


def _in_transaction(connection: DuckDBPyConnection) -> bool:
    first, second = (connection.execute("SELECT txid_current()").fetchall() for _ in range(2))
    return first == second
