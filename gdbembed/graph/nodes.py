"""The nodes of a graph: their keys, types and numbers."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gdbembed.runtime.errors import InputError, listing, not_found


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

    @property
    def sizes(self) -> np.ndarray:
        """How many nodes each type has."""
        return np.diff(self.starts)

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

    def places_in(self, rows: pa.Table) -> pa.Array:
        """Each node's row in a table with `key` and, where there are types, `type`; or NULL."""
        places = np.full(len(self) + 1, -1)
        for type in self.types or [None]:
            own = np.flatnonzero(pc.equal(rows["type"], type).fill_null(False)) if self.types else np.arange(len(rows))
            places[self.find(rows["key"].take(own), type)] = own
        return pa.array(places[:-1], mask=places[:-1] < 0)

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


def key_columns(src: Any, dst: Any) -> dict[str, pa.Array]:
    """Two sequences of keys, checked and of one type."""
    columns = {"src": key_array(src), "dst": key_array(dst)}
    for (name, column), given in zip(columns.items(), (src, dst)):
        if column.null_count and (count := column.null_count - _nulls(given)):
            raise InputError(f"{name} has NaN in place of {count:,} of its keys. Leave those edges out.")
    if columns["src"].type != columns["dst"].type:
        return {name: column.cast(pa.large_string()) for name, column in columns.items()}
    return columns
