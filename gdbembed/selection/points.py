"""Fitting points under the wrapped normal prior, to score them. The winner's become the init of its training."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gdbembed.models.hyperbolic import EDGE
from gdbembed.runtime.jit import vectorised
from gdbembed.selection.codelength import GAMMA
from gdbembed.selection.gaussian import SIGMA
from gdbembed.selection.geometry import polar, sinc
from gdbembed.selection.likelihood import AllPairs, Gradient

SIGNS = {"euclidean": 0, "hyperbolic": -1, "spherical": 1}
STEPS = 160  # by which the order of the candidates has settled
POINT_RATE, SCALE_RATE, GAMMA_RATE = 0.9, 0.03, 0.12  # γ has further to go than log √|K|
MOMENTUM_STEP, POWER_STEP = 0.2, 0.02  # Adam's 1 − β₁ and 1 − β₂, short to suit so few steps
LEAST_STRETCH = 0.3  # or a point near the sphere's antipode would spin around it
FURTHEST = {-1: 2 * math.atanh(EDGE), 0: math.inf, 1: 0.99 * math.pi}  # at curvature ±1
# The prior's Jacobian draws points to a sphere's antipode with no bound, so its slope is cut off here. At 3 the fits of
# spherical graphs stop short, and at 8 small graphs of any kind collapse.
STRONGEST_PULL = 5.0
FIRST_CURVATURES = {-1: -0.3, 0: 0.0, 1: 0.1}
SCALES = 0.01, 10.0  # of √|K|


@dataclass(frozen=True)
class Fit:
    tangent: np.ndarray
    curvature: float
    gamma: float

    def values(self) -> dict[str, Any]:
        """The same points, as the parameters of the model of their space."""
        scale = abs(self.curvature) ** 0.5
        if not scale:
            return {"point": self.tangent, "gamma": self.gamma}
        radius, direction = polar(self.tangent)
        angle = scale * radius[:, None]
        point = (
            np.tanh(angle / 2) * direction
            if self.curvature < 0
            else np.hstack([np.cos(angle), np.sin(angle) * direction])
        )
        return {"point": point, "gamma": self.gamma, "radius": 1 / scale}


def init(position: np.ndarray, degree: np.ndarray, sign: int) -> Fit:
    """Directions from the graph, with hubs nearer the centre. On a sphere that is the antipode, where codes are shorter."""
    smallness = np.median(degree) / degree
    curvature = FIRST_CURVATURES[sign]
    if sign > 0:
        radius, gamma = (math.pi - (0.7 * smallness**0.3).clip(max=2)) / curvature**0.5, 0.5
    else:
        radius, gamma = 6 * smallness**0.15, 2.0
    return Fit(radius[:, None] * polar(position)[1], curvature, gamma)


def fit(pairs: AllPairs, first: Fit, prior: bool = True) -> Fit:
    """The likeliest points under the likelihood of all pairs, which is what their code length is taken at.

    Points are kept at curvature ±1, as an `angle` and a direction. `scale`, √|K|, turns them into the space's own.
    """
    sign = int(np.sign(first.curvature))
    scale, gamma = abs(first.curvature) ** 0.5 or 1.0, first.gamma
    angle, direction = polar(first.tangent * scale)
    on_points = _GeodesicAdam(angle, direction, sign)
    on_scale, on_gamma = _Adam(), _Adam()
    for step in range(STEPS):
        curvature = sign * scale**2
        gradient = pairs.gradient(angle / scale, direction, curvature, gamma)
        by_log_scale = 2 * curvature * gradient.by_curvature - (gradient.by_radius * angle).sum() / scale
        gradient = gradient._replace(by_radius=gradient.by_radius / scale)
        if prior:
            _add_prior(gradient, angle, direction, sign)
            by_log_scale -= direction.size

        cooling = min(1.0, 2 * (1 - step / STEPS))
        on_points.step(gradient, POINT_RATE * cooling * scale)
        gamma = _within(gamma - GAMMA_RATE * cooling * on_gamma(gradient.by_gamma), GAMMA)
        if sign:
            scale = _within(scale * math.exp(-SCALE_RATE * cooling * on_scale(by_log_scale)), SCALES)
    return Fit(angle[:, None] / scale * direction, sign * scale**2, gamma)


def _within(value: float, limits: tuple[float, float]) -> float:
    return min(max(value, limits[0]), limits[1])


@vectorised
def _add_prior(gradient: Gradient, angle: np.ndarray, direction: np.ndarray, sign: int) -> None:
    nodes, dim = direction.shape
    precision = np.zeros(dim)
    for i in range(nodes):
        for d in range(dim):
            precision[d] += (angle[i] * direction[i, d]) ** 2
    for d in range(dim):
        precision[d] = 1 / min(max(precision[d] / nodes, SIGMA[0]), SIGMA[1])
    for i in range(nodes):
        along = 0.0
        for d in range(dim):
            along += precision[d] * direction[i, d] ** 2
        for d in range(dim):
            gradient.by_direction[i, d] += angle[i] ** 2 * (precision[d] - along) * direction[i, d]
        gradient.by_radius[i] += angle[i] * along
        if sign:
            tangent = math.tan(angle[i]) if sign > 0 else math.tanh(angle[i])
            gradient.by_radius[i] += max((dim - 1) * (1 / tangent - 1 / angle[i]), -STRONGEST_PULL)


class _Adam:
    """The direction of each step for one number, of about unit length."""

    def __init__(self) -> None:
        self.steps = 0
        self.momentum = self.power = 0.0

    def __call__(self, gradient: float) -> float:
        self.steps += 1
        self.momentum += (gradient - self.momentum) * max(MOMENTUM_STEP, 1 / self.steps)
        self.power += (gradient**2 - self.power) * max(POWER_STEP / 2, 1 / self.steps)
        return self.momentum / (math.sqrt(self.power) + 1e-9)


class _GeodesicAdam:
    """Adam on each point's angle and direction, in place, with steps of equal length in the space itself."""

    def __init__(self, angle: np.ndarray, direction: np.ndarray, sign: int) -> None:
        self.state = angle, direction, np.zeros_like(direction), np.zeros_like(angle)
        self.sign = sign
        self.steps = 0

    def step(self, gradient: Gradient, length: float) -> None:
        self.steps += 1
        _move(*self.state, gradient, length, max(POWER_STEP, 1 / self.steps), self.sign, FURTHEST[self.sign])


