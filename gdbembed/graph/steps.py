"""Each node's edges by relation and direction, for following paths through a relational graph.

A label is a relation, along (2 × its number) or against (1 more). So `label ^ 1` is the way back.
"""

from typing import NamedTuple

import numpy as np

from gdbembed.graph.triples import Triples
from gdbembed.runtime.jit import compiled

Queries = np.ndarray  # (2, count): a node, and the label of the edges that are asked about


class Steps(NamedTuple):
    indptr: np.ndarray
    labels: np.ndarray  # ascending within a node
    ends: np.ndarray  # ascending within a label

    @staticmethod
    def of(triples: Triples, nodes: int) -> "Steps":
        (starts, labels), ends = both_ways(triples)
        order = np.lexsort([ends, labels, starts])
        indptr = np.append(0, np.cumsum(np.bincount(starts, minlength=nodes)))
        return Steps(indptr, labels[order].astype(np.int16), ends[order].astype(np.int32))

    def ends_of(self, node: int, label: int) -> np.ndarray:
        return self.ends[slice(*span(self.indptr, self.labels, int(node), int(label)))]


def both_ways(triples: Triples) -> tuple[Queries, np.ndarray]:
    """The question of each edge's target and then that of each one's source, and their answers."""
    src, dst, relation = triples
    return np.stack([np.append(src, dst), np.append(2 * relation, 2 * relation + 1)]), np.append(dst, src)


@compiled
def _first_from(labels: np.ndarray, first: int, end: int, label: int) -> int:
    while first < end:
        middle = (first + end) >> 1
        if labels[middle] < label:
            first = middle + 1
        else:
            end = middle
    return first


@compiled
def span(indptr: np.ndarray, labels: np.ndarray, node: int, label: int) -> tuple[int, int]:
    """Where a node's steps with this label are."""
    first = _first_from(labels, indptr[node], indptr[node + 1], label)
    if first == indptr[node + 1] or labels[first] != label:
        return first, first
    return first, _first_from(labels, first, indptr[node + 1], label + 1)
