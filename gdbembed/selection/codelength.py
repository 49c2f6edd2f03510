"""The parts of the DNML code length (Yuki, Suzuki and Yamanishi 2023), in nats. σ is always a variance."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import chdtr, expit, logsumexp

from gdbembed.selection.gaussian import SIGMA, gaussian_normaliser
from gdbembed.selection.geometry import log_sincs, polar
from gdbembed.selection.likelihood import AllPairs, placed
from gdbembed.selection.pair_loops import BINS_A_UNIT, FURTHEST, edge_distances, other_distances

GAMMA = 0.1, 10.0
CURVATURES = 100  # a fitted K is sent as one of this many values
SAMPLES = 8


@dataclass(frozen=True)
class EdgeCode:
    """L_NML(y|z) = nll + normaliser."""

    gamma: float
    nll: float
    error: float  # the standard error of `nll`; 0 where it is exact
    normaliser: float


def edge_code(pairs: AllPairs, tangent: np.ndarray, curvature: float) -> EdgeCode:
    """The distances are needed many times over, so they are kept in narrow bins, each at its own mean."""
    points = placed(*polar(tangent), curvature)
    edges = edge_distances(pairs.links, points)
    dealt = [pairs.deal() for _ in range(SAMPLES if pairs.blocks > 1 else 1)]
    samples = pairs.share * np.array([other_distances(pairs.links, points, blocks) for blocks in dealt])
    bins = samples.mean(axis=0)
    which = (edges.clip(max=FURTHEST) * BINS_A_UNIT).astype(np.int64)
    bins += np.column_stack([np.bincount(which, weights, len(bins)) for weights in (None, edges)])
    used = bins[:, 0] > 0
    counts, totals = bins[used].T

    def chances(gamma: float) -> np.ndarray:
        return expit(gamma - totals / counts)

    def surplus(gamma: float) -> float:
        return float(counts @ chances(gamma) - len(edges))

    gamma = GAMMA[0] if surplus(GAMMA[0]) >= 0 else GAMMA[1] if surplus(GAMMA[1]) <= 0 else brentq(surplus, *GAMMA)
    places, weights = np.polynomial.legendre.leggauss(32)
    half = (GAMMA[1] - GAMMA[0]) / 2
    information = [counts @ ((p := chances(GAMMA[0] + half * (1 + place))) * (1 - p)) / pairs.count for place in places]
    estimates = np.logaddexp(edges - gamma, 0).sum() + samples[:, used, 0] @ np.logaddexp(gamma - totals / counts, 0)
    error = float(np.std(estimates) / math.sqrt(max(len(samples) - 1, 1)))
    normaliser = math.log(pairs.count / (2 * math.pi)) / 2 + math.log(half * weights @ np.sqrt(information) + 1e-300)
    return EdgeCode(gamma, float(np.mean(estimates)), error, normaliser)


def sigma_range(curvature: float) -> tuple[float, float]:
    return SIGMA[0] / (abs(curvature) or 1), SIGMA[1] / (abs(curvature) or 1)


def log_inside(sigma: np.ndarray, curvature: float, terms: int = 300) -> np.ndarray:
    """log W: the chance that a normal tangent vector stops short of the antipode, by Ruben's series. σ is (..., D)."""
    if curvature <= 0:
        return np.zeros(sigma.shape[:-1])
    least = sigma.min(axis=-1, keepdims=True)
    dim = sigma.shape[-1]
    powers = ((1 - least / sigma)[..., None] ** np.arange(1, terms)).sum(axis=-2)
    series = np.ones((*sigma.shape[:-1], terms))
    for k in range(1, terms):
        series[..., k] = (powers[..., :k] * series[..., k - 1 :: -1]).sum(axis=-1) / (2 * k)
    tails = chdtr(dim + 2 * np.arange(terms), math.pi**2 / (curvature * least))
    return np.log((series * tails).sum(axis=-1)) + np.log(least / sigma).sum(axis=-1) / 2


