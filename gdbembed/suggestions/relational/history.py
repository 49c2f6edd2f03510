"""Times and weights in a graph with several relations: over all of them, and within the one that is asked about.

For the second, each node's edges of one label count as a node of their own, a slot.
"""

import numpy as np

from gdbembed.graph import csr
from gdbembed.graph.edge_table import EdgeTable
from gdbembed.graph.graph import Graph
from gdbembed.graph.steps import Steps, span
from gdbembed.graph.strength import last_time, strengths
from gdbembed.graph.triples import places_of
from gdbembed.runtime.jit import compiled
from gdbembed.runtime.largest import largest
from gdbembed.suggestions.history import HALF_LIVES, IS_AGAINST, History, Outlook, compressed

TRENDING, AGAIN = 20, 30  # further candidates: those that have gained most of late, and a node's own strongest


class RelationHistory:
    def __init__(self, graph: Graph, steps: Steps, outlook: Outlook | None) -> None:
        assert graph.table
        self.steps = steps
        rows, now = np.concatenate(list(graph.table.blocks())), last_time(graph) if outlook else 0.0
        self.overall = History(graph.table, outlook, now)
        ends = [csr.pack(2 * rows["rel"] + side, rows[end]) for side, end in enumerate(("src", "dst"))]
        self._slots, numbers = np.unique(ends, return_inverse=True)  # by label, and then by node
        values = [name for name in graph.table.attributes if name != "rel"]
        block = {name: rows[name] for name in (*values, "count")} | dict(zip(("src", "dst"), numbers))
        slots = len(self._slots) + 1  # the last stands for any that has no row
        self.within = History(EdgeTable.from_blocks(slots, [block], values, (), len(rows), mapped=False), outlook, now)
        self._strengths = _of_steps(graph, steps, outlook.unit) if outlook and outlook.repeats else None

    def trending(self, label: int, count: int) -> np.ndarray:
        """The nodes that edges of this label have most led to of late, most first."""
        first, end = np.searchsorted(self._slots, [(label ^ 1) << 32, ((label ^ 1) + 1) << 32])
        best = largest(self.within.trend(1 - label % 2, slice(first, end)), count)
        return (self._slots[first + best] & (2**32 - 1)).astype(np.int32)

    def strongest(self, nodes: np.ndarray, label: int, count: int) -> np.ndarray:
        """A row of each node's own, padded with −1. It is empty unless edges may repeat."""
        if self._strengths is None:
            return np.empty((len(nodes), 0), np.int32)
        return _strongest(self.steps, self._strengths, nodes, label, count)

    def features(self, nodes: np.ndarray, label: int, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `History.features`, for a node and another at each place."""
        side = label % 2
        near, far = self._slot(nodes, label), self._slot(others, label ^ 1)
        own = self.within.of_pairs(*((far, near) if side else (near, far)))
        features = [
            self.within.of_nodes[near, side].T,
            self.within.of_nodes[far, 1 - side].T,
            self.overall.of_nodes[nodes, side].T,
            self.overall.of_nodes[others, 1 - side].T,
            compressed(self.overall.of_pairs(nodes, others) + self.overall.of_pairs(others, nodes)),
            *([compressed(own)] if self._strengths is not None else []),
        ]
        return np.vstack(features), own[IS_AGAINST] > 0

    def activity(self, nodes: np.ndarray, label: int) -> np.ndarray:
        return self.within.activity(self._slot(nodes, label), label % 2)

    def _slot(self, nodes: np.ndarray, label: int) -> np.ndarray:
        wanted = csr.pack(np.full(len(nodes), label), nodes)
        places = np.searchsorted(self._slots[:-1], wanted)
        return np.where(self._slots[places] == wanted, places, len(self._slots))


def _of_steps(graph: Graph, steps: Steps, unit: float) -> np.ndarray:
    """The strength of each step's edge."""
    starts = np.repeat(np.arange(graph.num_nodes), np.diff(steps.indptr))
    pairs = np.where(steps.labels % 2, [steps.ends, starts], [starts, steps.ends])
    return strengths(graph, float(HALF_LIVES[-1]) * unit)[places_of(graph, np.vstack([pairs, steps.labels // 2]))]


@compiled
def _strongest(steps: Steps, strength: np.ndarray, nodes: np.ndarray, label: int, count: int) -> np.ndarray:
    found = np.full((len(nodes), count), -1, np.int32)
    for i, node in enumerate(nodes):
        first, end = span(steps.indptr, steps.labels, node, label)
        for at, place in enumerate(largest(strength[first:end], count)):
            found[i, at] = steps.ends[first + place]
    return found
