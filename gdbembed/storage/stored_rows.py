"""A graph's times, weights and counts as columns with a list for each node: an entry for each row that it is the source of."""

import numpy as np
import pyarrow as pa

from gdbembed.graph.edge_table import EdgeTable
from gdbembed.graph.graph import Graph
from gdbembed.runtime import spill
from gdbembed.runtime.lists import pack, unpack

PARTS = "dst", "rel", "time", "weight", "count"  # in the order of the table's columns


def row_columns(graph: Graph) -> dict[str, pa.Array]:
    if not (graph.table and graph.has_strengths):
        return {}
    rows = graph.table.rows
    starts = np.append(0, np.cumsum(np.bincount(rows["src"], minlength=graph.num_nodes)))
    present = [part for part in PARTS if part in (rows.dtype.names or ())]
    return {f"row_{part}": pack(starts, spill.copy(rows[part], graph.mapped)) for part in present}


def table_of(nodes: pa.Table, relations: tuple[str, ...]) -> EdgeTable:
    present = [part for part in PARTS if f"row_{part}" in nodes.column_names]
    parts = {part: unpack(nodes[f"row_{part}"].combine_chunks()) for part in present}
    starts = parts["dst"][0]
    rows = np.empty(starts[-1], EdgeTable.layout([part for part in parts if part not in ("dst", "count")]))
    rows["src"] = np.repeat(np.arange(len(nodes)), np.diff(starts))
    for part, (_, values) in parts.items():
        rows[part] = values
    return EdgeTable(rows, relations if "rel" in parts else ())
