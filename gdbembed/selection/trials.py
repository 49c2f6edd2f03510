"""Fitting candidates and scoring them on the validation edges, in this process or spread over ranks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from gdbembed.engines.scorer import Scorer
from gdbembed.evaluation.evaluator import model_ranks, most_ranked, spaced
from gdbembed.evaluation.validator import Validator
from gdbembed.models.core.base import Model
from gdbembed.runtime import spill
from gdbembed.runtime.blas import one_blas_thread
from gdbembed.runtime.jit import cores, parallel
from gdbembed.runtime.progress import Update, silent
from gdbembed.runtime.ranks import Ranks
from gdbembed.sampling.split import GivenSplitter, Split
from gdbembed.selection import boxes
from gdbembed.selection.candidates import Candidate
from gdbembed.selection.gaussian import information_criteria
from gdbembed.selection.spaces import Spaces
from gdbembed.training import hyperparameters, memory
from gdbembed.training.job import Job
from gdbembed.training.loop import TrainLoop

# Boxes are compared after a short run: of this many edges a node, but within these numbers of epochs.
TRIAL_EDGES, TRIAL_EPOCHS = 150, (5, 10)
# A quick run has about this many edges in all. Three epochs order models much as a whole run does; two do not.
QUICK_EDGES, FEWEST_QUICK_EPOCHS = 300_000, 3
IsHopeless = Callable[[Model, list[Candidate]], bool]  # whether the candidates so far show that a model cannot win


@dataclass
class Trials:
    job: Job
    split: Split | None
    mixed: bool  # boxes compete with points
    information: bool  # see `Search` for these three
    spread: bool
    quick: bool
    position: np.ndarray | None = None  # the init that all candidates of points share

    @cached_property
    def undirected_split(self) -> Split | None:
        """The same held-out edges, each with its reverse."""
        if not self.split or not self.job.graph.directed:
            return self.split
        held = self.split.held_out
        first = np.sort(np.unique(np.sort(held, axis=0), axis=1, return_index=True)[1])  # of an edge and its reverse
        is_test = first >= self.split.validation.shape[1]
        return GivenSplitter(held[:, first[~is_test]], held[:, first[is_test]]).split(self.job.graph.undirected())

    @cached_property
    def spaces(self) -> Spaces:
        split = self.undirected_split
        return Spaces(self.job, split.training if split else self.job.graph.undirected())

    def run(
        self, stage: str, models: Sequence[Model], is_hopeless: IsHopeless = lambda model, tried: False
    ) -> list[Candidate]:
        """Try models of one family in order. Some are fitted ahead of their turn, side by side, which changes no result."""
        are_points = models[0].symmetric
        ranks = self.job.ranks if self.spread or are_points else None
        if are_points:
            self.position = self.spaces.position(max(model.dim for model in models))
        at_once = self._at_once(are_points, ranks)
        tried: list[Candidate] = []
        fitted: dict[Model, Candidate] = {}
        for done, model in enumerate(models):
            self.job.progress(Update(stage, done, len(models), 0))
            if is_hopeless(model, tried):
                tried.append(Candidate(model, dropped=True))
                continue
            if model not in fitted:
                waiting = [later for later in models[done:] if later not in fitted and not is_hopeless(later, tried)]
                fitted |= zip(waiting, self._fit_on(ranks, waiting[:at_once]))
            tried.append(fitted[model])
        self.job.progress(Update(stage, len(models), len(models), 0))
        spill.give_back()
        return tried

    def _at_once(self, are_points: bool, ranks: Ranks | None) -> int:
        """Points take one thread of the CPU each. Boxes take all the threads of a process."""
        threads = ranks.threads(self.job.threads) if ranks else self.job.threads or cores()
        each = memory.fits_at_once(memory.Size.of(self.job.graph), threads) if are_points else 1
        return each * (ranks.count if ranks else 1)

    def _fit_on(self, ranks: Ranks | None, models: Sequence[Model]) -> list[Candidate]:
        if not ranks:
            return self._fit(models)
        return ranks.map(_fit_on_rank, models, replace(self, job=replace(self.job, progress=silent, ranks=None)))

    def _fit(self, models: Sequence[Model]) -> list[Candidate]:
        if not any(model.symmetric for model in models):
            return [self._fit_boxes(model) for model in models]
        with one_blas_thread():
            return parallel(partial(self._fit_points, self.spaces), models, self.job.threads)

    def _fit_points(self, spaces: Spaces, model: Model) -> Candidate:
        assert self.position is not None
        candidate = spaces.fit(model, self.position, self.information)
        return self._validated(candidate, spaces.scorer(candidate))

    def _fit_boxes(self, model: Model) -> Candidate:
        settings = self.job.settings
        graph = self.split.training if self.split else self.job.graph
        epochs = int(np.clip(round(TRIAL_EDGES * graph.num_nodes / len(graph.indices)), *TRIAL_EPOCHS))
        if self.quick:
            epochs = min(epochs, max(QUICK_EDGES // len(graph.indices), FEWEST_QUICK_EPOCHS))
        loop = TrainLoop(replace(self.job, progress=silent), model, hyperparameters.choose(model, graph, settings))
        state = loop.run("Trying", graph, min(settings.epochs or epochs, epochs))

        code = boxes.parameter_code(model, state.layout.unpack(state.engine.host_state()))
        code |= boxes.edge_code(state.scorer(graph), settings.seed)
        candidate = Candidate(model, **code)  # type: ignore[arg-type]
        if self.information:
            parameters = graph.num_nodes * model.params_per_node
            candidate.aic, candidate.bic = information_criteria(code["nll"], parameters, graph.num_pairs)
        return self._validated(candidate, state.scorer(graph))

    def _validated(self, candidate: Candidate, scorer: Scorer) -> Candidate:
        """Families compete on the same edges, in the graph's own direction."""
        split = self.undirected_split if candidate.model.symmetric and not self.mixed else self.split
        if split:
            seed = self.job.settings.seed
            are_all_boxes = not (candidate.model.symmetric or self.mixed)  # whose bounds make a rank cheap
            most = most_ranked(split.graph) * (2 if are_all_boxes else 1)
            ranked = spaced(split.validation[:, np.lexsort(split.validation[::-1])], most)
            ranks = model_ranks(replace(scorer, graph=split.graph), ranked, split.graph)
            candidate.scores = {"auc": Validator(split, seed).wins(scorer), "mrr": 1 / ranks}
            candidate.auc = float(candidate.scores["auc"].mean())
            candidate.mrr = float(candidate.scores["mrr"].mean())
        return candidate


def _fit_on_rank(ranks: Ranks, models: Sequence[Model], trials: Trials) -> list[Candidate]:
    job = replace(trials.job, device=ranks.device(trials.job.device), threads=ranks.threads(trials.job.threads))
    return replace(trials, job=job)._fit(models)
