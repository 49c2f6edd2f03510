"""What short walks say about the nodes near a source, at a bounded cost for each source."""

from typing import NamedTuple

import numpy as np

from gdbembed.runtime.jit import compiled

FIRST_STEPS = 100  # neighbours followed in each direction; more are thinned evenly, and the rest weigh more
SECOND_STEPS = 1500  # for each of the four kinds of two-step path
SIMILAR, THIRD_STEPS = 60, 3000
# The columns: 0 to 3, paths along (0) or against (1) an edge at each of two steps, in binary, weighted by the rarity of
# the middle node; the number of all those; the edges of sources that share targets with this one, as a walk, by
# similarity, and by sharp similarity; the neighbours of nodes that share neighbours with it; and the reverse edge.
COUNT, WALK, ALIKE, SHARP, AROUND, REVERSE, COLUMNS = range(4, 11)
MERIT = np.array([0.7, 0.3, 0.7, 0.3, 0.3, 1, 1, 1, 0.5, 2], np.float32)


class Sides(NamedTuple):
    """Each node's targets, at 0, and its sources, at 1."""

    indptr: np.ndarray  # (2, nodes + 1)
    indices: np.ndarray  # (2, edges)
    type_of: np.ndarray
    joined: np.ndarray


class Scratch(NamedTuple):
    place: np.ndarray  # of each node in `nodes`, or −1
    nodes: np.ndarray
    scores: np.ndarray


def scratch(nodes: int) -> Scratch:
    room = 4 * (SECOND_STEPS + FIRST_STEPS) + 3 * (THIRD_STEPS + SIMILAR) + 3000
    return Scratch(np.full(nodes, -1, np.int32), np.empty(room, np.int32), np.zeros((room, COLUMNS), np.float32))


@compiled
def largest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the largest values, in no order. Of ties, the first."""
    if len(values) <= count:
        return np.arange(len(values))
    least = np.partition(values, len(values) - count)[len(values) - count]
    above = np.flatnonzero(values > least)
    return np.concatenate((above, np.flatnonzero(values == least)[: count - len(above)]))


@compiled
def _explore(sides: Sides, source: int, extra: np.ndarray, work: Scratch) -> int:
    """Fill the scratch space for one source, beginning with `extra`, and return how many nodes are in it."""
    indptr, indices, place, nodes, scores = sides.indptr, sides.indices, work.place, work.nodes, work.scores
    size = np.zeros(1, np.int64)

    def slot(node: int) -> int:
        if place[node] < 0:
            place[node], nodes[size[0]] = size[0], node
            size[0] += 1
        return place[node]

    def degree(side: int, node: int) -> int:
        return indptr[side, node + 1] - indptr[side, node]

    def thinned(side: int, node: int, most: int) -> tuple[int, int, int]:
        step = max(-(-degree(side, node) // most), 1)
        return indptr[side, node] + source % step, indptr[side, node + 1], step

    for node in extra:
        slot(node)
    first, end, step = thinned(1, source, 1000)
    for at in range(first, end, step):
        scores[slot(indices[1, at]), REVERSE] = 1
    for one in range(2):
        first, end, step = thinned(one, source, FIRST_STEPS)
        for two in range(2):
            left = SECOND_STEPS
            for at in range(first, end, step):
                middle = indices[one, at]
                begin, stop, skip = thinned(
                    two, middle, max(min(3 * left // ((end - at - 1) // step + 1), left, 400), 1)
                )
                weight = np.float32(step / max(degree(two, middle), 1) ** 0.75)
                for there in range(begin, stop, skip):
                    i = slot(indices[two, there])
                    scores[i, 2 * one + two] += weight
                    scores[i, COUNT] += 1
                    left -= 1
    reached = size[0]
    for kind in range(2):
        likeness = np.empty(reached, np.float32)
        for i in range(reached):
            shared = scores[i, 0] + scores[i, 1] + scores[i, 2] + scores[i, 3] if kind else scores[i, 1]
            likeness[i] = shared * (nodes[i] != source) / np.sqrt(1 + degree(0, nodes[i]) + kind * degree(1, nodes[i]))
        best = likeness.max() if reached else np.float32(0)
        for i in largest(likeness, SIMILAR):
            if likeness[i] > 0:
                node, share = nodes[i], likeness[i] / best
                for side in range(1 + kind):
                    first, end, step = thinned(side, node, THIRD_STEPS // SIMILAR * (2 - kind))
                    walk = np.float32(scores[i, 1] / max(degree(0, node), 1))
                    around = np.float32(share / np.sqrt(degree(0, node) + degree(1, node)))
                    for at in range(first, end, step):
                        if size[0] < len(nodes):
                            j = slot(indices[side, at])
                            if kind:
                                scores[j, AROUND] += around
                            else:
                                scores[j, WALK] += walk
                                scores[j, ALIKE] += share
                                scores[j, SHARP] += share**4
    return size[0]


@compiled
def candidates(
    sides: Sides, sources: np.ndarray, extras: np.ndarray, count: int, work: Scratch
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each source: `count` absent targets that walks favour and those of its `extras` that are absent too, padded
    with −1; the columns of each; and its merit, a plain blend of those.
    """
    shape = len(sources), count + extras.shape[1]
    found, columns, merits = (
        np.full(shape, -1, np.int32),
        np.zeros((*shape, COLUMNS), np.float32),
        np.zeros(shape, np.float32),
    )
    for row, source in enumerate(sources):
        size = _explore(sides, source, extras[row], work)
        nodes, scores, merit, top = (
            work.nodes[:size],
            work.scores[:size],
            np.zeros(size, np.float32),
            np.full(COLUMNS, 1e-9, np.float32),
        )
        for target in sides.indices[0, sides.indptr[0, source] : sides.indptr[0, source + 1]]:
            if work.place[target] >= 0:
                merit[work.place[target]] = -1
        for i in range(size):
            if nodes[i] == source or not sides.joined[sides.type_of[source], sides.type_of[nodes[i]]]:
                merit[i] = -1
            elif merit[i] == 0:
                for column in range(COLUMNS):
                    top[column] = max(top[column], scores[i, column])
        weights = MERIT / top
        for i in range(size):
            if merit[i] == 0:
                for column in range(COLUMNS):
                    merit[i] += weights[column] * scores[i, column]
        given, at = work.place[extras[row]].max() + 1, 0
        for i in np.concatenate((np.arange(given), given + largest(merit[given:], count))):
            if merit[i] >= 0:
                found[row, at], merits[row, at] = nodes[i], merit[i]
                for column in range(COLUMNS):
                    columns[row, at, column] = scores[i, column]
                at += 1
        for node in nodes:
            work.place[node] = -1
        scores[:] = 0
    return found, columns, merits
