"""Ways to divide a graph's edges into training, validation and test."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from gdbembed.graph import csr
from gdbembed.graph.graph import Graph
from gdbembed.graph.nodes import Nodes
from gdbembed.graph.pairs import Pairs, no_pairs, sample_edges
from gdbembed.graph.statistics import is_two_way
from gdbembed.runtime.errors import InputError

MOST_HELD_OUT = 40_000  # more would slow validation, and take from training, for no visible gain in precision
FEWEST_HELD_OUT = 20  # edges, and non-edges: a figure from fewer is noise
SMALL = 5000  # edges; the usual test edges of a smaller graph leave a share uncertain by more than 0.03
CROSS_VALIDATED, MOST_FOLDS = 1200, 10  # folds are added until about so many edges are tested


@dataclass(frozen=True)
class Split:
    """Where every edge runs both ways, a held-out pair is listed in one direction, and `training` lacks both."""

    graph: Graph  # with every edge
    training: Graph
    validation: Pairs  # for early stopping and whatever else is chosen or fitted
    test: Pairs  # for the reported figures alone
    is_period: bool = False  # the held-out edges came later, so a link back is no more given away than any other

    @staticmethod
    def of(graph: Graph, validation: Pairs, test: Pairs) -> "Split":
        return Split(graph, graph.without(*hidden_with(graph, np.hstack([validation, test]))), validation, test)

    @property
    def held_out(self) -> Pairs:
        return np.hstack([self.validation, self.test])


class Splitter(ABC):
    @abstractmethod
    def splits(self, graph: Graph) -> Iterator[Split]:
        """Both ends of a held-out pair keep an edge in training."""

    def split(self, graph: Graph) -> Split | None:
        """The first split, if there is one."""
        return next(self.splits(graph), None)

    def folds(self, graph: Graph, first: Split | None) -> list[Split]:
        """What a graph is measured on, given its `split`."""
        return [first] if first else []


@dataclass(frozen=True)
class RandomSplitter(Splitter):
    """Holds out a share of the edges, half for validation and half for test."""

    share: float
    seed: int = 0

    def splits(self, graph: Graph) -> Iterator[Split]:
        count = min(int(self.share * graph.num_edges), MOST_HELD_OUT)
        held = spare_sample(graph, count, np.random.default_rng([self.seed, 1]))
        yield from GivenSplitter(held[:, ::2], held[:, 1::2]).splits(graph)

    def folds(self, graph: Graph, first: Split | None) -> list[Split]:
        """A small graph is cross-validated: further folds test other edges, and have none for validation."""
        found = super().folds(graph, first)
        if graph.num_edges > SMALL or not self.share:
            return found
        besides = first.held_out if first else no_pairs()
        further = KFoldSplitter(max(round(1 / self.share) - len(found), 2), self.seed, besides).splits(graph)
        wanted = folds_wanted(self.share * graph.num_edges)
        found += islice(further, wanted - len(found))
        return found if found and is_measurable(graph, np.hstack([split.held_out for split in found])) else []


@dataclass(frozen=True, eq=False)
class KFoldSplitter(Splitter):
    """Deals the edges, but for those `besides`, into folds that are each tested once. None serves for validation."""

    count: int
    seed: int = 0
    besides: Pairs = field(default_factory=no_pairs)

    def __post_init__(self) -> None:
        if self.count < 2:
            raise InputError(f"Training and test need at least 2 folds, not {self.count}.")

    def splits(self, graph: Graph) -> Iterator[Split]:
        edges = _sample(graph, self.count * MOST_HELD_OUT // 2, np.random.default_rng([self.seed, 14]))
        taken = hidden_with(graph, self.besides)
        edges = edges[:, ~np.isin(csr.pack(*edges), csr.pack(*taken))]
        for fold in np.array_split(edges, self.count, axis=1):
            if (test := fold[:, are_spare(graph, fold)]).size:
                yield Split.of(graph, no_pairs(), test)


@dataclass(frozen=True, eq=False)
class GivenSplitter(Splitter):
    """Holds out these edges, but for any without which a node would have none."""

    validation: Pairs
    test: Pairs
    nodes: Nodes | None = None  # by which the edges are numbered, if a graph may have only some of those

    def splits(self, graph: Graph) -> Iterator[Split]:
        held = np.hstack([self.validation, self.test])
        is_test = np.arange(held.shape[1]) >= self.validation.shape[1]
        if self.nodes and self.nodes is not graph.nodes:
            held = graph.nodes.numbers_of(self.nodes)[held]
            is_there = (held >= 0).all(axis=0)
            held, is_test = held[:, is_there], is_test[is_there]
        is_spare = are_spare(graph, held)
        if is_measurable(graph, held[:, is_spare]):
            yield Split.of(graph, held[:, is_spare & ~is_test], held[:, is_spare & is_test])


def folds_wanted(held_out: float) -> int:
    """For a small graph, of which each fold holds out so many edges."""
    return int(np.clip(np.ceil(CROSS_VALIDATED / held_out), 2, MOST_FOLDS))


def hidden_with(graph: Graph, pairs: Pairs) -> Pairs:
    """These edges and, where every edge runs both ways, their reverses, which would give them away."""
    return np.hstack([pairs, pairs[::-1]]) if is_two_way(graph) else pairs


def are_spare(graph: Graph, pairs: Pairs) -> np.ndarray:
    """Which of these edges can be hidden at once and leave each of their ends an edge."""
    lost = np.bincount(hidden_with(graph, pairs).ravel(), minlength=graph.num_nodes)
    return ((graph.out_degree + graph.in_degree - lost)[pairs] > 0).all(axis=0)


def spare_sample(graph: Graph, count: int, random: np.random.Generator) -> Pairs:
    """Random edges to hide. With what is hidden with them, they are at most `count` of the graph's edges."""
    edges = _sample(graph, count // 2 if graph.directed and is_two_way(graph) else count, random)
    return edges[:, are_spare(graph, edges)]


def _sample(graph: Graph, count: int, random: np.random.Generator) -> Pairs:
    """Where every edge runs both ways, it has no pair in both directions."""
    edges = sample_edges(graph, count, random)
    if graph.directed and is_two_way(graph):
        return edges[:, np.sort(np.unique(csr.pack(*np.sort(edges, axis=0)), return_index=True)[1])]
    return edges


def is_measurable(graph: Graph, held: Pairs) -> bool:
    non_edges = graph.num_pairs - len(graph.indices)
    return bool(min(held.shape[1], non_edges) >= FEWEST_HELD_OUT)
