"""Incoming suggestions for a graph with one relation: the outgoing ones of its reverse, with a ranker of their own."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gdbembed.evaluation.time_baselines import of_all_pairs
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import are_absent
from gdbembed.suggestions.forecasting import Forecaster
from gdbembed.suggestions.guesses import places
from gdbembed.suggestions.renewing import Renewal
from gdbembed.suggestions.suggester import Suggester, Suggestions
from gdbembed.training.job import Job
from gdbembed.workflows.suggest import columns_of, finish, own_folds, suggest, suggest_again, suggesting, teach


class Incoming(NamedTuple):
    ranker: dict[str, Any]
    columns: dict[str, pa.Array]
    metrics: dict[str, Any]  # empty unless the ranker is new, and was tested


def incoming(job: Job, stored: dict[str, Any] | None, renewal: Renewal | None) -> Incoming:
    """`stored` is the ranker of the last version, for a warm start."""
    graph, ranks = job.graph.reversed(with_values=True), np.empty(0)
    if stored:
        suggester = Suggester.from_json(stored)
        suggestions = suggest_again(job, suggester, graph, renewal, "_in")
    else:
        suggester, suggestions, ranks = _forecast(job, graph) if job.timeline else _missing(job, graph)
    columns = {f"{name}_in": column for name, column in columns_of(job, suggestions).items()}
    return Incoming(suggester.to_json(), columns, {"incoming": of_all_pairs(ranks)} if ranks.size else {})


def _missing(job: Job, graph: Graph) -> tuple[Suggester, Suggestions, np.ndarray]:
    """With the places of the test edges, but for those whose reverse was in training."""
    folds = own_folds(job, graph)
    taught = teach(job, graph, folds)
    tested = (fold.test[:, are_absent(fold.training, fold.test[::-1])] for fold in folds)
    ranks = [places(lists.sources, lists.targets, edges) for lists, edges in zip(taught.folds, tested)]
    del folds, tested
    return *finish(job, taught, graph), np.hstack([[], *ranks]) if job.settings.holdout else np.empty(0)


def _forecast(job: Job, graph: Graph) -> tuple[Suggester, Suggestions, np.ndarray]:
    assert job.timeline
    test = job.timeline.period(graph, 0)
    with suggesting(job, "Learning to suggest"):
        suggester, lists = Forecaster(job.timeline, job.settings, job.threads).teach(graph, test)
    ranks = places(lists.sources, lists.targets, test.sample_of(test.answers(job.settings.repeats)))
    return suggester, suggest(job, suggester, graph), ranks
