"""Compressed sparse rows from blocks of edges. Every pass is sequential, so the arrays may lie in files."""

from collections.abc import Iterable, Iterator

import numpy as np

from gdbembed.runtime import spill

Rows = tuple[np.ndarray, np.ndarray]  # indptr and indices


def pack(src: np.ndarray, dst: np.ndarray) -> np.ndarray:
    """An edge as one integer, which sorts by source and then by target."""
    return np.left_shift(src, 32, dtype=np.int64) | dst


def is_among(edges: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which packed edges are among a few others. Both are sorted, and may have repeats."""
    others = others[np.searchsorted(others, edges[0]) : np.searchsorted(others, edges[-1], side="right")]
    open_runs = np.zeros(len(edges) + 1, np.int32)
    np.add.at(open_runs, np.searchsorted(edges, others), 1)
    np.add.at(open_runs, np.searchsorted(edges, others, side="right"), -1)
    return np.cumsum(open_runs[:-1], dtype=np.int32) > 0


def from_sorted(nodes: int, blocks: Iterable[np.ndarray], most: int, mapped: bool) -> Rows:
    """From at most `most` packed edges, distinct and ascending."""
    indptr = np.zeros(nodes + 1, np.int64)
    indices = spill.zeros(most, np.int32, mapped)
    size = 0
    for block in filter(len, blocks):
        indices[size : size + len(block)] = block  # the low half
        size += len(block)
        first = block[0] >> 32
        degrees = np.bincount((block >> 32) - first)
        indptr[first + 1 : first + 1 + len(degrees)] += degrees
    return np.cumsum(indptr, out=indptr), indices[:size]


def from_any(nodes: int, blocks: Iterable[np.ndarray], most: int, mapped: bool) -> Rows:
    """From at most `most` packed edges in any order. Duplicates are left out."""
    edges = spill.concatenate(blocks, most, np.int64, mapped)
    edges.sort()

    return from_sorted(nodes, distinct(edges[span] for span in spill.spans(len(edges))), len(edges), mapped)


def distinct(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Blocks of ascending packed edges, without their repeats."""
    last = -1
    for block in filter(len, blocks):
        yield block[np.diff(block, prepend=last) > 0]
        last = block[-1]


def sources_in(indptr: np.ndarray, span: slice) -> np.ndarray:
    """The source of each entry in a span."""
    first, end = np.searchsorted(indptr, [span.start, span.stop - 1], side="right")
    counts = np.diff(indptr[first - 1 : end + 1].clip(span.start, span.stop))
    return np.repeat(np.arange(first - 1, end, dtype=np.int32), counts)
