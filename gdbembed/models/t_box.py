"""Boxes with learned temperatures (Boratko et al. 2021): a τ and a ν for each node and dimension.

A pair uses the mean of its two ends' values. `tau` and `nu` are where they start.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gdbembed.models.core.base import Parameter, Symbols
from gdbembed.models.core.formula import Expr
from gdbembed.models.core.init import InitContext
from gdbembed.models.gumbel_box import GumbelBox


@dataclass(frozen=True)
class TBox(GumbelBox):
    def fields(self) -> Sequence[Parameter]:
        return [
            *super().fields(),
            Parameter("tau", self.tau / 3, 3 * self.nu, 0.3),
            Parameter("nu", self.nu / 10, 10 * self.nu, 0.3),
        ]

    def constants(self) -> dict[str, float]:
        return {}

    def temperatures(self, u: Symbols, v: Symbols, c: Symbols) -> tuple[Expr, Expr]:
        return (u.tau + v.tau) / 2, (u.nu + v.nu) / 2

    def init(self, context: InitContext) -> Mapping[str, Any]:
        return {**super().init(context), "tau": self.tau, "nu": self.nu}
