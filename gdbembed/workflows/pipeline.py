"""One model from scratch: split, fit, evaluate, refit on every edge, and post-process."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from gdbembed.embedding import Embedding
from gdbembed.engines.layout import State
from gdbembed.models.core.base import Model
from gdbembed.record import Init, TrainingRecord
from gdbembed.runtime.errors import InputError
from gdbembed.runtime.progress import log
from gdbembed.sampling.split import Split
from gdbembed.training import hyperparameters
from gdbembed.training.checkpoints import Checkpoints
from gdbembed.training.job import Job
from gdbembed.training.loop import TrainLoop
from gdbembed.workflows.measure import evaluate_held_out, evaluate_on_training_edges
from gdbembed.workflows.postprocess import build_embedding


class FittedInit(NamedTuple):
    """The points that selection scored, as an init. They have met none of the edges that `split` holds out."""

    state: Callable[[], State]
    split: Split | None


def train_model(job: Job, model: Model, fitted: FittedInit | None = None) -> Embedding:
    if job.settings.target == "reach" and model.symmetric:
        raise InputError(f"{model.name} knows no direction, so it cannot learn what reaches what. Use a box model.")
    job = job.with_room_for(model)
    graph = job.seen_by(model)
    split = fitted.split if fitted else job.splitter.split(graph)

    hyper = hyperparameters.choose(model, split.training if split else graph, job.settings)
    if fitted and model.curvature({}):
        hyper = replace(hyper, frozen=("radius",))  # the curvature stays the one that was chosen
    checkpoints = Checkpoints(job, model, hyper, fitted is not None)
    loop = TrainLoop(job, model, hyper, checkpoints, init=fitted.state if fitted else None)

    if split:
        with job.seconds("measure"):
            state = loop.fit(split)
        result = evaluate_held_out(job, state.scorer(graph), split)
        epochs, curve = state.epochs_done, state.curve
        del state, split  # the refit needs their memory
        with job.seconds("train"):
            state = loop.run("Refitting", graph, epochs)
    else:
        if job.settings.holdout and job.settings.target == "edges":
            log.info("Too few edges can be held out, so quality is not measured")
        epochs = job.settings.epochs or hyperparameters.epochs_without_validation(graph, hyper)
        with job.seconds("train"):
            state = loop.run("Training", graph, epochs)
        result = evaluate_on_training_edges(job, state.scorer(graph))
        curve = state.curve

    init: Init = "dnml" if fitted else "constructed" if state.constructed else "smooth"
    parameters = state.engine.host_state()
    del state  # with its sampler, and its copy on a card
    record = TrainingRecord(hyperparameters=hyper, init=init, epochs=epochs, curve=curve)
    embedding = build_embedding(job, model, parameters, record, result)
    checkpoints.clear()
    return embedding
