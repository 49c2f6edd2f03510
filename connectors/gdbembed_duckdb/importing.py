"""An edge list into a table of DuckDB."""

from typing import TYPE_CHECKING

from duckdb import DuckDBPyConnection

from gdbembed.graph.io.columns import original_names
from gdbembed.runtime.errors import ExistsError, InputError, listing
from gdbembed_duckdb.catalog import IMPORTED, INTEGERS, ORIGINALLY, Entry, columns, entries, literal, quote
from gdbembed_duckdb.storing import registered

if TYPE_CHECKING:
    import pyarrow as pa


def load_edges(connection: DuckDBPyConnection, edges: "pa.Table", into: str, mode: str) -> None:
    there = next((entry for entry in entries(connection) if entry.here and entry.name.lower() == into.lower()), None)
    if there and (there.owner or there.kind != "TABLE"):
        raise InputError(f"{into!r} is a view or a part of an embedding. Choose another table with --edges.")
    if there and mode == "create":
        raise ExistsError(f"The table {into!r} exists already. Give --append or --replace, or another with --edges.")
    if there and mode == "replace":
        there = _empty(connection, there)
    with registered(connection, edges) as rows:
        if there:
            _append(connection, there, rows)
            return
        connection.execute(f"CREATE TABLE {quote(into)} AS SELECT src, dst FROM {rows}")
    connection.execute(f"COMMENT ON TABLE {quote(into)} IS {literal(IMPORTED)}")
    for end, name in zip(("src", "dst"), original_names(edges)):
        if name != end:
            connection.execute(f"COMMENT ON COLUMN {quote(into)}.{end} IS {literal(ORIGINALLY + name)}")


def _empty(connection: DuckDBPyConnection, table: Entry) -> Entry | None:
    """Drop a table that is all ours. Of any other only the rows go, and its types, constraints and indexes stay."""
    if others := [column for column in columns(connection, table.sql) if column.lower() not in ("src", "dst")]:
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


def _append(connection: DuckDBPyConnection, table: Entry, rows: str) -> None:
    present = {column.lower(): kind for column, kind in columns(connection, table.sql).items()}
    if not {"src", "dst"} <= present.keys():
        raise InputError(f"The rows need columns src and dst, and {table.label!r} has {listing(present)}.")
    for end in ("src", "dst"):
        changed = f"try_cast({end} AS {present[end]})::VARCHAR IS DISTINCT FROM {end}::VARCHAR"
        if found := connection.execute(f"SELECT {end} FROM {rows} WHERE {changed} LIMIT 1").fetchall():
            what = "integers" if present[end] in INTEGERS else present[end]
            raise InputError(
                f"{table.label!r} holds {what}, which would change the key {found[0][0]!r}. Nothing was added."
            )
    connection.execute(f"INSERT INTO {table.sql} (src, dst) SELECT src, dst FROM {rows}")
