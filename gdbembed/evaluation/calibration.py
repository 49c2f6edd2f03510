"""Fitting the constants that turn an energy into a probability, and checking them."""

import numpy as np

from gdbembed.evaluation.logistic import fit_logistic
from gdbembed.models.core.probability import FLOOR, KNOTS, Calibration, log_energy, probability

KNOT_QUANTILES = (0.15, 0.4, 0.7, 0.9, 0.98)  # of the edges' energies; closer in the tail, where the odds bend most
BINS = 400  # the regression runs on bins of energy, so that its cost does not grow with the pairs
LEAST_SLOPE = 1e-3  # above zero, so that probabilities keep the order of the energies
SLOPE_PENALTY = 0.01  # enough to keep a slope finite where edges and non-edges do not overlap
RELIABILITY_BINS = 11  # at most; each holds about ten edges or more


def calibrate(positive: np.ndarray, negative: np.ndarray, density: float) -> dict[str, float]:
    """From the energies of edges and of non-edges, weighted so that edges make up `density` of all pairs."""
    positive, negative = log_energy(positive), log_energy(negative)
    knots = np.maximum.accumulate([np.log(FLOOR), *np.quantile(positive, KNOT_QUANTILES)])
    centres, edges, non_edges = _binned(positive, negative)
    segments = np.clip(centres[:, None] - knots, 0, np.append(np.diff(knots), np.inf))

    prior = min(density, 1 - 1e-6)
    non_edge_weight = len(positive) * (1 - prior) / prior / max(len(negative), 1)
    smoothing = 1 / (len(positive) + 2)  # Platt's, which keeps a perfect separation from becoming certainty
    odds, *slopes = fit_logistic(
        np.column_stack([np.ones(len(centres)), -segments]),
        positives=edges * (1 - smoothing),
        negatives=non_edges * non_edge_weight + edges * smoothing,
        init=[np.log(prior / (1 - prior)), *[LEAST_SLOPE] * KNOTS],
        least=[None, *[LEAST_SLOPE] * KNOTS],
        l2=np.array([0, *[SLOPE_PENALTY] * KNOTS]),
    )
    return {
        "odds": float(odds),
        **{f"knot{j}": float(knot) for j, knot in enumerate(knots)},
        **{f"bend{j}": float(bend) for j, bend in enumerate(np.diff(slopes, prepend=0))},
    }


def _binned(positive: np.ndarray, negative: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each bin's mean value, and its counts of positives and of negatives."""
    balanced = np.concatenate([positive, negative[: len(positive)]])
    limits = np.unique(np.quantile(balanced, np.linspace(0, 1, BINS)))
    values = np.concatenate([positive, negative])
    bins = np.searchsorted(limits, values)
    counts = np.bincount(bins)
    positives = np.bincount(bins[: len(positive)], minlength=len(counts))
    return np.bincount(bins, values) / np.maximum(counts, 1), positives, counts - positives


def reliability(
    calibration: Calibration, positive: np.ndarray, negative: np.ndarray, density: float
) -> list[dict[str, float]]:
    """The mean predicted probability beside the share that are edges, in bins that hold as many edges each."""
    energy = np.concatenate([positive, negative])
    is_edge = np.arange(len(energy)) < len(positive)
    weight = np.where(is_edge, density / len(positive), (1 - density) / max(len(negative), 1))
    count = min(1 + len(positive) // 10, RELIABILITY_BINS)
    bins = np.searchsorted(np.quantile(positive, np.linspace(0, 1, count + 1)[1:-1]), energy)
    totals = np.bincount(bins, weight)
    predicted = np.bincount(bins, weight * probability(calibration, energy))
    observed = np.bincount(bins, weight * is_edge)
    return [
        {"predicted": float(predicted[at] / totals[at]), "observed": float(observed[at] / totals[at])}
        for at in np.flatnonzero(observed)
    ]
