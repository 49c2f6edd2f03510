"""Evaluating trained models on their folds, and fitting what turns their energies into probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gdbembed.engines.scorer import Scorer
from gdbembed.evaluation import baselines
from gdbembed.evaluation.calibration import Energies, calibrate, reliability
from gdbembed.evaluation.evaluator import Evaluator, Scores, evaluate_reach, summary
from gdbembed.graph import csr
from gdbembed.graph.pairs import Pairs, are_absent, no_pairs, sample_edges
from gdbembed.graph.statistics import is_two_way
from gdbembed.sampling.non_edges import uniform_negatives
from gdbembed.sampling.split import Split
from gdbembed.suggestions.evidence import TOP
from gdbembed.suggestions.guesses import places
from gdbembed.suggestions.suggester import Suggestions
from gdbembed.training.job import Job

CALIBRATION_EDGES = 20_000
# Only the few non-edges with a low energy tell anything. So a sample has very many, or is told where to find those.
UNIFORM_NON_EDGES, SUGGESTED_NON_EDGES = 1_000_000, 200_000
NON_EDGES_AN_EDGE = 100  # at most, for each edge that is held out
BASELINES_UP_TO = 2_000_000  # edges and nodes together. Beyond, they are left to `evaluate`


@dataclass(frozen=True)
class EvalResult:
    """What models that never met the held-out edges showed. The refit, on every edge, inherits all of it."""

    metrics: dict[str, Any]
    calibration: dict[str, float]
    baselines: dict[str, dict[str, Any]] | None = None
    held_out: dict[str, Pairs] = field(default_factory=dict)  # `validation` and `test`


class Measured(NamedTuple):
    """One fold, by the model that was trained on the rest of the graph."""

    evaluator: Evaluator
    model: Scores
    suggestions: Scores | None
    held_out: Energies
    chance: float  # that a guess at random puts a test edge in the top 10


def measure(job: Job, scorer: Scorer, fold: Split, suggestions: Suggestions | None) -> Measured:
    evaluator = Evaluator(fold, job.settings.seed)
    listed = None
    if suggestions:
        listed = evaluator.of_lists(places(suggestions.sources, suggestions.targets, evaluator.edges))
    nodes, sources = fold.graph.nodes, evaluator.edges[0]
    rivals = (fold.graph.joined @ nodes.sizes)[nodes.type_ids[sources]] - fold.training.out_degree[sources]
    chance = float(np.minimum(TOP / np.maximum(rivals - 1, 1), 1).mean())
    energies = _energies(job, scorer, fold.held_out, suggestions.pairs() if suggestions else no_pairs())
    return Measured(evaluator, evaluator.of_model(scorer), listed, energies, chance)


def figures(folds: Sequence[Measured]) -> dict[str, Any]:
    metrics = summary([fold.model for fold in folds])
    metrics |= {"folds": len(folds), "chance_hits_at_10": float(np.mean([fold.chance for fold in folds]))}
    if listed := [fold.suggestions for fold in folds if fold.suggestions]:
        metrics["suggestions"] = summary(listed)
    return metrics


def conclude(job: Job, folds: Sequence[Measured], calibrated_on: Sequence[Measured], first: Split) -> EvalResult:
    graph = first.graph
    energies = Energies.pooled([fold.held_out for fold in calibrated_on])
    calibration = calibrate(energies)
    metrics = figures(folds) | {"reliability": reliability(calibration, energies)}
    metrics["stored_both_ways"] = graph.directed and is_two_way(graph)
    others = None
    if job.settings.suggestions and graph.num_nodes + graph.num_edges <= BASELINES_UP_TO:
        others = baselines.figures([fold.evaluator for fold in folds], job.threads)
    return EvalResult(metrics, calibration, others, {"validation": first.validation, "test": first.test})


def evaluate_on_training_edges(job: Job, scorer: Scorer) -> EvalResult:
    """With nothing held out, probabilities are calibrated on the pairs that were trained on."""
    if job.settings.target == "reach":
        return EvalResult(*evaluate_reach(scorer, job.settings.seed))
    edges = sample_edges(scorer.graph, CALIBRATION_EDGES, np.random.default_rng(job.settings.seed))
    return EvalResult({}, calibrate(_energies(job, scorer, edges, no_pairs())))


def _energies(job: Job, scorer: Scorer, edges: Pairs, suggested: Pairs) -> Energies:
    """Of these edges, and of non-edges in two strata: those that are suggested, and all others."""
    graph, random = scorer.graph, np.random.default_rng([job.settings.seed, 5])
    suggested = suggested[:, are_absent(graph, suggested)]
    most = NON_EDGES_AN_EDGE * edges.shape[1]
    count = min(SUGGESTED_NON_EDGES if suggested.size else UNIFORM_NON_EDGES, max(most, 10_000))
    others = uniform_negatives(graph, count, random)
    others = others[:, ~np.isin(csr.pack(*others), csr.pack(*suggested))]
    strata = suggested[:, random.permutation(suggested.shape[1])[:SUGGESTED_NON_EDGES]], others
    totals = suggested.shape[1], graph.num_pairs - len(graph.indices) - suggested.shape[1]
    shares = [np.full(pairs.shape[1], total / max(pairs.shape[1], 1)) for pairs, total in zip(strata, totals)]
    return Energies.of(scorer(edges), scorer(np.hstack(strata)), graph.density, np.concatenate(shares))