def point_cost(squares: np.ndarray, sigma: np.ndarray, curvature: float, terms: int = 300) -> np.ndarray:
    """−log p of a point with these squared coordinates, or the mean over points with these mean squares; less log J."""
    return (np.log(2 * math.pi * sigma) + squares / sigma).sum(axis=-1) / 2 + log_inside(sigma, curvature, terms)


def log_jacobian(tangent: np.ndarray, curvature: float) -> np.ndarray:
    return (tangent.shape[1] - 1) * log_sincs(curvature * np.square(tangent).sum(axis=1))


def fit_sigma(squares: np.ndarray, curvature: float) -> np.ndarray:
    sigma = squares.clip(*sigma_range(curvature))
    if log_inside(sigma, curvature) > -1e-9:
        return sigma

    def cost(logs: np.ndarray) -> tuple[float, np.ndarray]:
        found = point_cost(
            squares, np.exp(logs + np.vstack([np.zeros(len(logs)), 1e-6 * np.eye(len(logs))])), curvature, 80
        )
        return found[0], (found[1:] - found[0]) / 1e-6

    limits = [np.log(sigma_range(curvature))] * len(sigma)
    return np.exp(minimize(cost, np.log(sigma), jac=True, method="L-BFGS-B", bounds=limits, options={"maxiter": 15}).x)


def prior_code(tangent: np.ndarray, curvature: float) -> float:
    """−log p(z) at the best variances."""
    squares = np.square(tangent).mean(axis=0)
    return float(
        len(tangent) * point_cost(squares, fit_sigma(squares, curvature), curvature)
        + log_jacobian(tangent, curvature).sum()
    )


@cache
def sphere_normaliser(nodes: int, dim: int, draws: int = 400) -> float:
    """log C_z on the sphere, which does not depend on K, by importance sampling.

    It is (D/2)·log(n/2π) + log ∫ √det I d(log σ), where I is the covariance of v²/2σ under the truncated normal. The
    draws lean toward small σ, where truncation leaves information and the integrand has its mass.
    """
    random = np.random.default_rng(0)
    low, high = np.log(SIGMA)
    tilts = np.array([0.3, 0.7, 1.0, 1.4])
    masses = 1 - np.exp(-tilts * (high - low))
    which = random.integers(len(tilts), size=(draws, 1))
    above = -np.log1p(-random.random((draws, dim)) * masses[which]) / tilts[which]
    proposal = logsumexp(dim * np.log(tilts / masses) - above.sum(axis=1, keepdims=True) * tilts, axis=1) - math.log(
        len(tilts)
    )
    volumes = np.array([_log_information(sigma) / 2 for sigma in np.exp(low + above)])
    return float(dim / 2 * math.log(nodes / (2 * math.pi)) + logsumexp(volumes - proposal) - math.log(draws))


def _log_information(sigma: np.ndarray) -> float:
    """log det Cov(v²/2σ) given |v| ≤ π. Each moment is an inverse Laplace transform in |v|², taken along the vertical
    line through its saddle point.
    """
    limit = math.pi**2
    rates = 1 / (2 * sigma)
    saddle = brentq(lambda s: (0.5 / (rates + s)).sum() + 1 / s - limit, 1e-3, 1e3)
    step = 0.25 * min(saddle, 1.0)
    height = step * np.arange(601)  # the line's other half is this one's conjugate
    s = saddle + 1j * height
    slopes = height[:, None] / (rates + saddle)
    means = 0.5 * rates / (rates + s[:, None])
    logs = np.log1p(slopes**2).sum(axis=1) / 2 + 1j * np.arctan(slopes).sum(axis=1)  # of the product of 1 + i·slope
    weights = np.exp(1j * height * limit - logs / 2) / s
    weights *= np.exp(-((height / (250 * step)) ** 8))  # a soft cut-off, since in few dimensions the tail is slow
    weights[0] /= 2
    weights /= weights.sum().real
    centred = means - (weights @ means).real
    return float(np.linalg.slogdet(((centred.T * weights) @ centred + np.diag(weights @ (2 * means**2))).real)[1])


def prior_normaliser(nodes: int, dim: int, curvature: float) -> float:
    return sphere_normaliser(nodes, dim) if curvature > 0 else dim * gaussian_normaliser(nodes)
