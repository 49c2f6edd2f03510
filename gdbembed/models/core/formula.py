"""The primitives that models are written in.

Each is a SymPy function with a stable derivative and a `definition` in simpler ones. A target supplies the functions
that it has natively, and `expand` rewrites the rest. Every target has exp, log, sqrt, fabs, fmax, fmin and above.
"""

import operator
from collections.abc import Callable, Container, Mapping, Sequence
from functools import reduce
from typing import Any

import sympy
from sympy import Expr, Function, sqrt

__all__ = ["Expr", "sqrt"]


class Primitive(Function):
    """`partials` gives the derivative by each argument; `crude` is a cheap stand-in, good enough to choose negatives."""

    partials: Callable[..., Sequence[Any]]
    definition: Callable[..., Expr]

    def fdiff(self, argindex: int = 1) -> Expr:
        return sympy.sympify(self.partials(*self.args)[argindex - 1])

    def crude(self, *args: Expr) -> Expr:
        return self.definition(*args)


class above(Primitive):
    """`yes` where a > b, else `no`."""

    def partials(self, a: Expr, b: Expr, yes: Expr, no: Expr) -> Sequence[Any]:
        return 0, 0, above(a, b, 1, 0), above(a, b, 0, 1)


class fmax(Primitive):
    def partials(self, a: Expr, b: Expr) -> Sequence[Any]:
        return above(a, b, 1, 0), above(a, b, 0, 1)


class fmin(Primitive):
    def partials(self, a: Expr, b: Expr) -> Sequence[Any]:
        return above(a, b, 0, 1), above(a, b, 1, 0)


class fabs(Primitive):
    def partials(self, x: Expr) -> Sequence[Any]:
        return [above(x, 0, 1, -1)]

    @classmethod
    def eval(cls, x: Expr) -> Expr | None:
        return cls(-x) if x.could_extract_minus_sign() else None  # one spelling, so that it is computed once


class exp(Primitive):
    def partials(self, x: Expr) -> Sequence[Any]:
        return [self]


class log(Primitive):
    def partials(self, x: Expr) -> Sequence[Any]:
        return [1 / x]


class crude_log(Primitive):
    """log, to within 0.06."""


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Horner's rule, constant term first."""
    return coefficients[0] + x * polynomial(x, coefficients[1:]) if coefficients else sympy.S.Zero


class log1p(Primitive):
    """log(1 + x) for x in [0, 1], to float32's relative precision."""

    def definition(self, x: Expr) -> Expr:
        return x * polynomial(x, LOG1P)


class atan2(Primitive):
    """The angle of (x, y), for y > 0."""

    def partials(self, y: Expr, x: Expr) -> Sequence[Any]:
        return x / (x**2 + y**2), -y / (x**2 + y**2)

    def definition(self, y: Expr, x: Expr) -> Expr:
        ratio = fmin(y, fabs(x)) / fmax(y, fabs(x))
        octant = ratio * polynomial(ratio**2, ATAN)
        quadrant = above(y, fabs(x), 1.5707963267948966 - octant, octant)
        return above(0, x, 3.141592653589793 - quadrant, quadrant)


class sigmoid(Primitive):
    def definition(self, z: Expr) -> Expr:
        return above(z, 0, 1, exp(-fabs(z))) / (1 + exp(-fabs(z)))


class softplus(Primitive):
    """log(1 + e^z)."""

    def partials(self, z: Expr) -> Sequence[Any]:
        return [sigmoid(z)]

    def definition(self, z: Expr) -> Expr:
        return fmax(z, 0) + log1p(exp(-fabs(z)))


