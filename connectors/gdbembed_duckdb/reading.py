"""From graph options to SQL, and from that SQL to a graph."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from duckdb import DuckDBPyConnection

from gdbembed_duckdb import keys
from gdbembed_duckdb.catalog import literal, quote
from gdbembed_duckdb.source import DuckDBSource

if TYPE_CHECKING:
    import pyarrow as pa

    from gdbembed.graph.graph import Graph

BATCH = 1_000_000


def as_name(value: str) -> str:
    """That of a type or a relation."""
    return f'({value}::VARCHAR) COLLATE "binary"'


def _edges_as_spelt(source: DuckDBSource, with_values: bool = True) -> str:
    """With `time` and `weight`, every row. Without them, the rows that are edges."""
    src, dst = (keys.from_column(column, source) for column in (source.src, source.dst))
    src_type, dst_type = (as_name(literal(type)) for type in source.end_types())
    selected = {"src": src, "dst": dst, "src_type": src_type, "dst_type": dst_type}
    selected |= {"rel": as_name(quote(source.rel_column))} if source.rel_column else {}
    selected |= {name: quote(column) for name, column in source.values.items() if with_values}
    rows = f"SELECT {', '.join(f'{value} AS {name}' for name, value in selected.items())} FROM {source.edges_sql}"
    if source.weight and not with_values:
        rows += f" WHERE coalesce(try_cast({quote(source.weight)} AS DOUBLE) > 0, true)"
    return f"SELECT * FROM ({rows}) t WHERE t.rel IN ({', '.join(map(literal, source.rel))})" if source.rel else rows


def _nodes_as_spelt(source: DuckDBSource, more: Sequence[str] = ()) -> str:
    assert source.key
    label = quote(source.label) if source.label else literal(source.src_type)
    selected = f"{keys.from_column(source.key, source)} AS key", f"{as_name(label)} AS type", *more
    return f"SELECT {', '.join(selected)} FROM {source.nodes_sql}"


def spellings(source: DuckDBSource) -> str:
    """Each `key` that the collation tells apart, and the one way in which it is `spelt` from here on."""
    listed = _nodes_as_spelt(source) if source.nodes else None
    ends = " UNION ALL ".join(f"SELECT {end} AS key FROM ({_edges_as_spelt(source)})" for end in ("src", "dst"))
    return f"SELECT key, decode(min(encode(key))) AS spelt FROM ({listed or ends}) GROUP BY key"


def _respelt(select: str, names: tuple[str, ...], source: DuckDBSource) -> str:
    if not source.collation:
        return select
    spelt = [f"{keys.compared(f'coalesce({name}_as.spelt, t.{name})', source)} AS {name}" for name in names]
    joins = [f"LEFT JOIN ({spellings(source)}) {name}_as ON {name}_as.key = t.{name}" for name in names]
    return f"SELECT t.* REPLACE ({', '.join(spelt)}) FROM ({select}) t {' '.join(joins)}"


def edge_select(source: DuckDBSource, with_values: bool = False) -> str:
    """The user's edges, with their types where the options name those."""
    return _respelt(_edges_as_spelt(source, with_values), ("src", "dst"), source)


def node_select(source: DuckDBSource, more: Sequence[str] = ()) -> str:
    """`key` and `type`, and these expressions over the user's table."""
    return _respelt(_nodes_as_spelt(source, more), ("key",), source)


def live_edges(source: DuckDBSource, with_values: bool = False) -> str:
    """The edges as they are now, between known nodes, and with the types of their ends."""
    edges = edge_select(source, with_values)
    if not source.nodes:
        return f"SELECT * FROM ({edges}) WHERE src IS NOT NULL AND dst IS NOT NULL"
    joins = (
        f"JOIN ({node_select(source)}) {end}_node ON {end}_node.key = e.{end} AND coalesce(e.{end}_type = {end}_node.type, true)"
        for end in ("src", "dst")
    )
    types = "src_node.type AS src_type, dst_node.type AS dst_type"
    return f"SELECT e.* REPLACE ({types}) FROM ({edges}) e {' '.join(joins)}"


def checksum(connection: DuckDBPyConnection, source: DuckDBSource) -> str:
    """Equal for the same rows under the same DuckDB, in any order. It is far quicker than reading them."""
    src, dst = (keys.carried(end, source) for end in ("src", "dst"))
    ends = f"concat_ws(chr(0), {src}, src_type, {dst}, dst_type{', rel' if source.rel_column else ''})"
    total = f"sum(hash({', '.join([ends, *source.values])}))"
    rows = live_edges(source, with_values=True)
    return str(connection.execute(f"SELECT count(*), {total} FROM ({rows})").fetchall()[0])


def size(connection: DuckDBPyConnection, source: DuckDBSource) -> tuple[int, int]:
    """Distinct nodes and edges are counted in one share of their hashes, which takes little memory."""
    from gdbembed.graph.numbering import check_size

    edge = "hash(xor(s, d))" if source.undirected else "hash(xor(s, d >> 1))"
    hashed = f"SELECT hash(src, src_type) AS s, hash(dst, dst_type) AS d FROM ({live_edges(source)})"
    shares = f"SELECT unnest([if(s % 16 = 0, s, NULL), if(d % 16 = 0, d, NULL)]) AS node, if({edge} % 256 = 0, {edge}, NULL) AS edge"
    counts = (
        f"SELECT count(DISTINCT node) * 16, count(DISTINCT edge) * 256, count(*) // 2 FROM ({shares} FROM ({hashed}))"
    )
    nodes, edges, rows = connection.execute(counts).fetchall()[0]
    check_size(rows * (1 + source.undirected), "edges")
    return nodes, edges


def read(connection: DuckDBPyConnection, source: DuckDBSource) -> "Graph":
    from gdbembed.graph.graph import Graph
    from gdbembed.graph.numbering import check_relations

    def batches(query: str) -> Iterator["pa.RecordBatch"]:
        yield from connection.sql(query).to_arrow_reader(BATCH)

    key, src, dst = (f"{keys.carried(column, source)} AS {column}" for column in ("key", "src", "dst"))
    nodes = None
    if source.nodes:
        type = ", type" if source.label or source.src_type is not None else ""
        nodes = batches(f"SELECT {key}{type} FROM ({node_select(source)})")
    types = ", src_type, dst_type" if source.src_type is not None else ""
    rel = ", rel" if source.rel_column and not source.merge_relations else ""
    if rel:
        check_relations(connection.execute(f"SELECT count(DISTINCT rel) FROM ({edge_select(source)})").fetchall()[0][0])
    values = "".join(f", {name}" for name in source.values)
    edges = batches(f"SELECT {src}, {dst}{types}{rel}{values} FROM ({edge_select(source, with_values=True)})")
    before = checksum(connection, source)
    graph = Graph.from_batches(edges, nodes, directed=not source.undirected, names=source.values)
    return replace(graph, source=replace(source, checksum=before))
