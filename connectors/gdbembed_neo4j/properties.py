"""What goes onto the user's nodes, by the suffix of each property's name."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gdbembed import models
from gdbembed.database import Version
from gdbembed.lists import pack, pack_rows, unpack, unpack_rows
from gdbembed.printing import Stored
from gdbembed_neo4j.names import MARKER

PLAIN = ("component", "hubs_out", "hubs_in", "confidence")
NODE_LISTS = {"suggested": "suggestions", "back": "back_edges"}  # stored as numbers, and written as keys


def reserved_suffixes() -> set[str]:
    """Those that any embedding may write."""
    fields = {field.name for name in models.NAMES for field in models.create(name).fields()}
    return fields | {*PLAIN, *NODE_LISTS.values(), *(f"{suffix}_types" for suffix in NODE_LISTS.values())}


def node_properties(stored: Stored, version: Version) -> pa.Table:
    nodes = version.nodes
    shape = len(nodes), stored.model.width
    columns = {name: nodes[name] for name in (*stored.fields, *PLAIN) if name in nodes.column_names}
    columns |= {name: pack_rows(np.full(shape, value), np.uint8) for name, value in stored.model.fillers().items()}
    for name in NODE_LISTS.keys() & nodes.column_names:
        starts, numbers = unpack(nodes[name].combine_chunks())
        for suffix, column in (("", "node"), ("_types", "type"))[: 1 + bool(version.manifest["types"])]:
            lists = pack(starts, nodes[column].take(numbers).combine_chunks())
            columns[NODE_LISTS[name] + suffix] = pc.if_else(np.diff(starts) > 0, lists, None)
    return pa.table({MARKER: np.arange(len(nodes)), **columns}).combine_chunks()


def to_parameters(table: pa.Table) -> dict[str, Any]:
    """Columns as parameters. The driver sends a NumPy array four times as fast as the same values in lists."""

    def array(column: pa.Array) -> np.ndarray:
        return (
            unpack_rows(column) if pa.types.is_fixed_size_list(column.type) else np.fromiter(column.to_pylist(), object)
        )

    return {name: array(table[name].combine_chunks()) for name in table.column_names}
