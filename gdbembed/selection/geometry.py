"""Spaces of any constant curvature K, in one set of formulas that is smooth through K = 0.

A point is its tangent vector at the origin: a radius and a direction. Distances come from its stereographic `place` and
`weight`. The squared `chord` between two points is |place − place'|²·weight·weight', and their distance is
(2/√K)·asin(√K·chord/2). Nothing there subtracts two large numbers, so float32 is enough for the loops over all pairs.
"""

import math

import numpy as np
from scipy.spatial.distance import cdist

from gdbembed.runtime.jit import compiled

LEAST_COSINE = 1e-6  # the antipode itself has no place


@compiled
def sinc(square: float) -> float:
    """sin(x)/x of x², which for a negative square is sinh(|x|)/|x|."""
    root = math.sqrt(abs(square))
    if root == 0:
        return 1.0
    return (math.sin(root) if square > 0 else math.sinh(root)) / root


@compiled
def log_sincs(squares: np.ndarray) -> np.ndarray:
    return np.array([math.log(sinc(square)) for square in squares])


@compiled
def stereographic(radius: np.ndarray, curvature: float) -> tuple[np.ndarray, np.ndarray]:
    """The length of each point's place, and its weight."""
    length, weight = np.empty(len(radius)), np.empty(len(radius))
    for i in range(len(radius)):
        half = math.sqrt(abs(curvature)) * radius[i] / 2
        cosine = max(math.cos(half), LEAST_COSINE) if curvature > 0 else math.cosh(half)
        length[i] = radius[i] * sinc(curvature * radius[i] ** 2 / 4) / cosine
        weight[i] = cosine**2
    return length, weight


def polar(tangent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's radius, and its direction as a unit row."""
    tangent = np.ascontiguousarray(tangent, np.float64)
    radius = np.linalg.norm(tangent, axis=1).clip(min=1e-9)
    return radius, tangent / radius[:, None]


def distance(chord2: np.ndarray, curvature: float) -> np.ndarray:
    if not curvature:
        return np.sqrt(chord2)
    scale = abs(curvature) ** 0.5
    sine = scale / 2 * np.sqrt(chord2)
    return 2 / scale * (np.arcsin(sine.clip(max=1)) if curvature > 0 else np.arcsinh(sine))


def distances(first: np.ndarray, second: np.ndarray, curvature: float) -> np.ndarray:
    """From each of the first tangent vectors to each of the second, in float64."""
    radius, direction = polar(np.vstack([first, second]))
    length, weight = stereographic(radius, curvature)
    places, weights = (np.split(values, [len(first)]) for values in (length[:, None] * direction, weight))
    return distance(cdist(*places, "sqeuclidean") * np.outer(*weights), curvature)
