"""The largest few of many values."""

import numpy as np
from scipy.sparse import csr_array

from gdbembed.runtime.jit import compiled


@compiled
def largest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the largest values, largest first. Of ties, the first."""
    places = np.empty(min(count, len(values)), np.int64)
    kept = np.full(len(places) + 1, -np.inf, np.float32)
    size = 0
    for place, value in enumerate(values):
        if size < len(places) or value > kept[size - 1]:  # which is soon rare
            size = min(size + 1, len(places))
            at = size - 1
            while at and kept[at - 1] < value:
                kept[at], places[at] = kept[at - 1], places[at - 1]
                at -= 1
            kept[at], places[at] = value, place
    return places


def best_of_rows(matrix: csr_array, count: int) -> csr_array:
    """Each row's largest values above zero, in that order."""
    starts, places = _largest_of_each(matrix.indptr.astype(np.int64), matrix.data.astype(np.float32, copy=False), count)
    return csr_array((matrix.data[places], matrix.indices[places], starts), matrix.shape)


@compiled
def _largest_of_each(starts: np.ndarray, values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    kept, places = np.zeros_like(starts), np.empty(len(values), np.int64)
    for row in range(len(starts) - 1):
        size = kept[row]
        for at in largest(values[starts[row] : starts[row + 1]], count):
            places[size] = starts[row] + at
            size += values[places[size]] > 0
        kept[row + 1] = size
    return kept, places[: kept[-1]]
