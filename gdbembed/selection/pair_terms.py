"""From squared chords to distances, chances of an edge and their slopes, 16 pairs at a time.

Numba does not vectorise exp, log or asin, so this part is written on the engine's `Vector`.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gdbembed.engines.simd import FLOAT, Vector
from gdbembed.runtime.jit import at, compiled

LANES = 16
CHORD2, DISTANCE, CHANCE, BY_CHORD2, BY_CURVATURE = range(5)  # a table's rows. The last two are slopes of the distance
SERIES_BELOW = 0.02  # of K·chord²/4, where the closed forms cancel
# (π/2 − asin x)/√(1 − x) on [0, 1], from Abramowitz and Stegun 4.4.46.
ASIN = (
    1.570796305,
    -0.2145988016,
    0.0889789874,
    -0.0501743046,
    0.030891881,
    -0.0170881256,
    0.0066700901,
    -0.0012624911,
)


@compiled
def new_table(pairs: int) -> np.ndarray:
    return np.zeros((5, pairs + LANES), np.float32)


@compiled
def fill(table: np.ndarray, pairs: int, curvature: float, gamma: float) -> None:
    """The other rows of a table's first so many columns, from their CHORD2."""
    for first in range(0, pairs, LANES):
        if curvature > 0:
            _on_a_sphere(at(table[0], first), table.strides[0], np.float32(curvature), np.float32(gamma))
        else:
            _elsewhere(at(table[0], first), table.strides[0], np.float32(curvature), np.float32(gamma))


def _terms(chord2: Vector, curvature: Vector, gamma: Vector, is_sphere: bool) -> tuple[Vector, ...]:
    """With t = K·chord²/4, the distance is chord·f(t), where f(t) = asin(√t)/√t."""
    one = chord2.like(1.0)
    chord2 = chord2.fmax(1e-8)
    chord = chord2.intrinsic("sqrt")
    t = (curvature * chord2 * 0.25).fmin(1 - 1e-6)
    size = t.intrinsic("fabs").fmax(SERIES_BELOW / 2)
    sine, cosine = size.intrinsic("sqrt"), (one - t).intrinsic("sqrt")
    angle = _asin(sine) if is_sphere else (sine + cosine).log()
    secant, over_sine = one / cosine, one / sine
    f = size.above(SERIES_BELOW, angle * over_sine, t.polynomial((1, 1 / 6, 3 / 40, 5 / 112)))
    closed_slope = (secant - f) * over_sine * over_sine * (0.5 if is_sphere else -0.5)
    slope = size.above(SERIES_BELOW, closed_slope, t.polynomial((1 / 6, 3 / 20, 15 / 112)))
    length = chord * f
    chance = one / ((length - gamma).fmin(30.0).exp() + 1.0)
    return length, chance, secant * 0.5 / chord, chord * chord2 * slope * 0.25


def _asin(x: Vector) -> Vector:
    return x.like(math.pi / 2) - (x.like(1.0) - x).intrinsic("sqrt") * x.polynomial(ASIN)


def _in_lanes(is_sphere: bool) -> Any:
    @intrinsic
    def run(typing: Any, address: Any, stride: Any, curvature: Any, gamma: Any) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
            kind = ir.VectorType(FLOAT, LANES)

            def row(number: int) -> ir.Value:
                offset = builder.mul(values[1], values[1].type(number))
                return builder.inttoptr(builder.add(values[0], offset), kind.as_pointer())

            def in_every_lane(value: ir.Value) -> Vector:
                return Vector(builder, builder.insert_element(kind(None), value, ir.IntType(32)(0))).lanes([0] * LANES)

            chord2 = Vector(builder, builder.load(row(CHORD2), align=4, typ=kind))
            terms = _terms(chord2, in_every_lane(values[2]), in_every_lane(values[3]), is_sphere)
            for number, term in enumerate(terms, DISTANCE):
                builder.store(term.value, row(number), align=4)
            return context.get_dummy_value()

        return types.void(address, stride, curvature, gamma), emit

    return run


_on_a_sphere, _elsewhere = _in_lanes(True), _in_lanes(False)
