"""What training did, which is kept with its result."""

from dataclasses import dataclass, field
from typing import Any, Literal

Goal = Literal["predict", "reconstruct", "reach"]  # unseen edges, the given ones, or every pair that a path joins
Init = Literal["random", "smooth", "constructed", "dnml"]  # docs/models.md describes each
Curve = list[dict[str, float]]  # `epoch` and `loss`; with validation edges, `error` too, and `auc` or `mrr`


@dataclass(frozen=True)
class Emphasis:
    """What makes an edge strong, beside being repeated. See `graph.strength`."""

    half_life: float | None = None
    power: float = 0.0  # of its weight


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """`Settings` with nothing left open. `training.hyperparameters` chooses them."""

    goal: Goal
    learning_rate: float
    negative_weight: float
    hub_discount: float
    reverse_weight: float
    saturation: float  # the loss on a negative is −log(1 + saturation − e^(−E))
    nearby: int  # further negatives for each edge, from a few steps away in the graph
    decay: float  # the share of Adagrad's accumulator that outlives an epoch
    negatives: int = 32  # candidates for each edge, unless the settings give a number
    regularization: float = 1.0  # multiplies the penalty of a model with relations
    sharpening: float = 1.0  # multiplies `negative_weight` in the cool-down
    flipped: bool = False  # the target of an edge is the container
    closed: bool = False  # boxes begin nested, each around all that its node reaches
    unrolls: bool = False  # the init lays long paths out, and spreads boxes as far as those need
    code_rate: float = 1.0  # multiplies the learning rate of codes
    hardens_early: bool = False  # codes are pushed to bits from the first epoch, and not only in the cool-down
    ranks_targets: bool = False  # the loss is that of `engines.cpu_lists`
    frozen: tuple[str, ...] = ()  # parameters that keep their initial value


@dataclass(frozen=True, kw_only=True)
class TrainingRecord:
    """After a warm refresh, `hyperparameters`, `init`, `epochs`, `curve` and `selection` are the last cold start's."""

    hyperparameters: Hyperparameters
    init: Init
    epochs: int
    curve: Curve
    emphasis: Emphasis | None = None  # of the last epochs, if that did better on the validation period
    metrics: dict[str, Any] = field(default_factory=dict)
    baselines: dict[str, dict[str, Any]] | None = None  # the same figures for each, if training measured them
    ranker: dict[str, Any] | None = None  # what ranks suggestions and gives their confidence
    incoming_ranker: dict[str, Any] | None = None  # the same for incoming ones, in a directed graph with one relation
    seconds: dict[str, float] = field(default_factory=dict)  # by stage
    selection: dict[str, Any] | None = None  # the candidates, if a model was chosen
    change: dict[str, Any] | None = None  # what a refresh found
    advice: str | None = None
    reference: dict[str, Any] | None = None  # a `policy.Reference`, if a refresh carried one on
    arrivals: dict[str, Any] | None = None  # how the last version's suggestions did on the edges that a refresh found

    @property
    def is_forecast(self) -> bool:
        """Whether it predicts the edges that come next, and not those that are missing."""
        return "period" in self.metrics
