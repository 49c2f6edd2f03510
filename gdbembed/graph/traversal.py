"""Walks over a whole graph: components, depth-first intervals and breadth-first forests."""

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.runtime.jit import compiled
from gdbembed.runtime.random import below


def components(graph: Graph) -> np.ndarray:
    """Each node's strongly connected component."""
    from scipy.sparse.csgraph import connected_components

    return connected_components(graph.adjacency(np.float64), connection="strong")[1]


def condense(graph: Graph) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's component, and the acyclic graph of the components as `indptr` and `indices`."""
    from scipy.sparse import csr_array

    component = components(graph)
    src = np.repeat(component, graph.out_degree)
    dst = component[graph.indices]
    between = src != dst
    matrix = csr_array((between[between], (src[between], dst[between])), (component.max() + 1,) * 2)
    return component, matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)


@compiled
def topological_order(indptr: np.ndarray, indices: np.ndarray, seed: int) -> np.ndarray:
    """The nodes of an acyclic graph in a random order in which every edge runs forward."""
    waiting = np.zeros(len(indptr) - 1, np.int64)
    for child in indices:
        waiting[child] += 1
    order = np.zeros(len(waiting), np.int64)
    size = 0
    for node in range(len(order)):
        order[size] = node
        size += waiting[node] == 0
    for done in range(len(order)):
        pick = done + below(seed, done, size - done)
        node = order[pick]
        order[pick] = order[done]
        order[done] = node
        for child in indices[indptr[node] : indptr[node + 1]]:
            waiting[child] -= 1
            if waiting[child] == 0:
                order[size] = child
                size += 1
    return order


@compiled
def intervals(indptr: np.ndarray, indices: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """For an acyclic graph, an interval for each node that contains those of all the nodes that it reaches.

    Each node goes under its last parent in a random topological order, which is never a parent by a shortcut. The
    nodes of that forest take places in post-order, and each interval then grows to cover all its node's children.
    """
    order = topological_order(indptr, indices, seed)
    count = len(order)
    parent, size = np.full(count, count), np.ones(count + 1, np.int32)  # the last is a root above all
    for node in order:
        for child in indices[indptr[node] : indptr[node + 1]]:
            parent[child] = node
    for node in order[::-1]:
        size[parent[node]] += size[node]
    low = np.zeros(count, np.int32)
    free = np.zeros(count + 1, np.int32)
    for node in order:
        low[node] = free[parent[node]]
        free[node] = low[node]
        free[parent[node]] += size[node]
    high = low + size[:count] - np.int32(1)
    for node in order[::-1]:
        for child in indices[indptr[node] : indptr[node + 1]]:
            low[node] = min(low[node], low[child])
            high[node] = max(high[node], high[child])
    return low, high


def forest(graph: Graph) -> np.ndarray:
    """A breadth-first spanning forest. The rows: each node's depth, its place, and the span of its children's places."""
    return _forest(graph.indptr, graph.indices, np.argsort(graph.in_degree, kind="stable"))


@compiled
def _forest(indptr: np.ndarray, indices: np.ndarray, roots: np.ndarray) -> np.ndarray:
    count = len(indptr) - 1
    found = np.full((4, count), -1, np.int32)
    queue = np.empty(count, np.int32)
    size = 0
    head = 0
    for root in roots:
        if found[0, root] < 0:
            found[0, root], found[1, root], queue[size] = 0, size, root
            size += 1
        while head < size:
            node = queue[head]
            found[2, node] = size
            for child in indices[indptr[node] : indptr[node + 1]]:
                if found[0, child] < 0:
                    found[0, child], found[1, child], queue[size] = found[0, node] + 1, size, child
                    size += 1
            found[3, node] = size
            head += 1
    return found