class log_softplus(Primitive):
    """log log(1 + e^z), which is z itself to within 2e-7 below the floor, and never above z."""

    FLOOR = -15

    def partials(self, z: Expr) -> Sequence[Any]:
        return [sigmoid(fmax(z, self.FLOOR)) / softplus(fmax(z, self.FLOOR))]

    def definition(self, z: Expr) -> Expr:
        return fmin(z, log(softplus(fmax(z, self.FLOOR))))

    def crude(self, *args: Expr) -> Expr:
        return crude_log(0.65 * fmax(args[0], 0) + 0.7) + 0.9 * fmin(args[0], 0)


class smooth_max(Primitive):
    """LSE_t(a, b) = t·log(e^(a/t) + e^(b/t))."""

    def partials(self, a: Expr, b: Expr, t: Expr) -> Sequence[Any]:
        z = (a - b) / t
        tail = exp(-fabs(z))
        return sigmoid(z), 1 - sigmoid(z), log1p(tail) + fabs(z) * tail / (1 + tail)

    def definition(self, a: Expr, b: Expr, t: Expr) -> Expr:
        return fmax(a, b) + t * log1p(exp(-fabs((a - b) / t)))

    def crude(self, *args: Expr) -> Expr:
        a, b, t = args  # a constant temperature is small; a learned one need not be
        return fmax(a, b) + (0 if t.is_Symbol else 0.69 * t * fmax(1 - 0.33 * fabs((a - b) / t), 0) ** 2)


# Chebyshev fits on [0, 1] of log(1 + x)/x, and of atan(√x)/√x.
LOG1P = (
    0.99999997,
    -0.49999445,
    0.33318122,
    -0.24835399,
    0.19076881,
    -0.13602248,
    0.077516087,
    -0.029074065,
    0.0051261021,
)
ATAN = (0.99999988, -0.33331813, 0.19966962, -0.1400329, 0.098688655, -0.058829753, 0.023780519, -0.004559792)

BASIC = frozenset({"exp", "log", "crude_log", "fabs", "fmax", "fmin", "above"})


def expand(expression: Expr, native: Container[str] = (), crude: bool = False) -> Expr:
    """Rewrite until only the basic primitives and those in `native` are left."""

    def derived(node: Expr) -> bool:
        return isinstance(node, Primitive) and type(node).__name__ not in BASIC and type(node).__name__ not in native

    def rewrite(node: Primitive) -> Expr:
        return expand((node.crude if crude else node.definition)(*node.args), native, crude)

    return sympy.sympify(expression).replace(derived, rewrite)


class Program:
    """Expressions as straight-line code for one target, with common subexpressions shared.

    `functions` holds the target's primitives by name, with `number` and `sqrt`. Its values have arithmetic operators.
    """

    def __init__(self, expressions: Sequence[Expr], native: Container[str] = (), crude: bool = False) -> None:
        self.outputs = [expand(expression, native, crude) for expression in expressions]

    def __call__(self, functions: Mapping[str, Callable[..., Any]], read: Callable[[str], Any]) -> list[Any]:
        """Run on the target. `read` gives a symbol's value, and is asked once for each."""
        known: dict[Expr, Any] = {}

        def value(node: Expr) -> Any:
            if node not in known:
                known[node] = compute(node)
            return known[node]

        def compute(node: Expr) -> Any:
            if node.is_Symbol:
                return read(node.name)
            if node.is_Number:
                return functions["number"](float(node))
            if node.is_Pow:
                if node.exp.is_negative:
                    return value(sympy.S.One) / value(1 / node)
                if node.exp == sympy.S.Half:
                    return functions["sqrt"](value(node.base))
                return value(node.base) * value(node.base ** (node.exp - 1))
            if node.is_Mul:
                return reduce(operator.mul, map(value, node.args))
            if node.is_Add:
                first, *rest = sorted(node.args, key=negated)
                total = value(first)
                for other in rest:
                    total = total - value(-other) if negated(other) else total + value(other)
                return total
            return functions[type(node).__name__](*map(value, node.args))

        return [value(output) for output in self.outputs]


def negated(term: Expr) -> bool:
    return bool(term.as_coeff_Mul()[0].is_negative)
