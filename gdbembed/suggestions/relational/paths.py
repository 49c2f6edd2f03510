"""Finding the paths between an edge's ends, and following a rule, each at a bounded cost.

The body of a rule is a row of LONGEST labels, padded with −1. No path meets a node twice.
"""

import numpy as np

from gdbembed.graph.steps import Steps, span
from gdbembed.runtime.jit import compiled
from gdbembed.runtime.random import below

LONGEST = 4  # steps, which two from each end make
MOST_PATHS = 96  # of one rule from one node. 256 take twice the time, and gain 0.001 of MRR
FIRST_STEPS, MOST_HALVES = 48, 400  # from each end of an edge, in search of its paths
MOST_BODIES = 200  # that one edge shows, shortest first
ENOUGH_ENDS, FEWEST_SOURCES = 2000, 30  # after so many, a rule is measured well enough
IS_ANSWER, IS_COUNTED = 1, 2


@compiled
def _halves(steps: Steps, node: int, other: int, seed: int) -> np.ndarray:
    """Paths of one and of two steps from a node, which avoid the other: rows of (end, middle or −1, label, label or −1)."""
    indptr, labels, ends = steps
    found = np.empty((MOST_HALVES + FIRST_STEPS, 4), np.int32)
    size = 0
    stride = -(-(indptr[node + 1] - indptr[node]) // FIRST_STEPS)
    firsts = range(indptr[node] + below(seed, 0, stride), indptr[node + 1], stride)
    for at in firsts:
        middle = ends[at]
        if middle in (node, other):
            continue
        found[size, 0], found[size, 1], found[size, 2], found[size, 3] = middle, -1, labels[at], -1
        size += 1
        skip = -(-(indptr[middle + 1] - indptr[middle]) // (MOST_HALVES // len(firsts)))
        for on in range(indptr[middle] + below(seed, at, skip), indptr[middle + 1], skip):
            found[size, 0], found[size, 1], found[size, 2], found[size, 3] = ends[on], middle, labels[at], labels[on]
            size += ends[on] != node and ends[on] != other and ends[on] != middle
    return found[:size]


@compiled
def bodies_between(steps: Steps, sources: np.ndarray, targets: np.ndarray, label: int) -> np.ndarray:
    """Those of other paths between the ends of each of these edges: rows of the edge's place, and then a body."""
    indptr, labels, ends = steps
    found = np.full((len(sources) * MOST_BODIES, 1 + LONGEST), -1, np.int16)
    size = 0
    for edge in range(len(sources)):
        source, target, full = sources[edge], targets[edge], size + MOST_BODIES
        lesser = source if indptr[source + 1] - indptr[source] <= indptr[target + 1] - indptr[target] else target
        for at in range(indptr[lesser], indptr[lesser + 1]):
            direct = labels[at] ^ (lesser != source)
            if ends[at] == source + target - lesser and direct != label and source != target and size < full:
                found[size, 0], found[size, 1] = edge, direct
                size += 1
        out, back = _halves(steps, source, target, edge), _halves(steps, target, source, -1 - edge)
        back = back[np.argsort(back[:, 0])]
        meets, past = np.searchsorted(back[:, 0], out[:, 0]), np.searchsorted(back[:, 0], out[:, 0], side="right")
        for length in range(2, LONGEST + 1):
            for i in range(len(out)):
                for j in range(meets[i], past[i]):
                    ahead, behind = 1 + (out[i, 1] >= 0), 1 + (back[j, 1] >= 0)
                    if ahead + behind == length and size < full and (length < LONGEST or out[i, 1] != back[j, 1]):
                        found[size, 0] = edge
                        for step in range(ahead):
                            found[size, 1 + step] = out[i, 2 + step]
                        for step in range(behind):
                            found[size, length - step] = back[j, 2 + step] ^ 1
                        size += 1
    return found[:size]


@compiled
def path_room() -> tuple[np.ndarray, np.ndarray]:
    return np.empty((LONGEST + 1, MOST_PATHS + 1, 2), np.int32), np.ones((LONGEST + 1, MOST_PATHS + 1), np.float32)


@compiled
def follow(
    indptr: np.ndarray,
    labels: np.ndarray,
    ends: np.ndarray,
    source: int,
    body: np.ndarray,
    room: np.ndarray,
    chance: np.ndarray,
) -> tuple[int, int]:
    """The length of a body, and how many paths it has from the source. They are left in `room`, where [step, i] has a
    node, and the i of the node before it; `chance` has that of a random walk taking each. Too many are thinned evenly.
    """
    room[0, 0, 0], count, length = source, 1, 0
    while length < LONGEST and body[length] >= 0 and count:
        grown = 0
        for i in range(count):
            first, end = span(indptr, labels, room[length, i, 0], body[length])
            left = MOST_PATHS - grown
            if first == end or not left:
                continue
            stride, at = 1, first
            if end - first > 1 and (end - first) * (count - i) > left:  # or it fits, and no slow division is needed
                allowed = min(max(2 * left // (count - i), 1), left)  # most nodes need less than their share
                stride = -(-(end - first) // allowed)
                at += source % stride
            share = chance[length, i] * stride / (end - first)
            while at < end:
                is_new, earlier = True, i
                for step in range(length, -1, -1):
                    is_new &= room[step, earlier, 0] != ends[at]
                    earlier = room[step, earlier, 1]
                room[length + 1, grown, 0], room[length + 1, grown, 1] = ends[at], i
                chance[length + 1, grown] = share
                grown += is_new
                at += stride
        count = grown
        length += 1
    return length, count


@compiled
def outcomes(steps: Steps, sources: np.ndarray, label: int, bodies: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """For each body, how many distinct ends it leads to from these sources, and how many of them the label leads to too.

    `marks` has a zero for each node, before and after.
    """
    indptr, labels, ends = steps
    counts = np.zeros((2, len(bodies)), np.int64)
    room, chance = path_room()
    for tried, source in enumerate(sources):
        first, end = span(indptr, labels, source, label)
        for node in ends[first:end]:
            marks[node] = IS_ANSWER
        for rule in range(len(bodies)):
            if counts[0, rule] < ENOUGH_ENDS or tried < FEWEST_SOURCES:
                length, count = follow(indptr, labels, ends, source, bodies[rule], room, chance)
                for node in room[length, :count, 0]:
                    counts[0, rule] += marks[node] < IS_COUNTED
                    counts[1, rule] += marks[node] == IS_ANSWER
                    marks[node] |= IS_COUNTED
                for node in room[length, :count, 0]:
                    marks[node] &= IS_ANSWER
        for node in ends[first:end]:
            marks[node] = 0
    return counts


@compiled
def middles(steps: Steps, sources: np.ndarray, targets: np.ndarray, bodies: np.ndarray) -> np.ndarray:
    """For each row, the nodes between the ends of a path by which `follow` reaches the target, padded with −1."""
    found = np.full((len(sources), LONGEST - 1), -1, np.int32)
    room, chance = path_room()
    for i, source in enumerate(sources):
        length, count = follow(steps.indptr, steps.labels, steps.ends, source, bodies[i], room, chance)
        place = 0
        while place + 1 < count and room[length, place, 0] != targets[i]:
            place += 1
        for step in range(length - 1, 0, -1):
            place = room[step + 1, place, 1]
            found[i, step - 1] = room[step, place, 0]
    return found
