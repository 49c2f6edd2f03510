"""The GPU's training kernels, the same for every model. A batch takes three, and nothing comes back to the host.

`choose` scores each chunk of edges against its pool of negatives, and draws some. `differentiate` adds up each touched
node's gradient in one slot of a buffer. `update` then moves each of those nodes once, so a hub that is in a batch a
thousand times takes one step, not a thousand at once.

A model with relations chooses its negatives in `tensor`, and needs the last two. Arguments are as in `gpu_scoring`.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor
from triton.language import tuple as Tiles

from gdbembed.engines import calculus, layout
from gdbembed.engines.gpu_scoring import cross_sums, load, pair_sums, rows_of, shared_offset
from gdbembed.sampling import negatives

INITIAL_ACCUMULATOR, NEGLIGIBLE = constexpr(calculus.INITIAL_ACCUMULATOR), constexpr(negatives.NEGLIGIBLE)
NEARBY_HOPS, NEARBY_WEIGHT = constexpr(negatives.NEARBY_HOPS), constexpr(negatives.NEARBY_WEIGHT)
RATE, PENALTY, LOW, HIGH = map(constexpr, (layout.RATE, layout.PENALTY, layout.LOW, layout.HIGH))


@triton.jit
def mix(a: tensor, b: tensor) -> tensor:
    """32 random bits from two integers."""
    x = a.to(tl.uint32) * 0x2C1B3C6D
    x = (x ^ (x >> 15)) * 0x297A2D39 + b.to(tl.uint32)
    x = (x ^ (x >> 16)) * 0x21F0AAAD
    x = (x ^ (x >> 15)) * 0x735A2D97
    return x ^ (x >> 15)


@triton.jit
def below(bits: tensor, limit: tensor) -> tensor:
    return ((bits.to(tl.int64) * limit.to(tl.int64)) >> 32).to(tl.int32)


@triton.jit
def bloom_place(words: tensor, u: tensor, v: tensor) -> Tiles:
    """The word of the Bloom filter that holds a pair, and the pair's four bits in it."""
    picks, one = mix(v, u + 0x3779B9).to(tl.int32), tl.full((), 1, tl.int32)
    bits = one << (picks & 31) | one << (picks >> 5 & 31) | one << (picks >> 10 & 31) | one << (picks >> 15 & 31)
    return below(mix(u, v), words), bits


@triton.jit
def is_negative(bloom: tensor, words: tensor, u: tensor, v: tensor, asked: tensor) -> tensor:
    word, bits = bloom_place(words, u, v)
    return asked & (u != v) & (tl.load(bloom + word, asked, 0) & bits != bits)


@triton.jit(do_not_specialize=["count", "words"])
def fill_bloom(edges: tensor, count: tensor, bloom: tensor, words: tensor, BLOCK: constexpr) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    word, bits = bloom_place(words, tl.load(edges + 2 * at, at < count, 0), tl.load(edges + 2 * at + 1, at < count, 0))
    tl.atomic_or(bloom + word, bits, at < count, sem="relaxed")


@triton.jit
def put(
    nodes: tensor, weights: tensor, slot_of: tensor, slots: tensor, node: tensor, weight: tensor, used: tensor
) -> None:
    """Fill slots. Of the slots that hold a node, whichever is written last gathers its gradient."""
    tl.store(nodes + slots, tl.where(used, node, -1))
    tl.store(weights + slots, tl.where(used, weight, 0.0))
    tl.store(slot_of + node, slots, used)


