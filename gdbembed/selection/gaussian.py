"""The NML code of normal coordinates, and the two older criteria. σ is always a variance."""

import math

SIGMA = 0.2, 100.0  # at curvature ±1, or in flat space


def gaussian_normaliser(nodes: int) -> float:
    """log C_z for one dimension, where K ≤ 0."""
    return nodes / 2 * math.log(nodes / (2 * math.e)) - math.lgamma(nodes / 2) + math.log(math.log(SIGMA[1] / SIGMA[0]))


def information_criteria(nll: float, parameters: int, pairs: int) -> tuple[float, float]:
    """AIC and BIC at half the textbook scale, so that they compare with code lengths."""
    return nll + parameters + 1, nll + (parameters + 1) * math.log(pairs) / 2
