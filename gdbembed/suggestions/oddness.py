"""How badly each edge fits the rest of the graph.

An edge is described as if it were absent, so that it cannot vouch for itself. A small network then learns to tell such
edges from pairs that are drawn at random, and its log-odds are the score.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gdbembed.graph import csr
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import has_edge
from gdbembed.graph.steps import Steps
from gdbembed.graph.triples import RELATION, SOURCE, TARGET, all_triples, are_edges, edges_of
from gdbembed.runtime import spill
from gdbembed.runtime.jit import compiled, parallel
from gdbembed.suggestions import namesakes, ranker
from gdbembed.suggestions.network import forward
from gdbembed.suggestions.relational.slots import Slots
from gdbembed.suggestions.scratch import EITHER, IN, OUT, Sides, degree, sides_of, thinned

REAL, DRAWN = 40_000, 10_000  # examples, at most
BY_DEGREE = 0.15  # the share of drawn ends that are taken from other edges; the rest are uniform
SUSPECTS, MOST_SUSPECTS = 0.05, 20_000  # the share of the edges that get a second look, and their number
FEWEST_SUSPECTS = 500  # that a second network can learn from
MOST_STEPS, ONWARD = 6, 0.8  # of a walk; and the chance that it takes another
BLOCK, PARTS = 2**17, 16  # edges at a time, and their parts for the threads
# Where each kind of feature begins.
PATHS, DEGREES, LIKENESS, REACHED, REVERSE, MEETING, APART, FEATURES = 0, 4, 8, 12, 14, 15, 16, 17


class Effort(NamedTuple):
    faintest: float  # a walk stops where it is less likely than this. Its cost is the inverse
    compared: int  # neighbours that an overlap is estimated from
    peers: int  # other nodes that an end is compared with


GLANCE, SECOND_LOOK = Effort(0.05, 8, 2), Effort(2e-4, 32, 8)


def scores(graph: Graph, seed: int, threads: int | None) -> np.ndarray:
    """In the order of `graph.rows`: the log of how much likelier an edge is as a random pair than as a real one."""
    random, count = np.random.default_rng([seed, 25]), len(graph.rows.indices)
    glance = _Judge(sides_of(graph), _Slots(graph) if graph.is_relational else None, GLANCE, seed, threads)
    real = edges_of(graph, np.sort(random.choice(count, min(count, REAL), replace=False)))
    drawn = _drawn(graph, real[:, random.integers(real.shape[1], size=min(count, DRAWN))], random)
    of_drawn = glance.features(drawn, is_real=False)
    judge = glance.taught(glance.features(real, is_real=True), of_drawn, real.shape[1], drawn.shape[1])
    blocks = (edges_of(graph, np.arange(span.start, span.stop)) for span in spill.spans(count, BLOCK))
    found = np.concatenate([judge(glance.features(edges, is_real=True)) for edges in blocks])

    least = np.quantile(found, 1 - min(SUSPECTS, MOST_SUSPECTS / count))
    suspects = np.flatnonzero(found > least)
    if len(suspects) >= FEWEST_SUSPECTS:
        closer = replace(glance, effort=SECOND_LOOK)
        edges, rivals = edges_of(graph, suspects), drawn[:, judge(of_drawn) > least]
        rows = np.vstack([closer.features(edges, is_real=True), closer.features(rivals, is_real=False)])
        rows = np.hstack([rows, namesakes.features(graph, glance.sides, np.hstack([edges, rivals])[:RELATION])])
        of_suspects, of_rivals = np.split(rows, [len(suspects)])
        found[suspects] = closer.taught(of_suspects, of_rivals, count, drawn.shape[1])(of_suspects)
    return found


@dataclass(frozen=True)
class _Judge:
    sides: Sides
    slots: "_Slots | None"
    effort: Effort
    seed: int
    threads: int | None

    def features(self, edges: np.ndarray, is_real: bool) -> np.ndarray:
        """A row for each."""

        def of_block(block: np.ndarray) -> np.ndarray:
            sources, targets = np.ascontiguousarray(block[:RELATION], np.int64)
            return _features(self.sides, sources, targets, self.effort)

        rows = np.vstack(parallel(of_block, np.array_split(edges, PARTS, axis=1), self.threads))
        return np.hstack([rows, self.slots.features(edges, is_real)]) if self.slots else rows

    def taught(
        self, real: np.ndarray, drawn: np.ndarray, all_real: int, all_drawn: int
    ) -> Callable[[np.ndarray], np.ndarray]:
        """From the features of both kinds, which were picked out of so many, to a function that scores features."""
        lessons = [ranker.Examples(rows, np.full(len(rows), rows is drawn)) for rows in (real, drawn) if len(rows)]
        (network,) = ranker.fit(lessons, self.seed).networks
        if not network:
            return lambda rows: np.zeros(len(rows), np.float32)
        prior = np.log(all_drawn / (ranker.NEGATIVES * all_real), dtype=np.float32)
        return lambda rows: forward(network, rows.T) - prior


def _drawn(graph: Graph, like: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Non-edges with the types and relations of these edges."""
    nodes, drawn = graph.nodes, like.copy()
    kinds = nodes.type_ids[like[:RELATION]]
    by_kind = np.lexsort([*kinds, *like[RELATION:]])
    for end in (SOURCE, TARGET):
        drawn[end, by_kind] = like[end, np.lexsort([random.random(like.shape[1]), *kinds, *like[RELATION:]])]
    uniform = random.integers(nodes.starts[kinds], nodes.starts[kinds + 1])
    drawn[:RELATION] = np.where(random.random(kinds.shape) < BY_DEGREE, drawn[:RELATION], uniform)
    return drawn[:, (drawn[SOURCE] != drawn[TARGET]) & ~are_edges(graph, drawn)]


