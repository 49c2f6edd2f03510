"""The baselines that know when edges happened. In this module higher is likelier."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gdbembed.evaluation.baselines import Ease, Method, Weighted
from gdbembed.evaluation.evaluator import Scores, summary
from gdbembed.evaluation.metrics import rank_among
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import Pairs
from gdbembed.graph.strength import strengths

# In periods. Of those from 0.5 to 8, the first two did best over a shop, a trust network, a message board and a wiki.
POPULARITY_HALF_LIFE, EASE_HALF_LIFE, REPEATS_HALF_LIFE = 0.5, 2, 8


def methods(graph: Graph, unit: float) -> dict[str, Method]:
    def decayed(half_life: float) -> csr_array:
        weights = strengths(graph, half_life * unit).clip(max=1)  # or a few pairs that repeat would decide
        return csr_array((weights, graph.indices, graph.indptr), (graph.num_nodes,) * 2)

    popularity = decayed(POPULARITY_HALF_LIFE).sum(axis=0)[:, None]
    return {
        "recent_popularity": lambda sources: np.repeat(popularity, len(sources), axis=1),
        "decayed_ease": Ease(Weighted(decayed(EASE_HALF_LIFE)), loops=False),
    }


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
