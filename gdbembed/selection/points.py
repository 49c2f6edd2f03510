"""Fitting points under the wrapped normal prior, and sampling them to learn the curvature."""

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
STEPS = 160
FURTHEST = {-1: 2 * math.atanh(EDGE), 0: math.inf, 1: 0.99 * math.pi}  # at curvature ±1
SCALES = math.log(0.01), math.log(10)  # of √|K|


@dataclass(frozen=True)
class Fit:
    tangent: Tensor
    curvature: float
    gamma: float

    def values(self) -> dict[str, Any]:
        """The same points, as the parameters of the model of their space."""
        tangent, scale = self.tangent.cpu().numpy(), abs(self.curvature) ** 0.5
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


def start(position: np.ndarray, degree: np.ndarray, sign: int, device: str) -> Fit:
    """Directions from the graph, with hubs nearer the origin."""
    radius = 6 * (degree / np.median(degree)) ** -0.15
    direction = position / np.linalg.norm(position, axis=1, keepdims=True).clip(min=1e-12)
    return Fit(torch.tensor(radius[:, None] * direction, device=device), {-1: -0.3, 0: 0.0, 1: 0.1}[sign], 2.0)


def fit(
    pairs: AllPairs,
    first: Fit,
    steps: int = STEPS,
    prior: bool = True,
    rate: float = 1.0,
    fixed_curvature: bool = False,
) -> Fit:
    """Adam on each point's radius and direction, with steps of equal length in the space itself.

    On the sphere the prior's Jacobian stays out of the objective, which it would make unbounded at the antipode.
    """
    sign = int(np.sign(first.curvature))
    tangent, scale = first.tangent.clone(), first.tangent.new_tensor(abs(first.curvature) ** 0.5 or 1)
    point, scalars = (
        (tangent * scale).requires_grad_(),
        torch.stack([scale.log(), scale.new_tensor(first.gamma)]).requires_grad_(),
    )
    momentum, power = torch.zeros_like(point), point.new_zeros(len(point), 1)
    adam = torch.optim.Adam([scalars], betas=(0.8, 0.99))
    limits = point.new_tensor([SCALES if sign and not fixed_curvature else (math.log(scale),) * 2, GAMMA]).T
    for step in range(steps):
        step_size, scale = rate * min(1.0, 2 * (1 - step / steps)), scalars[0].exp()
        loss = pairs.loss(point / scale, sign * scale**2, scalars[1])
        if prior:
            squares = point.square().mean(0)
            sigma = squares.detach().clamp(*SIGMA)
            loss = loss + len(point) * ((squares / sigma).sum() / 2 - point.shape[1] * scalars[0])
            loss = loss + (log_jacobian(point, sign).sum() if sign < 0 else 0)
        gradient, by_scalars = torch.autograd.grad(loss, [point, scalars])
        with torch.no_grad():
            radius = point.norm(dim=1, keepdim=True).clamp(min=1e-9)
            direction, stretch = point / radius, sinc(sign * radius**2).clamp(min=0.3)
            gradient = _scale_sideways(gradient, direction, 1 / stretch)
            momentum.lerp_(gradient, 0.2)
            power.lerp_(gradient.square().sum(1, keepdim=True), max(0.02, 1 / (step + 1)))
            move = -0.9 * step_size * scale * momentum / (power.sqrt() + 1e-9)
            outward = (radius + (move * direction).sum(1, keepdim=True)).clamp(-FURTHEST[sign], FURTHEST[sign])
            turned = point + _scale_sideways(move, direction, 1 / stretch)
            point.copy_(turned * outward.abs() / turned.norm(dim=1, keepdim=True).clamp(min=1e-12) if sign else turned)
            scalars.grad, adam.param_groups[0]["lr"] = by_scalars, 0.03 * step_size
            before = scalars.clone()
            adam.step()
            scalars[1] += 3 * (scalars[1] - before[1])  # γ has further to go than log √|K|
            scalars.clamp_(*limits)
    log_scale, gamma = scalars.tolist()
    return Fit(point.detach() / math.exp(log_scale), sign * math.exp(2 * log_scale), gamma)


def _scale_sideways(vector: Tensor, direction: Tensor, factor: Tensor) -> Tensor:
    along = (vector * direction).sum(1, keepdim=True) * direction
    return along + (vector - along) * factor
