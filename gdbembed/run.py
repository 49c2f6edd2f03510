"""One model training on one graph: a steady phase, then a cool-down in which the rate falls and codes become bits."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from gdbembed import reach
from gdbembed.devices import check_fit, engine_for
from gdbembed.errors import DivergedError, InputError
from gdbembed.graph import Graph
from gdbembed.kernels.cpu import CpuEngine
from gdbembed.kernels.engine import Epoch
from gdbembed.kernels.layout import Layout, State
from gdbembed.models._base import Model
from gdbembed.recipe import MOST_REVERSE_WEIGHT, Recipe
from gdbembed.sampler import Known, scramble
from gdbembed.scorer import Scorer
from gdbembed.settings import Settings
from gdbembed.start import Seed

DRAWS = 2  # negatives of an edge that get a gradient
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
        lesson: Graph | None = None,
    ) -> None:
        """With no `state`, the model starts cold from the graph. A `lesson` is the part of it to train on."""
        self.model, self.recipe, self.settings, self.layout, self.done = model, recipe, settings, Layout(model), 0
        self.settled = False  # the start holds the graph already: its codes stay, and its boxes move little
        self.graph = graph.reversed() if recipe.flipped else graph
        check_fit(self.layout, graph, device)
        self.engine = engine_for(self.layout, state or self._cold(threads), device, threads)
        degrees = np.stack([self.graph.in_degree, self.graph.out_degree], axis=1, dtype=np.float32)
        lesson = self.graph if lesson is None else lesson.reversed() if recipe.flipped else lesson
        self.edges = len(lesson.indices)  # in an epoch
        self.engine.attach(
            lesson, settings.seed, np.maximum(degrees, 1) ** np.float32(-recipe.hub_discount), self.graph
        )
        for array, code in self._codes(self.engine.state):
            array[..., self.layout.span(code.name).start : self.layout.learned(code).start] = 1
        self._set({"adversarial": settings.adversarial, "saturation": recipe.saturation})

    def _cold(self, threads: int | None) -> State:
        seed = Seed(
            self.graph,
            self.model.width,
            self.recipe.goal,
            self.settings.seed,
            threads,
            self.recipe.reverse_weight / MOST_REVERSE_WEIGHT,
        )
        state = self.layout.pack(self.model.start(seed), self.graph.num_nodes)
        self.settled = seed.built
        return state

    def _codes(self, state: State) -> list[tuple[Any, Any]]:
        places = (state.table, self.model.fields()), (state.shared, self.model.shared())
        return [(array, parameter) for array, parameters in places for parameter in parameters if parameter.binary]

    @cached_property
    def _paths(self) -> tuple[Graph, Known]:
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

    def _set(self, constants: dict[str, float]) -> None:
        for name, value in constants.items():
            self.engine.state.shared[self.layout.scalars[name]] = value

    def epoch(self, total: int | None = None) -> float:
        """Train the next of `total` epochs, or a steady one if the total is not known yet. Return an edge's mean loss."""
        recipe, settings, state = self.recipe, self.settings, self.engine.state
        cool = cool_epochs(total or 1)
        cooled = max(0.0, (self.done + 1 - total + cool) / cool) if total else 0.0
        frozen = self.settled or (cooled > FROZEN_AFTER and not settings.soft_codes)
        if cooled and not settings.soft_codes:
            for array, code in self._codes(state):
                entries = array[..., self.layout.learned(code)]
                entries[:] = entries > 0.5 if frozen else ((entries - 0.5) * (1 + HARDENING / cool) + 0.5).clip(0, 1)
        if not self.settled and recipe.memory < 1:
            state.history *= recipe.memory
        self._set(self.model.training_constants(cooled))
        if recipe.goal == "reach":
            self._sample_paths()
        rate = recipe.learning_rate * (SETTLED_RATE if self.settled else 1) * (1 - cooled * cool / (cool + 1))
        rules = self.layout.rules(rate, settings.code_penalty, frozen)
        weights = recipe.negative_weight, recipe.reverse_weight
        loss = self.engine.run(Epoch(self.done, *rules, settings.negatives, DRAWS, *weights, recipe.nearby))
        self.done += 1
        if self.done == total:
            self._set(self.model.constants())
        if not math.isfinite(loss) or (
            self.done == total and not math.isfinite(abs(state.table).max() + state.shared.sum())
        ):
            raise DivergedError(
                f"Training diverged in epoch {self.done}, and nothing was written. Lower the learning rate."
            )
        return loss

    def scorer(self, graph: Graph) -> Scorer:
        return Scorer(self.engine, self.recipe.flipped, graph)
