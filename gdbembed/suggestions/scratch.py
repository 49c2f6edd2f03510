"""What the compiled search for one source's candidates works on: the edges, and a row of scores for each node it meets."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.runtime.jit import at, compiled, prefetch

OUT, IN, EITHER = 0, 1, 2  # along an edge, against it, or both
# Columns 0 to 3 hold the two-step paths, at 2 × the first step's side + the second's. The others:
SHARED_TARGETS = 2 * OUT + IN
COUNT = 4  # the number of all two-step paths
WALK, ALIKE, SHARP = 5, 6, 7  # edges from sources with the same targets: as a walk, by similarity, by its 4th power
AROUND = 8  # edges, either way, of nodes with the same neighbours
REVERSE = 9  # the reverse edge
RIDGE, RIDGE_AROUND = 10, 11  # see `ridge`
COSINE, SUREST_RULE, RULES = 12, 13, 14  # see `item_knn`
EASE = 15
COLUMNS = 16  # a row is one cache line


class Sides(NamedTuple):
    """Each node's targets, at OUT, and its sources, at IN."""

    indptr: np.ndarray  # (2, nodes + 1)
    indices: np.ndarray  # (2, edges)
    rarity: np.ndarray  # (3, nodes): (1 + degree)^−½, by a node's edges at OUT, at IN, and at EITHER
    distinct: int  # of sides that differ: 1 in an undirected graph


def sides_of(graph: Graph) -> Sides:
    back = replace(graph, table=None).reversed()
    indptr, indices = np.stack([graph.indptr, back.indptr]), np.stack([graph.indices, back.indices])
    rarity = (1 + np.array([graph.out_degree, graph.in_degree, graph.out_degree + graph.in_degree], np.float32)) ** -0.5
    return Sides(indptr, indices, rarity, 2 if graph.directed else 1)


class Scratch(NamedTuple):
    """The nodes that the search has met, with a row of scores each. It is empty between sources.

    Functions that fill it take `size`, how many nodes have a row, and return the new one.
    """

    place: np.ndarray  # of each node in `nodes`, or −1
    nodes: np.ndarray
    scores: np.ndarray


@compiled
def meet(place: np.ndarray, nodes: np.ndarray, size: int, node: int) -> tuple[int, int]:
    """Give a node a row if it has none. Return the new size, and that row.

    Both indices are unsigned, or Numba would check each time whether they count from the end.
    """
    row = place[np.uint32(node)]
    is_new = row < 0
    row += is_new * (size + 1)  # with no branch, which would be mispredicted half of the time
    nodes[np.uint32(size)], place[np.uint32(node)] = node, row
    return size + is_new, np.uint32(row)  # type: ignore[return-value]


@compiled
def degree(indptr: np.ndarray, side: int, node: int) -> int:
    return indptr[side, node + 1] - indptr[side, node]


@compiled
def fetch_edges(indptr: np.ndarray, indices: np.ndarray, side: int, node: int) -> None:
    """Called for many nodes before any is followed, it has their edges arrive from memory side by side."""
    prefetch(at(indices, side) + indices.itemsize * indptr[side, node])
    prefetch(at(indices, side) + indices.itemsize * (indptr[side, node + 1] - 1))


@compiled
def thinned(indptr: np.ndarray, side: int, node: int, most: int, source: int) -> tuple[int, int, int]:
    """A range over at most so many of a node's edges. Each source gets other ones."""
    first, end = indptr[side, node], indptr[side, node + 1]
    if end - first <= most:
        return first, end, 1
    step = -(-(end - first) // most)
    return first + source % step, end, step
