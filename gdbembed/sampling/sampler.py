"""The order of edges and the choice of negatives, for training on the CPU and for `EdgeLoader`.

Each epoch deals the nodes into random parts and sorts the edges into buckets, one for each two parts. The buckets of
a round share no node, so threads work on them at once without locks. Random numbers come from the seed, the epoch and
the bucket alone. So a seed fixes the result, whatever the number of threads.
"""

from typing import NamedTuple

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import KnownPairs
from gdbembed.runtime import spill
from gdbembed.runtime.jit import compiled
from gdbembed.runtime.random import below, scramble, shuffle
from gdbembed.sampling.negatives import rival_shares

CHUNK = 32  # this many edges share one pool of candidate negatives


class Plan(NamedTuple):
    """One epoch. A group is the edges of one bucket that join one pair of types."""

    edges: np.ndarray  # (edges, 2), by bucket and then by their pair of types
    groups: np.ndarray  # where each group begins in `edges`
    type_pairs: np.ndarray  # (type_pairs, 2): the types of source and target
    buckets: np.ndarray  # (buckets, 2): the parts of each, round after round
    members: np.ndarray  # the nodes, by type and then by part
    cuts: np.ndarray  # (types, parts + 1): where each part begins in `members`
    part_of: np.ndarray
    known: KnownPairs
    seed: int
    rivals: np.ndarray  # see `rival_shares`


