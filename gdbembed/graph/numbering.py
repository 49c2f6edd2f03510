"""From Arrow batches of keys to node numbers, with no Python object per edge."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gdbembed.graph.edge_table import ATTRIBUTES, Block
from gdbembed.graph.nodes import Nodes, key_array
from gdbembed.graph.values import Values
from gdbembed.runtime import spill
from gdbembed.runtime.errors import InputError

MAX_COUNT = 2**31 - 1  # of nodes, and of edges counted once in each direction that they are stored in
MAX_TYPES = MAX_RELATIONS = 1000
BYTES_AN_END = 8  # that building a graph takes for each end of an edge
WAITING = 2**22  # values that are kept as they came, at least, before they are turned into codes


def check_size(count: int, what: str) -> None:
    if count > MAX_COUNT:
        raise InputError(f"The graph has more than {MAX_COUNT:,} {what}, which is the limit. Embed a part of it.")


def check_relations(count: int) -> None:
    if count > MAX_RELATIONS:
        raise InputError(
            f"The graph has {count:,} relations, and the limit is {MAX_RELATIONS:,}. Choose some with --rel, or give --merge-relations."
        )


def used_relations(names: Sequence[str], columns: Iterable[np.ndarray]) -> tuple[tuple[str, ...], np.ndarray]:
    """The names whose numbers are in these columns, and each old number's new one."""
    is_used = np.zeros(len(names), bool)
    for column in columns:
        is_used[column] = True
    return tuple(compress(names, is_used)), np.cumsum(is_used, dtype=np.int16) - 1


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
        self.distinct = parts[0].dictionary
        self.waiting = []
        ends = np.cumsum([len(part) for part in parts])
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
        ranks = dict(enumerate(self.codes))
        self.codes = []
        for codes in ranks.values():
            codes[:] = rank[codes]
        return self.distinct.take(order), ranks


class _Column(NamedTuple):
    """A column of nodes, as the numbers that `Numbering` gave its keys and, if it has them, its types."""

    keys: int
    types: int | None


