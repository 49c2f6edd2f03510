"""Exact reachability without the closure: 2-hop labels (Yano et al. 2013), and paths sampled for training.

Each node has a sorted list of hubs that it reaches, and one of hubs that reach it. u reaches v if the two meet.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse

from gdbembed.builder import link
from gdbembed.graph import Graph
from gdbembed.jit import compiled
from gdbembed.lists import pack
from gdbembed.sampler import Known, below, lists_meet
from gdbembed.traversal import condense, topological_order

MOST_HUBS = 200  # a node, on average over both lists
MOST_WORK = 5000  # steps of search for each node and edge
WALK_STEPS = 40


@dataclass(frozen=True)
class Labels:
    component: np.ndarray  # numbered so that edges never lead to a lower number
    known: Known  # the hubs that each node reaches, and those that reach it

    def reaches(self, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        return _reaches(self.known, np.ascontiguousarray(src, np.int64), np.ascontiguousarray(dst, np.int64))

    def columns(self) -> dict[str, pa.Array]:
        return {
            "component": pa.array(self.component),
            "hubs_out": pack(*self.known[:2]),
            "hubs_in": pack(*self.known[2:]),
        }


def label(graph: Graph) -> Labels | None:
    """None if the labels would pass their bound, as they do on large graphs that are both acyclic and random."""
    component, indptr, indices = condense(graph)
    count = len(indptr) - 1
    back = scipy.sparse.csr_array((np.ones(len(indices), bool), indices, indptr), (count, count)).T.tocsr()
    importance = (np.diff(indptr) + 1.0) * (np.diff(back.indptr) + 1.0) + np.random.default_rng(0).random(count)
    limits = MOST_HUBS * max(count, 10_000), MOST_WORK * max(count + len(indices), 10_000)
    ways = (back.indptr.astype(np.int64), back.indices.astype(np.int32)), (indptr, indices)
    found, whole = _prune_landmarks(ways, np.argsort(-importance), *limits)
    if not whole:
        return None
    lists = []
    for side in (0, 1):
        node, hub = found[1:, found[0] == side]
        matrix = scipy.sparse.csr_array((np.ones(len(hub), bool), (node, hub)), (count, count))[component]
        matrix.sort_indices()
        lists += [matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)]
    return Labels(np.argsort(topological_order(indptr, indices, 0)).astype(np.int32)[component], Known(*lists))


@compiled
def _prune_landmarks(
    ways: tuple[tuple[np.ndarray, np.ndarray], ...], order: np.ndarray, most_hubs: int, most_work: int
) -> tuple[np.ndarray, bool]:
    """Search from each hub in turn, backward (side 0) and forward (side 1), but not past what earlier hubs cover.

    Return columns of (side, node, hub's rank), and whether the search finished within its limits.
    """
    count = len(order)
    entries, size, work = np.empty((4 * count, 4), np.int32), 0, 0  # each with the place of its list's entry before
    last, marked, seen = np.full((2, count), -1, np.int32), np.full(count, -1), np.full(count, -1)
    queue = np.empty(count, np.int64)
    for turn in range(2 * count):
        rank, side = turn // 2, turn % 2
        indptr, indices = ways[side]
        at = last[1 - side, order[rank]]
        while at >= 0:
            marked[entries[at, 2]] = turn
            at = entries[at, 3]
        marked[rank] = -1
        if size + count > len(entries):
            entries = np.concatenate((entries, np.empty_like(entries)))
        queue[0], head, tail = order[rank], 0, 1
        while head < tail:
            node = queue[head]
            head += 1
            at = last[side, node]
            while at >= 0 and marked[entries[at, 2]] != turn:
                at = entries[at, 3]
                work += 1
            if at < 0:
                entries[size, 0], entries[size, 1], entries[size, 2], entries[size, 3] = (
                    side,
                    node,
                    rank,
                    last[side, node],
                )
                last[side, node] = size
                size += 1
                work += indptr[node + 1] - indptr[node]
                for other in indices[indptr[node] : indptr[node + 1]]:
                    if seen[other] != turn:
                        seen[other] = turn
                        queue[tail] = other
                        tail += 1
        if size > min(most_hubs, 2**30) or work > most_work:
            return entries[:0, :3].T, False
    return entries[:size, :3].T, True


@compiled
def _reaches(known: Known, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
    found = np.empty(len(src), np.bool_)
    for i in range(len(src)):
        found[i] = lists_meet(known, src[i], dst[i])
    return found


def sample_paths(upward: Graph, seed: int) -> Graph:
    """Pairs (container, contained) from one walk out of each node, along edges that run to containers."""
    containers, contained = _walk(upward.indptr, upward.indices, seed)
    return link(upward.nodes, containers, contained)


@compiled
def _walk(indptr: np.ndarray, indices: np.ndarray, seed: int) -> np.ndarray:
    pairs, size = np.empty((2, 0), np.int32), 0
    for keep in range(2):  # count, then keep
        pairs, size = np.empty((2, size), np.int32), 0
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
