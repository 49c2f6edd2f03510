"""Fitting what turns a published model's energies into probabilities.

Only the few non-edges with a low energy tell anything, and most of those are suggestions. So pairs are sampled in two
strata: the suggested ones, and all others.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gdbembed.engines.scorer import Scorer
from gdbembed.evaluation.calibration import Energies, calibrate
from gdbembed.graph import csr
from gdbembed.graph.pairs import Pairs, are_absent, no_pairs, sample_edges
from gdbembed.models.core.probability import MISSING_PER_EDGE
from gdbembed.sampling.non_edges import uniform_negatives
from gdbembed.suggestions.suggester import Suggestions

TRAINING_EDGES = 20_000
NON_EDGES, WITH_SUGGESTIONS = 1_000_000, 200_000  # in the only stratum, or in each of the two
NON_EDGES_AN_EDGE, FEWEST_NON_EDGES = 100, 10_000  # so that a small graph draws fewer


class Strata(NamedTuple):
    suggested: Energies
    others: Energies
    share: float  # of the graph's edges that the positives are


def strata(scorer: Scorer, edges: Pairs, suggestions: Suggestions | None, seed: int) -> Strata:
    """`edges` are a random sample of the graph's."""
    graph, random = scorer.graph, np.random.default_rng([seed, 5])
    listed = suggestions.pairs() if suggestions else no_pairs()
    absent = listed[:, are_absent(graph, listed)]
    count = min(
        WITH_SUGGESTIONS if suggestions else NON_EDGES, max(NON_EDGES_AN_EDGE * edges.shape[1], FEWEST_NON_EDGES)
    )
    uniform = uniform_negatives(graph, count, random)
    is_listed, is_drawn_twice = np.split(
        np.isin(csr.pack(*np.hstack([edges, uniform])), csr.pack(*listed)), [edges.shape[1]]
    )
    share = edges.shape[1] / len(graph.indices)

    def energies(positive: Pairs, negative: Pairs, total: int) -> Energies:
        weight = np.full(negative.shape[1], share * total / max(negative.shape[1], 1))
        return Energies(scorer(positive), scorer(negative), weight)

    some = absent[:, random.permutation(absent.shape[1])[:WITH_SUGGESTIONS]]
    rest = graph.num_pairs - len(graph.indices) - absent.shape[1]
    return Strata(
        energies(edges[:, is_listed], some, absent.shape[1]),
        energies(edges[:, ~is_listed], uniform[:, ~is_drawn_twice], rest),
        share,
    )


def pooled(folds: Sequence[Strata]) -> Energies:
    return Energies.pooled([stratum for fold in folds for stratum in (fold.suggested, fold.others)])


def on_held_out_edges(
    folds: Sequence[Strata], scorer: Scorer, learned: Suggestions | None, seed: int
) -> dict[str, float]:
    """If the published model has `learned` from its suggestions, it gives them other energies than the folds' models gave
    theirs. Their confidences, which come from hidden edges too, then say how many of each energy are true.
    """
    if not learned or not (learned.targets >= 0).any():
        return calibrate(pooled(folds))
    pairs, confidence = learned.pairs(), learned.confidence[learned.targets >= 0]
    some = np.random.default_rng([seed, 20]).permutation(len(confidence))[:WITH_SUGGESTIONS]
    weight = sum(fold.share for fold in folds) * len(confidence) / max(len(some), 1)
    energy = scorer(pairs[:, some])
    order = np.argsort(energy)
    edges_so_far = np.cumsum(confidence[some][order], dtype=np.float64) * weight / MISSING_PER_EDGE
    positive = np.repeat(energy[order], np.diff(edges_so_far.round(), prepend=0).astype(int))
    energies = Energies.pooled(
        [Energies(positive, energy, np.full(len(energy), weight)), *(fold.others for fold in folds)]
    )
    return calibrate(energies if len(energies.positive) else pooled(folds))


def on_training_edges(scorer: Scorer, seed: int) -> dict[str, float]:
    edges = sample_edges(scorer.graph, TRAINING_EDGES, np.random.default_rng(seed))
    return calibrate(pooled([strata(scorer, edges, None, seed)]))
