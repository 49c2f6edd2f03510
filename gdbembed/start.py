"""What the graph tells a model before training."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from gdbembed.graph import Graph
from gdbembed.jit import compiled, cores, parallel

ROUNDS = 24
STAY = 0.1  # the share of its own point that a node keeps in a round, without which two-sided graphs oscillate
WHITENING = 0.7


@dataclass
class Seed:
    """A graph whose edges run from container to contained, and what training is for: predict, reconstruct or reach."""

    graph: Graph
    width: int
    goal: str = "predict"
    number: int = 0
    threads: int | None = None
    one_way: float = 0.0  # from 0 to 1: how sure it is that an edge's reverse is no edge
    built: bool = False  # set by a model whose start holds the graph already, so that training only touches it up

    @cached_property
    def random(self) -> np.random.Generator:
        return np.random.default_rng([self.number, 2])

    @cached_property
    def height(self) -> np.ndarray:
        """A level for each node, about 1 above its members', as a column. It is flat unless edges run one way."""
        graph, height = self.graph, np.zeros(self.graph.num_nodes, np.float32)
        if self.one_way:
            edges, surplus = graph.adjacency(np.float32), graph.out_degree - graph.in_degree
            for _ in range(ROUNDS):
                wanted = (edges @ height + height @ edges + surplus) / np.maximum(graph.out_degree + graph.in_degree, 1)
                height += (1 - STAY) * (wanted - height)
        return min(self.one_way, 1) * (height - np.median(height))[:, None]

    @cached_property
    def position(self) -> np.ndarray:
        """Unit rows, alike for nodes that are near in the graph.

        Random points are averaged over each node's neighbours, round after round. On a graph with hubs that leaves
        few directions in use, so the weaker ones are then stretched back out.
        """
        graph = self.graph.undirected()
        old = self.random.standard_normal((graph.num_nodes, self.width), np.float32)
        new = np.empty_like(old)
        pieces = (self.threads or cores()) if len(graph.indices) > 50_000 else 1
        cuts = np.searchsorted(
            graph.indptr + np.arange(len(old) + 1), np.linspace(0, len(graph.indices) + len(old), pieces + 1)
        )
        # A graph with hardly more nodes than dimensions would collapse to a few points.
        for _ in range(min(ROUNDS, graph.num_nodes // 8)):
            arguments = graph.indptr, graph.indices, old, _mean(old), new
            parallel(lambda span, given=arguments: _average(*given, *span), pairwise(cuts), self.threads)  # type: ignore[misc]
            old, new = new, old
        del new
        old -= _mean(old)
        variances, axes = np.linalg.eigh(_scatter(old))
        stretch = (axes * (variances + 1e-4 * variances.max() + 1e-30) ** (-WHITENING / 2)) @ axes.T
        _stretch(old, stretch.astype(np.float32))
        return old


@compiled
def _mean(points: np.ndarray) -> np.ndarray:
    total = np.zeros(points.shape[1])
    for point in points:
        for i in range(len(point)):
            total[i] += point[i]
    return (total / len(points)).astype(np.float32)


@compiled
def _normalise(point: np.ndarray) -> None:
    squares = np.float32(1e-30)
    for value in point:
        squares += value * value
    scale = np.float32(1) / np.sqrt(squares)
    for i in range(len(point)):
        point[i] *= scale


@compiled
def _average(
    indptr: np.ndarray, indices: np.ndarray, old: np.ndarray, mean: np.ndarray, new: np.ndarray, first: int, end: int
) -> None:
    width = old.shape[1]
    total = np.empty(width, np.float32)
    for node in range(first, end):
        total[:] = 0
        for at in range(indptr[node], indptr[node + 1]):
            other = indices[at]
            for i in range(width):
                total[i] += old[other, i]
        share = np.float32((1 - STAY) / max(indptr[node + 1] - indptr[node], 1))
        for i in range(width):
            new[node, i] = share * total[i] + np.float32(STAY) * old[node, i] - mean[i]
        _normalise(new[node])


# These two stand in for BLAS, whose sums may depend on its number of threads.


@compiled
def _scatter(points: np.ndarray) -> np.ndarray:
    total = np.zeros((points.shape[1], points.shape[1]))
    for point in points[:: 1 + len(points) // 20_000]:
        for i in range(len(point)):
            for j in range(len(point)):
                total[i, j] += point[i] * point[j]
    return total


@compiled
def _stretch(points: np.ndarray, matrix: np.ndarray) -> None:
    result = np.empty(points.shape[1], np.float32)
    for point in points:
        result[:] = 0
        for i in range(len(point)):
            for j in range(len(point)):
                result[j] += point[i] * matrix[i, j]
        _normalise(result)
        point[:] = result
