"""The methods that need no training, which every evaluation shows beside the model.

Each scores a block of sources against all nodes in a few sparse products, so its cost is linear in the graph. In this
module higher is likelier, and a block has a column for each source.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gdbembed.engines.scorer import rule_out
from gdbembed.evaluation.evaluator import Evaluator, Scores, summary
from gdbembed.graph.graph import Graph
from gdbembed.graph.linear import SHRINKAGE, Matrix, rows_of, truncated_svd
from gdbembed.runtime.blas import one_blas_thread
from gdbembed.runtime.jit import compiled, parallel

WIDTHS, BLOCK_SIZE = (16, 256), 2**21  # sources in a block; as many as make about this many scores
NON_EDGES = 160  # for AUC and AP. Each takes a row of its own, like a ranked edge
RESTART, PAGE_RANK_STEPS = 0.15, 6  # later steps hardly reach the top of a list
PENALTY, SOLVER_STEPS, PROBES = 25.0, 10, 64  # EASE's λ; and see `Ease`
REVERSE_BONUS = 0.3  # beside EASE's scores, of which the best are near 1

Method = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Weighted:
    """As `linear.Matrix`, with a weight for each edge."""

    matrix: csr_array

    @cached_property
    def T(self) -> "Weighted":
        return Weighted(self.matrix.T.tocsr())

    @cached_property
    def degree(self) -> np.ndarray:
        """The sum of each row's squares, as a column."""
        return self.matrix.power(2).sum(axis=1)[:, None]

    def times(self, block: np.ndarray, plus: np.ndarray) -> np.ndarray:
        plus += self.matrix @ block
        return plus

    def rows(self, sources: np.ndarray) -> np.ndarray:
        return self.matrix[sources].T.toarray(order="C")


