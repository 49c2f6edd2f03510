"""What a graph is like: cycles, transitivity and reciprocity."""

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import are_negatives, has_edge, sample_edges
from gdbembed.graph.traversal import components
from gdbembed.runtime.jit import compiled
from gdbembed.runtime.random import below

CLOSED_TWO_STEPS = 0.8  # a closure with a tenth of its edges held out has 0.9
CLOSED_ANY_LENGTH = 0.7  # the same share over all paths, with room for the noise of a small sample
CLOSED_SOURCES = 32  # each costs a search of the graph
RECIPROCITY_SAMPLE = 20_000  # edges, which give that share to within 0.01
TWO_WAY = 0.999  # the share of reciprocal edges in a graph that is stored both ways, allowing for a few strays


def reciprocity(graph: Graph, most: int | None = None) -> float:
    """The share of edges whose reverse is an edge too; of a sample, if `most` is given."""
    pairs = len(graph.indices)
    if not graph.directed or not pairs:
        return float(pairs > 0)
    blocks = [sample_edges(graph, most, np.random.default_rng(0))] if most else graph.blocks()
    absent = sum(
        are_negatives(graph.indptr, graph.indices, dst.astype(np.int64), src.astype(np.int64)).sum()
        for src, dst in blocks
    )
    return float(1 - absent / min(most or pairs, pairs))


def is_two_way(graph: Graph) -> bool:
    """Whether the graph is undirected, or has each edge stored in both directions."""
    return reciprocity(graph, 100) > 0.9 and reciprocity(graph, RECIPROCITY_SAMPLE) >= TWO_WAY


def cyclicity(graph: Graph) -> tuple[float, float]:
    """The shares of edges and of nodes that lie on a directed cycle."""
    if not len(graph.indices):
        return 0.0, 0.0
    component = components(graph)
    edges = sum(np.count_nonzero(component[src] == component[dst]) for src, dst in graph.blocks())
    nodes = np.count_nonzero(np.bincount(component)[component] > 1)
    return float(edges / len(graph.indices)), float(nodes / graph.has_edges.sum())


def transitivity(graph: Graph, sample: int = 2_000_000) -> tuple[float, bool]:
    """The share of paths u → v → w, u ≠ w, with an edge u → w; and whether it is exact or from a uniform sample."""
    total = int(graph.in_degree @ graph.out_degree)
    if exact := total <= 100 * sample:
        closed, paths = _count_paths(graph.indptr, graph.indices)
    else:
        closed, paths = _sample_paths(graph.indptr, graph.indices, total, sample)
    return closed / max(paths, 1), exact


def is_closed(graph: Graph) -> bool:
    """Whether nearly every path of a directed graph is an edge already, however long the path is.

    Paths of two steps are a quick first test, and not enough: a chain of cliques passes it.
    """
    if not graph.directed or transitivity(graph, 20_000)[0] <= CLOSED_TWO_STEPS:
        return False
    from scipy.sparse.csgraph import breadth_first_order

    matrix = graph.adjacency(np.float64)
    sources = sample_edges(graph, CLOSED_SOURCES, np.random.default_rng(0))[0]
    reached = [len(breadth_first_order(matrix, source, return_predecessors=False)) - 1 for source in sources]
    return bool(np.mean(graph.out_degree[sources] / reached) > CLOSED_ANY_LENGTH)


@compiled
def _count_paths(indptr: np.ndarray, indices: np.ndarray) -> tuple[int, int]:
    reached_from = np.full(len(indptr) - 1, -1, np.int32)
    closed = 0
    paths = 0
    for u in range(len(reached_from)):
        for v in indices[indptr[u] : indptr[u + 1]]:
            reached_from[v] = u
        for v in indices[indptr[u] : indptr[u + 1]]:
            for w in indices[indptr[v] : indptr[v + 1]]:
                paths += w != u
                closed += reached_from[w] == u
    return closed, paths


@compiled
def _sample_paths(indptr: np.ndarray, indices: np.ndarray, total: int, sample: int) -> tuple[int, int]:
    closed, paths, edge, u, passed = 0, 0, -1, 0, 0
    for i in range(sample):  # evenly spaced over all paths, with a random last step
        while passed <= (i + 0.5) * total / sample:
            edge += 1
            passed += indptr[indices[edge] + 1] - indptr[indices[edge]]
        while indptr[u + 1] <= edge:
            u += 1
        v = indices[edge]
        w = indices[indptr[v] + below(0, i, indptr[v + 1] - indptr[v])]
        paths += w != u
        closed += has_edge(indptr, indices, u, w)
    return closed, paths
