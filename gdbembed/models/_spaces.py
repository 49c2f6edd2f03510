"""What the three spaces of constant curvature have in common: E = softplus(distance − γ), with no direction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from gdbembed.formula import Expr, softplus
from gdbembed.models._base import Model, Parameter, Symbols

GAMMA = 0.1, 10.0


@dataclass(frozen=True)
class Space(Model):
    """Curved points lie in the space of curvature ±1, and the learned `radius`, 1/√|K|, scales their distances."""

    symmetric = True
    sign: ClassVar[int]

    def scalars(self) -> Sequence[Parameter]:
        radius = [Parameter("radius", 0.1, 100, rate=0.3)] if self.sign else []
        return [Parameter("gamma", GAMMA[0], GAMMA[1], rate=0.3), *radius]

    def distance(self, sums: Sequence[Expr]) -> Expr:
        """At curvature ±1 or 0."""
        raise NotImplementedError

    def head(self, sums: Sequence[Expr], c: Symbols) -> Expr:
        return softplus((c.radius if self.sign else 1) * self.distance(sums) - c.gamma)

    def curvature(self, values: Mapping[str, Any]) -> float:
        return self.sign / values.get("radius", 1) ** 2