class NumberedEdges:
    """Numbers the nodes by type and sorted key, so that the order of the rows does not matter.

    Edge batches have `src` and `dst`, and may have `src_type` and `dst_type`, and `rel`, `time` and `weight`. Node
    batches have `key`, and may have `type`. Where nodes are given, an edge to any other is left out; where only they have
    types, keys must be distinct.
    """

    def __init__(
        self, edges: Iterable[pa.RecordBatch], nodes: Iterable[pa.RecordBatch] | None, directed: bool, values: Values
    ) -> None:
        keys, types = Numbering(), Numbering()

        def collect(batch: pa.RecordBatch, key: str, type: str) -> _Column:
            has_types = type in batch.schema.names
            return _Column(keys.add(batch[key]), types.add(batch[type].cast(pa.string())) if has_types else None)

        listed = [collect(batch, "key", "type") for batch in filter(len, nodes or ())]
        self.rows = 0
        self._batches: list[tuple[_Column, _Column]] = []
        self._attributes = _Attributes(values)
        for batch in filter(len, edges):
            self.rows += len(batch)
            check_size(self.rows * (1 if directed else 2), "edges")
            self._batches.append((collect(batch, "src", "src_type"), collect(batch, "dst", "dst_type")))
            self._attributes.add(batch, mapped=crowded(2 * self.rows))
        self._keys, self._key_ranks = keys.finish()
        self._types, self._type_ranks = types.finish()
        self.relations = self._attributes.finish()
        self.attribute_names = self._attributes.names
        if len(self._types) > MAX_TYPES:
            raise InputError(
                f"The graph has {len(self._types):,} node types, and the limit is {MAX_TYPES:,}. Check the label."
            )
        self._key_count = max(len(self._keys), 1)
        self._type_count = max(len(self._types), 1)

        present = self._ids_on_edges() if nodes is None else self._ids_in(listed)
        check_size(len(present), "nodes")
        self._number_of = self._numbers_by_id(present)
        starts = np.searchsorted(present, np.arange(self._type_count + 1) * self._key_count)
        self.nodes = Nodes(self._keys.take(present % self._key_count), starts, tuple(self._types.to_pylist()))
        if self.relations:
            self.relations = self._attributes.keep_relations(self.relations, map(self._are_kept, self._batches))
        self.ignored = {"null_ends": 0, "unknown_ends": 0}  # complete once `blocks` has run
        spill.give_back()

    def _ids(self, column: _Column) -> np.ndarray:
        """One integer for each (type, key), which sorts as those do; −1 for a NULL key."""
        keys = self._key_ranks[column.keys]
        if column.types is None:
            return keys
        types = self._type_ranks[column.types]
        if (untyped := (types < 0) & (keys >= 0)).any():
            raise InputError(f"The node {self._keys[keys[untyped][0]].as_py()!r} has a NULL type. Give it one.")
        return np.where(keys < 0, -1, types.astype(np.int64) * self._key_count + keys)

    def _ids_on_edges(self) -> np.ndarray:
        seen = np.zeros(self._key_count * self._type_count, bool)
        for src, dst in self._batches:
            edges = _with_both_ends({"src": self._ids(src), "dst": self._ids(dst)})
            seen[edges["src"]] = seen[edges["dst"]] = True
        return np.flatnonzero(seen)

    def _ids_in(self, listed: list[_Column]) -> np.ndarray:
        ids = np.sort(np.concatenate([[-1], *map(self._ids, listed)]))
        return ids[1:][np.diff(ids) > 0]

    def _numbers_by_id(self, present: np.ndarray) -> np.ndarray:
        """The node number for each id that an edge's end can have, or −1."""
        edges_have_types = any(src.types is not None for src, _ in self._batches)
        ids = present if edges_have_types else present % self._key_count
        if len(self._types) and not edges_have_types and (copies := np.bincount(ids, minlength=1)).max() > 1:
            raise InputError(
                f"The key {self._keys[int(copies.argmax())].as_py()!r} belongs to nodes of several types, so an edge "
                "cannot tell them apart. Say which types the edges join, with --src-type and --dst-type."
            )
        numbers = np.full(self._key_count * (self._type_count if edges_have_types else 1), -1, np.int32)
        numbers[ids] = np.arange(len(present))
        return numbers

    def _are_kept(self, batch: tuple[_Column, _Column]) -> np.ndarray:
        ids = np.stack([self._ids(end) for end in batch])
        return ((ids >= 0) & (self._number_of[ids] >= 0)).all(axis=0)

    def blocks(self) -> Iterator[Block]:
        """Each batch with its ends as node numbers. It runs once, and frees the batches as it goes."""
        for src, dst in self._batches:
            given = {"src": self._ids(src), "dst": self._ids(dst)} | self._attributes.pop()
            del self._key_ranks[src.keys], self._key_ranks[dst.keys]
            whole = _with_both_ends(given)
            known = _with_both_ends(whole | {end: self._number_of[whole[end]] for end in ("src", "dst")})
            self.ignored["null_ends"] += len(given["src"]) - len(whole["src"])
            self.ignored["unknown_ends"] += len(whole["src"]) - len(known["src"])
            yield known


def _with_both_ends(block: Block) -> Block:
    keep = (block["src"] >= 0) & (block["dst"] >= 0)
    return block if keep.all() else {name: column[keep] for name, column in block.items()}


class _Attributes:
    """The relation, time and weight of each batch's rows, where the batches have those."""

    def __init__(self, values: Values) -> None:
        self.names: list[str] = []
        self._values = values
        self._relations = Numbering()
        self._batches: deque[Block] = deque()

    def add(self, batch: pa.RecordBatch, mapped: bool) -> None:
        self.names = [name for name in ATTRIBUTES if name in batch.schema.names]
        if "rel" in self.names:
            if batch["rel"].null_count:
                raise InputError("Some edges have NULL as their rel. Name a relation for each.")
            self._relations.add(batch["rel"].cast(pa.string()))
        numeric = [name for name in self.names if name != "rel"]
        self._batches.append({name: spill.copy(self._values.read(name, batch[name]), mapped) for name in numeric})

    def finish(self) -> tuple[str, ...]:
        """Number the relations in the order of their names, and return those."""
        names, ranks = self._relations.finish()
        check_relations(len(names))
        for block, relations in zip(self._batches, ranks.values()):
            block["rel"] = relations
        return tuple(names.to_pylist())

    def keep_relations(self, names: tuple[str, ...], are_kept: Iterable[np.ndarray]) -> tuple[str, ...]:
        """Number only the relations that have an edge, given which rows of each batch are edges. Return their names."""
        used, numbers = used_relations(names, (block["rel"][kept] for block, kept in zip(self._batches, are_kept)))
        for block in self._batches:
            block["rel"][:] = numbers[block["rel"]]
        return used

    def pop(self) -> Block:
        return self._batches.popleft()
