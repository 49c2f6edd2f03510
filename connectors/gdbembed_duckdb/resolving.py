"""Graph options for DuckDB: checking them, and filling in those that have one sensible reading."""

import os

import duckdb
from duckdb import DuckDBPyConnection

from gdbembed.graph.io.columns import usual_ends
from gdbembed.graph.io.ends import check_ends
from gdbembed.graph.source import GraphOptions
from gdbembed.runtime.errors import InputError, listing, not_found
from gdbembed.runtime.progress import log
from gdbembed_duckdb import keys
from gdbembed_duckdb.catalog import (
    IMPORTED_COLUMNS,
    ORIGINALLY,
    Entry,
    column_comments,
    columns,
    entries,
    find_column,
    find_table,
    literal,
    quote,
)
from gdbembed_duckdb.dependencies import body_of, renamed_columns, trace
from gdbembed_duckdb.reading import as_name
from gdbembed_duckdb.source import DuckDBSource
from gdbembed_duckdb.values import value_columns


def resolve(connection: DuckDBPyConnection, options: GraphOptions, is_stored: bool) -> DuckDBSource:
    found: GraphOptions = {
        option: value and _single(option, value)
        for option, value in options.items()
        if option not in ("same_type", "rel")
    }
    found["same_type"] = bool(options.get("same_type"))
    if "query" in found:
        if "edges" in found:
            raise InputError("Give --edges or --query, not both.")
        found["query"] = _with_absolute_paths(connection, _one_select(found["query"]))
        table = None
        edges_sql = f"(\n{found['query']}\n)"
        where = "the query's result"
    else:
        table = find_table(connection, found["edges"]) if "edges" in found else _only_edge_table(connection, found)
        found["edges"] = table.label
        edges_sql = table.sql
        where = repr(table.label)
    present = columns(connection, edges_sql)
    found |= _ends(present, found, where)
    if table and not {"edges", "src", "dst"} <= options.keys():
        log.info(f"Reading edges from {where}: {found['src']} → {found['dst']}")
    if (
        table
        and not is_stored
        and "rel_column" not in found
        and column_comments(connection, table).get("rel") == IMPORTED_COLUMNS["rel"]
    ):
        log.info("The imported column rel names each edge's relation")
        found["rel_column"] = "rel"
    found |= _relations(connection, found, options.get("rel", []), edges_sql, where, is_stored)
    found |= value_columns(connection, found, table, edges_sql, present, is_stored)
    if ("src_type" in found) != ("dst_type" in found):
        raise InputError("Give both --src-type and --dst-type, or neither.")
    if found["same_type"] and found.get("src_type") != found.get("dst_type"):
        raise InputError("Give --same-type, or --src-type and --dst-type, not both.")
    if table and not found["same_type"] and not found.keys() & {"src_type", "nodes"}:
        found |= _types_from_foreign_keys(connection, table, found)

    key_columns = [(edges_sql, found["src"]), (edges_sql, found["dst"])]
    kinds = [present[found["src"]], present[found["dst"]]]
    if "nodes" in found:
        found |= _node_table(connection, found)
        key_columns.append((found["nodes_sql"], found["key"]))
        kinds.append(columns(connection, found["nodes_sql"])[found["key"]])
    elif found.keys() & {"key", "label"}:
        raise InputError("--key and --label name columns of a node table. Give it with --nodes.")
    key_type = keys.common_type(connection, kinds)
    selects = [f"SELECT {quote(column)} FROM {home}" for home, column in key_columns]
    collation = keys.common_collation(connection, selects) if key_type == "VARCHAR" else None
    return DuckDBSource(**found, edges_sql=edges_sql, key_type=key_type, collation=collation)


def read_by(source: DuckDBSource) -> str:
    """A query that reads all that the graph does."""
    return "SELECT 1 FROM " + ", ".join(filter(None, [source.edges_sql, source.nodes_sql]))


def check_lasting(connection: DuckDBPyConnection, source: DuckDBSource) -> None:
    """Refuse a graph that stored queries and a later `refresh` could not read, or that is made of our own results."""
    found = trace(connection, read_by(source))
    if ours := sorted(entry.name for entry in found.entries if entry.owner):
        raise InputError(f"The graph reads {listing(ours)}, a part of an embedding. Copy what you need into a table.")
    about = "SELECT type, path FROM duckdb_databases() WHERE database_name = current_database()"
    kind, path = connection.execute(about).fetchall()[0]
    if kind != "duckdb":
        raise InputError(f"A {kind} catalog cannot hold an embedding. Copy the edges into a DuckDB file.")
    if path and found.passing:  # a database in memory does not outlive them
        raise InputError(
            f"The graph needs {found.passing[0]}, which the next connection will not have. Store the edges in this "
            "database, with CREATE TABLE ... AS."
        )
    if path and found.relative_files:
        raise InputError(
            f"The graph reads the file {found.relative_files[0]!r}, which is found only from this folder. Write its "
            f"path as {os.path.abspath(found.relative_files[0])!r}."
        )


def check_types(connection: DuckDBPyConnection, source: DuckDBSource, is_stored: bool) -> None:
    """Ask for types where the ends seem to be different things. A graph that passed is asked again only if its columns
    say so, and a key has since come to be in both.
    """
    if source.same_type or source.src_type is not None or source.nodes:
        return
    src, dst = source.src, source.dst
    present = columns(connection, source.edges_sql)
    names = _original_names(connection, source)
    pairs = (
        f"SELECT {keys.from_column(src, source)} AS src, {keys.from_column(dst, source)} AS dst FROM {source.edges_sql}"
    )
    tables = [table.name for table in entries(connection)]
    check_ends(
        connection,
        pairs,
        (names.get(src, src), names.get(dst, dst)),
        (present[src], present[dst]),
        tables,
        not is_stored,
    )


