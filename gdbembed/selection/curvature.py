"""The curvature's posterior. Optimising the points shrinks |K| several times over; sampling them does not.

Underdamped Langevin dynamics run over the points, their one variance, γ and signed K, on the exact likelihood.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtr

from gdbembed.runtime.jit import vectorised
from gdbembed.selection.codelength import GAMMA
from gdbembed.selection.geometry import polar, stereographic
from gdbembed.selection.likelihood import AllPairs, placed
from gdbembed.selection.pair_loops import edge_distances
from gdbembed.selection.points import Fit

STEPS, STEP, FRICTION = 1500, 0.35, 0.03
LINEAR_BELOW = 0.02  # K = LINEAR_BELOW·sinh(k), and the prior is flat in k: in log |K|, but for a passage through 0
WIDEST = 6.2  # of k, which makes |K| at most 5
LIMITS = np.array([(-WIDEST, WIDEST), GAMMA, (-8, 12)])  # of the scalars: k, γ and log σ
NEAREST, FURTHEST = 1e-3, 15  # of a radius. The second is in a hyperbolic space, at curvature −1


def starts(fit: Fit) -> list[Fit]:
    """K mixes slowly in a hyperbolic graph, so one chain comes from each side. If they have not met, their pooled
    draws span the gap, and the interval is wide rather than wrong.
    """
    return [fit, replace(fit, curvature=max(12 * fit.curvature, -4.0)) if fit.curvature < 0 else fit]


def sample_curvature(pairs: AllPairs, first: Fit, seed: int, held: bool = False, steps: int = STEPS) -> np.ndarray:
    """Draws of K, after the first third of the chain. If `held`, K keeps its start until then, and the points adapt to it."""
    random = np.random.default_rng([seed, 12])
    radius, direction = polar(first.tangent)
    radius = radius.clip(min=NEAREST)
    log_sigma = math.log(np.square(radius).mean() / direction.shape[1])
    scalars = np.array([math.asinh(first.curvature / LINEAR_BELOW), first.gamma, log_sigma])
    parts = radius[:, None], direction, scalars[:, None]
    velocities = [np.zeros_like(part) for part in parts]  # in units of their thermal spread
    draws = []
    for step in range(steps):
        # Masses follow the chain while it warms up, and are fixed, as they must be, once draws are kept.
        if step % 10 == 0 and step <= steps // 3:
            spreads = _spreads(pairs, radius, direction, _curvature(scalars))
            spreads[2][0] *= not held or step == steps // 3
        friction = FRICTION * (8 if step < steps // 10 else 1)
        gradients = _gradients(pairs, radius, direction, scalars)
        for part, velocity, gradient, spread in zip(parts, velocities, gradients, spreads):
            _advance(part, velocity, gradient, spread, random.standard_normal(part.shape), friction, part is direction)
        _reflect(parts[2], velocities[2], *LIMITS.T[:, :, None])
        curvature = _curvature(scalars)
        furthest = (math.pi if curvature > 0 else FURTHEST) / (abs(curvature) + 1e-12) ** 0.5
        _reflect(parts[0], velocities[0], NEAREST, furthest)
        draws.append(curvature)
    return np.array(draws[steps // 3 :])


def _curvature(scalars: np.ndarray) -> float:
    return LINEAR_BELOW * math.sinh(scalars[0])


def _gradients(pairs: AllPairs, radius: np.ndarray, direction: np.ndarray, scalars: np.ndarray) -> list[np.ndarray]:
    """Of the posterior's energy, by the radii, the directions and the scalars."""
    nodes, dim = direction.shape
    curvature, sigma = _curvature(scalars), math.exp(scalars[2])
    gradient = pairs.gradient(radius, direction, curvature, scalars[1])
    by_spread = nodes * _log_inside_slope(dim, curvature * sigma)
    by_k = (gradient.by_curvature + by_spread * sigma) * LINEAR_BELOW * math.cosh(scalars[0])
    by_log_sigma = (nodes * dim - np.square(radius).sum() / sigma) / 2 + by_spread * curvature * sigma
    by_radius = gradient.by_radius + radius / sigma - (dim - 1) / radius
    return [by_radius[:, None], gradient.by_direction, np.array([[by_k], [gradient.by_gamma], [by_log_sigma]])]


def _spreads(pairs: AllPairs, radius: np.ndarray, direction: np.ndarray, curvature: float) -> list[np.ndarray]:
    """About how far each radius, direction and scalar wanders while the rest stand still: 1/√mass."""
    nodes, dim = direction.shape
    degree = np.diff(pairs.links.indptr)
    # Far above the mean stiffness, since one close pair can be that stiff.
    turning = 200 + 50 * _turning_stiffness(pairs, radius, direction, curvature)
    usual = np.median(radius)
    reach = math.hypot(curvature, LINEAR_BELOW) * usual**2
    by_k = (degree.sum() * (0.02 + (reach * usual / (6 + 2 * reach)) ** 2 / 4) + nodes * dim * (curvature > 0)) / 4
    masses = 1 + 0.5 * degree + dim / radius**2, turning, np.array([by_k, degree.sum() / 2 + 1, nodes * dim / 2])
    return [mass**-0.5 for mass in masses]


def _turning_stiffness(pairs: AllPairs, radius: np.ndarray, direction: np.ndarray, curvature: float) -> np.ndarray:
    """About how sharply each point's edges resist a change of its direction."""
    length = edge_distances(pairs.links, placed(radius, direction, curvature))
    sine, arm = (np.multiply(*stereographic(values, curvature)) for values in (length, radius))  # sin(√K·x)/√K
    edges = csr_array((1 / sine.clip(min=1), tuple(pairs.links.ends.T)), (pairs.nodes,) * 2)
    return arm * (edges @ arm + arm @ edges)


@vectorised
def _advance(
    part: np.ndarray,
    velocity: np.ndarray,
    gradient: np.ndarray,
    spread: np.ndarray,
    noise: np.ndarray,
    friction: float,
    is_direction: bool,
) -> None:
    """A kick, half a drift, friction with noise, and the other half. Directions stay unit rows."""
    heat = math.sqrt(1 - (1 - friction) ** 2)
    for i in range(len(part)):
        along = squares = 0.0
        for d in range(part.shape[1]):
            velocity[i, d] -= min(max(STEP * spread[i] * gradient[i, d], -3), 3)
            along += is_direction * velocity[i, d] * part[i, d]
        for d in range(part.shape[1]):
            before = velocity[i, d] - along * part[i, d]
            velocity[i, d] = (1 - friction) * before + heat * noise[i, d]
            part[i, d] += STEP / 2 * spread[i] * (before + velocity[i, d])
            squares += part[i, d] ** 2
        if is_direction:
            for d in range(part.shape[1]):
                part[i, d] /= math.sqrt(squares)


def _reflect(value: np.ndarray, velocity: np.ndarray, low: float | np.ndarray, high: float | np.ndarray) -> None:
    inside = value.clip(low, high)
    velocity[inside != value] *= -1
    value[:] = (2 * inside - value).clip(low, high)


def _log_inside_slope(dim: int, spread: float) -> float:
    """The slope of log W by `spread`, which is K times the one variance."""
    if spread < 1e-3:
        return 0.0
    low, high = np.log(chdtr(dim, math.pi**2 / (spread * np.array([1, 1.0001]))))
    return float(high - low) / (0.0001 * spread)
