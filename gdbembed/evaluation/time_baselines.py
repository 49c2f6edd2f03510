"""The baselines that know when edges happened. In this module higher is likelier."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gdbembed.evaluation.baselines import PENALTY, Ease, Method, Weighted
from gdbembed.evaluation.evaluator import Scores, summary
from gdbembed.evaluation.metrics import TOP, rank_among
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import Pairs
from gdbembed.graph.steps import Queries
from gdbembed.graph.strength import strengths
from gdbembed.graph.triples import all_triples, grouped

# In periods. Of those from 0.5 to 8, the first two did best over a shop, a trust network, a message board and a wiki.
POPULARITY_HALF_LIFE, EASE_HALF_LIFE, REPEATS_HALF_LIFE = 0.5, 2, 8
MOST_HUBS = 2048  # of a relation, which EASE inverts in a third of a second


def methods(graph: Graph, unit: float) -> dict[str, Method]:
    def decayed(half_life: float) -> csr_array:
        return csr_array((_decayed(graph, half_life * unit), graph.indices, graph.indptr), (graph.num_nodes,) * 2)

    popularity = decayed(POPULARITY_HALF_LIFE).sum(axis=0)[:, None]
    return {
        "recent_popularity": lambda sources: np.repeat(popularity, len(sources), axis=1),
        "decayed_ease": Ease(Weighted(decayed(EASE_HALF_LIFE)), loops=False),
    }


def ease_lists(graph: Graph, unit: float, queries: Queries) -> np.ndarray:
    """Decayed EASE with several relations: for each query, the best nodes by the edges of its own label alone."""
    src, dst, relations = all_triples(graph)
    weights = _decayed(graph, EASE_HALF_LIFE * unit)
    lists = np.full((queries.shape[1], TOP), -1)
    for label, places in grouped(queries[1]):
        own = relations == label // 2
        matrix = csr_array((weights[own], (src[own], dst[own])), (graph.num_nodes,) * 2)
        for at, listed in zip(places, _by_ease(matrix.T.tocsr() if label % 2 else matrix, queries[0, places])):
            lists[at, : len(listed)] = listed
    return lists


def _by_ease(matrix: csr_array, sources: np.ndarray) -> Iterator[np.ndarray]:
    """In closed form among the most linked-to nodes, since each label needs one of its own."""
    popularity = matrix.sum(axis=0)
    hubs = np.argsort(-popularity, kind="stable")[: min(MOST_HUBS, np.count_nonzero(popularity))]
    matrix = matrix[:, hubs]
    inverse = np.linalg.inv((matrix.T @ matrix).toarray() + PENALTY * np.eye(len(hubs), dtype=np.float32))
    weights = inverse / -inverse.diagonal()
    for source in sources:
        own = slice(*matrix.indptr[source : source + 2])
        scores = matrix.data[own] @ weights[matrix.indices[own]]
        is_new = hubs != source
        is_new[matrix.indices[own]] = False
        yield hubs[is_new][np.argsort(-scores[is_new], kind="stable")[:TOP]]


def _decayed(graph: Graph, half_life: float) -> np.ndarray:
    return strengths(graph, half_life).clip(max=1)  # or a few pairs that repeat would decide


def of_repeats(graph: Graph, unit: float, pairs: Pairs) -> dict[str, dict[str, Any]]:
    """The figures of lists of each source's own targets, on pairs that happened later. A new pair is a miss."""

    def figures(strength: np.ndarray) -> dict[str, Any]:
        ranks = np.full(pairs.shape[1], np.inf)
        for at, (src, dst) in enumerate(pairs.T):
            energies, is_it = -strength[graph.indptr[src] : graph.indptr[src + 1]], graph.neighbours(src) == dst
            if is_it.any():
                ranks[at] = rank_among(energies[is_it][0], energies[~is_it])
        return of_all_pairs(ranks)

    return {
        "most_often": figures(strengths(graph)),
        "often_of_late": figures(strengths(graph, REPEATS_HALF_LIFE * unit)),
    }


def of_all_pairs(ranks: np.ndarray) -> dict[str, Any]:
    """From places in lists. With repeats, no pair is set apart as a link back."""
    return summary([Scores(np.zeros(len(ranks), bool), ranks, np.empty(0), np.empty(0))])
