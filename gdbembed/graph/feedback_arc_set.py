"""The edges that break a graph's hierarchy: those within a cyclic component that run against an order of its nodes."""

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.graph.traversal import components
from gdbembed.runtime import spill
from gdbembed.runtime.jit import compiled, parallel

PASSES = 30


def back_edges(graph: Graph, learned: np.ndarray | None, threads: int | None = None) -> np.ndarray:
    """Pairs without which the graph is acyclic. `learned` is each node's place in the model's order, if it has one.

    Nodes then move to wherever fewest of their edges run backward. The order by degrees gets the same polish, and the
    better of the two is kept.
    """
    component = components(graph)
    src = graph.sources
    dst = graph.indices
    cyclic = component[src] == component[dst]
    src, dst = src[cyclic], dst[cyclic]
    inner = Graph.from_numbers(graph.nodes, src, dst)
    back = inner.reversed()

    def polished(place: np.ndarray) -> np.ndarray:
        wrong = np.ones(len(src), bool)
        for _ in range(PASSES):
            order = np.argsort(place, kind="stable")
            before = np.count_nonzero(wrong)
            place = np.empty(len(place))
            place[order] = np.arange(len(order))
            for span in spill.spans(len(src)):
                wrong[span] = place[src[span]] > place[dst[span]]
            if not 0 < np.count_nonzero(wrong) <= 0.9995 * before:
                break
            _sift(inner.indptr, inner.indices, back.indptr, back.indices, place)
        return wrong

    orders = [first for first in (learned, (inner.in_degree + 1) / (inner.out_degree + 1)) if first is not None]
    wrong = min(parallel(polished, orders, threads), key=np.count_nonzero)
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
            cost = 0
            least = 0
            best = others[order[0]] - 0.5
            for i in range(len(order)):
                cost += 1 if order[i] >= len(others) - targets else -1
                following = others[order[i + 1]] if i + 1 < len(order) else others[order[i]] + 1
                if following > others[order[i]] and (cost < least or (cost == least and (node + i) % 2)):
                    least = cost
                    best = others[order[i]] + (following - others[order[i]]) * (0.25 + 0.5 * (node * 0.618034 % 1))
            place[node] = best
