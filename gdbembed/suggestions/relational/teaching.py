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
        rankers = [ranker.fit(_lessons(folds[0].evidence, folds[0].validation), seed)]
    else:
        lessons = [_lessons(fold.evidence, np.hstack([fold.validation, fold.evaluator.edges])) for fold in folds]
        rankers = [ranker.fit([one for some in lessons[1 - half :: 2] for one in some], seed) for half in range(2)]
    own = [rankers[at % 2] for at in range(len(folds))]
    lists = [lists_for(fold.evidence, ranking, fold.evaluator.queries) for fold, ranking in zip(folds, own)]
    records = [_record(*parts, labels, seed) for parts in zip(folds, own, lists)]
    return Taught(Ranker.mean(rankers), confidence.fit(records), own, lists)


def _ids(queries: Queries) -> np.ndarray:
    return csr.pack(*queries)


def _are_answers(queries: Queries, lists: np.ndarray, hidden: Triples) -> np.ndarray:
    """Which nodes, in a row for each query, make one of the hidden edges."""
    asked, answers = both_ways(hidden)
    which = np.unique(np.append(_ids(asked), _ids(queries)), return_inverse=True)[1]
    return np.isin(csr.pack(which[len(answers) :, None], lists), csr.pack(which[: len(answers)], answers))


def _lessons(evidence: Evidence, hidden: Triples) -> list[Examples]:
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


def _record(fold: Fold, ranking: Ranker, tested: Lists, labels: Sequence[int], seed: int) -> confidence.Record:
    """How the lists did: those of the test edges' queries, and those of a sample of all others."""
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
    worth = MISSING_PER_EDGE * edges / evaluator.edges.shape[1]
    listed = lists.nodes >= 0
    return confidence.Record(lists.traits[listed], worth * is_hidden[listed], (weight * is_absent)[listed])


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


def most_popular(knowledge: Knowledge, queries: Queries) -> np.ndarray:
    """A baseline: for each query, the nodes that most edges of its label lead to, but for those that it has."""
    lists = np.full((queries.shape[1], TOP), -1)
    counts = knowledge.slots.counts.tocsc()
    for label, places in grouped(queries[1]):
        own = slice(*counts.indptr[label ^ 1 : (label ^ 1) + 2])
        popular = counts.indices[own][np.argsort(-counts.data[own], kind="stable")]
        for place in places:
            taken = np.append(knowledge.steps.ends_of(queries[0, place], label), queries[0, place])
            listed = popular[: len(taken) + TOP]
            listed = listed[~np.isin(listed, taken)][:TOP]
            lists[place, : len(listed)] = listed
    return lists
