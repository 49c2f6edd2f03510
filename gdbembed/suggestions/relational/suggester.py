"""From a relational model and its graph to suggestions, each with a confidence and a reason."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gdbembed.evaluation.metrics import TOP
from gdbembed.graph.steps import Queries
from gdbembed.models.core.probability import MISSING_PER_EDGE
from gdbembed.suggestions.confidence import Confidence
from gdbembed.suggestions.ranker import Ranker
from gdbembed.suggestions.relational import slots
from gdbembed.suggestions.relational.evidence import Evidence, Found
from gdbembed.suggestions.relational.paths import a_path
from gdbembed.suggestions.relational.rules import RuleBook


class Lists(NamedTuple):
    """A row for each query, best first."""

    nodes: np.ndarray  # padded with −1
    traits: np.ndarray  # what a confidence is made from, along a third axis
    rule: np.ndarray  # the surest that leads to each, or −1
    by_rules: np.ndarray  # the nodes that the rules alone would list


def ranked(found: Found, ranker: Ranker, count: int = TOP) -> Lists:
    """A guess's traits are its score, the best in its list, and what the node lacks."""
    targets = found.candidates.targets
    scores = ranker.scores(found.candidates)
    best, surest = (np.argsort(-merit, axis=1, kind="stable")[:, :count] for merit in (scores, found.rule_confidence))
    rows = np.arange(len(targets))[:, None]
    scores = scores[rows, best].clip(-30, 30)
    traits = np.broadcast_arrays(scores, scores[:, :1], *found.slot[[slots.LACK, slots.COUNT, slots.LEAST], :, None])
    by_rules = np.where(found.rule[rows, surest] >= 0, targets[rows, surest], -1)
    return Lists(targets[rows, best], np.stack(traits, axis=-1), found.rule[rows, best], by_rules)


def lists_for(evidence: Evidence, ranker: Ranker, queries: Queries) -> Lists:
    return Lists(*evidence.for_each(lambda found: ranked(found, ranker), queries))


@dataclass(frozen=True)
class RelationSuggester:
    """All that `teaching` fits."""

    book: RuleBook
    ranker: Ranker
    confidence: Confidence

    def suggest(self, evidence: Evidence, node: int, label: int, count: int) -> tuple[np.ndarray, ...]:
        """Up to `count` nodes, best first, with the confidence and the rule of each."""
        lists = ranked(evidence.of_one(node, label, count), self.ranker, count)
        listed = lists.nodes >= 0
        traits = lists.traits[listed]
        if self.confidence.curves:
            chance = self.confidence.of_traits(traits)
        else:  # with no hidden edge to go by, it is the chance that any absent pair has
            chance = np.full(len(traits), MISSING_PER_EDGE * min(evidence.along(label).graph.density, 1))
        return lists.nodes[listed], chance, lists.rule[listed]

    def to_json(self) -> dict[str, Any]:
        return {"rules": self.book.to_json(), "layers": self.ranker.to_json(), "confidence": self.confidence.to_json()}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "RelationSuggester":
        ranker, confidence = Ranker.from_json(stored["layers"]), Confidence.from_json(stored["confidence"])
        return RelationSuggester(RuleBook.from_json(stored["rules"]), ranker, confidence)


def reason(evidence: Evidence, node: int, label: int, other: int, rule: int) -> str:
    """The path of the surest rule, from the edge's source to its target; or else what the model has to go on."""
    steps, graph = evidence.knowledge.steps, evidence.knowledge.relations.graph
    name = graph.relations[label // 2]
    if rule < 0:
        count = len(steps.ends_of(other, label ^ 1))
        edges = f"{count:,} {'outgoing' if label % 2 else 'incoming'} {name} edge{'s' * (count != 1)}"
        return (
            f"No path rule leads there. The model places the two together, and {graph.keys[other].as_py()} has {edges}."
        )
    rules = evidence.book[label]
    body = [step for step in rules.bodies[rule].tolist() if step >= 0]
    path = a_path(steps, node, other, rules.bodies[rule])
    if label % 2:
        path, body = path[::-1], [step ^ 1 for step in reversed(body)]
    arrows = [("<-[{}]-" if step % 2 else "-[{}]->").format(graph.relations[step // 2]) for step in body]
    first, *rest = (f"({key})" for key in graph.keys.take(path).to_pylist())
    text = first + "".join(arrow + key for arrow, key in zip(arrows, rest))
    return f"{text}. Of {rules.reached[rule]:,} sampled pairs with such a path, {rules.found[rule]:,} have the relation {name}."
