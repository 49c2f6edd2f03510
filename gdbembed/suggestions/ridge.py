"""A source's edges as a blend of those of similar nodes, by non-negative ridge regression (SLIM, Ning and Karypis 2011).

Unlike a walk, it does not count twice what two similar nodes both explain. The blend's other targets are the guesses.
"""

import numpy as np

from gdbembed.runtime.jit import vectorised
from gdbembed.suggestions.scratch import EITHER, IN, RIDGE, RIDGE_AROUND, Scratch, Sides, meet, thinned
from gdbembed.suggestions.walks import SIMILAR, Similar

FROM_SIMILAR = 200  # edges of each; thinning harms a regression more than it does a walk
PENALTY = 2.0  # against errors that weigh degree^−½ each, so that hubs do not decide
SWEEPS = 3  # of coordinate descent, likest first, which leaves little to do after the first
MOST_MET = SIMILAR * FROM_SIMILAR


@vectorised
def regress(sides: Sides, source: int, similar: Similar, either_way: bool, work: Scratch, size: int) -> int:
    """With `either_way`, a node's row has its sources too, and the node itself."""
    indptr, indices = sides.indptr, sides.indices
    place, nodes, scores = work
    used = sides.distinct if either_way else 1

    entries = np.empty(MOST_MET + SIMILAR, np.uint32)  # the similar nodes' rows, one after the other
    starts = np.zeros(len(similar.rows) + 1, np.int64)
    count = 0
    for i, row in enumerate(similar.rows):
        for side in range(used):
            first, end, step = thinned(indptr, side, nodes[row], FROM_SIMILAR // used, source)
            for at in range(first, end, step):
                size, entries[count] = meet(place, nodes, size, indices[side, at])
                count += 1
        entries[count] = row
        count += either_way
        starts[i + 1] = count

    residuals = np.zeros(size, np.float32)
    for side in range(used):
        for node in indices[side, indptr[side, source] : indptr[side, source + 1]]:
            if place[node] >= 0:
                residuals[place[node]] = 1
    if either_way and place[source] >= 0:
        residuals[place[source]] = 1
    weights = np.empty(count, np.float32)
    for at in range(count):
        weights[at] = sides.rarity[EITHER if used == 2 else IN, nodes[entries[at]]]

    blend = np.zeros(len(similar.rows), np.float32)
    for _ in range(SWEEPS):
        for i in range(len(blend)):
            slope, curvature = np.float32(-PENALTY * blend[i]), np.float32(PENALTY)
            for at in range(starts[i], starts[i + 1]):
                slope += weights[at] * residuals[entries[at]]
                curvature += weights[at]
            change = max(slope / curvature, -blend[i])
            if change:
                blend[i] += change
                for at in range(starts[i], starts[i + 1]):
                    residuals[entries[at]] -= change
    for row in entries[:count]:
        scores[row, RIDGE_AROUND if either_way else RIDGE] = max(-residuals[row], 0)
    return size
