"""A model as a `torch.nn.Module`: the reference that every other target is tested against."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from gdbembed.models.core.base import Model
from gdbembed.models.core.formula import Expr, Program, log_softplus
from gdbembed.runtime.errors import InputError

FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "exp": torch.exp,
    "log": torch.log,
    "sqrt": torch.sqrt,
    "fabs": torch.abs,
    "fmax": torch.maximum,
    "fmin": torch.minimum,
    "atan2": torch.atan2,
    "sigmoid": torch.sigmoid,
    "softplus": functional.softplus,
    "above": lambda a, b, yes, no: torch.where(a > b, yes, no),
    "smooth_max": lambda a, b, t: t * torch.logaddexp(a / t, b / t),
    "log_softplus": lambda z: torch.where(z > log_softplus.FLOOR, functional.softplus(z.clamp(min=-20)).log(), z),
}


def evaluate(program: Program, values: Mapping[str, Tensor]) -> list[Tensor]:
    like = next(iter(values.values()))
    return program(FUNCTIONS | {"number": lambda value: like.new_full((), value)}, values.__getitem__)


@cache
def native(expressions: Sequence[Expr]) -> Program:
    return Program(expressions, FUNCTIONS.keys())


def energy(model: Model, values: Mapping[str, Tensor]) -> Tensor:
    """The energy, from tensors named like the formula's symbols, with dimensions along their last axis."""
    terms = evaluate(native(tuple(model.formula.terms)), values)
    sums = {f"s_{j}": term.sum(-1) for j, term in enumerate(terms)}
    return evaluate(native((model.formula.head,)), {**values, **sums})[0]


class EnergyModule(nn.Module):
    """`module(edge_label_index)` is the energy of each (source, target) column; lower is likelier.

    `nodes` holds the per-node parameters by name and `shared` the rest. A node without an embedding gives NaN. A model with
    relations takes `edge_type` too, and has a row of `shared` for each.
    """

    def __init__(self, model: Model, values: Mapping[str, Any], flipped: bool = False, sparse: bool = False) -> None:
        super().__init__()
        self.model = model
        self.flipped = flipped
        self.sparse = sparse

        def learned(parameters: Sequence[Any]) -> nn.ParameterDict:
            return nn.ParameterDict({p.name: torch.tensor(values[p.name], dtype=torch.float32) for p in parameters})

        self.nodes = learned(model.fields())
        self.shared = learned([*model.shared(), *model.scalars()])

    def forward(self, edge_label_index: Tensor, edge_type: Tensor | None = None) -> Tensor:
        if self.model.relations and edge_type is None:
            raise InputError("This model has relations. Give the number of each edge's, as edge_type.")
        shared = {name: value[edge_type] if self.model.relations else value for name, value in self.shared.items()}
        values = {
            f"{end}_{name}": functional.embedding(index, table, sparse=self.sparse)
            for end, index in zip("vu" if self.flipped else "uv", edge_label_index)
            for name, table in self.nodes.items()
        }
        like = next(iter(values.values()))
        values |= {f"c_{name}": like.new_full((), value) for name, value in self.model.constants().items()}
        return energy(self.model, values | {f"c_{name}": value for name, value in shared.items()})

    def extra_repr(self) -> str:
        return repr(self.model)
