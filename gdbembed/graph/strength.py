"""One number for each edge, from how often, how heavily and how lately it happened."""

from collections.abc import Iterator

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.runtime import spill


def strengths(graph: Graph, half_life: float | None = None, power: float = 0.0) -> np.ndarray:
    """In the order of `graph.rows`: the sum over an edge's rows of weight to this power, halved for each half-life by
    which the row is older than the last one.
    """
    now = last_time(graph) if half_life else 0.0
    found = spill.zeros(len(graph.rows.indices), np.float32, graph.mapped)
    for places, rows in rows_by_edge(graph):
        worth = rows["count"].astype(np.float32)
        if power:
            worth *= (rows["weight"] / worth) ** power
        if half_life:
            worth *= np.exp2((rows["time"] - now) / half_life)
        np.add.at(found, places, worth)
    return found


def rows_by_edge(graph: Graph) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of the table's rows that are edges, each after the places of their edges in `graph.rows`."""
    assert graph.table
    names = ("src", "dst", "rel")[: 2 + graph.is_relational]
    place, before = -1, dict.fromkeys(names, -1)
    for rows in filter(len, graph.table.edge_blocks()):
        is_first = np.any([np.diff(rows[name], prepend=before[name]) for name in names], axis=0)
        places = place + np.cumsum(is_first)
        place, before = places[-1], {name: rows[name][-1] for name in names}
        yield places, rows


def last_time(graph: Graph) -> float:
    assert graph.table
    return max(float(rows["time"].max(initial=-np.inf)) for rows in graph.table.edge_blocks())
