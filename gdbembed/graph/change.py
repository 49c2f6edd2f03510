"""How one graph differs from an earlier one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import Pairs, are_absent, edges_where
from gdbembed.graph.strength import rows_by_edge
from gdbembed.graph.triples import RELATION, Triples, all_triples, are_edges, edges_of, places_of
from gdbembed.runtime import spill
from gdbembed.runtime.random import GOLDEN


@dataclass
class Change:
    old: Graph
    new: Graph

    @staticmethod
    def between(old: Graph, new: Graph) -> "Change":
        return RelationChange(old, new) if old.is_relational and new.is_relational else Change(old, new)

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

    def in_old_numbers(self, edges: Pairs) -> Pairs:
        """With −1 for what the old graph lacks."""
        return self.before[edges]

    @cached_property
    def removed(self) -> Pairs:
        """In the new numbers, with −1 for a node that is gone."""
        after = _inverse(self.before, self.old.num_nodes)
        return after[edges_where(self.old, lambda edges: are_absent(self.new, after[edges]))]

    @cached_property
    def altered(self) -> Pairs:
        """The edges of both graphs whose times or weights differ, or that have happened again."""
        if not (self.old.has_strengths and self.new.has_strengths) or self.old.is_relational != self.new.is_relational:
            return self.added[:, :0]
        digests = np.append(_digests(self.old), np.uint64(0))  # the last is for an edge that it lacks
        found, new_digests = [], _digests(self.new)
        for span in spill.spans(len(new_digests)):
            edges = edges_of(self.new, np.arange(span.start, span.stop))
            places = self._old_places(self.in_old_numbers(edges))
            found.append(edges[:, (places >= 0) & (digests[places] != new_digests[span])])
        return np.hstack(found)

    def _old_places(self, edges: Pairs) -> np.ndarray:
        """In the old graph's `rows`, or −1."""
        return np.where((edges >= 0).all(axis=0), places_of(self.old, edges.clip(min=0)), -1)

    @property
    def share(self) -> float:
        before = max(len(self.old.rows.indices), 1)  # `erase` may leave a version with no edge
        return max(self.added.shape[1], self.removed.shape[1], self.altered.shape[1]) / before

    def _count(self, edges: Pairs) -> int:
        """An undirected edge is there both ways, unless it is a loop."""
        loops = int(np.count_nonzero((edges[0] == edges[1]) & (edges[0] >= 0)))
        return edges.shape[1] if self.new.directed else (edges.shape[1] + loops) // 2

    def summary(self) -> dict[str, int]:
        kept = int((self.before >= 0).sum())
        return {
            "edges_added": self._count(self.added),
            "edges_removed": self._count(self.removed),
            **({"edges_altered": self._count(self.altered)} if self.altered.size else {}),
            "nodes_added": self.new.num_nodes - kept,
            "nodes_removed": self.old.num_nodes - kept,
        }


class RelationChange(Change):
    """Its edges are `Triples`. A relation is known by its name."""

    @cached_property
    def relations_before(self) -> np.ndarray:
        numbers = {name: number for number, name in enumerate(self.old.relations)}
        return np.array([numbers.get(name, -1) for name in self.new.relations])

    def in_old_numbers(self, edges: Triples) -> Triples:
        return np.vstack([self.before[edges[:RELATION]], self.relations_before[edges[RELATION]]])

    @cached_property
    def added(self) -> Triples:
        edges = all_triples(self.new).astype(np.int64)
        return edges[:, _are_missing(self.old, self.in_old_numbers(edges))]

    @cached_property
    def removed(self) -> Triples:
        old = all_triples(self.old)
        nodes = _inverse(self.before, self.old.num_nodes)
        relations = _inverse(self.relations_before, len(self.old.relations))
        edges = np.vstack([nodes[old[:RELATION]], relations[old[RELATION]]])
        return edges[:, _are_missing(self.new, edges)]


def _digests(graph: Graph) -> np.ndarray:
    """For each edge in `graph.rows`, a hash of the times, weights and counts of its rows."""
    digests = np.zeros(len(graph.rows.indices), np.uint64)
    for places, rows in rows_by_edge(graph):
        mixed = np.zeros(len(rows), np.uint64)
        for name in sorted({"time", "weight", "count"}.intersection(rows.dtype.names or ())):
            mixed = (mixed ^ rows[name].astype(np.float64).view(np.uint64)) * GOLDEN
            mixed ^= mixed >> np.uint64(32)
        np.add.at(digests, places, mixed)
    return digests


def _inverse(before: np.ndarray, old_count: int) -> np.ndarray:
    after = np.full(old_count + 1, -1)
    after[before] = np.arange(len(before))
    return after[:-1]


def _are_missing(graph: Graph, triples: Triples) -> np.ndarray:
    return (triples < 0).any(axis=0) | ~are_edges(graph, triples.clip(min=0))
