"""The candidates of the DNML paper: points in each space and dimension, fitted side by side."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch

from gdbembed.builder import link
from gdbembed.graph import Graph
from gdbembed.jit import cores, parallel
from gdbembed.kernels.layout import Layout, State
from gdbembed.progress import Update
from gdbembed.selection import codelength, curvature, points
from gdbembed.selection.candidates import Candidate, ties
from gdbembed.selection.gaussian import information_criteria
from gdbembed.selection.likelihood import AllPairs
from gdbembed.start import Seed
from gdbembed.training import Trainer

EXACT_NODES = {"cpu": 1000, "cuda": 4000}  # up to here every pair counts; the sampler of K takes this many nodes


@contextmanager
def one_thread_each() -> Iterator[None]:
    """torch's sums depend on its number of threads, and whole candidates share out better than single operations."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def state_of(candidate: Candidate, fit: points.Fit) -> State:
    return Layout(candidate.model).pack(fit.values(), len(fit.tangent))


class Spaces:
    def __init__(self, trainer: Trainer, graph: Graph) -> None:
        """`graph` is undirected, and lacks the held-out edges."""
        self.trainer, self.graph, self.seed = trainer, graph, trainer.settings.seed
        self.device = trainer.device if trainer.device.startswith("cuda") else "cpu"  # it needs float64
        self.exact = EXACT_NODES[self.device.partition(":")[0]]

    def pairs(self, graph: Graph) -> AllPairs:
        return AllPairs(graph, self.device, self.exact, self.seed)

    def fit_all(
        self, candidates: Sequence[Candidate], grade: Callable[[Candidate, State], None], criteria: bool, drop: bool
    ) -> None:
        """Fit in order of dimension. One is dropped if the two before it in its space each cost more and predicted no
        better than the one before that.
        """
        position = Seed(
            self.graph, max(c.model.dim for c in candidates), number=self.seed, threads=self.trainer.threads
        ).position

        def work(candidate: Candidate, smaller: list["Future[Candidate]"]) -> Candidate:
            if drop and len(smaller) >= 3:
                base, *later = (future.result() for future in smaller[-3:])
                candidate.dropped = any(c.dropped for c in later) or all(
                    c.code_length > base.code_length and (not c.scores or ties(base, c, "auc")) for c in later
                )
            if not candidate.dropped:
                self._fit(candidate, position, criteria)
                grade(candidate, state_of(candidate, candidate.fit))
            return candidate

        futures: dict[str, list[Future[Candidate]]] = {}
        pool = ThreadPoolExecutor(1 if self.device != "cpu" else self.trainer.threads or cores())
        with one_thread_each():
            try:
                for candidate in sorted(candidates, key=lambda c: c.model.dim):
                    earlier = futures.setdefault(candidate.model.name, [])
                    earlier.append(pool.submit(work, candidate, list(earlier)))
                waiting = [future for row in zip(*futures.values()) for future in row]
                for done, future in enumerate(waiting):
                    self.trainer.progress(Update("Comparing spaces", done, len(waiting), 0))
                    future.result()
                self.trainer.progress(Update("Comparing spaces", len(waiting), len(waiting), 0))
            finally:
                pool.shutdown(cancel_futures=True)

    def _fit(self, candidate: Candidate, position: np.ndarray, criteria: bool) -> None:
        pairs, nodes, dim, sign = (
            self.pairs(self.graph),
            self.graph.num_nodes,
            candidate.model.dim,
            points.SIGNS[candidate.model.name],
        )
        fit = points.fit(pairs, points.start(position[:, :dim], self.graph.out_degree, sign, self.device))
        code = codelength.edge_code(pairs, fit.tangent, fit.curvature)
        candidate.fit, candidate.curvature = replace(fit, gamma=code.gamma), fit.curvature
        candidate.nll, candidate.nll_error, candidate.edge_normaliser = code.nll, code.error, code.normaliser
        candidate.prior = codelength.prior_code(fit.tangent, fit.curvature)
        candidate.prior_normaliser = codelength.prior_normaliser(nodes, dim, sign) + abs(sign) * math.log(
            codelength.CURVATURES
        )
        if criteria:
            free = points.fit(pairs, fit, prior=False)
            nll = codelength.edge_code(pairs, free.tangent, free.curvature).nll
            candidate.aic, candidate.bic = information_criteria(nll, nodes * dim, pairs.count)

    def on_every_edge(self, candidate: Candidate, whole: Graph) -> points.Fit:
        """The winner's points, moved to take in the held-out edges, at the curvature that was chosen."""
        with one_thread_each():
            return points.fit(self.pairs(whole), candidate.fit, points.STEPS // 2, rate=0.5, fixed_curvature=True)

    def curvature_interval(self, candidate: Candidate) -> dict[str, float]:
        """The posterior's median and central 95%. Nodes without edges count too, since they say much about K.

        A graph too large for the exact likelihood gives a random subset of its nodes, which follows the same model.
        """
        given, random = self.trainer.given.undirected(), np.random.default_rng([self.seed, 10])
        fitted = candidate.fit.tangent.cpu().numpy()
        tangent = random.normal(size=(given.num_nodes, fitted.shape[1]))
        tangent *= np.quantile(np.linalg.norm(fitted, axis=1), 0.9) / np.linalg.norm(tangent, axis=1, keepdims=True)
        tangent[given.has_edges] = fitted
        keep = random.permutation(given.num_nodes) < self.exact
        sample = link(given.nodes.take(keep), *given.adjacency()[keep][:, keep].nonzero(), directed=False)  # type: ignore[misc]
        first = replace(candidate.fit, tangent=torch.tensor(tangent[keep], device=self.device))
        sample = sample.joining(given.joined)

        def chain(start: tuple[int, points.Fit]) -> np.ndarray:
            return curvature.sample_curvature(self.pairs(sample), start[1], 2 * self.seed + start[0], held=start[0] > 0)

        with one_thread_each():
            draws = parallel(
                chain, enumerate(curvature.starts(first)), self.trainer.threads if self.device == "cpu" else 1
            )
        low, high = np.quantile(draws, [0.025, 0.975])
        median = np.mean(np.median(draws, axis=1))
        return {"low": float(low), "median": float(median), "high": float(high), "nodes": int(keep.sum())}
