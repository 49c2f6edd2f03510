"""One number for each edge, from how often, how heavily and how lately it happened."""

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.runtime import spill
from gdbembed.runtime.jit import compiled


def strengths(graph: Graph, half_life: float | None = None, power: float = 0.0) -> np.ndarray:
    """In the order of `graph.indices`: the sum over a pair's rows of weight to this power, halved for each half-life by
    which the row is older than the last one. The graph has one relation.
    """
    assert graph.table and not graph.is_relational
    now = last_time(graph) if half_life else 0.0
    found = spill.zeros(len(graph.indices), np.float32, graph.mapped)
    for rows in filter(len, graph.table.edge_blocks()):
        places = _places(graph.indptr, graph.indices, rows["src"], rows["dst"])
        worth = rows["count"].astype(np.float32)
        if power:
            worth *= (rows["weight"] / worth) ** power
        if half_life:
            worth *= np.exp2((rows["time"] - now) / half_life)
        np.add.at(found, places, worth)
    return found


@compiled
def _places(indptr: np.ndarray, indices: np.ndarray, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
    """They are searched for, since an edge can have no row: without direction, opposite weights cancel."""
    found = np.empty(len(src), np.int64)
    for i, node in enumerate(src):
        found[i] = indptr[node] + np.searchsorted(indices[indptr[node] : indptr[node + 1]], dst[i])
    return found


def last_time(graph: Graph) -> float:
    assert graph.table
    return max(float(rows["time"].max(initial=-np.inf)) for rows in graph.table.edge_blocks())
