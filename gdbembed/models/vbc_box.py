"""Boxes with a binary code per vertex (Zhang et al. 2022): a dimension counts only where both codes are on.

    E = Σ code_u · code_v · e_i,    with e_i the term of a Gumbel box

The last `d_bin` entries of a code are learned. Any others stay on.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from gdbembed.models.core.base import Parameter, Symbols
from gdbembed.models.core.codes import CodedBox
from gdbembed.models.core.formula import Expr
from gdbembed.models.core.init import InitContext


@dataclass(frozen=True)
class VbcBox(CodedBox):
    def fields(self) -> Sequence[Parameter]:
        return [*super().fields(), self.code("code", rate=2.0)]

    def weights(self, u: Symbols, v: Symbols, c: Symbols) -> Sequence[Expr]:
        return [u.code * v.code]

    def init(self, context: InitContext) -> Mapping[str, Any]:
        return self.forest_init(context, "code") or {**super().init(context), "code": 1 if context.closed else 0.8}

    def fillers(self) -> Mapping[str, int]:
        return {}

    @classmethod
    def within(cls, params: int, **options: Any) -> Self:
        if options.get("d_bin") is not None:
            return cls(dim=(params - options["d_bin"]) // 2, **options)
        if params < 2:
            return super().within(params, **options)
        dim = max(1, 3 * params // 8)
        return cls(dim=dim, **{**options, "d_bin": min(dim, params - 2 * dim)})
