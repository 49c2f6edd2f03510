"""Graph options for DuckDB: checking them, and filling in those that have one sensible reading."""

import os

import duckdb
from duckdb import DuckDBPyConnection

from gdbembed.graph.io.columns import usual_ends
from gdbembed.graph.io.ends import check_ends
from gdbembed.runtime.errors import InputError, listing
from gdbembed.runtime.progress import log
from gdbembed.storage.database import Source
from gdbembed_duckdb import keys
from gdbembed_duckdb.catalog import ORIGINALLY, Entry, columns, entries, find_column, find_table, literal, quote
from gdbembed_duckdb.dependencies import body_of, renamed_columns, trace


def resolve(connection: DuckDBPyConnection, options: Source) -> Source:
    source: Source = {option: _single(option, value) for option, value in options.items() if option != "same_type"}
    source["same_type"] = bool(options.get("same_type"))
    if "query" in source:
        if "edges" in source:
            raise InputError("Give --edges or --query, not both.")
        source["query"] = _with_absolute_paths(connection, _one_select(source["query"]))
        table, relation, where = None, f"(\n{source['query']}\n)", "the query's result"
    else:
        table = find_table(connection, source["edges"]) if "edges" in source else _only_edge_table(connection, source)
        relation, where, source["edges"] = table.sql, repr(table.label), table.label
    present = columns(connection, relation)
    source |= _ends(present, source, where)
    if table and not {"edges", "src", "dst"} <= options.keys():
        log.info(f"Reading edges from {where}: {source['src']} → {source['dst']}")
    if ("src_type" in source) != ("dst_type" in source):
        raise InputError("Give both --src-type and --dst-type, or neither.")
    if source["same_type"] and source.get("src_type") != source.get("dst_type"):
        raise InputError("Give --same-type, or --src-type and --dst-type, not both.")
    if table and not source["same_type"] and not source.keys() & {"src_type", "nodes"}:
        source |= _types_from_foreign_keys(connection, table, source)
    source["relation"] = relation
    kinds = [present[source["src"]], present[source["dst"]]]
    if "nodes" in source:
        kinds.append(_resolve_nodes(connection, source))
    elif source.keys() & {"key", "label"}:
        raise InputError("--key and --label name columns of a node table. Give it with --nodes.")
    source["key_type"] = keys.common_type(connection, kinds)
    if source["key_type"] == "VARCHAR":
        homes = {"src": relation, "dst": relation, "key": source.get("node_relation")}
        selects = [f"SELECT {quote(source[option])} FROM {home}" for option, home in homes.items() if home]
        source["collation"] = keys.common_collation(connection, selects)
    return source


def read_by(source: Source) -> str:
    """A query that reads all that the graph does."""
    return "SELECT 1 FROM " + ", ".join(source[part] for part in ("relation", "node_relation") if part in source)


def check_lasting(connection: DuckDBPyConnection, source: Source) -> None:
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


def check_types(connection: DuckDBPyConnection, source: Source, stored: Source | None) -> None:
    """Ask for types where the ends seem to be different things. A graph that passed is asked again only if its columns
    say so, and a key has since come to be in both.
    """
    if stored and "same_type" not in stored:  # 0.2.0 merged the ends, and what it stored keeps that meaning
        source["same_type"] = "src_type" not in source
    if source["same_type"] or source.keys() & {"src_type", "nodes"}:
        return
    present, src, dst = columns(connection, source["relation"]), str(source["src"]), str(source["dst"])
    names = _original_names(connection, source)
    pairs = f"SELECT {keys.from_column(src, source)} AS src, {keys.from_column(dst, source)} AS dst FROM {source['relation']}"
    tables = [table.name for table in entries(connection)]
    check_ends(
        connection, pairs, (names.get(src, src), names.get(dst, dst)), (present[src], present[dst]), tables, not stored
    )


def _original_names(connection: DuckDBPyConnection, source: Source) -> dict[str, str]:
    """What columns were called before a query or an import renamed them."""
    if "query" in source:
        return renamed_columns(connection, source["query"])
    table = find_table(connection, source["edges"])
    if queries := body_of(table):
        return renamed_columns(connection, queries[0])
    comments = connection.execute(
        "SELECT column_name, comment FROM duckdb_columns() WHERE database_name = current_database() AND schema_name = "
        f"{literal(table.schema)} AND table_name = {literal(table.name)} AND starts_with(comment, {literal(ORIGINALLY)})"
    ).fetchall()
    return {column: comment.removeprefix(ORIGINALLY) for column, comment in comments}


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


def _only_edge_table(connection: DuckDBPyConnection, source: Source) -> Entry:
    tables, fitting = [table for table in entries(connection) if not table.owner], []
    named = {source[end].lower() for end in ("src", "dst") if end in source}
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


def _ends(present: dict[str, str], source: Source, where: str) -> Source:
    ends = dict(zip(("src", "dst"), usual_ends(present) or ()))
    ends |= {end: source[end] for end in ("src", "dst") if end in source}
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


def _types_from_foreign_keys(connection: DuckDBPyConnection, table: Entry, source: Source) -> Source:
    referred = dict(_constraints(connection, table, "FOREIGN KEY"))
    src, dst = referred.get(source["src"]), referred.get(source["dst"])
    if not src or not dst:
        return {}
    if src.lower() == dst.lower():
        return {"same_type": True}
    log.info(f"The foreign keys give the node types: {src} → {dst}")
    return {"src_type": src, "dst_type": dst}


def _resolve_nodes(connection: DuckDBPyConnection, source: Source) -> str:
    """Complete the node table's options in `source`, and return its key's type."""
    table = find_table(connection, source["nodes"])
    present, where = columns(connection, table.sql), repr(table.label)
    if "key" not in source:
        if not (primary := _constraints(connection, table, "PRIMARY KEY")):
            raise InputError(f"Name the key of {where} with --key. Available: {listing(present)}.")
        source["key"] = primary[0][0]
        log.info(f"Nodes are keyed by {source['key']}, the primary key of {where}")
    if "label" not in source and source.get("src_type") != source.get("dst_type"):
        raise InputError(f"With two node types, --label must name the column of {where} that holds each node's type.")
    source |= {option: find_column(present, source[option], where) for option in ("key", "label") if option in source}
    source["node_relation"] = table.sql
    return present[source["key"]]
