"""The edges that break a graph's hierarchy: those within a cyclic component that run against an order of its nodes."""

import numpy as np

from gdbembed.builder import link
from gdbembed.graph import Graph
from gdbembed.jit import compiled
from gdbembed.traversal import components

PASSES = 30


def back_edges(graph: Graph, learned: np.ndarray | None) -> np.ndarray:
    """Pairs without which the graph is acyclic. `learned` is each node's place in the model's order, if it has one.

    Nodes then move to wherever fewest of their edges run backward. The order by degrees gets the same polish, and the
    better of the two is kept.
    """
    component, src, dst = components(graph), graph.sources, graph.indices
    cyclic = component[src] == component[dst]
    src, dst = src[cyclic], dst[cyclic]
    inner = link(graph.nodes, src, dst)
    back, results = inner.reversed(), []
    for first in (learned, (inner.in_degree + 1) / (inner.out_degree + 1)):
        if first is not None:
            place, wrong = first, np.ones(len(src), bool)
            for _ in range(PASSES):
                place, before = np.argsort(np.argsort(place, kind="stable")).astype(np.float64), wrong.sum()
                wrong = place[src] > place[dst]
                if wrong.sum() > 0.9995 * before or not wrong.any():
                    break
                _sift(inner.indptr, inner.indices, back.indptr, back.indices, place)
            results.append(wrong)
    wrong = min(results, key=np.count_nonzero)
    return np.stack([src[wrong], dst[wrong]])


@compiled
def _sift(out_ptr: np.ndarray, out: np.ndarray, in_ptr: np.ndarray, into: np.ndarray, place: np.ndarray) -> None:
    for node in range(len(place)):
        targets = out_ptr[node + 1] - out_ptr[node]
        if targets:
            others = place[
                np.concatenate((into[in_ptr[node] : in_ptr[node + 1]], out[out_ptr[node] : out_ptr[node + 1]]))
            ]
            order = np.argsort(others, kind="mergesort")
            cost, least, best = 0, 0, others[order[0]] - 0.5
            for i in range(len(order)):
                cost += 1 if order[i] >= len(others) - targets else -1
                following = others[order[i + 1]] if i + 1 < len(order) else others[order[i]] + 1
                if following > others[order[i]] and (cost < least or (cost == least and (node + i) % 2)):
                    least, best = (
                        cost,
                        others[order[i]] + (following - others[order[i]]) * (0.25 + 0.5 * (node * 0.618034 % 1)),
                    )
            place[node] = best
