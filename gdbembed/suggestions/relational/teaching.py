"""Teaching the ranker on edges that the model and the rules never met, and calibrating it on others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gdbembed.evaluation.metrics import TOP
from gdbembed.evaluation.relations import RelationEvaluator, within_budget
from gdbembed.graph import csr
from gdbembed.graph.steps import Queries, both_ways
from gdbembed.graph.triples import Triples, grouped
from gdbembed.models.core.probability import MISSING_PER_EDGE
from gdbembed.suggestions import confidence, ranker
from gdbembed.suggestions.ranker import Examples, Ranker
from gdbembed.suggestions.relational import slots
from gdbembed.suggestions.relational.evidence import Evidence, Found, Knowledge
from gdbembed.suggestions.relational.suggester import Lists, lists_for

TAUGHT_PAIRS = 500_000_000  # about how many energies a fold's lessons may take
SLOTS_DRAWN = 300_000  # at random, of which those that seem to lack more are likelier to be asked about
FEWEST_SLOTS = 300
USUAL_EDGES = 20  # that count as found and as expected for every label, so that a rare one keeps the shared curves
MOST_TRENDING = 2000  # that the baseline of recent popularity chooses from


class Fold(NamedTuple):
    evidence: Evidence  # from the training graph, and the model of that
    evaluator: RelationEvaluator
    validation: Triples


class Taught(NamedTuple):
    ranker: Ranker
    confidence: confidence.Confidence
    rankers: list[Ranker]  # for each fold, with nothing learned from its test edges
    lists: list[Lists]  # what those make of its questions


def teach(folds: Sequence[Fold], labels: Sequence[int], seed: int) -> Taught:
    """A single fold teaches by its validation edges. Several teach each other, half by half."""
    if len(folds) == 1:
        rankers = [ranker.fit(lessons(folds[0].evidence, folds[0].validation), seed)]
    else:
        each = [lessons(fold.evidence, np.hstack([fold.validation, fold.evaluator.edges])) for fold in folds]
        rankers = [ranker.fit([one for some in each[1 - half :: 2] for one in some], seed) for half in range(2)]
    own = [rankers[at % 2] for at in range(len(folds))]
    lists = [lists_for(fold.evidence, ranking, fold.evaluator.queries) for fold, ranking in zip(folds, own)]
    records = [record(*parts, labels, seed)[0] for parts in zip(folds, own, lists)]
    return Taught(Ranker.mean(rankers), confidence.fit(records), own, lists)


def _ids(queries: Queries) -> np.ndarray:
    return csr.pack(*queries)


def _are_answers(queries: Queries, lists: np.ndarray, hidden: Triples) -> np.ndarray:
    """Which nodes, in a row for each query, make one of the hidden edges."""
    asked, answers = both_ways(hidden)
    which = np.unique(np.append(_ids(asked), _ids(queries)), return_inverse=True)[1]
    return np.isin(csr.pack(which[len(answers) :, None], lists), csr.pack(which[: len(answers)], answers))


def lessons(evidence: Evidence, hidden: Triples) -> list[Examples]:
    """Only queries with a hidden answer among their candidates give examples."""
    if not hidden.size:
        return []
    nodes = evidence.knowledge.relations.graph.num_nodes
    queries = np.unique(both_ways(within_budget(hidden, TAUGHT_PAIRS, nodes))[0], axis=1)

    def features(found: Found) -> tuple[np.ndarray, ...]:
        return found.candidates.targets, np.moveaxis(found.candidates.features, 0, -1).astype(np.float16)

    targets, rows = evidence.for_each(features, queries)
    is_edge = _are_answers(queries, targets, hidden)
    used = is_edge.any(axis=1, keepdims=True) & (targets >= 0)
    return [Examples(rows[used], is_edge[used])]


def record(
    fold: Fold, ranking: Ranker, tested: Lists, labels: Sequence[int], seed: int, happened: float | None = None
) -> tuple[confidence.Record, np.ndarray]:
    """How the lists did: those of the test edges' queries, and those of a sample of all others; and each row's label.

    For a period, the test edges are a sample of so many that `happened`.
    """
    evaluator, knowledge = fold.evaluator, fold.evidence.knowledge
    queries, firsts = np.unique(evaluator.queries, axis=1, return_index=True)
    others, weights = _sampled_queries(knowledge, labels, max(len(firsts) // 2, FEWEST_SLOTS), seed)
    is_new = ~np.isin(_ids(others), _ids(queries))
    parts = [Lists(*(part[firsts] for part in tested))]
    parts += [lists_for(fold.evidence, ranking, others[:, is_new])] if is_new.any() else []
    lists = Lists(*(np.concatenate(some) for some in zip(*parts)))
    asked = np.hstack([queries, others[:, is_new]])
    is_hidden = _are_answers(asked, lists.nodes, evaluator.edges)
    is_absent = ~_are_answers(asked, lists.nodes, evaluator.hidden)
    weight = np.append(np.ones(len(firsts)), weights[is_new])[:, None]
    edges = evaluator.whole.sizes[np.asarray(labels)[::2] // 2].sum()
    worth = (happened or MISSING_PER_EDGE * edges) / evaluator.edges.shape[1]
    listed = lists.nodes >= 0
    whole = confidence.Record(lists.traits[listed], worth * is_hidden[listed], (weight * is_absent)[listed])
    return whole, asked[1, np.nonzero(listed)[0]]


def lifts(fitted: confidence.Confidence, record: confidence.Record, labels: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` labels, by how much its suggestions of a period came true more often than the curves say."""
    if not fitted.curves:
        return np.ones(count)
    expected = np.bincount(labels, fitted.of_traits(record.traits) * (record.hidden + record.other), count)
    prior = USUAL_EDGES * record.hidden.max()
    return (np.bincount(labels, record.hidden, count) + prior) / (expected + prior)


def _sampled_queries(knowledge: Knowledge, labels: Sequence[int], count: int, seed: int) -> tuple[Queries, np.ndarray]:
    """About `count`, and how many each stands for."""
    random = np.random.default_rng([seed, 23])
    every = knowledge.relations.graph.num_nodes * len(labels)
    nodes, places = np.divmod(random.choice(every, min(SLOTS_DRAWN, every), replace=False), len(labels))
    queries = np.stack([nodes, np.asarray(labels)[places]])
    likeness = np.exp(knowledge.slots.features(queries)[slots.LACK].clip(max=1) / 2)
    chance = np.minimum(count * likeness / likeness.sum(), 1)
    kept = random.random(len(chance)) < chance
    return queries[:, kept], every / len(chance) / chance[kept]


def most_popular(knowledge: Knowledge, queries: Queries, of_late: bool = False) -> np.ndarray:
    """A baseline: for each query, the nodes that most edges of its label lead to, but for those that it has."""
    lists = np.full((queries.shape[1], TOP), -1)
    counts = knowledge.slots.counts.tocsc()
    for label, places in grouped(queries[1]):
        own = slice(*counts.indptr[label ^ 1 : (label ^ 1) + 2])
        popular = counts.indices[own][np.argsort(-counts.data[own], kind="stable")]
        if of_late and knowledge.history:
            popular = knowledge.history.trending(label, MOST_TRENDING)
        for place in places:
            taken = np.append(knowledge.steps.ends_of(queries[0, place], label), queries[0, place])
            listed = popular[: len(taken) + TOP]
            listed = listed[~np.isin(listed, taken)][:TOP]
            lists[place, : len(listed)] = listed
    return lists
