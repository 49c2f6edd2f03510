"""The candidates for a node's edges of one label, with what the model, the rules and the slots say about them."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gdbembed.engines.relation_scorer import RelationScorer
from gdbembed.graph.steps import Queries, Steps, span
from gdbembed.graph.triples import Relations, all_edges, grouped
from gdbembed.runtime.blas import one_blas_thread
from gdbembed.runtime.jit import compiled
from gdbembed.runtime.largest import largest
from gdbembed.suggestions import by_content
from gdbembed.suggestions.evidence import AGAINST_PRIOR, RESOLUTION, Candidates
from gdbembed.suggestions.history import Outlook
from gdbembed.suggestions.relational import rules, slots
from gdbembed.suggestions.relational.history import AGAIN, TRENDING, RelationHistory
from gdbembed.suggestions.relational.rules import RuleBook

FROM_MODEL, FROM_RULES = 70, 30  # candidates
FEW = 500  # more are found quicker by sorting all
ABSENT = 1e9  # the energy of padding
FARTHEST = 15.0  # nats behind the model's best, beyond which it matters no more
BY_CONTENT = -2  # in place of a rule, where none leads to a candidate that nodes like the source have


class Found(NamedTuple):
    """For some nodes and one label, a row each."""

    label: int
    nodes: np.ndarray
    candidates: Candidates
    rule: np.ndarray  # each candidate's surest, or else −1 or BY_CONTENT
    rule_confidence: np.ndarray  # and that rule's
    slot: np.ndarray  # the features of `Slots`, at [feature, node]
    activity: np.ndarray  # the same of `History`; empty unless the candidates are for what comes next


class Knowledge:
    """What a graph says without a model."""

    def __init__(self, relations: Relations, outlook: Outlook | None = None) -> None:
        """With an `outlook`, it is about what comes next."""
        self.outlook = outlook
        self.relations = relations
        self.steps = Steps.of(relations.triples, relations.graph.num_nodes)
        self.slots = slots.Slots(self.steps, 2 * len(relations.sizes))
        self.history = RelationHistory(relations.graph, self.steps, outlook) if relations.graph.has_strengths else None
        self.log_degree = np.log1p(np.diff(self.steps.indptr), dtype=np.float32)
        sizes = np.repeat(relations.sizes, 2)
        fan_out = np.log((sizes + 1) / (np.bincount(self.slots.counts.indices, minlength=len(sizes)) + 1))
        fan_in = fan_out[np.arange(len(sizes)) ^ 1]
        self.of_labels = np.stack([np.log1p(sizes), fan_out, fan_in, np.repeat(relations.reciprocity, 2)])


class Evidence:
    def __init__(self, knowledge: Knowledge, book: RuleBook, scorer: RelationScorer) -> None:
        self.knowledge = knowledge
        self.book = book
        self.scorer = scorer
        self.along = scorer.along
        self._everyone = np.arange(knowledge.relations.graph.num_nodes)
        self._local = threading.local()
        self._content_along = lru_cache(maxsize=4)(self._content)  # the work goes label by label

    def _content(self, label: int) -> by_content.ContentEvidence:
        return by_content.ContentEvidence(self.knowledge.relations.graph, all_edges(self.along(label).graph))

    def for_each(self, work: Callable[[Found], tuple[np.ndarray, ...]], queries: Queries) -> list[np.ndarray]:
        """Run `work` on blocks of the queries. It returns arrays with a row for each, which are joined in their order."""
        order, results = [], []
        with one_blas_thread():
            for label, places in grouped(queries[1]):
                order.append(places)
                blocks = self.along(label).rows(queries[0, places])
                results += [work(self._found(label, nodes, self._everyone, rows)) for nodes, rows in blocks]
        return [np.concatenate(parts)[np.argsort(np.concatenate(order))] for parts in zip(*results)]

    def of_one(self, node: int, label: int, count: int) -> Found:
        """With at least `count` candidates, if so many are possible."""
        ((nodes, rows),) = self.along(label).rows(np.array([node]))
        return self._found(label, nodes, self._everyone, rows, max(FROM_MODEL, min(count, rows.shape[1])))

    def among(self, nodes: np.ndarray, label: int, pool: np.ndarray) -> Found:
        """The model chooses its candidates from the pool, which is ascending. The rules choose from all nodes."""
        return self._found(label, nodes, pool, self.along(label).rows_among(nodes, pool))

    def _found(
        self, label: int, nodes: np.ndarray, pool: np.ndarray, rows: np.ndarray, from_model: int = FROM_MODEL
    ) -> Found:
        """`rows` are the model's energies for the pool, with NaN for what can be no edge."""
        knowledge, own, scorer = self.knowledge, self.book[label], self.along(label)
        if not hasattr(self._local, "place"):
            self._local.place = np.full(len(self._everyone), -1, np.int32)
        nodes = nodes.astype(np.int64)
        targets, energy = _lowest_absent(knowledge.steps, label, nodes, pool, rows, from_model)
        more = self._timely(label, nodes, targets) if knowledge.outlook else targets[:, :0]
        of_content = self._content_along(label).of_linked(nodes) if knowledge.relations.graph.content else []
        if of_content:
            more = np.hstack([more, by_content.further(scorer.graph, nodes, np.hstack([more, targets]), of_content)])
        targets, energy = np.hstack([more, targets]), np.hstack([np.full(more.shape, ABSENT, np.float32), energy])
        from_model += more.shape[1]
        possible = rules.Possible(label, scorer.graph.nodes.type_ids, np.ascontiguousarray(scorer.graph.joined))
        by_rules, rule = rules.apply(
            knowledge.steps, own.bodies, own.confidence, nodes, targets, from_model, possible, self._local.place
        )
        added = np.nonzero((targets >= 0) & (energy == ABSENT))
        energy[added] = scorer(np.stack([nodes[added[0]], targets[added]]))
        order = np.arange(len(nodes))[:, None], np.argsort(energy, axis=1, kind="stable")
        targets, energy, rule, by_rules = targets[order], energy[order], rule[order], by_rules[:, *order]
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
            *of_others.reshape(len(of_others), *targets.shape),
            knowledge.log_degree[nodes, None],
            knowledge.log_degree[targets],
            *knowledge.of_labels[:, label],
            targets == nodes[:, None],
        ]
        belief = 0.2 * np.exp(log_share) + by_rules[rules.BEST] + 0.1 * by_rules[rules.BY_RULE]
        if of_content:
            features += list(by_content.features(of_content, targets))
            votes = by_content.looked_up(of_content[0], targets)
            rule[(rule < 0) & (votes > 0)] = BY_CONTENT
            belief += votes
        merit = 8 + 2 * np.log(belief)
        stacked = np.array(np.broadcast_arrays(*features), np.float32)
        prior, activity = np.zeros(1, np.float32), of_nodes[:0]
        if history := knowledge.history:
            of_history, is_against = history.features(np.repeat(nodes, targets.shape[1]), label, others)
            stacked = np.vstack([stacked, of_history.reshape(len(of_history), *targets.shape)])
            prior = AGAINST_PRIOR * is_against.reshape(targets.shape)
            activity = history.activity(nodes, label).T if knowledge.outlook else activity
        candidates = Candidates(targets, np.zeros(1, bool), prior, merit, stacked)
        return Found(label, nodes, candidates, rule, by_rules[rules.BEST], of_nodes, activity)

    def _timely(self, label: int, nodes: np.ndarray, listed: np.ndarray) -> np.ndarray:
        """Candidates beside those that are listed, padded with −1: what is popular of late, and what may repeat."""
        history, graph = self.knowledge.history, self.along(label).graph
        assert history
        pool = history.trending(label, 2 * TRENDING)
        order, types = np.argsort(pool), graph.nodes.type_ids
        is_possible = graph.joined[types[nodes, None], types[pool]] & (nodes[:, None] != pool)
        places = np.where(is_possible, np.arange(len(pool), dtype=np.float32), np.float32(np.nan))
        rows = np.ascontiguousarray(places[:, order])
        trending = _lowest_absent(self.knowledge.steps, label, nodes, pool[order].astype(np.int64), rows, TRENDING)[0]
        trending = trending[:, :TRENDING]
        trending[(trending[:, :, None] == listed[:, None]).any(axis=2)] = -1
        return np.hstack([trending, history.strongest(nodes, label, AGAIN)])


@compiled
def _lowest_absent(
    steps: Steps, label: int, nodes: np.ndarray, pool: np.ndarray, rows: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each node, those of the pool that it has no edge to and that have the lowest energies, and those energies.

    Both have room for the rules' candidates.
    """
    targets = np.full((len(nodes), count + FROM_RULES), -1, np.int32)
    energy = np.full(targets.shape, ABSENT, np.float32)
    for i, node in enumerate(nodes):
        merit = np.where(np.isnan(rows[i]), np.float32(-np.inf), -rows[i])
        first, end = span(steps.indptr, steps.labels, node, label)
        for taken in steps.ends[first:end]:
            place = np.searchsorted(pool, taken)
            if place < len(pool) and pool[place] == taken:
                merit[place] = -np.inf
        best = largest(merit, count) if count <= FEW else np.argsort(-merit, kind="mergesort")[:count]
        for at, place in enumerate(best):
            if merit[place] > -np.inf:
                targets[i, at], energy[i, at] = pool[place], -merit[place]
    return targets, energy
