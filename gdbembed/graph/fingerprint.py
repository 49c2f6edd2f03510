"""A hash that tells whether a graph has changed. Stored versions hold it, so a plain graph's must stay as it is."""

import hashlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gdbembed.graph import csr
from gdbembed.graph.edge_table import EdgeTable
from gdbembed.graph.nodes import Nodes
from gdbembed.runtime import spill


def fingerprint(nodes: Nodes, rows: csr.Rows, directed: bool, table: EdgeTable | None) -> str:
    digest = hashlib.sha256(repr((nodes.types, nodes.starts.tolist(), directed)).encode())
    for form in (_lengths, _text):
        for span in spill.spans(len(nodes)):
            digest.update(form(nodes.keys[span].cast(pa.large_string())))
    for part in rows:
        digest.update(part.data)
    if table:
        digest.update(repr((table.attributes, table.relations)).encode())
        for block in table.blocks():
            if table.attributes == ["rel"]:  # nothing is learned from how often a triple is given
                block = np.stack([block["src"], block["dst"], block["rel"]], axis=1)
            digest.update(block.tobytes())
    return digest.hexdigest()[:32]


def _lengths(keys: pa.Array) -> Any:
    return pc.binary_length(keys).to_numpy()


def _text(keys: pa.Array) -> Any:
    return pc.binary_join(pa.LargeListArray.from_arrays([0, len(keys)], keys), pa.scalar("", keys.type))[0].as_buffer()
