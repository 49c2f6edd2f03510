"""Arrow batches into a `Graph`, with no Python object per edge."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from gdbembed.errors import InputError
from gdbembed.graph import Graph, Nodes, key_array

MAX_COUNT = 2**31 - 1  # of nodes, and of edges counted once in each direction that they are stored in
MAX_TYPES = 1000


def check_size(count: int, what: str) -> None:
    if count > MAX_COUNT:
        raise InputError(f"The graph has more than {MAX_COUNT:,} {what}, which is the limit. Embed a part of it.")


class Numbering:
    """Collects columns as small integers, and in the end numbers their distinct values in sorted order."""

    def __init__(self) -> None:
        self.parts: list[pa.DictionaryArray] = []

    def add(self, column: pa.Array) -> None:
        self.parts.append(key_array(column).dictionary_encode())

    def finish(self) -> tuple[pa.Array, list[np.ndarray]]:
        """The sorted distinct values, and each added column as ranks, with −1 for NULL."""
        if not self.parts:
            return pa.array([], pa.int64()), []
        unified = pa.chunked_array(self.parts).unify_dictionaries().chunks
        self.parts = []
        order = pc.sort_indices(unified[0].dictionary).to_numpy()
        rank = np.full(len(order) + 1, -1, np.int32)
        rank[order] = np.arange(len(order))
        return unified[0].dictionary.take(order), [rank[part.indices.fill_null(-1).to_numpy()] for part in unified]


def build_graph(
    edges: Iterable[pa.RecordBatch], nodes: Iterable[pa.RecordBatch] | None = None, *, directed: bool = True
) -> Graph:
    """Number the nodes by type and sorted key, so that the order of the rows does not matter.

    Edge batches have `src` and `dst`, and may have `src_type` and `dst_type`. Node batches have `key`, and may have
    `type`. Where nodes are given, an edge to any other is left out; where only they have types, keys must be distinct.
    """
    keys, types = Numbering(), Numbering()
    places: dict[str, list[tuple[int, int | None]]] = {"key": [], "src": [], "dst": []}

    def collect(batch: pa.RecordBatch, key: str, type: str) -> None:
        if len(batch):
            typed = type in batch.schema.names
            places[key].append((len(keys.parts), len(types.parts) if typed else None))
            keys.add(batch[key])
            if typed:
                types.add(batch[type].cast(pa.string()))

    for batch in nodes or ():
        collect(batch, "key", "type")
    rows = 0
    for batch in edges:
        check_size(rows := rows + len(batch) * (1 if directed else 2), "edges")
        collect(batch, "src", "src_type")
        collect(batch, "dst", "dst_type")
    (distinct, key_ranks), (names, type_ranks) = keys.finish(), types.finish()
    if len(names) > MAX_TYPES:
        raise InputError(f"The graph has {len(names):,} node types, and the limit is {MAX_TYPES:,}. Check the label.")

    def gather(column: str) -> tuple[np.ndarray, bool]:
        """One number for each (type, key), or −1 for a NULL key; and whether the column came with types."""
        parts = [np.empty(0, np.int32)]
        for key, type in places[column]:
            part = key_ranks[key]
            if type is not None:
                if (untyped := (type_ranks[type] < 0) & (part >= 0)).any():
                    raise InputError(f"The node {distinct[part[untyped][0]].as_py()!r} has a NULL type. Give it one.")
                part = np.where(part < 0, -1, type_ranks[type].astype(np.int64) * len(distinct) + part)
            parts.append(part)
        return np.concatenate(parts), any(type is not None for _, type in places[column])

    (listed, _), (src, typed_edges), (dst, _) = gather("key"), gather("src"), gather("dst")
    key_ranks.clear()
    whole = (src >= 0) & (dst >= 0)
    ignored = {"null_ends": int(len(whole) - whole.sum())}
    src, dst = src[whole], dst[whole]
    size = max(len(distinct), 1)
    present = np.unique(listed[listed >= 0]) if nodes is not None else _distinct([src, dst], size * max(len(names), 1))
    check_size(len(present), "nodes")
    lookup = present if typed_edges else present % size
    if not typed_edges and len(names) and (copies := np.bincount(lookup, minlength=1)).max() > 1:
        raise InputError(
            f"The key {distinct[int(copies.argmax())].as_py()!r} belongs to nodes of several types, so an edge cannot "
            "tell them apart. Say which types the edges join, with --src-type and --dst-type."
        )
    number = np.full(size * (max(len(names), 1) if typed_edges else 1), -1, np.int32)
    number[lookup] = np.arange(len(present))
    src, dst = number[src], number[dst]
    whole = (src >= 0) & (dst >= 0)
    ignored["unknown_ends"] = int(len(whole) - whole.sum())
    starts = np.searchsorted(present, np.arange(max(len(names), 1) + 1) * size)
    graph = link(
        Nodes(distinct.take(present % size), starts, tuple(names.to_pylist())), src[whole], dst[whole], directed
    )
    return replace(graph, ignored=graph.ignored | ignored)


def _distinct(columns: list[np.ndarray], limit: int) -> np.ndarray:
    seen = np.zeros(limit, bool)
    for column in columns:
        seen[column] = True
    return np.flatnonzero(seen)


def link(nodes: Nodes, src: np.ndarray, dst: np.ndarray, directed: bool = True) -> Graph:
    """A graph from numbered edges. Loops and duplicates are counted and left out."""
    proper = src != dst
    count = int(proper.sum())
    ends = src[proper].astype(np.int32, copy=False), dst[proper].astype(np.int32, copy=False)
    matrix = scipy.sparse.csr_array((np.ones(count, bool), ends), (len(nodes),) * 2)
    graph = Graph(nodes, matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False))
    graph = graph if directed else graph.undirected()
    return replace(graph, ignored={"duplicates": count - graph.num_edges, "loops": len(src) - count})
