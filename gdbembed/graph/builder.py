"""Arrow batches into a `Graph`, with no Python object per edge."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gdbembed.graph import csr
from gdbembed.graph.graph import Graph, Nodes, key_array
from gdbembed.runtime import spill
from gdbembed.runtime.errors import InputError

MAX_COUNT = 2**31 - 1  # of nodes, and of edges counted once in each direction that they are stored in
MAX_TYPES = 1000
BYTES_AN_END = 8  # that building a graph takes for each end of an edge
WAITING = 2**22  # values that are kept as they came, at least, before they are turned into codes
Column = tuple[int, int | None]  # the numbers that `Numbering` gave a column of keys and its column of types


def check_size(count: int, what: str) -> None:
    if count > MAX_COUNT:
        raise InputError(f"The graph has more than {MAX_COUNT:,} {what}, which is the limit. Embed a part of it.")


def crowded(ends: int) -> bool:
    """Whether this many ends of edges belong in files, so as to leave memory for the keys."""
    return ends > spill.BLOCK and ends * BYTES_AN_END > spill.room() / 3


class Numbering:
    """Collects columns as small integers, and in the end numbers their distinct values in sorted order."""

    def __init__(self) -> None:
        self.distinct = pa.array([], pa.int64())
        self.codes: list[np.ndarray] = []  # places in `distinct`, with −1 for NULL
        self.waiting: list[pa.Array] = []

    def add(self, column: pa.Array) -> int:
        """Take a column that is not empty, and return its number."""
        self.waiting.append(key_array(column))
        if sum(map(len, self.waiting)) > max(WAITING, 3 * len(self.distinct)):  # the known values are hashed again
            self._encode()
        return len(self.codes) + len(self.waiting) - 1

    def _encode(self) -> None:
        known = [self.distinct] if len(self.distinct) else []
        parts = pa.chunked_array(known + self.waiting).dictionary_encode().chunks[len(known) :]
        self.distinct, self.waiting, ends = parts[0].dictionary, [], np.cumsum([len(part) for part in parts])
        codes = spill.zeros(int(ends[-1]), np.int32, crowded(ends[-1] + sum(map(len, self.codes))))
        for part, place in zip(parts, np.split(codes, ends[:-1])):
            place[:] = part.indices.fill_null(-1)
            self.codes.append(place)
        del parts, part
        spill.give_back()

    def finish(self) -> tuple[pa.Array, dict[int, np.ndarray]]:
        """The sorted distinct values, and each added column as ranks, with −1 for NULL."""
        if self.waiting:
            self._encode()
        order = pc.sort_indices(self.distinct).to_numpy()
        rank = np.full(len(order) + 1, -1, np.int32)
        rank[order] = np.arange(len(order))
        ranks, self.codes = dict(enumerate(self.codes)), []
        for codes in ranks.values():
            codes[:] = rank[codes]
        return self.distinct.take(order), ranks


def build_graph(
    edges: Iterable[pa.RecordBatch], nodes: Iterable[pa.RecordBatch] | None = None, *, directed: bool = True
) -> Graph:
    """Number the nodes by type and sorted key, so that the order of the rows does not matter.

    Edge batches have `src` and `dst`, and may have `src_type` and `dst_type`. Node batches have `key`, and may have
    `type`. Where nodes are given, an edge to any other is left out; where only they have types, keys must be distinct.
    """
    keys, types = Numbering(), Numbering()

    def collect(batch: pa.RecordBatch, key: str, type: str) -> Column:
        return keys.add(batch[key]), types.add(batch[type].cast(pa.string())) if type in batch.schema.names else None

    listed, ends, rows = [collect(batch, "key", "type") for batch in filter(len, nodes or ())], [], 0
    for batch in filter(len, edges):
        check_size((rows := rows + len(batch)) * (1 if directed else 2), "edges")
        ends.append((collect(batch, "src", "src_type"), collect(batch, "dst", "dst_type")))
    (distinct, key_ranks), (names, type_ranks) = keys.finish(), types.finish()
    if len(names) > MAX_TYPES:
        raise InputError(f"The graph has {len(names):,} node types, and the limit is {MAX_TYPES:,}. Check the label.")
    size, kinds = max(len(distinct), 1), max(len(names), 1)
    typed_edges = any(type is not None for (_, type), _ in ends)

    def identities(key: int, type: int | None) -> np.ndarray:
        """One number for each (type, key), or −1 for a NULL key."""
        part = key_ranks[key]
        if type is None:
            return part
        if (untyped := (type_ranks[type] < 0) & (part >= 0)).any():
            raise InputError(f"The node {distinct[part[untyped][0]].as_py()!r} has a NULL type. Give it one.")
        return np.where(part < 0, -1, type_ranks[type].astype(np.int64) * size + part)

    def whole(src: np.ndarray, dst: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        keep = (src >= 0) & (dst >= 0)
        return (src, dst) if keep.all() else (src[keep], dst[keep])

    if nodes is None:
        seen = np.zeros(size * kinds, bool)
        for src, dst in ends:
            for end in whole(identities(*src), identities(*dst)):
                seen[end] = True
        present = np.flatnonzero(seen)
    else:
        present = np.sort(np.concatenate([[-1], *(identities(*column) for column in listed)]))
        present = present[1:][np.diff(present) > 0]
    check_size(len(present), "nodes")
    lookup = present if typed_edges else present % size
    if not typed_edges and len(names) and (copies := np.bincount(lookup, minlength=1)).max() > 1:
        raise InputError(
            f"The key {distinct[int(copies.argmax())].as_py()!r} belongs to nodes of several types, so an edge cannot "
            "tell them apart. Say which types the edges join, with --src-type and --dst-type."
        )
    number = np.full(size * (kinds if typed_edges else 1), -1, np.int32)
    number[lookup] = np.arange(len(present))
    ignored = {"null_ends": rows, "unknown_ends": 0}

    def numbered() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for src, dst in ends:
            given = whole(identities(*src), identities(*dst))
            del key_ranks[src[0]], key_ranks[dst[0]]
            yield (known := whole(number[given[0]], number[given[1]]))
            ignored["null_ends"] -= len(given[0])
            ignored["unknown_ends"] += len(given[0]) - len(known[0])

    starts = np.searchsorted(present, np.arange(kinds + 1) * size)
    found = Nodes(distinct.take(present % size), starts, tuple(names.to_pylist()))
    spill.give_back()
    graph = link_blocks(found, numbered(), rows, directed)
    return replace(graph, ignored=graph.ignored | ignored)


def link(nodes: Nodes, src: np.ndarray, dst: np.ndarray, directed: bool = True) -> Graph:
    """A graph from numbered edges. Loops and duplicates are counted and left out."""
    return link_blocks(nodes, ((src[span], dst[span]) for span in spill.spans(len(src))), len(src), directed)


def link_blocks(nodes: Nodes, blocks: Iterable[Any], most: int, directed: bool = True) -> Graph:
    """The same, from blocks of sources and targets that hold at most `most` edges in all."""
    ways, counts = 1 if directed else 2, {"proper": 0, "loops": 0}
    has_loop = np.zeros(len(nodes), bool)

    def packed() -> Iterator[np.ndarray]:
        for src, dst in blocks:
            for ends in ((src, dst), (dst, src))[:ways]:
                yield (proper := csr.pack(*ends)[src != dst])
            counts["proper"] += len(proper)
            counts["loops"] += len(src) - len(proper)
            has_loop[src[src == dst]] = True

    graph = Graph(nodes, *csr.from_any(len(nodes), packed(), ways * most, crowded(2 * ways * most)), directed)
    ignored = {"duplicates": counts["proper"] - graph.num_edges, "loops": counts["loops"]}
    return replace(graph, ignored=ignored, loops=np.flatnonzero(has_loop))
