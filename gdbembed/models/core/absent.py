"""What stands in a model's place where only paths and cycles are published."""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy

from gdbembed.models import NONE
from gdbembed.models.core.base import Model, Parameter, Symbols
from gdbembed.models.core.formula import Expr


@dataclass(frozen=True)
class NoModel(Model):
    dim: int = 1

    @property
    def name(self) -> str:
        return NONE

    def describe(self) -> dict[str, str]:
        return {"name": NONE}

    def fields(self) -> Sequence[Parameter]:
        return []

    def of_a_relation(self) -> Sequence[Parameter]:
        return []

    def terms(self, u: Symbols, v: Symbols, c: Symbols) -> Sequence[Expr]:
        return [sympy.S.Zero]
