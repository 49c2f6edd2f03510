"""What the graph tells a model before training: a position and a height for each node."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import sample_edges
from gdbembed.graph.triples import Relations
from gdbembed.runtime.jit import at, compiled, copy, cores, fetch_row, parallel, prefetch
from gdbembed.runtime.spill import aligned

ROUNDS = 24  # of averaging over neighbours: enough for communities to gather, and too few for all points to meet
STAY = 0.1  # the share of its own point that a node keeps in a round, without which two-sided graphs oscillate
LAST_STAY = 0.5  # in the last round. It cancels what oscillation is left, which would put neighbours opposite
LEAF_WEIGHT = 0.1  # see `_weights`. With less, sparse graphs begin in too few directions
WHITENING = 0.7  # 1 would give every direction the same variance, and blow up those that hold only noise
# To unroll a graph, the rounds are multiplied by MORE for as long as the edges' length falls to SHORTER of it, and their
# crowding does not grow to CROWDED times. It grows where whole communities collapse.
MORE, SHORTER, CROWDED = 4, 0.7, 1.5
MOST_ROUNDS, MOST_WORK = 7000, 4 * 10**9  # the second is of rounds times edges times the width: a few seconds
MIRRORED = 4  # one dimension in so many. With half of them, too little of the smooth init is left
MEASURED = 20_000  # edges and other pairs, for their length and crowding
AHEAD = 24  # edges by which memory is fetched before it is needed
PARALLEL_FROM = 50_000  # edges, below which threads cost more than they save


@dataclass(frozen=True)
class InitContext:
    """A graph whose edges run from container to contained, and what training is for: predict, reconstruct or reach.

    A model initialises a block of nodes at a time. `position`, `height` and the degrees are those of the block, `rows`.
    """

    graph: Graph
    width: int
    goal: str = "predict"
    seed: int = 0
    threads: int | None = None
    one_way: float = 0.0  # from 0 to 1: how sure it is that an edge's reverse is no edge
    closed: bool = False  # paths are to be embedded, or nearly every path is an edge already
    kind: str = "auto"  # as in `Settings.init`
    unrolls: bool = False  # average for as long as neighbours come much closer
    mapped: bool = False  # keep what has a row for every node in files
    rows: slice = field(default_factory=lambda: slice(None))
    cache: dict[Any, Any] = field(default_factory=dict)  # shared by all blocks; see `once`

    def block(self, rows: slice) -> "InitContext":
        return replace(self, rows=rows)

    @property
    def random(self) -> np.random.Generator:
        return _generator(self)

    def matrix(self) -> np.ndarray:
        return aligned(self.graph.num_nodes, self.width, mapped=self.mapped)

    @property
    def position(self) -> np.ndarray:
        """Unit rows, alike for nodes that are near in the graph."""
        return _positions(self)[self.rows]

    @property
    def edge_length(self) -> float:
        """The mean distance between the `position` of two neighbours."""
        return _edge_length(self)

    @property
    def position_of_targets(self) -> np.ndarray:
        """Unit rows that point to where each node's targets are. In many graphs that is not where the node is."""
        return self.position[:, ::-1] if self.kind == "random" else _positions_of_targets(self)[self.rows]

    @property
    def height(self) -> np.ndarray:
        """A level for each node, about 1 above its members', as a column. It is flat unless edges run one way."""
        return _heights(self)[self.rows]

    @property
    def mirrors(self) -> np.ndarray:
        """A row of ones for each relation, with some −1 if most of its edges run both ways.

        Such a relation would otherwise rank each node first for itself, and gradients seldom turn a scale round.
        """
        is_symmetric = Relations(self.graph).reciprocity > 0.5
        return np.where(is_symmetric[:, None] & (np.arange(self.width) % MIRRORED == MIRRORED - 1), -1, 1)

    @property
    def out_degree(self) -> np.ndarray:
        return self.graph.indptr[1:][self.rows] - self.graph.indptr[:-1][self.rows]

    @property
    def in_degree(self) -> np.ndarray:
        return self.graph.in_degree[self.rows]


def once[Result](function: Callable[[InitContext], Result]) -> Callable[[InitContext], Result]:
    """For what concerns the whole graph: every block gets the same result."""

    @wraps(function)
    def cached(context: InitContext) -> Result:
        if function not in context.cache:
            context.cache[function] = function(context)
        return cast(Result, context.cache[function])

    return cached


@once
def _generator(context: InitContext) -> np.random.Generator:
    return np.random.default_rng([context.seed, 2])


@once
def _heights(context: InitContext) -> np.ndarray:
    graph = context.graph
    height = np.zeros(context.graph.num_nodes, np.float32)
    if context.one_way and context.kind != "random":
        surplus = graph.out_degree - graph.in_degree
        degree = np.maximum(graph.out_degree + graph.in_degree, 1)
        for _ in range(ROUNDS):
            height += (1 - STAY) * ((_sum_around(graph.indptr, graph.indices, height) + surplus) / degree - height)
    return min(context.one_way, 1) * (height - np.median(height))[:, None]


