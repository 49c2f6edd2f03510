"""Logistic regression with bounded coefficients, which is what keeps a calibration monotone."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit


def fit_logistic(
    features: np.ndarray,
    positives: np.ndarray,
    negatives: np.ndarray,
    *,
    init: Sequence[float],
    least: Sequence[float | None],
    l2: float | np.ndarray,
) -> np.ndarray:
    """The coefficients. Each row of `features` stands for a weight of `positives` and one of `negatives`."""

    def loss_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = features @ coefficients
        loss = (positives + negatives) @ np.logaddexp(0, log_odds) - positives @ log_odds
        residuals = (positives + negatives) * expit(log_odds) - positives
        return loss + (l2 * coefficients) @ coefficients / 2, residuals @ features + l2 * coefficients

    bounds = [(low, None) for low in least]
    found = minimize(loss_and_gradient, init, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-12})
    return np.asarray(found.x)
