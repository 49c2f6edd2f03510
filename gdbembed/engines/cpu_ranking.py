"""The CPU's loop for a model with relations, which learns to rank each end of an edge. See `sampling.ranking`."""

import numpy as np

from gdbembed.engines.calculus import MOST_LOG_ODDS
from gdbembed.engines.cpu_loops import (
    WEIGHT,
    Code,
    Learned,
    call,
    draw_by_odds,
    related,
    sum_tiles,
    transpose,
    update_shared,
)
from gdbembed.engines.layout import LANES, Layout, padded
from gdbembed.graph.triples import RELATION, SOURCE, TARGET
from gdbembed.runtime.jit import at, compiled, fetch_row, vectorised
from gdbembed.runtime.random import scramble
from gdbembed.runtime.spill import aligned
from gdbembed.sampling.negatives import Negatives, pool_size
from gdbembed.sampling.ranking import close_candidate
from gdbembed.sampling.sampler import CHUNK, EDGE_COUNTERS, Plan, add_usual_ends, chunks, draw_pool

# After those of the source and the target, the rows that gather a close candidate's gradient, and the pool's.
OTHER, POOL = 2, 3


def scratch_for(layout: Layout, negatives: Negatives) -> np.ndarray:
    """Rows: one for a related node, the gradients, and both ends' candidates as tiles."""
    return aligned(1 + POOL + 4 * padded(pool_size(negatives.candidates, 1)), layout.row)


@vectorised
def _weigh(odds: np.ndarray, worth: np.ndarray, nodes: np.ndarray, answer: int, sums: np.ndarray) -> None:
    """Multiply each candidate's odds by its worth, leave out the answer, and sum each tile."""
    for i in range(len(odds)):
        odds[i] = odds[i] * worth[i] if nodes[i] != answer else 0
    sum_tiles(odds, sums)


