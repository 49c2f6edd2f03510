"""Paths and cycles of a graph that is held in memory. A self-loop is a cycle."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, connected_components, dijkstra

from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import Pairs
from gdbembed.runtime.errors import InputError


def _back_to_root(before: np.ndarray, node: int) -> list[int]:
    """The way from a node to where a search began, given each node's predecessor."""
    path = [node]
    while before[path[-1]] >= 0:
        path.append(int(before[path[-1]]))
    return path


def shortest_path(graph: Graph, src: int, dst: int) -> list[Any] | None:
    """The keys along a shortest path between two node numbers, where −1 is a node that is gone."""
    if min(src, dst) < 0:
        return None
    path = _back_to_root(breadth_first_order(graph.adjacency(np.float64), src)[1], dst)
    return graph.keys.take(path[::-1]).to_pylist() if path[-1] == src else None


def shortest_cycle(graph: Graph, node: int) -> list[int] | None:
    """The numbers along a shortest cycle from a node and back to it."""
    if node in graph.loops:
        return [node, node]
    depth, before = dijkstra(graph.adjacency(np.float64), indices=node, unweighted=True, return_predecessors=True)
    src, dst = graph.sources, graph.indices
    if graph.directed:
        closing = dst == node
    else:  # an edge between two branches of the search closes a cycle through its root
        below = np.flatnonzero((before >= 0) & (before != node))
        tree = coo_array((np.ones(len(below)), (below, before[below])), (graph.num_nodes,) * 2)
        branch = connected_components(tree, directed=False)[1]
        closing = (branch[src] != branch[dst]) & (src != node) & (dst != node)
    src, dst = src[closing], dst[closing]
    lengths = depth[src] + depth[dst]
    if not np.isfinite(lengths).any():
        return None
    return _back_to_root(before, int(src[lengths.argmin()]))[::-1] + _back_to_root(before, int(dst[lengths.argmin()]))


def complete_back_edges(graph: Graph, earlier: Pairs) -> Pairs:
    """Edges without which the graph is acyclic: those of an `earlier` set that still help, and any more that it needs."""
    from gdbembed.graph.feedback_arc_set import back_edges
    from gdbembed.graph.pairs import are_negatives
    from gdbembed.graph.traversal import components

    component = components(graph)
    src, dst = earlier[:, (earlier >= 0).all(axis=0) & (earlier[0] != earlier[1])]
    kept = np.stack([src, dst])[
        :, (component[src] == component[dst]) & ~are_negatives(graph.indptr, graph.indices, src, dst)
    ]
    rest = graph.without(*kept)
    more = back_edges(rest, None) if components(rest).max(initial=-1) + 1 < graph.num_nodes else kept[:, :0]
    return np.hstack([kept, more, np.stack([graph.loops] * 2)])


def summary(graph: Graph, back: Pairs | None, most: int) -> dict[str, Any]:
    """The strongly connected components that hold a cycle, largest first. Members are in the order of their degrees."""
    from gdbembed.graph.traversal import components

    if not graph.directed:
        raise InputError(
            "Cyclic components are a matter of directed graphs. Give a node to list the cycles through it."
        )
    component = components(graph)
    sizes = np.bincount(component)
    of_source = component[graph.sources]
    inner = np.bincount(
        np.append(of_source[of_source == component[graph.indices]], component[graph.loops]), minlength=len(sizes)
    )
    backs = None if back is None else np.bincount(component[back[0]], minlength=len(sizes))
    cyclic = np.flatnonzero(inner)
    degree = graph.in_degree + graph.out_degree
    rows = []
    for found in cyclic[np.argsort(-sizes[cyclic], kind="stable")[:most]]:
        members = np.flatnonzero(component == found)
        counts = {
            "nodes": len(members),
            "edges": int(inner[found]),
            "back_edges": None if backs is None else int(backs[found]),
        }
        rows.append(
            counts | {"members": graph.keys.take(members[np.argsort(-degree[members], kind="stable")]).to_pylist()}
        )
    return {
        "components": len(cyclic),
        "nodes_on_cycles": int(sizes[cyclic].sum()),
        "self_loops": graph.ignored.get("loops") or len(graph.loops),
        "results": rows,
    }
