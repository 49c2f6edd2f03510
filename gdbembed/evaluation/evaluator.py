"""Quality on edges that the measured model never saw."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from gdbembed.engines.scorer import Scorer, rule_out
from gdbembed.evaluation import baselines
from gdbembed.evaluation.calibration import calibrate
from gdbembed.evaluation.metrics import auc, average_precision, pair_wins, rank_among, rank_summary, standard_error
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import Pairs
from gdbembed.models.core.probability import probability
from gdbembed.runtime.jit import parallel
from gdbembed.sampling.non_edges import uniform_negatives

RANKED_PAIRS = 30_000_000  # about how many energies ranking may take


class Evaluator:
    """Held-out edges, as many uniform non-edges, and an evenly spaced share of the edges to rank."""

    def __init__(self, graph: Graph, edges: Pairs, seed: int) -> None:
        self.graph = graph
        self.edges = edges[:, np.lexsort(edges[::-1])]
        self.negatives = uniform_negatives(graph, edges.shape[1], np.random.default_rng([seed, 3]))
        count = min(int(np.clip(RANKED_PAIRS // graph.num_nodes, 100, 1000)), edges.shape[1])
        self.ranked = self.edges[:, np.linspace(0, edges.shape[1] - 1, count).round().astype(int)]

    def rank(self, source: int, target: int, row: np.ndarray) -> float:
        """A target's rank in its source's row of energies, among the nodes that the source has no edge to."""
        energy = row[target]
        row[self.graph.neighbours(source)] = np.nan
        return rank_among(energy, row)

    def evaluate(self, energy: Callable[[Pairs], np.ndarray], ranks: Iterable[float]) -> dict[str, float]:
        positive = energy(self.edges)
        negative = energy(self.negatives)
        ranked = np.fromiter(ranks, float)
        error = np.hypot(standard_error(pair_wins(positive, negative)), standard_error(pair_wins(negative, positive)))
        return {
            "auc": auc(positive, negative),
            "ap": average_precision(positive, negative),
            **rank_summary(ranked),
            "auc_error": float(error),
            "mrr_error": standard_error(1 / ranked),
        }

    def model_ranks(self, scorer: Scorer) -> np.ndarray:
        rows = (row for _, block in scorer.rows(self.ranked[0]) for row in block)
        return np.fromiter(map(self.rank, self.ranked[0], self.ranked[1], rows), float)

    def evaluate_model(self, scorer: Scorer) -> dict[str, Any]:
        counts = {"held_out_edges": self.edges.shape[1], "ranked_edges": self.ranked.shape[1]}
        return self.evaluate(scorer, self.model_ranks(scorer)) | counts

    def evaluate_baseline(self, known: baselines.Baselines, name: str) -> dict[str, float]:
        def rank(pair: np.ndarray) -> float:
            return self.rank(pair[0], pair[1], rule_out(self.graph, pair[:1], -known.row(name, pair[0])[None])[0])

        return self.evaluate(lambda pairs: -known.pairs(name, pairs), parallel(rank, self.ranked.T))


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
    fitted = calibrate(positive, negative, len(positive) / (len(positive) + len(negative)))
    right, wrong = (
        int((probability(fitted, values[values <= positive.max()]) > 0.5).sum()) for values in (positive, negative)
    )
    return {"reach_f1": 2 * right / (right + wrong + len(positive)), "sampled_nodes": len(sources)}, fitted
