"""The one type that a graph's keys meet in, and how they get there without two of them becoming one."""

import re
import uuid

from duckdb import DuckDBPyConnection

from gdbembed.runtime.errors import InputError, listing
from gdbembed_duckdb.catalog import INTEGERS, failure, literal, quote
from gdbembed_duckdb.source import DuckDBSource

WIDE_INTEGERS = {"HUGEINT", "UHUGEINT", "UBIGINT"}
FLOATS = {"FLOAT", "DOUBLE"}


def is_number(kind: str) -> bool:
    return kind in INTEGERS | WIDE_INTEGERS | FLOATS or kind.startswith("DECIMAL")


def common_type(connection: DuckDBPyConnection, kinds: list[str]) -> str:
    if len(set(kinds)) == 1 and not kinds[0].startswith("ENUM"):
        return kinds[0]
    if not all(map(is_number, kinds)):
        return "VARCHAR"
    return connection.execute(f"SELECT typeof(coalesce({', '.join(f'NULL::{k}' for k in kinds)}))").fetchall()[0][0]


def common_collation(connection: DuckDBPyConnection, selects: list[str]) -> str | None:
    """That of the columns which these queries give. Only a table's definition shows one, so an empty table is made."""
    probe = f"gdbembed_{uuid.uuid4().hex}"
    found = set()
    for select in selects:
        connection.execute(f"CREATE TEMP TABLE {probe} AS SELECT key FROM ({select}) given(key) LIMIT 0")
        (definition,) = connection.execute(f"SELECT sql FROM duckdb_tables() WHERE table_name = '{probe}'").fetchall()[
            0
        ]
        connection.execute(f"DROP TABLE temp.{probe}")
        found |= set(re.findall(r"collate ([\w.]+)", definition.lower().replace('"', ""))) - {"binary", "c", "posix"}
    if len(found) > 1:
        raise InputError(
            f"The keys have the collations {listing(sorted(found))}, which DuckDB cannot compare. Use one."
        )
    return found.pop() if found else None


def compared(value: str, source: DuckDBSource) -> str:
    """A key with its collation spelt out, so that the setting `default_collation` does not decide."""
    if source.key_type != "VARCHAR":
        return value
    return f"({value}) COLLATE {'.'.join(map(quote, (source.collation or 'binary').split('.')))}"


def plain(value: str, source: DuckDBSource) -> str:
    """A key for a result, which the user can compare with a column of any collation if the keys have none."""
    return f"decode(encode({value}))" if source.key_type == "VARCHAR" and not source.collation else value


def from_column(column: str, source: DuckDBSource) -> str:
    """A column's values as keys. One that the keys' type cannot hold is an error, and NaN is no key."""
    kind = source.key_type
    value = quote(column)
    key = f"CAST({value} AS {kind})"
    if kind == "VARCHAR":
        return compared(key, source)
    whole = f"typeof({value}) = {literal(kind)} OR cast_to_type({key}, {value}) IS NOT DISTINCT FROM {value}"
    lost = failure(
        "The key ",
        value,
        f" in {column!r} does not fit {kind}, the type of the other keys. Give the columns one type, and refresh.",
    )
    key = f"CASE WHEN {whole} THEN {key} ELSE {lost} END"
    return f"nullif({key}, 'nan') + 0" if kind in FLOATS else key  # adding zero turns −0 into 0


def from_argument(argument: str, source: DuckDBSource) -> str:
    """An argument as a key, or NULL if it can be none. 7.5 is not rounded to a key, nor 2^53 + 1 to 2^53."""
    kind = source.key_type
    key = f"try_cast({argument} AS {kind})"
    number = f"try_cast({argument} AS DOUBLE)"
    if kind in FLOATS:
        exact = f"try_cast({argument} AS HUGEINT) IS NOT DISTINCT FROM try_cast({key} AS HUGEINT)"
        return f"CASE WHEN {number} % 1 <> 0 OR {exact} THEN {key} END"
    return (
        f"CASE WHEN {number} = try_cast({key}::VARCHAR AS DOUBLE) THEN {key} END"
        if is_number(kind)
        else compared(key, source)
    )


def carried(key: str, source: DuckDBSource) -> str:
    """A key as it travels: int64 or text. Every key type converts to that and back without loss."""
    if source.key_type == "TIMESTAMP WITH TIME ZONE":  # as text it would follow the session's time zone
        return f"make_timestamp(epoch_us({key}))::VARCHAR || '+00'"
    if source.collation:
        return f"decode(encode({key}))"
    return f"{key}::{'BIGINT' if source.key_type in INTEGERS else 'VARCHAR'}"