class _Slots:
    """How many edges of the same relation each end has, and usually has; and how many others join the pair."""

    def __init__(self, graph: Graph) -> None:
        triples = all_triples(graph)
        self.pairs = csr.pack(*triples[:RELATION])
        self.counts = Slots(Steps.of(triples, graph.num_nodes), 2 * len(graph.relations)).counts
        self.sizes = self.counts.sum(axis=0)
        self.holders = (self.counts > 0).sum(axis=0)

    def features(self, edges: np.ndarray, is_real: bool) -> np.ndarray:
        if not edges.size:
            return np.empty((0, 5), np.float32)
        labels = 2 * edges[RELATION].astype(np.int64) + np.array([[0], [1]])
        own = [self.counts[end, label] - is_real for end, label in zip(edges, labels)]
        first, end = (np.searchsorted(self.pairs, csr.pack(*edges[:RELATION]), side) for side in ("left", "right"))
        return np.log1p(
            [*own, end - first - is_real, *(self.sizes / self.holders.clip(min=1))[labels]], dtype=np.float32
        ).T


@compiled
def _overlap(sides: Sides, side: int, node: int, other_side: int, other: int, ignored: int, most: int) -> float:
    """About how many neighbours two nodes share beside an ignored one, with hubs counting for less."""
    if degree(sides.indptr, side, node) > degree(sides.indptr, other_side, other):
        side, node, other_side, other = other_side, other, side, node
    indptr, indices, total = sides.indptr[other_side], sides.indices[other_side], 0.0
    first, end, step = thinned(sides.indptr, side, node, most, other)
    for at in range(first, end, step):
        shared = sides.indices[side, at]
        if shared != ignored and has_edge(indptr, indices, other, shared):
            total += step * sides.rarity[EITHER, shared]
    return total


@compiled
def _spread(sides: Sides, start: int, other: int, faintest: float, mass: np.ndarray, met: np.ndarray) -> int:
    """Walk from a node along and against edges, but not those to another. Add to each node's `mass` the chance of passing
    it, list it in `met`, and return how many there are.
    """
    indptr, indices = sides.indptr, sides.indices
    walks, size = [(start, other, 1.0, 0)], 0
    while walks:
        node, before, chance, steps = walks.pop()
        met[size] = node
        size += mass[node] == 0
        mass[node] += chance
        ways = degree(indptr, OUT, node) + (sides.distinct - 1) * degree(indptr, IN, node) - 1
        if steps < MOST_STEPS and chance >= faintest * ways:
            for side in range(sides.distinct):
                for far in indices[side, indptr[side, node] : indptr[side, node + 1]]:
                    if far != before and far != start:
                        walks.append((int(far), node, ONWARD * chance / max(ways, 1), steps + 1))
    return size


@compiled
def _features(sides: Sides, sources: np.ndarray, targets: np.ndarray, effort: Effort) -> np.ndarray:
    """A row for each pair, whose own edge is left out."""
    indptr, indices = sides.indptr, sides.indices
    rows = np.zeros((len(sources), FEATURES), np.float32)
    mass, met = np.zeros((2, indptr.shape[1]), np.float32), np.empty((2, indptr.shape[1]), np.int32)
    for i in range(len(rows)):
        row, ends = rows[i], (sources[i], targets[i])
        is_edge = has_edge(indptr[OUT], indices[OUT], ends[0], ends[1])
        is_both_ways = is_edge and sides.distinct == 1
        row[REVERSE] = has_edge(indptr[IN], indices[IN], ends[0], ends[1]) and not is_both_ways
        row[APART] = np.log1p(abs(ends[0] - ends[1]))  # in the order of keys, which are often alike for related things
        sizes = [_spread(sides, ends[end], ends[1 - end], effort.faintest, mass[end], met[end]) for end in range(2)]
        meeting = 1e-9
        for node in met[0, : sizes[0]]:
            meeting += mass[0, node] * mass[1, node] * sides.rarity[EITHER, node] ** 2
        row[MEETING] = np.log(meeting)
        for end in range(2):
            row[REACHED + end] = np.log(sizes[end])
            for node in met[end, : sizes[end]]:
                mass[end, node] = 0
        for end in range(2):  # which is also the side of that end on which the edge lies
            near, far = ends[end], ends[1 - end]
            for side in range(2):
                row[PATHS + 2 * end + side] = np.log1p(
                    100 * _overlap(sides, end, ends[0], side, ends[1], -1, effort.compared)
                )
                own = is_edge if side == end else is_both_ways
                row[DEGREES + 2 * end + side] = np.log1p(degree(indptr, side, near) - own)
            first, last, step = thinned(indptr, 1 - end, far, effort.peers, near)
            best = total = 0.0
            for peer in indices[1 - end, first:last:step]:
                if peer != near:
                    lengths = max(degree(indptr, end, near) - is_edge, 1) * max(degree(indptr, end, peer) - 1, 1)
                    likeness = _overlap(sides, end, near, end, int(peer), far, effort.compared) / np.sqrt(lengths)
                    best, total = max(best, likeness), total + likeness * step
            row[LIKENESS + 2 * end], row[LIKENESS + 2 * end + 1] = np.log1p(300 * best), np.log1p(300 * total)
    return rows
