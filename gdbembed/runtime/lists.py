"""NumPy arrays as Arrow columns with a list for each node, and back."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gdbembed.runtime import spill


def pack(starts: np.ndarray, items: np.ndarray) -> pa.Array:
    return pa.LargeListArray.from_arrays(starts, items)


def lengths(lists: pa.Array) -> np.ndarray:
    return np.asarray(pc.list_value_length(lists))


def unpack(lists: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Where each list begins, and their items end to end."""
    return np.append(0, np.cumsum(lengths(lists), dtype=np.int64)), np.array(lists.flatten())


def pack_rows(matrix: np.ndarray, dtype: Any, mapped: bool = False) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(spill.copy(matrix, mapped, dtype).ravel(), matrix.shape[1])


def unpack_rows(lists: pa.Array) -> np.ndarray:
    return np.array(lists.flatten()).reshape(len(lists), -1)


def pack_pairs(nodes: int, pairs: np.ndarray) -> pa.Array:
    """Each source's targets, in the order given."""
    starts = np.append(0, np.cumsum(np.bincount(pairs[0], minlength=nodes)))
    return pack(starts, pairs[1, np.argsort(pairs[0], kind="stable")].astype(np.int32))


def unpack_pairs(lists: pa.Array) -> np.ndarray:
    starts, targets = unpack(lists)
    return np.stack([np.repeat(np.arange(len(lists)), np.diff(starts)), targets])


def places_in(lists: pa.Array, pairs: np.ndarray) -> np.ndarray:
    """Each target's place in its source's list, from 1; infinite if it is not there."""
    own = zip(lists.take(pairs[0]).to_pylist(), pairs[1].tolist())
    return np.array([listed.index(dst) + 1 if dst in listed else np.inf for listed, dst in own], float)
