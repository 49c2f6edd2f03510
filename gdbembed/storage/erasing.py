"""A stored version without the nodes that have left the graph."""

from dataclasses import replace

from gdbembed.graph.graph import Graph
from gdbembed.graph.source import Source
from gdbembed.storage.codec import from_version, node_table
from gdbembed.storage.manifest import Version


def without_departed[S: Source](version: Version[S], now: Graph) -> Version[S] | None:
    """The same object if no node has left, and None if all have."""
    embedding = from_version(version)
    stays = now.with_cold().nodes.numbers_of(embedding.graph.nodes) >= 0
    if stays.all() or not stays.any():
        return version if stays.all() else None
    rest = embedding.with_nodes(embedding.graph.nodes.take(stays))
    # The model still holds what it learned from those nodes, so the next refresh must find the graph changed.
    graph = replace(version.manifest.graph, nodes=rest.graph.num_nodes, edges=rest.graph.num_edges, fingerprint=None)
    source = replace(version.manifest.source, checksum=None)
    return Version(replace(version.manifest, graph=graph, source=source), node_table(rest))
