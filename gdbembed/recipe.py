"""How a model is trained on a graph: what the user set, and the rest chosen from the graph's statistics."""

import math
from dataclasses import dataclass

from gdbembed.graph import Graph
from gdbembed.models._base import Model
from gdbembed.settings import Settings
from gdbembed.statistics import reciprocity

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
    memory: float  # the share of Adagrad's history that outlives an epoch


def choose(model: Model, graph: Graph, settings: Settings) -> Recipe:
    predict = settings.holdout > 0
    return Recipe(
        goal="predict" if predict else "reconstruct",
        flipped=_flipped(graph, settings.orientation),
        learning_rate=settings.learning_rate or model.learning_rate,
        negative_weight=settings.negative_weight or (16.0 if predict else 4.0),
        hub_discount=_given(settings.hub_discount, 0.5 if predict else 0.0),
        reverse_weight=_given(settings.reverse_weight, _reverse_weight(graph) if predict else 0.5 * graph.directed),
        saturation=0.01 if predict else 0.1,
        nearby=0 if predict else 2,
        memory=1.0 if predict else 0.9,
    )


def _given(value: float | None, otherwise: float) -> float:
    return otherwise if value is None else value


def _flipped(graph: Graph, orientation: str) -> bool:
    """A container has many members and a member few containers, so the end with the hubs is the container."""
    if orientation != "auto":
        return orientation == "target" and graph.directed
    return bool(graph.in_degree @ graph.in_degree > graph.out_degree @ graph.out_degree)


def _reverse_weight(graph: Graph) -> float:
    """Where edges are seldom returned, a reverse is surely no edge. Elsewhere it is among the likeliest missing ones."""
    weight = MOST_REVERSE_WEIGHT * math.exp(-((reciprocity(graph, 20_000) / 0.06) ** 2))
    return round(weight, 3) if weight > 0.05 else 0.0
