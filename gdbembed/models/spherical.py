"""Unit vectors of dim + 1 coordinates, on a sphere with learned curvature K = 1/radius². Symmetric.

E = softplus(d − γ),    d = radius · angle(u, v) = 2·radius·atan2(‖u − v‖, ‖u + v‖)
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gdbembed.models.core.base import Symbols, in_shell
from gdbembed.models.core.formula import Expr, atan2, sqrt
from gdbembed.models.core.init import InitContext
from gdbembed.models.core.spaces import Space


@dataclass(frozen=True)
class Spherical(Space):
    sign = 1
    learning_rate = 0.2
    ranking_rate = 0.8

    @property
    def width(self) -> int:
        return self.dim + 1

    def terms(self, u: Symbols, v: Symbols, c: Symbols) -> Sequence[Expr]:
        return [(u.point - v.point) ** 2, (u.point + v.point) ** 2]

    def distance(self, sums: Sequence[Expr]) -> Expr:
        return 2 * atan2(sqrt(sums[0] + 1e-14), sqrt(sums[1] + 1e-14))

    def constrain(self, x: Symbols, norm2: Expr) -> Mapping[str, Expr]:
        return {"point": in_shell(x.point, norm2, 1, 1)}

    def init(self, context: InitContext) -> Mapping[str, Any]:
        return {"point": context.position, "gamma": 4.0, "radius": 8.0}
