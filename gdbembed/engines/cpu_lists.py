"""Training hyperbolic points to put each node's targets first in its own list, as `--rank-targets` asks (Nickel and Kiela 2017).

    loss of an edge (u, v) = log(1 + Σ over the closest rivals w of u of e^(E(u, v) − E(u, w)))

A rival is any node but u and its targets. Few of them ever come near, so each source remembers its closest ones from
epoch to epoch, and tries some new ones: those that short walks from its targets reach, and some at random.

A step takes all the edges of one source, and a hub is moved by nearly every step. So the steps run on one thread.
"""

from typing import NamedTuple

import numpy as np

from gdbembed.engines import cpu_code
from gdbembed.engines.calculus import MOST_LOG_ODDS
from gdbembed.engines.cpu import CpuEngine
from gdbembed.engines.cpu_loops import WEIGHT, Learned, call, transpose
from gdbembed.engines.engine import Epoch
from gdbembed.engines.layout import LANES, Layout, State, padded
from gdbembed.graph.graph import Graph
from gdbembed.runtime.jit import at, compiled, fetch_row
from gdbembed.runtime.random import below, scramble
from gdbembed.runtime.spill import aligned
from gdbembed.sampling.negatives import nearby_node

REMEMBERED = 8  # rivals of a source. Only they get a gradient
UNIFORM, WALKS = 4, 12  # its new rivals in an epoch. Walks never find a far part of the graph that has come too near
NEGLIGIBLE = 0.01  # of an edge's gradient. Skipping lighter pairs saves most of the time
# Within γ, energies would not tell distances apart. A learned radius shrinks to give up on hard rivals; of 3 to 25, 10 did best.
FIXED_SCALARS = {"gamma": 0.1, "radius": 10.0}
SOURCE, OTHER, ROOM = range(3)  # the rows of the scratch: two gradients, and one that `transpose` needs


class ListEngine(CpuEngine):
    """`graph` has the edges as the user gave them, though the model is symmetric."""

    def __init__(self, layout: Layout, state: State, threads: int | None, graph: Graph) -> None:
        super().__init__(layout, state, threads)
        self.graph = graph
        self.rivals = np.full((graph.num_nodes, REMEMBERED), -1, np.int32)

    def run(self, epoch: Epoch) -> float:
        if not epoch.by_lists:
            return super().run(epoch)
        model, state, graph = self.layout.model, self.state, self.graph
        code = Code(
            energies=cpu_code.tile_scores(model, "u", "energy"),
            gradient=cpu_code.pair_gradient(model, softmax=True),
            update=cpu_code.row_update(model),
        )
        seed = scramble(self.sampler.seed, epoch.number)
        loss = _train(
            code,
            Learned(state.table, state.accumulator, epoch.rules),
            state.shared,
            Lists(graph.indptr, graph.indices, self.known.indptr, self.known.indices, self.rivals),
            np.random.default_rng(seed).permutation(np.flatnonzero(graph.out_degree)),
            seed,
            aligned(ROOM + 1 + LANES, self.layout.row),
            np.empty(padded(graph.out_degree.max() + REMEMBERED + UNIFORM + WALKS), np.int32),
        )
        return loss / len(graph.indices)


class Code(NamedTuple):
    """The addresses of a model's machine code; see `cpu_code`."""

    energies: int
    gradient: int
    update: int


class Lists(NamedTuple):
    indptr: np.ndarray
    targets: np.ndarray
    around_indptr: np.ndarray  # the same graph without direction
    around: np.ndarray
    rivals: np.ndarray  # those that each source remembers, or −1


@compiled
def _train(
    code: Code,
    nodes: Learned,
    shared: np.ndarray,
    lists: Lists,
    sources: np.ndarray,
    seed: int,
    scratch: np.ndarray,
    listed: np.ndarray,
) -> float:
    """One step for each source, and the sum of the losses. `listed` is room for a source's targets and then its rivals."""
    table, accumulator, rules = nodes
    indptr, targets, around_indptr, around, rivals = lists
    tile = scratch[ROOM + 1 :].reshape(1, table.shape[1], LANES)
    energies = np.zeros(len(listed), np.float32)
    listed_by = np.full(len(table), -1, np.int32)
    unused = np.zeros_like(shared)  # for the gradient of the scalars
    io = np.zeros(2, np.float32)
    shared_at = at(shared, 0)

    def add(source: int, node: int, count: int) -> int:
        if node >= 0 and listed_by[node] != source:
            listed_by[node] = source
            listed[count] = node
            fetch_row(table, node)
            count += 1
        return count

    def gather(source: int, degree: int, seed: int) -> int:
        listed_by[source] = source
        count = 0
        for edge in range(indptr[source], indptr[source + 1]):
            count = add(source, targets[edge], count)
        for i in range(REMEMBERED):
            count = add(source, rivals[source, i], count)
        for i in range(UNIFORM):
            count = add(source, below(seed, i, len(table)), count)
        for walk in range(WALKS):
            start = listed[below(seed, UNIFORM + walk, degree)]
            count = add(source, nearby_node(around_indptr, around, start, seed, walk), count)
        return count

    def score(source: int, count: int) -> None:
        for first in range(0, count, LANES):
            transpose(table, listed[first : min(first + LANES, count)], tile, 0, shared_at, scratch[ROOM])
            call(code.energies, (shared_at, at(table, source), at(tile, 0), at(energies, first)))

    def remember_closest(source: int, degree: int, count: int) -> int:
        """Bring them to the front of the rivals, closest first, and return where they end."""
        stop = min(degree + REMEMBERED, count)
        for place in range(degree, stop):
            closest = place
            for i in range(place + 1, count):
                closest = i if energies[i] < energies[closest] else closest
            energies[place], energies[closest] = energies[closest], energies[place]
            listed[place], listed[closest] = listed[closest], listed[place]
            rivals[source, place - degree] = listed[place]
        return stop

    def update(node: int, slot: int) -> None:
        call(code.update, (shared_at, at(table, node), at(scratch, slot), at(accumulator, node), at(rules, 0)))

    def move(source: int, other: int, weight: float) -> None:
        """Lower the pair's energy, or raise it if the weight is negative. The source only gathers its gradient."""
        if abs(weight) > NEGLIGIBLE:
            io[WEIGHT] = weight
            gathered = at(unused, 0), at(scratch, SOURCE), at(scratch, OTHER)
            call(code.gradient, (shared_at, at(table, source), at(table, other), *gathered, at(io, 0)))
            update(other, OTHER)

    def step(source: int, degree: int, stop: int) -> float:
        lowest = energies[degree]
        odds = 0.0  # of all the rivals, against the closest
        for i in range(degree, stop):
            odds += np.exp(lowest - energies[i])
        loss = pull = 0.0
        for i in range(degree):
            against = odds * np.exp(min(energies[i] - lowest, np.float32(MOST_LOG_ODDS)))
            loss += np.log1p(against)
            weight = against / (1 + against)
            pull += weight
            move(source, listed[i], weight)
        for i in range(degree, stop):
            move(source, listed[i], -pull * np.exp(lowest - energies[i]) / odds)
        update(source, SOURCE)
        return loss

    loss = 0.0
    for source in sources:
        degree = indptr[source + 1] - indptr[source]
        count = gather(source, degree, scramble(seed, source))
        if count > degree:
            score(source, count)
            loss += step(source, degree, remember_closest(source, degree, count))
    return loss
