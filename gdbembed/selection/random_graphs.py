"""Graphs on random points of a space: drawing one, and what its motifs count on average."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.sparse import csr_array
from scipy.special import bdtr, chdtr, expit, gammaincinv, roots_jacobi

from gdbembed.runtime.jit import compiled
from gdbembed.runtime.random import scramble
from gdbembed.selection.geometry import distance, polar, stereographic
from gdbembed.selection.likelihood import placed
from gdbembed.selection.motifs import Counts, Motifs
from gdbembed.selection.pair_loops import Placed, columns, measure_row
from gdbembed.selection.pair_terms import CHANCE, new_table

RADII, ANGLES = 24, 32  # points of the two quadratures
TAIL = 1e-5  # the share of the radii that is left out at each end
MEAN_DEGREES = 80  # at which a node's expected weights are tabulated


class Recipe(NamedTuple):
    """Tangent vectors are normal, with one variance σ in every dimension, and stop short of a sphere's antipode."""

    dim: int
    curvature: float
    sigma: float
    gamma: float
    nodes: float  # those that get no edge among them

    def radii(self, shares: np.ndarray) -> np.ndarray:
        """The quantiles of the radius."""
        inside = chdtr(self.dim, math.pi**2 / (self.curvature * self.sigma)) if self.curvature > 0 else 1
        return np.sqrt(2 * self.sigma * gammaincinv(self.dim / 2, shares * inside))


def draw(recipe: Recipe, seed: int) -> csr_array:
    random = np.random.default_rng([seed, 13])
    nodes = round(recipe.nodes)
    direction = polar(random.normal(size=(nodes, recipe.dim)))[1]
    points = placed(recipe.radii(random.random(nodes)), direction, recipe.curvature, recipe.gamma)
    indptr, indices = _earlier_neighbours(points, int(random.integers(2**62)))
    half = csr_array((np.ones(len(indices), bool), indices, indptr), (nodes, nodes))
    return half + half.T


@compiled
def _earlier_neighbours(points: Placed, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """One random number finds the next edge: it comes when the chance of none so far falls below that number."""
    nodes = len(points.weight)
    place, weight = columns(points, np.arange(nodes))
    table = new_table(nodes)
    indptr, indices = np.zeros(nodes + 1, np.int32), np.empty(nodes, np.int32)
    found, none_yet, threshold = 0, 1.0, _uniform(seed, 0)
    for i in range(nodes):
        if found + i > len(indices):
            indices = np.concatenate((indices, indices))
        measure_row(place, weight, i, points, table)
        for j in range(i):
            none_yet *= 1 - table[CHANCE, j]
            if none_yet < threshold:
                indices[found] = j
                found += 1
                none_yet, threshold = 1.0, _uniform(seed, found)
        indptr[i + 1] = found
    return indptr, indices[:found]


@compiled
def _uniform(seed: int, counter: int) -> float:
    return scramble(seed, counter) / 2.0**63


class Expectation:
    """The mean of `Motifs.count` by quadrature, with the degrees of a motif's nodes taken as independent.

    The chance of an edge depends on two radii and the angle between them. So it splits into spherical harmonics, each a
    matrix over the radii, and the cycles of length k are the traces of their k-th powers.
    """

    def __init__(self, motifs: Motifs, nodes: int) -> None:
        self.log_degrees = np.linspace(math.log(1e-3), math.log(nodes - 1), MEAN_DEGREES)
        chance = (np.exp(self.log_degrees) / (nodes - 1)).clip(max=1)
        chances = np.diff(bdtr(np.arange(nodes), nodes - 1, chance[:, None]), prepend=0)  # of each degree
        # The end of an edge has one edge besides those that chance gives it, and a corner has two.
        tables = [chances @ table[known : known + nodes] for known, table in enumerate(motifs.weights)]
        self.weights = CubicSpline(self.log_degrees, np.hstack(tables))

    def __call__(self, recipe: Recipe) -> Counts:
        radius, share = _radii(recipe)
        length, weight = stereographic(radius, recipe.curvature)
        cosine, harmonics, repeats = _harmonics(recipe.dim)
        length2 = np.square(length)
        apart = (length2[:, None] + length2) - 2 * cosine[:, None, None] * np.outer(length, length)
        chance = expit(recipe.gamma - distance(apart * np.outer(weight, weight), recipe.curvature))
        parts = np.tensordot(harmonics, chance, 1)
        many = recipe.nodes * share
        weights = self.weights(np.log(parts[0] @ many + 1e-300).clip(*self.log_degrees[[0, -1]])) * many[:, None]
        node, end, corner = np.split(weights, [-4, -2], axis=1)
        of_a_corner = corner.sum(axis=1)
        step = parts * of_a_corner
        twice = step @ parts
        triangles = np.einsum("l,lij,lij->i", repeats, twice, step) @ corner / 2
        squares = np.einsum("l,lij,lij->i", repeats, twice, twice * of_a_corner) @ corner / 2
        return Counts(node.sum(axis=0), end.T @ parts[0] @ end, triangles, squares)


def _radii(recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    """Radii, and the share of the points that each stands for."""
    low, high = recipe.radii(np.array([TAIL, 1 - TAIL]))
    places, shares = _gauss(RADII, 0)
    radius = low + (high - low) * (1 + places) / 2
    logs = (recipe.dim - 1) * np.log(radius) - radius**2 / (2 * recipe.sigma)
    shares = shares * np.exp(logs - logs.max())
    return radius, shares / shares.sum()


@cache
def _gauss(count: int, power: float) -> tuple[np.ndarray, np.ndarray]:
    places, weights = roots_jacobi(count, power, power)
    return places, weights / weights.sum()


@cache
def _harmonics(dim: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cosines of angles; the matrix that takes a function of those to its harmonics; and how often each harmonic occurs."""
    cosine, weights = _gauss(ANGLES, (dim - 3) / 2)
    values = [np.ones(ANGLES), cosine]
    for order in range(1, ANGLES - 1):  # Gegenbauer's polynomials, each 1 at an angle of 0
        values.append(((2 * order + dim - 2) * cosine * values[-1] - order * values[-2]) / (order + dim - 2))
    return cosine, np.array(values) * weights, 1 / (np.square(values) @ weights)
