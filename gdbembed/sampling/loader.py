"""Mini-batches for PyG, from the sampler that training uses."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import KnownPairs, is_negative
from gdbembed.graph.triples import RELATION, place_of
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

    With several relations, an edge is a triple. `edge_type` and `edge_label_type` have the number of each one's relation,
    which a negative keeps, and a negative may be a loop.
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
        known = known or graph
        self._sampler = Sampler(graph, seed, 2, KnownPairs(*known.rows), None if keep_types else known)

    def __len__(self) -> int:
        return -(-len(self.graph.rows.indices) // self.batch_size)

    def __iter__(self) -> Iterator["Data"]:
        import torch
        from torch_geometric.data import Data

        self.epoch += 1
        for n_id, pairs, group, relations, edges in self.arrays(self.epoch - 1):
            label_index = torch.from_numpy(pairs)
            batch = Data(
                edge_index=label_index[:, :edges].contiguous(), edge_label_index=label_index, num_nodes=len(n_id)
            )
            batch.n_id, batch.edge_label_group = torch.from_numpy(n_id), torch.from_numpy(group)
            batch.edge_label = (torch.arange(len(group)) < edges).float()
            if self.graph.is_relational:
                batch.edge_label_type = torch.from_numpy(relations)
                batch.edge_type = batch.edge_label_type[:edges]
            if self.graph.nodes.types:
                batch.node_type = torch.from_numpy(self.graph.nodes.type_ids[n_id].astype(np.int64))
            yield batch

    def arrays(self, epoch: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]]:
        """An epoch's batches without torch: n_id, edge_label_index, edge_label_group, edge_label_type, and the number of edges."""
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
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    indptr, indices, relations = plan.known.indptr, plan.known.indices, plan.known.relations
    found = np.empty((4, count * (1 + negatives)), np.int64)
    pool = np.empty((2, pool_size(negatives, 1)), np.int32)
    size, at = count, 0
    for i in range(count):
        if edge == order[at, 1]:
            at += 1
            edge = order[at, 0]
        if i == 0 or edge == order[at, 0]:
            draw_pool(plan, 0, order[at], pool)
        src, dst = plan.edges[edge, 0], plan.edges[edge, 1]
        relation = plan.edge_sets[order[at, 2], RELATION]
        found[0, i], found[1, i], found[2, i], found[3, i] = src, dst, i, relation
        for end in range(2):
            for other in pool[end, : pool_size(negatives, end)]:
                u, v = src if end else other, other if end else dst
                found[0, size], found[1, size], found[2, size], found[3, size] = u, v, i, relation
                if len(relations):
                    size += place_of(indptr, indices, relations, u, v, relation) < 0
                else:
                    size += is_negative(indptr, indices, u, v)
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
    return n_id[:nodes].copy(), pairs, found[2, :size].copy(), found[3, :size].copy()
