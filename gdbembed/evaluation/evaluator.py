"""Quality on edges that the measured model never saw."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from gdbembed.engines.scorer import Scorer
from gdbembed.evaluation.calibration import Energies, calibrate
from gdbembed.evaluation.metrics import pair_summary, rank_among, rank_summary
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import Pairs, are_absent
from gdbembed.models.core.probability import probability
from gdbembed.sampling.non_edges import matched_negatives
from gdbembed.sampling.split import Split

RANKED_PAIRS = 30_000_000  # about how many energies ranking may take
FEWEST_NON_EDGES = 1000
LINK_BACKS_RANKED = 0.25  # for each edge of the headline that may be


class Scores(NamedTuple):
    """How one method did on test edges. Lower is likelier, and NaN stands for an edge that it was not asked about."""

    is_link_back: np.ndarray  # the edge's reverse was in training
    ranks: np.ndarray
    positive: np.ndarray  # empty, like the next, for a method that gives only a top 10
    negative: np.ndarray


class Evaluator:
    """A split's test edges, non-edges to set against them, and an evenly spaced share of the edges to rank."""

    def __init__(self, split: Split, seed: int) -> None:
        self.training = split.training
        self.edges = split.test[:, np.lexsort(split.test[::-1])]
        self.is_link_back = ~are_absent(split.training, self.edges[::-1]) & (not split.is_period)
        count = max(self.edges.shape[1], FEWEST_NON_EDGES)
        headline = self.edges if self.is_link_back.all() else self.edges[:, ~self.is_link_back]
        self.negatives = matched_negatives(
            split.graph, split.training, headline, count, np.random.default_rng([seed, 3])
        )
        most = most_ranked(split.graph)
        groups = (~self.is_link_back, most), (self.is_link_back, int(LINK_BACKS_RANKED * most))
        self.ranked = np.concatenate([spaced(np.flatnonzero(group), count) for group, count in groups])

    def of_model(self, scorer: Scorer) -> Scores:
        ranks = np.full(self.edges.shape[1], np.nan)
        ranks[self.ranked] = model_ranks(scorer, self.edges[:, self.ranked], self.training)
        return Scores(self.is_link_back, ranks, scorer(self.edges), scorer(self.negatives))

    def of_lists(self, ranks: np.ndarray) -> Scores:
        """From the place of each of `edges` in its source's list."""
        return Scores(self.is_link_back, ranks, np.empty(0), np.empty(0))


def most_ranked(graph: Graph) -> int:
    return int(np.clip(RANKED_PAIRS // graph.num_nodes, 100, 1000))


def spaced(items: np.ndarray, most: int) -> np.ndarray:
    """Evenly, along the last axis."""
    count = items.shape[-1]
    return items[..., np.linspace(0, count - 1, min(most, count)).round().astype(int)]


def rank_in_row(row: np.ndarray, source: int, target: int, known: Graph) -> float:
    """A target's rank in its source's row of energies, among the nodes that the source has no `known` edge to."""
    energy = row[target]
    row[known.neighbours(source)] = row[target] = np.nan
    return rank_among(energy, row)


def model_ranks(scorer: Scorer, edges: Pairs, known: Graph) -> np.ndarray:
    rows = (row for _, block in scorer.rows(edges[0], up_to=scorer(edges)) for row in block)
    return np.array([rank_in_row(row, source, target, known) for row, source, target in zip(rows, *edges)])


def summary(folds: Sequence[Scores], questions: int = 1) -> dict[str, Any]:
    """Figures over all folds. They leave out the edges whose reverse was in training, which `link_backs` has.

    The scores may have several `questions` for each edge. Those are not independent, so errors count the edges.
    """
    is_link_back, ranks, positive, negative = (np.concatenate(parts) for parts in zip(*folds))

    def figures(group: np.ndarray) -> dict[str, Any]:
        found = rank_summary(ranks[group & ~np.isnan(ranks)], whole=bool(len(positive)))
        if len(positive):
            found = pair_summary(positive[group & ~np.isnan(positive)], negative, balanced=True) | found
        found |= {name: value * questions**0.5 for name, value in found.items() if name.endswith("_error")}
        return found | {
            "ranked_edges": found["ranked_edges"] // questions,
            "held_out_edges": int(group.sum()) // questions,
        }

    headline = {} if is_link_back.all() else figures(~is_link_back)
    return headline | ({"link_backs": figures(is_link_back)} if is_link_back.any() else {})


def evaluate_reach(scorer: Scorer, seed: int) -> tuple[dict[str, Any], dict[str, float]]:
    """F1 against the exact closure, which is what was trained on, and the calibration; from a sample of whole rows."""
    upward = scorer if scorer.flipped else scorer.reversed()
    random = np.random.default_rng([seed, 12])
    graph, energies = upward.graph, ([], [])  # type: ignore[var-annotated]
    matrix = graph.adjacency(np.float64)
    sources = random.permutation(graph.num_nodes)[: max(RANKED_PAIRS // graph.num_nodes, 100)]
    for source in sources:
        row = upward.engine.sweep(np.array([source]), "uv"[upward.flipped])[0]
        reached = np.zeros(graph.num_nodes, bool)
        reached[breadth_first_order(matrix, source, return_predecessors=False)] = True
        energies[1].append(row[~reached])
        reached[source] = False
        energies[0].append(row[reached])
    positive, negative = (np.concatenate(parts).astype(np.float64) for parts in energies)
    if not len(positive):  # a few edges among very many nodes
        positive = scorer(np.stack([scorer.graph.sources, scorer.graph.indices]))
    fitted = calibrate(Energies.of(positive, negative, len(positive) / (len(positive) + len(negative))))
    right, wrong = (
        int((probability(fitted, values[values <= positive.max()]) > 0.5).sum()) for values in (positive, negative)
    )
    return {"reach_f1": 2 * right / (right + wrong + len(positive)), "sampled_nodes": len(sources)}, fitted
