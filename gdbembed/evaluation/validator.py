"""The error on the validation edges, which early stopping and selection go by."""

import numpy as np

from gdbembed.engines.scorer import Scorer
from gdbembed.evaluation.metrics import pair_wins
from gdbembed.sampling.non_edges import uniform_negatives
from gdbembed.sampling.split import Split

NON_EDGES = 20_000  # few enough to score after every epoch


class Validator:
    def __init__(self, split: Split, seed: int) -> None:
        self.graph = split.graph
        self.edges = split.validation
        self.non_edges = uniform_negatives(split.graph, NON_EDGES, np.random.default_rng([seed, 4]))

    def wins(self, scorer: Scorer) -> np.ndarray:
        """For each edge, the share of the non-edges that it beats."""
        return pair_wins(scorer(self.edges), scorer(self.non_edges))

    def __call__(self, scorer: Scorer) -> dict[str, float]:
        """AUC, and an error that heeds the top of a ranking too: the log false-positive rate, of all edges and of each."""
        wins = self.wins(scorer)
        lost = 1 - wins + 0.5 / self.non_edges.shape[1]
        return {"auc": float(wins.mean()), "error": float(np.log(lost.mean()) + np.log(lost).mean()) / 2}
