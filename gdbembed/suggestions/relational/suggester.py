"""From a relational model and its graph to suggestions, each with a confidence and a reason."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gdbembed.evaluation.metrics import TOP
from gdbembed.graph.steps import Queries
from gdbembed.models.core.probability import MISSING_PER_EDGE, SUREST
from gdbembed.suggestions.confidence import Confidence
from gdbembed.suggestions.history import Outlook
from gdbembed.suggestions.ranker import Ranker
from gdbembed.suggestions.relational import slots
from gdbembed.suggestions.relational.evidence import Evidence, Found
from gdbembed.suggestions.relational.rules import RuleBook


class Lists(NamedTuple):
    """A row for each query, best first."""

    nodes: np.ndarray  # padded with −1
    traits: np.ndarray  # what a confidence is made from, along a third axis
    rule: np.ndarray  # the surest that leads to each, or −1
    by_rules: np.ndarray  # the nodes that the rules alone would list


class Best(NamedTuple):
    """An entry for each suggestion, by node and then rank."""

    node: np.ndarray
    other: np.ndarray
    rank: np.ndarray
    confidence: np.ndarray
    rule: np.ndarray

    def take(self, which: np.ndarray) -> "Best":
        return Best(*(part[which] for part in self))


def ranked(found: Found, ranker: Ranker, count: int = TOP) -> Lists:
    """A guess's traits are its score, the best in its list, what the node lacks, and how active it is."""
    targets = found.candidates.targets
    scores = ranker.scores(found.candidates)
    best, surest = (np.argsort(-merit, axis=1, kind="stable")[:, :count] for merit in (scores, found.rule_confidence))
    rows = np.arange(len(targets))[:, None]
    scores = scores[rows, best].clip(-30, 30)
    of_nodes = np.vstack([found.slot[[slots.LACK, slots.COUNT, slots.LEAST]], found.activity])
    traits = np.broadcast_arrays(scores, scores[:, :1], *of_nodes[..., None])
    by_rules = np.where(found.rule[rows, surest] >= 0, targets[rows, surest], -1)
    return Lists(targets[rows, best], np.stack(traits, axis=-1), found.rule[rows, best], by_rules)


def lists_for(evidence: Evidence, ranker: Ranker, queries: Queries) -> Lists:
    return Lists(*evidence.for_each(lambda found: ranked(found, ranker), queries))


@dataclass(frozen=True)
class RelationSuggester:
    """All that `teaching` fits."""

    book: RuleBook = field(default_factory=RuleBook)
    ranker: Ranker = field(default_factory=Ranker)
    confidence: Confidence = field(default_factory=Confidence)
    outlook: Outlook | None = None  # if it predicts what comes next, and not what is missing
    lifts: dict[str, list[float]] = field(default_factory=dict)  # multiply the odds of a relation, along and against

    def best(self, evidence: Evidence, found: Found, count: int) -> Best:
        """Up to `count` for each node."""
        lists = ranked(found, self.ranker, count)
        rows, places = listed = np.nonzero(lists.nodes >= 0)
        if self.confidence.curves:
            chance = self.confidence.of_traits(lists.traits[listed])
            if lifts := self.lifts.get(evidence.knowledge.relations.graph.relations[found.label // 2]):
                chance = np.minimum(chance / (chance + (1 - chance) / lifts[found.label % 2]), SUREST)
        else:  # with no hidden edge to go by, it is the chance that any absent pair has
            chance = np.full(len(rows), MISSING_PER_EDGE * min(evidence.along(found.label).graph.density, 1))
        return Best(found.nodes[rows], lists.nodes[listed], places + 1, chance, lists.rule[listed])

    def to_json(self) -> dict[str, Any]:
        taught = {"layers": self.ranker.to_json(), "confidence": self.confidence.to_json()}
        return {"rules": self.book.to_json(), **taught, "outlook": self.outlook, "lifts": self.lifts}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "RelationSuggester":
        ranker, confidence = Ranker.from_json(stored["layers"]), Confidence.from_json(stored["confidence"])
        book, lifts = RuleBook.from_json(stored["rules"]), stored.get("lifts", {})
        return RelationSuggester(book, ranker, confidence, Outlook.stored_in(stored), lifts)
