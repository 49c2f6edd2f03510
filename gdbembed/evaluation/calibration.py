"""Fitting the constants that turn an energy into a probability, and checking them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gdbembed.evaluation.logistic import Fit, fit_logistic, segments, supported_odds
from gdbembed.models.core.probability import FLOOR, KNOTS, Calibration, log_energy, probability

# Of the edges' energies. Where the odds bend depends on the graph, so the set that fits best is taken.
KNOT_QUANTILES = (0.02, 0.08, 0.2, 0.55, 0.95), (0.05, 0.2, 0.4, 0.75, 0.97), (0.15, 0.4, 0.7, 0.9, 0.98)
BINS = 400  # the regression runs on bins of energy, so that its cost does not grow with the pairs
LEAST_SLOPE = 1e-3  # above zero, so that probabilities keep the order of the energies
SLOPE_PENALTY = 0.01  # enough to keep a slope finite where edges and non-edges do not overlap
RELIABILITY_BINS = 11  # at most; each holds about ten edges or more


class Energies(NamedTuple):
    """Of a sample of the edges, and of one of the non-edges, which are weighted to stand beside the first as all do."""

    positive: np.ndarray
    negative: np.ndarray
    weight: np.ndarray  # of each non-edge, against 1 for an edge

    @staticmethod
    def of(positive: np.ndarray, negative: np.ndarray, density: float) -> "Energies":
        """From uniform samples. `density` is the share of all pairs that are edges."""
        prior = min(density, 1 - 1e-6)
        weight = len(positive) * (1 - prior) / prior / max(len(negative), 1)
        return Energies(positive, negative, np.full(len(negative), weight))

    @staticmethod
    def pooled(samples: Sequence["Energies"]) -> "Energies":
        return Energies(*(np.concatenate(parts) for parts in zip(*samples)))


def calibrate(energies: Energies) -> dict[str, float]:
    positive, negative = log_energy(energies.positive), log_energy(energies.negative)
    centres, edges, non_edges = _binned(positive, negative, energies.weight)
    base = np.log(edges.sum() / max(non_edges.sum(), 1e-6))
    highest = max(np.log(supported_odds(edges, non_edges) + 1e-30), base)
    smoothing = 1 / (len(positive) + 2)  # Platt's, which keeps a perfect separation from becoming certainty

    def fit(quantiles: Sequence[float]) -> tuple[Fit, np.ndarray]:
        knots = np.maximum.accumulate([np.log(FLOOR), *np.quantile(positive, quantiles)])
        found = fit_logistic(
            np.column_stack([np.ones(len(centres)), -segments(centres, knots)]),
            positives=edges * (1 - smoothing),
            negatives=non_edges + edges * smoothing,
            init=[base, *[LEAST_SLOPE] * KNOTS],
            bounds=[(None, highest), *[(LEAST_SLOPE, None)] * KNOTS],
            l2=np.array([0, *[SLOPE_PENALTY] * KNOTS]),
            tolerance=1e-12,  # the loss is nearly all in the tail, and the top is what matters
        )
        return found, knots

    best, knots = min(map(fit, KNOT_QUANTILES), key=lambda tried: tried[0].loss)
    odds, *slopes = best.coefficients
    return {
        "odds": float(odds),
        **{f"knot{j}": float(knot) for j, knot in enumerate(knots)},
        **{f"bend{j}": float(bend) for j, bend in enumerate(np.diff(slopes, prepend=0))},
    }


def _binned(
    positive: np.ndarray, negative: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each bin's mean value, its count of positives, and its weight of negatives."""
    balanced = np.concatenate([positive, negative[:: 1 + len(negative) // len(positive)]])
    limits = np.unique(np.quantile(balanced, np.linspace(0, 1, BINS)))
    values = np.concatenate([positive, negative])
    bins = np.searchsorted(limits, values)
    counts = np.bincount(bins)
    positives = np.bincount(bins[: len(positive)], minlength=len(counts))
    negatives = np.bincount(bins[len(positive) :], weight, minlength=len(counts))
    return np.bincount(bins, values) / np.maximum(counts, 1), positives, negatives


def reliability(calibration: Calibration, energies: Energies) -> list[dict[str, float]]:
    """The mean predicted probability beside the share that are edges, in bins that hold as many edges each."""
    positive = energies.positive
    energy = np.concatenate([positive, energies.negative])
    weight = np.append(np.ones(len(positive)), energies.weight)
    count = min(1 + len(positive) // 10, RELIABILITY_BINS)
    bins = np.searchsorted(np.quantile(positive, np.linspace(0, 1, count + 1)[1:-1]), energy)
    totals = np.bincount(bins, weight)
    predicted = np.bincount(bins, weight * probability(calibration, energy))
    observed = np.bincount(bins[: len(positive)])
    return [
        {"predicted": float(predicted[at] / totals[at]), "observed": float(observed[at] / totals[at])}
        for at in np.flatnonzero(observed)
    ]
