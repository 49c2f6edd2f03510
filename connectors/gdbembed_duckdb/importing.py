"""An edge list into a table of DuckDB."""

from typing import TYPE_CHECKING

from duckdb import DuckDBPyConnection

from gdbembed.graph.io.columns import original_names
from gdbembed.runtime.errors import ExistsError, InputError, listing
from gdbembed_duckdb.catalog import (
    IMPORTED,
    IMPORTED_COLUMNS,
    INTEGERS,
    ORIGINALLY,
    Entry,
    column_comments,
    columns,
    entries,
    literal,
    quote,
)
from gdbembed_duckdb.storing import registered

if TYPE_CHECKING:
    import pyarrow as pa


def load_edges(connection: DuckDBPyConnection, edges: "pa.Table", into: str, mode: str) -> None:
    there = next((entry for entry in entries(connection) if entry.here and entry.name.lower() == into.lower()), None)
    if there and (there.owner or there.kind != "TABLE"):
        raise InputError(f"{into!r} is a view or a part of an embedding. Choose another table with --edges.")
    if there and mode == "create":
        raise ExistsError(f"The table {into!r} exists already. Give --append or --replace, or another with --edges.")
    names = [name for name in ("src", "dst", *IMPORTED_COLUMNS) if name in edges.column_names]
    if there and mode == "replace":
        there = _empty(connection, there, names)
    with registered(connection, edges) as rows:
        if there:
            _append(connection, there, rows, names)
            return
        connection.execute(f"CREATE TABLE {quote(into)} AS SELECT {', '.join(names)} FROM {rows}")
    connection.execute(f"COMMENT ON TABLE {quote(into)} IS {literal(IMPORTED)}")
    for name in names[2:]:
        connection.execute(f"COMMENT ON COLUMN {quote(into)}.{name} IS {literal(IMPORTED_COLUMNS[name])}")
    for end, name in zip(("src", "dst"), original_names(edges)):
        if name != end:
            connection.execute(f"COMMENT ON COLUMN {quote(into)}.{end} IS {literal(ORIGINALLY + name)}")


def _empty(connection: DuckDBPyConnection, table: Entry, names: list[str]) -> Entry | None:
    """Drop a table that is all ours. Of any other only the rows go, and its types, constraints and indexes stay."""
    replaced = [*names, *_imported_columns(connection, table)]
    if others := [column for column in columns(connection, table.sql) if column.lower() not in replaced]:
        raise InputError(
            f"--replace would lose the columns {listing(others)} of {table.label!r}. Choose another table with --edges."
        )
    (indexes,) = connection.execute(
        "SELECT index_count FROM duckdb_tables() WHERE database_name = current_database() "
        f"AND schema_name = current_schema() AND table_name = {literal(table.name)}"
    ).fetchall()[0]
    if table.comment == IMPORTED and not indexes:
        connection.execute(f"DROP TABLE {table.sql}")
        return None
    connection.execute(f"DELETE FROM {table.sql}")
    return table


def _imported_columns(connection: DuckDBPyConnection, table: Entry) -> list[str]:
    comments = column_comments(connection, table)
    return [name for name, comment in IMPORTED_COLUMNS.items() if comments.get(name) == comment]


def _append(connection: DuckDBPyConnection, table: Entry, rows: str, names: list[str]) -> None:
    present = {column.lower(): kind for column, kind in columns(connection, table.sql).items()}
    if not set(names) <= present.keys():
        raise InputError(f"The rows need columns {' and '.join(names)}, and {table.label!r} has {listing(present)}.")
    for name in _imported_columns(connection, table):
        if name not in names:
            what, option = ("relation", "rel-column") if name == "rel" else (name, name)
            raise InputError(
                f"Each edge of {table.label!r} has a {what}. Name the file's column of those, with --{option}."
            )
    given = columns(connection, rows)
    for end in names:
        stored = f"try_cast({end} AS {present[end]})"
        changed = f"{stored}::VARCHAR IS DISTINCT FROM {end}::VARCHAR"
        if end in ("time", "weight"):  # which keep their value, and need not keep their spelling
            changed = f"try_cast({stored} AS {given[end]}) IS DISTINCT FROM {end}"
        if found := connection.execute(f"SELECT {end}::VARCHAR FROM {rows} WHERE {changed} LIMIT 1").fetchall():
            what = "integers" if present[end] in INTEGERS else present[end]
            kind = {"src": "key", "dst": "key", "rel": "name"}.get(end, end)
            raise InputError(
                f"{table.label!r} holds {what}, which would change the {kind} {found[0][0]!r}. Nothing was added."
            )
    connection.execute(f"INSERT INTO {table.sql} BY NAME SELECT {', '.join(names)} FROM {rows}")
