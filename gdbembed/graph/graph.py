"""A graph as sorted keys and compressed sparse rows."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gdbembed.graph import csr
from gdbembed.runtime import spill
from gdbembed.runtime.errors import InputError, listing, not_found

if TYPE_CHECKING:
    from scipy.sparse import csr_array
    from torch_geometric.data import Data


@dataclass(frozen=True, eq=False)
class Nodes:
    """Nodes numbered by type, then by key. Keys are int64 or text. Type t holds `starts[t]` to `starts[t + 1]`."""

    keys: pa.Array
    starts: np.ndarray
    types: tuple[str, ...] = ()  # empty where the graph has no types

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def type_ids(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int16), np.diff(self.starts))

    def take(self, keep: np.ndarray) -> "Nodes":
        """The nodes that a mask keeps."""
        return Nodes(self.keys.filter(pa.array(keep)), np.append(0, np.cumsum(keep))[self.starts], self.types)

    def type_names(self, ids: np.ndarray | list[int]) -> pa.Array:
        return pa.array(self.types or [None], pa.string()).take(self.type_ids[ids])

    def find(self, keys: Any, type: str | None = None) -> np.ndarray:
        """The number of each key, or −1 for an unknown one."""
        if type is not None and type not in self.types:
            raise not_found("node type", type, self.types)
        wanted = self._as_keys(keys)
        found = np.full(len(wanted), -1, np.int64)
        for t in range(len(self.starts) - 1) if type is None else [self.types.index(type)]:
            here = pc.index_in(wanted, self.keys[self.starts[t] : self.starts[t + 1]]).fill_null(-1).to_numpy()
            if len(twice := np.flatnonzero((here >= 0) & (found >= 0))):
                both = listing([self.types[self.type_ids[found[twice[0]]]], self.types[t]])
                raise InputError(f"The key {wanted[twice[0]].as_py()!r} names nodes of types {both}. Give its type.")
            found = np.where(here >= 0, here + self.starts[t], found)
        return found

    def numbers_of(self, others: "Nodes") -> np.ndarray:
        """The number here of each of those nodes, or −1. Where only one side has types, a node is known by its key."""
        found = np.full(len(others), -1)
        for t, type in enumerate(others.types or [None]):
            span = slice(others.starts[t], others.starts[t + 1])
            for own in [name for name in self.types if type in (name, None)] if self.types else [None]:
                found[span] = np.maximum(found[span], self.find(others.keys[span], own))
        return found

    def _as_keys(self, keys: Any) -> pa.Array:
        wanted = key_array(keys)
        if wanted.type != self.keys.type and pa.types.is_integer(self.keys.type):
            whole = pc.match_substring_regex(wanted, r"^-?\d{1,19}$")
            wanted = pc.if_else(whole, wanted, None).cast(pa.decimal128(19))
            wanted = pc.if_else(
                pc.and_(pc.greater_equal(wanted, -(2**63)), pc.less_equal(wanted, 2**63 - 1)), wanted, None
            )
        return wanted.cast(self.keys.type)


def key_array(keys: Any) -> pa.Array:
    """Any sequence of keys as int64 or text. NaN, and what pandas has in its place, is NULL."""
    if isinstance(keys, str) or not isinstance(keys, Iterable):
        raise InputError(f"Expected a sequence of keys, such as [{keys!r}].")
    if not isinstance(keys, pa.Array | pa.ChunkedArray):
        if hasattr(keys, "__array__") and (array := np.asarray(keys)).dtype.kind in "iuf":
            keys = pa.array(array)
        else:
            keys = list(keys)
            if not all(type(key) is int and -(2**63) <= key < 2**63 for key in keys):
                keys = [None if _is_missing(key) else str(key) for key in keys]
            keys = pa.array(keys)
    if isinstance(keys, pa.ChunkedArray):
        keys = keys.combine_chunks()
    if pa.types.is_floating(keys.type):
        keys = pc.if_else(pc.is_nan(keys), None, keys)
    small = pa.types.is_integer(keys.type) and keys.type != pa.uint64()
    return keys.cast(pa.int64() if small else pa.large_string())


def _is_missing(key: Any) -> bool:
    return key is None or (not isinstance(key, str) and str(key).lower() in ("nan", "nat", "<na>"))


def _nulls(keys: Any) -> int:
    """How many keys are None or Arrow's null, which say on purpose that an end is missing."""
    if isinstance(keys, pa.Array | pa.ChunkedArray):
        return int(keys.null_count)
    return sum(key is None for key in keys)


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Distinct edges without loops. An undirected graph holds each edge in both directions.

    `ignored` counts the rows that reading left out, and `source` is how to read the graph again. `seen` has the names and
    ids of the versions that were published when it was read, and the ids of those made from it since.
    """

    nodes: Nodes
    indptr: np.ndarray  # int64
    indices: np.ndarray  # int32, ascending within a node
    directed: bool = True
    ignored: dict[str, int] = field(default_factory=dict)
    source: dict[str, Any] = field(default_factory=dict)
    seen: set[str] | None = None
    loops: np.ndarray = field(
        default_factory=lambda: np.empty(0, np.int64)
    )  # the nodes that have an edge to themselves

    @staticmethod
    def from_edges(src: Any, dst: Any, *, directed: bool = True) -> "Graph":
        """A graph from two equally long sequences of keys."""
        from gdbembed.graph.builder import build_graph

        ends = [key_array(src), key_array(dst)]
        if len(ends[0]) != len(ends[1]):
            raise InputError(f"src has {len(ends[0])} keys and dst has {len(ends[1])}.")
        for name, given, end in zip(("src", "dst"), (src, dst), ends):
            if end.null_count and (count := end.null_count - _nulls(given)):
                raise InputError(f"{name} has NaN in place of {count:,} of its keys. Leave those edges out.")
        if ends[0].type != ends[1].type:
            ends = [end.cast(pa.large_string()) for end in ends]
        return build_graph([pa.record_batch(ends, ["src", "dst"])], directed=directed)

    @staticmethod
    def from_pyg(data: "Data", *, directed: bool = True) -> "Graph":
        """A graph from PyG's `Data`. The keys are PyG's node numbers, unless `to_pyg` left the real ones there."""
        from gdbembed.graph.builder import link

        count = data.num_nodes
        src, dst = data.edge_index.cpu().numpy()
        if len(src) and not 0 <= min(src.min(), dst.min()) <= max(src.max(), dst.max()) < count:
            raise InputError(f"edge_index names a node outside 0 to {count - 1}.")
        nodes = getattr(data, "gdbembed_nodes", None)
        if nodes is None or len(nodes) != count:
            nodes = Nodes(pa.array(np.arange(count)), np.array([0, count]))
        return link(nodes, src, dst, directed and getattr(data, "gdbembed_directed", True))

    def to_pyg(self) -> "Data":
        """PyG's `Data`, with `edge_index`, and `node_type` for a typed graph. Node i has the key `keys[i]`."""
        import torch
        from torch_geometric.data import Data

        data = Data(edge_index=torch.from_numpy(np.stack([self.sources, self.indices], dtype=np.int64)))
        data.num_nodes, data.gdbembed_nodes, data.gdbembed_directed = self.num_nodes, self.nodes, self.directed
        if self.nodes.types:
            data.node_type = torch.from_numpy(self.nodes.type_ids.astype(np.int64))
        return data

    def __repr__(self) -> str:
        return f"Graph({self.num_nodes:,} nodes, {self.num_edges:,} {'' if self.directed else 'un'}directed edges)"

    @property
    def keys(self) -> pa.Array:
        return self.nodes.keys

    @property
    def num_nodes(self) -> int:
        return len(self.nodes)

    @property
    def num_edges(self) -> int:
        return len(self.indices) // (1 if self.directed else 2)

    @property
    def sources(self) -> np.ndarray:
        """The source of each entry of `indices`."""
        return np.repeat(np.arange(self.num_nodes, dtype=np.int32), self.out_degree)

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The sources and targets of the edges, in order, a bounded number at a time."""
        for span in spill.spans(len(self.indices)):
            first, end = np.searchsorted(self.indptr, [span.start, span.stop - 1], side="right")
            counts = np.diff(self.indptr[first - 1 : end + 1].clip(span.start, span.stop))
            yield np.repeat(np.arange(first - 1, end, dtype=np.int32), counts), self.indices[span]

    @property
    def mapped(self) -> bool:
        """Whether the edges lie in a file. Then so does every array as long as they are that is made from them."""
        return spill.is_mapped(self.indices)

    def spill(self) -> None:
        """Move the edges to a file, which changes nothing else."""
        if not self.mapped:
            object.__setattr__(self, "indices", spill.copy(self.indices, mapped=True))

    @property
    def out_degree(self) -> np.ndarray:
        return np.diff(self.indptr)

    @cached_property
    def in_degree(self) -> np.ndarray:
        degree = np.zeros(self.num_nodes, np.int64)
        for span in spill.spans(len(self.indices)):
            np.add.at(degree, self.indices[span], 1)
        return degree

    @cached_property
    def has_edges(self) -> np.ndarray:
        return self.out_degree + self.in_degree > 0

    @cached_property
    def joined(self) -> np.ndarray:
        """Whether some edge runs from type s to type t, at [s, t]."""
        starts, type_ids = self.nodes.starts, self.nodes.type_ids
        if len(starts) == 2:
            return np.array([[len(self.indices) > 0]])
        joined = np.zeros((len(starts) - 1,) * 2, bool)
        for src, dst in self.blocks():
            joined[type_ids[src], type_ids[dst]] = True
        return joined

    @property
    def num_pairs(self) -> int:
        """Ordered pairs of distinct nodes whose types some edge joins."""
        sizes = np.diff(self.nodes.starts)
        return int(sizes @ self.joined @ sizes - sizes @ self.joined.diagonal())

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the keys, types and edges. Nodes without an edge, and the order of rows, leave it alone."""
        graph = self.compact()
        digest = hashlib.sha256(repr((graph.nodes.types, graph.nodes.starts.tolist(), graph.directed)).encode())
        for form in (_lengths, _text):
            for span in spill.spans(graph.num_nodes):
                digest.update(form(graph.keys[span].cast(pa.large_string())))
        for part in (graph.indptr, graph.indices):
            digest.update(part.data)
        return digest.hexdigest()[:32]

    def neighbours(self, node: int) -> np.ndarray:
        return self.indices[self.indptr[node] : self.indptr[node + 1]]

    def adjacency(self, dtype: Any = bool) -> "csr_array":
        from scipy.sparse import csr_array

        indptr = self.indptr.astype(np.int32)  # SciPy would otherwise widen, and so copy, the indices
        ones = spill.copy(np.broadcast_to(dtype(1), len(self.indices)), self.mapped)
        return csr_array((ones, self.indices, indptr), (self.num_nodes,) * 2)

    def _with(self, rows: csr.Rows, **changes: Any) -> "Graph":
        """Other edges between the same nodes, which are then no longer the database's graph."""
        return replace(self, indptr=rows[0], indices=rows[1], source={}, **changes)

    def reversed(self) -> "Graph":
        if not self.directed:
            return self
        turned = (csr.pack(dst, src) for src, dst in self.blocks())
        return self._with(csr.from_any(self.num_nodes, turned, len(self.indices), self.mapped))

    def undirected(self) -> "Graph":
        if not self.directed:
            return self
        both = (csr.pack(*ends) for src, dst in self.blocks() for ends in ((src, dst), (dst, src)))
        return self._with(csr.from_any(self.num_nodes, both, 2 * len(self.indices), self.mapped), directed=False)

    def without(self, src: np.ndarray, dst: np.ndarray) -> "Graph":
        """The graph less these edges; less their twins too, if it is undirected."""
        gone = np.sort(np.append(csr.pack(src, dst), csr.pack(*((src, dst) if self.directed else (dst, src)))))

        def kept(edges: np.ndarray) -> np.ndarray:
            here = gone[np.searchsorted(gone, edges[0]) : np.searchsorted(gone, edges[-1], side="right")]
            at = np.searchsorted(edges, here)
            return np.delete(edges, at[edges[at] == here])

        blocks = (kept(csr.pack(*ends)) for ends in self.blocks())
        return self._with(csr.from_sorted(self.num_nodes, blocks, len(self.indices), self.mapped))

    def joining(self, joined: np.ndarray) -> "Graph":
        """The same graph, with pairs possible between these types and not only those that its edges join."""
        graph = replace(self)
        graph.__dict__["joined"] = joined
        return graph

    def joining_all(self) -> "Graph":
        return self.joining(np.ones_like(self.joined))

    def compact(self) -> "Graph":
        """The graph less its nodes that have no edge."""
        keep = self.has_edges
        if keep.all():
            return self
        number, indices = (np.cumsum(keep) - 1).astype(np.int32), spill.zeros(len(self.indices), np.int32, self.mapped)
        for span in spill.spans(len(indices)):
            indices[span] = number[self.indices[span]]
        indptr = np.append(self.indptr[:-1][keep], self.indptr[-1])
        loops = number[self.loops[keep[self.loops]]]
        return replace(self, nodes=self.nodes.take(keep), indptr=indptr, indices=indices, loops=loops)


def _lengths(keys: pa.Array) -> Any:
    return pc.binary_length(keys).to_numpy()


def _text(keys: pa.Array) -> Any:
    return pc.binary_join(pa.LargeListArray.from_arrays([0, len(keys)], keys), pa.scalar("", keys.type))[0].as_buffer()
