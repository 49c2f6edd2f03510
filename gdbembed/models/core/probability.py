"""From energy to probability: log-odds that fall piecewise linearly in log energy, and so keep the model's order.

The constants `odds`, `knot0`, ... and `bend0`, ... are a calibration, which `evaluation.calibration` fits.
"""

import math
from collections.abc import Mapping
from functools import cache

import numpy as np

from gdbembed.models.core.arrays import NUMPY
from gdbembed.models.core.base import Symbols
from gdbembed.models.core.formula import Expr, Program, exp, fmax, fmin, log, sigmoid
from gdbembed.runtime import spill

Calibration = Mapping[str, float]

MISSING_PER_EDGE = 1 / 9  # the chance of a missing edge supposes that a tenth of the true edges are missing
SUREST = 0.95  # of that chance: a graph can always mean to lack an edge
KNOTS = 6
FLOOR = 1e-6  # added to an energy before its log is taken
LEAST_LOG_ODDS = -700  # below about this, exp overflows in a database
BLOCK = 2**15  # energies at a time, so that the formula's temporaries stay in the cache

LOG_ENERGY = log(fmax(Symbols("io").energy, 0) + FLOOR)


@cache
def _log_odds() -> Expr:
    c = Symbols("c")
    return c.odds - sum(getattr(c, f"bend{j}") * fmax(LOG_ENERGY - getattr(c, f"knot{j}"), 0) for j in range(KNOTS))


@cache
def probability_formula(absent: bool = False) -> Expr:
    """Of the symbol io_energy, and c_NAME for each constant. The chance that a pair is an edge, or that an `absent` one is
    a missing edge: for each edge of some energy that the graph has, it lacks MISSING_PER_EDGE.
    """
    if absent:
        return exp(fmin(_log_odds() + math.log(MISSING_PER_EDGE), math.log(SUREST)))
    return sigmoid(fmax(_log_odds(), LEAST_LOG_ODDS))


def probability(calibration: Calibration, energy: np.ndarray, absent: bool = False) -> np.ndarray:
    return _evaluate(probability_formula(absent), calibration, energy)


def log_energy(energy: np.ndarray) -> np.ndarray:
    return _evaluate(LOG_ENERGY, {}, energy)


@cache
def _program(formula: Expr) -> Program:
    return Program([formula], native=NUMPY)


def _evaluate(formula: Expr, constants: Calibration, energy: np.ndarray) -> np.ndarray:
    energies = energy.ravel()
    result = np.empty(energy.size)
    symbols = {f"c_{name}": value for name, value in constants.items()}
    for span in spill.spans(energy.size, BLOCK):
        (result[span],) = _program(formula)(NUMPY, {**symbols, "io_energy": energies[span]}.__getitem__)
    return result.reshape(energy.shape)
