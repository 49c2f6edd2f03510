"""Whether a path joins two nodes, by a short search that intervals prune (Yıldırım et al. 2010).

Unlike the labels of `reach`, the intervals take linear time on any graph.
"""

from typing import NamedTuple

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.graph.traversal import condense, intervals
from gdbembed.runtime.jit import compiled

LABELLINGS = 4  # each rules out more pairs, and a node's intervals still fit in half a cache line
MOST_STEPS = 3000  # for a pair. Most need none, so this adds under a tenth to the time of suggestions


class PathSearch(NamedTuple):
    component: np.ndarray
    indptr: np.ndarray  # of the acyclic graph of the components
    indices: np.ndarray
    spans: np.ndarray  # (components, LABELLINGS, 2)

    @staticmethod
    def of(graph: Graph) -> "PathSearch":
        component, indptr, indices = condense(graph)
        spans = [np.stack(intervals(indptr, indices, seed), axis=1) for seed in range(LABELLINGS)]
        return PathSearch(component, indptr, indices, np.stack(spans, axis=1))

    def may_reach(self, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        """True for every pair that a path joins, and for the few others that MOST_STEPS do not settle."""
        return _may_reach(self.indptr, self.indices, self.spans, self.component[src], self.component[dst])


@compiled
def _may_reach(
    indptr: np.ndarray, indices: np.ndarray, spans: np.ndarray, src: np.ndarray, dst: np.ndarray
) -> np.ndarray:
    def contains(outer: int, inner: int) -> bool:
        inside = True
        for i in range(LABELLINGS):
            inside &= (spans[outer, i, 0] <= spans[inner, i, 0]) & (spans[inner, i, 1] <= spans[outer, i, 1])
        return inside

    found = np.zeros(len(src), np.bool_)
    stack = np.empty(MOST_STEPS + 1, np.int32)
    for pair, goal in enumerate(dst):
        stack[0] = src[pair]
        size, steps = int(contains(src[pair], goal)), 0
        found[pair] = src[pair] == goal
        while size and not found[pair]:
            size -= 1
            for child in indices[indptr[stack[size]] : indptr[stack[size] + 1]]:
                steps += 1
                if child == goal or steps == MOST_STEPS:
                    found[pair] = True
                    break
                stack[size] = child
                size += contains(child, goal)
    return found