@compiled
def train_bucket(
    plan: Plan,
    bucket: int,
    code: Code,
    negatives: Negatives,
    nodes: Learned,
    shared: Learned,
    undirected: tuple[np.ndarray, np.ndarray],
    scratch: np.ndarray,
) -> float:
    """Train on one bucket's edges, and return the sum of their losses.

    An edge's ends move at once. A pool moves when its chunk is done: its tiles would not show an earlier move, so a
    candidate with high odds would be pushed again and again.
    """
    table, accumulator, rules = nodes
    parts = plan.buckets[bucket]
    size = pool_size(negatives.candidates, 1)
    tile_count = (size + LANES - 1) // LANES
    pooled = tile_count * LANES  # after these places, one more tile has the edge's own close candidates
    candidates = np.zeros((2, pooled + LANES), np.int32)
    worth = np.zeros((2, pooled + LANES), np.float32)
    odds = np.zeros(pooled + LANES, np.float32)
    sums = np.zeros(tile_count + 1, np.float32)
    own = np.zeros(1, np.float32)  # the energy of the edge
    is_pushed = np.zeros((2, pooled), np.bool_)
    room, gradients = scratch[0], scratch[1 : 1 + POOL + 2 * pooled]
    tiles = scratch[1 + POOL + 2 * pooled :].reshape(2, tile_count, len(room), LANES)
    shared_gradient = np.zeros_like(shared.values[0])
    io = np.zeros(2, np.float32)
    relate, screen = (code.relate_source, code.relate_target), (code.screen_sources, code.screen_targets)
    draws = negatives.draws // 2  # for each end

    def add_gradient(shared_at: int, u: int, v: int, u_slot: int, v_slot: int, weight: float) -> None:
        io[WEIGHT] = weight
        gathered = at(shared_gradient, 0), at(gradients, u_slot), at(gradients, v_slot)
        call(code.gradient, (shared_at, at(table, u), at(table, v), *gathered, at(io, 0)))

    def update(shared_at: int, node: int, slot: int) -> None:
        call(code.update, (shared_at, at(table, node), at(gradients, slot), at(accumulator, node), at(rules, 0)))

    def load_pool(shared_at: int, chunk: np.ndarray) -> None:
        draw_pool(plan, bucket, chunk, candidates[:, :size])
        add_usual_ends(plan, bucket, chunk, candidates[:, :size], worth[:, :size])
        for end in range(2):
            for node in candidates[end, :size]:
                fetch_row(table, node)
            transpose(table, candidates[end, :size], tiles[end], relate[end], shared_at, room)

    def screen_close(shared_at: int, kept: int, end: int, edge_set: int, seed: int) -> None:
        of_type = plan.cuts[plan.edge_sets[edge_set, end]]
        for walk in range(1 + negatives.nearby):
            other = close_candidate(undirected, kept, of_type, seed, end, walk)
            place = pooled + walk
            candidates[end, place] = other
            worth[end, place] = other >= 0 and (plan.part_of[other] == parts[0] or plan.part_of[other] == parts[1])
            if worth[end, place]:
                u, v = (kept, other) if end == TARGET else (other, kept)
                call(code.crude_energy, (shared_at, at(table, u), at(table, v), at(odds, place)))
                odds[place] = np.exp(min(own[0] - odds[place], np.float32(MOST_LOG_ODDS)))

    def rank(shared_at: int, kept: int, answer: int, end: int, edge_set: int, seed: int) -> tuple[float, float]:
        """Push the candidates for one end away. Return their share of the odds, and the loss."""
        anchor = related(relate[1 - end], shared_at, at(table, kept), at(room, 0))
        first_tile = at(tiles, end)
        for tile in range(tile_count):
            call(
                screen[end],
                (shared_at, anchor, first_tile + tile * tiles.strides[1], at(odds, tile * LANES), at(own, 0)),
            )
        screen_close(shared_at, kept, end, edge_set, seed)
        _weigh(odds, worth[end], candidates[end], answer, sums)
        total = sums.sum()
        lost = total / (total + 1)
        start = np.float32((scramble(seed, end) >> 39) / 2**24)  # 24 bits, as float32 holds
        pick, repeats = draw_by_odds(odds, sums, total * start / draws), 0
        for turn in range(1, draws + 1):  # evenly spaced draws; those of one candidate share a gradient
            following = draw_by_odds(odds, sums, total * (start + turn) / draws) if turn < draws else -1
            repeats += 1
            if following != pick and odds[pick] > 0:
                other = np.int64(candidates[end, pick])
                slot = POOL + end * pooled + pick if pick < pooled else OTHER
                if end == TARGET:
                    add_gradient(shared_at, kept, other, SOURCE, slot, -lost * repeats / draws)
                else:
                    add_gradient(shared_at, other, kept, slot, TARGET, -lost * repeats / draws)
                if pick < pooled:
                    is_pushed[end, pick] = True
                else:
                    update(shared_at, other, OTHER)
            pick, repeats = following, repeats * (following == pick)
        return lost, np.log1p(total)  # type: ignore[return-value]

    loss = 0.0
    for chunk in chunks(plan, bucket):
        first, stop, edge_set = chunk[0], chunk[1], chunk[2]
        relation = plan.edge_sets[edge_set, RELATION]
        shared_at = at(shared.values, relation)
        load_pool(shared_at, chunk)
        for edge in range(first, stop):
            src, dst = np.int64(plan.edges[edge, SOURCE]), np.int64(plan.edges[edge, TARGET])
            seed = scramble(plan.seed, EDGE_COUNTERS - edge)
            call(code.crude_energy, (shared_at, at(table, src), at(table, dst), at(own, 0)))
            pull = 1e-9  # above zero, which marks an edge
            for end in range(2):
                lost, of_end = rank(shared_at, src if end else dst, dst if end else src, end, edge_set, seed)
                pull += lost
                loss += of_end
            add_gradient(shared_at, src, dst, SOURCE, TARGET, pull)
            update(shared_at, src, SOURCE)
            update(shared_at, dst, TARGET)
            waiting = (edge - first) % CHUNK + 1  # edges since the relation last moved
            if waiting == CHUNK or edge + 1 == stop:
                moved = shared.values[relation], shared_gradient, shared.accumulator[relation]
                update_shared(*moved, shared.rules, waiting)
        for end in range(2):
            for pick in range(pooled):
                if is_pushed[end, pick]:
                    update(shared_at, np.int64(candidates[end, pick]), POOL + end * pooled + pick)
        is_pushed[:] = False
    return loss
