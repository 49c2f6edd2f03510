"""Held-out edges, and the non-edges that they are compared with."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import Pairs, are_negatives, sample_edges
from gdbembed.runtime.lists import unpack_pairs

MOST_HELD_OUT = 40_000
FEWEST_HELD_OUT = 20


@dataclass(frozen=True)
class Split:
    graph: Graph
    training: Graph
    validation: Pairs  # for early stopping and whatever else is chosen or fitted
    test: Pairs  # for the reported figures alone

    @property
    def held_out(self) -> dict[str, Pairs]:
        """By the names of the columns that store them."""
        return {"choosing": self.validation, "measuring": self.test}

    @staticmethod
    def from_columns(graph: Graph, columns: Mapping[str, pa.Array]) -> "Split | None":
        if "measuring" not in columns:
            return None
        validation, test = unpack_pairs(columns["choosing"]), unpack_pairs(columns["measuring"])
        return Split(graph, graph.without(*np.hstack([validation, test])), validation, test)


def spare(graph: Graph, pairs: Pairs) -> Pairs:
    """Those of these edges that can go at once and leave each of their ends an edge."""
    degree = graph.out_degree + (graph.in_degree if graph.directed else 0)
    left = degree - np.bincount(pairs.ravel(), minlength=graph.num_nodes)
    return pairs[:, (left[pairs] > 0).all(axis=0)]


def hold_out(graph: Graph, share: float, seed: int) -> Split | None:
    """A random split, or None if too few edges can be spared or nothing is left to compare them with."""
    count = min(int(share * graph.num_edges), MOST_HELD_OUT)
    return split_off(graph, spare(graph, sample_edges(graph, count, np.random.default_rng([seed, 1]))))


def split_off(graph: Graph, held: Pairs) -> Split | None:
    if held.shape[1] < FEWEST_HELD_OUT or graph.num_pairs - len(graph.indices) < FEWEST_HELD_OUT:
        return None
    return Split(graph, graph.without(*held), held[:, ::2], held[:, 1::2])


def uniform_negatives(graph: Graph, count: int, random: np.random.Generator) -> Pairs:
    """Up to `count` non-edges, uniform over the pairs whose types some edge joins. Dense graphs give fewer."""
    starts, type_pairs = graph.nodes.starts, np.argwhere(graph.joined)
    pairs_of = np.diff(starts)[type_pairs].prod(axis=1)
    tries = int(count * min(1.2 * pairs_of.sum() / max(graph.num_pairs - len(graph.indices), 1), 8)) + 1000
    types = type_pairs[
        random.choice(len(type_pairs), tries, p=pairs_of / pairs_of.sum()) if len(type_pairs) > 1 else [0]
    ].T
    pairs = random.integers(starts[types], starts[types + 1], (2, tries))
    return pairs[:, are_negatives(graph.indptr, graph.indices, *pairs)][:, :count]


def corrupt(graph: Graph, edges: Pairs, random: np.random.Generator) -> Pairs:
    """A non-edge for each edge that has one: either end, with equal chance, becomes a random node of its type."""
    starts, found = graph.nodes.starts, []
    for _ in range(20):
        pairs, which = edges.astype(np.int64), (random.integers(2, size=edges.shape[1]), np.arange(edges.shape[1]))
        types = graph.nodes.type_ids[pairs[which]]
        pairs[which] = random.integers(starts[types], starts[types + 1])
        good = are_negatives(graph.indptr, graph.indices, *pairs)
        found.append(pairs[:, good])
        edges = edges[:, ~good]
    return np.concatenate(found, axis=1)
