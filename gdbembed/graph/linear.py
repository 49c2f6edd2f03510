"""A graph as a matrix: products with dense blocks, and a truncated SVD."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.runtime.jit import compiled, fetch_row
from gdbembed.runtime.products import row_products

AHEAD = 8  # edges by which a row is fetched before it is needed
SVD_ROUNDS = 4  # of subspace iteration; more change no ranking
SVD_RANKS = 8, 64
SVD_NUMBERS = 2**24  # the rank falls on a large graph, so that its vectors take about this many
SHRINKAGE = 3  # added to each degree, or the top singular vectors would each be one tiny component


@compiled
def _add_neighbours(indptr: np.ndarray, indices: np.ndarray, block: np.ndarray, out: np.ndarray) -> None:
    """Four neighbours at a time, so that their rows arrive from memory side by side."""

    def neighbour(edge: int) -> np.uint32:
        fetch_row(block, int(indices[min(edge + AHEAD, len(indices) - 1)]))
        return np.uint32(indices[edge])

    for node in range(len(out)):
        first, end = indptr[node], indptr[node + 1]
        rest = end - (end - first) % 4
        for edge in range(first, rest, 4):
            a, b, c, d = neighbour(edge), neighbour(edge + 1), neighbour(edge + 2), neighbour(edge + 3)
            for i in range(block.shape[1]):
                out[node, i] += block[a, i] + block[b, i] + block[c, i] + block[d, i]
        for edge in range(rest, end):
            other = neighbour(edge)
            for i in range(block.shape[1]):
                out[node, i] += block[other, i]


def rows_of(graph: Graph, sources: np.ndarray) -> np.ndarray:
    """A column for each source."""
    block = np.zeros((graph.num_nodes, len(sources)), np.float32)
    for column, source in enumerate(sources):
        block[graph.neighbours(source), column] = 1
    return block


@dataclass(frozen=True)
class Matrix:
    """The sum of some graphs' adjacency matrices. `backward` has the same graphs, reversed."""

    forward: tuple[Graph, ...]
    backward: tuple[Graph, ...]

    @staticmethod
    def of(graph: Graph) -> "Matrix":
        return Matrix((graph,), (graph.reversed(),))

    @property
    def T(self) -> "Matrix":
        return Matrix(self.backward, self.forward)

    @property
    def either_way(self) -> "Matrix":
        """With each edge in both directions."""
        both = self.forward + self.backward if self.forward[0].directed else self.forward
        return Matrix(both, both)

    @cached_property
    def degree(self) -> np.ndarray:
        """The sum of each row, as a column."""
        return np.array([graph.out_degree for graph in self.forward], np.float32).sum(axis=0)[:, None]

    def rows(self, sources: np.ndarray) -> np.ndarray:
        """Those of the first graph."""
        return rows_of(self.forward[0], sources)

    def __matmul__(self, block: np.ndarray) -> np.ndarray:
        return self.times(block, plus=np.zeros(block.shape, np.float32))

    def times(self, block: np.ndarray, plus: np.ndarray) -> np.ndarray:
        """The product is added to `plus` in place. Both are float32, with a row for each node."""
        for graph in self.forward:
            _add_neighbours(graph.indptr, graph.indices, block, plus)
        return plus


@dataclass(frozen=True)
class Factors:
    """`sources @ targets.T` is the best low-rank form of a matrix whose rows and columns are scaled by degree^−½."""

    sources: np.ndarray
    targets: np.ndarray  # orthonormal columns

    def products(self, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        """For each pair, its product at [0] and its cosine at [1]."""
        return row_products(self.sources, self.targets, src, dst)


def truncated_svd(matrix: Matrix, seed: int, rank: int | None = None) -> Factors:
    """Randomised (Halko, Martinsson and Tropp 2011), in time and memory that are linear in the graph."""
    transposed = matrix.T
    by_source, by_target = ((side.degree + SHRINKAGE) ** np.float32(-0.5) for side in (matrix, transposed))
    nodes = len(by_source)
    rank = min(rank or int(np.clip(SVD_NUMBERS // 2 // nodes, *SVD_RANKS)), max(nodes // 8, 2))
    basis = np.random.default_rng([seed, 7]).standard_normal((nodes, rank), np.float32)
    for _ in range(SVD_ROUNDS):
        basis *= by_target
        basis = matrix @ basis
        basis *= by_source**2
        basis = transposed @ basis
        basis *= by_target
        variances, axes = np.linalg.eigh((basis.T @ basis).astype(np.float64))
        is_real = variances > 1e-6 * variances.max()  # a matrix of lower rank leaves directions of rounding noise
        basis = basis @ (axes * is_real / np.sqrt(variances.clip(min=1e-30))).astype(np.float32)
    sources = matrix @ (basis * by_target)
    sources *= by_source
    return Factors(sources, basis)
