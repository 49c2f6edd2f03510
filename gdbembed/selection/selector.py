"""`select`, and the choice behind `train --model auto`."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gdbembed import memory, models, recipe
from gdbembed.embedding import Embedding
from gdbembed.errors import InputError, not_found
from gdbembed.evaluation import Exam
from gdbembed.fitting import Monitor
from gdbembed.graph import Graph
from gdbembed.kernels.cpu import CpuEngine
from gdbembed.kernels.layout import Layout, State
from gdbembed.models._base import Model
from gdbembed.progress import Progress, Update, silent
from gdbembed.scorer import Scorer
from gdbembed.selection import boxes
from gdbembed.selection.candidates import CRITERIA, Candidate, ordered, ties
from gdbembed.selection.gaussian import SIGMA, information_criteria
from gdbembed.settings import Settings
from gdbembed.split import Split, hold_out, spare, split_off
from gdbembed.statistics import cyclicity, reciprocity
from gdbembed.training import Trainer

if TYPE_CHECKING:
    from gdbembed.selection.spaces import Spaces

log = logging.getLogger("gdbembed")
SPACES = ("euclidean", "hyperbolic", "spherical")
BOXES = ("vbc-box", "gbc-box", "gumbel-box")
DIMS = (2, 4, 8, 16, 32, 64)
BUDGETS = (128, 64, 32, 16)  # numbers a node, for boxes
PILOT_EPOCHS = 10


def select(
    graph: Graph,
    *,
    spaces: Sequence[str] | None = None,
    dims: Sequence[int] | None = None,
    criterion: str = "default",
    information: bool = False,
    drop: bool = True,
    device: str = "auto",
    threads: int | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> "Selection":
    """Compare candidates by code length and on held-out edges. `.best` is the winner, trained on every edge.

    `spaces` may name box models too. `information` adds AIC and BIC, and with `drop` off every candidate is fitted.
    """
    trainer = Trainer(graph, Settings.of(**settings), device, threads, progress)
    return Selector(trainer, spaces, dims, criterion, information, drop).choose()


@dataclass
class Selection:
    candidates: list[Candidate]  # best first
    reason: str
    overruled: bool  # held-out edges set aside the shortest code
    selector: "Selector" = field(repr=False)

    @property
    def chosen(self) -> Candidate:
        return self.candidates[0]

    @cached_property
    def curvature_interval(self) -> dict[str, float] | None:
        """The posterior of K at the chosen dimension: `low`, `median` and `high`. None for boxes."""
        return self.selector.spaces.curvature_interval(self.chosen) if self.chosen.model.symmetric else None

    @cached_property
    def best(self) -> Embedding:
        embedding = self.selector.build(self.chosen)
        embedding.record["selection"] = self.summary(interval="curvature_interval" in vars(self))
        return embedding

    def summary(self, interval: bool = True) -> dict[str, Any]:
        return {
            "chosen": self.chosen.row() | ({"curvature_interval": self.curvature_interval} if interval else {}),
            "candidates": [candidate.row() for candidate in self.candidates],
            "criterion": self.selector.criterion,
            "overruled": self.overruled,
            "reason": self.reason,
            "sigma_min": SIGMA[0],
        }


@dataclass
class Selector:
    trainer: Trainer
    names: Sequence[str] | None = None
    dims: Sequence[int] | None = None
    criterion: str = "default"
    information: bool = False
    drop: bool = True

    def __post_init__(self) -> None:
        self.settings, self.graph = self.trainer.settings, self.trainer.graph
        if self.criterion not in CRITERIA:
            raise not_found("criterion", self.criterion, CRITERIA)
        for name in self.names or ():
            if name not in SPACES + BOXES:
                raise not_found("space", name, SPACES + BOXES)
        family = {"auto": "boxes" if self.graph.directed else "points"}.get(self.settings.family, self.settings.family)
        self.names = (
            self.names
            or {"boxes": self._box_field, "points": lambda: SPACES, "any": lambda: SPACES + self._box_field()}[family]()
        )
        self.mixed = len({name in SPACES for name in self.names}) > 1
        self.information |= self.criterion in ("aic", "bic")
        if self.mixed and self.criterion not in ("default", "heldout"):
            raise InputError(
                "Code lengths compare only within a family. Use the default criterion or heldout, or one family."
            )
        self.drop &= self.criterion in ("default", "dnml")
        self.split = hold_out(self.graph, self.settings.holdout, self.settings.seed)
        if self.criterion == "heldout" and not self.split:
            raise InputError("No edges can be held out here, so the criterion heldout has nothing to go on.")

    def _box_field(self) -> tuple[str, ...]:
        """Plain boxes cannot hold a cycle, and global codes add little where most edges are returned."""
        cyclic, returned = cyclicity(self.graph)[0], reciprocity(self.graph, 20_000)
        return ("vbc-box", *("gbc-box",) * (returned < 0.5), *("gumbel-box",) * (cyclic < 0.5))

    @cached_property
    def undirected_split(self) -> Split | None:
        """The same held-out edges, each with its twin."""
        if not self.split or not self.graph.directed:
            return self.split
        held, graph = np.column_stack([self.split.choosing, self.split.measuring]), self.graph.undirected()
        first = np.sort(np.unique(np.sort(held, axis=0), axis=1, return_index=True)[1])
        kept = spare(graph, held[:, first])
        choosing = np.isin(kept[0] * 2**31 + kept[1], self.split.choosing[0] * 2**31 + self.split.choosing[1])
        whole = split_off(graph, kept)
        return whole and replace(whole, choosing=kept[:, choosing], measuring=kept[:, ~choosing])

    @cached_property
    def spaces(self) -> "Spaces":
        from gdbembed.selection.spaces import Spaces

        return Spaces(
            self.trainer, self.undirected_split.training if self.undirected_split else self.graph.undirected()
        )

    def _grade(self, candidate: Candidate, scorer: Scorer) -> None:
        """Families compete on the same edges, in the graph's own direction."""
        if split := self.split if self.mixed or not candidate.model.symmetric else self.undirected_split:
            candidate.scores["auc"] = Monitor(split, self.settings.seed).wins(scorer)
            exam = Exam(split.graph, split.choosing, self.settings.seed)
            candidate.scores["mrr"] = 1 / exam.model_ranks(replace(scorer, graph=split.graph))
            candidate.auc, candidate.mrr = (float(candidate.scores[score].mean()) for score in ("auc", "mrr"))

    def scorer(self, candidate: Candidate, state: State) -> Scorer:
        return Scorer(CpuEngine(Layout(candidate.model), state, threads=1), False, self.graph.undirected())

    def _sized(self, name: str) -> list[Model]:
        """A model at each size to try, smallest first."""
        settings = self.settings
        if self.dims or settings.dim or settings.params:
            sizes = [(dim, None) for dim in sorted(set(self.dims))] if self.dims else [(settings.dim, settings.params)]
            return [models.create(name, *size) for size in sizes]
        if name in SPACES:
            return [models.create(name, dim) for dim in DIMS if dim <= max(self.graph.num_nodes // 20, 2)]
        return [models.create(name, params=budget) for budget in BUDGETS[::-1]]

    def _points(self, names: Sequence[str]) -> list[Candidate]:
        found = [Candidate(model) for name in names for model in self._sized(name)]
        self.spaces.fit_all(found, lambda c, state: self._grade(c, self.scorer(c, state)), self.information, self.drop)
        return found

    def _pilot(self, model: Model, done: int, total: int) -> Candidate:
        self.trainer.progress(Update("Comparing boxes", done, total, 0))
        graph = self.split.training if self.split else self.graph
        run = self.trainer.beginning(model, recipe.choose(model, graph, self.settings), graph)(None)
        for _ in range(epochs := min(self.settings.epochs or PILOT_EPOCHS, PILOT_EPOCHS)):
            run.epoch(epochs)
        code = boxes.edge_code(run.scorer(graph), self.settings.seed) | boxes.parameter_code(
            model, run.layout.unpack(run.engine.host_state())
        )
        candidate = Candidate(model, **code)  # type: ignore[arg-type]
        if self.information:
            candidate.aic, candidate.bic = information_criteria(
                code["nll"], graph.num_nodes * model.numbers, graph.num_pairs
            )
        self._grade(candidate, run.scorer(graph))
        return candidate

    def _boxes(self, names: Sequence[str]) -> list[Candidate]:
        """Each model at the largest size; then the best one at smaller sizes, for as long as they predict as well."""
        sizes = {name: self._sized(name)[::-1] for name in names}
        first = [model for name in names for model in sizes[name][: 1 if self.drop else None]]
        if "vbc-box" in names and (largest := sizes["vbc-box"][0]).dim > 5:  # and with few entries of a code learned
            few = {"dim": largest.dim} if self.dims or self.settings.dim else {"params": largest.numbers}
            first.append(models.create("vbc-box", **few, d_bin=largest.dim // 3))
        memory.check(self.graph, max(first, key=lambda model: Layout(model).row), self.settings)
        total = len(first) + self.drop * (len(sizes[names[0]]) - 1)
        found = [self._pilot(model, done, total) for done, model in enumerate(first)]
        best = max(found, key=lambda candidate: candidate.mrr or -candidate.code_length)
        for model in sizes[best.model.name][1:] if self.drop else []:
            hopeless = (
                self.criterion == "default"
                and len(found) > len(first)
                and (found[-1].dropped or (best.scores and not ties(found[-1], best, "mrr")))
            )
            found.append(Candidate(model, dropped=True) if hopeless else self._pilot(model, len(found), total))
        self.trainer.progress(Update("Comparing boxes", total, total, 0))
        return found

    def choose(self) -> Selection:
        assert self.names
        with self.trainer.seconds("select"):
            families = [
                ordered(fit(names), self.criterion, score)
                for fit, score, wanted in ((self._points, "auc", True), (self._boxes, "mrr", False))
                if (names := [name for name in self.names if (name in SPACES) == wanted])
            ]
        families.sort(key=lambda family: (-(family[0].mrr or 0), family[0].model.symmetric == self.graph.directed))
        winner, shortest = families[0][0], min(families[0], key=lambda candidate: candidate.code_length)
        overruled = self.criterion == "default" and winner is not shortest
        selection = Selection(
            [candidate for family in families for candidate in family], self._reason(winner, shortest), overruled, self
        )
        log.info(selection.reason)
        return selection

    def _reason(self, winner: Candidate, shortest: Candidate) -> str:
        def name(candidate: Candidate) -> str:
            return f"{candidate.model.name} at dimension {candidate.model.dim}"

        score = f"AUC {winner.auc:.3f}" if winner.model.symmetric and winner.auc else f"MRR {winner.mrr or 0:.3f}"
        if self.criterion not in ("default", "dnml"):
            why = (
                f"it has the best held-out {score}"
                if self.criterion == "heldout"
                else f"it has the lowest {self.criterion.upper()}"
            )
        elif winner is shortest:
            why = "it has the shortest code" + (
                f", and none predicts held-out edges clearly better ({score})" if winner.tied else ""
            )
        elif not winner.scores:
            why = f"it has the shortest code but for {name(shortest)}, whose points have collapsed"
        else:
            why = (
                f"its code is the shortest among those that predict held-out edges best ({score}), "
                f"which overrules DNML's choice of {name(shortest)}"
            )
        return f"Chose {name(winner)}: {why}{'; it also ranks them better than the other family' * self.mixed}."

    def build(self, winner: Candidate) -> Embedding:
        trainer = self.trainer
        if not winner.model.symmetric or not self.settings.holdout or self.settings.epochs:
            return trainer.cold(winner.model)
        from gdbembed.selection.spaces import state_of

        whole, split = self.graph.undirected(), self.undirected_split
        with trainer.seconds("train"):
            state = state_of(winner, self.spaces.on_every_edge(winner, whole))
            state.history[:] = 10 * whole.out_degree  # about what the fused step would have gathered, for `refresh`
        findings = (
            trainer.examine(self.scorer(winner, state_of(winner, winner.fit)), split)
            if split
            else trainer.unmeasured(self.scorer(winner, state))
        )
        plan = asdict(recipe.choose(winner.model, whole, self.settings))
        return trainer.finish(
            winner.model, state, False, findings, {"recipe": {**plan, "epochs": 0, "built": False}, "curve": []}
        )
