"""Exact reachability without the closure: 2-hop labels (Yano et al. 2013), and paths sampled for training.

Each node has a sorted list of hubs that it reaches, and one of hubs that reach it. u reaches v if the two meet.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse

from gdbembed.graph import csr
from gdbembed.graph.graph import Graph
from gdbembed.graph.nodes import Nodes
from gdbembed.graph.numbering import MAX_RELATIONS
from gdbembed.graph.pairs import KnownPairs, lists_meet
from gdbembed.graph.traversal import condense, topological_order
from gdbembed.graph.triples import all_triples
from gdbembed.node_columns import RELATION_HUBS
from gdbembed.runtime import spill
from gdbembed.runtime.jit import compiled, copy
from gdbembed.runtime.lists import pack
from gdbembed.runtime.random import below

MOST_HUBS = 200  # a node, on average over both lists
MOST_WORK = 5000  # steps of search for each node and edge
BYTES_A_HUB = 100  # so that the search, at up to 32 bytes a hub, stops at a third of the memory
WALK_STEPS = 40


@dataclass(frozen=True)
class Labels:
    component: np.ndarray  # numbered so that edges never lead to a lower number
    known: KnownPairs  # the hubs that each node reaches, and those that reach it

    def reaches(self, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        return _reaches(self.known, np.ascontiguousarray(src, np.int64), np.ascontiguousarray(dst, np.int64))

    def columns(self) -> dict[str, pa.Array]:
        return {
            "component": pa.array(self.component),
            "hubs_out": pack(*self.known[:2]),
            "hubs_in": pack(*self.known[3:]),
        }


def label(graph: Graph) -> Labels | None:
    """None if the labels would pass their bound, as they do on large graphs that are both acyclic and random."""
    component, indptr, indices = condense(graph)
    count = len(indptr) - 1
    back = scipy.sparse.csr_array((np.ones(len(indices), bool), indices, indptr), (count, count)).T.tocsr()
    importance = (np.diff(indptr) + 1.0) * (np.diff(back.indptr) + 1.0) + np.random.default_rng(0).random(count)
    most_hubs = min(MOST_HUBS * max(count, 10_000), spill.room() // BYTES_A_HUB, 2**30)
    ways = (back.indptr.astype(np.int64), back.indices.astype(np.int32)), (indptr, indices)
    pool, spans = _prune_landmarks(
        ways, np.argsort(-importance), most_hubs, MOST_WORK * max(count + len(indices), 10_000)
    )
    if not len(pool):
        return None
    reached, (target_indptr, target_indices) = (_gather(pool, side[component]) for side in spans)
    known = KnownPairs(*reached, target_indptr=target_indptr, target_indices=target_indices)
    return Labels(np.argsort(topological_order(indptr, indices, 0)).astype(np.int32)[component], known)


def within_relations(graph: Graph) -> dict[str, pa.Array] | None:
    """The labels for paths that keep to one relation. A hub's relation is its number modulo MAX_RELATIONS.

    They are those of one graph, which has a node for each node and relation that meet.
    """
    src, dst, relation = all_triples(graph)
    distinct, ends = np.unique(csr.pack(np.stack([src, dst]), relation), return_inverse=True)
    copies = Nodes(pa.array(distinct), np.array([0, len(distinct)]))
    if not (labels := label(Graph.from_numbers(copies, *ends.reshape(2, -1)))):
        return None
    columns = {}
    for name, (indptr, hubs) in zip(RELATION_HUBS, (labels.known[:2], labels.known[3:])):
        node, relation = np.divmod(np.repeat(distinct, np.diff(indptr)), 2**32)
        hubs = hubs.astype(np.int64) * MAX_RELATIONS + relation
        columns[name] = pack(np.searchsorted(node, np.arange(graph.num_nodes + 1)), hubs[np.lexsort([hubs, node])])
    return columns


@compiled
def _prune_landmarks(
    ways: tuple[tuple[np.ndarray, np.ndarray], ...], order: np.ndarray, most_hubs: int, most_work: int
) -> tuple[np.ndarray, np.ndarray]:
    """Search from each hub in turn, backward (side 0) and forward (side 1), but not past what earlier hubs cover.

    Return a pool of hubs' ranks, which is empty past a limit, and each list's start and length there, at [side, node].
    A list moves to the end of the pool, with twice the room, whenever it is full.
    """
    count = len(order)
    pool = np.empty(4 * count, np.int32)
    spans = np.zeros((2, count, 2), np.int64)
    marked = np.full(count, -1, np.int32)
    seen = np.full(count, -1)
    queue = np.empty(count, np.int32)
    used, hubs, work = 0, 0, 0
    for turn in range(2 * count):
        rank, side = turn // 2, turn % 2
        indptr, indices = ways[side]
        first, size = spans[1 - side, order[rank]]
        for hub in pool[first : first + size]:
            marked[hub] = turn
        marked[rank] = -1
        queue[0], head, tail = order[rank], 0, 1
        while head < tail:
            node = queue[head]
            head += 1
            first, size, at = spans[side, node, 0], spans[side, node, 1], 0
            while at < size and marked[pool[first + at]] != turn:
                at += 1
            work += at
            if at < size:
                continue
            if size & (size - 1) == 0:
                if used + 2 * size + 1 > len(pool):
                    full, pool = pool, np.empty(2 * len(pool), np.int32)
                    copy(full, pool)
                copy(pool[first : first + size], pool[used:])
                first = used
                used += max(2 * size, 1)
            pool[first + size], spans[side, node, 0], spans[side, node, 1] = rank, first, size + 1
            hubs += 1
            work += indptr[node + 1] - indptr[node]
            for other in indices[indptr[node] : indptr[node + 1]]:
                if seen[other] != turn:
                    seen[other] = turn
                    queue[tail] = other
                    tail += 1
        if hubs > most_hubs or work > most_work:
            return pool[:0], spans
    return pool, spans


def _gather(pool: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    indptr = np.append(0, np.cumsum(spans[:, 1]))
    indices = np.empty(indptr[-1], np.int32)
    _copy_lists(pool, spans, indptr, indices)
    return indptr, indices


@compiled
def _copy_lists(pool: np.ndarray, spans: np.ndarray, indptr: np.ndarray, indices: np.ndarray) -> None:
    for node in range(len(spans)):
        copy(pool[spans[node, 0] : spans[node, 0] + spans[node, 1]], indices[indptr[node] :])


@compiled
def _reaches(known: KnownPairs, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
    found = np.empty(len(src), np.bool_)
    for i in range(len(src)):
        found[i] = lists_meet(known, src[i], dst[i])
    return found


def sample_paths(upward: Graph, seed: int) -> Graph:
    """Pairs (container, contained) from one walk out of each node, along edges that run to containers."""
    containers, contained = _walk(upward.indptr, upward.indices, seed)
    return Graph.from_numbers(upward.nodes, containers, contained)


@compiled
def _walk(indptr: np.ndarray, indices: np.ndarray, seed: int) -> np.ndarray:
    pairs = np.empty((2, 0), np.int32)
    size = 0
    for keep in range(2):  # count, then keep
        pairs = np.empty((2, size), np.int32)
        size = 0
        for first in range(len(indptr) - 1):
            node = first
            for step in range(WALK_STEPS):
                if indptr[node] == indptr[node + 1]:
                    break
                node = indices[indptr[node] + below(seed, first * WALK_STEPS + step, indptr[node + 1] - indptr[node])]
                if keep:
                    pairs[0, size], pairs[1, size] = node, first
                size += 1
    return pairs
