"""Targets that go with those which a source has: item-based nearest neighbours, and rules of the form "has i, so has j"."""

from typing import NamedTuple

import numpy as np

from gdbembed.runtime.jit import compiled, cores, parallel
from gdbembed.runtime.largest import largest
from gdbembed.suggestions.scratch import (
    COSINE,
    IN,
    OUT,
    RULES,
    SUREST_RULE,
    Scratch,
    Sides,
    degree,
    fetch_edges,
    meet,
    thinned,
)

NEIGHBOURS = 8, 32  # of each target: the most, unless the table would then pass TABLE_SIZE entries
TABLE_SIZE = 2**23
SOURCES, TARGETS = 150, 100  # followed from a target, and on from each of those, to count what goes with it
OWN_TARGETS = 200  # of a source, whose neighbours are looked up
SHRINKAGE = 3  # added to a degree, so that one shared source is no perfect match
MOST_MET = OWN_TARGETS * NEIGHBOURS[1]


class Neighbours(NamedTuple):
    nodes: np.ndarray  # a row for each target, padded with −1
    shared: np.ndarray  # about how many sources link to both


def neighbours(sides: Sides, threads: int | None) -> Neighbours:
    count = sides.indptr.shape[1] - 1
    shape = count, int(np.clip(TABLE_SIZE // count, *NEIGHBOURS))
    table = Neighbours(np.full(shape, -1, np.int32), np.zeros(shape, np.float32))
    parts = threads or cores()
    parallel(lambda part: _fill(sides, part, parts, table), range(parts), threads)
    return table


@compiled
def _fill(sides: Sides, part: int, parts: int, table: Neighbours) -> None:
    indptr, indices = sides.indptr, sides.indices
    shared = np.zeros(len(table.nodes), np.float32)
    met = np.empty(SOURCES * TARGETS + 1, np.int32)
    for target in range(part, len(table.nodes), parts):
        size = 0
        first, end, step = thinned(indptr, IN, target, SOURCES, target)
        for source in indices[IN, first:end:step]:
            fetch_edges(indptr, indices, OUT, source)
        for source in indices[IN, first:end:step]:
            begin, stop, skip = thinned(indptr, OUT, source, TARGETS, target)
            for at in range(begin, stop, skip):
                met[size] = other = indices[OUT, at]
                size += shared[other] == 0
                shared[other] += step
        cosine = np.zeros(size, np.float32)
        for i in range(size):
            if met[i] != target:  # half a sighting is taken off, since a single one is mostly chance
                cosine[i] = (shared[met[i]] - step / 2) / np.sqrt(SHRINKAGE + degree(indptr, IN, met[i]))
        for column, i in enumerate(largest(cosine, table.nodes.shape[1])):
            if cosine[i] > 0:
                most = min(degree(indptr, IN, met[i]), degree(indptr, IN, target))
                table.nodes[target, column] = met[i]
                table.shared[target, column] = min(shared[met[i]], most)
        for i in range(size):
            shared[met[i]] = 0


@compiled
def look_up(sides: Sides, table: Neighbours, source: int, work: Scratch, size: int) -> int:
    indptr = sides.indptr
    place, nodes, scores = work
    first, end, step = thinned(indptr, OUT, source, OWN_TARGETS, source)
    for target in sides.indices[OUT, first:end:step]:
        sources = np.float32(degree(indptr, IN, target))
        for column in range(table.nodes.shape[1]):
            other, shared = table.nodes[target, column], table.shared[target, column]
            if other < 0:
                break
            size, row = meet(place, nodes, size, other)
            sizes = np.float32((sources + SHRINKAGE) * (degree(indptr, IN, other) + SHRINKAGE))
            confidence = shared / (sources + np.float32(1))
            scores[row, COSINE] += shared / np.sqrt(sizes)
            scores[row, SUREST_RULE] = max(scores[row, SUREST_RULE], confidence)
            scores[row, RULES] += confidence * confidence
    return size
