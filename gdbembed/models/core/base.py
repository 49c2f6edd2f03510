"""What a model declares. The torch module, the fused steps, the SQL and the Cypher all derive from it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import sympy

from gdbembed.models.core.formula import Expr, fmax, fmin, sqrt
from gdbembed.models.core.init import InitContext
from gdbembed.runtime.errors import InputError

MAX_DIM = 1024


@dataclass(frozen=True)
class Parameter:
    """Learned numbers, kept within [low, high]. `rate` multiplies the learning rate."""

    name: str
    low: float = -math.inf
    high: float = math.inf
    rate: float = 1.0
    binary: bool = False  # ends as bits, and carries the code penalty
    fixed: int = 0  # how many leading entries keep their initial value
    neutral: float = 0.0  # of a relation's vector: the value at which it changes nothing


class Symbols:
    """`u.lo` is the symbol `u_lo`. The prefixes: u the container, v the contained, c what all nodes share. With
    several relations, each has its own c.
    """

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def __getattr__(self, name: str) -> Expr:
        return sympy.Symbol(f"{self._prefix}_{name}")


@dataclass(frozen=True)
class Model:
    """An energy, written as per-dimension `terms` that are summed, then a scalar `head`. Lower is likelier."""

    dim: int
    relations: int = field(default=0, kw_only=True)  # how many it tells apart; see `with_relations`

    min_dim: ClassVar[int] = 1
    learning_rate: ClassVar[float] = 0.3
    reconstruction_boost: ClassVar[float] = 1.0  # of that rate, where a close fit is the aim and no harm
    ranking_rate: ClassVar[float] = 1.0  # the learning rate with relations, whose loss is another
    boost_power: ClassVar[float] = 1.0  # of the factor by which a sparse graph raises that rate and the penalty

    def __post_init__(self) -> None:
        if not self.min_dim <= self.dim <= MAX_DIM:
            raise InputError(f"{self.name} needs a dimension from {self.min_dim} to {MAX_DIM}, not {self.dim}.")

    def fields(self) -> Sequence[Parameter]:
        """The vectors of each node."""
        return [Parameter("point")]

    def common(self) -> Sequence[Parameter]:
        """Vectors common to all nodes, for use in `terms`."""
        return []

    def of_a_relation(self) -> Sequence[Parameter]:
        """Further such vectors where there are relations, for use in `relate` too.

        Each begins at its `neutral` value, but for `scale`, which begins as `InitContext.mirrors`.
        """
        return [Parameter("scale", rate=0.3), Parameter("shift", rate=0.3)]

    def relate(self, u: Symbols, v: Symbols, c: Symbols) -> Mapping[Expr, Expr]:
        """What a relation makes of the fields of each end before `terms` sees them. One end has no say in the other's."""
        return {v.point: c.scale * v.point + c.shift}

    def penalty(self, u: Symbols, v: Symbols, c: Symbols) -> Expr:
        """What each dimension adds to the loss of an edge that has a relation."""
        return sympy.S.Zero

    def shared(self) -> Sequence[Parameter]:
        return [*self.common(), *(self.of_a_relation() if self.relations else [])]

    def scalars(self) -> Sequence[Parameter]:
        """Learned numbers, for use in `head`."""
        return []

    def constants(self) -> dict[str, float]:
        """Numbers that are not learned, as published."""
        return {}

    def training_constants(self, cooled: float) -> dict[str, float]:
        """The constants while training, where `cooled` runs from 0 to 1 over its last part."""
        return self.constants()

    def terms(self, u: Symbols, v: Symbols, c: Symbols) -> Sequence[Expr]:
        raise NotImplementedError

    def head(self, sums: Sequence[Expr], c: Symbols) -> Expr:
        """The energy. By default the sum of the only term."""
        return sums[0]

    def bounds(self, u: Symbols, v: Symbols, c: Symbols) -> Sequence[Expr] | None:
        """Cheaper terms, from zero up to the real ones, under a rising head. Exact top-k queries prune with them."""
        return None

    def metric_factor(self, norm2: Expr) -> Expr:
        """The coordinate length of a unit step at a node whose numbers have this squared norm."""
        return sympy.S.One

    def constrain(self, x: Symbols, norm2: Expr) -> Mapping[str, Expr]:
        """Fields to replace after an update, beyond clipping them to their ranges."""
        return {}

    def init(self, context: InitContext) -> Mapping[str, Any]:
        """A value for every field, shared vector and scalar; each is broadcast to its shape. Fields are those of `context.rows`."""
        raise NotImplementedError

    def init_is_constructed(self, context: InitContext) -> bool:
        """Whether `init` holds this graph already, so that training should only touch it up."""
        return False

    def fillers(self) -> Mapping[str, int]:
        """Published columns that hold one value throughout, so that a family of models has one shape."""
        return {}

    def generality(self, values: Mapping[str, Any]) -> Any:
        """A number for each node that falls from container to contained, or None for a model with no such order."""
        return None

    def curvature(self, values: Mapping[str, Any]) -> float | None:
        """The curvature of the space, for a model that has one."""
        return None

    @property
    def symmetric(self) -> bool:
        """Whether u → v and v → u always have one energy."""
        return False

    def with_relations(self, count: int) -> Self:
        """The model in which each of so many relations has shared vectors and scalars of its own."""
        return replace(self, relations=count)

    @property
    def name(self) -> str:
        return type(self).__module__.rpartition(".")[2].replace("_", "-")

    @property
    def width(self) -> int:
        """The length of each vector."""
        return self.dim

    @property
    def params_per_node(self) -> int:
        """Learned parameters per node, as the papers count them."""
        return sum(self.width - field.fixed for field in self.fields())

    @classmethod
    def within(cls, params: int, **options: Any) -> Self:
        """The largest model with at most `params` parameters per node."""
        for dim in range(min(params, MAX_DIM + 1), cls.min_dim - 1, -1):
            if dim <= MAX_DIM and (model := cls(dim=dim, **options)).params_per_node <= params:
                return model
        raise InputError(f"{params} parameters per node are too few for this model.")

    def describe(self) -> dict[str, Any]:
        """The arguments of `models.create` that give this model again, but for its relations."""
        return {"name": self.name} | {name: value for name, value in asdict(self).items() if name != "relations"}

    @cached_property
    def formula(self) -> "Formula":
        u, v, c = map(Symbols, "uvc")
        terms = self.terms(u, v, c)
        sums = sympy.symbols(f"s_:{len(terms)}")
        related = self.relate(u, v, c) if self.relations else {}

        def with_relation(plain: Sequence[Expr]) -> list[Expr]:
            return [term.xreplace(related) for term in plain]

        bounds = self.bounds(u, v, c)
        return Formula(
            with_relation(terms), sums, self.head(sums, c), bounds and with_relation(bounds), related, terms, bounds
        )


