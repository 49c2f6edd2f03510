"""Evaluating trained models on their folds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gdbembed.engines.scorer import Scorer
from gdbembed.evaluation import baselines, time_baselines
from gdbembed.evaluation.base_rates import with_base_rates
from gdbembed.evaluation.calibration import calibrate, reliability
from gdbembed.evaluation.evaluator import Evaluator, Scores, evaluate_reach, summary
from gdbembed.evaluation.metrics import TOP
from gdbembed.graph.pairs import Pairs
from gdbembed.graph.statistics import is_two_way
from gdbembed.sampling.split import Split
from gdbembed.suggestions.guesses import places
from gdbembed.suggestions.suggester import Suggestions
from gdbembed.training.job import Job
from gdbembed.workflows.calibrate import Strata, on_training_edges, pooled, strata

BASELINES_UP_TO = 2_000_000  # edges and nodes together. Beyond, they are left to `evaluate`


@dataclass(frozen=True)
class EvalResult:
    """What models that never met the held-out edges showed. The refit, on every edge, inherits all of it."""

    metrics: dict[str, Any]
    calibration: dict[str, Any]
    baselines: dict[str, dict[str, Any]] | None = None
    held_out: dict[str, Pairs] = field(default_factory=dict)  # `validation` and `test`
    offsets: np.ndarray | None = None  # of the published model's `Scorer`, which the calibration counts on


class Measured(NamedTuple):
    """One fold, by the model that was trained on the rest of the graph."""

    evaluator: Evaluator
    model: Scores
    suggestions: Scores | None
    strata: Strata
    chance: float  # that a guess at random puts a test edge in the top 10


def measure(job: Job, scorer: Scorer, fold: Split, suggestions: Suggestions | None) -> Measured:
    evaluator = Evaluator(fold, job.settings.seed)
    scorer = with_base_rates(scorer, fold.training)
    listed = None
    if suggestions:
        listed = evaluator.of_lists(places(suggestions.sources, suggestions.targets, evaluator.edges))
    nodes, sources = fold.graph.nodes, evaluator.edges[0]
    rivals = (fold.graph.joined @ nodes.sizes)[nodes.type_ids[sources]] - fold.training.out_degree[sources]
    chance = float(np.minimum(TOP / np.maximum(rivals - 1, 1), 1).mean())
    energies = strata(scorer, fold.held_out, suggestions, job.settings.seed)
    return Measured(evaluator, evaluator.of_model(scorer), listed, energies, chance)


def figures(folds: Sequence[Measured]) -> dict[str, Any]:
    metrics = summary([fold.model for fold in folds])
    metrics |= {"folds": len(folds), "chance_hits_at_10": float(np.mean([fold.chance for fold in folds]))}
    if listed := [fold.suggestions for fold in folds if fold.suggestions]:
        metrics["suggestions"] = summary(listed)
    return metrics


def conclude(job: Job, folds: Sequence[Measured], first: Split, unit: float | None = None) -> EvalResult:
    """The calibration is that of the folds' models. With a `unit` of time, some baselines decay the edges."""
    graph = first.graph
    energies = pooled([fold.strata for fold in folds])
    calibration = calibrate(energies)
    metrics = figures(folds) | {"reliability": reliability(calibration, energies)}
    metrics["stored_both_ways"] = graph.directed and is_two_way(graph)
    others = None
    if job.settings.suggestions and not job.settings.repeats and graph.num_nodes + graph.num_edges <= BASELINES_UP_TO:
        more = time_baselines.methods(first.training, unit) if unit else {}
        others = baselines.figures([fold.evaluator for fold in folds], job.threads, more)
    return EvalResult(metrics, calibration, others, {"validation": first.validation, "test": first.test})


def evaluate_on_training_edges(job: Job, scorer: Scorer) -> EvalResult:
    """With nothing held out, probabilities are calibrated on the pairs that were trained on."""
    if job.settings.target == "reach":
        return EvalResult(*evaluate_reach(scorer, job.settings.seed))
    scorer = with_base_rates(scorer, scorer.graph)
    return EvalResult({}, on_training_edges(scorer, job.settings.seed), offsets=scorer.offsets)


def carried_forward(metrics: dict[str, Any]) -> dict[str, Any]:
    """The last cold start's figures, as a warm start passes them on."""
    kept = {name: figure for name, figure in metrics.items() if name != "new_edges"}
    return kept | ({"carried_forward": True} if kept else {})
