"""What the three spaces of constant curvature have in common: E = softplus(distance − γ), with no direction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gdbembed.models.core.base import Model, Parameter, Symbols
from gdbembed.models.core.formula import Expr, softplus
from gdbembed.runtime.errors import InputError


@dataclass(frozen=True)
class Space(Model):
    """Curved points lie in the space of curvature ±1, and the learned `radius`, 1/√|K|, scales their distances."""

    max_gamma: float = 10.0  # a higher limit allows sharper thresholds, which reconstruction needs

    sign: ClassVar[int]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 6 <= self.max_gamma <= 1e4:
            raise InputError(f"max_gamma must be from 6 to 10000, not {self.max_gamma}.")

    @property
    def symmetric(self) -> bool:
        return not self.relations

    def scalars(self) -> Sequence[Parameter]:
        radius = [Parameter("radius", 0.1, 100, rate=0.3 * (self.max_gamma / 10) ** 0.5)] if self.sign else []
        return [Parameter("gamma", 0.1, self.max_gamma, rate=0.03 * self.max_gamma), *radius]

    def distance(self, sums: Sequence[Expr]) -> Expr:
        """At curvature ±1 or 0."""
        raise NotImplementedError

    def head(self, sums: Sequence[Expr], c: Symbols) -> Expr:
        return softplus((c.radius if self.sign else 1) * self.distance(sums) - c.gamma)

    def curvature(self, values: Mapping[str, Any]) -> float:
        return self.sign / float(np.median(values.get("radius", 1))) ** 2  # relations have a radius each
