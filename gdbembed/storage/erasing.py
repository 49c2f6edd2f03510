"""A stored version without the nodes that have left the graph."""

from typing import Any

import pyarrow as pa

from gdbembed.embedding import Embedding, graph_columns
from gdbembed.graph.graph import Graph
from gdbembed.storage.database import Version


def without_departed(version: Version, now: Graph) -> Version:
    """The same object if no node has left."""
    embedding = Embedding.from_version(version)
    stays = now.compact().nodes.numbers_of(embedding.graph.nodes) >= 0
    if stays.all():
        return version
    rest = embedding.with_nodes(embedding.graph.nodes.take(stays))
    # The model still holds what it learned from those nodes, so the next refresh must find the graph changed.
    changes: dict[str, Any] = {
        "graph": version.manifest["graph"]
        | {"nodes": rest.graph.num_nodes, "edges": rest.graph.num_edges, "fingerprint": None},
        "source": version.manifest["source"] | {"checksum": None},
    }
    return Version(version.manifest | changes, pa.table(graph_columns(rest.graph) | rest._arrays() | rest.columns))
