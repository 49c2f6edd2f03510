"""The training loop, with early stopping, progress and checkpoints. Every model that is trained goes through it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from gdbembed.engines.layout import State
from gdbembed.evaluation.relations import RelationValidator
from gdbembed.evaluation.validator import Validator
from gdbembed.graph.graph import Graph
from gdbembed.models.core.base import Model
from gdbembed.record import Curve, Hyperparameters
from gdbembed.runtime.progress import Update, log
from gdbembed.sampling.split import Split
from gdbembed.training.checkpoints import Checkpoints
from gdbembed.training.job import Job
from gdbembed.training.state import COOL_SHARE, TrainState, cool_epochs

FEWEST_STEADY = 10  # epochs before the cool-down; the first ones often make a good init worse before it gains
MOST_STEADY = 60
PATIENCE, LEAST_GAIN = 3, 0.015  # stop once this many epochs have cut the validation error by less than this share
OVERFIT = 0.1  # a rise of the validation error that is worth going back for
CURVE_POINTS = 100  # about as many are recorded at most


@dataclass(frozen=True)
class TrainLoop:
    job: Job
    model: Model
    hyperparameters: Hyperparameters
    checkpoints: Checkpoints | None = None
    init: Callable[[], State] | None = None  # in place of the model's own; each run gets a state of its own from it

    def validator(self, split: Split) -> Validator | RelationValidator:
        return RelationValidator(split) if self.model.relations else Validator(split, self.job.settings.seed)

    def fit(self, split: Split) -> TrainState:
        """Train until the validation error stops falling. If it was clearly lower early on, train again, briefly."""
        epochs = self.job.settings.epochs
        validator = self.validator(split)
        state = self.run("Training", split.training, epochs, validator)
        best = min(state.curve, key=lambda point: point["error"])
        if epochs or state.curve[-1]["error"] < best["error"] + OVERFIT:
            return state
        del state
        return self.run("Training again", split.training, _with_cooling(int(best["epoch"])), validator)

    def cool_down_again(self, stage: str, graph: Graph, epochs: int, trained: State) -> TrainState:
        """Repeat the last part of a run of so many epochs, on another graph. This takes over the `trained` arrays."""
        return replace(self, init=lambda: trained).run(stage, graph, epochs, first_epoch=epochs - cool_epochs(epochs))

    def run(
        self,
        stage: str,
        graph: Graph,
        epochs: int | None,
        validator: Validator | RelationValidator | None = None,
        training_edges: Graph | None = None,
        first_epoch: int = 0,
    ) -> TrainState:
        """Train for `epochs` or, given None, until the validator stops improving and then cool down."""
        checkpoint = stage, epochs
        state, epochs = self._begin(stage, graph, epochs, training_edges)
        state.epochs_done = max(state.epochs_done, first_epoch)
        work = 0
        while True:
            self._report(stage, state, epochs, work)
            if state.epochs_done == epochs:
                return state
            loss = state.epoch(epochs)
            done = state.epochs_done
            work += state.edges_per_epoch
            if epochs is None or done == epochs or done % (1 + epochs // CURVE_POINTS) == 0:
                figures = validator(state.scorer(validator.graph)) if validator else {}
                state.curve.append({"epoch": done, "loss": loss, **figures})
            if epochs is None and _has_converged(state.curve):
                epochs = _with_cooling(done)
            if self.checkpoints and self.checkpoints.wanted(finished=done == epochs):
                note = {"done": done, "constructed": state.constructed, "epochs": epochs, "curve": state.curve}
                self.checkpoints.save(checkpoint, state.engine.host_state(), note)

    def _begin(
        self, stage: str, graph: Graph, epochs: int | None, training_edges: Graph | None
    ) -> tuple[TrainState, int | None]:
        """A new state, or that of a checkpoint; and the number of epochs, if it is settled."""
        begin = partial(TrainState, self.job, self.model, self.hyperparameters, graph, training_edges=training_edges)
        saved = self.checkpoints.load((stage, epochs)) if self.checkpoints else None
        if not saved:
            return begin(state=self.init() if self.init else None), epochs
        arrays, note = saved
        state = begin(state=arrays)
        state.epochs_done = note["done"]
        state.constructed = note["constructed"]
        state.curve = note["curve"]
        log.info(f"{stage}: going on from epoch {state.epochs_done} of a checkpoint")
        return state, note["epochs"]

    def _report(self, stage: str, state: TrainState, epochs: int | None, work: int) -> None:
        total = epochs or _with_cooling(max(state.epochs_done + PATIENCE, FEWEST_STEADY))
        last = state.curve[-1] if state.curve else {}
        note = "".join(f"validation {name.upper()} {last[name]:.4f}" for name in ("auc", "mrr") if name in last)
        self.job.progress(Update(stage, state.epochs_done, total, work, note))


def _with_cooling(steady: int) -> int:
    return round(steady / (1 - COOL_SHARE))


def _has_converged(curve: Curve) -> bool:
    errors = [point["error"] for point in curve]
    if len(errors) < FEWEST_STEADY:
        return False
    return len(errors) == MOST_STEADY or min(errors[:-PATIENCE]) - min(errors[-PATIENCE:]) < LEAST_GAIN
