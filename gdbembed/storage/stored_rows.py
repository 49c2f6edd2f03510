"""A graph's times, weights and counts as columns with a list for each node: an entry for each row that it is the source of."""

import pyarrow as pa

from gdbembed.graph.edge_table import EdgeTable
from gdbembed.graph.graph import Graph
from gdbembed.runtime.lists import pack, unpack

PREFIX = "row_"


def row_columns(graph: Graph) -> dict[str, pa.Array]:
    if not (graph.table and graph.has_strengths):
        return {}
    return {PREFIX + name: pack(graph.table.starts, column) for name, column in graph.table.columns.items()}


def table_of(nodes: pa.Table, relations: tuple[str, ...]) -> EdgeTable:
    stored = (name for name in nodes.column_names if name.startswith(PREFIX))
    parts = {name.removeprefix(PREFIX): unpack(nodes[name].combine_chunks()) for name in stored}
    columns = {name: values for name, (_, values) in parts.items()}
    return EdgeTable(parts["dst"][0], columns, relations if "rel" in parts else ())
