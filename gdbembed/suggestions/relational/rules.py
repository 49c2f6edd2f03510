"""Path rules: sequences of labels that tend to end where an edge of some label does."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gdbembed.graph.steps import Steps, span
from gdbembed.graph.triples import grouped
from gdbembed.runtime.jit import compiled, parallel
from gdbembed.runtime.largest import largest
from gdbembed.suggestions.relational.paths import LONGEST, MOST_PATHS, bodies_between, follow, outcomes, path_room

EDGES_SEARCHED, SOURCES_TRIED = 400, 300  # of each label, to find bodies and to measure them
TRIED = 12, 80, 40, 40  # bodies of each length, the commonest first
KEPT = 64  # rules of each label, by how many edges they find and how surely
DOUBT = 10  # added to the ends that a rule reached, so that a few lucky ones make no confidence
FEWEST_EDGES = 2  # that a rule must have found
# What the rules say about a node: the three best confidences; their sums by rule, by path, and by the chance of a walk; and
# for each length, the best confidence and then that last sum.
BEST, BY_RULE, BY_PATH, BY_WALK, BY_LENGTH = 0, 3, 4, 5, 6
FEATURES = BY_LENGTH + 2 * LONGEST


class Rules(NamedTuple):
    """Those of one label, surest first."""

    bodies: np.ndarray
    reached: np.ndarray  # ends, from sources that have the label
    found: np.ndarray  # those of them that were edges

    @property
    def confidence(self) -> np.ndarray:
        return (self.found / (self.reached + DOUBT)).astype(np.float32)


NO_RULES = Rules(np.empty((0, LONGEST), np.int16), np.empty(0, np.int64), np.empty(0, np.int64))


@dataclass(frozen=True)
class RuleBook:
    by_label: dict[int, Rules] = field(default_factory=dict)

    @staticmethod
    def mined(steps: Steps, labels: Sequence[int], seed: int, threads: int | None) -> "RuleBook":
        places = dict(grouped(steps.labels))
        present = [label for label in labels if label in places]
        found = parallel(lambda label: _mine(steps, label, places[label], seed), present, threads)
        return RuleBook(dict(zip(present, found)))

    def __getitem__(self, label: int) -> Rules:
        return self.by_label.get(label, NO_RULES)

    def to_json(self) -> dict[str, Any]:
        return {str(label): np.column_stack(rules).tolist() for label, rules in self.by_label.items()}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "RuleBook":
        tables = {int(label): np.array(rows, np.int64).reshape(-1, LONGEST + 2) for label, rows in stored.items()}
        return RuleBook(
            {label: Rules(t[:, :LONGEST].astype(np.int16), *t[:, LONGEST:].T) for label, t in tables.items()}
        )


def _mine(steps: Steps, label: int, places: np.ndarray, seed: int) -> Rules:
    """`places` are those of the label's steps."""
    random = np.random.default_rng([seed, 21, label])
    some = random.choice(places, min(EDGES_SEARCHED, len(places)), replace=False)
    sources = np.searchsorted(steps.indptr, some, side="right") - 1
    bodies = _commonest(bodies_between(steps, sources, steps.ends[some].astype(np.int64), label))
    everyone = np.unique(np.searchsorted(steps.indptr, places, side="right") - 1)
    reached, found = outcomes(
        steps, random.permutation(everyone)[:SOURCES_TRIED], label, bodies, np.zeros(len(steps.indptr), np.uint8)
    )
    tried = Rules(bodies, reached, found)
    kept = np.argsort(-tried.confidence * np.sqrt(found), kind="stable")[:KEPT]
    kept = kept[found[kept] >= FEWEST_EDGES]
    order = kept[np.argsort(-tried.confidence[kept], kind="stable")]
    return Rules(*(part[order] for part in tried))


def _commonest(between: np.ndarray) -> np.ndarray:
    """Of each length, the bodies that most edges have."""
    bodies = np.ascontiguousarray(between[:, 1:]).view(np.int64)[:, 0]
    distinct, which = np.unique(bodies, return_inverse=True)
    edges = np.bincount(np.unique(which * EDGES_SEARCHED + between[:, 0]) // EDGES_SEARCHED)
    ordered = distinct[np.argsort(-edges, kind="stable")].view(np.int16).reshape(-1, LONGEST)
    lengths = (ordered >= 0).sum(axis=1)
    return np.vstack([ordered[lengths == length][:most] for length, most in enumerate(TRIED, 1)])


class Possible(NamedTuple):
    """Which pairs of two nodes can be an edge with some label."""

    label: int
    types: np.ndarray  # of each node
    joined: np.ndarray  # at [the source's type, the target's]


@compiled
def apply(
    steps: Steps, bodies: np.ndarray, confidence: np.ndarray, sources: np.ndarray, targets: np.ndarray, given: int,
    possible: Possible, place: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """Add the nodes that the rules favour to each source's row of targets, after the `given` first ones, if they
    make a possible edge that is absent.

    Return the features at [feature, source, target], and each target's best rule or −1. `place` is −1 before and after.
    """
    indptr, labels, ends = steps
    features = np.zeros((FEATURES, *targets.shape), np.float32)
    best_rule = np.full(targets.shape, -1, np.int32)
    room, chance = path_room()
    lift = np.sqrt(confidence)
    most = given + len(bodies) * MOST_PATHS
    met, of_met, rules_of = (
        np.empty(most, np.int32),
        np.zeros((most, FEATURES), np.float32),
        np.empty((most, 3), np.int32),
    )
    for i, source in enumerate(sources):
        size = 0
        for rule in range(len(bodies)):
            length, count = follow(indptr, labels, ends, source, bodies[rule], room, chance)
            for node, walked in zip(room[length, :count, 0], chance[length]):
                if place[node] < 0:
                    place[node], met[size] = size, node
                    rules_of[size, 0], rules_of[size, 1], rules_of[size, 2] = rule, -1, 0  # first, last, count
                    size += 1
                row = place[node]
                of_met[row, BY_PATH] += confidence[rule]
                of_met[row, BY_WALK] += walked * lift[rule]
                of_met[row, BY_LENGTH + LONGEST + length - 1] += walked * lift[rule]
                if rules_of[row, 1] != rule:
                    if rules_of[row, 2] < BY_RULE:
                        of_met[row, BEST + rules_of[row, 2]] = confidence[rule]
                    of_met[row, BY_RULE] += confidence[rule]
                    of_met[row, BY_LENGTH + length - 1] = max(of_met[row, BY_LENGTH + length - 1], confidence[rule])
                    rules_of[row, 1] = rule
                    rules_of[row, 2] += 1

        merit = (
            of_met[:size, BEST]
            + of_met[:size, BY_RULE]
            + np.float32(0.1) * of_met[:size, BY_PATH]
            + of_met[:size, BY_WALK]
        )
        for row in range(size):
            merit[row] *= possible.joined[possible.types[source], possible.types[met[row]]]
        first, end = span(indptr, labels, source, possible.label)
        for unwanted in (targets[i, :given], ends[first:end]):
            for node in unwanted:
                if node >= 0 and place[node] >= 0:
                    merit[place[node]] = 0
        for at, row in enumerate(largest(merit, targets.shape[1] - given)):
            targets[i, given + at] = met[row] if merit[row] > 0 else -1
        for at, node in enumerate(targets[i]):
            if node >= 0 and place[node] >= 0:
                features[:, i, at] = of_met[place[node]]
                best_rule[i, at] = rules_of[place[node], 0]
        for node in met[:size]:
            place[node] = -1
        of_met[:size] = 0
    return features, best_rule
