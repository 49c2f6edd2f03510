"""A few numbers that describe an undirected graph: its degrees, and its edges, triangles and squares by their nodes' degrees.

A cycle counts for the product of 1/degree over its nodes, as it does in the spectrum of the normalised adjacency matrix.
The D directions of a space each add an eigenvalue λ there, so triangles hold about D·λ³ and squares D·λ⁴.
"""

from typing import NamedTuple

import numpy as np

from gdbembed.runtime.jit import compiled

SHAPES = 5  # Legendre polynomials that describe the distribution of degrees
WIDTH = 2.0  # standard deviations of the log degree, over which a node goes from small to large
FEW = 3  # added to each count of edges or cycles, whose logarithm is taken


class Weights(NamedTuple):
    """What a node counts for, in a row for each degree."""

    node: np.ndarray  # 1 if it has an edge; its degree; and the polynomials
    end: np.ndarray  # of an edge, as a small node and as a large one
    corner: np.ndarray  # of a cycle, likewise


class Counts(NamedTuple):
    nodes: np.ndarray  # the sums of `Weights.node`
    edges: np.ndarray  # by the sizes of their two ends
    triangles: np.ndarray  # their corners, by size
    squares: np.ndarray


class Motifs:
    def __init__(self, degree: np.ndarray, most: int) -> None:
        """Sizes are judged against these degrees, in any graph of at most so many nodes."""
        logs = np.log(degree)
        degrees = np.arange(most + 2)
        some = degrees.clip(min=1)
        size = np.tanh((np.log(some) - logs.mean()) / (WIDTH * logs.std() + 0.01))
        node = np.column_stack([np.ones_like(size), degrees, np.polynomial.legendre.legvander(size, SHAPES)[:, 1:]])
        sizes = np.column_stack([1 - size, 1 + size]) / 2
        self.weights = Weights(node * (degrees > 0)[:, None], sizes / np.sqrt(some)[:, None], sizes / some[:, None])
        self.mean_degree = degree.mean()

    def count(self, indptr: np.ndarray, indices: np.ndarray) -> Counts:
        indptr, indices = indptr.astype(np.int64), indices.astype(np.int32)
        node, end, corner = (table[np.diff(indptr)] for table in self.weights)
        return Counts(node.sum(axis=0), *_count(indptr, indices, end, corner))

    def summary(self, counts: Counts) -> np.ndarray:
        """On scales where it varies from graph to graph about normally."""
        linked, *sums = counts.nodes
        few = FEW / self.mean_degree ** np.array([1, 3, 4])
        edges = counts.edges[np.triu_indices(2)] / linked
        logs = [linked, sums[0] / linked], edges + few[0] / linked, counts.triangles + few[1], counts.squares + few[2]
        return np.concatenate([np.log(np.concatenate(logs).clip(min=1e-30)), np.divide(sums[1:], linked)])


@compiled
def _count(indptr: np.ndarray, indices: np.ndarray, end: np.ndarray, corner: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each node's neighbours are in ascending order. Two paths from u to an earlier v make a square, with that diagonal."""
    weight = corner.sum(axis=1)
    edges, triangles, squares = np.zeros((2, 2)), np.zeros(2), np.zeros(2)
    paths, twins = np.zeros(len(weight)), np.zeros(len(weight))
    earlier = np.zeros(len(weight), np.int64)  # how many of a node's neighbours have had their turn
    for u in range(len(weight)):
        around = indices[indptr[u] : indptr[u + 1]]
        for middle in around:
            step = weight[middle]
            for v in indices[indptr[middle] : indptr[middle] + earlier[middle]]:
                twins[v] += paths[v] * step
                paths[v] += step
            earlier[middle] += 1
        for a in range(2):
            for v in around:
                edges[a, 0] += end[u, a] * end[v, 0]
                edges[a, 1] += end[u, a] * end[v, 1]
                triangles[a] += paths[v] * (corner[u, a] * weight[v] + weight[u] * corner[v, a]) / 2
        small = large = 0.0
        for v in range(u):
            small += twins[v] * corner[v, 0]
            large += twins[v] * corner[v, 1]
            paths[v] = twins[v] = 0
        squares[0] += corner[u, 0] * (small + large) + weight[u] * small
        squares[1] += corner[u, 1] * (small + large) + weight[u] * large
    return edges, triangles, squares
