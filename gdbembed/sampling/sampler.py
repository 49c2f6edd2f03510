"""The order of edges and the choice of negatives, for training on the CPU and for `EdgeLoader`.

Each epoch deals the nodes into random parts and sorts the edges into buckets, one for each two parts. The buckets of
a round share no node, so threads work on them at once without locks. Random numbers come from the seed, the epoch and
the bucket alone. So a seed fixes the result, whatever the number of threads.
"""

from typing import NamedTuple

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import KnownPairs
from gdbembed.graph.triples import Relations
from gdbembed.runtime import spill
from gdbembed.runtime.jit import compiled
from gdbembed.runtime.random import below, scramble, shuffle
from gdbembed.sampling.negatives import rival_shares
from gdbembed.sampling.ranking import USUAL_SHARE, UsualEnds, stratum_start

CHUNK = 32  # this many edges share one pool of candidate negatives
CANDIDATES_AN_EDGE, LONGEST_CHUNK = 8, 128  # more share a large pool, so that loading it stays a small part of the work
EDGE_COUNTERS = -(1 << 40)  # where the counters of the edges' seeds begin, clear of the sampler's


class Plan(NamedTuple):
    """One epoch. A group is the edges of one bucket that are of one edge set."""

    edges: np.ndarray  # (edges, 2), by bucket and then by their edge set
    groups: np.ndarray  # where each group begins in `edges`
    edge_sets: np.ndarray  # a row for each: the types of source and target, and the relation
    buckets: np.ndarray  # (buckets, 2): the parts of each, round after round
    members: np.ndarray  # the nodes, by type and then by part
    cuts: np.ndarray  # (types, parts + 1): where each part begins in `members`
    part_of: np.ndarray
    known: KnownPairs
    seed: int
    rivals: np.ndarray  # see `rival_shares`
    usual: UsualEnds  # empty unless the graph is relational
    chunk: int  # edges that share a pool


