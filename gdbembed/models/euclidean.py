"""Points in flat space. Symmetric.

E = softplus(‖u − v‖ − γ)
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gdbembed.models.core.base import Symbols
from gdbembed.models.core.formula import Expr, sqrt
from gdbembed.models.core.init import InitContext
from gdbembed.models.core.spaces import Space


@dataclass(frozen=True)
class Euclidean(Space):
    sign = 0
    learning_rate = 1.5
    ranking_rate = 3.0

    def terms(self, u: Symbols, v: Symbols, c: Symbols) -> Sequence[Expr]:
        return [(u.point - v.point) ** 2]

    def distance(self, sums: Sequence[Expr]) -> Expr:
        return sqrt(sums[0] + 1e-14)

    def init(self, context: InitContext) -> Mapping[str, Any]:
        return {"point": 8.0 * context.position, "gamma": 4.0}
