"""Ways to divide a graph's edges into training, validation and test."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import Pairs, are_absent, edges_where, sample_edges
from gdbembed.runtime.errors import InputError

MOST_HELD_OUT = 40_000  # more would slow validation, and take from training, for no visible gain in precision
FEWEST_HELD_OUT = 20  # edges, and non-edges: a figure from fewer is noise


@dataclass(frozen=True)
class Split:
    """Held-out pairs of an undirected graph are listed in one direction, and `training` lacks both."""

    graph: Graph  # with every edge
    training: Graph
    validation: Pairs  # for early stopping and whatever else is chosen or fitted
    test: Pairs  # for the reported figures alone


class Splitter(ABC):
    @abstractmethod
    def splits(self, graph: Graph) -> Iterator[Split]:
        """Every split that has enough edges to measure on. Both ends of a held-out pair keep an edge in training."""

    def split(self, graph: Graph) -> Split | None:
        """The first split, if there is one."""
        return next(self.splits(graph), None)


@dataclass(frozen=True)
class RandomSplitter(Splitter):
    """Holds out a share of the edges, half for validation and half for test."""

    share: float
    seed: int = 0

    def splits(self, graph: Graph) -> Iterator[Split]:
        count = min(int(self.share * graph.num_edges), MOST_HELD_OUT)
        yield from _halves(graph, sample_edges(graph, count, np.random.default_rng([self.seed, 1])))


@dataclass(frozen=True)
class KFoldSplitter(Splitter):
    """Deals the edges into folds. Each is tested once, while the next one serves for validation."""

    folds: int
    seed: int = 0

    def __post_init__(self) -> None:
        if self.folds < 3:
            raise InputError(f"Training, validation and test need at least 3 folds, not {self.folds}.")

    def splits(self, graph: Graph) -> Iterator[Split]:
        count = min(graph.num_edges, self.folds * MOST_HELD_OUT // 2)
        edges = sample_edges(graph, count, np.random.default_rng([self.seed, 1]))
        folds = np.array_split(edges, self.folds, axis=1)
        for at, test in enumerate(folds):
            yield from GivenSplitter(folds[(at + 1) % self.folds], test).splits(graph)


@dataclass(frozen=True, eq=False)
class GivenSplitter(Splitter):
    """Holds out these edges, but for any without which a node would have none."""

    validation: Pairs
    test: Pairs

    def splits(self, graph: Graph) -> Iterator[Split]:
        held = np.hstack([self.validation, self.test])
        is_test = np.arange(held.shape[1]) >= self.validation.shape[1]
        is_spare = are_spare(graph, held)
        if _is_measurable(graph, held[:, is_spare]):
            training = graph.without(*held[:, is_spare])
            yield Split(graph, training, held[:, is_spare & ~is_test], held[:, is_spare & is_test])


@dataclass(frozen=True)
class TimeSplitter(Splitter):
    """Trains on all but the last `share` of the rows. Their earlier half gives validation, and their later half test.

    A pair is held out if it is new in its period. Rows of the same time are never parted.
    """

    share: float

    def splits(self, graph: Graph) -> Iterator[Split]:
        if not (graph.table and "time" in graph.table.attributes):
            raise InputError("A split by time needs a time for each edge.")
        cutoffs = np.quantile(graph.table.rows["time"], [1 - self.share, 1 - self.share / 2], method="higher")
        training = graph.with_rows(lambda rows: rows["time"] < cutoffs[0]).joining(graph.joined)
        before_test = graph.with_rows(lambda rows: rows["time"] < cutoffs[1])
        validation = _new_pairs(before_test, training, known=training.has_edges)
        test = _new_pairs(graph, before_test, known=training.has_edges)
        if min(validation.size, test.size) and _is_measurable(graph, np.hstack([validation, test])):
            yield Split(graph, training, validation, test)


def are_spare(graph: Graph, pairs: Pairs) -> np.ndarray:
    """Which of these edges can go at once and leave each of their ends an edge."""
    degree = graph.out_degree + (graph.in_degree if graph.directed else 0)
    left = degree - np.bincount(pairs.ravel(), minlength=graph.num_nodes)
    return (left[pairs] > 0).all(axis=0)


def _is_measurable(graph: Graph, held: Pairs) -> bool:
    non_edges = graph.num_pairs - len(graph.indices)
    return bool(min(held.shape[1], non_edges) >= FEWEST_HELD_OUT)


def _halves(graph: Graph, edges: Pairs) -> Iterator[Split]:
    held = edges[:, are_spare(graph, edges)]
    return GivenSplitter(held[:, ::2], held[:, 1::2]).splits(graph)


def _new_pairs(later: Graph, earlier: Graph, known: np.ndarray) -> Pairs:
    """The edges that `later` has gained between known nodes, thinned evenly if they are too many."""

    def is_new(pairs: Pairs) -> np.ndarray:
        once = later.directed | (pairs[0] < pairs[1])
        return once & known[pairs].all(axis=0) & are_absent(earlier, pairs)

    pairs = edges_where(later, is_new)
    return pairs[:, :: 1 + 2 * pairs.shape[1] // (MOST_HELD_OUT + 1)]
