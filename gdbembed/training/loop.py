"""Running a model's epochs: early stopping, progress and checkpoints."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gdbembed.engines.layout import State
from gdbembed.engines.scorer import Scorer
from gdbembed.evaluation.metrics import pair_wins
from gdbembed.runtime.progress import Progress, Update, log
from gdbembed.sampling.non_edges import uniform_negatives
from gdbembed.sampling.split import Split
from gdbembed.training.checkpoints import Checkpoints
from gdbembed.training.state import COOL_SHARE, Run

Curve = list[dict[str, float]]

FEWEST_STEADY, MOST_STEADY = 10, 60
PATIENCE, LEAST_GAIN = 3, 0.015  # stop once this many epochs have cut the held-out error by less than this share
CURVE_POINTS = 100


def with_cooling(steady: int) -> int:
    return round(steady / (1 - COOL_SHARE))


class Monitor:
    """The error on the edges held out for choosing."""

    def __init__(self, split: Split, seed: int) -> None:
        self.graph, self.edges = split.graph, split.validation
        self.negatives = uniform_negatives(split.graph, 20_000, np.random.default_rng([seed, 4]))

    def wins(self, scorer: Scorer) -> np.ndarray:
        return pair_wins(scorer(self.edges), scorer(self.negatives))

    def __call__(self, run: Run) -> dict[str, float]:
        """AUC, and an error that heeds the top of a ranking too: the log false-positive rate, of all edges and of each."""
        wins = self.wins(run.scorer(self.graph))
        lost = 1 - wins + 0.5 / self.negatives.shape[1]
        return {"auc": float(wins.mean()), "error": float(np.log(lost.mean()) + np.log(lost).mean()) / 2}


@dataclass
class Fitter:
    progress: Progress
    checkpoints: Checkpoints

    def __call__(
        self, stage: str, begin: Callable[[State | None], Run], epochs: int | None, monitor: Monitor | None = None
    ) -> tuple[Run, Curve]:
        """Train for `epochs` or, given None, until the monitor stops improving and then cool down."""
        name, curve = (stage, epochs), []
        if saved := self.checkpoints.load(name):
            run, note = begin(saved[0]), saved[1]
            run.done, run.settled, epochs, curve = note["done"], note["settled"], note["epochs"], note["curve"]
            log.info(f"{stage}: going on from epoch {run.done} of a checkpoint")
        else:
            run = begin(None)
        work = 0
        while True:
            total = epochs or with_cooling(max(run.done + PATIENCE, FEWEST_STEADY))
            self.progress(
                Update(
                    stage, run.done, total, work, f"held-out AUC {curve[-1]['auc']:.4f}" if monitor and curve else ""
                )
            )
            if run.done == epochs:
                return run, curve
            point = {"epoch": run.done + 1, "loss": run.epoch(epochs)}
            work += run.edges
            if epochs is None or run.done == epochs or run.done % (1 + epochs // CURVE_POINTS) == 0:
                curve.append(point | (monitor(run) if monitor else {}))
            if epochs is None and run.done >= FEWEST_STEADY:
                errors = [point["error"] for point in curve]
                if min(errors[:-PATIENCE]) - min(errors[-PATIENCE:]) < LEAST_GAIN or run.done == MOST_STEADY:
                    epochs = with_cooling(run.done)
            if self.checkpoints.wanted(finished=run.done == epochs):
                note = {"done": run.done, "settled": run.settled, "epochs": epochs, "curve": curve}
                self.checkpoints.save(name, run.engine.host_state(), note)
