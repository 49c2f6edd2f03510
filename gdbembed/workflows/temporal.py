"""One model from scratch, on edges that have times: choose on one period, test on the next, and refit on all."""

from dataclasses import replace
from typing import Any

from gdbembed.embedding import Embedding
from gdbembed.evaluation import time_baselines
from gdbembed.evaluation.base_rates import with_base_rates
from gdbembed.graph.graph import Graph
from gdbembed.models.core.base import Model
from gdbembed.record import TrainingRecord
from gdbembed.sampling.periods import Period, Timeline
from gdbembed.suggestions.forecasting import Forecaster
from gdbembed.suggestions.guesses import places
from gdbembed.suggestions.suggester import Suggestions
from gdbembed.training import emphasis, hyperparameters
from gdbembed.training.checkpoints import Checkpoints
from gdbembed.training.job import Job
from gdbembed.training.loop import TrainLoop
from gdbembed.training.state import TrainState
from gdbembed.workflows.measure import EvalResult, conclude, measure
from gdbembed.workflows.postprocess import build_embedding
from gdbembed.workflows.suggest import columns_of, suggest, suggesting


def train_in_time(job: Job, timeline: Timeline, graph: Graph, model: Model) -> Embedding:
    """`graph` is the job's, as the model sees it."""
    settings = job.settings
    validation = timeline.period(graph, 1)
    hyper = hyperparameters.choose(model, validation.past, settings)
    checkpoints = Checkpoints(job, model, hyper)
    loop = TrainLoop(job, model, hyper, checkpoints)
    with job.seconds("measure"):
        split = validation.as_validation()
        state = loop.fit(split)
        epochs, curve, chosen = state.epochs_done, state.curve, emphasis.choose(loop, state, split, timeline.unit)
    del validation, split, state

    def trained(stage: str, graph: Graph) -> TrainState:
        return emphasis.emphasised(loop, loop.run(stage, graph, epochs), graph, chosen)

    test, backtest = timeline.period(graph, 0), None
    if settings.suggestions:
        with suggesting(job, "Learning to suggest"):
            backtest = Forecaster(timeline, settings, job.threads).teach(graph, test)
    with job.seconds("measure"):
        result = _tested(job, timeline, test, trained("Backtesting", test.past), backtest.tested if backtest else None)
    del test  # what follows needs its memory

    suggestions = suggest(job, backtest.suggester, graph) if backtest else None
    with job.seconds("train"):
        state = trained("Refitting", graph)
    record = TrainingRecord(
        hyperparameters=hyper,
        init="smooth",
        epochs=epochs,
        curve=curve,
        emphasis=chosen,
        ranker=backtest.suggester.to_json() if backtest else None,
    )
    result = replace(result, offsets=with_base_rates(state.scorer(graph), graph).offsets)
    embedding = build_embedding(job, model, state.engine.host_state(), record, result, columns_of(job, suggestions))
    checkpoints.clear()
    return embedding


def _tested(job: Job, timeline: Timeline, test: Period, state: TrainState, lists: Suggestions | None) -> EvalResult:
    """The model is measured on new pairs. With repeats, the suggestions and the baselines are measured on all."""
    fold = test.as_test()
    result = conclude(job, [measure(job, state.scorer(fold.graph), fold, lists)], fold, timeline.unit)
    metrics, baselines = result.metrics | about_the_test(job, timeline, test), result.baselines
    if lists and job.settings.repeats:
        pairs = test.sample_of(test.happened)
        metrics["suggestions"] = time_baselines.of_all_pairs(places(lists.sources, lists.targets, pairs))
        baselines = time_baselines.of_repeats(test.past, timeline.unit, pairs)
    return EvalResult(metrics, result.calibration, baselines)


def about_the_test(job: Job, timeline: Timeline, test: Period) -> dict[str, Any]:
    """For the metrics."""
    assert job.graph.table
    period = {"after": timeline.cuts[1], "until": timeline.cuts[0], "has_dates": job.graph.table.has_dates}
    about = {"period": period | {"unknown_share": test.unknown_share}, "horizon": timeline.horizon}
    return about | ({"repeats": True} if job.settings.repeats else {})
