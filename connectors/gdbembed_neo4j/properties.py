"""What goes onto the user's nodes, by the suffix of each property's name."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gdbembed import models
from gdbembed.node_columns import BESIDE_SUGGESTED, RELATION_HUBS
from gdbembed.runtime.lists import pack, pack_rows, unpack
from gdbembed.storage.manifest import Version
from gdbembed.storage.printing import StoredFormulas
from gdbembed_neo4j.names import ID_LISTS, MARKER, OWN_TYPE
from gdbembed_neo4j.source import Neo4jSource

PLAIN: tuple[str, ...] = ("component", "hubs_out", "hubs_in", *RELATION_HUBS, *BESIDE_SUGGESTED, "confidence_in")
PLAIN += ("vector", "degrees", "oddness", "companion_label", "companion_weight")
# These are stored as numbers, and written as keys.
NODE_LISTS = {
    "suggested": "suggestions",
    "suggested_in": "suggestions_in",
    "companions": "companions",
    "back": "back_edges",
}


def reserved_suffixes() -> set[str]:
    """Those that any embedding may write."""
    fields = {field.name for name in models.NAMES for field in models.create(name).fields()}
    return fields | {*PLAIN, *NODE_LISTS.values(), *(f"{suffix}_types" for suffix in NODE_LISTS.values())}


def node_properties(stored: StoredFormulas[Neo4jSource], version: Version[Neo4jSource], ids: np.ndarray) -> pa.Table:
    """`ids` has the id of each row's node today, or −1."""
    nodes = version.nodes
    shape = len(nodes), stored.model.width
    columns = {name: nodes[name] for name in (*stored.fields, *PLAIN) if name in nodes.column_names}
    columns |= {name: pack_rows(np.full(shape, value), np.uint8) for name, value in stored.model.fillers().items()}
    for name in NODE_LISTS.keys() & nodes.column_names:
        suffix = NODE_LISTS[name]
        starts, numbers = unpack(nodes[name].combine_chunks())
        items = {suffix: nodes["node"], ID_LISTS[suffix]: pa.chunked_array([ids])}
        items |= {f"{suffix}_types": nodes["type"]} if version.manifest.types else {}
        for target, values in items.items():
            columns[target] = pc.if_else(np.diff(starts) > 0, pack(starts, values.take(numbers).combine_chunks()), None)
    if "reason_via" in columns:  # as ids, which a query checks by following the path
        starts, numbers = unpack(nodes["reason_via"].combine_chunks())
        columns["reason_via"] = pack(starts, np.append(ids, -1)[numbers])
    columns |= {OWN_TYPE: nodes["type"]} if version.manifest.types else {}
    return pa.table({MARKER: np.arange(len(nodes)), **columns}).combine_chunks()


def is_float_vector(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_fixed_size_list(column.type) and pa.types.is_float32(column.type.value_type))
