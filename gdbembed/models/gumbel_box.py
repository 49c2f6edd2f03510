"""Gumbel boxes (Dasgupta et al. 2020). e^(−E) is the share of v's box that lies inside u's.

overlap_i = −LSE_τ(−hi_u, −hi_v) − LSE_τ(lo_u, lo_v)
E = Σ log LSE_ν(hi_v − lo_v, 0) − log LSE_ν(overlap_i, 0)

A relation first moves and resizes both boxes, and its `gate` weighs each dimension, as a global code does:

    u: centre · scale + shift,    half-width · stretch + widen
    v: centre · inner_scale,      half-width · inner_stretch
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gdbembed.models.core.base import Model, Parameter, Symbols
from gdbembed.models.core.constructed import holds_graph, is_forest, layered, nested
from gdbembed.models.core.formula import Expr, fabs, fmax, fmin, log_softplus, smooth_max
from gdbembed.models.core.init import InitContext
from gdbembed.runtime.errors import InputError

# The init, in units of ν. Centres lie on a sphere, and boxes are wide enough that most pairs overlap and have a gradient.
SPREAD, HALF_WIDTH = 5.5, 2.8
STEP, MOST_SPREAD = 4.0, 2000  # where paths are unrolled: between neighbours, and the limit that float32 resolves well
CROWDED_DIM = 4  # in more, strangers seldom meet, and the step shrinks: it would stretch the longest edges out of reach
WIDER_A_LEVEL = 0.15  # so that containers begin a little larger than their members
# With relations:
RELATION_RATE = 0.015  # of the nodes'. Every edge moves its relation, and larger steps shake all of its boxes at once
PENALTY = (
    0.005  # on the squares of the corners, as a relation scales them; without it sparse graphs are learned by heart
)


@dataclass(frozen=True)
class GumbelBox(Model):
    tau: float = 0.003
    nu: float = 1.0

    learning_rate = 1.2
    reconstruction_boost = 4.0
    ranking_rate = 4.0
    boost_power = 0.5  # with all of it, results vary from run to run, and with twice that training collapses

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (1e-6 <= self.tau <= 1e3 and 1e-6 <= self.nu <= 1e3):
            raise InputError("tau and nu must be from 1e-6 to 1000. For hard boxes, use the model `box`.")

    def fields(self) -> Sequence[Parameter]:
        return [Parameter("lo"), Parameter("hi")]

    def constants(self) -> dict[str, float]:
        return {"tau": self.tau, "nu": self.nu}

    def of_a_relation(self) -> Sequence[Parameter]:
        return [
            Parameter("scale", rate=RELATION_RATE),
            Parameter("shift", rate=3 * RELATION_RATE),
            Parameter("widen", low=0, rate=3 * RELATION_RATE),
            Parameter("inner_scale", rate=RELATION_RATE, neutral=1),
            *(Parameter(name, low=0, rate=RELATION_RATE, neutral=1) for name in ("stretch", "inner_stretch", "gate")),
        ]

    def relate(self, u: Symbols, v: Symbols, c: Symbols) -> Mapping[Expr, Expr]:
        centre, half = c.scale * (u.lo + u.hi) / 2 + c.shift, c.stretch * (u.hi - u.lo) / 2 + c.widen
        inner_centre, inner_half = c.inner_scale * (v.lo + v.hi) / 2, c.inner_stretch * (v.hi - v.lo) / 2
        return {
            u.lo: centre - half,
            u.hi: centre + half,
            v.lo: inner_centre - inner_half,
            v.hi: inner_centre + inner_half,
        }

    def penalty(self, u: Symbols, v: Symbols, c: Symbols) -> Expr:
        ends = (u, c.scale), (v, c.inner_scale)
        return PENALTY * sum((end.lo**2 + end.hi**2) * (scale**2 + 0.3) for end, scale in ends)

    def temperatures(self, u: Symbols, v: Symbols, c: Symbols) -> tuple[Expr, Expr]:
        return c.tau, c.nu

    def weights(self, u: Symbols, v: Symbols, c: Symbols) -> Sequence[Expr]:
        """How much a dimension counts in each sum."""
        return [1]

    def terms(self, u: Symbols, v: Symbols, c: Symbols) -> Sequence[Expr]:
        tau, nu = self.temperatures(u, v, c)
        overlap = -smooth_max(-u.hi, -v.hi, tau) - smooth_max(u.lo, v.lo, tau)
        outside = log_softplus((v.hi - v.lo) / nu) - log_softplus(overlap / nu)
        return self._weighted(outside, u, v, c)

    def _weighted(self, outside: Expr, u: Symbols, v: Symbols, c: Symbols) -> Sequence[Expr]:
        return [weight * outside * (c.gate if self.relations else 1) for weight in self.weights(u, v, c)]

    def least_outside(self, twice_protruding: Expr, width: Expr, nu: Expr) -> Expr:
        """The smooth overlap is at most the hard one, and log LSE_ν(x, 0) is concave, with a slope above 1/(1.39ν + x)."""
        return twice_protruding / (1.39 * nu + width) / 2

    def bounds(self, u: Symbols, v: Symbols, c: Symbols) -> Sequence[Expr]:
        # Written with absolute values, since databases are slow at max.
        twice_protruding = fabs(v.hi - u.hi) + fabs(u.lo - v.lo) + v.hi - u.hi + u.lo - v.lo
        outside = self.least_outside(twice_protruding, v.hi - v.lo, self.temperatures(u, v, c)[1])
        return self._weighted(outside, u, v, c)

    def constrain(self, x: Symbols, norm2: Expr) -> Mapping[str, Expr]:
        middle = (x.lo + x.hi) / 2
        return {"lo": fmin(x.lo, middle), "hi": fmax(x.hi, middle)}

    def init(self, context: InitContext) -> Mapping[str, Any]:
        if self.relations:  # as points, which each relation widens as it needs
            lo = hi = SPREAD / 2 * context.position
        elif context.closed:
            lo, hi = nested(context)
        elif is_forest(context):
            lo, hi = layered(context)
        else:
            step = STEP * min(CROWDED_DIM / self.dim, 1)
            spread = np.clip(step / (context.edge_length + 1e-9), SPREAD, MOST_SPREAD) if context.unrolls else SPREAD
            centre = float(spread) * context.position
            half = (HALF_WIDTH + WIDER_A_LEVEL * context.height).clip(min=0)
            lo, hi = centre - half, centre + half
        return {"lo": lo * self.nu, "hi": hi * self.nu}

    def init_is_constructed(self, context: InitContext) -> bool:
        return not self.relations and holds_graph(context)

    def generality(self, values: Mapping[str, Any]) -> Any:
        """Log volume, which orders any acyclic graph that boxes hold (Theorem 3). A dimension that a node's code turns
        off counts as the mean, since there the node is in no order (Theorem 5).
        """
        sides = np.log(np.logaddexp((values["hi"] - values["lo"]) / self.nu, 0))
        return ((sides - sides.mean(axis=0)) * values.get("code", 1)).sum(axis=1)

    def fillers(self) -> Mapping[str, int]:
        return {"code": 1}
