"""Free heuristics that every evaluation shows beside the model. Here higher is likelier."""

from functools import cached_property

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.runtime.jit import compiled

NAMES = ("in_degree", "adamic_adar", "walk")


@compiled
def spread(indptr: np.ndarray, indices: np.ndarray, mass: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Pass each node's mass, times its share, to each of its neighbours."""
    passed = np.zeros_like(mass)
    for node in range(len(mass)):
        if mass[node]:
            amount = mass[node] * share[node]
            for other in indices[indptr[node] : indptr[node + 1]]:
                passed[other] += amount
    return passed


def even_shares(graph: Graph) -> np.ndarray:
    return (1 / np.maximum(graph.out_degree, 1)).astype(np.float32)


class Baselines:
    def __init__(self, graph: Graph) -> None:
        self.forward = graph
        self.backward = graph.reversed()
        self.around = graph.undirected()

    @cached_property
    def _routes(self) -> dict[str, list[tuple[Graph, np.ndarray]]]:
        degree = self.around.out_degree
        rarity = (1 / np.log(np.maximum(degree, 2))).astype(np.float32)
        along = self.forward, even_shares(self.forward)
        return {
            "adamic_adar": [(self.around, np.ones_like(rarity)), (self.around, rarity)],
            "walk": [along, (self.backward, even_shares(self.backward)), along],
        }

    def row(self, name: str, source: int) -> np.ndarray:
        """One heuristic's score for the edge from a source to each node."""
        if name == "in_degree":
            return self.forward.in_degree.astype(np.float32)
        mass = np.zeros(self.forward.num_nodes, np.float32)
        mass[source] = 1
        for graph, share in self._routes[name]:
            mass = spread(graph.indptr, graph.indices, mass, share)
        return mass

    def pairs(self, name: str, pairs: np.ndarray) -> np.ndarray:
        """The same scores for given pairs, at a cost that does not depend on the number of nodes."""
        if name == "in_degree":
            return self.forward.in_degree[pairs[1]].astype(np.float64)
        (first, first_share), *rest = self._routes[name]
        back = self.around if name == "adamic_adar" else self.backward
        order = np.argsort(pairs[1], kind="stable")
        scores = np.empty(pairs.shape[1])
        hops = (first.indptr, first.indices), (back.indptr, back.indices)
        src, dst = pairs[:, order].astype(np.int64)
        scores[order] = first_share[src] * _meet(*hops, rest[0][1], rest[-1][1], len(rest) > 1, src, dst)
        return scores


@compiled
def _meet(
    first: tuple[np.ndarray, np.ndarray],
    back: tuple[np.ndarray, np.ndarray],
    second_share: np.ndarray,
    last_share: np.ndarray,
    three_steps: bool,
    src: np.ndarray,
    dst: np.ndarray,
) -> np.ndarray:
    """Walk back from each distinct target to where the first step from its sources lands."""
    chance = np.zeros(len(last_share))
    owner = np.full(len(last_share), -1)
    scores = np.zeros(len(src))
    for i, target in enumerate(dst):
        if i == 0 or target != dst[i - 1]:
            for last in back[1][back[0][target] : back[0][target + 1]]:
                if not three_steps:
                    chance[last], owner[last] = last_share[last], target
                    continue
                for middle in first[1][first[0][last] : first[0][last + 1]]:
                    chance[middle] = (
                        chance[middle] * (owner[middle] == target) + second_share[middle] * last_share[last]
                    )
                    owner[middle] = target
        for middle in first[1][first[0][src[i]] : first[0][src[i] + 1]]:
            scores[i] += chance[middle] * (owner[middle] == target)
    return scores
