"""The columns of the node table: text, features, and names for people."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from duckdb import DuckDBPyConnection

from gdbembed.runtime.errors import InputError, not_found
from gdbembed_duckdb import keys
from gdbembed_duckdb.catalog import columns, literal, quote
from gdbembed_duckdb.reading import node_select
from gdbembed_duckdb.source import DuckDBSource

if TYPE_CHECKING:
    import pyarrow as pa


def find(connection: DuckDBPyConnection, source: DuckDBSource, name: str) -> str:
    if not source.nodes_sql:
        raise InputError(f"{name!r} would be a column of the nodes. Name their table, with --nodes.")
    present = columns(connection, source.nodes_sql)
    for column in present:
        if column.lower() == name.lower():
            return column
    raise not_found("column", name, present, repr(source.nodes))


def read(connection: DuckDBPyConnection, source: DuckDBSource) -> "pa.Table":
    values = [f"{quote(name)}::VARCHAR" for name in source.text] + list(map(quote, source.features))
    rows = node_select(source, [f'{value} AS "{place}"' for place, value in enumerate(values)])
    return connection.sql(f"SELECT * REPLACE ({keys.carried('key', source)} AS key) FROM ({rows})").to_arrow_table()


def names(connection: DuckDBPyConnection, source: DuckDBSource, wanted: Sequence[Any]) -> list[Any]:
    assert source.display
    rows = node_select(source, [f"{quote(source.display)}::VARCHAR AS name"])
    among = f"SELECT {keys.from_argument('t.wanted', source)} FROM unnest({literal(list(wanted))}) t(wanted)"
    return connection.execute(f"SELECT key, type, name FROM ({rows}) WHERE key IN ({among})").fetchall()
