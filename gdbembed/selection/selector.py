"""`select`, and the choice behind `train --model auto`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gdbembed import models
from gdbembed.embedding import Embedding
from gdbembed.engines.layout import Layout
from gdbembed.graph.graph import Graph
from gdbembed.graph.statistics import cyclicity, reciprocity
from gdbembed.graph.traversal import forest
from gdbembed.models.core.base import Model
from gdbembed.runtime.errors import InputError, listing, not_found
from gdbembed.runtime.progress import Progress, log, silent
from gdbembed.runtime.ranks import Ranks
from gdbembed.sampling.split import RandomSplitter
from gdbembed.selection.candidates import CRITERIA, Candidate, ordered, ties
from gdbembed.selection.gaussian import SIGMA
from gdbembed.selection.trials import Trials
from gdbembed.settings import Settings
from gdbembed.training import hyperparameters, memory
from gdbembed.training.trainer import Trainer

SPACES = ("euclidean", "hyperbolic", "spherical")
BOXES = ("vbc-box", "gbc-box", "gumbel-box")
DIMS = (2, 4, 8, 16, 32, 64)
BUDGETS = (128, 64, 32, 16)  # numbers a node, for boxes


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
    ranks: Ranks | None = None,
    **settings: Any,
) -> "Selection":
    """Compare candidates by code length and on held-out edges. `.best` is the winner, trained on every edge.

    `spaces` may name box models too. `information` adds AIC and BIC, and with `drop` off every candidate is fitted.
    """
    chosen = Settings.of(**settings)
    if unknown := [*chosen.options, *(["model"] if chosen.model != "auto" else [])]:
        raise InputError(f"select has no option {listing(unknown)}. A model and its own options are for `train`.")
    if chosen.target != "edges":
        raise InputError("select compares predictions of edges. The target reach is for `train`.")
    trainer = Trainer(graph, chosen, device, threads, progress, ranks=ranks)
    return Selector(trainer, spaces, dims, criterion, information, drop, spread=True).choose()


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
        return self.selector.trials.spaces.curvature_interval(self.chosen) if self.chosen.model.symmetric else None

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
    spread: bool = False  # see Trials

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
        largest = max(
            (self._sized(name)[-1] for name in self.names), key=lambda model: (Layout(model).row, model.symmetric)
        )
        self.trainer.make_room(largest)
        tried = self.trainer
        if set(self.names) & set(SPACES) and (sample := _sample(self.graph)):
            log.info(f"Comparing candidates on a connected sample of {sample.num_nodes:,} nodes")
            tried = replace(self.trainer, given=sample)
        split = RandomSplitter(self.settings.holdout, self.settings.seed).split(tried.graph)
        if self.criterion == "heldout" and not split:
            raise InputError("No edges can be held out here, so the criterion heldout has nothing to go on.")
        self.trials = Trials(tried, split, self.mixed, self.information, self.spread)
        if self.spread and tried.ranks:
            memory.must_spill(memory.Size.of(tried.graph), largest, self.settings, tried.ranks, sharded=False)

    def _box_field(self) -> tuple[str, ...]:
        """Plain boxes cannot hold a cycle, and global codes add little where most edges are returned."""
        cyclic, returned = cyclicity(self.graph)[0], reciprocity(self.graph, 20_000)
        return ("vbc-box", *("gbc-box",) * (returned < 0.5), *("gumbel-box",) * (cyclic < 0.5))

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
        """In order of dimension. One is dropped if the two before it in its space each cost more and predicted no better
        than the one before that.
        """

        def hopeless(model: Model, found: list[Candidate]) -> bool:
            smaller = [candidate for candidate in found if candidate.model.name == model.name]
            if not self.drop or len(smaller) < 3:
                return False
            base, *later = smaller[-3:]
            return any(c.dropped for c in later) or all(
                c.code_length > base.code_length and (not c.scores or ties(base, c, "auc")) for c in later
            )

        sized = [model for name in dict.fromkeys(names) for model in self._sized(name)]
        found = self.trials.run("Comparing spaces", sorted(sized, key=lambda model: model.dim), hopeless)
        return sorted(found, key=lambda candidate: sized.index(candidate.model))

    def _boxes(self, names: Sequence[str]) -> list[Candidate]:
        """Each model at the largest size; then the best one at smaller sizes, for as long as they predict as well."""
        sizes = {name: self._sized(name)[::-1] for name in names}
        first = [model for name in sizes for model in sizes[name][: 1 if self.drop else None]]
        if "vbc-box" in names and (largest := sizes["vbc-box"][0]).dim > 5:  # and with few entries of a code learned
            few = {"dim": largest.dim} if self.dims or self.settings.dim else {"params": largest.params_per_node}
            first.append(models.create("vbc-box", **few, d_bin=largest.dim // 3))
        found = self.trials.run("Comparing boxes", first)
        best = max(found, key=lambda candidate: candidate.mrr or -candidate.code_length)

        def hopeless(model: Model, tried: list[Candidate]) -> bool:
            if self.criterion != "default" or not tried:
                return False
            return tried[-1].dropped or bool(best.scores and not ties(tried[-1], best, "mrr"))

        smaller = sizes[best.model.name][1:] if self.drop else []
        return found + (self.trials.run("Comparing sizes", smaller, hopeless) if smaller else [])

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
        trainer, trials = self.trainer, self.trials
        sampled = trials.trainer is not trainer
        if not winner.model.symmetric or not self.settings.holdout or self.settings.epochs or sampled:
            trials.split = None  # which is as large as the graph
            return trainer.cold(winner.model)
        from gdbembed.selection.spaces import state_of

        whole, split = self.graph.undirected(), trials.undirected_split
        with trainer.seconds("train"):
            state = state_of(winner, trials.spaces.on_every_edge(winner, whole))
            state.accumulator[:] = 10 * whole.out_degree  # about what the fused step would have gathered, for `refresh`
        findings = (
            trainer.examine(trials.scorer(winner, state_of(winner, winner.fit)), split)
            if split
            else trainer.unmeasured(trials.scorer(winner, state))
        )
        plan = asdict(hyperparameters.choose(winner.model, whole, self.settings))
        return trainer.finish(
            winner.model, state, False, findings, {"recipe": {**plan, "epochs": 0, "built": False}, "curve": []}
        )


def _sample(graph: Graph) -> Graph | None:
    """Of a large graph, the nodes that a breadth-first search meets first, with the edges among them."""
    if (size := memory.compared(whole := memory.Size.of(graph))) == whole:
        return None
    around = graph.undirected()
    place = forest(around.indptr, around.indices)[1]
    joins = np.zeros(graph.num_nodes, np.int64)  # the edges that each place adds
    for src, dst in graph.blocks():
        np.add.at(joins, np.maximum(place[src], place[dst]), 1)
    most = size.edges * (1 if graph.directed else 2)
    keep = place < min(size.nodes, np.searchsorted(np.cumsum(joins), most))
    return graph.subgraph(keep)
