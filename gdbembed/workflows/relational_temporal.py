"""One model with relations from scratch, on edges that have times. The ranker reads the model, so each period has one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gdbembed.embedding import Embedding
from gdbembed.evaluation import time_baselines
from gdbembed.evaluation.metrics import TOP
from gdbembed.evaluation.relation_calibration import calibrate_relations, sample, with_base_rates
from gdbembed.evaluation.relations import RelationEvaluator, by_relation
from gdbembed.graph.graph import Graph
from gdbembed.graph.triples import Relations
from gdbembed.models.core.base import Model
from gdbembed.sampling.periods import Period, Timeline
from gdbembed.suggestions import confidence, ranker
from gdbembed.suggestions.history import Outlook
from gdbembed.suggestions.ranker import Ranker
from gdbembed.suggestions.relational import teaching
from gdbembed.suggestions.relational.evidence import Evidence, Knowledge
from gdbembed.suggestions.relational.stored import Lister
from gdbembed.suggestions.relational.suggester import Lists, RelationSuggester, lists_for
from gdbembed.training.job import Job
from gdbembed.training.state import TrainState
from gdbembed.workflows.measure import EvalResult
from gdbembed.workflows.relational import labels_of, rules_of, scorer_of, with_suggestions
from gdbembed.workflows.suggest import suggesting
from gdbembed.workflows.temporal import Schedule, about_the_test

MOST_HORIZONS = 3  # that confidences are fitted on, since one burst can fill a short horizon

Record = tuple[confidence.Record, np.ndarray]  # with each row's label


def train_relations_in_time(job: Job, timeline: Timeline, model: Model) -> Embedding:
    job = job.with_room_for(model)
    settings, outlook = job.settings, Outlook(timeline.unit, job.settings.repeats)
    validation = timeline.period(job.graph, 1)
    schedule, state = Schedule.validated(job, timeline, model, validation)
    lessons = []
    if settings.suggestions:
        with suggesting(job, "Learning to suggest"):
            lessons = teaching.lessons(
                _evidence(job, state, validation.past, outlook), validation.answers(job.settings.repeats)
            )
    del validation, state

    test = timeline.period(job.graph, 0)
    with job.seconds("measure"):
        state = schedule.train("Backtesting", test.past)
        result = _of_the_model(job, state, test)
        result = replace(result, metrics=result.metrics | about_the_test(job, timeline, test))
    suggester = RelationSuggester(outlook=outlook)
    if settings.suggestions:
        with suggesting(job, "Learning to suggest"):
            tested = ranker.fit(lessons, settings.seed)
            fold = _fold(job, state, test, outlook)
            lists = lists_for(fold.evidence, tested, fold.evaluator.queries)
            suggester = RelationSuggester(fold.evidence.book, tested, outlook=outlook)
            suggester = _calibrated(job, suggester, [_record(job, fold, tested, test, lists)])
            figures = _of_lists(job, fold, suggester, lists)
            lessons += teaching.lessons(fold.evidence, test.answers(job.settings.repeats))
            if timeline.horizon != timeline.unit:
                suggester = _calibrated(job, suggester, list(_of_horizons(job, timeline, schedule, suggester)))
            suggester = replace(suggester, ranker=Ranker.mean([tested, ranker.fit(lessons, settings.seed + 1)]))
        result = replace(
            result, metrics=result.metrics | {"suggestions": figures.pop("suggestions")}, baselines=figures
        )
        del fold
    del test, state, lessons  # what follows needs their memory

    with job.seconds("train"):
        state = schedule.train("Refitting", job.graph)
    with job.seconds("measure"):
        relations = Relations(job.graph)
        scorer, _ = with_base_rates(scorer_of(state, relations), relations, settings.seed)
    embedding = with_suggestions(job, scorer, schedule.record, result, suggester)
    schedule.clear()
    return embedding


def _evidence(job: Job, state: TrainState, graph: Graph, outlook: Outlook) -> Evidence:
    knowledge = Knowledge(Relations(graph), outlook)
    scorer, _ = with_base_rates(scorer_of(state, knowledge.relations), knowledge.relations, job.settings.seed)
    return Evidence(knowledge, rules_of(job, knowledge), scorer)


def _fold(job: Job, state: TrainState, period: Period, outlook: Outlook) -> teaching.Fold:
    """Its test edges are those that the suggestions are meant to find."""
    split = replace(period.as_test(), test=period.sample_of(period.answers(job.settings.repeats)))
    evaluator = RelationEvaluator(split, job.settings.seed)
    evaluator.hidden = period.answers(job.settings.repeats)  # all of them, where the test has a sample
    return teaching.Fold(_evidence(job, state, period.past, outlook), evaluator, split.validation)


def _of_the_model(job: Job, state: TrainState, test: Period) -> EvalResult:
    evaluator = RelationEvaluator(test.as_test(), job.settings.seed)
    scorer, absent = with_base_rates(scorer_of(state, evaluator.whole), evaluator.training, job.settings.seed)
    metrics = by_relation([evaluator], [evaluator.of_model(scorer)])
    calibration = calibrate_relations([sample(scorer, test.held_out, absent, job.predicted)], len(job.graph.relations))
    return EvalResult(metrics | {"folds": 1, "chance_hits_at_10": evaluator.chance()}, calibration)


def _of_lists(job: Job, fold: teaching.Fold, suggester: RelationSuggester, lists: Lists) -> dict[str, dict[str, Any]]:
    """The figures of the suggestions as they would be stored, and of each baseline."""
    evidence, evaluator = fold.evidence, fold.evaluator
    knowledge, queries = evidence.knowledge, evaluator.queries
    assert suggester.outlook
    methods = {
        "suggestions": Lister(knowledge, suggester, evidence.scorer).lists_for(queries),
        "in_degree": teaching.most_popular(knowledge, queries),
        "recent_popularity": teaching.most_popular(knowledge, queries, of_late=True),
        "decayed_ease": time_baselines.ease_lists(knowledge.relations.graph, suggester.outlook.unit, queries),
        "rules": lists.by_rules,
    }
    if job.settings.repeats:
        assert knowledge.history
        own = [knowledge.history.strongest(np.array([node]), label, TOP) for node, label in queries.T]
        methods["often_of_late"] = np.vstack(own)
    return {name: by_relation([evaluator], [evaluator.of_lists(lists)]) for name, lists in methods.items()}


def _of_horizons(job: Job, timeline: Timeline, schedule: Schedule, suggester: RelationSuggester) -> Iterator[Record]:
    """Each needs a model of its own past, so there are fewer of them than with one relation."""
    assert suggester.outlook
    for back, period in enumerate(timeline.horizons(job.graph, MOST_HORIZONS)):
        fold = _fold(job, schedule.train(f"Calibrating, horizon {back + 1}", period.past), period, suggester.outlook)
        lists = lists_for(fold.evidence, suggester.ranker, fold.evaluator.queries)
        yield _record(job, fold, suggester.ranker, period, lists)


def _record(job: Job, fold: teaching.Fold, ranking: Ranker, period: Period, lists: Lists) -> Record:
    happened = period.answers(job.settings.repeats).shape[1] / (1 if job.graph.directed else 2)
    return teaching.record(fold, ranking, lists, labels_of(job), job.settings.seed, happened)


def _calibrated(job: Job, suggester: RelationSuggester, records: list[Record]) -> RelationSuggester:
    each, labels = zip(*records)
    fitted = confidence.fit(each, of_period=True)
    pooled = confidence.Record(*map(np.concatenate, zip(*each)))
    lifts = teaching.lifts(fitted, pooled, np.concatenate(labels), 2 * len(job.graph.relations)).reshape(-1, 2).round(3)
    return replace(suggester, confidence=fitted, lifts=dict(zip(job.graph.relations, lifts.tolist())))
