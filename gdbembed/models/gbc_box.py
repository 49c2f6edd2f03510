"""Boxes with k global binary codes (Zhang et al. 2022): an edge needs containment in any one of k subspaces.

    E = min over j of Σ B_ij · e_i,    with e_i the term of a Gumbel box

As in `vbc-box`, all but the last `d_bin` entries of each code stay on.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gdbembed.models.core.base import Parameter, Symbols
from gdbembed.models.core.codes import CodedBox
from gdbembed.models.core.formula import Expr
from gdbembed.models.core.init import InitContext
from gdbembed.runtime.errors import InputError


@dataclass(frozen=True)
class GbcBox(CodedBox):
    k: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.k <= 16:
            raise InputError(f"k must be from 1 to 16, not {self.k}.")

    def common(self) -> Sequence[Parameter]:
        return [self.code(f"code{j}", rate=0.1) for j in range(self.k)]

    def weights(self, u: Symbols, v: Symbols, c: Symbols) -> Sequence[Expr]:
        return [getattr(c, code.name) for code in self.common()]

    def init(self, context: InitContext) -> Mapping[str, Any]:
        owner = np.arange(self.dim) % self.k  # each code begins with a subspace of its own
        boxes = (self.k % 3 == 0 and self.forest_init(context)) or super().init(context)
        return {**boxes, **{code.name: owner == j for j, code in enumerate(self.common())}}
