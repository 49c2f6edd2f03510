"""How a model is trained on a graph: what the user set, and the rest chosen from the graph's statistics."""

import math
from dataclasses import dataclass, replace

from gdbembed.graph.graph import Graph
from gdbembed.graph.statistics import is_closed, reciprocity
from gdbembed.models.core.base import Model
from gdbembed.settings import Settings

MOST_REVERSE_WEIGHT = 4.0


@dataclass(frozen=True)
class Recipe:
    goal: str  # predict unseen edges, reconstruct the given ones, or reach
    flipped: bool  # the target of an edge is the container
    learning_rate: float
    negative_weight: float
    hub_discount: float
    reverse_weight: float
    saturation: float  # the loss on a negative is −log(1 + saturation − e^(−E))
    nearby: int
    memory: float  # the share of Adagrad's accumulator that outlives an epoch
    closed: bool = False  # boxes start nested, each around all that its node reaches


def choose(model: Model, graph: Graph, settings: Settings) -> Recipe:
    flipped, rate = _flipped(graph, settings.orientation), model.learning_rate
    if settings.target == "reach":
        recipe = Recipe("reach", flipped, 3.5 * rate, 8.0, 0.2, 0.3, 0.01, 2, 0.9)
    elif settings.holdout:
        recipe = Recipe("predict", flipped, rate, 16.0, 0.5, _reverse_weight(graph), 0.01, 0, 1.0)
    else:
        recipe = Recipe(
            "reconstruct", flipped, rate, 4.0, 0.0, 0.5 * graph.directed, 0.01 if model.symmetric else 0.1, 2, 0.9
        )
    recipe = replace(recipe, closed=settings.target == "reach" or is_closed(graph))
    given = ("learning_rate", "negative_weight", "hub_discount", "reverse_weight")
    return replace(recipe, **{name: value for name in given if (value := getattr(settings, name)) is not None})


def unmonitored_epochs(graph: Graph, recipe: Recipe) -> int:
    """How long to train where no held-out edges can tell."""
    return (
        30
        if recipe.goal == "predict"
        else min(max({"reconstruct": 10**7, "reach": 2 * 10**7}[recipe.goal] // len(graph.indices), 30), 500)
    )


def _flipped(graph: Graph, orientation: str) -> bool:
    """A container has many members and a member few containers, so the end with the hubs is the container."""
    if orientation != "auto":
        return orientation == "target" and graph.directed
    return bool(graph.in_degree @ graph.in_degree > graph.out_degree @ graph.out_degree)


def _reverse_weight(graph: Graph) -> float:
    """Where edges are seldom returned, a reverse is surely no edge. Elsewhere it is among the likeliest missing ones."""
    weight = MOST_REVERSE_WEIGHT * math.exp(-((reciprocity(graph, 20_000) / 0.06) ** 2))
    return round(weight, 3) if weight > 0.05 else 0.0
