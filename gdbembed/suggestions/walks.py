"""What short walks say about the nodes near a source, at a bounded cost for each source."""

from typing import NamedTuple

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.runtime.jit import compiled

# These bound the cost of a source, so that suggestions take time linear in the nodes. Longer lists are thinned evenly.
FIRST_STEPS = 100  # neighbours followed in each direction
SECOND_STEPS = 1500  # for each of the four kinds of two-step path
MOST_FROM_ONE = 400  # second steps from one middle node, so that a hub leaves some for the others
SIMILAR, THIRD_STEPS = 60, 3000  # nodes like the source, and the steps taken from all of them
MOST_REVERSE = 1000
RARITY = 0.75  # a path weighs its middle node's degree to minus this power: between Adamic-Adar and a random walk

OUT, IN = 0, 1  # along an edge, or against it
# Columns 0 to 3 hold the two-step paths, at 2 × the first step's side + the second's. The others:
SHARED_TARGETS = 2 * OUT + IN
COUNT = 4  # the number of all two-step paths
WALK, ALIKE, SHARP = 5, 6, 7  # edges from sources with the same targets: as a walk, by similarity, by its 4th power
AROUND = 8  # edges, either way, of nodes with the same neighbours
REVERSE = 9  # the reverse edge
COLUMNS = 10
# The columns' weights in a first, rough order. Paths that end along an edge, and so at a likely target, count more.
MERIT = np.array([0.7, 0.3, 0.7, 0.3, 0.3, 1, 1, 1, 0.5, 2], np.float32)
RULED_OUT = -1  # in place of a merit


class Sides(NamedTuple):
    """Each node's targets, at OUT, and its sources, at IN."""

    indptr: np.ndarray  # (2, nodes + 1)
    indices: np.ndarray  # (2, edges)
    type_of: np.ndarray
    joined: np.ndarray


def sides_of(graph: Graph) -> Sides:
    back = graph.reversed()
    indptr, indices = np.stack([graph.indptr, back.indptr]), np.stack([graph.indices, back.indices])
    return Sides(indptr, indices, graph.nodes.type_ids, graph.joined)


class Scratch(NamedTuple):
    """The nodes that one source's walks have met, with a row of scores each. It is empty between sources."""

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
def _degree(indptr: np.ndarray, side: int, node: int) -> int:
    return indptr[side, node + 1] - indptr[side, node]


