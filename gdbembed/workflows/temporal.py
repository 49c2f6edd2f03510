"""One model from scratch, on edges that have times: choose on one period, test on the next, and refit on all."""

from dataclasses import dataclass, replace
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


@dataclass(frozen=True)
class Schedule:
    """How to train, as the validation period settled it."""

    loop: TrainLoop
    record: TrainingRecord

    @staticmethod
    def validated(job: Job, timeline: Timeline, model: Model, validation: Period) -> tuple["Schedule", TrainState]:
        """With the model of the validation period's past."""
        hyper = hyperparameters.choose(model, validation.past.bare(), job.settings)
        loop = TrainLoop(job, model, hyper, Checkpoints(job, model, hyper))
        with job.seconds("measure"):
            split = validation.as_validation()
            state = loop.fit(split)
            chosen, best = emphasis.choose(loop, state, split, timeline.unit)
        record = TrainingRecord(
            hyperparameters=hyper,
            init=job.settings.usual_init,
            epochs=state.epochs_done,
            curve=state.curve,
            emphasis=chosen,
        )
        return Schedule(loop, record), best

    def train(self, stage: str, graph: Graph) -> TrainState:
        loop, record = self.loop, self.record
        return emphasis.emphasised(loop, loop.run(stage, graph, record.epochs), graph, record.emphasis)

    def clear(self) -> None:
        """Remove the checkpoints."""
        assert self.loop.checkpoints
        self.loop.checkpoints.clear()


def train_in_time(job: Job, timeline: Timeline, graph: Graph, model: Model) -> Embedding:
    """`graph` is the job's, as the model sees it."""
    settings = job.settings
    schedule = Schedule.validated(job, timeline, model, timeline.period(graph, 1))[0]
    test, backtest = timeline.period(graph, 0), None
    if settings.suggestions:
        with suggesting(job, "Learning to suggest"):
            backtest = Forecaster(timeline, settings, job.threads).teach(graph, test)
    with job.seconds("measure"):
        result = _tested(
            job, timeline, test, schedule.train("Backtesting", test.past), backtest.tested if backtest else None
        )
    del test  # what follows needs its memory

    suggestions = suggest(job, backtest.suggester, graph) if backtest else None
    with job.seconds("train"):
        state = schedule.train("Refitting", graph)
    record = replace(schedule.record, ranker=backtest.suggester.to_json() if backtest else None)
    result = replace(result, offsets=with_base_rates(state.scorer(graph), graph).offsets)
    embedding = build_embedding(job, model, state.engine.host_state(), record, result, columns_of(job, suggestions))
    schedule.clear()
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
