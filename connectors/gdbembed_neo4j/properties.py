"""What goes onto the user's nodes, by the suffix of each property's name."""

from typing import Any

import numpy as np
import pyarrow as pa

from gdbembed import models
from gdbembed.database import Version
from gdbembed.lists import pack_rows, unpack_rows
from gdbembed.printing import Stored
from gdbembed_neo4j.names import MARKER


def reserved_suffixes() -> set[str]:
    """Those that any model may write."""
    return {field.name for name in models.NAMES for field in models.create(name).fields()}


def node_properties(stored: Stored, version: Version) -> pa.Table:
    nodes = version.nodes
    shape = len(nodes), stored.model.width
    fillers = {name: pack_rows(np.full(shape, value), np.uint8) for name, value in stored.model.fillers().items()}
    return pa.table(
        {MARKER: np.arange(len(nodes)), **{field: nodes[field] for field in stored.fields}, **fillers}
    ).combine_chunks()


def to_parameters(table: pa.Table) -> dict[str, Any]:
    """Columns as parameters. The driver sends a NumPy array four times as fast as the same numbers in lists."""
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    return {
        name: unpack_rows(c) if pa.types.is_fixed_size_list(c.type) else c.to_pylist() for name, c in columns.items()
    }
