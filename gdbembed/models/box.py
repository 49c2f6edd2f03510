"""Hard boxes (Vilnis et al. 2018): e^(−E) is exactly the share of v's box that lies inside u's.

Disjoint boxes have no gradient, so training runs at the temperatures `tau` and `nu` and lowers them as it cools. The
published ones are not 0 but 10⁻⁹: disjoint boxes then get a huge energy that still ranks them by their gap.
"""

from dataclasses import dataclass

from gdbembed.models.core.formula import Expr, fabs
from gdbembed.models.gumbel_box import GumbelBox


@dataclass(frozen=True)
class Box(GumbelBox):
    def constants(self) -> dict[str, float]:
        return {name: 1e-9 * value for name, value in super().constants().items()}

    def training_constants(self, cooled: float) -> dict[str, float]:
        return {name: 0.1**cooled * value for name, value in super().constants().items()}

    def least_outside(self, twice_protruding: Expr, width: Expr, nu: Expr) -> Expr:
        beyond = twice_protruding / 2 - width
        gap = (beyond + fabs(beyond)) / 2  # between disjoint boxes, across which the slope is nearly 1/ν
        return super().least_outside(twice_protruding - 2 * gap, width, nu) + 0.7 * gap / nu
