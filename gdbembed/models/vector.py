"""Two vectors for each node, `point` for the container's end of an edge and `target` for the other.

    E = softplus(−point_u · target_v)

With relations it is ComplEx (Trouillon et al. 2016). A node is z = point + i·target, and a relation is r = scale + i·turn:

    E = softplus(LEVEL − Re Σ r · z_u · conj(z_v))
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gdbembed.models.core.base import Model, Parameter, Symbols
from gdbembed.models.core.formula import Expr, softplus, sqrt
from gdbembed.models.core.init import InitContext

LEVEL = 30  # above the scores that training reaches, so that softplus does not flatten the top of a ranking
PENALTY = 0.08  # on the cubed moduli (Lacroix et al. 2018). With a third of it, knowledge graphs are learned by heart


@dataclass(frozen=True)
class Vector(Model):
    learning_rate = 0.25
    reconstruction_boost = 4.0
    ranking_rate = 3.0

    def fields(self) -> Sequence[Parameter]:
        return [Parameter("point"), Parameter("target")]

    def of_a_relation(self) -> Sequence[Parameter]:
        return [Parameter("scale", rate=0.5), Parameter("turn", rate=0.5)]

    def relate(self, u: Symbols, v: Symbols, c: Symbols) -> Mapping[Expr, Expr]:
        return {u.point: c.scale * u.point - c.turn * u.target, u.target: c.turn * u.point + c.scale * u.target}

    def penalty(self, u: Symbols, v: Symbols, c: Symbols) -> Expr:
        squares = (re**2 + im**2 + 1e-9 for re, im in ((u.point, u.target), (v.point, v.target), (c.scale, c.turn)))
        return PENALTY * sum(square * sqrt(square) for square in squares)

    def terms(self, u: Symbols, v: Symbols, c: Symbols) -> Sequence[Expr]:
        return [u.point * v.point + u.target * v.target if self.relations else u.point * v.target]

    def head(self, sums: Sequence[Expr], c: Symbols) -> Expr:
        return softplus((LEVEL if self.relations else 0) - sums[0])

    def init(self, context: InitContext) -> Mapping[str, Any]:
        if self.relations:
            return {"point": context.position, "target": context.position[:, ::-1]}
        point, target = 3 * context.position_of_targets, 3 * context.position
        point[:, 0], target[:, 0] = np.array([1, -1]) * 3  # most pairs are no edge
        return {"point": point, "target": target}
