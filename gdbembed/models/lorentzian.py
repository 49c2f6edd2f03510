"""Squared Lorentzian distance, with a penalty where the container lies further out (Law et al. 2019).

    E = ‖u − v‖²_L + α·softplus(‖u‖ − ‖v‖),    with x lifted to (√(‖x‖² + β), x)

α and β are learned.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gdbembed.models.core.base import Model, Parameter, Symbols
from gdbembed.models.core.formula import Expr, fmax, softplus, sqrt
from gdbembed.models.core.init import InitContext


@dataclass(frozen=True)
class Lorentzian(Model):
    learning_rate = 0.3

    def scalars(self) -> Sequence[Parameter]:
        return [Parameter("alpha", 0.5, 10, rate=0.1), Parameter("beta", 0.1, 100, rate=0.1)]

    def terms(self, u: Symbols, v: Symbols, c: Symbols) -> Sequence[Expr]:
        return [u.point**2, v.point**2, (u.point - v.point) ** 2]

    def head(self, sums: Sequence[Expr], c: Symbols) -> Expr:
        uu, vv, apart = sums
        distance = fmax(apart - (sqrt(uu + c.beta) - sqrt(vv + c.beta)) ** 2, 0)  # equals −2β − 2⟨u, v⟩_L
        return distance + c.alpha * softplus(sqrt(uu + 1e-12) - sqrt(vv + 1e-12))

    def init(self, context: InitContext) -> Mapping[str, Any]:
        return {"point": 2.0 * context.position, "alpha": 1, "beta": 1}
