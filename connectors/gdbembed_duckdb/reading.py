"""From graph options to SQL, and from that SQL to a graph."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import duckdb
from duckdb import DuckDBPyConnection

from gdbembed.columns import usual_ends
from gdbembed.database import Source, log
from gdbembed.errors import InputError, listing
from gdbembed_duckdb.catalog import INTEGERS, Entry, columns, entries, find_column, find_table, literal, quote

if TYPE_CHECKING:
    import pyarrow as pa

    from gdbembed.graph import Graph

BATCH = 1_000_000


def resolve(connection: DuckDBPyConnection, options: Source) -> Source:
    source = {option: _single(option, value) for option, value in options.items()}
    if "query" in source:
        if "edges" in source:
            raise InputError("Give --edges or --query, not both.")
        source["query"] = _one_select(source["query"])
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
    if table and not source.keys() & {"src_type", "nodes"}:
        source |= _types_from_foreign_keys(connection, table, source)
    kinds = [present[source["src"]], present[source["dst"]]]
    if "nodes" in source:
        kinds.append(_resolve_nodes(connection, source))
    elif source.keys() & {"key", "label"}:
        raise InputError("--key and --label name columns of a node table. Give it with --nodes.")
    return source | {"relation": relation, "key_type": _common_type(connection, kinds)}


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
    if not src or not dst or src.lower() == dst.lower():
        return {}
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


def _common_type(connection: DuckDBPyConnection, kinds: list[str]) -> str:
    if len(set(kinds)) == 1 and not kinds[0].startswith("ENUM"):
        return kinds[0]
    numbers = [
        kind.startswith(("DECIMAL", "DOUBLE", "FLOAT", "HUGEINT", "UBIGINT")) or kind in INTEGERS for kind in kinds
    ]
    if not all(numbers):
        return "VARCHAR"
    return connection.execute(f"SELECT typeof(coalesce({', '.join(f'NULL::{k}' for k in kinds)}))").fetchall()[0][0]


def carrier(source: Source) -> str:
    """The type that keys travel in. Every key type converts to it and back without loss."""
    return "BIGINT" if source["key_type"] in INTEGERS else "VARCHAR"


def edge_select(source: Source) -> str:
    """The user's edges, with their types where the options name those."""
    ends = [f"CAST({quote(source[end])} AS {source['key_type']}) AS {end}" for end in ("src", "dst")]
    types = [f"{literal(source.get(end))}::VARCHAR AS {end}" for end in ("src_type", "dst_type")]
    return f"SELECT {', '.join(ends + types)} FROM {source['relation']}"


def node_select(source: Source) -> str:
    label = quote(source["label"]) if "label" in source else literal(source.get("src_type"))
    return f"SELECT CAST({quote(source['key'])} AS {source['key_type']}) AS key, {label}::VARCHAR AS type FROM {source['node_relation']}"


def live_edges(source: Source) -> str:
    """The edges as they are now, between known nodes, and with the types of their ends."""
    if "nodes" not in source:
        return edge_select(source)
    joins = (
        f"JOIN ({node_select(source)}) {end}_node ON {end}_node.key = e.{end} AND coalesce(e.{end}_type = {end}_node.type, true)"
        for end in ("src", "dst")
    )
    return f"SELECT e.src, e.dst, src_node.type AS src_type, dst_node.type AS dst_type FROM ({edge_select(source)}) e {' '.join(joins)}"


def checksum(connection: DuckDBPyConnection, source: Source) -> str:
    """Equal for the same rows under the same DuckDB, in any order. It is far quicker than reading them."""
    total = "sum(hash(concat_ws(chr(0), src, src_type, dst, dst_type)))"
    return str(connection.execute(f"SELECT count(*), {total} FROM ({live_edges(source)})").fetchall()[0])


def size(connection: DuckDBPyConnection, source: Source) -> tuple[int, int]:
    """Distinct nodes and edges are counted in one share of their hashes, which takes little memory."""
    from gdbembed.builder import check_size

    edge = "hash(xor(s, d))" if source["undirected"] else "hash(xor(s, d >> 1))"
    hashed = f"SELECT hash(src, src_type) AS s, hash(dst, dst_type) AS d FROM ({live_edges(source)})"
    shares = f"SELECT unnest([if(s % 16 = 0, s, NULL), if(d % 16 = 0, d, NULL)]) AS node, if({edge} % 256 = 0, {edge}, NULL) AS edge"
    counts = (
        f"SELECT count(DISTINCT node) * 16, count(DISTINCT edge) * 256, count(*) // 2 FROM ({shares} FROM ({hashed}))"
    )
    nodes, edges, rows = connection.execute(counts).fetchall()[0]
    check_size(rows * (1 + source["undirected"]), "edges")
    return nodes, edges


def read(connection: DuckDBPyConnection, source: Source) -> "Graph":
    from gdbembed.builder import build_graph

    def batches(query: str) -> Iterator["pa.RecordBatch"]:
        yield from connection.sql(query).to_arrow_reader(BATCH)

    kind, nodes = carrier(source), None
    if "nodes" in source:
        type = ", type" if source.keys() & {"label", "src_type"} else ""
        nodes = batches(f"SELECT key::{kind} AS key{type} FROM ({node_select(source)})")
    types = ", src_type, dst_type" if "src_type" in source else ""
    edges = batches(f"SELECT src::{kind} AS src, dst::{kind} AS dst{types} FROM ({edge_select(source)})")
    before = checksum(connection, source)
    return replace(build_graph(edges, nodes, directed=not source["undirected"]), source={"checksum": before})
