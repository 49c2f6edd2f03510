"""The candidates for a node's edges of one label, with what the model, the rules and the slots say about them."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gdbembed.engines.relation_scorer import RelationScorer
from gdbembed.graph.steps import Queries, Steps, span
from gdbembed.graph.triples import Relations, grouped
from gdbembed.runtime.blas import one_blas_thread
from gdbembed.runtime.jit import compiled
from gdbembed.suggestions.evidence import RESOLUTION, Candidates
from gdbembed.suggestions.relational import rules, slots
from gdbembed.suggestions.relational.rules import RuleBook
from gdbembed.suggestions.scratch import largest

FROM_MODEL, FROM_RULES = 70, 30  # candidates
FEW = 500  # more are found quicker by sorting all
FARTHEST = 15.0  # nats behind the model's best, beyond which it matters no more


class Found(NamedTuple):
    """For some nodes and one label, a row each."""

    label: int
    nodes: np.ndarray
    candidates: Candidates
    rule: np.ndarray  # each candidate's surest, or −1
    rule_confidence: np.ndarray  # and that rule's
    slot: np.ndarray  # the features of `Slots`, at [feature, node]


class Knowledge:
    """What a graph says without a model."""

    def __init__(self, relations: Relations) -> None:
        self.relations = relations
        self.steps = Steps.of(relations.triples, relations.graph.num_nodes)
        self.slots = slots.Slots(self.steps, 2 * len(relations.sizes))
        self.log_degree = np.log1p(np.diff(self.steps.indptr), dtype=np.float32)
        sizes = np.repeat(relations.sizes, 2)
        fan_out = np.log((sizes + 1) / (np.bincount(self.slots.counts.indices, minlength=len(sizes)) + 1))
        fan_in = fan_out[np.arange(len(sizes)) ^ 1]
        self.of_labels = np.stack([np.log1p(sizes), fan_out, fan_in, np.repeat(relations.reciprocity, 2)])


class Evidence:
    def __init__(self, knowledge: Knowledge, book: RuleBook, scorer: RelationScorer) -> None:
        self.knowledge = knowledge
        self.book = book
        self.along = scorer.along
        self._local = threading.local()

    def for_each(self, work: Callable[[Found], tuple[np.ndarray, ...]], queries: Queries) -> list[np.ndarray]:
        """Run `work` on blocks of the queries. It returns arrays with a row for each, which are joined in their order."""
        order, results = [], []
        with one_blas_thread():
            for label, places in grouped(queries[1]):
                order.append(places)
                blocks = self.along(label).rows(queries[0, places])
                results += [work(self._found(label, nodes, rows, FROM_MODEL)) for nodes, rows in blocks]
        return [np.concatenate(parts)[np.argsort(np.concatenate(order))] for parts in zip(*results)]

    def of_one(self, node: int, label: int, count: int) -> Found:
        """With at least `count` candidates, if so many are possible."""
        ((nodes, rows),) = self.along(label).rows(np.array([node]))
        return self._found(label, nodes, rows, max(FROM_MODEL, min(count, rows.shape[1])))

    def _found(self, label: int, nodes: np.ndarray, rows: np.ndarray, from_model: int) -> Found:
        """`rows` are the model's energies, with NaN for what can be no edge."""
        knowledge, own = self.knowledge, self.book[label]
        if not hasattr(self._local, "place"):
            self._local.place = np.full(rows.shape[1], -1, np.int32)
        nodes = nodes.astype(np.int64)
        targets = np.full((len(nodes), from_model + FROM_RULES), -1, np.int32)
        _lowest_absent(knowledge.steps, label, nodes, rows, targets[:, :from_model])
        by_rules, rule = rules.apply(
            knowledge.steps, own.bodies, own.confidence, nodes, targets, from_model, rows, self._local.place
        )
        energy = np.where(targets >= 0, np.take_along_axis(rows, targets.clip(min=0), axis=1), 1e9)
        behind = np.minimum(energy - energy[:, :1], FARTHEST)
        log_share = -behind - np.log(np.exp(-behind).sum(axis=1, keepdims=True))
        of_nodes = knowledge.slots.features(np.stack(np.broadcast_arrays(nodes, label)))
        others = targets.ravel().clip(min=0)
        of_others = knowledge.slots.features(np.stack(np.broadcast_arrays(others, label ^ 1)))
        features = [
            np.minimum(energy, 3 * FARTHEST),
            behind,
            log_share,
            np.exp(log_share),
            np.log1p(np.minimum(np.arange(targets.shape[1]), FROM_MODEL)),
            *np.log1p(RESOLUTION * by_rules),
            *(
                by_rules[at] / (by_rules[at].max(axis=1, keepdims=True) + 1e-3)
                for at in (rules.BEST, rules.BY_RULE, rules.BY_PATH, rules.BY_WALK)
            ),
            np.log1p(RESOLUTION * by_rules[rules.BEST].max(axis=1, keepdims=True)),
            *of_nodes[..., None],
            *of_others.reshape(-1, *targets.shape),
            knowledge.log_degree[nodes, None],
            knowledge.log_degree[targets],
            *knowledge.of_labels[:, label],
            targets == nodes[:, None],
        ]
        merit = 8 + 2 * np.log(0.2 * np.exp(log_share) + by_rules[rules.BEST] + 0.1 * by_rules[rules.BY_RULE])
        stacked = np.array(np.broadcast_arrays(*features), np.float32)
        candidates = Candidates(targets, np.zeros(1, bool), np.zeros(1, np.float32), merit, stacked)
        return Found(label, nodes, candidates, rule, by_rules[rules.BEST], of_nodes)


@compiled
def _lowest_absent(steps: Steps, label: int, nodes: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Put NaN at the edges that each node has, and the places of its row's lowest energies in `out`."""
    for i, node in enumerate(nodes):
        first, end = span(steps.indptr, steps.labels, node, label)
        for taken in steps.ends[first:end]:
            rows[i, taken] = np.nan
        merit = np.where(np.isnan(rows[i]), np.float32(-np.inf), -rows[i])
        count = out.shape[1]
        best = largest(merit, count) if count <= FEW else np.argsort(-merit, kind="mergesort")[:count]
        for at, target in enumerate(best):
            out[i, at] = target if merit[target] > -np.inf else -1
