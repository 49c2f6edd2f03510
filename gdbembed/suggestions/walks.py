"""What short walks say about the nodes near a source, at a bounded cost for each source."""

from typing import NamedTuple

import numpy as np

from gdbembed.runtime.jit import compiled
from gdbembed.runtime.largest import largest
from gdbembed.suggestions.scratch import (
    ALIKE,
    AROUND,
    COUNT,
    EITHER,
    IN,
    OUT,
    REVERSE,
    SHARED_TARGETS,
    SHARP,
    WALK,
    Scratch,
    Sides,
    degree,
    fetch_edges,
    meet,
    thinned,
)

# These bound the cost of a source, so that suggestions take time linear in the nodes. Longer lists are thinned evenly.
FIRST_STEPS = 100  # neighbours followed in each direction
SECOND_STEPS = 1500  # for each of the four kinds of two-step path
MOST_FROM_ONE = 400  # second steps from one middle node, so that a hub leaves some for the others
SIMILAR, FROM_SIMILAR = 60, 100  # nodes like the source, and the steps taken from each
MOST_REVERSE = 1000
MOST_MET = MOST_REVERSE + 4 * (SECOND_STEPS + FIRST_STEPS) + 2 * SIMILAR * FROM_SIMILAR
RARITY = 0.75  # a path weighs its middle node's degree to minus this power: between Adamic-Adar and a random walk


class Similar(NamedTuple):
    """Nodes like a source."""

    rows: np.ndarray  # in the scratch space
    similarity: np.ndarray  # the likest has 1


@compiled
def _two_steps(sides: Sides, source: int, first_side: int, second_side: int, work: Scratch, size: int) -> int:
    indptr, indices = sides.indptr, sides.indices
    place, nodes, scores = work
    first, end, step = thinned(indptr, first_side, source, FIRST_STEPS, source)
    for at in range(first, end, step):
        fetch_edges(indptr, indices, second_side, indices[first_side, at])
    budget = SECOND_STEPS
    for at in range(first, end, step):
        middle = indices[first_side, at]
        middles_left = (end - at - 1) // step + 1
        allowed = max(min(3 * budget // middles_left, budget, MOST_FROM_ONE), 1)  # most need far less than their share
        weight = np.float32(step / max(degree(indptr, second_side, middle), 1) ** RARITY)
        begin, stop, skip = thinned(indptr, second_side, middle, allowed, source)
        for there in range(begin, stop, skip):
            node = indices[second_side, there]
            size, row = meet(place, nodes, size, node)
            scores[row, 2 * first_side + second_side] += weight
            scores[row, COUNT] += 1
            budget -= 1
    return size


@compiled
def _likest(sides: Sides, source: int, either_way: bool, work: Scratch, size: int) -> Similar:
    """The met nodes that share the most of the source's targets, or of its neighbours either way."""
    _, nodes, scores = work
    rarity = sides.rarity[EITHER if either_way else OUT]
    similarity = np.zeros(size, np.float32)
    for i in range(size):
        shared = scores[i, 0] + scores[i, 1] + scores[i, 2] + scores[i, 3] if either_way else scores[i, SHARED_TARGETS]
        node = np.uint32(nodes[i] * (shared > 0))  # which saves a read from memory where it would not count
        similarity[i] = shared * rarity[node] * (node != source)
    rows = largest(similarity, SIMILAR)
    scaled = np.empty(len(rows), np.float32)
    count = 0
    for row in rows:
        scaled[count] = similarity[row] / similarity[rows[0]]
        count += int(similarity[row] > 0)
        for side in range(sides.distinct if either_way else 1):
            fetch_edges(sides.indptr, sides.indices, side, nodes[row])
    return Similar(rows[:count], scaled[:count])


@compiled
def _targets_of_similar(sides: Sides, source: int, similar: Similar, work: Scratch, size: int) -> int:
    indptr, indices = sides.indptr, sides.indices
    place, nodes, scores = work
    for i, similarity in zip(similar.rows, similar.similarity):
        walk = np.float32(scores[i, SHARED_TARGETS] / max(degree(indptr, OUT, nodes[i]), 1))
        sharp = np.float32(similarity**4)
        first, end, step = thinned(indptr, OUT, nodes[i], FROM_SIMILAR, source)
        for at in range(first, end, step):
            size, row = meet(place, nodes, size, indices[OUT, at])
            scores[row, WALK] += walk
            scores[row, ALIKE] += similarity
            scores[row, SHARP] += sharp
    return size


@compiled
def _neighbours_of_similar(sides: Sides, source: int, similar: Similar, work: Scratch, size: int) -> int:
    indptr, indices = sides.indptr, sides.indices
    place, nodes, scores = work
    for i, similarity in zip(similar.rows, similar.similarity):
        weight = np.float32(similarity / np.sqrt(degree(indptr, OUT, nodes[i]) + degree(indptr, IN, nodes[i])))
        for side in range(sides.distinct):
            first, end, step = thinned(indptr, side, nodes[i], FROM_SIMILAR // 2, source)
            for at in range(first, end, step):
                size, row = meet(place, nodes, size, indices[side, at])
                scores[row, AROUND] += weight
    return size


@compiled
def walk(sides: Sides, source: int, work: Scratch, size: int) -> tuple[int, Similar, Similar]:
    """Fill the columns of walks. Return the nodes that are like the source too: by targets, and by neighbours."""
    place, nodes, scores = work
    first, end, step = thinned(sides.indptr, IN, source, MOST_REVERSE, source)
    for node in sides.indices[IN, first:end:step]:
        size, row = meet(place, nodes, size, node)
        scores[row, REVERSE] = 1
    for first_side in range(sides.distinct):
        for second_side in range(sides.distinct):
            size = _two_steps(sides, source, first_side, second_side if sides.distinct == 2 else IN, work, size)
    by_targets, by_neighbours = [_likest(sides, source, either_way, work, size) for either_way in (False, True)]
    size = _targets_of_similar(sides, source, by_targets, work, size)
    size = _neighbours_of_similar(sides, source, by_neighbours, work, size)
    return size, by_targets, by_neighbours
