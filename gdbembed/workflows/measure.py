"""Evaluating a trained model, and fitting what turns its energies into probabilities and suggestions."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from gdbembed.engines.cpu import CpuEngine
from gdbembed.engines.layout import Layout, State
from gdbembed.engines.scorer import Scorer
from gdbembed.evaluation.calibration import calibrate, reliability
from gdbembed.evaluation.evaluator import Evaluator, evaluate_reach
from gdbembed.evaluation.metrics import rank_summary
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import Pairs, sample_edges
from gdbembed.models.core.probability import probability
from gdbembed.sampling.non_edges import uniform_negatives
from gdbembed.sampling.split import Split
from gdbembed.suggestions.ranker import Ranker
from gdbembed.suggestions.suggester import Rule, Suggester
from gdbembed.training.job import Job

CALIBRATION_EDGES = 20_000
CALIBRATION_NON_EDGES = 1000, 1_000_000  # so many, since only the few with a low energy tell anything


@dataclass(frozen=True)
class EvalResult:
    """What a model that never met the held-out edges showed. The refit, on every edge, inherits all of it."""

    metrics: dict[str, Any]
    calibration: dict[str, float]
    ranker: Ranker | None = None
    held_out: dict[str, Pairs] = field(default_factory=dict)  # `validation` and `test`

    @property
    def rule(self) -> Rule:
        return self.ranker or partial(probability, self.calibration)


def evaluate_held_out(job: Job, scorer: Scorer, split: Split, earlier: EvalResult | None = None) -> EvalResult:
    """Fit on the validation edges, or keep what an `earlier` result has fitted; then measure on the test edges."""
    with job.seconds("measure"):
        evaluator = Evaluator(split.graph, split.test, job.settings.seed)
        metrics = evaluator.evaluate_model(scorer)
        negative = _non_edge_energies(job, scorer)
        density = scorer.graph.density
        calibration = earlier.calibration if earlier else calibrate(scorer(split.validation), negative, density)
        metrics["reliability"] = reliability(calibration, scorer(split.test), negative, density)
    result = EvalResult(metrics, calibration, held_out={"validation": split.validation, "test": split.test})
    if not job.settings.suggestions:
        return result
    with job.seconds("suggest"):
        suggester = suggester_for(job, scorer.engine.layout, scorer.engine.host_state(), scorer.flipped, split.training)
        result = replace(result, ranker=earlier.ranker if earlier else suggester.fit_ranker(split))
        summary = rank_summary(suggester.ranks(split.graph, evaluator.ranked, result.rule))
    return replace(
        result, metrics=metrics | {"suggestions": {key: summary[key] for key in ("mrr_at_10", "hits_at_10")}}
    )


def evaluate_on_training_edges(job: Job, scorer: Scorer) -> EvalResult:
    """With nothing held out, probabilities are calibrated on the pairs that were trained on."""
    if job.settings.target == "reach":
        return EvalResult(*evaluate_reach(scorer, job.settings.seed))
    edges = sample_edges(scorer.graph, CALIBRATION_EDGES, np.random.default_rng(job.settings.seed))
    return EvalResult({}, calibrate(scorer(edges), _non_edge_energies(job, scorer), scorer.graph.density))


def suggester_for(job: Job, layout: Layout, state: State, flipped: bool, graph: Graph) -> Suggester:
    scorer = Scorer(CpuEngine(layout, state, threads=1), flipped, graph)
    return Suggester(scorer, job.settings.seed, job.threads, job.settings.suggestions)


def _non_edge_energies(job: Job, scorer: Scorer) -> np.ndarray:
    count = int(np.clip(scorer.graph.num_pairs, *CALIBRATION_NON_EDGES))
    return scorer(uniform_negatives(scorer.graph, count, np.random.default_rng([job.settings.seed, 5])))
