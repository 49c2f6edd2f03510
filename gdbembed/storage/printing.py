"""Formulas as text, for a connector to print in its own language."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, partialmethod
from string import Formatter
from typing import Any

from gdbembed.graph.source import Source
from gdbembed.models.core.formula import Expr, Program
from gdbembed.models.core.probability import probability_formula
from gdbembed.storage.manifest import Manifest


@dataclass(frozen=True)
class Text:
    """An expression in an infix language. `binding` is 1 for a sum, 2 for a product, and 3 for what needs no brackets."""

    text: str
    binding: int = 3

    def infix(self, operator: str, binding: int, other: "Text") -> "Text":
        left = self.text if self.binding >= binding else f"({self.text})"
        right = other.text if other.binding > binding else f"({other.text})"
        return Text(f"{left} {operator} {right}", binding)

    __add__ = partialmethod(infix, "+", 1)
    __sub__ = partialmethod(infix, "-", 1)
    __mul__ = partialmethod(infix, "*", 2)
    __truediv__ = partialmethod(infix, "/", 2)


class Printer:
    """`templates` has a format string for each function that the language has; `number` spells a float."""

    def __init__(self, templates: Mapping[str, str], number: Callable[[float], str]) -> None:
        self.functions: dict[str, Callable[..., Any]] = {name: partial(_fill, text) for name, text in templates.items()}
        self.functions["number"] = lambda value: Text(number(value), 3 if value >= 0 else 2)

    def __call__(self, expressions: Sequence[Expr], symbol: Callable[[str], str]) -> list[str]:
        program = Program(expressions, native=self.functions.keys())
        return [result.text for result in program(self.functions, lambda name: Text(symbol(name)))]


def _fill(template: str, *arguments: Text) -> Text:
    return Text(template.format(*(argument.text for argument in arguments)))


def pruning_limit(kth_energy: str) -> str:
    """The rule of every top-k query: no node whose `bounds` pass the k-th lowest energy of some sample can be in the top k.

    The slack covers a database that adds the same terms in another order.
    """
    return f"{kth_energy} * 1.000001 + 1e-5"


def concatenation(template: str, quote: Callable[[str], str], operator: str, **values: str) -> str:
    """A format string as an expression, given one of text for each of its fields."""
    pieces = (
        (quote(text) if text else "", values[name] if name else "") for text, name, _, _ in Formatter().parse(template)
    )
    return f" {operator} ".join(part for piece in pieces for part in piece if part)


class StoredFormulas[S: Source]:
    """The formulas of a stored embedding. Their symbols c_NAME are the manifest's `constants`."""

    def __init__(self, manifest: Manifest[S]) -> None:
        self.manifest = manifest
        self.source = manifest.source
        self.typed = bool(manifest.types)
        self.constants: dict[str, Any] = manifest.constants
        self.model = manifest.create_model()
        self.formula = self.model.formula
        self.probability = probability_formula()  # of the symbol io_energy
        self.listed_probability = probability_formula(
            absent=manifest.settings.target == "edges"
        )  # beside a listed edge
        self.relational = manifest.is_relational
        self.fields = [field.name for field in self.model.fields()]
        self.vectors = [vector.name for vector in self.model.shared()]

    def ends(self, incoming: bool = False) -> tuple[str, str]:
        """The formula's prefixes for an edge's source and target, or for its target and source."""
        return ("v", "u") if self.manifest.flipped != incoming else ("u", "v")
