"""Spaces of any constant curvature K, in one set of formulas that is smooth through K = 0.

A point is its tangent vector at the origin. Two points' `gap` is (1 − cos(√K·d))/K, which is d²/2 in flat space. It is
an inner product of the points' `factors`, so a matrix product gives it for all pairs.
"""

import torch
from torch import Tensor

SERIES_BELOW = 1e-3


def sinc(square: Tensor) -> Tensor:
    """sin(x)/x of x², which for a negative square is sinh(|x|)/|x|."""
    root = square.abs().clamp(min=SERIES_BELOW).sqrt()
    exact = torch.where(square > 0, root.sin(), root.sinh()) / root
    return torch.where(square.abs() < SERIES_BELOW, 1 - square / 6 + square**2 / 120, exact)


def factors(tangent: Tensor, curvature: Tensor) -> tuple[Tensor, Tensor]:
    radius2 = tangent.square().sum(-1, keepdim=True)
    sideways = tangent * sinc(curvature * radius2)
    lift = radius2 / 2 * sinc(curvature * radius2 / 4) ** 2
    return torch.cat([lift, torch.ones_like(lift), sideways], -1), torch.cat(
        [1 - curvature * lift, lift, -sideways], -1
    )


def distance(gap: Tensor, curvature: float) -> tuple[Tensor, Tensor]:
    """Distances, and the reciprocal of their slope by the gap. It has no gradient, and overwrites `gap`."""
    if abs(curvature) < 1e-9:
        flat = gap.clamp_(min=1e-8).mul_(2).sqrt_()
        return flat, flat
    scale = abs(curvature) ** 0.5
    sine2 = gap.clamp_(min=1e-8).mul_(scale**2 / 2)  # of half the angle
    if curvature > 0:
        cosine = (1 - sine2.clamp_(max=1 - 1e-6)).sqrt_()
        half = sine2.sqrt_().asin()
    else:
        cosine = (1 + sine2).sqrt_()
        half = (sine2.sqrt_() + cosine).log_()
    return half.mul_(2 / scale), cosine.mul_(sine2).mul_(2 / scale)


def pair_distances(tangent: Tensor, curvature: float, pairs: Tensor) -> Tensor:
    left, right = factors(tangent, tangent.new_tensor(curvature))
    gaps = [(left[some[0]] * right[some[1]]).sum(-1) for some in pairs.split(50_000, dim=1)]
    return distance(torch.cat(gaps), curvature)[0]
