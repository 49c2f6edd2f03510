"""From energy to probability: log-odds that fall piecewise linearly in log energy, and so keep the model's order."""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from gdbembed.models.core.base import Symbols
from gdbembed.models.core.formula import Expr, fmax, log, sigmoid

KNOTS = 6
FLOOR = 1e-6  # added to an energy before its log is taken
LEAST_SLOPE = 1e-3


def probability_formula() -> Expr:
    c = Symbols("c")
    x = log(fmax(Symbols("io").energy, 0) + FLOOR)
    bends = (getattr(c, f"bend{j}") * fmax(x - getattr(c, f"knot{j}"), 0) for j in range(KNOTS))
    return sigmoid(fmax(c.odds - sum(bends), -700))


def _log_energy(energy: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(energy, 0) + FLOOR)


def probability(constants: Mapping[str, float], energy: np.ndarray) -> np.ndarray:
    x = _log_energy(energy)
    bends = (constants[f"bend{j}"] * np.maximum(x - constants[f"knot{j}"], 0) for j in range(KNOTS))
    return expit(np.maximum(constants["odds"] - sum(bends), -700))


def calibrate(positive: np.ndarray, negative: np.ndarray, density: float) -> dict[str, float]:
    """Fit by logistic regression, weighted so that edges make up `density` of all pairs."""
    from scipy.optimize import minimize

    positive, negative = _log_energy(positive), _log_energy(negative)
    inner = np.quantile(positive, [0.15, 0.4, 0.7, 0.9, 0.98])
    knots = np.maximum.accumulate([np.log(FLOOR), *inner])
    edges = np.unique(np.quantile(np.concatenate([positive, negative[: len(positive)]]), np.linspace(0, 1, 400)))
    bins = [np.searchsorted(edges, values) for values in (positive, negative)]
    counts = [np.bincount(found, minlength=len(edges) + 1) for found in bins]
    x = sum(np.bincount(found, values, len(edges) + 1) for found, values in zip(bins, (positive, negative)))
    x = x / np.maximum(counts[0] + counts[1], 1)
    spans = np.clip(x[:, None] - knots, 0, np.append(np.diff(knots), np.inf))
    # Platt's smoothed targets keep a perfect separation from becoming certainty.
    smoothing, prior = 1 / (len(positive) + 2), min(density, 1 - 1e-6)
    yes = counts[0] * (1 - smoothing)
    no = counts[1] * len(positive) * (1 - prior) / prior / max(len(negative), 1) + counts[0] * smoothing

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = weights[0] - spans @ weights[1:]
        slope = (yes + no) * expit(odds) - yes
        value = yes @ np.logaddexp(0, -odds) + no @ np.logaddexp(0, odds) + 0.005 * weights[1:] @ weights[1:]
        return value, np.append(slope.sum(), 0.01 * weights[1:] - slope @ spans)

    first = np.append(np.log(prior / (1 - prior)), np.full(KNOTS, LEAST_SLOPE))
    limits = [(None, None)] + [(LEAST_SLOPE, None)] * KNOTS
    odds, *slopes = minimize(loss, first, jac=True, method="L-BFGS-B", bounds=limits, options={"ftol": 1e-12}).x
    return {
        "odds": float(odds),
        **{f"knot{j}": float(knot) for j, knot in enumerate(knots)},
        **{f"bend{j}": float(bend) for j, bend in enumerate(np.diff(slopes, prepend=0))},
    }


def reliability(
    constants: Mapping[str, float], positive: np.ndarray, negative: np.ndarray, density: float
) -> list[dict[str, float]]:
    """The mean predicted probability beside the share that are edges, in bins that hold as many edges each."""
    energy = np.concatenate([positive, negative])
    weight = np.concatenate(
        [np.full(len(positive), density / len(positive)), np.full(len(negative), (1 - density) / max(len(negative), 1))]
    )
    bins = np.searchsorted(np.quantile(positive, np.linspace(0, 1, min(len(positive) // 10, 10) + 2)[1:-1]), energy)
    total, promised = np.bincount(bins, weight), np.bincount(bins, weight * probability(constants, energy))
    found = np.bincount(bins[: len(positive)], weight[: len(positive)], len(total))
    return [{"predicted": float(p / t), "observed": float(f / t)} for t, p, f in zip(total, promised, found) if f]
