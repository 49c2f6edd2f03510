"""One model training on one graph: a steady phase, then a cool-down in which the rate falls and codes become bits."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from gdbembed.engines.cpu import CpuEngine
from gdbembed.engines.devices import check_fit, engine_for
from gdbembed.engines.engine import Engine, Epoch
from gdbembed.engines.layout import Layout, State
from gdbembed.engines.scorer import Scorer
from gdbembed.graph import reach
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import KnownPairs
from gdbembed.models.core.base import Model, Parameter
from gdbembed.models.core.init import InitContext
from gdbembed.runtime.errors import DivergedError, InputError
from gdbembed.runtime.random import scramble
from gdbembed.runtime.ranks import Ranks
from gdbembed.sampling.negatives import Negatives, hub_discounts
from gdbembed.settings import Settings
from gdbembed.training.hyperparameters import MOST_REVERSE_WEIGHT, Recipe

COOL_SHARE = 0.35  # of the epochs
SETTLED_RATE = 0.01  # of the learning rate, after a start that was built
HARDENING = 20  # how fast codes are pushed away from ½ while cooling
FROZEN_AFTER = 0.5  # the share of the cool-down after which codes are bits, and only the boxes move


def cool_epochs(total: int) -> int:
    return min(total, max(2, round(COOL_SHARE * total)))


class Run:
    def __init__(
        self,
        model: Model,
        recipe: Recipe,
        settings: Settings,
        graph: Graph,
        device: str,
        threads: int | None,
        state: State | None = None,
        training_edges: Graph | None = None,
        ranks: Ranks | None = None,
    ) -> None:
        """With no `state`, the model starts cold from the graph. A `training_edges` is the part of it to train on."""
        self.model, self.recipe, self.settings, self.layout, self.done = model, recipe, settings, Layout(model), 0
        self.settled = False  # the start holds the graph already: its codes stay, and its boxes move little
        self.graph = graph.reversed() if recipe.flipped else graph
        if not ranks:
            check_fit(self.layout, graph.num_nodes, len(graph.indices), device)
        state = state or self._cold(threads, mapped=ranks is not None)
        if ranks:
            from gdbembed.engines.sharded import ShardedEngine  # which imports torch

            self.engine: Engine = ShardedEngine(self.layout, state, device, threads, ranks)
        else:
            self.engine = engine_for(self.layout, state, device, threads)
        training_edges = (
            self.graph if training_edges is None else training_edges.reversed() if recipe.flipped else training_edges
        )
        self.edges = len(training_edges.indices)  # in an epoch
        self.engine.attach(training_edges, settings.seed, hub_discounts(self.graph, recipe.hub_discount), self.graph)
        self.engine.each(_fix_codes)
        self.engine.each(_set, {"adversarial": settings.adversarial, "saturation": recipe.saturation})

    def _cold(self, threads: int | None, mapped: bool) -> State:
        one_way = self.recipe.reverse_weight / MOST_REVERSE_WEIGHT
        context = InitContext(
            self.graph,
            self.model.width,
            self.recipe.goal,
            self.settings.seed,
            threads,
            one_way,
            self.recipe.closed,
            mapped or self.graph.mapped,
        )
        state = self.layout.init(context, mapped)
        self.settled = self.model.init_is_constructed(context)
        return state

    @cached_property
    def _paths(self) -> tuple[Graph, KnownPairs]:
        if not (labels := reach.label(self.graph)):
            raise InputError(
                "This graph's reachability is too tangled to label, which --target reach needs. Use --target edges."
            )
        return self.graph.reversed(), labels.known

    def _sample_paths(self) -> None:
        assert isinstance(self.engine, CpuEngine)
        pairs = reach.sample_paths(self._paths[0], int(scramble(self.settings.seed, self.done)))
        self.engine.switch(pairs, self._paths[1])
        self.edges = pairs.num_edges

    def epoch(self, total: int | None = None) -> float:
        """Train the next of `total` epochs, or a steady one if the total is not known yet. Return an edge's mean loss."""
        recipe, settings, engine = self.recipe, self.settings, self.engine
        cool = cool_epochs(total or 1)
        cooled = max(0.0, (self.done + 1 - total + cool) / cool) if total else 0.0
        frozen = self.settled or (cooled > FROZEN_AFTER and not settings.soft_codes)
        if cooled and not settings.soft_codes:
            engine.each(_harden, None if frozen else 1 + HARDENING / cool)
        if not self.settled and recipe.memory < 1:
            engine.each(_forget, recipe.memory)
        engine.each(_set, self.model.training_constants(cooled))
        if recipe.goal == "reach":
            self._sample_paths()
        rate = recipe.learning_rate * (SETTLED_RATE if self.settled else 1) * (1 - cooled * cool / (cool + 1))
        rules = self.layout.rules(rate, settings.code_penalty, frozen)
        negatives = Negatives(
            settings.negatives, float(recipe.negative_weight), float(recipe.reverse_weight), recipe.nearby
        )
        loss = engine.run(Epoch(self.done, *rules, negatives))
        self.done += 1
        if self.done == total:
            engine.each(_set, self.model.constants())
        if not math.isfinite(loss) or (self.done == total and not all(engine.each(_is_finite))):
            raise DivergedError(
                f"Training diverged in epoch {self.done}, and nothing was written. Lower the learning rate."
            )
        return loss

    def scorer(self, graph: Graph) -> Scorer:
        return Scorer(self.engine, self.recipe.flipped, graph)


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


def _forget(layout: Layout, state: State, kept: float) -> None:
    state.accumulator *= kept


def _set(layout: Layout, state: State, constants: dict[str, float]) -> None:
    for name, value in constants.items():
        state.shared[layout.scalars[name]] = value


def _is_finite(layout: Layout, state: State) -> bool:
    return math.isfinite(float(state.table.max()) - float(state.table.min()) + float(state.shared.sum()))
