"""A vector for each node, whose cosine with another's says how alike the two link: to which nodes, and in which role."""

import numpy as np
from scipy.sparse import csr_array

from gdbembed.graph.graph import Graph
from gdbembed.graph.linear import Matrix, truncated_svd
from gdbembed.graph.steps import both_ways
from gdbembed.graph.triples import all_triples
from gdbembed.node_columns import VECTOR_SIZE
from gdbembed.runtime.blas import one_blas_thread

AROUND, ALONG, OF_RELATIONS = 48, 32, 12  # axes for its place without direction and with it, and for its relations
ROLE_SAY, ALONG_SAY = 0.7, 0.5  # beside its place without direction
# Of the mean over the neighbours after each step. An even number of steps ends at nodes on the same side, and counts double.
SMOOTHING = 1, 2, 1, 2
NEIGHBOURS_SAY = 0.7  # in a node's role, beside its own degrees


def vectors(graph: Graph, seed: int) -> np.ndarray:
    """Each has length 1."""
    matrix = Matrix.of(graph.merged())
    with one_blas_thread():
        parts = [ROLE_SAY * _of_degrees(matrix), _place(matrix.either_way, AROUND, seed)]
        if graph.directed:
            parts += [ALONG_SAY * part for part in _along(matrix, seed)]
        if graph.is_relational:
            parts.append(_of_relations(graph, seed))
        found = _on_main_axes(parts)
    found[~found.any(axis=1), -1] = 1  # a cosine needs a direction
    return unit(found)


def unit(rows: np.ndarray) -> np.ndarray:
    """In place."""
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] + np.float32(1e-20)
    return rows


def _on_main_axes(parts: list[np.ndarray]) -> np.ndarray:
    """The parts side by side, in the VECTOR_SIZE numbers that best keep the products of their rows."""
    _, axes = np.linalg.eigh(np.block([[one.T @ other for other in parts] for one in parts]))
    main = np.pad(axes[:, ::-1], ((0, 0), (0, VECTOR_SIZE)))[:, :VECTOR_SIZE]
    found = np.zeros((len(parts[0]), VECTOR_SIZE), np.float32)
    for part, rows in zip(parts, np.split(main, np.cumsum([part.shape[1] for part in parts]))):
        found += part @ rows
    return found


def _along(matrix: Matrix, seed: int) -> list[np.ndarray]:
    """Which targets it has, and which its sources have."""
    own = unit(truncated_svd(matrix, seed, ALONG).sources)
    return [own, unit(matrix.T @ (own * (matrix.degree + 1) ** np.float32(-0.5)))]


def _place(around: Matrix, rank: int, seed: int) -> np.ndarray:
    own = unit(truncated_svd(around, seed, rank).sources)
    rarity = (around.degree + 1) ** np.float32(-0.5)
    nearby, step = np.zeros_like(own), own
    for weight in SMOOTHING:
        step = unit(around @ (step * rarity))
        nearby += weight * step
    own += unit(nearby)
    return unit(own)


def _of_degrees(matrix: Matrix) -> np.ndarray:
    """Its degrees as angles, which keeps the length fixed; and the mean of those over its targets and over its sources."""
    degrees = np.hstack([matrix.degree, matrix.T.degree])
    angles = np.log1p(degrees) ** np.float32(0.7)  # so that a half turn is about 150 edges
    own = np.hstack([np.cos(angles), np.sin(angles)]) / np.float32(np.sqrt(2))
    parts = [own]
    for side in (matrix, matrix.T):
        rarity = np.log1p(len(own) / (side.T.degree + 1))
        parts.append(NEIGHBOURS_SAY * (side @ (own * rarity)) / (side @ rarity).clip(min=1e-9))
    role = np.hstack(parts)
    return role - role.mean(axis=0)


def _of_relations(graph: Graph, seed: int) -> np.ndarray:
    """Which relations it has at which end, projected at random."""
    (nodes, labels), _ = both_ways(all_triples(graph))
    counts = csr_array((np.ones(len(nodes), np.float32), (nodes, labels)), (graph.num_nodes, 2 * len(graph.relations)))
    directions = np.random.default_rng([seed, 26]).standard_normal((counts.shape[1], OF_RELATIONS), np.float32)
    return unit(counts.log1p() @ directions)
