"""Logistic regression with bounded coefficients, which is what keeps a calibration monotone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from gdbembed.runtime.blas import one_blas_thread

Bounds = Sequence[tuple[float | None, float | None]]


class Fit(NamedTuple):
    coefficients: np.ndarray
    loss: float


def fit_logistic(
    features: np.ndarray,
    positives: np.ndarray,
    negatives: np.ndarray,
    *,
    init: Sequence[float],
    bounds: Bounds,
    l2: float | np.ndarray,
    unlabelled: bool = False,
    tolerance: float = 1e-9,
) -> Fit:
    """Each row of `features` stands for a weight of `positives` and one of `negatives`.

    With `unlabelled`, the negatives have as many positives among them as there are beside them. The odds between the
    two are then the chance that a negative is a positive, and that chance is what is fitted.
    """

    def loss_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        linear = features @ coefficients
        log_odds, slope = (log_expit(linear), expit(-linear)) if unlabelled else (linear, 1)
        loss = (positives + negatives) @ np.logaddexp(0, log_odds) - positives @ log_odds
        residuals = ((positives + negatives) * expit(log_odds) - positives) * slope
        return loss + (l2 * coefficients) @ coefficients / 2, residuals @ features + l2 * coefficients

    with one_blas_thread():
        found = minimize(
            loss_and_gradient, init, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": tolerance}
        )
    return Fit(found.x, found.fun)


def segments(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """How far each value has come between each knot and the next: the features of a piecewise linear function."""
    return np.clip(values[..., None] - knots, 0, np.append(np.diff(knots), np.inf))


def supported_odds(positives: np.ndarray, negatives: np.ndarray) -> float:
    """The highest odds that the evidence supports, given the counts of cases from likeliest to least likely.

    It is the best that any run from the top shows, with a standard error fewer positives and one more negative.
    """
    found = np.cumsum(positives)
    return float(np.max((found - np.sqrt(found)) / (np.cumsum(negatives) + 1), initial=0))
