"""Points in the Poincaré ball, with learned curvature K = −1/radius². Symmetric.

    E = softplus(d − γ),    d = 2·radius·asinh(‖u − v‖ / √((1 − ‖u‖²)(1 − ‖v‖²)))

Nothing here subtracts two large numbers, and points stay within 13 units of the origin, so float32 stays finite.

A relation could move a point out of the ball. So with relations x is the point (√(1 + ‖x‖²), x) of the hyperboloid, which
any vector is.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gdbembed.models.core.base import Symbols, in_shell
from gdbembed.models.core.formula import Expr, fmax, log, sqrt
from gdbembed.models.core.init import InitContext
from gdbembed.models.core.spaces import Space

EDGE = 1 - 4e-6


@dataclass(frozen=True)
class Hyperbolic(Space):
    sign = -1
    learning_rate = 0.4

    def terms(self, u: Symbols, v: Symbols, c: Symbols) -> Sequence[Expr]:
        return [u.point**2, v.point**2, (u.point - v.point) ** 2]

    def distance(self, sums: Sequence[Expr]) -> Expr:
        uu, vv, apart = sums
        sinh2 = apart / (fmax(1 - uu, 1e-6) * fmax(1 - vv, 1e-6)) + 1e-14
        if self.relations:
            sinh2 = fmax(apart - (sqrt(1 + uu) - sqrt(1 + vv)) ** 2, 0) / 4 + 1e-14
        return 2 * log(sqrt(sinh2) + sqrt(1 + sinh2))

    def metric_factor(self, norm2: Expr) -> Expr:
        return super().metric_factor(norm2) if self.relations else (1 - norm2) / 2

    def constrain(self, x: Symbols, norm2: Expr) -> Mapping[str, Expr]:
        return {} if self.relations else {"point": in_shell(x.point, norm2, 0, EDGE)}

    def init(self, context: InitContext) -> Mapping[str, Any]:
        out = 2.0 * context.out_degree.clip(min=1) ** -0.2  # hubs begin nearer the origin
        norm = np.sinh(out) if self.relations else np.tanh(out / 2)
        return {"point": norm[:, None] * context.position, "gamma": 6.0, "radius": 3.0}
