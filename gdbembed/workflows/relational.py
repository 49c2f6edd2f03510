"""One model with relations from scratch: split, fit, measure, teach the ranker, and refit on every edge."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gdbembed.embedding import Embedding
from gdbembed.engines.relation_scorer import RelationScorer
from gdbembed.evaluation.evaluator import Scores, spaced
from gdbembed.evaluation.relation_calibration import calibrate_relations, sample, with_base_rates
from gdbembed.evaluation.relations import RelationEvaluator, by_relation
from gdbembed.graph.triples import RELATION, Relations
from gdbembed.models.core.base import Model
from gdbembed.record import Curve, Emphasis, TrainingRecord
from gdbembed.runtime.progress import log
from gdbembed.sampling.split import Split
from gdbembed.sampling.triple_split import TripleSplitter
from gdbembed.suggestions.confidence import Confidence
from gdbembed.suggestions.ranker import Ranker
from gdbembed.suggestions.relational import teaching
from gdbembed.suggestions.relational.evidence import Evidence, Knowledge
from gdbembed.suggestions.relational.rules import RuleBook
from gdbembed.suggestions.relational.stored import Lister
from gdbembed.suggestions.relational.suggester import RelationSuggester
from gdbembed.suggestions.renewing import Renewal
from gdbembed.training import emphasis, hyperparameters
from gdbembed.training.checkpoints import Checkpoints
from gdbembed.training.job import Job
from gdbembed.training.loop import TrainLoop
from gdbembed.training.state import TrainState
from gdbembed.workflows.calibrate import TRAINING_EDGES
from gdbembed.workflows.measure import EvalResult
from gdbembed.workflows.pipeline import affordable, fold_models
from gdbembed.workflows.postprocess import build_embedding
from gdbembed.workflows.suggest import suggesting


class Trial(NamedTuple):
    """What the models of the folds leave to the refit."""

    result: EvalResult
    ranker: Ranker
    confidence: Confidence
    epochs: int
    curve: Curve
    emphasis: Emphasis | None


def train_relational(job: Job, model: Model) -> Embedding:
    job = job.with_room_for(model)
    graph, settings = job.graph, job.settings
    splitter = TripleSplitter(settings.holdout, settings.seed, job.predicted)
    folds = affordable(job, splitter.folds(graph, splitter.split(graph)))
    hyper = hyperparameters.choose(model, graph, settings)
    checkpoints = Checkpoints(job, model, hyper)
    loop = TrainLoop(job, model, hyper, checkpoints)

    epochs = settings.epochs or hyperparameters.epochs_without_validation(graph, hyper)
    trial = _measure(loop, folds, epochs) if folds else None
    if not trial and settings.holdout:
        log.info("Too few edges can be hidden and leave both of their ends an edge")
    del folds  # what follows needs their memory
    with job.seconds("train"):
        state = loop.run("Refitting" if trial else "Training", graph, trial.epochs if trial else epochs)
        record = TrainingRecord(
            hyperparameters=hyper,
            init=job.settings.usual_init,
            epochs=state.epochs_done,
            curve=trial.curve if trial and trial.curve else state.curve,
            emphasis=trial.emphasis if trial else None,
        )
        state = emphasis.emphasised(loop, state, graph, record.emphasis)

    relations = Relations(graph)
    with job.seconds("measure"):
        scorer, absent = with_base_rates(scorer_of(state, relations), relations, settings.seed)
        if trial:
            result = trial.result
        else:
            edges = relations.triples[:, np.isin(relations.triples[RELATION], job.predicted)]
            energies = sample(scorer, spaced(edges, TRAINING_EDGES), absent, job.predicted)
            result = EvalResult({}, calibrate_relations([energies], len(graph.relations)))
    taught = RelationSuggester(ranker=trial.ranker, confidence=trial.confidence) if trial else RelationSuggester()
    embedding = with_suggestions(job, scorer, record, result, taught)
    checkpoints.clear()
    return embedding


def with_suggestions(
    job: Job,
    scorer: RelationScorer,
    record: TrainingRecord,
    result: EvalResult,
    taught: RelationSuggester,
    renewal: Renewal | None = None,
) -> Embedding:
    """The embedding of a finished model, with rules and lists for the whole graph."""
    columns = {}
    if job.settings.suggestions:
        with suggesting(job, "Suggesting"):
            knowledge = Knowledge(scorer.relations, taught.outlook)
            suggester = replace(taught, book=rules_of(job, knowledge))
            columns = Lister(knowledge, suggester, scorer).columns(
                labels_of(job), job.settings.suggestions, job.threads, renewal
            )
        record = replace(record, ranker=suggester.to_json())
        del knowledge
    result = replace(result, offsets=scorer.offsets)
    return build_embedding(job, scorer.engine.layout.model, scorer.engine.host_state(), record, result, columns)


def scorer_of(state: TrainState, relations: Relations) -> RelationScorer:
    return RelationScorer(state.engine, state.hyperparameters.flipped, relations)


def labels_of(job: Job) -> list[int]:
    return [2 * relation + against for relation in job.predicted for against in (0, 1)]


def rules_of(job: Job, knowledge: Knowledge) -> RuleBook:
    return RuleBook.mined(knowledge.steps, labels_of(job), job.settings.seed, job.threads)


def _measure(loop: TrainLoop, folds: list[Split], epochs: int) -> Trial:
    job, seed = loop.job, loop.job.settings.seed
    evaluators, scores, samples, lessons = [], [], [], []
    curve: Curve = []
    chosen = None
    with job.seconds("measure"):
        for fold, state in zip(folds, fold_models(loop, folds, epochs, len(folds))):
            epochs, curve = state.epochs_done, state.curve if fold.validation.size else curve
            chosen, state = emphasis.on_fold(loop, state, fold, chosen)
            evaluator = RelationEvaluator(fold, seed)
            scorer, absent = with_base_rates(scorer_of(state, evaluator.whole), evaluator.training, seed)
            evaluators.append(evaluator)
            scores.append(evaluator.of_model(scorer))
            samples.append(sample(scorer, fold.held_out, absent, job.predicted))
            lessons.append((scorer, evaluator, fold.validation))
        calibration = calibrate_relations(samples, len(job.graph.relations))
        metrics = by_relation(evaluators, scores) | {
            "folds": len(folds),
            "chance_hits_at_10": float(np.mean([evaluator.chance() for evaluator in evaluators])),
        }
    if not job.settings.suggestions:
        return Trial(EvalResult(metrics, calibration), Ranker(), Confidence(), epochs, curve, chosen)

    with suggesting(job, "Learning to suggest"):
        taught_folds = []
        for scorer, evaluator, validation in lessons:
            knowledge = Knowledge(evaluator.training)
            taught_folds.append(
                teaching.Fold(Evidence(knowledge, rules_of(job, knowledge), scorer), evaluator, validation)
            )
        taught = teaching.teach(taught_folds, labels_of(job), seed)
        figures = _of_lists(taught_folds, taught)
    result = EvalResult(metrics | {"suggestions": figures.pop("suggestions")}, calibration, figures)
    return Trial(result, taught.ranker, taught.confidence, epochs, curve, chosen)


def _of_lists(folds: list[teaching.Fold], taught: teaching.Taught) -> dict[str, dict[str, Any]]:
    """The figures of the suggestions as they would be stored, and of each baseline."""
    evaluators = [fold.evaluator for fold in folds]

    def stored(fold: teaching.Fold, ranker: Ranker) -> np.ndarray:
        evidence = fold.evidence
        suggester = RelationSuggester(evidence.book, ranker, taught.confidence)
        return Lister(evidence.knowledge, suggester, evidence.scorer).lists_for(fold.evaluator.queries)

    methods = {
        "suggestions": [stored(fold, ranker) for fold, ranker in zip(folds, taught.rankers)],
        "in_degree": [teaching.most_popular(fold.evidence.knowledge, fold.evaluator.queries) for fold in folds],
        "rules": [lists.by_rules for lists in taught.lists],
    }

    def scores(lists: list[np.ndarray]) -> list[Scores]:
        return [evaluator.of_lists(own) for evaluator, own in zip(evaluators, lists)]

    return {name: by_relation(evaluators, scores(lists)) for name, lists in methods.items()}