@compiled
def _thinned(indptr: np.ndarray, side: int, node: int, most: int, source: int) -> tuple[int, int, int]:
    """A range over at most so many of a node's edges. Each source gets other ones."""
    step = max(-(-_degree(indptr, side, node) // most), 1)
    return indptr[side, node] + source % step, indptr[side, node + 1], step


@compiled
def _meet(place: np.ndarray, nodes: np.ndarray, size: int, node: int) -> int:
    """Give a node a row if it has none. Like the functions below, return how many nodes now have one."""
    is_new = place[node] < 0
    nodes[size] = node  # with no branch, which would be mispredicted half of the time
    place[node] = size if is_new else place[node]
    return size + is_new


@compiled
def _two_steps(sides: Sides, source: int, first_side: int, second_side: int, work: Scratch, size: int) -> int:
    indptr, indices = sides.indptr, sides.indices
    place, nodes, scores = work
    first, end, step = _thinned(indptr, first_side, source, FIRST_STEPS, source)
    budget = SECOND_STEPS
    for at in range(first, end, step):
        middle = indices[first_side, at]
        middles_left = (end - at - 1) // step + 1
        allowed = max(min(3 * budget // middles_left, budget, MOST_FROM_ONE), 1)  # most need far less than their share
        weight = np.float32(step / max(_degree(indptr, second_side, middle), 1) ** RARITY)
        begin, stop, skip = _thinned(indptr, second_side, middle, allowed, source)
        for there in range(begin, stop, skip):
            node = indices[second_side, there]
            size = _meet(place, nodes, size, node)
            scores[place[node], 2 * first_side + second_side] += weight
            scores[place[node], COUNT] += 1
            budget -= 1
    return size


@compiled
def _similarities(sides: Sides, source: int, either_way: bool, work: Scratch, size: int) -> np.ndarray:
    """How much each met node shares the source's targets, or its neighbours either way. The likest has 1."""
    indptr = sides.indptr
    _, nodes, scores = work
    similarity = np.zeros(size, np.float32)
    for i in range(size):
        shared = scores[i, SHARED_TARGETS]
        degree = _degree(indptr, OUT, nodes[i])
        if either_way:
            shared = scores[i, 0] + scores[i, 1] + scores[i, 2] + scores[i, 3]
            degree += _degree(indptr, IN, nodes[i])
        if nodes[i] != source:
            similarity[i] = shared / np.sqrt(1 + degree)
    return similarity / max(similarity.max(), np.float32(1e-30))


@compiled
def _targets_of_similar(sides: Sides, source: int, similarity: np.ndarray, work: Scratch, size: int) -> int:
    indptr, indices = sides.indptr, sides.indices
    place, nodes, scores = work
    for i in largest(similarity, SIMILAR):
        if similarity[i] > 0:
            walk = np.float32(scores[i, SHARED_TARGETS] / max(_degree(indptr, OUT, nodes[i]), 1))
            first, end, step = _thinned(indptr, OUT, nodes[i], 2 * THIRD_STEPS // SIMILAR, source)
            for at in range(first, end, step):
                if size < len(nodes):
                    size = _meet(place, nodes, size, indices[OUT, at])
                    row = place[indices[OUT, at]]
                    scores[row, WALK] += walk
                    scores[row, ALIKE] += similarity[i]
                    scores[row, SHARP] += similarity[i] ** 4
    return size


@compiled
def _neighbours_of_similar(sides: Sides, source: int, similarity: np.ndarray, work: Scratch, size: int) -> int:
    indptr, indices = sides.indptr, sides.indices
    place, nodes, scores = work
    for i in largest(similarity, SIMILAR):
        if similarity[i] > 0:
            weight = np.float32(similarity[i] / np.sqrt(_degree(indptr, OUT, nodes[i]) + _degree(indptr, IN, nodes[i])))
            for side in range(2):
                first, end, step = _thinned(indptr, side, nodes[i], THIRD_STEPS // SIMILAR, source)
                for at in range(first, end, step):
                    if size < len(nodes):
                        size = _meet(place, nodes, size, indices[side, at])
                        scores[place[indices[side, at]], AROUND] += weight
    return size


@compiled
def _explore(sides: Sides, source: int, extras: np.ndarray, work: Scratch) -> int:
    """Fill the scratch space for one source, beginning with `extras`."""
    place, nodes, scores = work
    size: int = np.int64(0)  # type: ignore[assignment]  # a plain 0 would compile each helper twice
    for node in extras:
        size = _meet(place, nodes, size, node)
    first, end, step = _thinned(sides.indptr, IN, source, MOST_REVERSE, source)
    for node in sides.indices[IN, first:end:step]:
        size = _meet(place, nodes, size, node)
        scores[place[node], REVERSE] = 1
    for first_side in range(2):
        for second_side in range(2):
            size = _two_steps(sides, source, first_side, second_side, work, size)
    by_targets, by_neighbours = [_similarities(sides, source, either_way, work, size) for either_way in (False, True)]
    size = _targets_of_similar(sides, source, by_targets, work, size)
    return _neighbours_of_similar(sides, source, by_neighbours, work, size)


@compiled
def _merits(sides: Sides, source: int, work: Scratch, size: int) -> np.ndarray:
    """For each met node, a blend of its columns, each scaled by its best; or RULED_OUT if it cannot be suggested."""
    indptr, indices, type_of, joined = sides
    place, nodes, scores = work
    merit = np.zeros(size, np.float32)
    for target in indices[OUT, indptr[OUT, source] : indptr[OUT, source + 1]]:
        if place[target] >= 0:
            merit[place[target]] = RULED_OUT
    best = np.full(COLUMNS, 1e-9, np.float32)
    for i in range(size):
        if nodes[i] == source or not joined[type_of[source], type_of[nodes[i]]]:
            merit[i] = RULED_OUT
        elif merit[i] != RULED_OUT:
            for column in range(COLUMNS):
                best[column] = max(best[column], scores[i, column])
    weights = MERIT / best
    for i in range(size):
        if merit[i] != RULED_OUT:
            for column in range(COLUMNS):
                merit[i] += weights[column] * scores[i, column]
    return merit


@compiled
def candidates(
    sides: Sides, sources: np.ndarray, extras: np.ndarray, count: int, work: Scratch
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each source: `count` absent targets that walks favour and those of its `extras` that are absent too, padded
    with −1; the columns of each; and its merit.
    """
    place, nodes, scores = work
    shape = len(sources), count + extras.shape[1]
    found = np.full(shape, -1, np.int32)
    columns = np.zeros((*shape, COLUMNS), np.float32)
    merits = np.zeros(shape, np.float32)
    for row, source in enumerate(sources):
        size = _explore(sides, source, extras[row], work)
        merit = _merits(sides, source, work, size)
        given = place[extras[row]].max() + 1  # the extras were met first
        at = 0
        for i in np.concatenate((np.arange(given), given + largest(merit[given:], count))):
            if merit[i] != RULED_OUT:
                found[row, at] = nodes[i]
                merits[row, at] = merit[i]
                for column in range(COLUMNS):
                    columns[row, at, column] = scores[i, column]
                at += 1
        for node in nodes[:size]:
            place[node] = -1
        scores[:size] = 0
    return found, columns, merits
