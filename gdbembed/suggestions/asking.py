"""One node's suggestions on request, from a stored ranker. What the evidence needs is worked out once."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from gdbembed.engines.relation_scorer import RelationScorer
from gdbembed.graph.graph import Graph
from gdbembed.runtime.errors import InputError
from gdbembed.suggestions import evidence
from gdbembed.suggestions.guesses import guess
from gdbembed.suggestions.relational.evidence import Evidence, Knowledge
from gdbembed.suggestions.relational.suggester import RelationSuggester, reason
from gdbembed.suggestions.suggester import Suggester


class Answer(NamedTuple):
    """Best first."""

    nodes: np.ndarray
    labels: np.ndarray
    columns: dict[str, Any]


class Asking(Protocol):
    def suggest(self, node: int, labels: Sequence[int], count: int) -> Answer: ...


class PlainAsking:
    def __init__(self, stored: dict[str, Any], graph: Graph, seed: int, usual_count: int) -> None:
        self.suggester = Suggester.from_json(stored)
        self.graph = graph
        self.usual_count = usual_count
        self.evidence = lru_cache(maxsize=1)(lambda count: evidence.Evidence(graph, seed, count=count))

    def suggest(self, node: int, labels: Sequence[int], count: int) -> Answer:
        if labels[0] and self.graph.directed:
            raise InputError("Incoming suggestions need a graph with several relations. Use `predecessors`.")
        guesses = guess(self.evidence(max(count, self.usual_count)), self.suggester.ranker, np.array([node]))
        places = np.flatnonzero(guesses.targets[0] >= 0)[:count]
        confidence = self.suggester.confidence(guesses, self.graph)[0, places]
        return Answer(guesses.targets[0, places], np.zeros_like(places), {"confidence": confidence})


class RelationAsking:
    def __init__(self, stored: dict[str, Any], scorer: RelationScorer) -> None:
        self.suggester = RelationSuggester.from_json(stored)
        self.evidence = Evidence(Knowledge(scorer.relations), self.suggester.book, scorer)

    def suggest(self, node: int, labels: Sequence[int], count: int) -> Answer:
        lists = [self.suggester.suggest(self.evidence, node, label, count) for label in labels]
        nodes, confidence, rule = map(np.concatenate, zip(*lists))
        label_of = np.repeat(labels, [len(listed[0]) for listed in lists])
        best = np.argsort(-confidence, kind="stable")[:count]
        reasons = [
            reason(self.evidence, node, *row) for row in np.stack([label_of, nodes, rule], axis=1)[best].tolist()
        ]
        return Answer(nodes[best], label_of[best], {"confidence": confidence[best], "reason": reasons})