def _original_names(connection: DuckDBPyConnection, source: DuckDBSource) -> dict[str, str]:
    """What columns were called before a query or an import renamed them."""
    if source.edges is None:
        return renamed_columns(connection, str(source.query))
    table = find_table(connection, source.edges)
    if queries := body_of(table):
        return renamed_columns(connection, queries[0])
    comments = column_comments(connection, table).items()
    return {column: comment.removeprefix(ORIGINALLY) for column, comment in comments if comment.startswith(ORIGINALLY)}


def _relations(
    connection: DuckDBPyConnection,
    options: GraphOptions,
    kept: str | list[str],
    edges_sql: str,
    where: str,
    is_stored: bool,
) -> GraphOptions:
    """`rel_column` and `rel`. A stored relation may have no edge for a while."""
    names = sorted({str(name) for name in (kept if isinstance(kept, list | tuple) else [kept])})
    if "rel_column" not in options:
        if names:
            raise InputError("In DuckDB, --rel keeps some of the relations in a column. Name that with --rel-column.")
        return {}
    column = find_column(columns(connection, edges_sql), options["rel_column"], where)
    if column in (options["src"], options["dst"]):
        raise InputError(f"--rel-column names {column!r}, which is an end of the edges.")
    if names and not is_stored:
        rows = connection.execute(
            f"SELECT DISTINCT {as_name(quote(column))} AS rel FROM {edges_sql} ORDER BY 1"
        ).fetchall()
        present = [name for (name,) in rows if name is not None]
        if missing := sorted(set(names).difference(present)):
            raise not_found("relation", missing[0], present, where)
    return {"rel_column": column, "rel": names}


def _with_absolute_paths(connection: DuckDBPyConnection, query: str) -> str:
    for path in trace(connection, query).relative_files:
        query = query.replace(literal(path), literal(os.path.abspath(path)))
    return query


def _single(option: str, value: str | list[str] | tuple[str, ...]) -> str:
    if isinstance(value, str):
        return value
    if len(value) > 1:
        raise InputError(f"In DuckDB, --{option} names one column.")
    return value[0]


def _one_select(query: str) -> str:
    statements = duckdb.extract_statements(query)
    if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
        raise InputError("--query must be one SELECT statement that gives the columns src and dst.")
    text = query.encode()
    ends = [at for at, _ in duckdb.tokenize(query) if text[at : at + 1] == b";"]
    return text[: min(ends, default=len(text))].decode().strip()


def _only_edge_table(connection: DuckDBPyConnection, options: GraphOptions) -> Entry:
    tables = [table for table in entries(connection) if not table.owner]
    fitting = []
    named = {options[end].lower() for end in ("src", "dst") if end in options}
    for table in tables:
        try:
            present = columns(connection, table.sql)
        except duckdb.Error:
            continue  # a view of something that is gone
        if named <= {column.lower() for column in present} if named else usual_ends(present):
            fitting.append(table)
    if len(fitting) != 1:
        names = listing(table.label for table in fitting or tables)
        raise InputError(
            f"Say which table holds the edges, with --edges TABLE --src COL --dst COL. Candidates: {names}."
        )
    return fitting[0]


def _ends(present: dict[str, str], options: GraphOptions, where: str) -> GraphOptions:
    ends = dict(zip(("src", "dst"), usual_ends(present) or ()))
    ends |= {end: options[end] for end in ("src", "dst") if end in options}
    ends = {end: find_column(present, column, where) for end, column in ends.items()}
    if len(set(ends.values())) < 2:
        raise InputError(
            f"Name two columns of {where} for the ends, with --src and --dst. Available: {listing(present)}."
        )
    return ends


def _constraints(connection: DuckDBPyConnection, table: Entry, kind: str) -> list[tuple[str, str]]:
    """The constraints of a kind on one column: that column, and the table that it refers to."""
    return connection.execute(
        "SELECT constraint_column_names[1], referenced_table FROM duckdb_constraints() "
        f"WHERE database_name = current_database() AND schema_name = {literal(table.schema)} "
        f"AND table_name = {literal(table.name)} AND constraint_type = '{kind}' AND len(constraint_column_names) = 1"
    ).fetchall()


def _types_from_foreign_keys(connection: DuckDBPyConnection, table: Entry, options: GraphOptions) -> GraphOptions:
    referred = dict(_constraints(connection, table, "FOREIGN KEY"))
    src, dst = referred.get(options["src"]), referred.get(options["dst"])
    if not src or not dst:
        return {}
    if src.lower() == dst.lower():
        return {"same_type": True}
    log.info(f"The foreign keys give the node types: {src} → {dst}")
    return {"src_type": src, "dst_type": dst}


def _node_table(connection: DuckDBPyConnection, options: GraphOptions) -> GraphOptions:
    """Its `key`, its `label` if it has one, and `nodes_sql`."""
    table = find_table(connection, options["nodes"])
    present = columns(connection, table.sql)
    where = repr(table.label)
    named = {option: options[option] for option in ("key", "label") if option in options}
    if "key" not in named:
        if not (primary := _constraints(connection, table, "PRIMARY KEY")):
            raise InputError(f"Name the key of {where} with --key. Available: {listing(present)}.")
        named["key"] = primary[0][0]
        log.info(f"Nodes are keyed by {named['key']}, the primary key of {where}")
    if "label" not in named and options.get("src_type") != options.get("dst_type"):
        raise InputError(f"With two node types, --label must name the column of {where} that holds each node's type.")
    return {option: find_column(present, column, where) for option, column in named.items()} | {"nodes_sql": table.sql}
