"""The CPU's loops. They are compiled once for all models, and call each model's machine code by its address."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gdbembed.engines.calculus import INITIAL_ACCUMULATOR
from gdbembed.engines.layout import HIGH, LANES, LOW, PENALTY, RATE, Layout, padded
from gdbembed.engines.simd import ARGUMENTS, LONG
from gdbembed.graph.pairs import is_negative, lists_meet
from gdbembed.runtime.jit import at, compiled, fetch_row, prefetch, vectorised
from gdbembed.runtime.random import scramble
from gdbembed.runtime.spill import aligned
from gdbembed.sampling.negatives import NEARBY_WEIGHT, NEGLIGIBLE, Negatives, nearby_node, pool_size
from gdbembed.sampling.sampler import EDGE_COUNTERS, Plan, chunks, draw_pool


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the code at `address` with a tuple of addresses."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        given = [builder.extract_value(values[1], i) for i in range(len(arguments))]
        kind = ir.FunctionType(ir.VoidType(), [LONG] * ARGUMENTS)
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), given + [LONG(0)] * (ARGUMENTS - len(given)))
        return context.get_dummy_value()

    return types.void(address, arguments), emit


@compiled
def related(code: int, shared_at: int, row: int, room: int) -> int:
    """The address of what a relation makes of the row at this address: `room`, or the same if `code` is 0."""
    if code:
        call(code, (shared_at, row, room))
    return room if code else row


@compiled
def transpose(
    table: np.ndarray, nodes: np.ndarray, tiles: np.ndarray, relate: int, shared_at: int, room: np.ndarray
) -> None:
    """Lay related rows out as tiles (tile, entry, lane), so that one instruction works on 16 nodes."""
    for i in range(len(nodes)):
        related(relate, shared_at, at(table, nodes[i]), at(room, 0))
        tile = tiles[i // LANES]
        lane = i % LANES
        row = room if relate else table[nodes[i]]
        for entry in range(len(room)):
            tile[entry, lane] = row[entry]


@vectorised
def sum_tiles(odds: np.ndarray, sums: np.ndarray) -> None:
    for tile in range(len(sums)):
        total = np.float32(0)
        for lane in range(LANES):
            total += odds[tile * LANES + lane]
        sums[tile] = total


@compiled
def draw_by_odds(odds: np.ndarray, sums: np.ndarray, point: np.float32) -> int:
    """The candidate at which the odds add up to `point`. No branch here can be mispredicted."""
    tile, left, before = 0, point, np.float32(0)
    for i in range(len(sums) - 1):
        left -= sums[i]
        tile += left >= 0
        before += sums[i] * np.float32(left >= 0)
    pick, left = tile * LANES, point - before
    for i in range(tile * LANES, (tile + 1) * LANES - 1):
        left -= odds[i]
        pick += left >= 0
    return pick


class Code(NamedTuple):
    """The addresses of a model's machine code; see `cpu_code`."""

    screen_sources: int
    screen_targets: int
    gradient: int
    update: int
    # Only for a model with relations:
    relate_source: int = 0
    relate_target: int = 0
    crude_energy: int = 0


class Learned(NamedTuple):
    """The nodes' table or what they share, with what the optimiser needs beside it."""

    values: np.ndarray
    accumulator: np.ndarray
    rules: np.ndarray


SOURCE, TARGET, OTHER = range(3)  # whose gradient each row of the buffer gathers
WEIGHT, LOSS = range(2)  # what the gradient's code reads from `io`, and adds to it


def scratch_for(layout: Layout, negatives: Negatives) -> np.ndarray:
    """Room for three gradients, and for both ends' candidates as tiles."""
    return aligned((3 + 2 * padded(pool_size(negatives.candidates, 1))) * layout.row)


