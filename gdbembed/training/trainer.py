"""Training that needs no tuning. One model is measured on held-out edges; its twin, trained on all, is the result."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from gdbembed import models
from gdbembed.embedding import Embedding
from gdbembed.engines import devices
from gdbembed.engines.cpu import CpuEngine
from gdbembed.engines.layout import Layout, State
from gdbembed.engines.scorer import Scorer
from gdbembed.evaluation.calibration import calibrate, reliability
from gdbembed.evaluation.evaluator import Evaluator, evaluate_reach
from gdbembed.evaluation.metrics import rank_summary
from gdbembed.graph import reach
from gdbembed.graph.feedback_arc_set import back_edges
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import Pairs, sample_edges
from gdbembed.models.core.base import Model
from gdbembed.models.core.probability import probability
from gdbembed.runtime.errors import InputError
from gdbembed.runtime.lists import pack_pairs
from gdbembed.runtime.progress import Progress, Stopwatch, Update, log, silent
from gdbembed.runtime.ranks import Ranks
from gdbembed.sampling.non_edges import uniform_negatives
from gdbembed.sampling.split import RandomSplitter, Split
from gdbembed.settings import Settings
from gdbembed.suggestions.ranker import Ranker
from gdbembed.suggestions.suggester import Suggester
from gdbembed.training import hyperparameters, memory
from gdbembed.training.checkpoints import Checkpoints
from gdbembed.training.hyperparameters import Recipe
from gdbembed.training.loop import Curve, Fitter, Monitor, with_cooling
from gdbembed.training.state import Run

OVERFIT = 0.1  # a rise of the held-out error that is worth going back for


def model_for(settings: Settings, directed: bool = True) -> Model:
    """The model that the settings name; for `auto`, the largest that it may choose on a graph of this kind."""
    if settings.model != "auto":
        return models.create(settings.model, settings.dim, settings.params, **settings.options)
    points = settings.family == "points" or (settings.family == "auto" and not directed)
    if points and settings.target == "edges" and not settings.options:
        return models.create("hyperbolic", settings.dim or (None if settings.params else 64), settings.params)
    name = "gumbel-box" if settings.target == "reach" else "gbc-box" if "k" in settings.options else "vbc-box"
    budget = (
        128 if settings.dim is None and settings.params is None and "d_bin" not in settings.options else settings.params
    )
    return models.create(
        "hyperbolic" if "max_gamma" in settings.options else name, settings.dim, budget, **settings.options
    )


def train(
    graph: Graph,
    model: str = "auto",
    *,
    device: str = "auto",
    threads: int | None = None,
    progress: Progress = silent,
    ranks: Ranks | None = None,
    **settings: Any,
) -> Embedding:
    """Embed a graph. The other keywords are those of `Settings`, and the model's own options, such as d_bin and k."""
    return Trainer(graph, Settings.of(model=model, **settings), device, threads, progress, ranks=ranks).run()


@dataclass
class Findings:
    """What a model that never met the held-out edges showed. Its twin inherits all of it."""

    metrics: dict[str, Any]
    calibration: dict[str, float]
    ranker: Ranker | None = None
    held_out: dict[str, Pairs] = field(default_factory=dict)


