"""Suggestions for nodes that have no edge yet, from their text and features.

The ranker learns on nodes that do have edges. It is shown each as if it had none, and asked for them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from gdbembed.evaluation.metrics import TOP
from gdbembed.graph.graph import Graph
from gdbembed.graph.triples import RELATION, Relations, all_edges, turned
from gdbembed.models.core.probability import SUREST
from gdbembed.runtime.blas import in_blocks
from gdbembed.suggestions import by_content, ranker
from gdbembed.suggestions.by_terms import TermEvidence
from gdbembed.suggestions.network import forward
from gdbembed.suggestions.scratch import IN, OUT

CANDIDATES, POPULAR = 120, 12  # by content, and by degree
LESSONS, TESTED = 16_000, 0.2  # nodes; and the share of them that only measures
BLOCK = 256  # nodes at a time


class Entries(NamedTuple):
    """One for each suggestion."""

    node: np.ndarray
    other: np.ndarray
    label: np.ndarray
    confidence: np.ndarray


class ColdSuggester:
    """For one side: the edges out of a node, or those into it."""

    def __init__(self, graph: Graph, side: int, predicted: Sequence[int], seed: int, threads: int | None) -> None:
        assert graph.content
        self.graph, self.side, self.seed, self.threads = graph, side, seed, threads
        edges = all_edges(graph)
        edges = edges[:, np.isin(edges[RELATION], predicted)] if graph.is_relational else edges
        self.relations = Relations(graph) if graph.is_relational else None
        self.evidence = by_content.ContentEvidence(graph, turned(edges) if side == IN else edges)
        self.by_terms = [TermEvidence(kind, self.evidence.passed_on, graph.has_edges) for kind in graph.content.terms]
        self.items, self.counts = np.unique(self.evidence.edges.indices, return_counts=True)
        self.popular = self.items[np.argsort(-self.counts, kind="stable")[:POPULAR]]
        self.degrees = np.array([graph.out_degree, graph.in_degree])
        self.network: ranker.Network = ()

    def teach(self) -> dict[str, Any]:
        """Return the figures of the nodes that it did not learn from."""
        assert self.graph.content
        linked = np.flatnonzero(self.graph.has_edges & self.graph.content.has_some)
        nodes = np.random.default_rng([self.seed, 28]).permutation(linked)[:LESSONS]
        _, rows, is_edge, is_open = in_blocks(self._candidates, nodes, BLOCK, self.threads)
        is_taught = is_open & (np.arange(len(nodes)) >= TESTED * len(nodes))[:, None]
        (self.network,) = ranker.fit([ranker.Examples(rows[is_taught], is_edge[is_taught])], self.seed).networks
        tested = slice(int(np.ceil(TESTED * len(nodes))))
        best = np.argsort(-self._chances(rows[tested], is_open[tested]), axis=1, kind="stable")[:, :TOP]
        hits = np.take_along_axis((is_edge & is_open)[tested], best, axis=1).sum(axis=1)
        edges = np.diff(self.evidence.edges.indptr)[nodes[tested]]
        if not edges.any():
            return {}
        share = hits.sum() / edges.sum()
        error = np.linalg.norm(hits - share * edges) / edges.sum()  # a node's edges are found or missed together
        return {
            "nodes": len(edges),
            "edges": int(edges.sum()),
            "hits_at_10": float(share),
            "hits_at_10_error": float(error),
        }

    def suggest(self, nodes: np.ndarray, count: int) -> Entries:
        def of_block(block: np.ndarray) -> tuple[np.ndarray, ...]:
            items, rows, _, is_open = self._candidates(block)
            chances = self._chances(rows, is_open)
            best = np.argsort(-chances, axis=1, kind="stable")[:, :count]
            return np.take_along_axis(items, best, axis=1), np.take_along_axis(chances, best, axis=1)

        items, chances = in_blocks(of_block, nodes, BLOCK, self.threads)
        rows, _ = listed = np.nonzero(chances > 0)
        relation, other = np.divmod(items[listed], self.graph.num_nodes)
        return Entries(nodes[rows], other, 2 * relation + self.side, chances[listed])

    def _chances(self, rows: np.ndarray, is_open: np.ndarray) -> np.ndarray:
        """With too few edges to learn from, they follow the votes, and claim next to nothing."""
        columns = rows.reshape(-1, rows.shape[-1]).T.astype(np.float32)
        odds = forward(self.network, columns) + np.log(ranker.NEGATIVES) if self.network else columns[0] - 8
        return is_open * (SUREST * expit(odds.clip(min=-30))).reshape(is_open.shape).astype(np.float32)

    def _candidates(self, nodes: np.ndarray) -> tuple[np.ndarray, ...]:
        """At [node, candidate]: the items, their features, whether each is an edge, and whether it can be one."""
        scores = self.evidence.scores(nodes)
        hints = by_content.hints(scores, CANDIDATES)
        popular = np.where((hints[..., None] == self.popular).any(axis=1), -1, self.popular)
        items = np.hstack([hints, popular])
        relation, other = np.divmod(items.clip(min=0), self.graph.num_nodes)
        own = np.broadcast_to(nodes[:, None], items.shape)
        is_edge, is_passed_on = (
            by_content.looked_up(edges[nodes], items) > 0 for edges in (self.evidence.edges, self.evidence.passed_on)
        )
        places = np.searchsorted(self.items[:-1], items)
        count = np.where(self.items[places] == items, self.counts[places], 0) - is_edge
        is_one_way = self.graph.directed and not self.relations  # or the other's degree would give the edge away
        onward = self.degrees[self.side][other] * is_one_way
        alike = self.evidence.alike[nodes]
        of_node = [
            alike.max(axis=1).toarray(),
            (alike @ np.diff(self.evidence.passed_on.indptr)) / alike.sum(axis=1).clip(min=1e-9),
        ]
        more = np.log1p([count, onward, *(np.broadcast_to(values[:, None], items.shape) for values in of_node)])
        of_terms = [kind.features(nodes, items.clip(min=0), is_passed_on, count.clip(min=0)) for kind in self.by_terms]
        rows = np.moveaxis(np.vstack([by_content.features(scores, items), more, *of_terms]), 0, -1).astype(np.float16)
        return items, rows, is_edge, (items >= 0) & (other != own) & self._are_possible(own, other, relation)

    def _are_possible(self, own: np.ndarray, other: np.ndarray, relation: np.ndarray) -> np.ndarray:
        edges = np.stack([own, other, relation] if self.side == OUT else [other, own, relation])
        if self.relations:
            return self.relations.are_possible(edges.reshape(3, -1)).reshape(own.shape)
        return self.graph.joined[tuple(self.graph.nodes.type_ids[edges[:RELATION]])]
