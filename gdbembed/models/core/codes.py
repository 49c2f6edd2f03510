"""What the two binary-code models have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from gdbembed.models.core.base import Parameter, Symbols
from gdbembed.models.core.constructed import by_role, is_forest
from gdbembed.models.core.formula import Expr, fmax, fmin
from gdbembed.models.core.init import InitContext
from gdbembed.models.gumbel_box import GumbelBox
from gdbembed.runtime.errors import InputError

EMPTY = 20  # the energy of a pair whose codes leave no dimension on: a chance of 2 in a billion


@dataclass(frozen=True)
class CodedBox(GumbelBox):
    d_bin: int | None = None  # two thirds of the dimensions by default

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.d_bin is None:
            object.__setattr__(self, "d_bin", 2 * self.dim // 3)
        elif not 0 <= self.d_bin <= self.dim:
            raise InputError(f"d_bin must be from 0 to the dimension, {self.dim}.")

    @property
    def may_be_empty(self) -> bool:
        """Whether no dimension is always on. Each sum is then followed, after all of them, by a count of those that are off."""
        return self.d_bin == self.dim

    def constants(self) -> dict[str, float]:
        return super().constants() | ({"most_off": self.dim - 1.0} if self.may_be_empty else {})

    def _weighted(self, outside: Expr, u: Symbols, v: Symbols, c: Symbols) -> Sequence[Expr]:
        off = [1 - weight for weight in self.weights(u, v, c)] if self.may_be_empty else []
        return [*super()._weighted(outside, u, v, c), *off]

    def head(self, sums: Sequence[Expr], c: Symbols) -> Expr:
        """The least sum. One over less than a whole dimension is charged for the rest, or it would score as an edge."""
        if self.may_be_empty:
            count = len(sums) // 2
            sums = [total + EMPTY * fmax(off - c.most_off, 0) for total, off in zip(sums[:count], sums[count:])]
        return reduce(fmin, sums)

    def code(self, name: str, rate: float) -> Parameter:
        return Parameter(name, 0, 1, rate, binary=True, fixed=self.dim - (self.d_bin or 0))

    def forest_init(self, context: InitContext, code: str | None = None) -> dict[str, Any]:
        """The boxes, and under the name `code` the codes, that hold a forest exactly; or nothing, if this is no forest."""
        if self.relations or (self.d_bin or 0) < 3 or not is_forest(context):
            return {}
        lo, hi, on = by_role(context)
        fixed = self.dim - (self.d_bin or 0)
        lo[:, :fixed], hi[:, :fixed] = -2, 2  # these count for every pair, so they begin by ruling out none
        return {"lo": lo * self.nu, "hi": hi * self.nu, **({code: on} if code else {})}