@dataclass
class Trainer:
    given: Graph
    settings: Settings
    device: str = "auto"
    threads: int | None = None
    progress: Progress = silent
    seconds: Stopwatch = field(default_factory=Stopwatch)
    ranks: Ranks | None = None  # which share the table

    def __post_init__(self) -> None:
        if not self.given.num_edges:
            ignored = sum(self.given.ignored.values())
            raise InputError(
                "The graph has no edges"
                + (f", once {ignored:,} loops and broken rows are left out." if ignored else ".")
            )
        if self.threads is not None and self.threads < 1:
            raise InputError(f"threads must be at least 1, not {self.threads}.")
        if self.settings.target == "reach" and (self.device not in ("auto", "cpu") or not self.given.directed):
            raise InputError("--target reach needs a directed graph, and trains on the CPU.")
        if self.settings.target == "reach" and self.ranks:
            raise InputError("--target reach trains in one process. Run it without torchrun.")
        self.graph = self.given.compact()
        self.device = "cpu" if self.settings.target == "reach" else devices.resolve(self.device)

    def run(self) -> Embedding:
        """From a cold start. A model's own options, or a target of reach, leave `auto` nothing to choose."""
        if self.settings.model != "auto" or self.settings.target == "reach" or self.settings.options:
            return self.cold(model_for(self.settings))
        from gdbembed.selection.selector import Selector

        return Selector(self).choose().best

    def make_room(self, model: Model) -> None:
        """Spill the edges if the job needs that, and refuse one that cannot fit even so."""
        if memory.must_spill(memory.Size.of(self.graph), model, self.settings, self.ranks):
            log.info("The edges do not fit in memory beside the model, so they go to memory-mapped files")
            self.graph = self.graph.spilled()

    def seen_by(self, model: Model) -> Graph:
        return self.graph.undirected() if model.symmetric else self.graph

    def fitter(self, model: Model, *more: object) -> Fitter:
        job = self.graph.fingerprint, self.settings, model, self.device, more
        return Fitter(self.progress, Checkpoints(job, Layout(model), mapped=self.ranks is not None))

    def beginning(self, model: Model, plan: Recipe, graph: Graph) -> Callable[[State | None], Run]:
        return partial(Run, model, plan, self.settings, graph, self.device, self.threads, ranks=self.ranks)

    def cold(self, model: Model) -> Embedding:
        self.make_room(model)
        settings, graph, fit = self.settings, self.seen_by(model), self.fitter(model)
        if settings.target == "reach" and model.symmetric:
            raise InputError(f"{model.name} knows no direction, so it cannot learn what reaches what. Use a box model.")
        split = RandomSplitter(settings.holdout, settings.seed).split(graph) if settings.target == "edges" else None
        if settings.holdout and not split and settings.target == "edges":
            log.info("Too few edges can be held out, so quality is not measured")
        plan = hyperparameters.choose(model, split.training if split else graph, settings)
        epochs, findings, curve = settings.epochs or hyperparameters.unmonitored_epochs(graph, plan), None, None
        if split:
            with self.seconds("measure"):
                run, curve = self._measured(
                    fit, self.beginning(model, plan, split.training), Monitor(split, settings.seed)
                )
            epochs, findings = run.done, self.examine(run.scorer(graph), split)
            del run, split
        with self.seconds("train"):
            run, last_curve = fit("Training", self.beginning(model, plan, graph), epochs)
        state, record = (
            run.engine.host_state(),
            {"recipe": {**asdict(plan), "epochs": run.done, "built": run.settled}, "curve": curve or last_curve},
        )
        findings = findings or self.unmeasured(run.scorer(graph))
        del run
        embedding = self.finish(model, state, plan.flipped, findings, record)
        fit.checkpoints.clear()
        return embedding

    def _measured(self, fit: Fitter, begin: Callable[[State | None], Run], monitor: Monitor) -> tuple[Run, Curve]:
        """If the model was clearly better early on, it is trained again, briefly."""
        run, curve = fit("Measuring", begin, self.settings.epochs, monitor)
        best = min(curve, key=lambda point: point["error"])
        if self.settings.epochs or curve[-1]["error"] < best["error"] + OVERFIT:
            return run, curve
        del run
        return fit("Measuring again", begin, with_cooling(int(best["epoch"])), monitor)

    def _suggester(self, model: Model, state: State, flipped: bool, graph: Graph) -> Suggester:
        scorer = Scorer(CpuEngine(Layout(model), state, threads=1), flipped, graph)
        return Suggester(scorer, self.settings.seed, self.threads, self.settings.suggestions)

    def examine(self, scorer: Scorer, split: Split, earlier: Findings | None = None) -> Findings:
        """Measure a model. With `earlier` findings, their calibration and ranking are kept and not fitted again."""
        with self.seconds("measure"):
            evaluator = Evaluator(split.graph, split.test, self.settings.seed)
            metrics = evaluator.evaluate_model(scorer)
            negative, density = self._non_edges(scorer)
            fitted = earlier.calibration if earlier else calibrate(scorer(split.validation), negative, density)
            found = Findings(
                metrics | {"reliability": reliability(fitted, scorer(split.test), negative, density)},
                fitted,
                held_out={"choosing": split.validation, "measuring": split.test},
            )
        if self.settings.suggestions:
            with self.seconds("suggest"):
                suggester = self._suggester(
                    scorer.engine.layout.model, scorer.engine.host_state(), scorer.flipped, split.training
                )
                found.ranker = earlier.ranker if earlier else suggester.fit_ranker(split)
                summary = rank_summary(suggester.ranks(split.graph, evaluator.ranked, _rule(found)))
                found.metrics["suggestions"] = {key: summary[key] for key in ("mrr_at_10", "hits_at_10")}
        return found

    def unmeasured(self, scorer: Scorer) -> Findings:
        """With no held-out edges, probabilities are calibrated on the pairs that were trained on."""
        if self.settings.target == "reach":
            return Findings(*evaluate_reach(scorer, self.settings.seed))
        edges = sample_edges(scorer.graph, 20_000, np.random.default_rng(self.settings.seed))
        return Findings({}, calibrate(scorer(edges), *self._non_edges(scorer)))

    def _non_edges(self, scorer: Scorer) -> tuple[np.ndarray, float]:
        """The energies of enough non-edges to calibrate on, and the graph's density."""
        graph, random = scorer.graph, np.random.default_rng([self.settings.seed, 5])
        return scorer(uniform_negatives(graph, int(np.clip(graph.num_pairs, 1000, 1_000_000)), random)), len(
            graph.indices
        ) / graph.num_pairs

    def finish(
        self, model: Model, state: State, flipped: bool, findings: Findings, record: dict[str, Any]
    ) -> Embedding:
        """Add what the database's queries need beside the vectors."""
        settings, graph, values = self.settings, self.graph, Layout(model).unpack(state)
        columns = {"history": pa.array(state.accumulator)}
        columns |= {name: pack_pairs(graph.num_nodes, pairs) for name, pairs in findings.held_out.items()}
        if settings.suggestions and settings.target == "edges":
            with self.seconds("suggest"):
                self.progress(Update("Suggesting", 0, 1, 0))
                columns |= self._suggester(model, state, flipped, self.seen_by(model)).columns(
                    settings.suggestions, _rule(findings)
                )
                self.progress(Update("Suggesting", 1, 1, 0))
        if settings.reach:
            with self.seconds("reach"):
                if labels := reach.label(graph):
                    columns |= labels.columns()
                else:
                    log.warning(
                        f"Reachability labels would pass {reach.MOST_HUBS} numbers a node or the memory, so `reaches` is left out"
                    )
                if graph.directed:
                    size = model.generality(values)
                    columns["back"] = pack_pairs(
                        graph.num_nodes, back_edges(graph, size if size is None or flipped else -size, self.threads)
                    )
        record = {
            **record,
            "metrics": findings.metrics,
            "ranker": findings.ranker and findings.ranker.to_json(),
            "seconds": dict(self.seconds),
        }
        if self.ranks:
            self.ranks.roll_call()
        embedded = None if graph.num_nodes == self.given.num_nodes else self.given.has_edges
        return Embedding(
            model, graph, values, flipped, findings.calibration, settings, record, columns, embedded, self.device
        )


def _rule(findings: Findings) -> Any:
    return findings.ranker or partial(probability, findings.calibration)
