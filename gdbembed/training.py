"""Training that needs no tuning. One model is measured on held-out edges; its twin, trained on all, is the result."""

import logging
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from gdbembed import devices, models, recipe
from gdbembed.calibration import calibrate
from gdbembed.embedding import Embedding
from gdbembed.errors import InputError
from gdbembed.evaluation import Exam
from gdbembed.graph import Graph
from gdbembed.metrics import pair_wins
from gdbembed.models._base import Model
from gdbembed.progress import Progress, Stopwatch, Update, silent
from gdbembed.run import COOL_SHARE, Run
from gdbembed.scorer import Scorer
from gdbembed.settings import Settings
from gdbembed.split import Pairs, Split, hold_out, sample_edges, uniform_negatives

log = logging.getLogger("gdbembed")

FEWEST_STEADY, MOST_STEADY = 10, 60
PATIENCE, LEAST_GAIN = 3, 0.015  # stop once this many epochs have cut the held-out error by less than this share
OVERFIT = 0.1  # a rise of the held-out error that is worth going back for
CURVE_POINTS = 100


def model_for(settings: Settings) -> Model:
    name = "vbc-box" if settings.model == "auto" else settings.model
    return models.create(name, settings.dim, settings.params, **settings.options)


def train(
    graph: Graph,
    model: str = "auto",
    *,
    device: str = "auto",
    threads: int | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Embedding:
    """Embed a graph. The other keywords are those of `Settings`, and the model's own options, such as d_bin and k."""
    chosen = Settings.of(model=model, **settings)
    return Trainer(graph, chosen, device, threads, progress).cold(model_for(chosen))


class Monitor:
    """The error on the edges held out for choosing."""

    def __init__(self, split: Split, seed: int) -> None:
        self.edges = split.choosing
        self.negatives = uniform_negatives(split.graph, 20_000, np.random.default_rng([seed, 4]))

    def __call__(self, scorer: Scorer) -> tuple[float, float]:
        """AUC, and an error that heeds the top of a ranking too: the log false-positive rate, of all edges and of each."""
        lost = 1 - pair_wins(scorer(self.edges), scorer(self.negatives)) + 0.5 / self.negatives.shape[1]
        return float(1 - lost.mean()), float(np.log(lost.mean()) + np.log(lost).mean()) / 2


@dataclass
class Trainer:
    given: Graph
    settings: Settings
    device: str = "auto"
    threads: int | None = None
    progress: Progress = silent
    seconds: Stopwatch = field(default_factory=Stopwatch)

    def __post_init__(self) -> None:
        if not self.given.num_edges:
            ignored = sum(self.given.ignored.values())
            raise InputError(
                "The graph has no edges"
                + (f", once {ignored:,} loops and broken rows are left out." if ignored else ".")
            )
        if self.threads is not None and self.threads < 1:
            raise InputError(f"threads must be at least 1, not {self.threads}.")
        self.graph, self.device = self.given.compact(), devices.resolve(self.device)

    def fit(
        self, run: Run, stage: str, epochs: int | None, monitor: Monitor | None = None, rate: float = 1.0
    ) -> list[dict[str, float]]:
        """Train for `epochs` or, given None, until the monitor stops improving and then cool down. Return the curve."""
        curve: list[dict[str, float]] = []
        self.progress(Update(stage, 0, epochs or _with_cooling(FEWEST_STEADY), 0))
        while run.done != epochs:
            point = {"epoch": run.done + 1, "loss": run.epoch(epochs, rate)}
            if epochs is None or run.done == epochs or run.done % (1 + epochs // CURVE_POINTS) == 0:
                if monitor:
                    point["auc"], point["error"] = monitor(run.scorer(self.graph))
                curve.append(point)
            if epochs is None and run.done >= FEWEST_STEADY:
                errors = [point["error"] for point in curve]
                gain = min(errors[:-PATIENCE]) - min(errors[-PATIENCE:])
                epochs = _with_cooling(run.done) if gain < LEAST_GAIN or run.done == MOST_STEADY else None
            total = epochs or _with_cooling(max(run.done + PATIENCE, FEWEST_STEADY))
            note = f"held-out AUC {curve[-1]['auc']:.4f}" if monitor and curve else ""
            self.progress(Update(stage, run.done, total, run.done * len(run.graph.indices), note))
        return curve

    def measured(self, model: Model, plan: recipe.Recipe, split: Split) -> tuple[Run, list[dict[str, float]]]:
        """A model that never meets the held-out edges. If it was clearly better early on, it is trained again, briefly."""
        monitor, epochs = Monitor(split, self.settings.seed), self.settings.epochs
        while True:
            run = Run(model, plan, self.settings, split.training, self.device, self.threads)
            curve = self.fit(run, "Measuring", epochs, monitor)
            best = min(curve, key=lambda point: point["error"])
            if epochs or curve[-1]["error"] < best["error"] + OVERFIT:
                return run, curve
            epochs = _with_cooling(int(best["epoch"]))

    def cold(self, model: Model) -> Embedding:
        settings, seconds = self.settings, self.seconds
        graph = self.graph.undirected() if model.symmetric else self.graph
        split = hold_out(graph, settings.holdout, settings.seed)
        if settings.holdout and not split:
            log.info("Too few edges can be held out, so quality is not measured")
        plan = recipe.choose(model, split.training if split else graph, settings)
        record: dict[str, Any] = {"metrics": {}}
        epochs, columns = settings.epochs, {}
        if split:
            with seconds("measure"):
                run, record["curve"] = self.measured(model, plan, split)
                record["metrics"] = Exam(graph, split.measuring, settings.seed).grade_model(run.scorer(graph))
                calibration = self.calibration(run.scorer(graph), np.hstack([split.choosing, split.measuring]))
                epochs, columns = run.done, split.columns()
                del run
        with seconds("train"):
            run = Run(model, plan, settings, graph, self.device, self.threads)
            record.setdefault("curve", self.fit(run, "Training", epochs or _unmonitored_epochs(graph, plan.goal)))
        if not split:
            calibration = self.calibration(
                run.scorer(graph), sample_edges(graph, 20_000, np.random.default_rng(settings.seed))
            )
        record |= {"recipe": {**asdict(plan), "epochs": run.done}, "seconds": dict(seconds)}
        values = run.layout.unpack(run.engine.host_state())
        embedded = None if self.graph is self.given else self.given.has_edges
        return Embedding(
            model, self.graph, values, plan.flipped, calibration, settings, record, columns, embedded, self.device
        )

    def calibration(self, scorer: Scorer, edges: Pairs) -> dict[str, float]:
        graph = scorer.graph
        count = int(np.clip(graph.num_pairs, 1000, 1_000_000))
        negatives = uniform_negatives(graph, count, np.random.default_rng([self.settings.seed, 5]))
        return calibrate(scorer(edges), scorer(negatives), len(graph.indices) / graph.num_pairs)


def _with_cooling(steady: int) -> int:
    return round(steady / (1 - COOL_SHARE))


def _unmonitored_epochs(graph: Graph, goal: str) -> int:
    return int(np.clip(10_000_000 // len(graph.indices), 30, 500)) if goal == "reconstruct" else 30
