"""Which columns hold the times and the weights of the edges."""

import time

from duckdb import DuckDBPyConnection

from gdbembed.graph.io.columns import name_ignored, sole_time
from gdbembed.graph.source import GraphOptions
from gdbembed.runtime.errors import InputError
from gdbembed.runtime.progress import log
from gdbembed_duckdb.catalog import IMPORTED_COLUMNS, Entry, column_comments, find_column, quote


def value_columns(
    connection: DuckDBPyConnection,
    options: GraphOptions,
    table: Entry | None,
    edges_sql: str,
    present: dict[str, str],
    is_stored: bool,
) -> GraphOptions:
    """`time` and `weight`, from options that have their ends and `rel_column` settled. False asks for none."""
    taken = [options.get(option) for option in ("src", "dst", "rel_column")]
    comments = column_comments(connection, table) if table else {}
    found: GraphOptions = {}
    for name in ("time", "weight"):
        if options.get(name):
            found[name] = find_column(present, options[name], repr(table.label) if table else "the query's result")
            if found[name] in taken:
                raise InputError(f"--{name} names {found[name]!r}, which is in use for something else.")
            taken.append(found[name])
        elif name not in options and comments.get(name) == IMPORTED_COLUMNS[name]:
            log.info(f"Reading the imported {name} of each edge")
            found[name] = name
    if "time" not in options | found:
        dates = [column for column, kind in present.items() if _is_dated(kind) and column not in taken]
        found["time"] = sole_time(dates, lambda column: _spread(connection, edges_sql, column))
    if not table and not is_stored:
        name_ignored([column for column in present if column not in (*taken, found.get("time"))])
    return {name: found.get(name) for name in ("time", "weight")}


def _is_dated(kind: str) -> bool:
    return kind.startswith(("DATE", "TIMESTAMP")) and not kind.endswith("]")


def _spread(connection: DuckDBPyConnection, edges_sql: str, column: str) -> tuple[int, float]:
    """See `sole_time`."""
    past = f"CASE WHEN epoch({quote(column)}) < {time.time() + 86_400} THEN {quote(column)} END"
    counts = f"SELECT approx_count_distinct({past}), count({past}) / greatest(count(*), 1) FROM {edges_sql}"
    distinct, share = connection.execute(counts).fetchall()[0]
    return distinct, share
