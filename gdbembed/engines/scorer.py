"""Energies in the user's direction, on whichever device holds the model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from gdbembed.engines.engine import Engine
from gdbembed.graph.graph import Graph

SWEPT_AT_ONCE = 2**24


@dataclass(frozen=True)
class Scorer:
    engine: Engine
    flipped: bool  # the target is the container
    graph: Graph  # whose edges count as present, and whose types say which pairs are possible
    offsets: np.ndarray | None = None  # added to the energy from type s to type t, at [s, t]; see `base_rates`
    relation: int = 0
    loops: bool = False  # an edge may join a node to itself

    def __call__(self, pairs: np.ndarray) -> np.ndarray:
        return self.energy(pairs) + self._offsets_of(pairs)

    def energy(self, pairs: np.ndarray) -> np.ndarray:
        """The model's own, with no offset."""
        u, v = pairs[::-1] if self.flipped else pairs
        return self.engine.energy(u, v, self.relation)

    def _offsets_of(self, pairs: np.ndarray) -> np.ndarray | float:
        return 0.0 if self.offsets is None else self.offsets[tuple(self.graph.nodes.type_ids[pairs])]

    def _sweep(self, sources: np.ndarray, up_to: np.ndarray | None = None) -> Any:
        if up_to is None:
            rows = self.engine.sweep(sources, "uv"[self.flipped], self.relation)
        else:
            limits = up_to - (0 if self.offsets is None else self.offsets.min())
            rows = self.engine.sweep_up_to(sources, limits, "uv"[self.flipped], self.relation)
        if self.offsets is not None:
            nodes = self.graph.nodes
            by_target = self.engine.from_host(self.offsets[nodes.type_ids[sources]].astype(np.float32))
            for t, (first, end) in enumerate(pairwise(nodes.starts)):
                rows[:, first:end] += by_target[:, t : t + 1]
        return rows

    def rows(self, sources: np.ndarray, up_to: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Blocks of sources, with their energies to every node. A pair that can be no edge is NaN.

        `up_to` has an energy for each source. Of those above it, no more than that need be right, which is much faster.
        """
        size = max(SWEPT_AT_ONCE // self.graph.num_nodes, 8)
        for first in range(0, len(sources), size):
            block = sources[first : first + size]
            rows = self._sweep(block, None if up_to is None else up_to[first : first + size])
            yield block, rule_out(self.graph, block, self.engine.to_host(rows), self.loops)

    def rows_among(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The same for one block, and some targets only."""
        rows = self.engine.sweep_among(sources, targets, "uv"[self.flipped], self.relation)
        types = self.graph.nodes.type_ids
        added = np.where(self.graph.joined, 0 if self.offsets is None else self.offsets, np.nan).astype(np.float32)
        rows += added[:, types[targets]][types[sources]] if added.size > 1 else added
        if not self.loops:
            rows[sources[:, None] == targets] = np.nan
        return rows

    def reversed(self) -> "Scorer":
        offsets = None if self.offsets is None else self.offsets.T
        return replace(self, flipped=not self.flipped, graph=self.graph.reversed(), offsets=offsets)

    def top(self, source: int, k: int, absent: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """The k likeliest targets of a node, by default among the absent ones, and their energies. Ties go to the lower number."""
        sources = np.array([source])
        row = rule_out(self.graph, sources, self._sweep(sources), self.loops)[0]
        if absent:
            row[self.graph.neighbours(source).astype(np.int64)] = np.nan
        near = self.engine.near_lowest(row, k)  # float32 narrows the field, and float64 decides
        energies = self(np.stack([np.full(len(near), source), near]))
        best = np.lexsort([near, energies])[:k]
        return near[best], energies[best]


def rule_out(graph: Graph, sources: np.ndarray, rows: np.ndarray, loops: bool = False) -> np.ndarray:
    """Put NaN at each source itself, unless there may be `loops`, and at nodes of types that no edge from its type reaches."""
    if not loops:
        rows[np.arange(len(sources)), sources.astype(np.int64)] = np.nan
    for t, reached in enumerate(graph.joined[graph.nodes.type_ids[sources]].T):
        rows[np.flatnonzero(~reached), graph.nodes.starts[t] : graph.nodes.starts[t + 1]] = np.nan
    return rows
