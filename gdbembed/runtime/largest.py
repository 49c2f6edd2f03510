"""The largest few of many values."""

import numpy as np
from scipy.sparse import csr_array

from gdbembed.runtime.jit import compiled

ROOM = 3  # times the count. Sorting is quadratic, so no more values than that are sorted at once


@compiled
def largest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the largest of some float32 values, largest first. Of ties, the first. NaN counts as −∞.

    A heap would mispredict a branch for each value that it takes. This sets a floor, and sorts the few values above it.
    """
    count = min(count, len(values))
    if not count:
        return np.empty(0, np.int64)
    floor = _floor(values, count)
    room = ROOM * count + 1
    places, kept = np.empty(room, np.int64), np.empty(room, np.float32)
    size = ties = 0
    for place in range(len(values)):
        value = np.fmax(values[place], np.float32(-np.inf))
        places[size], kept[size] = place, value
        ties += value == floor
        size += (value > floor) | ((value == floor) & (ties <= count))
        if size == room:  # the floor was too low, as it is where values repeat with its stride
            _sort_front(places, kept, size, count)
            floor, size, ties = kept[count - 1], count, count
    _sort_front(places, kept, size, count)
    return places[:count]


@compiled
def _sort_front(places: np.ndarray, values: np.ndarray, size: int, count: int) -> None:
    """Bring the largest of the first `size` values to the front, in order, with their places."""
    best_places, best = np.empty(count, np.int64), np.empty(count, np.float32)
    for i in range(size):
        rank = _rank(values, size, i)
        if rank < count:
            best_places[rank], best[rank] = places[i], values[i]
    for rank in range(count):
        places[rank], values[rank] = best_places[rank], best[rank]


@compiled
def _floor(values: np.ndarray, count: int) -> np.float32:
    """A value that at least `count` reach, and seldom half as many more. It is among the maxima of twice as many groups."""
    groups = 2 * count + 1
    maxima = np.full(groups, -np.inf, np.float32)
    for first in range(0, len(values), groups):
        some = values[first : first + groups]
        for i in range(len(some)):
            maxima[i] = np.fmax(maxima[i], some[i])
    for i in range(groups):
        if _rank(maxima, groups, i) == count - 1:
            return maxima[i]
    return np.float32(np.inf)


@compiled
def _rank(values: np.ndarray, size: int, place: int) -> int:
    """From 0, among the first so many."""
    own, ahead = values[place], np.int32(0)
    for i in range(size):
        ahead = np.int32(ahead + ((values[i] > own) | ((values[i] == own) & (np.int32(i) < np.int32(place)))))
    return int(ahead)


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