@triton.jit(do_not_specialize=["first", "seed", "words"])
def choose(
    table: tensor, shared: tensor, edges: tensor, chunks: tensor, first: tensor, seed: tensor, bloom: tensor, words: tensor,
    discounts: tensor, around_indptr: tensor, around: tensor, negative_weight: tensor, reverse_weight: tensor,
    nodes: tensor, weights: tensor, slot_of: tensor,
    TERMS: constexpr, ODDS: constexpr, SHAPE: constexpr, CHUNK: constexpr, NEGATIVES: constexpr, POOL: constexpr,
    DRAWS: constexpr, NEARBY: constexpr, STEP: constexpr,
) -> None:  # fmt: skip
    """Each edge gets 2 + DRAWS + NEARBY slots: its source, weighted as the edge; its target, weighted as the reverse;
    and negatives, whose weight is positive where they replace the target and negative where they replace the source.

    A chunk is its first edge and its end, and then the first node and the size of four types: those of its sources, of
    its targets, and of the candidates for each.
    """
    chunk = chunks + (first + tl.program_id(0)).to(tl.int64) * 10
    at = tl.load(chunk) + tl.arange(0, CHUNK)
    live, pick = at < tl.load(chunk + 1), tl.arange(0, POOL)
    u, v = tl.load(edges + 2 * at, live, 0), tl.load(edges + 2 * at + 1, live, 0)
    u_first, u_count = tl.load(chunk + 2).to(tl.int32), tl.load(chunk + 3).to(tl.int32)
    v_first, v_count = tl.load(chunk + 4).to(tl.int32), tl.load(chunk + 5).to(tl.int32)
    own = mix(seed, first + tl.program_id(0))
    sources_first, sources_count = tl.load(chunk + 6).to(tl.int32), tl.load(chunk + 7).to(tl.int32)
    targets_first, targets_count = tl.load(chunk + 8).to(tl.int32), tl.load(chunk + 9).to(tl.int32)
    sources = sources_first + below(mix(own, 2 * pick), sources_count)
    targets = targets_first + below(mix(own, 2 * pick + 1), targets_count)

    by_source = ODDS(cross_sums(table, shared, v, sources, False, TERMS, SHAPE, STEP), shared)[0]
    by_target = ODDS(cross_sums(table, shared, u, targets, True, TERMS, SHAPE, STEP), shared)[0]
    asked = live[:, None] & (pick < NEGATIVES // 2)[None, :]
    by_source = tl.where(is_negative(bloom, words, sources[None, :], v[:, None], asked), by_source, 0.0)
    asked = live[:, None] & (pick < (NEGATIVES + 1) // 2)[None, :]
    by_target = tl.where(is_negative(bloom, words, u[:, None], targets[None, :], asked), by_target, 0.0)

    slots = (tl.program_id(0) * CHUNK + tl.arange(0, CHUNK)) * (2 + DRAWS + NEARBY)
    reversible = is_negative(bloom, words, v, u, live & (v >= u_first) & (v < u_first + u_count))  # one type
    put(nodes, weights, slot_of, slots, u, 1.0, live)
    put(nodes, weights, slot_of, slots + 1, v, tl.where(reversible, reverse_weight, 0.0), live)
    as_target, as_source = tl.load(discounts + 2 * v.to(tl.int64)), tl.load(discounts + 2 * u.to(tl.int64) + 1)
    mine = mix(own + 0x51ED27, tl.arange(0, CHUNK))

    source_total = tl.sum(by_source, 1)
    total = source_total + tl.sum(by_target, 1)
    for draw in tl.static_range(DRAWS):
        point = total * (mix(mine, tl.full((), draw, tl.int32)) >> 8).to(tl.float32) / 16777216.0
        new_target = point >= source_total
        odds = tl.where(new_target[:, None], by_target, by_source)
        passed = (tl.cumsum(odds, 1) > tl.where(new_target, point - source_total, point)[:, None]) & (odds > 0)
        drawn = tl.min(tl.where(passed, pick[None, :], POOL), 1)
        other = tl.where(new_target, targets_first, sources_first)
        other += below(
            mix(own, 2 * drawn + new_target.to(tl.int32)), tl.where(new_target, targets_count, sources_count)
        )
        weight = tl.where(new_target, as_source, -as_target) * negative_weight / DRAWS
        put(nodes, weights, slot_of, slots + 2 + draw, other, weight, (drawn < POOL) & (total > NEGLIGIBLE))

    for walk in tl.static_range(NEARBY):
        new_target = (mine.to(tl.int32) + walk) & 1 == 1
        other, path = tl.where(new_target, v, u), mix(mine, tl.full((), 100 + walk, tl.int32))
        for hop in tl.static_range(NEARBY_HOPS):
            going = live & (hop <= below(path, tl.full((), NEARBY_HOPS, tl.int32)))
            begin = tl.load(around_indptr + other, going, 0)
            step = below(mix(path, tl.full((), hop, tl.int32)), tl.load(around_indptr + other + 1, going, 0) - begin)
            other = tl.where(going, tl.load(around + begin + step, going, 0), other)
        place = other - tl.where(new_target, v_first, u_first)
        typed = live & (place >= 0) & (place < tl.where(new_target, v_count, u_count))
        used = is_negative(bloom, words, tl.where(new_target, u, other), tl.where(new_target, other, v), typed)
        put(
            nodes,
            weights,
            slot_of,
            slots + 2 + DRAWS + walk,
            other,
            tl.where(new_target, as_source, -as_target) * NEARBY_WEIGHT,
            used,
        )


@triton.jit
def gradients_of(
    u: Tiles, v: Tiles, vectors: Tiles, shared: tensor, weight: tensor, real: tensor,
    TERMS: constexpr, HEAD_GRADIENTS: constexpr, TERM_GRADIENTS: constexpr, SHAPE: constexpr, SCALARS: constexpr,
) -> Tiles:  # fmt: skip
    """A pair's gradients: by u's fields; by v's; and by the shared vectors, the scalars and then its loss."""
    head, by_sums = HEAD_GRADIENTS(pair_sums(u, v, vectors, shared, real, TERMS, SHAPE), shared, weight), ()
    for j in tl.static_range(SHAPE[2]):
        by_sums = by_sums + (head[2 + j],)
    found, counts = TERM_GRADIENTS(u, v, vectors, shared, by_sums, weight), weight != 0
    to_u, to_v, rest = (), (), ()
    for i in tl.static_range(SHAPE[0]):
        to_u = to_u + (tl.where(real & counts, found[i], 0.0),)
        to_v = to_v + (tl.where(real & counts, found[SHAPE[0] + i], 0.0),)
    for i in tl.static_range(SHAPE[1]):
        rest = rest + (tl.where(real & counts, found[2 * SHAPE[0] + i], 0.0),)
    for i in tl.static_range(SCALARS):
        rest = rest + (tl.where(counts, head[2 + SHAPE[2] + i], 0.0),)
    return to_u, to_v, rest + (tl.where(counts, head[0], 0.0),)


@triton.jit
def plus(a: Tiles, b: Tiles) -> Tiles:
    total = ()
    for i in tl.static_range(len(a)):
        total = total + (a[i] + b[i],)
    return total


@triton.jit
def either(condition: tensor, a: Tiles, b: Tiles) -> Tiles:
    chosen = ()
    for i in tl.static_range(len(a)):
        chosen = chosen + (tl.where(condition, a[i], b[i]),)
    return chosen


@triton.jit
def gather(gradients: tensor, slot_of: tensor, node: tensor, dims: tensor, tiles: Tiles, SHAPE: constexpr) -> None:
    rows = rows_of(gradients, tl.load(slot_of + node, node >= 0, 0), SHAPE) + dims
    for i in tl.static_range(SHAPE[0]):
        tl.atomic_add(rows + i * SHAPE[4], tiles[i], (node >= 0) & (dims < SHAPE[4]), sem="relaxed")


@triton.jit
def differentiate(
    table: tensor, shared: tensor, relations: tensor, nodes: tensor, weights: tensor, slot_of: tensor, gradients: tensor,
    to_shared: tensor, losses: tensor,
    TERMS: constexpr, HEAD_GRADIENTS: constexpr, TERM_GRADIENTS: constexpr, SHAPE: constexpr, SCALARS: constexpr,
    SLOTS: constexpr, REVERSE: constexpr, PER: constexpr, ROWS: constexpr, LANES: constexpr,
) -> None:  # fmt: skip
    offset = shared_offset(relations, tl.program_id(0) * ROWS, PER, SHAPE)
    shared, to_shared = shared + offset, to_shared + offset
    edge, dims = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, LANES)[None, :]
    slots, real, stored = edge * SLOTS, dims < SHAPE[3], dims < SHAPE[4]
    u_node, v_node = tl.load(nodes + slots), tl.load(nodes + slots + 1)
    u = load(rows_of(table, u_node, SHAPE) + dims, stored & (u_node >= 0), SHAPE[0], SHAPE[4])
    v = load(rows_of(table, v_node, SHAPE) + dims, stored & (v_node >= 0), SHAPE[0], SHAPE[4])
    vectors = load(shared + dims, stored, SHAPE[1], SHAPE[4])
    weight = tl.load(weights + slots)
    to_u, to_v, rest = gradients_of(
        u, v, vectors, shared, weight, real, TERMS, HEAD_GRADIENTS, TERM_GRADIENTS, SHAPE, SCALARS
    )
    if REVERSE:
        weight = -tl.load(weights + slots + 1)
        back = gradients_of(v, u, vectors, shared, weight, real, TERMS, HEAD_GRADIENTS, TERM_GRADIENTS, SHAPE, SCALARS)
        to_u, to_v, rest = plus(to_u, back[1]), plus(to_v, back[0]), plus(rest, back[2])
    for slot in tl.static_range(2, SLOTS):
        node, weight = tl.load(nodes + slots + slot), tl.load(weights + slots + slot)
        other, new_target = (
            load(rows_of(table, node, SHAPE) + dims, stored & (node >= 0), SHAPE[0], SHAPE[4]),
            weight > 0,
        )
        ends = either(new_target, u, other), either(new_target, other, v)
        found = gradients_of(
            ends[0],
            ends[1],
            vectors,
            shared,
            -tl.abs(weight),
            real,
            TERMS,
            HEAD_GRADIENTS,
            TERM_GRADIENTS,
            SHAPE,
            SCALARS,
        )
        to_u, to_v = either(new_target, plus(to_u, found[0]), to_u), either(new_target, to_v, plus(to_v, found[1]))
        rest = plus(rest, found[2])
        gather(gradients, slot_of, node, dims, either(new_target, found[1], found[0]), SHAPE)
    gather(gradients, slot_of, u_node, dims, to_u, SHAPE)
    gather(gradients, slot_of, v_node, dims, to_v, SHAPE)
    for i in tl.static_range(SHAPE[1]):
        tl.atomic_add(to_shared + i * SHAPE[4] + dims, tl.sum(rest[i], 0, keep_dims=True), stored, sem="relaxed")
    for i in tl.static_range(SCALARS):
        tl.atomic_add(to_shared + SHAPE[1] * SHAPE[4] + i, tl.sum(rest[SHAPE[1] + i]), sem="relaxed")
    tl.store(losses + edge, tl.load(losses + edge) + rest[SHAPE[1] + SCALARS])


@triton.jit(do_not_specialize=["edges"])
def update(
    table: tensor, accumulator: tensor, rules: tensor, nodes: tensor, slot_of: tensor, gradients: tensor,
    shared: tensor, shared_accumulator: tensor, shared_rules: tensor, to_shared: tensor, edges: tensor,
    STEP_SIZE: constexpr, CONSTRAIN: constexpr, SHAPE: constexpr, RELATIONS: constexpr, ROWS: constexpr, LANES: constexpr,
) -> None:  # fmt: skip
    slot, dims = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, LANES)[None, :]
    node, stored = tl.load(nodes + slot), dims < SHAPE[4]
    mine = tl.load(slot_of + node, node >= 0, -1) == slot
    rows, buffered = rows_of(table, node, SHAPE) + dims, rows_of(gradients, slot, SHAPE) + dims
    old, found = load(rows, mine & stored, SHAPE[0], SHAPE[4]), load(buffered, mine & stored, SHAPE[0], SHAPE[4])
    rule = ()
    for which in tl.static_range(4):
        rule = rule + (load(rules + which * SHAPE[0] * SHAPE[4] + dims, stored, SHAPE[0], SHAPE[4]),)
    penalised, gradient2, old2, new, new2 = (), 0.0, 0.0, (), 0.0
    for i in tl.static_range(SHAPE[0]):
        penalised = penalised + (tl.where(rule[RATE][i] > 0, found[i] + rule[PENALTY][i], 0.0),)
        gradient2, old2 = gradient2 + penalised[i] * penalised[i], old2 + old[i] * old[i]
    total, step_size = STEP_SIZE(
        tl.sum(gradient2, 1, keep_dims=True), tl.sum(old2, 1, keep_dims=True), tl.load(accumulator + node, mine, 0.0)
    )
    for i in tl.static_range(SHAPE[0]):
        moved = old[i] - rule[RATE][i] * penalised[i] * step_size
        new = new + (tl.clamp(moved, rule[LOW][i], rule[HIGH][i], tl.PropagateNan.ALL),)
        new2 = new2 + new[i] * new[i]
    new = CONSTRAIN(new, tl.sum(new2, 1, keep_dims=True))
    tl.debug_barrier()  # several threads may hold one row, and all must have read it
    for i in tl.static_range(SHAPE[0]):
        tl.store(rows + i * SHAPE[4], new[i], mine & stored)
        tl.store(buffered + i * SHAPE[4], 0.0, mine & stored)
    tl.store(accumulator + node, total, mine)

    for relation in range(tl.program_id(0), RELATIONS, tl.num_programs(0)):
        for first in range(0, SHAPE[5], 128):
            entries = first + tl.arange(0, 128)
            at, inside = relation * SHAPE[5] + entries, entries < SHAPE[5]
            limits = load(shared_rules + entries, inside, 4, SHAPE[5])
            learned = limits[RATE] > 0
            gradient = tl.load(to_shared + at, learned, 0.0) + edges / RELATIONS * limits[PENALTY]
            squares = tl.load(shared_accumulator + at, learned, 0.0) + gradient * gradient
            step = limits[RATE] * gradient / tl.sqrt(squares + INITIAL_ACCUMULATOR)
            value = tl.load(shared + at, learned, 0.0) - step
            tl.debug_barrier()
            tl.store(shared + at, tl.clamp(value, limits[LOW], limits[HIGH]), learned)
            tl.store(shared_accumulator + at, squares, learned)
            tl.store(to_shared + at, 0.0, inside)