class Ease:
    """EASE (Steck 2019) with no dense matrix: a source's row x scores −(xP)_j / P_jj, where P = (XᵀX + λI)⁻¹.

    Conjugate gradients give xP, and random probes the diagonal of P. X is A + I with `loops`, and otherwise A.
    """

    def __init__(
        self,
        matrix: Matrix | Weighted,
        penalty: float = PENALTY,
        loops: bool = True,
        steps: int = SOLVER_STEPS,
        probes: int = PROBES,
    ) -> None:
        self.matrix = matrix
        self.penalty = np.float32(penalty)
        self.loops = np.float32(loops)
        self.steps = steps
        self.scale = 1 / (matrix.T.degree + self.loops + self.penalty)  # Jacobi's preconditioner
        random, root = np.random.default_rng(0), np.sqrt(self.scale)
        width = min(block_width(len(root)), probes)
        estimates = []
        for _ in range(probes // width):
            signs = random.integers(2, size=(len(root), width), dtype=np.int8) * np.float32(2) - 1
            estimates.append((self._solve(signs / root) * signs).mean(axis=1, keepdims=True) * root)
        self.diagonal = np.maximum(np.mean(estimates, axis=0), self.scale)  # which it cannot be below

    def _solve(self, residual: np.ndarray) -> np.ndarray:
        """P times a block, which this overwrites."""
        solution, direction = np.zeros_like(residual), residual * self.scale
        norm = np.einsum("ij,ij->j", residual, direction)
        for _ in range(self.steps):
            rows = self.matrix.times(direction, plus=direction * self.loops)
            product = self.matrix.T.times(rows, plus=rows * self.loops)
            _conjugate_step(product, self.penalty, self.scale[:, 0], solution, residual, direction, norm)
        return solution

    def __call__(self, sources: np.ndarray) -> np.ndarray:
        rows = self.matrix.rows(sources)
        rows[sources, np.arange(len(sources))] = self.loops
        return self._solve(rows) / -self.diagonal


@compiled
def _conjugate_step(
    product: np.ndarray,
    penalty: np.float32,
    scale: np.ndarray,
    solution: np.ndarray,
    residual: np.ndarray,
    direction: np.ndarray,
    norm: np.ndarray,
) -> None:
    """One step for every column, in place. `product` is XᵀX times the direction."""
    width = len(norm)
    step, new_norm = np.full(width, 1e-30, np.float32), np.zeros(width, np.float32)
    for node in range(len(scale)):
        for i in range(width):
            product[node, i] += penalty * direction[node, i]
            step[i] += direction[node, i] * product[node, i]
    for i in range(width):
        step[i] = norm[i] / step[i]
    for node in range(len(scale)):
        for i in range(width):
            residual[node, i] -= step[i] * product[node, i]
            new_norm[i] += scale[node] * residual[node, i] * residual[node, i]
    kept = np.empty(width, np.float32)
    for i in range(width):
        kept[i], norm[i] = new_norm[i] / (norm[i] + 1e-30), new_norm[i]
    for node in range(len(scale)):
        for i in range(width):
            solution[node, i] += step[i] * direction[node, i]
            direction[node, i] = scale[node] * residual[node, i] + kept[i] * direction[node, i]


def block_width(nodes: int) -> int:
    return int(np.clip(BLOCK_SIZE // nodes // WIDTHS[0] * WIDTHS[0], *WIDTHS))


class Baselines:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.matrix = Matrix.of(graph)
        around = graph.undirected()
        self.around = Matrix((around,), (around,))
        self.out_degree, self.in_degree = (np.maximum(side.degree, 1) for side in (self.matrix, self.matrix.T))

    def methods(self) -> dict[str, Method]:
        """Those that mean something for this graph."""
        graph = self.graph
        has_paths = bool(np.any(graph.out_degree * graph.in_degree))
        methods: dict[str, Method] = {"in_degree": self.popularity}
        if graph.directed and has_paths:
            methods["reverse"] = self.reverse
        methods |= {"adamic_adar": self.adamic_adar, "walk": self.walk, "item_knn": self.item_knn}
        return methods | {"page_rank": self.page_rank, "svd": self.svd(), "ease": Ease(self.matrix)}

    def popularity(self, sources: np.ndarray) -> np.ndarray:
        return np.repeat(self.matrix.T.degree, len(sources), axis=1)

    def reverse(self, sources: np.ndarray) -> np.ndarray:
        """Link back to whoever links to the source, the most linked-to first."""
        return rows_of(self.matrix.backward[0], sources) * self.in_degree

    def adamic_adar(self, sources: np.ndarray) -> np.ndarray:
        return self.around @ (rows_of(self.around.forward[0], sources) / np.log(np.maximum(self.around.degree, 2)))

    def walk(self, sources: np.ndarray) -> np.ndarray:
        """The chance of reaching the target by a step along an edge, one against, and one along."""
        first = rows_of(self.graph, sources) / self.out_degree[sources].T
        return self.matrix.T @ (self.matrix @ (first / self.in_degree) / self.out_degree)

    def item_knn(self, sources: np.ndarray) -> np.ndarray:
        """The sum of a target's cosines with those that the source has."""
        length = np.sqrt(self.in_degree)
        return self.matrix.T @ (self.matrix @ (rows_of(self.graph, sources) / length)) / length

    def page_rank(self, sources: np.ndarray, steps: int = PAGE_RANK_STEPS, directed: bool = False) -> np.ndarray:
        """Personalised: the walk restarts at the source."""
        matrix = self.matrix if directed else self.around
        share = np.float32(1 - RESTART) / np.maximum(matrix.degree, 1)
        home = sources, np.arange(len(sources))
        mass = rows_of(matrix.forward[0], sources) * (RESTART * share[sources].T)
        for _ in range(steps - 1):
            mass[home] += RESTART
            mass *= share
            mass = matrix.T @ mass
        return mass

    def svd(self) -> Method:
        """With the scaling by degree undone, as in GF-CF (Shen et al. 2021)."""
        factors = truncated_svd(self.matrix, seed=0)
        scales = [np.sqrt(side.degree + SHRINKAGE) for side in (self.matrix, self.matrix.T)]
        return lambda sources: factors.targets @ (factors.sources[sources] * scales[0][sources]).T * scales[1]


def scores(evaluator: Evaluator, threads: int | None = None, more: Mapping[str, Method] = {}) -> dict[str, Scores]:
    """Of each baseline and of `more`, on the edges that the model ranks."""
    graph = evaluator.training
    pairs = np.hstack([evaluator.edges[:, evaluator.ranked], evaluator.negatives[:, :NON_EDGES]])
    width = block_width(graph.num_nodes)

    def of_block(first: int) -> dict[str, np.ndarray]:
        sources, targets = pairs[:, first : first + width]
        found = {name: method(sources) for name, method in methods.items()}
        if "reverse" in found:
            found["ease_reverse"] = found["ease"] + np.float32(REVERSE_BONUS) * (found["reverse"] > 0)
        is_rival = rule_out(graph, sources, rows_of(graph, sources).T).T == 0
        is_rival[targets, np.arange(len(targets))] = False
        return {name: _ranks_and_energies(block, targets, is_rival) for name, block in found.items()}

    with one_blas_thread():
        methods = {**Baselines(graph).methods(), **more}
        blocks = parallel(of_block, range(0, pairs.shape[1], width), threads)
    return {name: _as_scores(evaluator, np.hstack([block[name] for block in blocks])) for name in blocks[0]}


@compiled
def _ranks_and_energies(block: np.ndarray, targets: np.ndarray, is_rival: np.ndarray) -> np.ndarray:
    """Of each column's target. Ties take the mean rank."""
    own = np.array([block[targets[i], i] for i in range(len(targets))])
    halves = np.zeros(len(own), np.int32)
    for node in range(len(block)):
        for i in range(len(own)):
            halves[i] += is_rival[node, i] * (np.int32(block[node, i] > own[i]) + np.int32(block[node, i] >= own[i]))
    return np.stack((1 + halves / 2, -own.astype(np.float64)))


def _as_scores(evaluator: Evaluator, of_pairs: np.ndarray) -> Scores:
    ranks, positive = of_edges = np.full((2, evaluator.edges.shape[1]), np.nan)
    of_edges[:, evaluator.ranked] = of_pairs[:, : len(evaluator.ranked)]
    return Scores(evaluator.is_link_back, ranks, positive, of_pairs[1, len(evaluator.ranked) :])


def figures(
    evaluators: Sequence[Evaluator], threads: int | None = None, more: Mapping[str, Method] = {}
) -> dict[str, dict[str, Any]]:
    """Over all folds. One that has nothing to say about any test edge is left out, as Adamic-Adar is on a two-sided graph."""
    folds = [scores(evaluator, threads, more) for evaluator in evaluators]
    by_name = {name: [fold[name] for fold in folds] for name in folds[0] if all(name in fold for fold in folds)}
    useful = {
        name: found for name, found in by_name.items() if any(np.nan_to_num(fold.positive).any() for fold in found)
    }
    if "reverse" not in useful:
        useful.pop("ease_reverse", None)
    return {name: summary(found) for name, found in useful.items()}
