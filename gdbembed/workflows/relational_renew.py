"""The next embedding of a changed relational graph, by a warm start."""

from dataclasses import replace
from typing import Any

import numpy as np

from gdbembed.embedding import Embedding
from gdbembed.engines.relation_scorer import RelationScorer
from gdbembed.evaluation.evaluator import spaced
from gdbembed.evaluation.metrics import standard_error
from gdbembed.evaluation.relation_calibration import with_base_rates
from gdbembed.evaluation.relations import RelationEvaluator, by_relation, corrupted
from gdbembed.graph.change import RelationChange
from gdbembed.graph.triples import Triples
from gdbembed.sampling.split import Split
from gdbembed.suggestions.relational.evidence import Knowledge
from gdbembed.suggestions.relational.stored import Lister
from gdbembed.suggestions.relational.suggester import RelationSuggester
from gdbembed.suggestions.renewing import Renewal
from gdbembed.training.job import Job
from gdbembed.training.relational_warm import RelationWarmStart
from gdbembed.workflows.gate import COMPARED, Loss
from gdbembed.workflows.measure import EvalResult, carried_forward
from gdbembed.workflows.relational import rules_of, scorer_of, with_suggestions


def warm_with_relations(
    job: Job, last: Embedding, change: RelationChange, renewal: Renewal | None
) -> tuple[Embedding, list[Loss]]:
    """The ranker knows no relation by name, so it serves a new one as well. The rules are mined again."""
    warm = RelationWarmStart(job, last, change)
    suggester = RelationSuggester.from_json(last.record.ranker) if last.record.ranker else RelationSuggester()
    metrics, losses = carried_forward(last.metrics), []
    if not job.timeline and (split := warm.split()):
        with job.seconds("train"):
            scorer = scorer_of(warm.train("Training", split.training), warm.relations)
        with job.seconds("measure"):
            metrics["new_edges"] = _figures(job, scorer, split, suggester)
        losses.append(_auc_lost(warm, scorer, split.test))
        del scorer, split  # the refit needs their memory
    with job.seconds("train"):
        scorer = scorer_of(warm.train("Refitting" if losses else "Training", warm.graph), warm.relations)
    with job.seconds("measure"):
        losses.append(_auc_lost(warm, scorer, spaced(warm.relations.triples, COMPARED)))
        scorer, _ = with_base_rates(scorer, warm.relations, job.settings.seed)
    result = EvalResult(metrics, warm.calibration(), last.record.baselines)
    return with_suggestions(job, scorer, last.record, result, suggester, renewal), losses


def _figures(job: Job, scorer: RelationScorer, split: Split, suggester: RelationSuggester) -> dict[str, Any]:
    evaluator = RelationEvaluator(split, job.settings.seed)
    scorer, _ = with_base_rates(scorer, evaluator.training, job.settings.seed)
    figures = by_relation([evaluator], [evaluator.of_model(scorer)])
    if job.settings.suggestions:
        knowledge = Knowledge(evaluator.training)
        lister = Lister(knowledge, replace(suggester, book=rules_of(job, knowledge)), scorer)
        figures["suggestions"] = by_relation([evaluator], [evaluator.of_lists(lister.lists_for(evaluator.queries))])
    return figures


def _auc_lost(warm: RelationWarmStart, scorer: RelationScorer, edges: Triples) -> Loss:
    """Each edge is set against a non-edge of its own relation and types, so that no base rate has a say."""
    others, counts = corrupted(warm.graph, edges, warm.random)
    old_edges, old_others = map(warm.change.in_old_numbers, (edges, others))
    counts &= (np.vstack([old_edges, old_others]) >= 0).all(axis=0)
    if not counts.any():
        return 0.0, 0.0
    last = warm.last.relation_scorer
    old_wins = last(old_edges[:, counts]) < last(old_others[:, counts])
    gap = old_wins.astype(float) - (scorer(edges[:, counts]) < scorer(others[:, counts]))
    return float(gap.mean()), standard_error(gap)
