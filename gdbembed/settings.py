"""What a user can ask of training. These are stored with an embedding; the device and thread count are not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, cast

from gdbembed.record import Init
from gdbembed.runtime.errors import InputError, not_found
from gdbembed.runtime.spans import Span, as_span

CHOICES = {
    "orientation": ("auto", "source", "target"),
    "init": ("auto", "random", "smooth", "constructed"),
    "target": ("edges", "reach"),
    "family": ("auto", "boxes", "points", "any"),
}
RANGES = {
    "suggestions": (0, 100),
    "seed": (0, 2**31 - 1),
    "epochs": (1, 10**7),
    "holdout": (0, 0.5),
    "negatives": (2, 4096),
    "learning_rate": (1e-9, math.inf),
    "adversarial": (0, 10),
    "code_penalty": (0, 1e3),
    "negative_weight": (1e-3, 1e4),
    "hub_discount": (0, 1),
    "reverse_weight": (0, 1e3),
}


@dataclass(frozen=True)
class Settings:
    """None means: choose from the graph."""

    model: str = "auto"
    dim: int | None = None
    params: int | None = None  # a budget of parameters per node, in place of `dim`
    family: str = "auto"  # where `auto` looks: by default, boxes for a directed graph and points for an undirected one
    target: str = "edges"  # or reach: learn which nodes a path joins
    predict: tuple[str, ...] = ()  # the relations to suggest and measure; by default all
    horizon: Span | None = None  # how far ahead a confidence looks; by default the span of the last period
    repeats: bool = False  # suggest existing edges too, where they are likely to happen again
    suggestions: int = 10  # stored for each node
    reach: bool = True  # store what `reaches` and `back_edges` need
    init: str = "auto"  # constructed where boxes can be written down for the graph, and otherwise smooth
    seed: int = 0
    epochs: int | None = None  # exactly this many, with no early stop
    holdout: float = 0.1  # the share of edges held out, half to choose settings on and half to measure on
    rank_targets: bool = False  # reconstruct by the order of each node's list, with no threshold for all
    negatives: int | None = None
    learning_rate: float | None = None
    adversarial: float = 1.0  # the power of a negative's odds in its weight; 0 weighs all alike
    negative_weight: float | None = None  # of all an edge's negatives together, against 1 for the edge
    hub_discount: float | None = None  # a node's negatives weigh its degree to minus this power
    code_penalty: float = 1e-3
    soft_codes: bool = False
    orientation: str = "auto"  # which end of an edge is the container
    reverse_weight: float | None = None  # of an edge's reverse, as a negative
    options: dict[str, Any] = field(default_factory=dict)  # the model's own, such as d_bin, k, tau and nu

    def __post_init__(self) -> None:
        if isinstance(self.suggestions, bool):
            object.__setattr__(self, "suggestions", 10 * self.suggestions)
        if self.horizon is not None:
            object.__setattr__(self, "horizon", as_span(self.horizon, "horizon"))
        object.__setattr__(self, "predict", (self.predict,) if isinstance(self.predict, str) else tuple(self.predict))
        object.__setattr__(self, "options", dict(sorted(self.options.items())))  # a checkpoint is named by their text
        for name, (low, high) in RANGES.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise InputError(f"{name} must be from {low} to {high}, not {value}.")
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise not_found(name, getattr(self, name), choices)
        is_plain_reconstruction = not self.holdout and self.target == "edges"
        if self.rank_targets and not (is_plain_reconstruction and self.model in ("auto", "hyperbolic")):
            raise InputError("--rank-targets needs --holdout 0, the model hyperbolic and --target edges.")

    @property
    def has_model(self) -> bool:
        return self.model != "none"

    @property
    def usual_init(self) -> Init:
        """The one that is used, unless `auto` finds a better."""
        return "smooth" if self.init == "auto" else cast(Init, self.init)

    def predicted(self, relations: Sequence[str]) -> list[int]:
        """The numbers of those that are to be suggested and measured."""
        return [number for number, name in enumerate(relations) if name in self.predict or not self.predict]

    @classmethod
    def of(cls, **given: Any) -> "Settings":
        """Settings from keywords. None counts as not given, and unknown names are the model's options."""
        own = {entry.name for entry in fields(cls)}
        given = {name: value for name, value in given.items() if value is not None}
        options = {name: given.pop(name) for name in given.keys() - own}
        return cls(**{**given, "options": given.get("options", {}) | options})