@compiled
def train_bucket(
    plan: Plan,
    bucket: int,
    code: Code,
    negatives: Negatives,
    nodes: Learned,
    shared: Learned,
    discounts: np.ndarray,
    undirected: tuple[np.ndarray, np.ndarray],
    scratch: np.ndarray,
) -> float:
    """Train on one bucket's edges, updating rows after each edge, and return the sum of their losses.

    The steps are inner functions because Numba inlines those. A call would count references to every array, for each edge.
    """
    table, accumulator, rules = nodes
    row = table.shape[1]
    edges, part_of = plan.edges, plan.part_of
    indptr, indices = plan.known.indptr, plan.known.indices
    by_paths = len(plan.known.target_indptr) > 0
    parts = plan.buckets[bucket]
    learns_shared = shared.rules[RATE].any()

    # The candidates for sources and then those for targets, each padded to whole tiles.
    pool = np.empty((2, pool_size(negatives.candidates, 1)), np.int32)
    tiles_an_end = (pool.shape[1] + LANES - 1) // LANES
    lanes_an_end = tiles_an_end * LANES
    tiles = scratch[3 * row : (3 + 2 * lanes_an_end) * row].reshape(2 * tiles_an_end, row, LANES)
    odds = np.zeros(2 * lanes_an_end, np.float32)
    odds_of_tile = np.zeros(2 * tiles_an_end, np.float32)

    gradients = scratch[: 3 * row].reshape(3, row)
    shared_gradient = np.zeros_like(shared.values)
    io = np.zeros(2, np.float32)
    shared_at = at(shared.values, 0)
    shared_gradient_at = at(shared_gradient, 0)
    io_at = at(io, 0)

    def negative(u: int, v: int) -> bool:
        return not lists_meet(plan.known, u, v) if by_paths else is_negative(indptr, indices, u, v)

    def add_gradient(u: int, v: int, u_slot: int, v_slot: int, weight: float) -> None:
        """The weight is positive for an edge, and negative for a negative."""
        io[WEIGHT] = weight
        u_gradient, v_gradient = at(gradients, u_slot), at(gradients, v_slot)
        call(code.gradient, (shared_at, at(table, u), at(table, v), shared_gradient_at, u_gradient, v_gradient, io_at))

    def update(node: int, slot: int) -> None:
        call(code.update, (shared_at, at(table, node), at(gradients, slot), at(accumulator, node), at(rules, 0)))

    def repel(src: int, dst: int, end: int, other: int, weight: float) -> bool:
        """Train on the pair with `other` in place of one end, if that is a negative."""
        u = src if end == TARGET else other
        v = other if end == TARGET else dst
        counts = negative(u, v)
        if counts:
            discounted = weight * discounts[src if end == TARGET else dst, end]
            add_gradient(u, v, SOURCE if end == TARGET else OTHER, OTHER if end == TARGET else TARGET, -discounted)
            update(other, OTHER)
        return counts

    def load_pool(chunk: np.ndarray) -> None:
        draw_pool(plan, bucket, chunk, pool)
        for node in pool.flat:
            fetch_row(table, node)
        for end in range(2):
            transpose(table, pool[end], tiles[end * tiles_an_end :], 0, shared_at, gradients[OTHER])

    def fetch_ends(edge: int) -> None:
        for end in range(2):
            fetch_row(table, edges[edge, end])
            prefetch(at(accumulator, edges[edge, end]))
            prefetch(at(indptr, edges[edge, end]))

    def screen_pool(src: int, dst: int) -> None:
        """Fill `odds` for this edge."""
        for tile in range(tiles_an_end):
            second = tiles_an_end + tile
            call(code.screen_sources, (shared_at, at(table, dst), at(tiles, tile), at(odds, tile * LANES)))
            call(code.screen_targets, (shared_at, at(table, src), at(tiles, second), at(odds, second * LANES)))
        odds[pool_size(negatives.candidates, SOURCE) : lanes_an_end] = 0
        odds[lanes_an_end + pool.shape[1] :] = 0

    def repel_uniform(src: int, dst: int, seed: int) -> None:
        """Draw by the odds. A candidate that turns out to be an edge loses its odds, and the draw is made again."""
        sum_tiles(odds, odds_of_tile)
        total = odds_of_tile.sum()
        drawn = tries = 0
        while drawn < negatives.draws and total > NEGLIGIBLE and tries < len(odds) + negatives.draws:
            point = total * np.float32((scramble(seed, tries) >> 39) / 2**24)  # 24 bits, as float32 holds
            pick = draw_by_odds(odds, odds_of_tile, point)
            tries += 1
            end = np.int64(pick >= lanes_an_end)
            other = np.int64(pool[end, min(pick - end * lanes_an_end, pool.shape[1] - 1)])
            if odds[pick] > 0 and repel(src, dst, end, other, negatives.weight / negatives.draws):
                drawn += 1
            else:
                odds[pick] = 0
                tile = pick // LANES
                sum_tiles(odds[tile * LANES :], odds_of_tile[tile : tile + 1])
                total = odds_of_tile.sum()

    def repel_nearby(src: int, dst: int, edge_set: int, seed: int) -> None:
        for walk in range(negatives.nearby):
            end = (walk ^ seed) & 1
            other = nearby_node(undirected[0], undirected[1], dst if end == TARGET else src, seed, walk)
            of_type = plan.cuts[plan.edge_sets[edge_set, end]]
            in_bucket = part_of[other] == parts[0] or part_of[other] == parts[1]
            if in_bucket and of_type[0] <= other < of_type[-1]:
                repel(src, dst, end, other, NEARBY_WEIGHT)

    loss = 0.0
    for chunk in chunks(plan, bucket):
        first, stop, edge_set = chunk[0], chunk[1], chunk[2]
        reversible = negatives.reverse_weight > 0 and plan.edge_sets[edge_set, 0] == plan.edge_sets[edge_set, 1]
        load_pool(chunk)
        for edge in range(first, stop):
            src, dst = np.int64(edges[edge, 0]), np.int64(edges[edge, 1])
            seed = scramble(plan.seed, EDGE_COUNTERS - edge)
            if edge + 1 < stop:
                fetch_ends(edge + 1)
            screen_pool(src, dst)
            add_gradient(src, dst, SOURCE, TARGET, 1.0)
            if reversible and negative(dst, src):
                add_gradient(dst, src, TARGET, SOURCE, -negatives.reverse_weight)
            repel_uniform(src, dst, seed)
            repel_nearby(src, dst, edge_set, seed)
            update(src, SOURCE)
            update(dst, TARGET)
        if learns_shared:
            update_shared(shared.values, shared_gradient, shared.accumulator, shared.rules, stop - first)
        loss += io[LOSS]
        io[LOSS] = 0
    return loss


