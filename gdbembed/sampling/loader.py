"""Mini-batches for PyG, from the sampler that training uses."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import KnownPairs, is_negative
from gdbembed.runtime.errors import InputError
from gdbembed.runtime.jit import compiled
from gdbembed.sampling.negatives import pool_size
from gdbembed.sampling.sampler import Plan, Sampler, chunks, draw_pool

if TYPE_CHECKING:
    from torch_geometric.data import Data


class EdgeLoader:
    """Every edge once an epoch, in a new order each time, with negatives that replace either end.

    A batch is a `Data` whose node i is the graph's node `n_id[i]`. `edge_index` holds the batch's edges, and
    `edge_label_index` holds them and then their negatives, with `edge_label` 1 and 0. `edge_label_group` is the column
    of `edge_index` that each pair was made from. A negative is never an edge or a loop, and keeps the types of both
    ends; candidates that fail this are left out, so an edge has at most `negatives`. To iterate over some of a graph's
    edges and still draw none of the others as a negative, give the whole as `known`. With `keep_types` off, a negative
    may join any two types that some edge does, as in `train`.
    """

    def __init__(
        self,
        graph: Graph,
        batch_size: int = 1024,
        negatives: int = 32,
        seed: int = 0,
        *,
        known: Graph | None = None,
        keep_types: bool = True,
    ) -> None:
        if batch_size < 1 or negatives < 0:
            raise InputError("batch_size must be at least 1, and negatives at least 0.")
        self.graph = graph
        self.batch_size = batch_size
        self.negatives = negatives
        self.epoch = 0
        joined = None if keep_types else (known or graph).joined
        self._sampler = Sampler(graph, seed, 2, KnownPairs(known.indptr, known.indices) if known else None, joined)

    def __len__(self) -> int:
        return -(-len(self.graph.indices) // self.batch_size)

    def __iter__(self) -> Iterator["Data"]:
        import torch
        from torch_geometric.data import Data

        self.epoch += 1
        for n_id, pairs, group, edges in self.arrays(self.epoch - 1):
            label_index = torch.from_numpy(pairs)
            batch = Data(
                edge_index=label_index[:, :edges].contiguous(), edge_label_index=label_index, num_nodes=len(n_id)
            )
            batch.n_id, batch.edge_label_group = torch.from_numpy(n_id), torch.from_numpy(group)
            batch.edge_label = (torch.arange(len(group)) < edges).float()
            if self.graph.nodes.types:
                batch.node_type = torch.from_numpy(self.graph.nodes.type_ids[n_id].astype(np.int64))
            yield batch

    def arrays(self, epoch: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, int]]:
        """An epoch's batches without torch: n_id, edge_label_index, edge_label_group, and the number of edges."""
        if not len(self):
            return
        plan = self._sampler.plan(epoch)
        order = chunks(plan, 0)
        ends = np.cumsum(order[:, 1] - order[:, 0])
        local = np.full(self.graph.num_nodes, -1, np.int32)
        for first in range(0, ends[-1], self.batch_size):
            count = min(self.batch_size, ends[-1] - first)
            at = np.searchsorted(ends, first, side="right")
            yield *_batch(plan, order[at:], order[at, 1] - (ends[at] - first), count, self.negatives, local), count


@compiled
def _batch(
    plan: Plan, order: np.ndarray, edge: int, count: int, negatives: int, local: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    found = np.empty((3, count * (1 + negatives)), np.int64)
    pool = np.empty((2, pool_size(negatives, 1)), np.int32)
    size, at = count, 0
    for i in range(count):
        if edge == order[at, 1]:
            at += 1
            edge = order[at, 0]
        if i == 0 or edge == order[at, 0]:
            draw_pool(plan, 0, order[at], pool)
        src, dst = plan.edges[edge, 0], plan.edges[edge, 1]
        found[0, i], found[1, i], found[2, i] = src, dst, i
        for end in range(2):
            for other in pool[end, : pool_size(negatives, end)]:
                found[0, size], found[1, size], found[2, size] = src if end else other, other if end else dst, i
                size += is_negative(plan.known.indptr, plan.known.indices, found[0, size], found[1, size])
        edge += 1
    pairs = found[:2, :size].copy()
    n_id = np.empty(min(2 * size, len(local)), np.int64)
    nodes = 0
    flat = pairs.reshape(-1)
    for i in range(len(flat)):
        if local[flat[i]] < 0:
            local[flat[i]], n_id[nodes] = nodes, flat[i]
            nodes += 1
        flat[i] = local[flat[i]]
    local[n_id[:nodes]] = -1
    return n_id[:nodes].copy(), pairs, found[2, :size].copy()