@vectorised
def _move(
    angles: np.ndarray,
    direction: np.ndarray,
    momentum: np.ndarray,
    power: np.ndarray,
    gradient: Gradient,
    length: float,
    power_step: float,
    sign: int,
    furthest: float,
) -> None:
    nodes, dim = direction.shape
    for i in range(nodes):
        angle = angles[i]
        shrink = 1 / max(sinc(sign * angle**2), LEAST_STRETCH)  # of a sideways move, against flat space
        outward, sideways = gradient.by_radius[i], shrink / angle
        squares = along = 0.0
        for d in range(dim):
            slope = outward * direction[i, d] + sideways * gradient.by_direction[i, d]
            momentum[i, d] += MOMENTUM_STEP * (slope - momentum[i, d])
            squares += slope**2
            along += momentum[i, d] * direction[i, d]
        power[i] += power_step * (squares - power[i])
        rate = length / (math.sqrt(power[i]) + 1e-9)
        angle -= rate * along
        squares = 1e-24
        for d in range(dim):
            direction[i, d] = angle * direction[i, d] - rate * shrink * (momentum[i, d] - along * direction[i, d])
            squares += direction[i, d] ** 2
        norm = math.sqrt(squares)
        for d in range(dim):
            direction[i, d] *= 1 / norm
        # In a curved space a sideways move turns a point, and must not carry it outward.
        angles[i] = max(min(abs(angle), furthest) if sign else norm, 1e-9)
