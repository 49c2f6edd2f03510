"""Fitting candidates and grading them on held-out edges, in this process or spread over ranks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gdbembed.engines.cpu import CpuEngine
from gdbembed.engines.layout import Layout, State
from gdbembed.engines.scorer import Scorer
from gdbembed.evaluation.evaluator import Evaluator
from gdbembed.models.core.base import Model
from gdbembed.runtime import spill
from gdbembed.runtime.jit import cores, parallel
from gdbembed.runtime.progress import Update, silent
from gdbembed.runtime.ranks import Ranks
from gdbembed.sampling.split import GivenSplitter, Split
from gdbembed.selection import boxes
from gdbembed.selection.candidates import Candidate
from gdbembed.selection.gaussian import information_criteria
from gdbembed.training import hyperparameters, memory
from gdbembed.training.loop import Monitor
from gdbembed.training.trainer import Trainer

if TYPE_CHECKING:
    from gdbembed.selection.spaces import Spaces

PILOT_EDGES, PILOT_EPOCHS = 150, (5, 10)  # a short run trains on this many edges a node, within this many epochs
Hopeless = Callable[[Model, list[Candidate]], bool]  # whether the candidates so far show that a model cannot win


@dataclass
class Trials:
    trainer: Trainer
    split: Split | None
    mixed: bool  # boxes compete with points
    information: bool  # AIC and BIC are wanted
    spread: bool  # ranks take whole boxes each, as they always do points, and do not share one's table
    position: np.ndarray | None = None  # where points start

    @cached_property
    def undirected_split(self) -> Split | None:
        """The same held-out edges, each with its reverse."""
        if not self.split or not self.trainer.graph.directed:
            return self.split
        held = np.hstack([self.split.validation, self.split.test])
        first = np.sort(np.unique(np.sort(held, axis=0), axis=1, return_index=True)[1])  # of an edge and its reverse
        is_test = first >= self.split.validation.shape[1]
        return GivenSplitter(held[:, first[~is_test]], held[:, first[is_test]]).split(self.trainer.graph.undirected())

    @cached_property
    def spaces(self) -> "Spaces":
        from gdbembed.selection.spaces import Spaces

        split = self.undirected_split
        return Spaces(self.trainer, split.training if split else self.trainer.graph.undirected())

    def scorer(self, candidate: Candidate, state: State) -> Scorer:
        """For points."""
        return Scorer(CpuEngine(Layout(candidate.model), state, threads=1), False, self.trainer.graph.undirected())

    def run(
        self, stage: str, models: Sequence[Model], hopeless: Hopeless = lambda model, found: False
    ) -> list[Candidate]:
        """Try models of one family in order. Some are fitted ahead of their turn, side by side, which changes no result."""
        trainer, points = self.trainer, models[0].symmetric
        ranks = trainer.ranks if self.spread or points else None
        threads = ranks.threads(trainer.threads) if ranks else trainer.threads or cores()
        side_by_side = points and trainer.device == "cpu"
        each = memory.fits_at_once(memory.Size.of(trainer.graph), threads) if side_by_side else 1
        at_once = (ranks.count if ranks else 1) * each
        if points:
            self.position = self.spaces.position(max(model.dim for model in models))
        found: list[Candidate] = []
        ahead: dict[Model, Candidate] = {}
        for done, model in enumerate(models):
            trainer.progress(Update(stage, done, len(models), 0))
            dropped = hopeless(model, found)
            if not dropped and model not in ahead:
                wave = [later for later in models[done:] if later not in ahead and not hopeless(later, found)][:at_once]
                alone = replace(self, trainer=replace(trainer, progress=silent, ranks=None)) if ranks else self
                ahead |= dict(zip(wave, ranks.map(_on_rank, wave, alone) if ranks else self._fit(wave)))
            found.append(Candidate(model, dropped=True) if dropped else ahead[model])
        trainer.progress(Update(stage, len(models), len(models), 0))
        spill.give_back()
        return found

    def _fit(self, models: Sequence[Model]) -> list[Candidate]:
        if self.position is None or not any(model.symmetric for model in models):
            return [self._boxes(model) for model in models]
        from gdbembed.selection.spaces import one_thread_each, state_of

        def points(model: Model, spaces: "Spaces" = self.spaces, position: np.ndarray = self.position) -> Candidate:
            candidate = spaces.fit(model, position, self.information)
            return self._graded(candidate, self.scorer(candidate, state_of(candidate, candidate.fit)))

        with one_thread_each():
            return parallel(points, models, self.trainer.threads)

    def _boxes(self, model: Model) -> Candidate:
        """After a short run."""
        trainer, settings = self.trainer, self.trainer.settings
        graph = self.split.training if self.split else trainer.graph
        run = trainer.beginning(model, hyperparameters.choose(model, graph, settings), graph)(None)
        epochs = int(np.clip(round(PILOT_EDGES * graph.num_nodes / len(graph.indices)), *PILOT_EPOCHS))
        for _ in range(epochs := min(settings.epochs or epochs, epochs)):
            run.epoch(epochs)
        code = boxes.parameter_code(model, run.layout.unpack(run.engine.host_state()))
        code |= boxes.edge_code(run.scorer(graph), settings.seed)
        candidate = Candidate(model, **code)  # type: ignore[arg-type]
        if self.information:
            numbers = graph.num_nodes * model.params_per_node
            candidate.aic, candidate.bic = information_criteria(code["nll"], numbers, graph.num_pairs)
        return self._graded(candidate, run.scorer(graph))

    def _graded(self, candidate: Candidate, scorer: Scorer) -> Candidate:
        """Families compete on the same edges, in the graph's own direction."""
        if split := self.split if self.mixed or not candidate.model.symmetric else self.undirected_split:
            seed = self.trainer.settings.seed
            candidate.scores["auc"] = Monitor(split, seed).wins(scorer)
            evaluator = Evaluator(split.graph, split.validation, seed)
            candidate.scores["mrr"] = 1 / evaluator.model_ranks(replace(scorer, graph=split.graph))
            candidate.auc, candidate.mrr = (float(candidate.scores[score].mean()) for score in ("auc", "mrr"))
        return candidate


def _on_rank(ranks: Ranks, models: Sequence[Model], trials: Trials) -> list[Candidate]:
    own = replace(
        trials.trainer, device=ranks.device(trials.trainer.device), threads=ranks.threads(trials.trainer.threads)
    )
    return replace(trials, trainer=own)._fit(models)
