"""The non-edges that held-out edges are compared with."""

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import Pairs, are_negatives


def uniform_negatives(graph: Graph, count: int, random: np.random.Generator) -> Pairs:
    """Up to `count` non-edges, uniform over the pairs whose types some edge joins. Dense graphs give fewer."""
    starts = graph.nodes.starts
    type_pairs = np.argwhere(graph.joined)
    pairs_of = graph.nodes.sizes[type_pairs].prod(axis=1)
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
        pairs = edges.astype(np.int64)
        which = (random.integers(2, size=edges.shape[1]), np.arange(edges.shape[1]))
        types = graph.nodes.type_ids[pairs[which]]
        pairs[which] = random.integers(starts[types], starts[types + 1])
        good = are_negatives(graph.indptr, graph.indices, *pairs)
        found.append(pairs[:, good])
        edges = edges[:, ~good]
    return np.concatenate(found, axis=1)


def matched_negatives(graph: Graph, training: Graph, edges: Pairs, count: int, random: np.random.Generator) -> Pairs:
    """Uniform non-edges to set against held-out edges, but for one thing.

    Hiding an edge can leave its source no outgoing edge, or its target no incoming one, and a model rightly expects none
    there. So that hiding does not decide the figure, the non-edges have such ends as often as the edges do.
    """
    pairs = uniform_negatives(graph, count, random)
    is_stranded = np.stack([training.out_degree[edges[0]], training.in_degree[edges[1]]]) == 0
    like = random.integers(edges.shape[1], size=pairs.shape[1])
    matched = pairs.copy()
    for end in range(2):
        wanted = is_stranded[end, like]
        if wanted.any():
            matched[end, wanted] = random.choice(edges[end, is_stranded[end]], wanted.sum())
    is_possible = graph.joined[tuple(graph.nodes.type_ids[matched])] & are_negatives(
        graph.indptr, graph.indices, *matched
    )
    return np.where(is_possible, matched, pairs)
