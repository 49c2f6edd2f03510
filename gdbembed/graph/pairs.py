"""Pairs of nodes: whether they are edges, and samples of the edges."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.runtime.jit import compiled

Pairs = np.ndarray  # (2, count) node numbers: sources, then targets


class KnownPairs(NamedTuple):
    """The pairs that may not be negatives: a graph's edges or, given the last two arrays, pairs whose lists meet."""

    indptr: np.ndarray
    indices: np.ndarray
    relations: np.ndarray = np.empty(0, np.int16)  # as in `Graph.rows`
    target_indptr: np.ndarray = np.empty(0, np.int64)
    target_indices: np.ndarray = np.empty(0, np.int32)


@compiled
def place_of_pair(indptr: np.ndarray, indices: np.ndarray, src: int, dst: int) -> int:
    """In `indices`, or −1."""
    first = indptr[src]
    count = indptr[src + 1] - indptr[src]
    if count == 0:
        return -1
    while count > 1:
        half = count >> 1
        first += half * (indices[first + half] <= dst)
        count -= half
    return first if indices[first] == dst else -1


@compiled
def has_edge(indptr: np.ndarray, indices: np.ndarray, src: int, dst: int) -> bool:
    return place_of_pair(indptr, indices, src, dst) >= 0


@compiled
def is_negative(indptr: np.ndarray, indices: np.ndarray, src: int, dst: int) -> bool:
    return src != dst and not has_edge(indptr, indices, src, dst)


@compiled
def are_negatives(indptr: np.ndarray, indices: np.ndarray, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
    found = np.empty(len(src), np.bool_)
    for i in range(len(src)):
        found[i] = is_negative(indptr, indices, src[i], dst[i])
    return found


@compiled
def lists_meet(known: KnownPairs, src: int, dst: int) -> bool:
    i, j = known.indptr[src], known.target_indptr[dst]
    while i < known.indptr[src + 1] and j < known.target_indptr[dst + 1]:
        a, b = known.indices[i], known.target_indices[j]
        if a == b:
            return True
        i, j = i + (a < b), j + (b < a)
    return False


def no_pairs() -> Pairs:
    return np.empty((2, 0), np.int64)


def edges_at(graph: Graph, positions: np.ndarray) -> Pairs:
    return np.stack([np.searchsorted(graph.indptr, positions, side="right") - 1, graph.indices[positions]])


def sample_edges(graph: Graph, count: int, random: np.random.Generator) -> Pairs:
    """Up to `count` distinct edges in random order. Of an undirected edge, either direction but never both."""
    if graph.directed:
        return edges_at(graph, random.choice(len(graph.indices), min(count, len(graph.indices)), replace=False))
    pairs = edges_at(graph, random.choice(len(graph.indices), min(3 * count + 200, len(graph.indices)), replace=False))
    pairs = pairs[:, pairs[0] < pairs[1]][:, :count]  # about half are, so these are enough
    return np.where(random.random(pairs.shape[1]) < 0.5, pairs, pairs[::-1])


def are_absent(graph: Graph, pairs: Pairs) -> np.ndarray:
    """Which pairs, with −1 for an unknown node, are no edge."""
    src, dst = pairs.clip(min=0).astype(np.int64)
    return (pairs < 0).any(axis=0) | are_negatives(graph.indptr, graph.indices, src, dst)


def edges_where(graph: Graph, wanted: Callable[[Pairs], np.ndarray]) -> Pairs:
    """The edges for which `wanted`, given a block of them, is true."""
    parts = [edges[:, wanted(edges)] for edges in map(np.stack, graph.blocks())]
    return np.hstack([no_pairs(), *parts], dtype=np.int64)
