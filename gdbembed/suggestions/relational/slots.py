"""Which nodes can take an edge of which label, and how many, as the graph shows it.

If edges go missing at random, a node that shows c of them lacks (c + 1) · N(c + 1) / N(c) times the odds of going missing,
where N(c) nodes show c (Robbins 1956). No node has two birthplaces, so one that has a birthplace lacks none. For c = 0 the
nodes are counted among those that share some other label: no node with a genre has a spouse.
"""

import numpy as np
from scipy.sparse import csr_array

from gdbembed.graph.steps import Queries, Steps
from gdbembed.runtime.jit import compiled

COUNTED = 6  # edges. Beyond, too few nodes have each count, and a node is taken to lack in proportion to what it has
PRIOR = 0.1  # nodes, added above and below
MOST_ODDS = 20.0  # where nearly every node has the label
COUNT, LACK, LEAST, MEAN, MOST, FEATURES = range(6)


class Slots:
    def __init__(self, steps: Steps, labels: int) -> None:
        nodes = np.repeat(np.arange(len(steps.indptr) - 1), np.diff(steps.indptr))
        shape = len(steps.indptr) - 1, labels
        self.counts = csr_array((np.ones(len(nodes), np.int32), (nodes, steps.labels)), shape)
        has, has_one = (is_so.astype(np.float32) for is_so in (self.counts > 0, self.counts == 1))
        both, with_one = ((side.T @ has).toarray() for side in (has, has_one))  # at [label, another]
        without = both.diagonal() - both
        self.odds = np.log(np.minimum((with_one + PRIOR) / (without + 1), MOST_ODDS))

        sizes = np.zeros((labels, COUNTED + 2))
        np.add.at(sizes, (self.counts.indices, np.minimum(self.counts.data, COUNTED + 1)), 1)
        count = np.arange(COUNTED)
        self.lack = np.log(((count + 1) * sizes[:, 1:-1] + PRIOR * count + 1e-9) / (sizes[:, :-2] + PRIOR))
        self.lack = self.lack.clip(max=np.log(MOST_ODDS))

    def count(self, nodes: np.ndarray, label: int) -> np.ndarray:
        return self.counts[nodes, np.full(len(nodes), label)] if len(nodes) else nodes

    def lacks(self, label: int) -> np.ndarray:
        """For every node, the log of how many such edges it lacks, in proportion."""
        return self.features(np.stack(np.broadcast_arrays(np.arange(self.counts.shape[0]), label)))[LACK]

    def features(self, queries: Queries) -> np.ndarray:
        """At [feature, query]: the log of 1 + the node's count, and of what it lacks; and the log odds that its other labels give."""
        counts = self.counts
        return _features(counts.indptr, counts.indices, counts.data, self.odds, self.lack, *queries.astype(np.int64))


@compiled
def _features(
    indptr: np.ndarray,
    labels: np.ndarray,
    counts: np.ndarray,
    odds: np.ndarray,
    lack: np.ndarray,
    nodes: np.ndarray,
    wanted: np.ndarray,
) -> np.ndarray:
    found = np.zeros((FEATURES, len(nodes)), np.float32)
    for i, (node, label) in enumerate(zip(nodes, wanted)):
        count, others, least, total, most = 0, 0, np.inf, 0.0, -np.inf
        for at in range(indptr[node], indptr[node + 1]):
            if labels[at] == label:
                count = counts[at]
            else:
                value = odds[label, labels[at]]
                others, least, total, most = others + 1, min(least, value), total + value, max(most, value)
        if others:
            found[LEAST, i], found[MEAN, i], found[MOST, i] = least, total / others, most
        found[COUNT, i] = np.log1p(count)
        if count == 0:
            found[LACK, i] = (found[LEAST, i] + found[MEAN, i]) / 2
        else:
            found[LACK, i] = lack[label, count] if count < COUNTED else np.log(count)
    return found
