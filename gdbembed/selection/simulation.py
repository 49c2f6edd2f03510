"""Choosing by simulation: could a random graph of this space and dimension pass for the real one?

Each candidate's recipe is fitted to the graph's motifs by the method of moments. Graphs drawn from the closest one show
how those vary together, and so how much a gap between two graphs means. No node is placed, so this works on graphs that
are too sparse to tell where their nodes lie.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from gdbembed.graph.graph import Graph
from gdbembed.models.core.base import Model
from gdbembed.runtime.blas import one_blas_thread
from gdbembed.runtime.jit import parallel
from gdbembed.selection.codelength import GAMMA
from gdbembed.selection.motifs import Motifs
from gdbembed.selection.points import SIGNS
from gdbembed.selection.random_graphs import Expectation, Recipe, draw

FEWEST_NODES = 200  # a smaller graph passes for too many others
MOST_NODES, MOST_PATHS = 4000, 4 * 10**7  # for a draw to take about 50 ms. The paths have two edges
LEAST_SAMPLED_DEGREE = 8  # a sparser sample has lost most of its cycles
DRAWS = 150  # about ten for each number of the summary, whose covariance they estimate
MOST_NODES_PER_LINKED = 3  # a recipe has nodes that get no edge, which an edge list does not show
FIRST_DRAWS = 30  # enough to see that more would be wasted
FAR_OFF = 200  # a rough mismatch that none of about 50 graphs drawn from a recipe reached
# A recipe is searched for as log spread, γ, log (nodes / linked nodes) and log angle. The spread is √(σ·D), about the
# usual radius, and the angle is that times √|K|.
LOWEST = math.log(0.3), GAMMA[0], 0.0, math.log(0.2)
HIGHEST = math.log(100), GAMMA[1], math.log(MOST_NODES_PER_LINKED), math.log(15)
STEP_SIZES = 1, 5, 1, 1
# A sphere's points may lie around the origin or around its antipode.
STARTS: dict[int, list[Sequence[float]]] = {
    0: [(2.2, 4, 0.05)],
    -1: [(1.8, 4, 0.05, 1.3)],
    1: [(2.2, 4, 0.05, 0), (2.4, 1, 0.05, 1.4)],
}


class Match(NamedTuple):
    mismatch: float
    recipe: Recipe
    found_at: np.ndarray


def mismatches(graph: Graph, models: Sequence[Model], seed: int, threads: int | None) -> dict[Model, float]:
    """For each model, the χ² between the graph's motifs and those of its closest random graphs.

    It is empty where the graph is unsuited to this test, or plainly unlike all of them.
    """
    models = [model for model in models if model.dim > 1]  # a line has no angles
    sample = _sample(graph.compact(), seed)
    if sample is None or not models:
        return {}
    with one_blas_thread():
        matcher = _Matcher(sample)
        rough = {model: matcher.closest(model, STARTS[SIGNS[model.name]]) for model in models}
        best, closest = min(rough.items(), key=lambda item: item[1].mismatch)
        if closest.mismatch > FAR_OFF:
            return {}
        matcher.calibrate(closest.recipe, FIRST_DRAWS, seed, threads)
        if matcher.closest(best, [closest.found_at]).mismatch > 3 * FAR_OFF:
            return {}
        matcher.calibrate(closest.recipe, DRAWS, seed, threads)
        return {model: matcher.closest(model, [match.found_at]).mismatch for model, match in rough.items()}


def _sample(graph: Graph, seed: int) -> Graph | None:
    """The graph, or as many random nodes as can be simulated quickly. Those follow the same recipe."""
    if graph.num_nodes < FEWEST_NODES or not graph.joined.all():
        return None
    degree = graph.out_degree.astype(np.float64)
    share = min(MOST_NODES / graph.num_nodes, (MOST_PATHS / np.square(degree).sum()) ** (1 / 3))
    if share >= 1:
        return graph
    if share * degree.mean() < LEAST_SAMPLED_DEGREE:
        return None
    return graph.subgraph(np.random.default_rng([seed, 14]).random(graph.num_nodes) < share).compact()


class _Matcher:
    def __init__(self, graph: Graph) -> None:
        self.linked = graph.num_nodes
        self.motifs = Motifs(graph.out_degree, MOST_NODES_PER_LINKED * self.linked)
        self.expected = Expectation(self.motifs, self.linked)
        self.observed = self.target = self.motifs.summary(self.motifs.count(graph.indptr, graph.indices))
        self.drawn: list[np.ndarray] = []  # the summaries of random graphs
        self.whitening = math.sqrt(self.linked) * np.eye(len(self.target))  # until it is calibrated

    def calibrate(self, recipe: Recipe, draws: int, seed: int, threads: int | None) -> None:
        """Take the summary's covariance from so many drawn graphs in all, and the quadrature's small error too."""

        def summary(number: int) -> np.ndarray:
            drawn = draw(recipe, DRAWS * seed + number)
            return self.motifs.summary(self.motifs.count(drawn.indptr, drawn.indices))

        self.drawn += parallel(summary, range(len(self.drawn), draws), threads)
        summaries = np.array(self.drawn)
        self.target = self.observed + self.motifs.summary(self.expected(recipe)) - summaries.mean(axis=0)
        floor = np.full(len(self.target), 1e-9)
        floor[0] = self.linked**-2  # one node, since in a dense graph the number with an edge never varies
        self.whitening = np.linalg.inv(np.linalg.cholesky(np.cov(summaries.T) + np.diag(floor)))

    def closest(self, model: Model, starts: Sequence[Sequence[float] | np.ndarray]) -> Match:
        def gaps(at: np.ndarray) -> np.ndarray:
            return self.whitening @ (self.motifs.summary(self.expected(self._recipe(model, at))) - self.target)

        def search(start: Sequence[float] | np.ndarray) -> Match:
            low, high, sizes = (np.array(values[: len(start)]) for values in (LOWEST, HIGHEST, STEP_SIZES))
            inside = np.clip(start, low + 1e-3, high - 1e-3)
            found = least_squares(gaps, inside, bounds=(low, high), x_scale=sizes, max_nfev=30, ftol=3e-3, xtol=1e-3)
            return Match(2 * found.cost, self._recipe(model, found.x), found.x)

        return min(map(search, starts), key=lambda match: match.mismatch)

    def _recipe(self, model: Model, at: np.ndarray) -> Recipe:
        spread = math.exp(at[0])
        sign = SIGNS[model.name]
        curvature = sign * (math.exp(at[3]) / spread) ** 2 if sign else 0.0
        return Recipe(model.dim, curvature, spread**2 / model.dim, at[1], self.linked * math.exp(at[2]))
