"""One node's suggestions on request, from a stored ranker. What the evidence needs is worked out once."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from gdbembed.engines.relation_scorer import RelationScorer
from gdbembed.graph.graph import Graph
from gdbembed.graph.triples import grouped
from gdbembed.suggestions import evidence
from gdbembed.suggestions.guesses import guess
from gdbembed.suggestions.relational.evidence import Evidence, Knowledge
from gdbembed.suggestions.relational.reasons import reasons_for, sentences
from gdbembed.suggestions.relational.suggester import Best, RelationSuggester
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
        self.evidence = lru_cache(maxsize=1)(
            lambda count: evidence.Evidence(graph, seed, count=count, outlook=self.suggester.outlook)
        )

    def suggest(self, node: int, labels: Sequence[int], count: int) -> Answer:
        guesses = guess(self.evidence(max(count, self.usual_count)), self.suggester.ranker, np.array([node]))
        places = np.flatnonzero(guesses.targets[0] >= 0)[:count]
        confidence = self.suggester.confidence(guesses, self.graph)[0, places]
        return Answer(guesses.targets[0, places], np.zeros_like(places), {"confidence": confidence})


class RelationAsking:
    def __init__(self, stored: dict[str, Any], scorer: RelationScorer) -> None:
        self.suggester = RelationSuggester.from_json(stored)
        self.evidence = Evidence(Knowledge(scorer.relations, self.suggester.outlook), self.suggester.book, scorer)

    def suggest(self, node: int, labels: Sequence[int], count: int) -> Answer:
        evidence, graph = self.evidence, self.evidence.knowledge.relations.graph
        lists = [self.suggester.best(evidence, evidence.of_one(node, label, count), count) for label in labels]
        every = Best(*map(np.concatenate, zip(*lists)))
        places = np.argsort(-every.confidence, kind="stable")[:count]
        best, label_of = every.take(places), np.repeat(labels, [len(listed.node) for listed in lists])[places]
        texts = np.empty(len(places), object)
        for label, own in grouped(label_of):
            some = best.take(own)
            reasons = reasons_for(evidence, label, some.node, some.other, some.rule)
            texts[own] = sentences(graph, label, node, some.other, reasons, bool(self.suggester.outlook))
        return Answer(best.other, label_of, {"confidence": best.confidence, "reason": texts.tolist()})