@once
def _positions(context: InitContext) -> np.ndarray:
    """Long paths need many rounds to unroll. Without those they cross themselves, which only reconstruction minds."""
    graph = context.graph.undirected()
    if context.kind == "random":
        return _smoothed(context, graph, 0)
    rounds = min(ROUNDS, graph.num_nodes // 8)  # a graph with hardly more nodes than dimensions would collapse
    points = _smoothed(context, graph, rounds)
    most = min(MOST_ROUNDS, MOST_WORK // (len(graph.indices) * context.width + 1)) if context.unrolls else 0
    while ROUNDS < (rounds := MORE * rounds) <= most:
        further = _smoothed(context, graph, rounds)
        before, after = _fit(graph, points), _fit(graph, further)
        if after.length > SHORTER * before.length or after.crowding > CROWDED * before.crowding:
            break
        points = further
    return points


@once
def _edge_length(context: InitContext) -> float:
    return _fit(context.graph, _positions(context)).length


class _Fit(NamedTuple):
    length: float  # of an edge, on average
    crowding: float  # the chance that two random nodes are closer than the ends of an edge


def _fit(graph: Graph, points: np.ndarray) -> _Fit:
    random = np.random.default_rng(0)
    samples = sample_edges(graph, MEASURED, random), random.integers(len(points), size=(2, MEASURED))
    edges, others = (np.linalg.norm(points[src] - points[dst], axis=1) for src, dst in samples)
    return _Fit(float(edges.mean()), float(np.searchsorted(np.sort(others), edges).mean() / MEASURED))


def _smoothed(context: InitContext, graph: Graph, rounds: int) -> np.ndarray:
    """Random points are averaged over each node's neighbours, round after round. On a graph with hubs that leaves few
    directions in use, so the weaker ones are then stretched back out.
    """
    old = context.matrix()
    new = context.matrix()
    context.random.standard_normal(dtype=np.float32, out=old)
    pieces = (context.threads or cores()) if len(graph.indices) > PARALLEL_FROM else 1
    cuts = np.searchsorted(
        graph.indptr + np.arange(len(old) + 1), np.linspace(0, len(graph.indices) + len(old), pieces + 1)
    )
    weights = _weights(graph)
    for left in reversed(range(rounds)):
        stay = STAY if left else LAST_STAY
        average = partial(_average, graph.indptr, graph.indices, weights, stay, old, _mean(old), new)
        parallel(average, pairwise(cuts), context.threads)
        old, new = new, old
    old -= _mean(old)
    variances, axes = np.linalg.eigh(_scatter(old))
    stretch = (axes * (variances + 1e-4 * variances.max() + 1e-30) ** (-WHITENING / 2)) @ axes.T
    _stretch(old, stretch.astype(np.float32))
    return old


def _weights(graph: Graph) -> np.ndarray:
    """How much a node counts in its neighbours' averages. A leaf only gives its neighbour's point back, so a node with
    many leaves would never move.
    """
    return np.where(graph.out_degree > 1, 1, LEAF_WEIGHT).astype(np.float32)


@once
def _positions_of_targets(context: InitContext) -> np.ndarray:
    graph, result = context.graph, context.matrix()
    no_centring = np.zeros(context.width, np.float32)
    alike = np.ones(graph.num_nodes, np.float32)
    _average(graph.indptr, graph.indices, alike, STAY, _positions(context), no_centring, result, (0, graph.num_nodes))
    return result


@compiled
def _sum_around(indptr: np.ndarray, indices: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each node, the sum over its targets and its sources."""
    both = np.zeros((len(values), 2), np.float32)  # a node's value and its sum share a cache line
    copy(values, both[:, 0])
    for node in range(len(values)):
        total = np.float32(0)
        for edge in range(indptr[node], indptr[node + 1]):
            prefetch(at(both, indices[min(edge + AHEAD, len(indices) - 1)]))
            total += both[indices[edge], 0]
            both[indices[edge], 1] += values[node]
        both[node, 1] += total
    return both[:, 1]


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
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    stay: float,
    old: np.ndarray,
    mean: np.ndarray,
    new: np.ndarray,
    span: tuple[int, int],
) -> None:
    width = old.shape[1]
    total = np.empty(width, np.float32)
    for node in range(*span):
        total[:] = 0
        weight = np.float32(1e-9)
        for edge in range(indptr[node], indptr[node + 1]):
            ahead = indices[min(edge + AHEAD, len(indices) - 1)]
            fetch_row(old, ahead)
            prefetch(at(weights, ahead))
            other = indices[edge]
            own = weights[other]
            weight += own
            for i in range(width):
                total[i] += own * old[other, i]
        share = np.float32(1 - stay) / weight
        for i in range(width):
            new[node, i] = share * total[i] + np.float32(stay) * old[node, i] - mean[i]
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
        copy(result, point)
