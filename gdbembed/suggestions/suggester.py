"""From a graph to each node's suggestions."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gdbembed.evaluation.metrics import TOP
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import Pairs
from gdbembed.runtime.lists import pack
from gdbembed.suggestions.confidence import Confidence
from gdbembed.suggestions.evidence import Evidence, topped_up
from gdbembed.suggestions.guesses import Guesses, guess
from gdbembed.suggestions.history import Outlook
from gdbembed.suggestions.ranker import Ranker

# The model trains on the surest suggestions as if they were edges. More than these would blur the top of its lists.
LIKELY, LIKELY_A_NODE = 0.08, 3  # the confidence that a node's first few need
SURE = 0.3  # and any other
MOST_AN_EDGE = 0.15  # of them in all, for each edge of the graph


class Suggestions(NamedTuple):
    sources: np.ndarray
    targets: np.ndarray  # a row for each source, best first and padded with −1
    confidence: np.ndarray

    @staticmethod
    def of(guesses: Guesses, confidence: Confidence, graph: Graph) -> "Suggestions":
        return Suggestions(guesses.sources, guesses.targets, confidence(guesses, graph))

    def pairs(self) -> Pairs:
        rows, places = np.nonzero(self.targets >= 0)
        return np.stack([self.sources[rows], self.targets[rows, places]], dtype=np.int64)

    def surest(self, graph: Graph) -> Pairs:
        least = np.where(np.arange(TOP) < LIKELY_A_NODE, LIKELY, SURE)[: self.targets.shape[1]]
        rows, places = np.nonzero((self.confidence[:, :TOP] >= least) & (self.targets[:, :TOP] >= 0))
        best = np.argsort(-self.confidence[rows, places], kind="stable")[: int(MOST_AN_EDGE * len(graph.indices))]
        rows, places = rows[best], places[best]
        if topped_up(graph):
            is_lacking = np.arange(self.targets.shape[1]) < topped_up(graph) - graph.out_degree[self.sources, None]
            rows, places = np.hstack([[rows, places], np.nonzero(is_lacking & (self.targets >= 0))])
        return np.stack([self.sources[rows], self.targets[rows, places]], dtype=np.int64)

    def columns(self, count: int) -> dict[str, pa.Array]:
        """If the sources are all the nodes."""
        targets, confidence = self.targets[:, :count], self.confidence[:, :count]
        starts = np.append(0, np.cumsum((targets >= 0).sum(axis=1)))
        return {"suggested": pack(starts, targets[targets >= 0]), "confidence": pack(starts, confidence[targets >= 0])}


@dataclass(frozen=True)
class Suggester:
    """All that `teaching` fits. It depends on no model, and serves a graph that has changed a little as well."""

    ranker: Ranker = field(default_factory=Ranker)
    confidence: Confidence = field(default_factory=Confidence)
    outlook: Outlook | None = None  # if it predicts what comes next, and not what is missing

    def suggest(
        self, graph: Graph, count: int, seed: int, threads: int | None, sources: np.ndarray | None = None
    ) -> Suggestions:
        """`count`, and at least TOP, for each of the `sources`, which are ascending; by default for every node."""
        evidence = Evidence(graph, seed, threads, count, self.outlook)
        sources = np.arange(graph.num_nodes) if sources is None else sources
        return Suggestions.of(guess(evidence, self.ranker, sources), self.confidence, graph)

    def to_json(self) -> dict[str, Any]:
        return {"layers": self.ranker.to_json(), "confidence": self.confidence.to_json(), "outlook": self.outlook}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Suggester":
        outlook = Outlook.stored_in(stored)
        return Suggester(Ranker.from_json(stored["layers"]), Confidence.from_json(stored["confidence"]), outlook)