@compiled
def update_shared(
    shared: np.ndarray, gradient: np.ndarray, accumulator: np.ndarray, rules: np.ndarray, edges: int
) -> None:
    for i in range(len(shared)):
        if rules[RATE, i] > 0:
            penalised = gradient[i] + edges * rules[PENALTY, i]
            accumulator[i] += penalised * penalised
            moved = shared[i] - rules[RATE, i] * penalised / np.sqrt(accumulator[i] + INITIAL_ACCUMULATOR)
            shared[i] = min(max(moved, rules[LOW, i]), rules[HIGH, i])
        gradient[i] = 0


@compiled
def score_pairs(
    code: int, table: np.ndarray, shared: np.ndarray, u: np.ndarray, v: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(u)):
        ahead = min(i + 4, len(u) - 1)
        fetch_row(table, u[ahead])
        fetch_row(table, v[ahead])
        call(code, (at(shared, 0), at(table, u[i]), at(table, v[i]), at(out, i)))


@compiled
def score_all(
    code: int,
    relate: tuple[int, int],
    table: np.ndarray,
    shared: np.ndarray,
    anchors: np.ndarray,
    others: np.ndarray,
    span: tuple[int, int],
    tile: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each anchor against a span of the others. `relate` is the code for each of the two. `out` is padded to whole tiles."""
    shared_at = at(shared, 0)
    rooms = np.empty((len(anchors) + 1, table.shape[1]), np.float32)
    rows = [related(relate[0], shared_at, at(table, anchor), at(rooms, i)) for i, anchor in enumerate(anchors)]
    nodes = others[span[0] : span[1]]
    for first in range(0, len(nodes), LANES):
        transpose(table, nodes[first : first + LANES], tile, relate[1], shared_at, rooms[-1])
        for i, row in enumerate(rows):
            call(code, (shared_at, row, at(tile, 0), at(out, i) + 4 * (span[0] + first)))
