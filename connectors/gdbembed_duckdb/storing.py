"""An embedding's objects in the catalog: writing a version, reading it back, and removing it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import duckdb
from duckdb import DuckDBPyConnection

from gdbembed.runtime.errors import InputError, LockedError, listing
from gdbembed.storage.connector import Earlier, slot
from gdbembed.storage.manifest import Manifest, Version, parse_manifest, parse_version
from gdbembed_duckdb import into, keys, resolving
from gdbembed_duckdb.catalog import (
    MARK,
    RELATION_TABLE,
    VERSION_TABLES,
    Entry,
    entries,
    literal,
    object_names,
    quote,
    registered,
)
from gdbembed_duckdb.dependencies import trace
from gdbembed_duckdb.long_lists import OF_ROWS, UNBOUNDED, head, overflow, whole_list
from gdbembed_duckdb.source import DuckDBSource

if TYPE_CHECKING:
    import pyarrow as pa


def owned(connection: DuckDBPyConnection, name: str, macros: bool = False) -> list[Entry]:
    return [entry for entry in entries(connection, macros) if entry.here and entry.owner == name]


def check_names(connection: DuckDBPyConnection, name: str) -> list[Entry]:
    """An embedding's objects, once it is sure that nothing else has one of its names."""
    names = object_names(name)
    found = [entry for entry in entries(connection, macros=True) if entry.here and entry.name.lower() in names]
    if taken := [entry.name for entry in found if entry.owner != name]:
        raise InputError(
            f"The database already has {listing(taken)}, which is not part of {name!r}. Choose another --name."
        )
    return found


def manifest_text(connection: DuckDBPyConnection, name: str, back: int = 0) -> str | None:
    found = connection.execute(f"SELECT manifest FROM {quote(name + '_meta')} WHERE slot = '{slot(back)}'").fetchall()
    return found[0][0] if found else None


def load(connection: DuckDBPyConnection, name: str, back: int) -> Version[DuckDBSource] | None:
    ours = {entry.name for entry in owned(connection, name)}
    table = f"{name}_{VERSION_TABLES[back]}"
    if not {f"{name}_meta", table} <= ours or not (text := manifest_text(connection, name, back)):
        return None
    manifest = parse_manifest(text, name, DuckDBSource)
    replaced = [f"{keys.carried('node', manifest.source)} AS node"]
    replaced += [f"{whole_list('s', column, table)} AS {column}" for column in manifest.cut]
    piece = ", piece" if set(manifest.cut) & set(OF_ROWS) else ""
    rows = f"SELECT * EXCLUDE (id, ambiguous{piece}) REPLACE ({', '.join(replaced)}) FROM {table} s WHERE id >= 0"
    return parse_version(text, connection.sql(f"{rows} ORDER BY id ASC").to_arrow_table(), name, DuckDBSource)


def write(
    connection: DuckDBPyConnection,
    name: str,
    version: Version[DuckDBSource],
    replaces: Manifest[DuckDBSource] | None,
    earlier: Earlier,
    origin: DuckDBPyConnection | None,
) -> None:
    """`origin` is the database that the graph is in, if that is another."""
    from gdbembed_duckdb.lookups import Lookups  # these import SymPy
    from gdbembed_duckdb.paths import PathQueries
    from gdbembed_duckdb.relation_queries import RelationQueries, relation_rows

    ours = check_names(connection, name)
    names = {entry.name for entry in ours}
    current = manifest_text(connection, name) if f"{name}_meta" in names else None
    if (current and parse_manifest(current, name, DuckDBSource).id) != (replaces and replaces.id):
        raise LockedError(f"Another run published {name!r} first. Nothing was written.")
    if replaces and replaces.is_outdated:  # its rows may be in another format, or too long for a backup
        earlier = [load(connection, name, one) or one if isinstance(one, int) else one for one in earlier]
    with _keeping_indexes(connection, name):
        texts = _keep(connection, name, ours, earlier)
        manifest = _create_table(connection, name, "store", version)
    # A default outlives EXPORT DATABASE, as a comment does not, and `duckdb_tables()` shows it for every database.
    connection.execute(
        f"CREATE TABLE {name}_meta (slot VARCHAR DEFAULT {literal(MARK + name)}, manifest VARCHAR, "
        f"id VARCHAR DEFAULT {literal(manifest.id)})"
    )
    for back, text in ({0: manifest.to_json()} | texts).items():
        connection.execute(f"INSERT INTO {name}_meta (slot, manifest) VALUES ('{slot(back)}', {literal(text)})")
    if origin:
        into.copy_graph(origin, connection, name, manifest.source)
    manifest = replace(manifest, source=into.copied(name, manifest.source))
    tables = [entry.name for entry in trace(connection, resolving.read_by(manifest.source)).entries]
    if manifest.is_relational:
        with registered(connection, relation_rows(manifest)) as rows:
            connection.execute(f"CREATE TABLE {name}_{RELATION_TABLE} AS FROM {rows}")
        connection.execute(f"ALTER TABLE {name}_{RELATION_TABLE} ALTER name SET DEFAULT {literal(MARK + name)}")
    sql = (RelationQueries if manifest.is_relational else PathQueries)(name, manifest, tables)
    for statement in sql.frame.statements(sql.bodies() | Lookups(sql).bodies()):
        connection.execute(statement)
    for entry in owned(connection, name, macros=True):
        connection.execute(f"COMMENT ON {entry.kind} {entry.sql} IS {literal(MARK + name)}")


