"""Compressed sparse rows from blocks of edges. Every pass is sequential, so the arrays may lie in files."""

from collections.abc import Iterable

import numpy as np

from gdbembed.runtime import spill

Rows = tuple[np.ndarray, np.ndarray]  # indptr and indices


def pack(src: np.ndarray, dst: np.ndarray) -> np.ndarray:
    """An edge as one integer, which sorts by source and then by target."""
    return np.left_shift(src, 32, dtype=np.int64) | dst


def from_sorted(nodes: int, blocks: Iterable[np.ndarray], most: int, mapped: bool) -> Rows:
    """From at most `most` packed edges, distinct and ascending."""
    indptr, indices, size = np.zeros(nodes + 1, np.int64), spill.zeros(most, np.int32, mapped), 0
    for block in filter(len, blocks):
        indices[size : size + len(block)] = block  # the low half
        size += len(block)
        first = block[0] >> 32
        degrees = np.bincount((block >> 32) - first)
        indptr[first + 1 : first + 1 + len(degrees)] += degrees
    return np.cumsum(indptr, out=indptr), indices[:size]


def from_any(nodes: int, blocks: Iterable[np.ndarray], most: int, mapped: bool) -> Rows:
    """From at most `most` packed edges in any order. Duplicates are left out."""
    edges, size = spill.zeros(most, np.int64, mapped), 0
    for block in blocks:
        edges[size : size + len(block)] = block
        size += len(block)
    edges[:size].sort()
    distinct = (
        edges[span][np.diff(edges[span], prepend=edges[span.start - 1] if span.start else -1) > 0]
        for span in spill.spans(size)
    )
    return from_sorted(nodes, distinct, size, mapped)