class Sampler:
    def __init__(
        self,
        graph: Graph,
        seed: int,
        parts: int | None = None,
        known: KnownPairs | None = None,
        rivals_in: Graph | None = None,
    ) -> None:
        """Candidates may have the types that edges join in `rivals_in`. Without it, each has the type of the end that it
        replaces.
        """
        self.graph = graph
        self.seed = seed
        self.known = known or KnownPairs(*graph.rows)
        self.edge_sets, self.edge_set_of = edge_sets(graph)
        self.rivals = rival_shares(self.edge_sets, rivals_in) if rivals_in else np.empty((2, 0, 0))
        self.usual = UsualEnds.of(self.edge_sets, rivals_in)
        self.type_pair_of = np.cumsum(graph.joined).reshape(graph.joined.shape) - 1
        sizes = np.diff(graph.nodes.starts)
        # A few relations have most of the edges, so their groups are larger than the mean says.
        groups = max(len(self.edge_sets), 1) ** (0.5 if graph.is_relational else 1)
        self.parts = parts = parts or _parts(int(len(graph.rows.indices) // groups), sizes[sizes > 1])
        self.cuts = graph.nodes.starts[:-1, None] + sizes[:, None] * np.arange(parts + 1) // parts
        self.buckets = tournament(parts).reshape(-1, 2)  # edges within a part go with its first meeting
        self.bucket_of = np.empty((parts, parts), np.int64)
        for bucket, (a, b) in reversed(list(enumerate(self.buckets))):
            self.bucket_of[np.ix_([a, b], [a, b])] = bucket
        self.rounds = np.arange(len(self.buckets)).reshape(parts - 1, -1)

    def plan(self, epoch: int, chunk: int = CHUNK) -> Plan:
        graph = self.graph
        seed = scramble(self.seed, epoch)
        members, part_of = _deal(self.cuts, seed)
        edges = spill.zeros((len(graph.rows.indices), 2), np.int32, graph.mapped)
        sets = graph.nodes.type_ids, self.type_pair_of, self.edge_set_of, len(self.edge_sets)
        groups = _sort_edges(graph.rows.indptr, graph.rows.indices, part_of, self.bucket_of, *sets, edges)
        rest = members, self.cuts, part_of, self.known, seed, self.rivals, self.usual, chunk
        return Plan(edges, groups, self.edge_sets, self.buckets, *rest)


def ranking_chunk(candidates: int) -> int:
    """Only for a step that moves its pool when the chunk is done. Any other would push stale candidates too often."""
    return int(np.clip(candidates // CANDIDATES_AN_EDGE, CHUNK, LONGEST_CHUNK))


def edge_sets(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """Those of `Plan`; and, in a relational graph, the number of each edge's."""
    if graph.is_relational:
        relations = Relations(graph)
        return relations.edge_sets, relations.edge_set_of
    return np.argwhere(graph.joined[..., None]).copy(order="C"), np.empty(0, np.int32)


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
    bucket_of: np.ndarray,
    type_of: np.ndarray,
    type_pair_of: np.ndarray,
    edge_set_of: np.ndarray,
    sets: int,
    edges: np.ndarray,
) -> np.ndarray:
    groups = np.zeros(len(bucket_of) * (len(bucket_of) - 1) // 2 * sets + 2, np.int64)
    for place in range(2):  # a counting sort: count, then place
        for src in range(len(part_of)):
            for at in range(indptr[src], indptr[src + 1]):
                dst = indices[at]
                group = bucket_of[part_of[src], part_of[dst]] * sets
                if sets > 1:
                    group += edge_set_of[at] if len(edge_set_of) else type_pair_of[type_of[src], type_of[dst]]
                if place:
                    edges[groups[group + 1], 0], edges[groups[group + 1], 1] = src, dst
                groups[group + 2 - place] += 1
        if not place:
            for group in range(1, len(groups)):
                groups[group] += groups[group - 1]
    return groups[:-1]


@compiled
def chunks(plan: Plan, bucket: int) -> np.ndarray:
    """Shuffle a bucket and cut it into chunks of one edge set each: rows of (first edge, end, edge_set)."""
    sets = len(plan.edge_sets)
    bounds = plan.groups[bucket * sets : (bucket + 1) * sets + 1]
    found = np.empty(((bounds[-1] - bounds[0]) // plan.chunk + sets, 3), np.int64)
    count = 0
    for edge_set in range(sets):
        first = bounds[edge_set]
        end = bounds[edge_set + 1]
        shuffle(plan.edges[first:end].reshape(-1).view(np.int64), scramble(plan.seed, 2 * first))
        for at in range(first, end, plan.chunk):
            found[count, 0], found[count, 1], found[count, 2] = at, min(at + plan.chunk, end), edge_set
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
        cuts = plan.cuts[plan.edge_sets[chunk[2], end]]
        if plan.rivals.shape[2] > 1:
            rival = plan.cuts[np.sum(plan.rivals[end, chunk[2]] <= below(seed, -1 - end, 2**30) / 2**30)]
            if rival[a + 1] + rival[b + 1] > rival[a] + rival[b]:  # a type of one node may be in neither part
                cuts = rival
        in_a = cuts[a + 1] - cuts[a]
        for i in range(pool.shape[1]):
            pick = below(seed, 2 * i + end, in_a + cuts[b + 1] - cuts[b])
            pool[end, i] = plan.members[cuts[a] + pick if pick < in_a else cuts[b] + pick - in_a]


@compiled
def add_usual_ends(plan: Plan, bucket: int, chunk: np.ndarray, pool: np.ndarray, worth: np.ndarray) -> None:
    """Put usual ends in the first places of a pool, and in `worth` how many nodes each candidate stands for."""
    a, b = plan.buckets[bucket, 0], plan.buckets[bucket, 1]
    seed = scramble(plan.seed, -3000 - chunk[0])
    shown = (plan.cuts.shape[1] - 1) // 2  # one in so many nodes is in this bucket
    for end in range(2):
        first, count = plan.usual.spans[chunk[2], end]
        strata = min(count, int(USUAL_SHARE * pool.shape[1]) * shown)
        size = 0
        for stratum in range(strata):
            low, high = stratum_start(stratum, strata, count), stratum_start(stratum + 1, strata, count)
            node = plan.usual.nodes[first + low + below(seed, 2 * stratum + end, high - low)]
            if (plan.part_of[node] == a or plan.part_of[node] == b) and size < pool.shape[1] - 1:
                pool[end, size], worth[end, size] = node, (high - low) * shown
                size += 1
        worth[end, size:] = plan.usual.rivals[chunk[2], end] / (pool.shape[1] - size)
