"""The CPU's loops. They are compiled once for all models, and call each model's machine code by its address."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gdbembed.engines.calculus import INITIAL_ACCUMULATOR
from gdbembed.engines.engine import NEARBY_HOPS, NEARBY_WEIGHT, NEGLIGIBLE
from gdbembed.engines.layout import HIGH, LANES, LOW, PENALTY, RATE
from gdbembed.engines.simd import ARGUMENTS, LONG
from gdbembed.graph.pairs import is_negative, lists_meet
from gdbembed.runtime.jit import at, compiled, fetch_row, prefetch
from gdbembed.runtime.random import below, scramble
from gdbembed.sampling.sampler import Plan, chunks, draw_pool, pool_size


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
def transpose(table: np.ndarray, nodes: np.ndarray, tiles: np.ndarray) -> None:
    """Lay rows out as tiles (tile, entry, lane), so that one instruction works on 16 nodes."""
    for i in range(len(nodes)):
        row, tile, lane = table[nodes[i]], tiles[i // LANES], i % LANES
        for entry in range(len(row)):
            tile[entry, lane] = row[entry]


class Step(NamedTuple):
    """A model's code, and the settings of one epoch."""

    screen_sources: int
    screen_targets: int
    gradient: int
    update: int
    negatives: int  # scored for each edge
    draws: int  # of which this many are drawn by weight, for a gradient
    negative_weight: float
    reverse_weight: float
    nearby: int
    learns_shared: bool


@compiled
def train_bucket(
    plan: Plan,
    bucket: int,
    step: Step,
    table: np.ndarray,
    accumulator: np.ndarray,
    rules: np.ndarray,
    shared: np.ndarray,
    shared_accumulator: np.ndarray,
    shared_rules: np.ndarray,
    scratch: np.ndarray,
    discounts: np.ndarray,
    around_indptr: np.ndarray,
    around: np.ndarray,
) -> float:
    """Train on one bucket's edges, updating rows after each edge, and return the sum of their losses."""
    half = pool_size(step.negatives, 1)
    count = (half + LANES - 1) // LANES
    lanes, size = count * LANES, table.shape[1]
    gradients = scratch[: 3 * size].reshape(3, size)  # of the source, the target and a negative
    tiles = scratch[3 * size : (3 + 2 * lanes) * size].reshape(2 * count, size, LANES)
    odds, pool = np.zeros(2 * lanes, np.float32), np.empty((2, half), np.int32)
    to_shared, io = np.zeros_like(shared), np.zeros(2, np.float32)
    c, to_c, to_io, loss = at(shared, 0), at(to_shared, 0), at(io, 0), 0.0
    edges, indptr, indices, part_of = plan.edges, plan.known.indptr, plan.known.indices, plan.part_of
    by_paths = len(plan.known.target_indptr) > 0
    one, two = plan.buckets[bucket, 0], plan.buckets[bucket, 1]

    def negative(u: int, v: int) -> bool:
        return not lists_meet(plan.known, u, v) if by_paths else is_negative(indptr, indices, u, v)

    def pair(u: int, v: int, to_u: int, to_v: int, weight: float) -> None:
        io[0] = weight
        call(step.gradient, (c, at(table, u), at(table, v), to_c, at(gradients, to_u), at(gradients, to_v), to_io))

    def update(node: int, gradient: int) -> None:
        call(step.update, (c, at(table, node), at(gradients, gradient), at(accumulator, node), at(rules, 0)))

    def repel(src: int, dst: int, end: int, other: int, weight: float) -> None:
        pair(
            src if end else other,
            other if end else dst,
            0 if end else 2,
            2 if end else 1,
            -weight * discounts[src if end else dst, end],
        )
        update(other, 2)

    for chunk in chunks(plan, bucket):
        draw_pool(plan, bucket, chunk, pool)
        for node in pool.flat:
            fetch_row(table, node)
        for end in range(2):
            transpose(table, pool[end], tiles[end * count :])
        reversible = step.reverse_weight > 0 and plan.type_pairs[chunk[2], 0] == plan.type_pairs[chunk[2], 1]
        for edge in range(chunk[0], chunk[1]):
            src, dst = np.int64(edges[edge, 0]), np.int64(edges[edge, 1])
            if edge + 1 < chunk[1]:
                for end in range(2):
                    fetch_row(table, edges[edge + 1, end])
                    prefetch(at(accumulator, edges[edge + 1, end]))
                    prefetch(at(indptr, edges[edge + 1, end]))
            for tile in range(count):
                call(step.screen_sources, (c, at(table, dst), at(tiles, tile), at(odds, tile * LANES)))
                call(step.screen_targets, (c, at(table, src), at(tiles, count + tile), at(odds, lanes + tile * LANES)))
            odds[pool_size(step.negatives, 0) : lanes] = 0
            odds[lanes + half :] = 0
            pair(src, dst, 0, 1, 1.0)
            if reversible and negative(dst, src):
                pair(dst, src, 1, 0, -step.reverse_weight)

            # Draw by weight. A candidate that turns out to be an edge loses its weight, and the draw is made again.
            seed, drawn, tries = scramble(plan.seed, -(1 << 40) - edge), 0, 0
            total = odds.sum()
            while drawn < step.draws and total > NEGLIGIBLE and tries < 2 * lanes + step.draws:
                left = total * np.float32((scramble(seed, tries) >> 39) / 2**24)
                pick = 0
                for i in range(2 * lanes - 1):
                    left -= odds[i]
                    pick += left >= 0
                tries += 1
                end = pick // lanes
                other = np.int64(pool[end, min(pick - end * lanes, half - 1)])
                if odds[pick] > 0 and negative(src if end else other, other if end else dst):
                    repel(src, dst, end, other, step.negative_weight / step.draws)
                    drawn += 1
                else:
                    odds[pick] = 0
                    total = odds.sum()

            for walk in range(step.nearby):
                end = walk & 1 ^ (seed & 1)
                other = dst if end else src
                for hop in range(1 + below(seed, -2 - 8 * walk, NEARBY_HOPS)):
                    first = around_indptr[other]
                    other = np.int64(around[first + below(seed, -3 - 8 * walk - hop, around_indptr[other + 1] - first)])
                cuts = plan.cuts[plan.type_pairs[chunk[2], end]]
                here = (part_of[other] == one or part_of[other] == two) and cuts[0] <= other < cuts[-1]
                if here and negative(src if end else other, other if end else dst):
                    repel(src, dst, end, other, NEARBY_WEIGHT)
            update(src, 0)
            update(dst, 1)
        if step.learns_shared:
            update_shared(shared, to_shared, shared_accumulator, shared_rules, chunk[1] - chunk[0])
        loss += io[1]
        io[1] = 0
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
    table: np.ndarray,
    shared: np.ndarray,
    anchors: np.ndarray,
    span: tuple[int, int],
    tile: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each anchor against a span of nodes. The rows of `out` are padded to whole tiles."""
    nodes = np.arange(span[0], span[1])
    for first in range(0, len(nodes), LANES):
        transpose(table, nodes[first : first + LANES], tile)
        for i in range(len(anchors)):
            call(code, (at(shared, 0), at(table, anchors[i]), at(tile, 0), at(out, i) + 4 * (span[0] + first)))
