"""Each source's short list of absent targets, with what walks and linear models say about them."""

from typing import NamedTuple

import numpy as np

from gdbembed.runtime.jit import compiled, vectorised
from gdbembed.runtime.largest import largest
from gdbembed.runtime.spill import aligned
from gdbembed.suggestions import ease, item_knn, ridge, walks
from gdbembed.suggestions.scratch import COLUMNS, EASE, OUT, Scratch, Sides, meet

# The columns' weights in a first, rough order. Paths that end along an edge, and so at a likely target, count more.
MERIT = np.array([0.7, 0.3, 0.7, 0.3, 0.3, 1, 1, 1, 0.5, 0, 1.5, 0.5, 1, 0.5, 0.5, 2], np.float32)
TREND_MERIT = 5.0  # of the candidate that is most popular of late
OWN_TARGETS, REPEAT_MERIT = 100, 12.0  # candidates that would be repeats, and the merit of the strongest
RULED_OUT = -1  # in place of a merit
FROM_EASE = 40  # candidates
EASE_AROUND, ROUGH = COLUMNS, COLUMNS + 1  # after the columns of the scratch space: EASE either way, and the merit
SCORES = COLUMNS + 2
BAND = 16  # rows, which fill the widest unrolled loop four times


class Search(NamedTuple):
    """All that is known about the graph."""

    sides: Sides
    neighbours: item_knn.Neighbours
    ease: ease.Ease
    ease_around: ease.Ease  # the same as `ease`, where no node has edges both in and out
    popular: np.ndarray  # a row for each type of source
    trend: np.ndarray  # how popular each node has been of late; empty unless the guesses are of what comes next
    again: np.ndarray  # the strength of each edge at OUT; empty unless those may be suggested too
    type_of: np.ndarray
    rates: np.ndarray  # how densely type s links to type t, at [s, t], as a share of its densest
    merit: np.ndarray  # MERIT, with this graph's weight for the reverse edge


def scratch(search: Search) -> Scratch:
    nodes = len(search.type_of)
    most = search.popular.shape[1] + FROM_EASE + walks.MOST_MET + 2 * ridge.MOST_MET + item_knn.MOST_MET + OWN_TARGETS
    room = min(nodes, most) + 1
    return Scratch(np.full(nodes, -1, np.int32), np.empty(room, np.uint32), aligned(room, COLUMNS))


@compiled
def _explore(search: Search, source: int, work: Scratch) -> int:
    sides = search.sides
    place, nodes, scores = work
    size = 0
    for node in search.popular[search.type_of[source]]:
        size, _ = meet(place, nodes, size, node)

    first, end = sides.indptr[OUT, source], sides.indptr[OUT, source + 1]
    for i in largest(search.again[first:end], OWN_TARGETS):
        size, _ = meet(place, nodes, size, sides.indices[OUT, first + i])

    of_hubs = ease.scores(sides, search.ease, source)
    of_absent_hubs = of_hubs.copy()
    for target in sides.indices[OUT, first:end]:
        of_absent_hubs[search.ease.place[target]] = 0
    for i in largest(of_absent_hubs, FROM_EASE):
        if of_absent_hubs[i] > 0:
            size, _ = meet(place, nodes, size, search.ease.hubs[i])

    size, by_targets, by_neighbours = walks.walk(sides, source, work, size)
    for either_way in (False, True):
        size = ridge.regress(sides, source, by_neighbours if either_way else by_targets, either_way, work, size)
    size = item_knn.look_up(sides, search.neighbours, source, work, size)
    for i, hub in enumerate(search.ease.hubs):
        if place[hub] >= 0:
            scores[place[hub], EASE] = of_hubs[i]
    return size


@compiled
def _best_of_columns(scores: np.ndarray, size: int) -> np.ndarray:
    """Of the first so many rows, and above zero. One row is too short for SIMD, so this takes a band at a time."""
    values = scores.ravel()[: size * COLUMNS]
    best = np.full(BAND * COLUMNS, 1e-9, np.float32)
    for first in range(0, len(values), len(best)):
        band = values[first : first + len(best)]
        for i in range(len(band)):
            best[i] = np.fmax(best[i], band[i])
    for i in range(COLUMNS, len(best)):
        best[i % COLUMNS] = np.fmax(best[i % COLUMNS], best[i])
    return best[:COLUMNS]


@vectorised
def _merits(search: Search, source: int, work: Scratch, size: int) -> np.ndarray:
    """For each met node, a blend of its columns, each scaled by its best; or RULED_OUT if it cannot be suggested.

    The scores of such a node become zero.
    """
    indptr, indices = search.sides.indptr, search.sides.indices
    place, nodes, scores = work
    merit = np.empty(size, np.float32)
    rates = search.rates[search.type_of[source]]
    for row in range(size):
        rate = rates[search.type_of[nodes[row]] if len(rates) > 1 else 0]
        merit[row] = rate if rate > 0 and nodes[row] != source else RULED_OUT
    first, end = indptr[OUT, source], indptr[OUT, source + 1]
    again = search.again[first:end]
    for target in indices[OUT, first:end]:
        if place[target] >= 0 and not len(again):
            merit[place[target]] = RULED_OUT

    best_trend = np.float32(1e-9)
    for row in range(size):
        if merit[row] == RULED_OUT:
            for column in range(COLUMNS):
                scores[row, column] = 0
        elif len(search.trend):
            best_trend = max(best_trend, search.trend[nodes[row]])
    weights = search.merit / _best_of_columns(scores, size)
    for row in range(size):
        if merit[row] != RULED_OUT:
            blend = np.float32(TREND_MERIT * search.trend[nodes[row]] / best_trend if len(search.trend) else 0)
            for column in range(COLUMNS):
                blend += weights[column] * scores[row, column]
            merit[row] *= max(blend, np.float32(0)) + np.float32(1e-3)  # so the rate orders those with no evidence
    strongest = np.float32(0)
    for strength in again:
        strongest = max(strongest, strength)
    for target, strength in zip(indices[OUT, first:end], again):
        if place[target] >= 0:
            merit[place[target]] += REPEAT_MERIT * np.sqrt(strength / (strongest + 1e-30))
    return merit


@compiled
def short_lists(search: Search, sources: np.ndarray, count: int, work: Scratch) -> tuple[np.ndarray, np.ndarray]:
    """Each source's candidates, by merit and padded with −1; and their scores, at [score, source, candidate]."""
    place, nodes, scores = work
    found = np.full((len(sources), count), -1, np.int32)
    out = np.zeros((SCORES, len(sources), count), np.float32)
    for i, source in enumerate(sources):
        size = _explore(search, source, work)
        merit = _merits(search, source, work, size)
        around = ease.scores(search.sides, search.ease_around, source)
        rows = largest(merit, count)
        for column in range(COLUMNS):
            for at, row in enumerate(rows):
                out[column, i, at] = scores[row, column]
        for at, row in enumerate(rows):
            if merit[row] != RULED_OUT:
                found[i, at] = nodes[row]
                out[EASE_AROUND, i, at] = around[search.ease_around.place[nodes[row]]]
                out[ROUGH, i, at] = merit[row]
        for node in nodes[:size]:
            place[node] = -1
        scores[:size] = 0
    return found, out
