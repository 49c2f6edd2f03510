"""The GPU's kernels that give energies, the same for every model.

Arguments in capitals are fixed at compile time. SHAPE is (fields, shared vectors, sums, width, stride, the length of a
shared row). `relations` has an entry for each PER pairs.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor
from triton.language import tuple as Tiles


@triton.jit
def load(rows: tensor, mask: tensor, COUNT: constexpr, STRIDE: constexpr) -> Tiles:
    tiles = ()
    for i in tl.static_range(COUNT):
        tiles = tiles + (tl.load(rows + i * STRIDE, mask, 0.0),)
    return tiles


@triton.jit
def rows_of(table: tensor, nodes: tensor, SHAPE: constexpr) -> tensor:
    return table + nodes.to(tl.int64) * (SHAPE[0] * SHAPE[4])


@triton.jit
def shared_offset(relations: tensor, first: tensor, PER: constexpr, SHAPE: constexpr) -> tensor:
    """Of the shared row for the pairs from `first` on. With a PER of 0, all have the first row."""
    return tl.load(relations + first // PER) * SHAPE[5] if PER else 0


@triton.jit
def cross_sums(
    table: tensor,
    shared: tensor,
    anchors: tensor,
    others: tensor,
    ANCHOR_IS_U: constexpr,
    TERMS: constexpr,
    SHAPE: constexpr,
    STEP: constexpr,
) -> Tiles:
    """The sums of each anchor with each other node, STEP dimensions at a time."""
    sums = ()
    for _ in tl.static_range(SHAPE[2]):
        sums = sums + (tl.zeros((anchors.shape[0], others.shape[0]), tl.float32),)
    for first in range(0, SHAPE[3], STEP):
        dims = first + tl.arange(0, STEP)[None, None, :]
        anchor = load(rows_of(table, anchors[:, None, None], SHAPE) + dims, dims < SHAPE[4], SHAPE[0], SHAPE[4])
        other = load(rows_of(table, others[None, :, None], SHAPE) + dims, dims < SHAPE[4], SHAPE[0], SHAPE[4])
        vectors = load(shared + dims, dims < SHAPE[4], SHAPE[1], SHAPE[4])
        terms = TERMS(anchor, other, vectors, shared) if ANCHOR_IS_U else TERMS(other, anchor, vectors, shared)
        grown = ()
        for j in tl.static_range(SHAPE[2]):
            term = terms[j] if SHAPE[3] % STEP == 0 else tl.where(dims < SHAPE[3], terms[j], 0.0)
            grown = grown + (sums[j] + tl.sum(term, 2),)
        sums = grown
    return sums


@triton.jit
def pair_sums(
    u: Tiles, v: Tiles, vectors: Tiles, shared: tensor, real: tensor, TERMS: constexpr, SHAPE: constexpr
) -> Tiles:
    terms, sums = TERMS(u, v, vectors, shared), ()
    for j in tl.static_range(SHAPE[2]):
        sums = sums + (tl.sum(tl.where(real, terms[j], 0.0), 1, keep_dims=True),)
    return sums


@triton.jit(do_not_specialize=["count"])
def score_pairs(
    table: tensor, shared: tensor, relations: tensor, pairs: tensor, count: tensor, out: tensor,
    TERMS: constexpr, ENERGY: constexpr, SHAPE: constexpr, PER: constexpr, ROWS: constexpr, LANES: constexpr,
) -> None:  # fmt: skip
    shared += shared_offset(relations, tl.program_id(0) * ROWS, PER, SHAPE)
    at, dims = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, LANES)[None, :]
    real, ends = dims < SHAPE[3], ()
    for end in tl.static_range(2):
        rows = rows_of(table, tl.load(pairs + 2 * at + end, at < count, 0), SHAPE)
        narrow, wide = load(rows + dims, real, SHAPE[0], SHAPE[4]), ()
        for i in tl.static_range(SHAPE[0]):
            wide = wide + (narrow[i].to(tl.float64),)
        ends = ends + (wide,)
    sums = pair_sums(ends[0], ends[1], load(shared + dims, real, SHAPE[1], SHAPE[4]), shared, real, TERMS, SHAPE)
    tl.store(out + at, ENERGY(sums, shared)[0], at < count)


@triton.jit(do_not_specialize=["count", "nodes"])
def score_all(
    table: tensor, shared: tensor, anchors: tensor, count: tensor, nodes: tensor, out: tensor,
    ANCHOR_IS_U: constexpr, TERMS: constexpr, ENERGY: constexpr, SHAPE: constexpr, ROWS: constexpr, COLUMNS: constexpr, STEP: constexpr,
) -> None:  # fmt: skip
    others, at = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS), tl.program_id(1) * ROWS + tl.arange(0, ROWS)
    some = tl.load(anchors + at, at < count, 0)
    sums = cross_sums(table, shared, some, tl.minimum(others, nodes - 1), ANCHOR_IS_U, TERMS, SHAPE, STEP)
    inside = (at < count)[:, None] & (others < nodes)[None, :]
    tl.store(out + at[:, None].to(tl.int64) * nodes + others[None, :], ENERGY(sums, shared)[0], inside)


@triton.jit
def score_pools(
    table: tensor, shared: tensor, relations: tensor, anchors: tensor, pools: tensor, size: tensor, out: tensor,
    ANCHOR_IS_U: constexpr, TERMS: constexpr, ENERGY: constexpr, SHAPE: constexpr, CHUNK: constexpr, COLUMNS: constexpr, STEP: constexpr,
) -> None:  # fmt: skip
    """Each chunk's anchors against its pool, which has `size` candidates."""
    chunk, places = tl.program_id(0), tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    shared += shared_offset(relations, chunk, 1, SHAPE)
    at = chunk * CHUNK + tl.arange(0, CHUNK)
    pool = tl.load(pools + chunk * size + places, places < size, 0)
    sums = cross_sums(table, shared, tl.load(anchors + at), pool, ANCHOR_IS_U, TERMS, SHAPE, STEP)
    tl.store(out + at[:, None] * size + places[None, :], ENERGY(sums, shared)[0], (places < size)[None, :])
