"""The candidates of the DNML paper: points in each space and dimension, each fitted on its own."""

import math
from dataclasses import replace

import numpy as np

from gdbembed.engines.cpu import CpuEngine
from gdbembed.engines.layout import Layout, State
from gdbembed.engines.scorer import Scorer
from gdbembed.graph.graph import Graph
from gdbembed.models.core.base import Model
from gdbembed.models.core.init import InitContext
from gdbembed.runtime.jit import parallel
from gdbembed.selection import codelength, curvature, points
from gdbembed.selection.candidates import Candidate
from gdbembed.selection.gaussian import information_criteria
from gdbembed.selection.likelihood import AllPairs
from gdbembed.training.job import Job

EXACT_NODES = 1000  # up to here every pair counts in each step of a fit
CODED_EXACTLY = 4000  # and up to here in its code length
SAMPLED_NODES = 1500  # the most that the sampler of K takes, since it needs every pair in each of its steps
# About what Adagrad gathers in a whole run. From zero, its first steps would scatter the points.
ACCUMULATED_PER_EDGE = 10


def state_of(candidate: Candidate, graph: Graph) -> State:
    """A candidate's points, as training would hold them if it had placed them there itself."""
    state = Layout(candidate.model).pack(candidate.fit.values(), graph.num_nodes)
    state.accumulator[:] = ACCUMULATED_PER_EDGE * graph.out_degree
    return state


class Spaces:
    def __init__(self, job: Job, graph: Graph) -> None:
        """`graph` is undirected, and lacks the held-out edges."""
        self.job = job
        self.graph = graph
        self.seed = job.settings.seed

    def scorer(self, candidate: Candidate) -> Scorer:
        return Scorer(CpuEngine(Layout(candidate.model), state_of(candidate, self.graph), threads=1), False, self.graph)

    def position(self, width: int) -> np.ndarray:
        return InitContext(self.graph, width, seed=self.seed, threads=self.job.threads).position

    def fit(self, model: Model, position: np.ndarray, criteria: bool) -> Candidate:
        pairs, coded = (AllPairs(self.graph, limit, self.seed) for limit in (EXACT_NODES, CODED_EXACTLY))
        nodes = self.graph.num_nodes
        dim = model.dim
        sign = points.SIGNS[model.name]
        fit = points.fit(pairs, points.init(position[:, :dim], self.graph.out_degree, sign))
        code = codelength.edge_code(coded, fit.tangent, fit.curvature)
        candidate = Candidate(
            model,
            fit.curvature,
            nll=code.nll,
            nll_error=code.error,
            edge_normaliser=code.normaliser,
            prior=codelength.prior_code(fit.tangent, fit.curvature),
            prior_normaliser=codelength.prior_normaliser(nodes, dim, sign)
            + abs(sign) * math.log(codelength.CURVATURES),
            fit=points.Fit(fit.tangent, fit.curvature, code.gamma),
        )
        if criteria:
            free = points.fit(pairs, fit, prior=False)
            nll = codelength.edge_code(coded, free.tangent, free.curvature).nll
            candidate.aic, candidate.bic = information_criteria(nll, nodes * dim, pairs.count)
        return candidate

    def curvature_interval(self, candidate: Candidate) -> dict[str, float]:
        """The posterior's median and central 95%. Nodes without edges count too, since they say much about K.

        A graph too large for the exact likelihood gives a random subset of its nodes, which follows the same model.
        """
        given = self.job.graph.with_nodes(self.job.all_nodes).undirected()
        random = np.random.default_rng([self.seed, 10])
        fitted = candidate.fit.tangent
        tangent = random.normal(size=(given.num_nodes, fitted.shape[1]))
        tangent *= np.quantile(np.linalg.norm(fitted, axis=1), 0.9) / np.linalg.norm(tangent, axis=1, keepdims=True)
        tangent[given.has_edges] = fitted
        keep = random.permutation(given.num_nodes) < SAMPLED_NODES
        sample = Graph.from_numbers(given.nodes.take(keep), *given.adjacency()[keep][:, keep].nonzero(), directed=False)  # type: ignore[misc]
        first = replace(candidate.fit, tangent=tangent[keep])
        sample = sample.joining(given.joined)

        def chain(start: tuple[int, points.Fit]) -> np.ndarray:
            return curvature.sample_curvature(
                AllPairs(sample, SAMPLED_NODES), start[1], 2 * self.seed + start[0], held=start[0] > 0
            )

        draws = parallel(chain, enumerate(curvature.starts(first)), self.job.threads)
        low, high = np.quantile(draws, [0.025, 0.975])
        median = np.mean(np.median(draws, axis=1))
        return {"low": float(low), "median": float(median), "high": float(high), "nodes": int(keep.sum())}
