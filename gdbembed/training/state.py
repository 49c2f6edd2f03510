"""One model training on one graph: a steady phase, then a cool-down in which the rate falls and codes become bits."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from gdbembed.engines.cpu import CpuEngine
from gdbembed.engines.cpu_lists import FIXED_SCALARS, ListEngine
from gdbembed.engines.devices import check_fit, engine_for
from gdbembed.engines.engine import Engine, Epoch
from gdbembed.engines.layout import Layout, State
from gdbembed.engines.scorer import Scorer
from gdbembed.graph import reach
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import KnownPairs
from gdbembed.models.core.base import Model, Parameter
from gdbembed.models.core.init import InitContext
from gdbembed.record import Curve, Hyperparameters
from gdbembed.runtime.errors import DivergedError, InputError
from gdbembed.runtime.random import scramble
from gdbembed.sampling import ranking
from gdbembed.sampling.negatives import Negatives, hub_discounts
from gdbembed.training.hyperparameters import MOST_REVERSE_WEIGHT
from gdbembed.training.job import Job

COOL_SHARE = 0.35  # of the epochs; with fewer, the boxes have no time to adapt to hard codes
# Of the epochs, under --rank-targets, that have the usual loss. From a poor layout, hard rivals draw all nodes together.
LAYOUT_SHARE = 0.1
CONSTRUCTED_RATE = 0.01  # of the learning rate: a constructed init holds the graph already, and is only touched up
HARDENING = 20  # how fast codes are pushed away from ½: enough that freezing them changes few energies
RANKING_CODE_PENALTY = 50  # times the usual. With less, nodes turn off the dimensions that they get wrong
FROZEN_AFTER = 0.5  # the share of the cool-down after which codes are bits, and only the boxes move
# Boxes that have long leant on half-on codes lose a reconstruction when those are rounded. So there the push begins at
# once, and grows from the first to the last over this share of the epochs.
FIRST_PUSH, LAST_PUSH, EARLY_SHARE = 0.04, 0.8, 0.6


def cool_epochs(total: int) -> int:
    return min(total, max(2, round(COOL_SHARE * total)))


class TrainState:
    """A model's parameters on their device, with the edges to train on and how far training has come."""

    def __init__(
        self,
        job: Job,
        model: Model,
        hyperparameters: Hyperparameters,
        graph: Graph,
        state: State | None = None,
        training_edges: Graph | None = None,
    ) -> None:
        """With no `state`, the model is initialised from the graph. `training_edges` may limit training to a part of it."""
        self.job = job
        self.model = model
        self.hyperparameters = hyperparameters
        self.layout = Layout(model)
        self.graph = self._oriented(graph.bare())
        self.epochs_done = 0
        self.curve: Curve = []
        self.constructed = False  # whether the init was; see CONSTRUCTED_RATE
        if not job.ranks:
            check_fit(self.layout, graph.num_nodes, len(graph.rows.indices), job.device)
        if state is None:
            context = self._init_context()
            state = self.layout.init(context, mapped=job.ranks is not None)
            self.constructed = model.init_is_constructed(context)
            del context  # it holds arrays as large as the table
        self.engine = _engine(job, self.layout, state, hyperparameters)

        edges = self.graph if training_edges is None else self._oriented(training_edges)
        self.edges_per_epoch = len(edges.rows.indices)
        self.engine.attach(
            edges, job.settings.seed, hub_discounts(self.graph, hyperparameters.hub_discount), self.graph
        )
        self.engine.each(_fix_codes)
        of_the_loss = {"saturation": hyperparameters.saturation, "regularization": hyperparameters.regularization}
        self.engine.each(_set, {"adversarial": job.settings.adversarial, **of_the_loss})

    def _oriented(self, graph: Graph) -> Graph:
        """With edges that run from container to contained."""
        return graph.reversed() if self.hyperparameters.flipped else graph

    def _init_context(self) -> InitContext:
        return InitContext(
            self.graph,
            self.model.width,
            goal=self.hyperparameters.goal,
            seed=self.job.settings.seed,
            threads=self.job.threads,
            one_way=self.hyperparameters.reverse_weight / MOST_REVERSE_WEIGHT,
            closed=self.hyperparameters.closed,
            unrolls=self.hyperparameters.unrolls,
            kind=self.job.settings.init,
            mapped=self.job.ranks is not None or self.graph.mapped,
        )

    def epoch(self, total: int | None = None) -> float:
        """Train the next of `total` epochs, or a steady one if the total is not known yet. Return an edge's mean loss."""
        if self.hyperparameters.goal == "reach":
            self._sample_paths()
        loss = self.engine.run(self._prepare_epoch(total))
        self.epochs_done += 1
        is_last = self.epochs_done == total
        if is_last:
            self.engine.each(_set, self.model.constants())
        if not math.isfinite(loss) or (is_last and not all(self.engine.each(_is_finite))):
            raise DivergedError(
                f"Training diverged in epoch {self.epochs_done}, and nothing was written. Lower the learning rate."
            )
        return loss

    def _prepare_epoch(self, total: int | None) -> Epoch:
        """The schedule: do to the state what is due between epochs, and give the next one's settings."""
        hyper, settings = self.hyperparameters, self.job.settings
        cool = cool_epochs(total or 1)
        cooled = max(0.0, (self.epochs_done + 1 - total + cool) / cool) if total else 0.0
        hardening = self._hardening(total, cooled)
        frozen_codes = self.constructed or hardening is None
        if hardening != 1:
            self.engine.each(_harden, None if frozen_codes else hardening)
        if not self.constructed and hyper.decay < 1:
            self.engine.each(_decay, hyper.decay)
        by_lists = hyper.ranks_targets and self.epochs_done >= LAYOUT_SHARE * (total or 0)
        self.engine.each(_set, FIXED_SCALARS if by_lists else self.model.training_constants(cooled))

        rate = hyper.learning_rate * (CONSTRUCTED_RATE if self.constructed else 1) * (1 - cooled * cool / (cool + 1))
        is_ranking = bool(self.model.relations)
        penalty = settings.code_penalty * (RANKING_CODE_PENALTY if is_ranking else 1)
        rules = self.layout.rules(rate, penalty, frozen_codes, hyper.frozen, hyper.code_rate)
        weights = float(hyper.negative_weight * (hyper.sharpening if cooled else 1)), float(hyper.reverse_weight)
        negatives = Negatives(settings.negatives or hyper.negatives, *weights, hyper.nearby)
        negatives = negatives._replace(draws=ranking.DRAWS) if is_ranking else negatives
        return Epoch(self.epochs_done, *rules, negatives, by_lists)

    def _hardening(self, total: int | None, cooled: float) -> float | None:
        """The factor by which codes are pushed away from ½ before the next epoch; or None, once they are bits."""
        if self.job.settings.soft_codes or not total:
            return 1
        if self.hyperparameters.hardens_early:
            gone = (self.epochs_done + 1) / (EARLY_SHARE * total)
            return None if gone > 1 else 1 + FIRST_PUSH * (LAST_PUSH / FIRST_PUSH) ** gone
        return None if cooled > FROZEN_AFTER else 1 + bool(cooled) * HARDENING / cool_epochs(total)

    @cached_property
    def _paths(self) -> tuple[Graph, KnownPairs]:
        if not (labels := reach.label(self.graph)):
            raise InputError(
                "This graph's reachability is too tangled to label, which --target reach needs. Use --target edges."
            )
        return self.graph.reversed(), labels.known

    def _sample_paths(self) -> None:
        assert isinstance(self.engine, CpuEngine)
        upward, joined_by_a_path = self._paths
        pairs = reach.sample_paths(upward, int(scramble(self.job.settings.seed, self.epochs_done)))
        self.engine.switch(pairs, joined_by_a_path)
        self.edges_per_epoch = pairs.num_edges

    def scorer(self, graph: Graph) -> Scorer:
        return Scorer(self.engine, self.hyperparameters.flipped, graph)


