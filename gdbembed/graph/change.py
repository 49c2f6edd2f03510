"""How one graph differs from an earlier one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import Pairs, are_absent, edges_where


@dataclass
class Change:
    old: Graph
    new: Graph

    @cached_property
    def before(self) -> np.ndarray:
        """Each node's number in the old graph, or −1."""
        found = self.old.nodes.numbers_of(self.new.nodes)
        contested = np.flatnonzero(np.bincount(found + 1)[1:] > 1)  # as the text keys 7 and 007 both claim the number 7
        found[np.isin(found, contested)] = -1
        return found

    @cached_property
    def added(self) -> Pairs:
        return edges_where(self.new, lambda edges: are_absent(self.old, self.before[edges]))

    @cached_property
    def removed(self) -> Pairs:
        """In the new numbers, with −1 for a node that is gone."""
        after = np.full(self.old.num_nodes + 1, -1)
        after[self.before] = np.arange(self.new.num_nodes)
        return after[edges_where(self.old, lambda edges: are_absent(self.new, after[edges]))]

    @property
    def share(self) -> float:
        before = max(len(self.old.indices), 1)  # `erase` may leave a version with no edge
        return max(self.added.shape[1], self.removed.shape[1]) / before

    def summary(self) -> dict[str, int]:
        ways = 1 if self.new.directed else 2
        kept = int((self.before >= 0).sum())
        return {
            "edges_added": self.added.shape[1] // ways,
            "edges_removed": self.removed.shape[1] // ways,
            "nodes_added": self.new.num_nodes - kept,
            "nodes_removed": self.old.num_nodes - kept,
        }
