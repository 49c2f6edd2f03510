"""Hyperbolic entailment cones (Ganea et al. 2018): the angle by which v misses the cone at u, in the Poincaré ball.

    E = max(0, Ξ(u, v) − ψ(u)),    ψ(u) = asin(K(1 − ‖u‖²)/‖u‖),    K = 0.1

Ξ is the angle at u between the ray from the origin and the geodesic to v. A negative inside a cone has no gradient,
so training rounds the corner of the max, by `softness`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gdbembed.models.core.base import Model, Symbols, in_shell
from gdbembed.models.core.formula import Expr, atan2, fmax, softplus, sqrt
from gdbembed.models.core.init import InitContext
from gdbembed.runtime.errors import InputError

K = 0.1
INNER, OUTER = 0.1, 0.9999  # ψ is undefined below a norm of 0.099


@dataclass(frozen=True)
class Cones(Model):
    min_dim = 2
    learning_rate = 0.1

    def with_relations(self, count: int) -> Self:
        if count:  # an angle is bounded, and a moved cone leaves the ball
            raise InputError("cones cannot tell relations apart. Use another model, or a graph of one relation.")
        return self

    def constants(self) -> dict[str, float]:
        return {"softness": 1e-9}

    def training_constants(self, cooled: float) -> dict[str, float]:
        return {"softness": 0.1 * 0.3**cooled}

    def terms(self, u: Symbols, v: Symbols, c: Symbols) -> Sequence[Expr]:
        return [u.point**2, u.point * (v.point - u.point), (v.point - u.point) ** 2]

    def head(self, sums: Sequence[Expr], c: Symbols) -> Expr:
        uu, outward, apart = sums  # by sine and cosine, since acos loses small angles
        angle = atan2(sqrt(fmax(uu * apart - outward**2, 1e-20)), outward - uu * apart / (1 - uu) + 1e-9)
        aperture = atan2(K * (1 - uu), sqrt(uu - (K * (1 - uu)) ** 2))
        return c.softness * softplus((angle - aperture) / c.softness)

    def metric_factor(self, norm2: Expr) -> Expr:
        return (1 - norm2) / 2

    def constrain(self, x: Symbols, norm2: Expr) -> Mapping[str, Expr]:
        return {"point": in_shell(x.point, norm2, INNER, OUTER)}

    def init(self, context: InitContext) -> Mapping[str, Any]:
        members, containers = context.out_degree + 1.0, context.in_degree + 1.0
        radius = np.clip(0.3 * (containers / members) ** 0.15, 1.1 * INNER, 0.9)
        jitter = context.random.normal(0, 0.1 / self.dim**0.5, context.position.shape)  # equal points have no angle
        direction = context.position + jitter
        return {"point": radius[:, None] * direction / np.linalg.norm(direction, axis=1, keepdims=True)}