def _engine(job: Job, layout: Layout, state: State, hyperparameters: Hyperparameters) -> Engine:
    if hyperparameters.ranks_targets:
        return ListEngine(layout, state, job.threads, job.graph)
    if not job.ranks:
        return engine_for(layout, state, job.device, job.threads)
    from gdbembed.engines.sharded import ShardedEngine  # which imports torch

    return ShardedEngine(layout, state, job.device, job.threads, job.ranks)


# What is done to the state between epochs, on any device and any share of it.


def _codes(layout: Layout, state: State) -> Iterator[tuple[Any, Parameter]]:
    for code in (field for field in layout.model.fields() if field.binary):
        yield from ((state.table[rows], code) for rows in layout.blocks(len(state.table)))
    yield from ((state.shared, code) for code in layout.model.shared() if code.binary)


def _fix_codes(layout: Layout, state: State) -> None:
    for array, code in _codes(layout, state):
        array[..., layout.span(code.name).start : layout.learned(code).start] = 1


def _harden(layout: Layout, state: State, factor: float | None) -> None:
    """Push codes away from ½ by a factor or, given None, all the way."""
    for array, code in _codes(layout, state):
        entries = array[..., layout.learned(code)]
        entries[:] = entries > 0.5 if factor is None else ((entries - 0.5) * factor + 0.5).clip(0, 1)


def _decay(layout: Layout, state: State, kept: float) -> None:
    state.accumulator *= kept


def _set(layout: Layout, state: State, constants: dict[str, float]) -> None:
    for name, value in constants.items():
        state.shared[..., layout.scalars[name]] = value


def _is_finite(layout: Layout, state: State) -> bool:
    return math.isfinite(float(state.table.max()) - float(state.table.min()) + float(state.shared.sum()))
