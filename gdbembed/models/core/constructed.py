"""Constructed inits: boxes that are written down, for the graphs that allow it. Training then mends the rest."""

from typing import NamedTuple

import numpy as np

from gdbembed.graph.traversal import condense, forest, intervals
from gdbembed.models.core.init import InitContext, once

Boxes = tuple[np.ndarray, np.ndarray]  # lo and hi, in units of the volume temperature
GAP = 8.0  # between neighbouring places, at which softened boxes no longer overlap to speak of
LOOSE_SPAN = 60.0  # of all the boxes together, where training has to move them: a few dozen steps across
NEARLY_ALL = 0.98  # of the edges must lie in a spanning forest, so that a long cycle counts as one


@once
def _forest(context: InitContext) -> np.ndarray:
    return forest(context.graph)


@once
def is_forest(context: InitContext) -> bool:
    """Whether the graph is a forest but for a few edges, and is to be written down as one."""
    is_wanted = context.goal == "reconstruct" and context.kind in ("auto", "constructed")
    return is_wanted and int(np.sum(_forest(context)[0] > 0)) >= NEARLY_ALL * len(context.graph.indices)


def _spaced(context: InitContext, low: np.ndarray, high: np.ndarray, margin: float | np.ndarray) -> Boxes:
    return GAP * (low - context.graph.num_nodes / 2 - margin), GAP * (high - context.graph.num_nodes / 2 + margin)


class _Intervals(NamedTuple):
    low: np.ndarray
    high: np.ndarray
    exact: bool  # they contain nothing but what their nodes reach


@once
def _intervals(context: InitContext) -> _Intervals:
    component, indptr, indices = condense(context.graph)
    low, high = context.matrix(), context.matrix()
    same_widths = True
    for i, seed in enumerate(context.random.integers(2**31, size=context.width)):
        low[:, i], high[:, i] = (end[component] for end in intervals(indptr, indices, int(seed)))
        same_widths &= np.array_equal(high[:, i] - low[:, i], high[:, 0] - low[:, 0])
    # Holding edges out spoils an exact layout, and the refit must begin as the validated model did.
    return _Intervals(low, high, context.goal != "predict" and (same_widths or is_forest(context)))


def holds_graph(context: InitContext) -> bool:
    """Whether the boxes of this module hold the graph as they are."""
    return is_forest(context) or (context.closed and _intervals(context).exact)


def nested(context: InitContext) -> Boxes:
    """Each box contains the boxes of all that its node reaches. Every dimension rules out other pairs.

    For a forest that is exact. Where nodes have several parents, boxes take in strangers too, so they are shrunk to a
    scale at which training can move them.
    """
    found = _intervals(context)
    nodes = context.graph.num_nodes
    low, high = found.low[context.rows], found.high[context.rows]
    if found.exact:
        return _spaced(context, low, high, 0.125)
    return LOOSE_SPAN * low / nodes - 2, LOOSE_SPAN * high / nodes + 2


def layered(context: InitContext) -> Boxes:
    """Nested boxes, shifted by depth in their first dimension, so that a child fits better than a grandchild."""
    lo, hi = nested(context)
    lo[:, 0] = hi[:, 0] = 2 * _forest(context)[0, context.rows]
    return lo, hi


def by_role(context: InitContext) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Boxes and codes that hold a spanning forest exactly, where dimension i has the phase i mod 3.

    A node at depth t is a small box in phase t mod 3. In the next phase it covers its children. In the third, its code
    is off and its box stands alone. So two nodes meet in a dimension that fits only if they are parent and child.
    """
    depth, place, first, end = _forest(context)[:, context.rows, None].astype(np.float32)
    role = (np.arange(context.width) - depth) % 3
    covers = (role == 1) & (end > first)
    alone = place + context.graph.num_nodes * (role != 0)
    lo, hi = _spaced(
        context, np.where(covers, first, alone), np.where(covers, end - 1, alone), np.where(covers, 0.3, 0.0)
    )
    return lo, hi, role != 2
