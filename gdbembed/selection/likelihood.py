"""The negative log-likelihood of an undirected graph, where a pair is an edge with chance 1/(1 + e^(d − γ)).

Edges always count exactly. The other pairs do too in a small graph. In a larger one the nodes are dealt into random
blocks, and the pairs within blocks stand for all: an unbiased estimate whose cost is linear in the graph.
"""

from typing import NamedTuple

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.runtime.jit import compiled, vectorised
from gdbembed.selection import pair_loops
from gdbembed.selection.geometry import stereographic
from gdbembed.selection.pair_loops import Links, Placed, Slopes

BLOCK = 192


class Gradient(NamedTuple):
    by_radius: np.ndarray
    by_direction: np.ndarray  # at right angles to the direction
    by_curvature: float
    by_gamma: float


class AllPairs:
    def __init__(self, graph: Graph, exact_up_to: int, seed: int = 0) -> None:
        self.nodes = graph.num_nodes
        self.count = graph.num_pairs // 2
        ends = np.column_stack([graph.sources, graph.indices]).astype(np.uint32)
        self.links = Links(
            np.array(graph.indptr, np.int64),
            np.array(graph.indices, np.uint32),
            ends[ends[:, 0] < ends[:, 1]],
            graph.nodes.type_ids.astype(np.uint32),
            np.array(graph.joined),
        )
        self.blocks = 1 if self.nodes <= exact_up_to else -(-self.nodes // BLOCK)
        self.size = self.nodes // self.blocks
        self.share = self.nodes * (self.nodes - 1) / (self.blocks * self.size * (self.size - 1))
        self.random = np.random.default_rng([seed, 11])

    def deal(self) -> np.ndarray:
        """The members of each block."""
        order = np.arange(self.nodes) if self.blocks == 1 else self.random.permutation(self.nodes)
        return order[: self.blocks * self.size].reshape(self.blocks, self.size)

    def gradient(self, radius: np.ndarray, direction: np.ndarray, curvature: float, gamma: float) -> Gradient:
        points = placed(radius, direction, curvature, gamma)
        slopes = Slopes(np.zeros_like(points.place), np.zeros(self.nodes), np.zeros(2))
        pair_loops.add_edge_slopes(self.links, points, slopes)
        pair_loops.add_other_slopes(self.links, points, self.deal(), self.share, slopes)
        return _by_points(slopes, radius, direction, float(curvature))


def placed(radius: np.ndarray, direction: np.ndarray, curvature: float, gamma: float = 0.0) -> Placed:
    length, weight = stereographic(radius, float(curvature))
    place = np.multiply(length[:, None], direction, dtype=np.float32, order="C")
    return Placed(place, weight.astype(np.float32), float(curvature), float(gamma))


@vectorised
def _by_points(slopes: Slopes, radius: np.ndarray, direction: np.ndarray, curvature: float) -> Gradient:
    """The chain rule, from places and weights back to radii, directions and K."""
    length, weight = stereographic(radius, curvature)
    by_radius, by_direction = np.empty(len(radius)), np.empty(direction.shape)
    by_curvature = slopes.by_scalars[0]
    for i in range(len(radius)):
        by_length = 0.0
        for d in range(direction.shape[1]):
            by_length += slopes.by_place[i, d] * direction[i, d]
        for d in range(direction.shape[1]):
            by_direction[i, d] = length[i] * (slopes.by_place[i, d] - by_length * direction[i, d])
        by_radius[i] = by_length / weight[i] - slopes.by_log_weight[i] * curvature * length[i] / 2
        growth = _length_by_curvature(radius[i], length[i], weight[i], curvature)
        by_curvature += by_length * growth - slopes.by_log_weight[i] * radius[i] * length[i] / 4
    return Gradient(by_radius, by_direction, by_curvature, slopes.by_scalars[1])


@compiled
def _length_by_curvature(radius: float, length: float, weight: float, curvature: float) -> float:
    if abs(curvature) * radius**2 < 1e-6:
        return radius**3 / 12
    return (radius / weight - length) / (2 * curvature)
