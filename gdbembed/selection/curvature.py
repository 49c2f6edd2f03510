"""The curvature's posterior. Optimising the points shrinks |K| several times over; sampling them does not.

Underdamped Langevin dynamics run over the points, their one variance, γ and signed K, on the exact likelihood.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy.special import chdtr
from torch import Tensor

from gdbembed.selection.codelength import GAMMA
from gdbembed.selection.likelihood import AllPairs
from gdbembed.selection.points import Fit

STEPS, STEP, FRICTION = 1500, 0.35, 0.03
LINEAR_BELOW = 0.02  # K = LINEAR_BELOW·sinh(k), and the prior is flat in k: in log |K|, but for a passage through 0
WIDEST = 6.2  # of k, which makes |K| at most 5


def starts(fit: Fit) -> list[Fit]:
    """K mixes slowly in a hyperbolic graph, so one chain comes from each side. If they have not met, their pooled
    draws span the gap, and the interval is wide rather than wrong.
    """
    return [fit, replace(fit, curvature=max(12 * fit.curvature, -4.0)) if fit.curvature < 0 else fit]


def sample_curvature(pairs: AllPairs, first: Fit, seed: int, held: bool = False, steps: int = STEPS) -> np.ndarray:
    """Draws of K, after the first third of the chain. If `held`, K keeps its start until then, and the points adapt to it."""
    nodes, dim = first.tangent.shape
    degree = pairs.indptr.diff()[:, None].double()
    random = torch.Generator(pairs.device).manual_seed(seed)
    radius = first.tangent.norm(dim=1, keepdim=True).clamp(min=1e-3)
    scalars = radius.new_tensor(
        [math.asinh(first.curvature / LINEAR_BELOW), first.gamma, math.log(radius.square().mean() / dim)]
    )
    radius, direction, scalars = (part.clone().requires_grad_() for part in (radius, first.tangent / radius, scalars))
    parts, draws = (radius, direction, scalars), []
    velocities = [torch.zeros_like(part) for part in parts]  # in units of their thermal spread
    limits = radius.new_tensor([(-WIDEST, WIDEST), GAMMA, (-8, 12)]).T
    for step in range(steps):
        curvature = LINEAR_BELOW * scalars[0].sinh()
        sigma = scalars[2].exp()
        energy = pairs.loss(radius * direction, curvature, scalars[1]) + nodes * dim * scalars[2] / 2
        energy = (
            energy
            + (radius.square() / (2 * sigma) - (dim - 1) * radius.log()).sum()
            + nodes * _log_inside(dim, curvature * sigma)
        )
        gradients = torch.autograd.grad(energy, parts)
        with torch.no_grad():
            # Masses follow the chain while it warms up, and are fixed, as they must be, once draws are kept.
            if step % 10 == 0 and step <= steps // 3:
                stiffness = 1 + 0.5 * degree
                # Far above the mean stiffness, since one close pair can be that stiff.
                turning = 200 + 50 * pairs.turning_stiffness(radius * direction, curvature)
                reach = (curvature.square() + LINEAR_BELOW**2).sqrt() * radius.square().median()
                by_k = (
                    degree.sum() * (0.02 + (reach * radius.median() / (6 + 2 * reach)) ** 2 / 4)
                    + nodes * dim * (curvature > 0)
                ) / 4
                scalar_masses = torch.stack([by_k, degree.sum() / 2, by_k.new_tensor(nodes * dim / 2)])
                spreads = [
                    (stiffness + dim / radius**2).rsqrt(),
                    turning.rsqrt(),
                    scalar_masses.rsqrt(),
                ]
                spreads[2][0] *= not held or step == steps // 3
            friction = FRICTION * (8 if step < steps // 10 else 1)
            for part, velocity, gradient, spread in zip(parts, velocities, gradients, spreads):
                velocity -= (STEP * spread * gradient).clamp(-3, 3)
                if part is direction:
                    velocity -= (velocity * direction).sum(1, keepdim=True) * direction
                part += STEP / 2 * spread * velocity
                noise = torch.randn(part.shape, generator=random, device=part.device, dtype=part.dtype)
                velocity.mul_(1 - friction).add_(noise, alpha=math.sqrt(1 - (1 - friction) ** 2))
                part += STEP / 2 * spread * velocity
            direction /= direction.norm(dim=1, keepdim=True)
            _reflect(scalars, velocities[2], *limits)
            curvature = LINEAR_BELOW * scalars[0].sinh()
            _reflect(
                radius,
                velocities[0],
                radius.new_tensor(1e-3),
                torch.where(curvature > 0, math.pi, 15) / curvature.abs().sqrt(),
            )
            draws.append(curvature)
    return torch.stack(draws[steps // 3 :]).cpu().numpy()


def _reflect(value: Tensor, velocity: Tensor, low: Tensor, high: Tensor) -> None:
    inside = value.clamp(low, high)
    velocity *= torch.where(inside == value, 1, -1)
    value.copy_((2 * inside - value).clamp(low, high))


def _log_inside(dim: int, spread: Tensor) -> Tensor:
    """A stand-in with the gradient of log W, for one variance σ and `spread` = K·σ."""
    at = float(spread.detach())
    if at < 1e-3:
        return 0 * spread
    low, high = np.log(chdtr(dim, math.pi**2 / (at * np.array([1, 1.0001]))))
    return spread * (high - low) / (0.0001 * at)
