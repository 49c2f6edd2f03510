"""Two vectors for each node, `point` for the container's end of an edge and `target` for the other.

E = softplus(−point_u · target_v)
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gdbembed.models.core.base import Model, Parameter, Symbols
from gdbembed.models.core.formula import Expr, softplus
from gdbembed.models.core.init import InitContext


@dataclass(frozen=True)
class Vector(Model):
    learning_rate = 0.25

    def fields(self) -> Sequence[Parameter]:
        return [Parameter("point"), Parameter("target")]

    def terms(self, u: Symbols, v: Symbols, c: Symbols) -> Sequence[Expr]:
        return [u.point * v.target]

    def head(self, sums: Sequence[Expr], c: Symbols) -> Expr:
        return softplus(-sums[0])

    def init(self, context: InitContext) -> Mapping[str, Any]:
        point, target = 3 * context.position_of_targets, 3 * context.position
        point[:, 0], target[:, 0] = np.array([1, -1]) * 3  # most pairs are no edge
        return {"point": point, "target": target}
