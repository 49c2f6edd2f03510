"""Formulas on NumPy arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit

NUMPY: dict[str, Callable[..., Any]] = {
    "number": float,
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "fabs": np.abs,
    "fmax": np.maximum,  # which keeps NaN, the energy of an unknown node
    "fmin": np.minimum,
    "sigmoid": expit,
    "above": lambda a, b, yes, no: np.where(a > b, yes, no),
}
