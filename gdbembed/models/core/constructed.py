"""Boxes built, rather than learned, for the graphs that allow it. Training starts from these and mends the rest."""

import numpy as np

from gdbembed.graph.traversal import condense, forest, intervals
from gdbembed.models.core.init import Seed, once

Boxes = tuple[np.ndarray, np.ndarray]  # lo and hi, in units of the volume temperature
GAP, LOOSE_SPAN = 8.0, 60.0


@once
def _forest(seed: Seed) -> np.ndarray:
    return forest(seed.graph.indptr, seed.graph.indices)


@once
def is_forest(seed: Seed) -> bool:
    """Whether the aim is to reconstruct a graph that is a forest, but for a few edges."""
    return seed.goal == "reconstruct" and int(np.sum(_forest(seed)[0] > 0)) >= 0.98 * len(seed.graph.indices)


def _spaced(seed: Seed, low: np.ndarray, high: np.ndarray, margin: float | np.ndarray) -> Boxes:
    return GAP * (low - seed.graph.num_nodes / 2 - margin), GAP * (high - seed.graph.num_nodes / 2 + margin)


@once
def _intervals(seed: Seed) -> Boxes:
    (component, indptr, indices), low, high = condense(seed.graph), seed.matrix(), seed.matrix()
    alike = True
    for i, number in enumerate(seed.random.integers(2**31, size=seed.width)):
        low[:, i], high[:, i] = (end[component] for end in intervals(indptr, indices, int(number)))
        alike &= np.array_equal(high[:, i] - low[:, i], high[:, 0] - low[:, 0])
    # Holding edges out spoils an exact layout, and the published model must start as the measured one did.
    seed.built = seed.goal != "predict" and (alike or is_forest(seed))
    return low, high


def nested(seed: Seed) -> Boxes:
    """Each box contains the boxes of all that its node reaches. Every dimension rules out other pairs.

    For a forest that is exact. Where nodes have several parents, boxes take in strangers too, so they are shrunk to a
    scale at which training can move them.
    """
    (low, high), nodes = (end[seed.rows] for end in _intervals(seed)), seed.graph.num_nodes
    if seed.built:
        return _spaced(seed, low, high, 0.125)
    return LOOSE_SPAN * low / nodes - 2, LOOSE_SPAN * high / nodes + 2


def layered(seed: Seed) -> Boxes:
    """Nested boxes, shifted by depth in their first dimension, so that a child fits better than a grandchild."""
    lo, hi = nested(seed)
    lo[:, 0] = hi[:, 0] = 2 * _forest(seed)[0, seed.rows]
    return lo, hi


def by_role(seed: Seed) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Boxes and codes that hold a spanning forest exactly, where dimension i has the phase i mod 3.

    A node at depth t is a small box in phase t mod 3. In the next phase it covers its children. In the third, its code
    is off and its box stands alone. So two nodes meet in a dimension that fits only if they are parent and child.
    """
    seed.built = True
    depth, place, first, end = _forest(seed)[:, seed.rows, None].astype(np.float32)
    role = (np.arange(seed.width) - depth) % 3
    covers = (role == 1) & (end > first)
    alone = place + seed.graph.num_nodes * (role != 0)
    lo, hi = _spaced(seed, np.where(covers, first, alone), np.where(covers, end - 1, alone), np.where(covers, 0.3, 0.0))
    return lo, hi, role != 2
