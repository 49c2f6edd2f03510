"""A model's Triton functions, which the GPU's kernels take as compile-time arguments."""

import hashlib
import linecache
from collections.abc import Callable
from functools import cache, partial, partialmethod
from types import SimpleNamespace
from typing import Any

from gdbembed.engines.calculus import calculus
from gdbembed.engines.layout import Layout
from gdbembed.models.core.base import Model
from gdbembed.models.core.formula import Program

TEMPLATES = {
    "exp": "tl.exp({0})",
    "log": "tl.log({0})",
    "sqrt": "tl.sqrt({0})",
    "fabs": "tl.abs({0})",
    "fmax": "tl.maximum({0}, {1})",
    "fmin": "tl.minimum({0}, {1})",
    "above": "tl.where({0} > {1}, {2}, {3})",
    "crude_log": "{0}.to(tl.int32, bitcast=True).to(tl.float32) * 8.2629583e-8 - 88.029692",  # log 2 × (bits/2^23 − 127)
}
# u, v and x are tuples of a row's fields, g of the shared vectors, s of the sums, and a of the loss's derivatives by those.
PARAMETERS = {
    "terms": "u, v, g, shared",
    "crude_terms": "u, v, g, shared",
    "energy": "s, shared",
    "odds": "s, shared",
    "head_gradients": "s, shared, io_weight",
    "term_gradients": "u, v, g, shared, a, io_weight",
    "step_size": "io_gradient2, io_norm2, io_accumulator",
    "constrain": "x, io_norm2",
}


class Value:
    """A name in the function being written. Each operation adds a line."""

    def __init__(self, lines: list[str], text: str) -> None:
        self.lines, self.text = lines, text

    def apply(self, template: str, *others: "Value") -> "Value":
        return assign(self.lines, template.format(self.text, *(other.text for other in others)))

    __add__ = partialmethod(apply, "{0} + {1}")
    __sub__ = partialmethod(apply, "{0} - {1}")
    __mul__ = partialmethod(apply, "{0} * {1}")
    __truediv__ = partialmethod(apply, "{0} / {1}")


def assign(lines: list[str], expression: str) -> Value:
    lines.append(f"t{len(lines)} = {expression}")
    return Value(lines, f"t{len(lines) - 1}")


def _fill(template: str, first: Value, *others: Value) -> Value:
    return first.apply(template, *others)


def _source(name: str, program: Program, layout: Layout) -> str:
    lines: list[str] = []

    def read(symbol: str) -> Value:
        group, _, member = symbol.partition("_")
        if group == "io":
            return Value(lines, symbol)
        if group in "sa":
            return Value(lines, f"{group}[{member}]")
        if member in layout.scalars and group == "c":
            return assign(lines, f"tl.load(shared + {layout.scalars[member]})")
        places = layout.vectors if group == "c" else layout.fields
        return Value(lines, f"{'g' if group == 'c' else group}[{list(places).index(member)}]")

    functions: dict[str, Callable[..., Any]] = {name: partial(_fill, template) for name, template in TEMPLATES.items()}
    results = program(functions | {"number": lambda number: Value(lines, f"({number!r})")}, read)
    body = [*lines, f"return ({', '.join(result.text for result in results)},)"]
    return f"@triton.jit\ndef {name}({PARAMETERS[name]}):\n" + "".join(f"    {line}\n" for line in body)


@cache
def functions(model: Model) -> SimpleNamespace:
    """One for each program of `Calculus`, by its name. Each returns a tuple."""
    parts = (_source(name, getattr(calculus(model), name), Layout(model)) for name in PARAMETERS)
    source = "\n\n".join(["import triton\nimport triton.language as tl\n", *parts])
    name = f"gdbembed_{hashlib.sha256(source.encode()).hexdigest()[:16]}"
    linecache.cache[f"<{name}>"] = len(source), None, source.splitlines(True), f"<{name}>"  # Triton reads the source
    made: dict[str, Any] = {"__name__": name}
    exec(compile(source, f"<{name}>", "exec"), made)
    return SimpleNamespace(**{name: made[name] for name in PARAMETERS})
