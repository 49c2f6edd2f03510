"""Synthetic graphs, those of the two source papers among them. Keys are the integers from 0."""

from itertools import product

import numpy as np
import pyarrow as pa
from scipy.special import expit

from gdbembed.graph.graph import Graph
from gdbembed.graph.nodes import Nodes
from gdbembed.graph.statistics import cyclicity
from gdbembed.runtime.errors import InputError
from gdbembed.runtime.jit import compiled
from gdbembed.runtime.random import below
from gdbembed.selection.geometry import distances


def cycle(nodes: int, reverse_edge: bool = False) -> Graph:
    """A directed cycle, with one of its edges in both directions if asked."""
    src = np.arange(nodes)
    dst = np.roll(np.arange(nodes), -1)
    return Graph.from_edges(np.append(src, 1), np.append(dst, 0)) if reverse_edge else Graph.from_edges(src, dst)


def tree(nodes: int, branching: int, closure: bool = False) -> Graph:
    """A balanced tree with edges from parent to child or, with `closure`, to every descendant."""
    below_them = above = np.arange(1, nodes)
    src: list[np.ndarray] = []
    dst: list[np.ndarray] = []
    while len(above) and (closure or not src):
        above = (above - 1) // branching
        src.append(above)
        dst.append(below_them)
        below_them, above = below_them[above > 0], above[above > 0]
    return Graph.from_edges(np.concatenate(src), np.concatenate(dst))


@compiled
def _attach(nodes: int, between: float, smoothing: float, seed: int) -> np.ndarray:
    edges = np.empty((2, int(2 * nodes / (1 - between)) + 1000), np.int64)
    edges[0, :3], edges[1, :3] = (0, 1, 2), (1, 2, 0)
    size = count = 3
    while count < nodes and size < edges.shape[1]:
        for end in range(2):  # in proportion to degree plus smoothing
            by_degree = below(seed, 5 * size + end, 2**30) / 2**30 * (size + smoothing * count) < size
            edges[end, size] = (
                edges[end, below(seed, 5 * size + 2 + end, size)]
                if by_degree
                else below(seed, 5 * size + 2 + end, count)
            )
        kind = below(seed, 5 * size + 4, 2**30) / 2**30
        if kind >= between:
            edges[int(kind > (1 + between) / 2), size] = count
            count += 1
        size += 1
    return edges[:, :size]


def scale_free(nodes: int, cyclic: float, seed: int = 0) -> Graph:
    """Directed preferential attachment (Bollobás et al. 2003), with about this share of edges on a cycle.

    Each step adds an edge from a new node, to a new node, or between old ones; the share of the last is searched for.
    An old node is chosen in proportion to its degree plus 1/(1 − cyclic), without which few nodes would join a cycle.
    """
    if not 0 <= cyclic <= 0.95:
        raise InputError(f"The share of edges on a cycle must be from 0 to 0.95, not {cyclic}.")
    low, high, tried = 0.0, 0.99, []
    for _ in range(12):
        graph = Graph.from_edges(*_attach(nodes, (low + high) / 2, 1 / (1 - cyclic), seed))
        tried.append((abs((found := cyclicity(graph)[0]) - cyclic), graph))
        low, high = ((low + high) / 2, high) if found < cyclic else (low, (low + high) / 2)
    return min(tried, key=lambda pair: pair[0])[1]


def power_law(nodes: int, edges: int, seed: int = 0) -> Graph:
    """Ends drawn independently, with degrees that follow a power law of exponent 3. Quick at any size."""
    random = np.random.default_rng(seed)
    return Graph.from_edges(
        *(random.permutation(nodes)[(nodes * random.random(edges) ** 2).astype(np.int64)] for _ in range(2))
    )


LATENT = {  # the DNML paper's families: each one's curvatures, σ·√|K| (or σ, if flat), and values of γ
    "euclidean": ((0.0,), (10, 12, 14), (4.5, 5, 5.5, 6)),
    "hyperbolic": ((-0.75, -1.0, -1.25), (5.5,), (5, 5.25, 5.5, 5.75)),
    "spherical": ((0.05, 0.1, 0.2), (4.5,), (0.1, 0.125, 0.15, 0.175)),
}


def latent_settings(space: str) -> list[dict[str, float]]:
    """The twelve settings of E-8, H-8 or S-8."""
    return [{"curvature": k, "sigma": s / (abs(k) ** 0.5 or 1), "gamma": g} for k, s, g in product(*LATENT[space])]


def latent(nodes: int, curvature: float, sigma: float, gamma: float, dim: int = 8, seed: int = 0) -> Graph:
    """An undirected graph on points from a wrapped normal of variance σ: an edge has chance 1/(1 + e^(d − γ))."""
    random = np.random.default_rng(seed)
    points = np.empty((0, dim))
    while len(points) < nodes:
        drawn = random.normal(0, sigma**0.5, (100_000, dim))
        points = np.vstack([points, drawn[curvature * (drawn**2).sum(axis=1) < np.pi**2]])
    edges = []
    for first in range(0, nodes, 500):
        chance = expit(gamma - distances(points[first : min(first + 500, nodes)], points[:nodes], curvature))
        edges.append(np.argwhere(np.triu(random.random(chance.shape) < chance, first + 1)) + np.array([first, 0]))
    src, dst = np.vstack(edges).T
    return Graph.from_numbers(Nodes(pa.array(np.arange(nodes)), np.array([0, nodes])), src, dst, directed=False)


def citations(nodes: int, seed: int = 0) -> Graph:
    """A DAG in which each node cites up to three recent nodes, and copies three in ten of their citations."""
    random = np.random.default_rng(seed)
    cited: list[list[int]] = [[]]
    for node in range(1, nodes):
        own = set((node - 1 - random.geometric(0.02, random.integers(1, 4)) % node).tolist())
        cited.append(sorted(own | {other for one in sorted(own) for other in cited[one] if random.random() < 0.3}))
    return Graph.from_edges(
        np.repeat(np.arange(nodes), list(map(len, cited))), [node for some in cited for node in some]
    )