def _keep(connection: DuckDBPyConnection, name: str, ours: list[Entry], earlier: Earlier) -> dict[int, str]:
    """Remove all of an embedding but these versions, which get their new places. Return their manifests by place."""
    tables = [f"{name}_{suffix}" for suffix in VERSION_TABLES]
    present = {entry.name for entry in ours}
    moved = {back: was for back, was in enumerate(earlier, 1) if isinstance(was, int) and tables[was] in present}
    texts = {back: text for back, was in moved.items() if (text := manifest_text(connection, name, was))}
    remove(connection, [entry for entry in ours if entry.name not in {tables[moved[back]] for back in texts}])
    for back in sorted(texts, reverse=True):  # each moves further back, into a place that is free by then
        connection.execute(f"ALTER TABLE {tables[moved[back]]} RENAME TO {tables[back]}")
    for back, version in enumerate(earlier, 1):
        if isinstance(version, Version):
            texts[back] = _create_table(connection, name, VERSION_TABLES[back], version).to_json()
    return texts


def amend(connection: DuckDBPyConnection, name: str, old: str, new: str) -> None:
    if manifest_text(connection, name) == old:
        connection.execute(f"UPDATE {name}_meta SET manifest = {literal(new)} WHERE slot = '{slot(0)}'")


def _create_table(
    connection: DuckDBPyConnection, name: str, suffix: str, version: Version[DuckDBSource]
) -> Manifest[DuckDBSource]:
    """Store a version's rows. Return its manifest, with `cut` naming the columns that have a list in pieces."""
    source = version.manifest.source
    table = f"{name}_{suffix}"
    nodes = _numbered(version.nodes, typed=bool(version.manifest.types))
    pieces = {
        column: found
        for column in (*UNBOUNDED, *OF_ROWS)
        if column in nodes.column_names and len(found := overflow(nodes, column))
    }
    key = f"CAST(node AS {source.key_type})"
    replaced = [f"{keys.compared(key, source) if source.collation else key} AS node"]
    replaced += [f"{head(column)} AS {column}" for column in pieces]
    piece = ", NULL::INTEGER AS piece" if pieces.keys() & OF_ROWS else ""
    with registered(connection, nodes) as rows:
        connection.execute(f"CREATE TABLE {table} AS SELECT * REPLACE ({', '.join(replaced)}){piece} FROM {rows}")
    for more in pieces.values():
        with registered(connection, more) as rows:
            connection.execute(f"INSERT INTO {table} BY NAME FROM {rows}")
    connection.execute(f"ALTER TABLE {table} ALTER type SET DEFAULT {literal(MARK + name)}")
    return replace(version.manifest, cut=list(pieces))


def _numbered(nodes: "pa.Table", typed: bool) -> "pa.Table":
    """The rows with their `id`, and marked where a key belongs to nodes of several types."""
    import numpy as np
    import pyarrow as pa

    key = nodes["node"].combine_chunks().dictionary_encode().indices.to_numpy() if typed else np.arange(len(nodes))
    nodes = nodes.append_column("ambiguous", pa.array(np.bincount(key)[key] > 1))
    return nodes.add_column(0, "id", pa.array(np.arange(len(nodes), dtype=np.int32)))


@contextmanager
def _keeping_indexes(connection: DuckDBPyConnection, name: str) -> Iterator[None]:
    """Move the user's indexes on our tables to the tables that take their place."""
    versions = ", ".join(f"'{name}_{suffix}'" for suffix in VERSION_TABLES)
    found = connection.execute(
        "SELECT index_name, table_name, sql FROM duckdb_indexes() WHERE database_name = current_database() "
        f"AND schema_name = current_schema() AND table_name IN ({versions})"
    ).fetchall()
    for index, _, _ in found:
        connection.execute(f"DROP INDEX {quote(index)}")
    yield
    tables = {entry.name for entry in owned(connection, name)}
    for index, table, statement in found:
        try:
            if table in tables:
                connection.execute(statement)
        except duckdb.Error as error:
            raise InputError(
                f"Your index {index!r} on {table} does not fit the new version: {str(error).splitlines()[0]} "
                "Nothing was written. Drop the index, and run this again."
            ) from error


def remove(connection: DuckDBPyConnection, objects: list[Entry]) -> None:
    """Those that others depend on go last."""
    for entry in sorted(objects, key=lambda entry: (entry.kind == "TABLE", " " in entry.name)):
        connection.execute(f"DROP {entry.kind} {entry.sql}")
