"""`select`: compare candidates, and train the winner."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from gdbembed.embedding import Embedding
from gdbembed.graph.graph import Graph
from gdbembed.runtime.errors import InputError, listing
from gdbembed.runtime.progress import Progress, silent
from gdbembed.runtime.ranks import Ranks
from gdbembed.selection.candidates import TO_DESCRIBE
from gdbembed.selection.gaussian import SIGMA
from gdbembed.selection.selector import Choice, Search, Selector
from gdbembed.selection.spaces import state_of
from gdbembed.settings import Settings
from gdbembed.training.job import Job
from gdbembed.workflows.pipeline import FittedInit, train_model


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
    if chosen.target != "edges" or chosen.rank_targets:
        raise InputError("select compares predictions of edges. The target reach and --rank-targets are for `train`.")
    if graph.is_relational:
        raise InputError(
            "select compares models of one relation. Name one with --rel, give --merge-relations, or run `train`."
        )
    job = Job.create(graph, chosen, device=device, threads=threads, ranks=ranks, progress=progress)
    search = Search(spaces, dims, criterion, information, drop, spread=True, quick=False, price=TO_DESCRIBE)
    return Selection.of(job, search)


class Selection(Choice):
    """A choice, and what is computed from it on request."""

    @staticmethod
    def of(job: Job, search: Search) -> "Selection":
        choice = Selector(job.before_the_test(), search).choose()
        return Selection(**vars(replace(choice, job=job) if job.timeline else choice))

    @cached_property
    def curvature_interval(self) -> dict[str, float] | None:
        """The posterior of K at the chosen dimension: `low`, `median` and `high`. None for boxes."""
        return self.trials.spaces.curvature_interval(self.chosen) if self.chosen.model.symmetric else None

    @cached_property
    def best(self) -> Embedding:
        fitted = self._fitted_init()
        self.trials.split = None  # which is as large as the graph
        embedding = train_model(self.job, self.chosen.model, fitted)
        summary = self.summary(interval="curvature_interval" in vars(self))
        return embedding.with_record(selection=summary)

    def _fitted_init(self) -> FittedInit | None:
        """Points go on from their fit, unless that was of a sample, an init is given, or the aim is to reconstruct."""
        is_wanted = self.job.settings.init == "auto" and self.job.settings.holdout
        if not (is_wanted and self.chosen.model.symmetric and self.trials.job is self.job):
            return None
        return FittedInit(partial(state_of, self.chosen, self.trials.spaces.graph), self.trials.undirected_split)

    def summary(self, interval: bool = True) -> dict[str, Any]:
        return {
            "chosen": self.chosen.row() | ({"curvature_interval": self.curvature_interval} if interval else {}),
            "candidates": [candidate.row() for candidate in self.candidates],
            "criterion": self.criterion,
            "overruled": self.overruled,
            "reason": self.reason,
            "sigma_min": SIGMA[0],
        }
