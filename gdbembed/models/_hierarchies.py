"""Boxes built, rather than learned, for the graphs that allow it. Training starts from these and mends the rest."""

import numpy as np

from gdbembed.graph import Graph
from gdbembed.start import Seed
from gdbembed.statistics import transitivity
from gdbembed.traversal import condense, forest, intervals

Boxes = tuple[np.ndarray, np.ndarray]  # lo and hi, in units of the volume temperature
GAP, LOOSE_SPAN = 8.0, 60.0


def is_closed(seed: Seed) -> bool:
    """Whether paths are to be embedded, or nearly every path is an edge already."""
    return seed.goal == "reach" or (seed.graph.directed and transitivity(seed.graph, 20_000)[0] > 0.8)


def is_forest(seed: Seed) -> bool:
    """Whether the aim is to reconstruct a graph that is a forest, but for a few edges."""
    graph = seed.graph
    return seed.goal == "reconstruct" and int(np.sum(forest(graph.indptr, graph.indices)[0] > 0)) >= 0.98 * len(
        graph.indices
    )


def _spaced(low: np.ndarray, high: np.ndarray, margin: float | np.ndarray) -> Boxes:
    return GAP * (low - len(low) / 2 - margin), GAP * (high - len(low) / 2 + margin)


def nested(seed: Seed) -> Boxes:
    """Each box contains the boxes of all that its node reaches. Every dimension rules out other pairs.

    For a forest that is exact. Where nodes have several parents, boxes take in strangers too, so they are shrunk to a
    scale at which training can move them.
    """
    component, indptr, indices = condense(seed.graph)
    spans = [intervals(indptr, indices, int(number)) for number in seed.random.integers(2**31, size=seed.width)]
    low, high = np.stack(spans, axis=-1)[:, component].astype(np.float32)
    seed.built = is_forest(seed) or bool(np.ptp(high - low, axis=1).max() == 0)
    return (
        _spaced(low, high, 0.125) if seed.built else (LOOSE_SPAN * low / len(low) - 2, LOOSE_SPAN * high / len(low) + 2)
    )


def layered(graph: Graph, lo: np.ndarray, hi: np.ndarray) -> Boxes:
    """Nested boxes, shifted by depth in their first dimension, so that a child fits better than a grandchild."""
    lo[:, 0] = hi[:, 0] = 2 * forest(graph.indptr, graph.indices)[0]
    return lo, hi


def by_role(seed: Seed) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Boxes and codes that hold a spanning forest exactly, where dimension i has the phase i mod 3.

    A node at depth t is a small box in phase t mod 3. In the next phase it covers its children. In the third, its code
    is off and its box stands alone. So two nodes meet in a dimension that fits only if they are parent and child.
    """
    seed.built = True
    depth, place, first, end = forest(seed.graph.indptr, seed.graph.indices)[:, :, None].astype(np.float32)
    role = (np.arange(seed.width) - depth) % 3
    covers = (role == 1) & (end > first)
    alone = place + len(place) * (role != 0)
    lo, hi = _spaced(np.where(covers, first, alone), np.where(covers, end - 1, alone), np.where(covers, 0.3, 0.0))
    return lo, hi, role != 2
