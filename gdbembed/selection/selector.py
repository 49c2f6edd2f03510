"""Choosing a model and its size: which candidates to try in which order, and why one wins."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gdbembed import models
from gdbembed.engines.layout import Layout
from gdbembed.graph.graph import Graph
from gdbembed.graph.traversal import forest
from gdbembed.models.core.base import Model
from gdbembed.runtime.errors import InputError, not_found
from gdbembed.runtime.progress import log
from gdbembed.selection import search_space
from gdbembed.selection.candidates import CRITERIA, TO_PREDICT, Candidate, is_outrun, ordered, ties
from gdbembed.selection.search_space import BOXES, SPACES
from gdbembed.selection.simulation import mismatches
from gdbembed.selection.trials import Trials
from gdbembed.training import memory
from gdbembed.training.job import Job

FEWEST_DIMS_FOR_SHORT_CODES = 6  # below this, a third of a code is one entry


@dataclass(frozen=True)
class Search:
    names: Sequence[str] | None = None  # of spaces and box models; by default as the graph suggests
    dims: Sequence[int] | None = None
    criterion: str = "default"
    information: bool = False  # AIC and BIC are wanted
    drop: bool = True  # leave out candidates that cannot win
    spread: bool = False  # ranks take whole boxes each, as they always do points, and do not share one's table
    quick: bool = True  # only the winner matters, and not the table
    price: float = TO_PREDICT  # the AUC that a doubling of the points' dimension has to gain

    def __post_init__(self) -> None:
        if self.criterion not in CRITERIA:
            raise not_found("criterion", self.criterion, CRITERIA)
        for name in self.names or ():
            if name not in SPACES + BOXES:
                raise not_found("space", name, SPACES + BOXES)


@dataclass
class Choice:
    candidates: list[Candidate]  # best first
    criterion: str
    overruled: bool  # validation edges or random graphs set aside the shortest code
    reason: str
    job: Job = field(repr=False)
    trials: Trials = field(repr=False)  # whose job has a sample of the graph, if that is large

    @property
    def chosen(self) -> Candidate:
        return self.candidates[0]


class Selector:
    def __init__(self, job: Job, search: Search) -> None:
        self.search = search
        self.drop = search.drop and search.criterion in ("default", "dnml")
        names = dict.fromkeys(search.names or search_space.default_names(job.settings, job.graph, search.quick))
        sizes = {name: search_space.sizes(name, job.settings, search.dims, job.graph.num_nodes) for name in names}
        self.points = {name: sized for name, sized in sizes.items() if name in SPACES}
        self.boxes = {name: sized for name, sized in sizes.items() if name in BOXES}
        self.mixed = bool(self.points and self.boxes)
        if self.mixed and search.criterion not in ("default", "heldout"):
            raise InputError(
                "Code lengths compare only within a family. Use the default criterion or heldout, or one family."
            )
        largest = max((sized[-1] for sized in sizes.values()), key=lambda model: (Layout(model).row, model.symmetric))
        self.job = job.with_room_for(largest)
        self.trials = self._trials(largest)

    def _trials(self, largest: Model) -> Trials:
        job, search = self.job, self.search
        if self.points and (sample := _sample(job.graph)):
            log.info(f"Comparing candidates on a connected sample of {sample.num_nodes:,} nodes")
            job = replace(job, graph=sample.compact(), all_nodes=sample.nodes)
        split = job.splitter.split(job.graph)
        if search.criterion == "heldout" and not split:
            raise InputError("No edges can be held out here, so the criterion heldout has nothing to go on.")
        if search.spread and job.ranks:
            memory.must_spill(memory.Size.of(job.graph), largest, job.settings, job.ranks, sharded=False)
        information = search.information or search.criterion in ("aic", "bic")
        return Trials(job, split, self.mixed, information, search.spread, search.quick)

    def choose(self) -> Choice:
        criterion, families = self.search.criterion, []
        with self.job.seconds("select"):
            if self.points:
                families.append(ordered(self._try_points(), criterion, self.search.price))
            if self.boxes:
                families.append(ordered(self._try_boxes(), criterion))

        def standing(family: list[Candidate]) -> tuple[float, bool]:
            """By the MRR of its winner; failing that, by whether it suits the graph's direction."""
            return family[0].mrr or 0, family[0].model.symmetric != self.job.graph.directed

        families.sort(key=standing, reverse=True)
        winner = families[0][0]
        shortest = min(families[0], key=lambda candidate: candidate.code_length)
        across = "; it also ranks them better than the other family" if self.mixed else ""
        reason = f"Chose {_name(winner)}: {_why(winner, shortest, criterion)}{across}."
        candidates = [candidate for family in families for candidate in family]
        overruled = criterion == "default" and winner is not shortest
        return Choice(candidates, criterion, overruled, reason, self.job, self.trials)

    def _try_points(self) -> list[Candidate]:
        """Every space, in order of dimension."""
        listed = [model for sized in self.points.values() for model in sized]
        simulated = self._simulate(listed)
        passing = [c for model in simulated if (c := Candidate(model, mismatch=simulated[model])).passes]
        favourite = min(passing, key=lambda candidate: candidate.surprise).model if passing else None

        def is_hopeless(model: Model, tried: list[Candidate]) -> bool:
            """Whether the two before it in its space each cost more, and predicted no better for their size, than the one before
            them; or whether its space cannot catch up with another.
            """
            smaller = [candidate for candidate in tried if candidate.model.name == model.name]
            if not self.drop or len(smaller) < 3 or model == favourite:
                return False
            base, *later = smaller[-3:]
            if any(candidate.dropped for candidate in later):
                return True
            if self.search.criterion == "default" and is_outrun(later[0], later[1], tried, self.search.price):
                return True
            return all(_gains_nothing(candidate, base, self.search.price) for candidate in later)

        tried = self.trials.run("Comparing spaces", sorted(listed, key=lambda model: model.dim), is_hopeless)
        for candidate in tried:
            candidate.mismatch = simulated.get(candidate.model)
        return sorted(tried, key=lambda candidate: listed.index(candidate.model))

    def _simulate(self, models: list[Model]) -> dict[Model, float]:
        """A connected sample follows no recipe, so a graph that is compared on one is not simulated."""
        if self.search.criterion != "default" or len(models) == 1 or self.trials.job is not self.job:
            return {}
        return mismatches(self.job.graph.undirected(), models, self.job.settings.seed, self.job.threads)

    def _try_boxes(self) -> list[Candidate]:
        """Each model at the largest size; then the best one at smaller sizes, for as long as they predict as well."""
        first = [model for sized in self.boxes.values() for model in (sized[-1:] if self.drop else reversed(sized))]
        tried = self.trials.run("Comparing boxes", first + ([] if self.search.quick else self._with_short_codes()))
        best = max(tried, key=lambda candidate: candidate.mrr or -candidate.code_length)

        def is_hopeless(model: Model, larger: list[Candidate]) -> bool:
            if self.search.criterion != "default" or not larger:
                return False
            return larger[-1].dropped or bool(best.scores and not ties(larger[-1], best, "mrr"))

        # With nothing to say how well they predict, the code length would always take the smallest.
        is_blind = self.search.criterion == "default" and self.job.settings.holdout and not self.trials.split
        smaller = self.boxes[best.model.name][-2::-1] if self.drop and not is_blind else []
        return tried + (self.trials.run("Comparing sizes", smaller, is_hopeless) if smaller else [])

    def _with_short_codes(self) -> list[Model]:
        """The largest vbc-box again, with a third of its code learned and not two thirds."""
        if "vbc-box" not in self.boxes or (largest := self.boxes["vbc-box"][-1]).dim < FEWEST_DIMS_FOR_SHORT_CODES:
            return []
        if self.search.dims or self.job.settings.dim:
            return [models.create("vbc-box", largest.dim, d_bin=largest.dim // 3)]
        return [models.create("vbc-box", params=largest.params_per_node, d_bin=largest.dim // 3)]


def _gains_nothing(candidate: Candidate, base: Candidate, price: float) -> bool:
    owed = price * math.log2(candidate.model.dim / base.model.dim)
    predicts_no_better = not candidate.scores or ties(base, candidate, "auc", owed)
    return candidate.code_length > base.code_length and predicts_no_better


def _name(candidate: Candidate) -> str:
    return f"{candidate.model.name} at dimension {candidate.model.dim}"


def _why(winner: Candidate, shortest: Candidate, criterion: str) -> str:
    score = f"AUC {winner.auc:.3f}" if winner.model.symmetric and winner.auc else f"MRR {winner.mrr or 0:.3f}"
    if criterion == "heldout":
        return f"it has the best validation {score}"
    if criterion in ("aic", "bic"):
        return f"it has the lowest {criterion.upper()}"
    overruling = "" if winner is shortest else f", which overrules DNML's choice of {_name(shortest)}"
    if winner.passes:
        return f"its random graphs pass for this one in degrees, triangles and squares{overruling}"
    for_size = " for its size" if winner.model.symmetric else ""
    if winner is shortest and winner.tied:
        return f"it has the shortest code, and none predicts held-out edges clearly better{for_size} ({score})"
    if winner is shortest:
        return "it has the shortest code"
    if not winner.scores:
        return f"it has the shortest code but for {_name(shortest)}, whose points have collapsed"
    return f"its code is the shortest among those that predict held-out edges best{for_size} ({score}){overruling}"


def _sample(graph: Graph) -> Graph | None:
    """Of a large graph, the nodes that a breadth-first search meets first, with the edges among them."""
    if (size := memory.compared(whole := memory.Size.of(graph))) == whole:
        return None
    place = forest(graph.undirected())[1]
    joins = np.zeros(graph.num_nodes, np.int64)  # the edges that each place adds
    for src, dst in graph.blocks():
        np.add.at(joins, np.maximum(place[src], place[dst]), 1)
    most = size.edges * (1 if graph.directed else 2)
    keep = place < min(size.nodes, np.searchsorted(np.cumsum(joins), most))
    return graph.subgraph(keep)