class Sampler:
    def __init__(
        self,
        graph: Graph,
        seed: int,
        parts: int | None = None,
        known: KnownPairs | None = None,
        joined: np.ndarray | None = None,
    ) -> None:
        """Candidates may have any types that are `joined`. Without that, each has the type of the end that it replaces."""
        self.graph = graph
        self.seed = seed
        self.known = known or KnownPairs(graph.indptr, graph.indices)
        self.type_pairs = np.argwhere(graph.joined)
        self.rivals = np.empty((2, 0, 0)) if joined is None else rival_shares(joined, graph.nodes.sizes)
        self.type_pair_of = np.cumsum(graph.joined).reshape(graph.joined.shape) - 1
        sizes = np.diff(graph.nodes.starts)
        self.parts = parts = parts or _parts(len(graph.indices) // max(len(self.type_pairs), 1), sizes[sizes > 1])
        self.cuts = graph.nodes.starts[:-1, None] + sizes[:, None] * np.arange(parts + 1) // parts
        self.buckets = tournament(parts).reshape(-1, 2)  # edges within a part go with its first meeting
        self.bucket_of = np.empty((parts, parts), np.int64)
        for bucket, (a, b) in reversed(list(enumerate(self.buckets))):
            self.bucket_of[np.ix_([a, b], [a, b])] = bucket
        self.rounds = np.arange(len(self.buckets)).reshape(parts - 1, -1)

    def plan(self, epoch: int) -> Plan:
        graph = self.graph
        seed = scramble(self.seed, epoch)
        members, part_of = _deal(self.cuts, seed)
        edges = spill.zeros((len(graph.indices), 2), np.int32, graph.mapped)
        groups = _sort_edges(
            graph.indptr, graph.indices, part_of, graph.nodes.type_ids, self.bucket_of, self.type_pair_of, edges
        )
        rest = members, self.cuts, part_of, self.known, seed, self.rivals
        return Plan(edges, groups, self.type_pairs, self.buckets, *rest)


def tournament(parts: int) -> np.ndarray:
    """Rounds of pairs, at [round, pair, end], in which every two of an even number of parts meet once."""
    turning = parts - 1
    return np.array(
        [[((r + i) % turning, (r - i) % turning if i else turning) for i in range(parts // 2)] for r in range(turning)]
    )


def _parts(edges: int, type_sizes: np.ndarray) -> int:
    """As many parts as leave buckets worth a thread's while, and some choice of negatives in every type."""
    fits = [(4, 6_000), (8, 30_000), (16, 200_000), (32, 2_000_000), (64, 20_000_000)]
    return max((parts for parts, least in fits if edges >= least and (type_sizes >= 4 * parts).all()), default=2)


@compiled
def _deal(cuts: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    members = np.arange(cuts[-1, -1]).astype(np.int32)
    part_of = np.empty(len(members), np.uint8)
    for t in range(len(cuts)):
        shuffle(members[cuts[t, 0] : cuts[t, -1]], scramble(seed, -2 - t))
        for part in range(cuts.shape[1] - 1):
            for i in range(cuts[t, part], cuts[t, part + 1]):
                part_of[members[i]] = part
    return members, part_of


@compiled
def _sort_edges(
    indptr: np.ndarray,
    indices: np.ndarray,
    part_of: np.ndarray,
    type_of: np.ndarray,
    bucket_of: np.ndarray,
    type_pair_of: np.ndarray,
    edges: np.ndarray,
) -> np.ndarray:
    type_pairs = type_pair_of[-1, -1] + 1
    groups = np.zeros((bucket_of.max() + 1) * type_pairs + 2, np.int64)
    for place in range(2):  # a counting sort: count, then place
        for src in range(len(part_of)):
            for at in range(indptr[src], indptr[src + 1]):
                dst = indices[at]
                group = bucket_of[part_of[src], part_of[dst]] * type_pairs
                if type_pairs > 1:
                    group += type_pair_of[type_of[src], type_of[dst]]
                if place:
                    edges[groups[group + 1], 0], edges[groups[group + 1], 1] = src, dst
                groups[group + 2 - place] += 1
        if not place:
            groups = np.cumsum(groups)
    return groups[:-1]


@compiled
def chunks(plan: Plan, bucket: int) -> np.ndarray:
    """Shuffle a bucket and cut it into chunks of one pair of types each: rows of (first edge, end, type_pair)."""
    type_pairs = len(plan.type_pairs)
    bounds = plan.groups[bucket * type_pairs : (bucket + 1) * type_pairs + 1]
    found = np.empty(((bounds[-1] - bounds[0]) // CHUNK + type_pairs, 3), np.int64)
    count = 0
    for type_pair in range(type_pairs):
        first = bounds[type_pair]
        end = bounds[type_pair + 1]
        shuffle(plan.edges[first:end].reshape(-1).view(np.int64), scramble(plan.seed, 2 * first))
        for at in range(first, end, CHUNK):
            found[count, 0], found[count, 1], found[count, 2] = at, min(at + CHUNK, end), type_pair
            count += 1
    order = np.arange(count)
    shuffle(order, scramble(plan.seed, -2000 - bucket))
    return found[order]


@compiled
def draw_pool(plan: Plan, bucket: int, chunk: np.ndarray, pool: np.ndarray) -> None:
    """Candidates for a chunk: pool[0] replace sources, pool[1] targets. `is_negative` says which count for an edge."""
    a, b = plan.buckets[bucket, 0], plan.buckets[bucket, 1]
    seed = scramble(plan.seed, 2 * chunk[0] + 1)
    for end in range(2):
        cuts = plan.cuts[plan.type_pairs[chunk[2], end]]
        if plan.rivals.shape[1] > 1:
            kept = plan.type_pairs[chunk[2], 1 - end]
            rival = plan.cuts[np.sum(plan.rivals[end, kept] <= below(seed, -1 - end, 2**30) / 2**30)]
            if rival[a + 1] + rival[b + 1] > rival[a] + rival[b]:  # a type of one node may be in neither part
                cuts = rival
        in_a = cuts[a + 1] - cuts[a]
        for i in range(pool.shape[1]):
            pick = below(seed, 2 * i + end, in_a + cuts[b + 1] - cuts[b])
            pool[end, i] = plan.members[cuts[a] + pick if pick < in_a else cuts[b] + pick - in_a]
