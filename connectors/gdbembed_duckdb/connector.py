"""A DuckDB file as a `Database`. The file is open only for the length of each call."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb
from duckdb import DuckDBPyConnection

from gdbembed.database import Database, Manifest, Row, Source, Version, parse_manifest
from gdbembed.errors import ExistsError, GdbembedError, InputError, LockedError, listing
from gdbembed.queries import QUERIES, TYPE_ARGUMENTS
from gdbembed_duckdb import keys, reading, resolving
from gdbembed_duckdb.catalog import (
    FAILURE,
    IMPORTED,
    INTEGERS,
    MARK,
    Entry,
    columns,
    entries,
    find_table,
    literal,
    quote,
)
from gdbembed_duckdb.opening import file_path, open_file

if TYPE_CHECKING:
    import pyarrow as pa

    from gdbembed.graph import Graph

TABLES = ("meta", "store", "previous")
VIEWS = ("nodes", "edges")
HELPERS = ("key",)
USER_ERRORS = (duckdb.BinderException, duckdb.CatalogException, duckdb.ConversionException, duckdb.ParserException)


class DuckDB(Database):
    language = "sql"
    graph_options = ("edges", "src", "dst", "query", "nodes", "key", "label", "src_type", "dst_type")

    def __init__(self, target: Any, *, database: str | None = None, wait: float = 15) -> None:
        """`wait` is how many seconds to wait for another process to release the file."""
        super().__init__()
        if database is not None:
            raise InputError("--database is for Neo4j. A DuckDB file is one database.")
        self._given = target if isinstance(target, DuckDBPyConnection) else None
        self._path, self._wait = Path() if self._given else file_path(target), wait

    @contextmanager
    def _open(
        self, write: bool = False, create: bool = False, config: dict[str, str] | None = None
    ) -> Iterator[DuckDBPyConnection]:
        """A connection. With `write`, all that is done through it commits together or not at all."""
        connection = None
        try:
            connection = self._given or open_file(self._path, write, create, self._wait, config or {})
            if not self._given:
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
            if connection and not self._given:
                connection.close()

    def _resolve(self, options: Source) -> Source:
        with self._open() as connection:
            source = resolving.resolve(connection, options)
            if not (self._given and _is_read_only(connection)):  # from which nothing will be published
                resolving.check_lasting(connection, source)
            return source

    def _scanning(self, source: Source) -> AbstractContextManager[DuckDBPyConnection]:
        """A connection for passes over the edges. A plain table needs little memory, so DuckDB is kept from caching it."""
        with self._open() as connection:
            plain = (
                "edges" in source and "nodes" not in source and find_table(connection, source["edges"]).kind == "TABLE"
            )
            (threads,) = connection.execute("SELECT current_setting('threads')").fetchall()[0]
        return self._open(config={"memory_limit": f"{128 + 64 * threads}MiB"} if plain else None)

    def _read(self, source: Source) -> "Graph":
        with self._scanning(source) as connection:
            return reading.read(connection, source)

    def size(self, source: Source) -> tuple[int, int]:
        with self._scanning(source) as connection:
            return reading.size(connection, source)

    def _surely_same(self, source: Source) -> bool:
        with self._open() as connection:
            return bool(reading.checksum(connection, source) == source["checksum"])

    def _manifests(self) -> dict[str, str]:
        with self._open() as connection:
            metas = [entry for entry in entries(connection) if entry.here and entry.name == f"{entry.owner}_meta"]
            return {str(meta.owner): text for meta in metas if (text := _manifest_text(connection, str(meta.owner)))}

    def _load(self, name: str, previous: bool) -> Version | None:
        with self._open() as connection:
            if not _owned(connection, name) or not (text := _manifest_text(connection, name, previous)):
                return None
            manifest, table = parse_manifest(text, name), quote(f"{name}_{'previous' if previous else 'store'}")
            rows = f"SELECT * EXCLUDE (id, ambiguous) REPLACE ({keys.carried('node', manifest['source'])} AS node)"
            return Version(manifest, connection.sql(f"{rows} FROM {table} ORDER BY id ASC").to_arrow_table())

    def _check_writable(self, name: str, source: Source) -> None:
        with self._open() as connection:
            _check_names(connection, name)
            if _is_read_only(connection) if self._given else not os.access(self._path, os.W_OK):
                raise InputError("The database is read-only, so an embedding cannot be written to it.")

    def _write(self, name: str, version: Version, replaces: Manifest | None, keep: bool) -> None:
        from gdbembed_duckdb.questions import Questions

        sql = Questions(name, version.manifest)
        meta, store, previous = (quote(f"{name}_{table}") for table in TABLES)
        with self._open(write=True) as connection:
            ours = _check_names(connection, name)
            current = _manifest_text(connection, name) if any(entry.name == f"{name}_meta" for entry in ours) else None
            if (current and json.loads(current)) != replaces:
                raise LockedError(f"Another run published {name!r} first. Nothing was written.")
            keep = keep and current is not None and any(entry.name == f"{name}_store" for entry in ours)
            _remove(connection, [entry for entry in ours if not (keep and entry.name == f"{name}_store")])
            if keep:
                connection.execute(f"ALTER TABLE {store} RENAME TO {previous}")
            connection.execute(f"CREATE TABLE {meta} (slot VARCHAR, manifest VARCHAR)")
            for slot, text in (("current", json.dumps(version.manifest)), ("previous", current))[: 1 + keep]:
                connection.execute(f"INSERT INTO {meta} VALUES ('{slot}', {literal(text)})")
            with _registered(connection, sql.rows(version.nodes)) as rows:
                connection.execute(sql.store(rows))
            made = [("TABLE", table) for table in TABLES[: 2 + keep]]
            for kind, suffix, statement in sql.objects():
                connection.execute(statement)
                made.append((kind, suffix))
            for kind, suffix in made:
                connection.execute(f"COMMENT ON {kind} {quote(f'{name}_{suffix}')} IS {literal(MARK + name)}")

    def _drop(self, name: str) -> bool:
        with self._open(write=True) as connection:
            _remove(connection, ours := _owned(connection, name, macros=True))
        return bool(ours)

    def _call(self, name: str, query: str, arguments: Mapping[str, str]) -> str:
        given = [arguments[argument] for argument in QUERIES[query].arguments]
        given += [f"{typed} := {arguments[typed]}" for typed in TYPE_ARGUMENTS.values() if typed in arguments]
        call = f"{name}_{query}" + (f"({', '.join(given)})" if given else "")
        return f"SELECT {call} AS {query}" if QUERIES[query].single else f"SELECT * FROM {call}"

    def _rows(self, query: str) -> list[Row]:
        with self._open() as connection:
            result = connection.execute(query)
            return [dict(zip((column[0] for column in result.description), row)) for row in result.fetchall()]

    def _ask(self, name: str, manifest: Manifest, query: str, arguments: Mapping[str, Any]) -> list[Row]:
        return self._rows(self._call(name, query, {argument: literal(value) for argument, value in arguments.items()}))

    def _query_text(self, name: str, manifest: Manifest, query: str, subquery: bool) -> str:
        arguments = list(QUERIES[query].arguments)
        arguments += [TYPE_ARGUMENTS[end] for end in arguments if end in TYPE_ARGUMENTS and manifest["types"]]
        call = self._call(name, query, {argument: f"${argument}" for argument in arguments})
        return f"({call})" if subquery else f"{call};"

    def _types_of(self, name: str, manifest: Manifest, key: Any) -> list[str | None]:
        found = self._rows(f"SELECT type FROM {name}_store WHERE node = {name}_key({literal(key)}) ORDER BY id")
        return [row["type"] for row in found]

    def _keys_near(self, name: str, manifest: Manifest, key: Any) -> list[Any]:
        likeness = f"jaro_winkler_similarity(lower(node::VARCHAR), lower({literal(str(key))}))"
        found = self._rows(f"SELECT node::VARCHAR AS key FROM {name}_store ORDER BY {likeness} DESC, id LIMIT 5")
        return [row["key"] for row in found]

    def _own_keys(self, keys: "pa.ChunkedArray", manifest: Manifest) -> "pa.ChunkedArray":
        import pyarrow as pa

        kind = manifest["source"]["key_type"]
        if "HUGEINT" in kind:
            return keys  # Parquet has no type that holds them all
        with duckdb.connect(config={"arrow_lossless_conversion": kind == "UUID"}) as connection:
            return connection.from_arrow(pa.table({"k": keys})).project(f"CAST(k AS {kind})").to_arrow_table()[0]

    def _import(self, edges: "pa.Table", into: str | None, mode: str) -> Source:
        into = into or "edges"
        with self._open(write=True, create=True) as connection, _registered(connection, edges) as rows:
            there = next(
                (entry for entry in entries(connection) if entry.here and entry.name.lower() == into.lower()), None
            )
            if there and (there.owner or there.kind != "TABLE"):
                raise InputError(f"{into!r} is a view or a part of an embedding. Choose another table with --edges.")
            if there and mode == "create":
                raise ExistsError(
                    f"The table {into!r} exists already. Give --append or --replace, or another with --edges."
                )
            if there and mode == "append":
                _append(connection, there, rows)
            else:
                connection.execute(f"CREATE OR REPLACE TABLE {quote(into)} AS SELECT src, dst FROM {rows}")
                connection.execute(f"COMMENT ON TABLE {quote(into)} IS {literal(IMPORTED)}")
        return {"edges": into, "src": "src", "dst": "dst"}

    def holds_only(self, edges: str) -> bool:
        if not self._given and not self._path.exists():
            return True
        with self._open() as connection:
            found = entries(connection, macros=True)
        return not found or [(entry.label, entry.comment) for entry in found if not entry.owner] == [(edges, IMPORTED)]


def _is_read_only(connection: DuckDBPyConnection) -> bool:
    mode = "SELECT readonly FROM duckdb_databases() WHERE database_name = current_database()"
    return bool(connection.execute(mode).fetchall()[0][0])


def _in_transaction(connection: DuckDBPyConnection) -> bool:
    first, second = (connection.execute("SELECT txid_current()").fetchall() for _ in range(2))
    return first == second


@contextmanager
def _registered(connection: DuckDBPyConnection, table: "pa.Table") -> Iterator[str]:
    connection.register("gdbembed_incoming", table)
    try:
        yield "gdbembed_incoming"
    finally:
        with suppress(duckdb.Error):  # a failed transaction takes the view with it
            connection.unregister("gdbembed_incoming")


def _append(connection: DuckDBPyConnection, table: Entry, rows: str) -> None:
    present = {column.lower(): kind for column, kind in columns(connection, table.sql).items()}
    if not {"src", "dst"} <= present.keys():
        raise InputError(f"--append needs columns src and dst, and {table.label!r} has {listing(present)}.")
    for end in ("src", "dst"):
        changed = f"try_cast({end} AS {present[end]})::VARCHAR IS DISTINCT FROM {end}::VARCHAR"
        if found := connection.execute(f"SELECT {end} FROM {rows} WHERE {changed} LIMIT 1").fetchall():
            what = "integers" if present[end] in INTEGERS else present[end]
            raise InputError(
                f"{table.label!r} holds {what}, which would change the key {found[0][0]!r}. Nothing was added."
            )
    connection.execute(f"INSERT INTO {table.sql} (src, dst) SELECT src, dst FROM {rows}")


def _manifest_text(connection: DuckDBPyConnection, name: str, previous: bool = False) -> str | None:
    slot = "previous" if previous else "current"
    found = connection.execute(f"SELECT manifest FROM {quote(name + '_meta')} WHERE slot = '{slot}'").fetchall()
    return found[0][0] if found else None


def _owned(connection: DuckDBPyConnection, name: str, macros: bool = False) -> list[Entry]:
    """An embedding's objects. One that the user has renamed is theirs now."""
    return [entry for entry in _namesakes(connection, name, macros) if entry.owner == name]


def _namesakes(connection: DuckDBPyConnection, name: str, macros: bool) -> list[Entry]:
    names = {f"{name}_{suffix}" for suffix in (*TABLES, *VIEWS, *HELPERS, *QUERIES)}
    return [entry for entry in entries(connection, macros) if entry.here and entry.name.lower() in names]


def _check_names(connection: DuckDBPyConnection, name: str) -> list[Entry]:
    """An embedding's objects, once it is sure that nothing else has one of its names."""
    found = _namesakes(connection, name, macros=True)
    if taken := [entry.name for entry in found if entry.owner != name]:
        raise InputError(
            f"The database already has {listing(taken)}, which is not part of {name!r}. Choose another --name."
        )
    return found


def _remove(connection: DuckDBPyConnection, objects: list[Entry]) -> None:
    for entry in sorted(objects, key=lambda entry: entry.kind == "TABLE"):
        connection.execute(f"DROP {entry.kind} {entry.sql}")
