"""How a model's numbers lie in memory, the same on every device."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gdbembed.models.core.base import Model, Parameter
from gdbembed.models.core.init import InitContext
from gdbembed.runtime import spill
from gdbembed.runtime.spill import aligned

LANES = 16  # float32 values in a cache line, and in one step of a kernel
CONTROLS = (
    "adversarial",
    "saturation",
    "regularization",
)  # settings of the loss, kept beside the model's own constants


def padded(count: int) -> int:
    return -(-count // LANES) * LANES


class Layout:
    """A node's row holds its fields, each padded to whole cache lines. One shared row holds everything else.

    A model with relations has a shared row for each.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.width = model.width
        self.stride = padded(model.width)
        self.fields = {field.name: i * self.stride for i, field in enumerate(model.fields())}
        self.row = len(self.fields) * self.stride
        self.vectors = {vector.name: i * self.stride for i, vector in enumerate(model.shared())}
        names = [*(scalar.name for scalar in model.scalars()), *model.constants(), *CONTROLS]
        self.scalars = {name: len(self.vectors) * self.stride + i for i, name in enumerate(names)}
        self.shared = len(self.vectors) * self.stride + padded(len(names))

    def span(self, name: str, skip: int = 0) -> slice:
        """Where a field lies in a node's row, or anything else in the shared row."""
        if name in self.scalars:
            return slice(self.scalars[name], self.scalars[name] + 1)
        first = (self.fields | self.vectors)[name]
        return slice(first + skip, first + self.width)

    def learned(self, parameter: Parameter) -> slice:
        return self.span(parameter.name, parameter.fixed)

    def blocks(self, nodes: int) -> Iterator[slice]:
        """The table's rows, a few megabytes at a time."""
        return spill.spans(nodes, spill.BLOCK // self.row)

    def blank(self, nodes: int, mapped: bool = False) -> "State":
        table = aligned(nodes, self.row, mapped=mapped)
        shape = (self.model.relations, self.shared) if self.model.relations else (self.shared,)
        return State(table, aligned(*shape), np.zeros(nodes, np.float32), aligned(*shape))

    def _fill(self, state: "State", rows: slice, values: Mapping[str, Any]) -> None:
        for name, value in {**self.model.constants(), **values}.items():
            place = self.scalars.get(name, self.span(name))
            (state.table[rows] if name in self.fields else state.shared)[..., place] = value

    def pack(self, values: Mapping[str, Any], nodes: int) -> "State":
        self._fill(state := self.blank(nodes), slice(None), values)
        return state

    def init(self, context: InitContext, mapped: bool = False) -> "State":
        """The model's own init."""
        state = self.blank(context.graph.num_nodes, mapped)
        neutral: dict[str, Any] = {vector.name: vector.neutral for vector in self.model.shared()}
        if self.model.relations:
            neutral["scale"] = context.mirrors
        for rows in self.blocks(context.graph.num_nodes):
            self._fill(state, rows, {**neutral, **self.model.init(context.block(rows))})
        return state

    def unpack(self, state: "State") -> dict[str, Any]:
        """The learned values by name. The arrays are views."""
        return {
            **{name: state.table[:, self.span(name)] for name in self.fields},
            **{name: state.shared[..., self.span(name)] for name in self.vectors},
            **{scalar.name: state.shared[..., self.scalars[scalar.name]].tolist() for scalar in self.model.scalars()},
        }

    def rules(
        self, rate: float, penalty: float, frozen_codes: bool, frozen: Container[str] = (), code_rate: float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """For a node's row and for the shared row, each entry's rate, penalty gradient, lower and upper limit."""
        both = aligned(4, self.row), aligned(4, self.shared)
        for rules, parameters in zip(both, (self.model.fields(), [*self.model.shared(), *self.model.scalars()])):
            rules[LOW], rules[HIGH] = -np.inf, np.inf
            for parameter in parameters:
                if not (parameter.name in frozen or (parameter.binary and frozen_codes)):
                    own_rate = rate * parameter.rate * (code_rate if parameter.binary else 1)
                    entry = own_rate, -penalty * parameter.binary, parameter.low, parameter.high
                    rules[:, self.learned(parameter)] = np.array(entry)[:, None]
        return both


RATE, PENALTY, LOW, HIGH = range(4)


@dataclass
class State:
    """Everything that training changes, as NumPy arrays or as tensors on a device."""

    table: Any  # (nodes, layout.row)
    shared: Any  # (layout.shared,), or (relations, layout.shared)
    accumulator: Any  # Adagrad's sum of squared gradients, one number per node
    shared_accumulator: Any  # the same for each entry of the shared row
