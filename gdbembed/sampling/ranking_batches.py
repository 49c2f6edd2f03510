"""The candidates of `ranking` as whole arrays, for the engines that work on tensors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.graph.triples import RELATION
from gdbembed.runtime.jit import compiled
from gdbembed.runtime.random import scramble
from gdbembed.sampling.negatives import Negatives, pool_size
from gdbembed.sampling.ranking import close_candidate
from gdbembed.sampling.sampler import CHUNK, EDGE_COUNTERS, Plan, Sampler, add_usual_ends, chunks, draw_pool

BATCHES = 200  # in an epoch at least: a relation takes one step in each
LARGEST_BATCH = 16_384  # edges, each with an energy for every candidate


class Batch(NamedTuple):
    """Chunks of edges. Each has one relation and one pool. −1 stands for no node."""

    relations: np.ndarray
    edges: np.ndarray  # at [chunk, end, edge]
    pool: np.ndarray  # at [chunk, end, candidate]
    worth: np.ndarray
    close: np.ndarray  # at [chunk, end, edge, walk]


def batch_size(edges: int) -> int:
    return int(np.clip(edges // BATCHES // CHUNK * CHUNK, CHUNK, LARGEST_BATCH))


class RankingBatches:
    def __init__(self, graph: Graph, seed: int, known: Graph) -> None:
        self.sampler = Sampler(graph, seed, parts=2, rivals_in=known)
        self.edges = len(graph.rows.indices)
        around = known.undirected()
        self.undirected = around.indptr, around.indices

    def epoch(self, number: int, negatives: Negatives) -> Iterator[Batch]:
        plan = self.sampler.plan(number)
        order, step = chunks(plan, 0), batch_size(self.edges) // CHUNK
        for first in range(0, len(order), step):
            some = order[first : first + step]
            arrays = _fill(plan, some, self.undirected, pool_size(negatives.candidates, 1), negatives.nearby)
            yield Batch(plan.edge_sets[some[:, 2], RELATION], *arrays)


@compiled
def _fill(
    plan: Plan, some: np.ndarray, undirected: tuple[np.ndarray, np.ndarray], size: int, nearby: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    edges = np.full((len(some), 2, CHUNK), -1, np.int32)
    pool, worth = np.empty((len(some), 2, size), np.int32), np.empty((len(some), 2, size), np.float32)
    close = np.full((len(some), 2, CHUNK, 1 + nearby), -1, np.int32)
    for i, chunk in enumerate(some):
        draw_pool(plan, 0, chunk, pool[i])
        add_usual_ends(plan, 0, chunk, pool[i], worth[i])
        for end in range(2):
            of_type = plan.cuts[plan.edge_sets[chunk[2], end]]
            for at, edge in enumerate(range(chunk[0], chunk[1])):
                edges[i, end, at] = plan.edges[edge, end]
                kept, seed = np.int64(plan.edges[edge, 1 - end]), scramble(plan.seed, EDGE_COUNTERS - edge)
                for walk in range(1 + nearby):
                    close[i, end, at, walk] = close_candidate(undirected, kept, of_type, seed, end, walk)
    return edges, pool, worth, close
