"""A stored version without the nodes that have left the graph."""

from typing import Any

import numpy as np
import pyarrow as pa

from gdbembed.embedding import Embedding
from gdbembed.graph.graph import Graph
from gdbembed.runtime.lists import pack, unpack
from gdbembed.storage.database import Version

NODE_LISTS = ("targets", "choosing", "measuring", "back", "suggested")  # the columns that hold nodes' numbers


def without_departed(version: Version, now: Graph) -> Version:
    """The same object if no node has left. Hubs are known by rank alone, so the reachability labels stay as they are."""
    keep = now.compact().nodes.numbers_of(Embedding.from_version(version).graph.nodes) >= 0
    if keep.all():
        return version
    number, nodes = (np.cumsum(keep) - 1).astype(np.int32), version.nodes.filter(keep)
    columns = {name: nodes[name].combine_chunks() for name in nodes.column_names}
    for name in columns.keys() & NODE_LISTS:
        starts, targets = unpack(columns[name])
        stays = keep[targets]
        starts = np.append(0, np.cumsum(stays))[starts]
        columns[name] = pack(starts, number[targets[stays]])
        if name == "suggested":
            columns["confidence"] = pack(starts, unpack(columns["confidence"])[1][stays])
    edges = len(columns["targets"].flatten()) // (2 if version.manifest["source"]["undirected"] else 1)
    # The model still holds what it learned from those nodes, so the next refresh must find the graph changed.
    changes: dict[str, Any] = {
        "graph": version.manifest["graph"] | {"nodes": len(nodes), "edges": edges, "fingerprint": None},
        "source": version.manifest["source"] | {"checksum": None},
    }
    return Version(version.manifest | changes, pa.table(columns))