@dataclass(frozen=True)
class Formula:
    """A model's energy over the symbols u_FIELD, v_FIELD, c_NAME, and s_0, s_1, ... for the sums."""

    terms: Sequence[Expr]
    sums: Sequence[Expr]
    head: Expr
    bounds: Sequence[Expr] | None
    # `terms` in two steps, so that one node need be related only once to be scored against many:
    related: Mapping[Expr, Expr]
    terms_of_related: Sequence[Expr]
    bounds_of_related: Sequence[Expr] | None

    def anchored(self, end: str) -> tuple[dict[str, Expr], "Formula"]:
        """What a relation makes of the fields of end "u" or "v", by symbol; and the formula that takes those as given."""
        own = {str(symbol): value for symbol, value in self.related.items() if str(symbol)[0] == end}
        other = {symbol: value for symbol, value in self.related.items() if str(symbol) not in own}
        terms = [term.xreplace(other) for term in self.terms_of_related]
        bounds = self.bounds_of_related and [term.xreplace(other) for term in self.bounds_of_related]
        return own, replace(self, terms=terms, bounds=bounds, related=other)


def in_shell(x: Expr, norm2: Expr, inner: float, outer: float) -> Expr:
    """A coordinate of the nearest point whose norm lies between `inner` and `outer`."""
    norm = sqrt(norm2 + 1e-20)
    return x * fmax(fmin(1, outer / norm), inner / norm)
