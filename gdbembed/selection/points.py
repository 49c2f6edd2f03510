"""Fitting points under the wrapped normal prior, to score them. The winner's become the init of its training."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gdbembed.models.hyperbolic import EDGE
from gdbembed.selection.codelength import GAMMA, log_jacobian
from gdbembed.selection.gaussian import SIGMA
from gdbembed.selection.geometry import sinc
from gdbembed.selection.likelihood import AllPairs

SIGNS = {"euclidean": 0, "hyperbolic": -1, "spherical": 1}
STEPS = 160  # by which the order of the candidates has settled
POINT_RATE, SCALE_RATE, GAMMA_RATE = 0.9, 0.03, 0.12  # γ has further to go than log √|K|
MOMENTUM_STEP, POWER_STEP = 0.2, 0.02  # Adam's 1 − β₁ and 1 − β₂, short to suit so few steps
LEAST_STRETCH = 0.3  # or a point near the sphere's antipode would spin around it
FURTHEST = {-1: 2 * math.atanh(EDGE), 0: math.inf, 1: 0.99 * math.pi}  # at curvature ±1
SCALES = math.log(0.01), math.log(10)  # of √|K|


@dataclass(frozen=True)
class Fit:
    tangent: Tensor
    curvature: float
    gamma: float

    def values(self) -> dict[str, Any]:
        """The same points, as the parameters of the model of their space."""
        tangent = self.tangent.cpu().numpy()
        scale = abs(self.curvature) ** 0.5
        if not scale:
            return {"point": tangent, "gamma": self.gamma}
        radius = np.linalg.norm(tangent, axis=1, keepdims=True).clip(min=1e-12)
        angle, direction = scale * radius, tangent / radius
        point = (
            np.tanh(angle / 2) * direction
            if self.curvature < 0
            else np.hstack([np.cos(angle), np.sin(angle) * direction])
        )
        return {"point": point, "gamma": self.gamma, "radius": 1 / scale}


def init(position: np.ndarray, degree: np.ndarray, sign: int, device: str) -> Fit:
    """Directions from the graph, with hubs nearer the origin."""
    radius = 6 * (degree / np.median(degree)) ** -0.15
    direction = position / np.linalg.norm(position, axis=1, keepdims=True).clip(min=1e-12)
    return Fit(torch.tensor(radius[:, None] * direction, device=device), {-1: -0.3, 0: 0.0, 1: 0.1}[sign], 2.0)


def fit(pairs: AllPairs, first: Fit, prior: bool = True) -> Fit:
    """The likeliest points under the likelihood of all pairs, which is what their code length is taken at.

    Points are kept at curvature ±1, and `scale`, √|K|, turns them into the space's own.
    """
    sign = int(np.sign(first.curvature))
    scale = abs(first.curvature) ** 0.5 or 1
    point = (first.tangent * scale).requires_grad_()
    log_scale, gamma = (point.new_tensor(value, requires_grad=True) for value in (math.log(scale), first.gamma))
    on_points = _GeodesicAdam(point, sign)
    on_scalars = torch.optim.Adam([{"params": [log_scale]}, {"params": [gamma]}], betas=(1 - MOMENTUM_STEP, 0.99))
    for step in range(STEPS):
        loss = pairs.loss(point / log_scale.exp(), sign * log_scale.exp() ** 2, gamma)
        if prior:
            loss = loss + _prior_loss(point, log_scale, sign)
        gradient, log_scale.grad, gamma.grad = torch.autograd.grad(loss, [point, log_scale, gamma])

        cooling = min(1.0, 2 * (1 - step / STEPS))
        for group, rate in zip(on_scalars.param_groups, (SCALE_RATE, GAMMA_RATE)):
            group["lr"] = rate * cooling
        with torch.no_grad():
            on_points.step(gradient, POINT_RATE * cooling * log_scale.exp())
            on_scalars.step()
            log_scale.clamp_(*(SCALES if sign else (0, 0)))
            gamma.clamp_(*GAMMA)
    scale = math.exp(log_scale.item())
    return Fit(point.detach() / scale, sign * scale**2, gamma.item())


def _prior_loss(point: Tensor, log_scale: Tensor, sign: int) -> Tensor:
    """On the sphere the Jacobian stays out, since it would make the objective unbounded at the antipode."""
    variances = point.square().mean(0)
    sigma = variances.detach().clamp(*SIGMA)
    loss = len(point) * ((variances / sigma).sum() / 2 - point.shape[1] * log_scale)
    return loss + log_jacobian(point, sign).sum() if sign < 0 else loss


class _GeodesicAdam:
    """Adam on each point's radius and direction, with steps of equal length in the space itself."""

    def __init__(self, point: Tensor, sign: int) -> None:
        self.point = point
        self.sign = sign
        self.steps = 0
        self.momentum = torch.zeros_like(point)
        self.power = point.new_zeros(len(point), 1)

    def step(self, gradient: Tensor, length: Tensor) -> None:
        self.steps += 1
        radius = self.point.norm(dim=1, keepdim=True).clamp(min=1e-9)
        direction = self.point / radius
        stretch = sinc(self.sign * radius**2).clamp(min=LEAST_STRETCH)  # of a sideways move, against flat space
        gradient = _scale_sideways(gradient, direction, 1 / stretch)
        self.momentum.lerp_(gradient, MOMENTUM_STEP)
        self.power.lerp_(gradient.square().sum(1, keepdim=True), max(POWER_STEP, 1 / self.steps))
        move = -length * self.momentum / (self.power.sqrt() + 1e-9)
        moved = self.point + _scale_sideways(move, direction, 1 / stretch)
        if self.sign:  # a sideways move turns a point, and must not carry it outward
            new_radius = (radius + (move * direction).sum(1, keepdim=True)).abs().clamp(max=FURTHEST[self.sign])
            moved *= new_radius / moved.norm(dim=1, keepdim=True).clamp(min=1e-12)
        self.point.copy_(moved)


def _scale_sideways(vector: Tensor, direction: Tensor, factor: Tensor) -> Tensor:
    along = (vector * direction).sum(1, keepdim=True) * direction
    return along + (vector - along) * factor
