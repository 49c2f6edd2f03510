"""One model from scratch, on edges that have times: choose on one period, test on the next, and refit on all."""

from dataclasses import replace

from gdbembed.embedding import Embedding
from gdbembed.evaluation.base_rates import with_base_rates
from gdbembed.models.core.base import Model
from gdbembed.record import TrainingRecord
from gdbembed.sampling.periods import Timeline
from gdbembed.suggestions.forecasting import Forecaster
from gdbembed.training import hyperparameters
from gdbembed.training.checkpoints import Checkpoints
from gdbembed.training.job import Job
from gdbembed.training.loop import TrainLoop
from gdbembed.workflows.measure import conclude, measure
from gdbembed.workflows.postprocess import build_embedding
from gdbembed.workflows.suggest import columns_of, suggest, suggesting


def train_in_time(job: Job, timeline: Timeline, model: Model) -> Embedding:
    graph, settings = job.seen_by(model), job.settings
    validation = timeline.period(graph, 1)
    hyper = hyperparameters.choose(model, validation.past, settings)
    checkpoints = Checkpoints(job, model, hyper)
    loop = TrainLoop(job, model, hyper, checkpoints)
    epochs, curve = settings.epochs, []
    if not epochs:
        with job.seconds("measure"):
            state = loop.fit(validation.as_validation())
        epochs, curve = state.epochs_done, state.curve
        del state
    del validation

    test, backtest = timeline.period(graph, 0), None
    if settings.suggestions:
        with suggesting(job, "Learning to suggest"):
            backtest = Forecaster(timeline, settings.suggestions, settings.seed, job.threads).teach(graph, test)
    with job.seconds("measure"):
        fold = test.as_test()
        scorer = loop.run("Backtesting", test.past, epochs).scorer(fold.graph)
        result = conclude(job, [measure(job, scorer, fold, backtest.tested if backtest else None)], fold)
    period = {"after": timeline.cuts[1], "until": timeline.cuts[0], "unknown_share": test.unknown_share}
    result = replace(result, metrics=result.metrics | {"period": period, "horizon": timeline.horizon}, held_out={})
    del test, fold, scorer  # what follows needs their memory

    suggestions = suggest(job, backtest.suggester, graph) if backtest else None
    with job.seconds("train"):
        state = loop.run("Refitting", graph, epochs)
    record = TrainingRecord(
        hyperparameters=hyper,
        init="smooth",
        epochs=epochs,
        curve=curve or state.curve,
        ranker=backtest.suggester.to_json() if backtest else None,
    )
    result = replace(result, offsets=with_base_rates(state.scorer(graph), graph).offsets)
    embedding = build_embedding(job, model, state.engine.host_state(), record, result, columns_of(job, suggestions))
    checkpoints.clear()
    return embedding
