"""One model from scratch: split, teach the ranker, fit, evaluate, refit on every edge, and post-process."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from gdbembed.embedding import Embedding
from gdbembed.engines.layout import State
from gdbembed.evaluation.base_rates import with_base_rates
from gdbembed.graph.graph import Graph
from gdbembed.models.core.base import Model
from gdbembed.record import Curve, Emphasis, Init, TrainingRecord
from gdbembed.runtime.errors import InputError
from gdbembed.runtime.progress import Update, log, silent
from gdbembed.sampling.split import SMALL, Split
from gdbembed.suggestions.suggester import Suggestions
from gdbembed.suggestions.teaching import Taught, covers_all_sources
from gdbembed.training import emphasis, hyperparameters
from gdbembed.training.checkpoints import Checkpoints
from gdbembed.training.job import Job
from gdbembed.training.loop import TrainLoop
from gdbembed.training.state import TrainState
from gdbembed.workflows.calibrate import Strata, on_held_out_edges
from gdbembed.workflows.measure import EvalResult, Measured, conclude, evaluate_on_training_edges, measure
from gdbembed.workflows.postprocess import build_embedding
from gdbembed.workflows.suggest import columns_of, finish, teach, wants_suggestions
from gdbembed.workflows.temporal import train_in_time

FOLD_EPOCHS = 400  # in all folds together, where the user asks for many: about what ten folds take by default
# The refit goes on from the measured model if that had this many edges a node, or lacked only this share of them. That
# cost under 0.002 of MRR on a dense graph. With two to eleven edges a node it cost up to 8%.
DENSE, LITTLE = 20, 0.01


class FittedInit(NamedTuple):
    """The points that selection scored, as an init. They have met none of the edges that `split` holds out."""

    state: Callable[[], State]
    split: Split | None


class Trial(NamedTuple):
    """What the models of the folds leave to the refit."""

    result: EvalResult
    strata: list[Strata]
    epochs: int
    curve: Curve
    emphasis: Emphasis | None
    trained: State | None  # the first fold's, if the refit is to go on from it


def train_model(job: Job, model: Model, fitted: FittedInit | None = None) -> Embedding:
    if job.settings.target == "reach" and model.symmetric:
        raise InputError(f"{model.name} knows no direction, so it cannot learn what reaches what. Use a box model.")
    job = job.with_room_for(model)
    graph = job.seen_by(model)
    if job.timeline:
        if graph is not job.graph and not job.timeline.can_measure(graph):
            raise InputError(
                f"Nearly every new edge is the reverse of an old one, and {model.name} knows no direction. Use a box model."
            )
        return train_in_time(job, job.timeline, graph, model)
    split = fitted.split if fitted else job.splitter.split(graph)
    folds = affordable(job, job.splitter.folds(graph, split))

    hyper = hyperparameters.choose(model, folds[0].training if folds else graph, job.settings)
    if fitted and model.curvature({}):
        hyper = replace(hyper, frozen=("radius",))  # the curvature stays the one that was chosen
    checkpoints = Checkpoints(job, model, hyper, fitted is not None)
    loop = TrainLoop(job, model, hyper, checkpoints, init=fitted.state if fitted else None)
    taught = teach(job, graph, folds) if wants_suggestions(job) else None

    suggester, suggestions = finish(job, taught, graph) if taught else (None, None)

    trial = None
    epochs = job.settings.epochs or hyperparameters.epochs_without_validation(graph, hyper)
    if folds:
        with job.seconds("measure"):
            trial = _measure(loop, folds, taught, epochs)
    elif job.settings.holdout and job.settings.target == "edges":
        log.info("Too few edges can be hidden and leave both of their ends an edge")
    del split, folds, taught  # what follows needs their memory

    learned = suggestions if trial and covers_all_sources(graph) else None
    with job.seconds("train"):
        state = _refit(loop, _with_surest(graph, learned), trial) if trial else loop.run("Training", graph, epochs)
        trial = trial and trial._replace(trained=None)
        epochs, constructed, curve = state.epochs_done, state.constructed, state.curve
        state = emphasis.emphasised(loop, state, graph, trial.emphasis) if trial else state
    if trial:
        with job.seconds("measure"):
            scorer = with_base_rates(state.scorer(graph), graph)
            calibration = on_held_out_edges(trial.strata, scorer, learned, job.settings.seed)
            result = replace(trial.result, calibration=calibration, offsets=scorer.offsets)
            del scorer
    else:
        result = evaluate_on_training_edges(job, state.scorer(graph))

    init: Init = "dnml" if fitted else "constructed" if constructed else job.settings.usual_init
    record = TrainingRecord(
        hyperparameters=hyper,
        init=init,
        epochs=epochs,
        curve=trial.curve if trial and trial.curve else curve,
        emphasis=trial.emphasis if trial else None,
        ranker=suggester.to_json() if suggester else None,
    )
    parameters = state.engine.host_state()
    del state  # with its sampler, and its copy on a card
    embedding = build_embedding(job, model, parameters, record, result, columns_of(job, suggestions))
    checkpoints.clear()
    return embedding


def _refit(loop: TrainLoop, graph: Graph, trial: Trial) -> TrainState:
    if trial.trained:
        return loop.cool_down_again("Refitting", graph, trial.epochs, trial.trained)
    return loop.run("Refitting", graph, trial.epochs)


def _can_go_on(state: TrainState, fold: Split) -> bool:
    edges = fold.graph.num_edges
    lacks_little = edges >= DENSE * fold.graph.num_nodes or fold.held_out.shape[1] <= LITTLE * edges
    are_learned_boxes = bool(state.model.formula.bounds) and not state.constructed  # points would lose some AUC
    return lacks_little and edges > SMALL and are_learned_boxes and not state.job.settings.epochs


def affordable(job: Job, folds: list[Split]) -> list[Split]:
    return folds[: max(FOLD_EPOCHS // job.settings.epochs, 1)] if job.settings.epochs else folds


def fold_models(loop: TrainLoop, folds: Iterable[Split], epochs: int, count: int) -> Iterator[TrainState]:
    """Train a model on each of `count` folds. One with validation edges, which comes first, settles the number of epochs."""
    # Further folds are small. They do without a fitted init, since that has met their test edges.
    local = replace(loop.job, device="cpu", ranks=None, progress=silent)
    further = TrainLoop(local, loop.model, replace(loop.hyperparameters, frozen=()))
    for at, fold in enumerate(folds):
        if fold.validation.size:
            state = loop.fit(fold)
            epochs = state.epochs_done
        else:
            loop.job.progress(Update("Cross-validating", at + 1, count, 0))
            state = further.run("Cross-validating", fold.training, epochs)
        yield state


def _measure(loop: TrainLoop, folds: list[Split], taught: Taught | None, epochs: int) -> Trial:
    lists = taught.folds if taught else [None] * len(folds)
    enriched = (
        replace(fold, training=_with_surest(fold.training, suggestions if covers_all_sources(fold.graph) else None))
        for fold, suggestions in zip(folds, lists)
    )
    measured: list[Measured] = []
    curve: Curve = []
    chosen = trained = None
    for fold, suggestions, state in zip(folds, lists, fold_models(loop, enriched, epochs, len(folds))):
        if fold.validation.size:
            epochs, curve = state.epochs_done, state.curve
            trained = state.engine.host_state() if _can_go_on(state, fold) else None
        chosen, state = emphasis.on_fold(loop, state, fold, chosen)
        measured.append(measure(loop.job, state.scorer(fold.graph), fold, suggestions))
    like_the_refit = measured[:1] if loop.init and curve else measured
    result = conclude(loop.job, measured, folds[0])
    return Trial(result, [fold.strata for fold in like_the_refit], epochs, curve, chosen, trained)


def _with_surest(graph: Graph, suggestions: Suggestions | None) -> Graph:
    """The loss draws its negatives from all nodes, and so seldom sees the top of a list. Suggestions show it that top."""
    return graph.plus(*suggestions.surest(graph)) if suggestions else graph
