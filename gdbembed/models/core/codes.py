"""What the two binary-code models have in common."""

from dataclasses import dataclass
from typing import Any

from gdbembed.models.core.base import Parameter
from gdbembed.models.core.constructed import by_role, is_forest
from gdbembed.models.core.init import InitContext
from gdbembed.models.gumbel_box import GumbelBox
from gdbembed.runtime.errors import InputError


@dataclass(frozen=True)
class CodedBox(GumbelBox):
    d_bin: int | None = None  # two thirds of the dimensions by default

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.d_bin is None:
            object.__setattr__(self, "d_bin", 2 * self.dim // 3)
        elif not 0 <= self.d_bin < self.dim:
            raise InputError(f"d_bin must be from 0 to {self.dim - 1}, so that one dimension is always on.")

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
