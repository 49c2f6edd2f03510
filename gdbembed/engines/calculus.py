"""The loss, its derivatives and the update rule of a model, as programs that the CPU and the GPU both run."""

from functools import cache, cached_property

import sympy

from gdbembed.models.core.base import Model, Symbols
from gdbembed.models.core.formula import Expr, Program, above, exp, fmax, fmin, log, sqrt

c, x, io = Symbols("c"), Symbols("x"), Symbols("io")
INITIAL_ACCUMULATOR = 1e-3  # keeps Adagrad from turning a node's first, tiny gradient into a full step
MOST_LOG_ODDS = 25  # keeps a sum of odds far from overflow


def miss(energy: Expr) -> Expr:
    """The probability that a pair is no edge, kept away from zero."""
    return 1 - exp(-fmax(energy, 0)) + c.saturation


def odds(energy: Expr) -> Expr:
    """A negative's self-adversarial weight: its odds of being an edge, to the power `adversarial`."""
    return exp(-fmin(c.adversarial * (energy + log(miss(energy))), 25))


def rival_odds(energy: Expr) -> Expr:
    """Those of a candidate against the answer, whose energy is io_own."""
    return exp(fmin(io.own - energy, MOST_LOG_ODDS))


class Calculus:
    """Beyond the formula's symbols these read a_0, a_1, ..., the loss's derivative by each sum, and io_NAME."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.formula = model.formula
        self.fields = [field.name for field in model.fields()]
        self.vectors = [vector.name for vector in model.shared()]
        self.scalars = [scalar.name for scalar in model.scalars()]

    @cached_property
    def terms(self) -> Program:
        return Program(self.formula.terms)

    @cached_property
    def relate(self) -> dict[str, Program]:
        """For each end that a relation changes, its new fields."""
        related = self.formula.related
        symbols = {end: [sympy.Symbol(f"{end}_{name}") for name in self.fields] for end in "uv"}
        return {
            end: Program([related.get(symbol, symbol) for symbol in own])
            for end, own in symbols.items()
            if related.keys() & own
        }

    @cached_property
    def terms_of_related(self) -> dict[bool, Program]:
        """By whether they are crude."""
        return {crude: Program(self.formula.terms_of_related, crude=crude) for crude in (False, True)}

    @cached_property
    def bounds_of_related(self) -> Program:
        return Program(self.formula.bounds_of_related or ())

    @cached_property
    def crude_terms(self) -> Program:
        return Program(self.formula.terms, crude=True)

    @cached_property
    def energy(self) -> Program:
        return Program([self.formula.head])

    @cached_property
    def odds(self) -> Program:
        """With relations they are against an edge's own, whose energy is io_own."""
        return Program([rival_odds(self.formula.head) if self.model.relations else odds(self.formula.head)])

    @cached_property
    def head_gradients(self) -> Program:
        """The loss of a pair, its derivative by the energy, then by each sum and each learned scalar.

        io_weight is the pair's weight: positive for an edge, negative for a negative.
        """
        if self.model.relations:
            return self.softmax_gradients
        energy = self.formula.head
        loss = io.weight * above(io.weight, 0, energy, log(miss(energy)))
        partial = io.weight * above(io.weight, 0, 1, exp(-fmax(energy, 0)) / miss(energy))
        return self._through_energy(loss, partial)

    @cached_property
    def softmax_gradients(self) -> Program:
        """The same where a softmax has given each pair its derivative as its weight."""
        return self._through_energy(io.weight * self.formula.head, io.weight)

    def _through_energy(self, loss: Expr, partial: Expr) -> Program:
        energy = self.formula.head
        by = [*self.formula.sums, *(getattr(c, name) for name in self.scalars)]
        return Program([loss, partial, *(partial * energy.diff(symbol) for symbol in by)])

    @cached_property
    def moved(self) -> list[str]:
        """The symbols that `term_gradients` differentiates by, in its order."""
        return [f"{end}_{name}" for end in "uv" for name in self.fields] + [f"c_{name}" for name in self.vectors]

    @cached_property
    def penalty(self) -> Expr:
        return c.regularization * self.model.penalty(*map(Symbols, "uvc"))

    @cached_property
    def term_gradients(self) -> Program:
        total = sum(sympy.Symbol(f"a_{j}") * term for j, term in enumerate(self.formula.terms))
        if self.model.relations:
            total += above(io.weight, 0, 1, 0) * self.penalty
        return Program([sympy.diff(total, sympy.Symbol(name)) for name in self.moved])

    @cached_property
    def step_size(self) -> Program:
        """Row-wise Riemannian Adagrad: the new accumulator, and the factor of each entry's rate times its gradient."""
        factor2 = self.model.metric_factor(io.norm2) ** 2
        accumulator = io.accumulator + factor2 * io.gradient2
        return Program([accumulator, factor2 / sqrt(accumulator + INITIAL_ACCUMULATOR)])

    @cached_property
    def constrain(self) -> Program:
        """Each field after an update, from x_FIELD and io_norm2."""
        replaced = self.model.constrain(x, io.norm2)
        return Program([replaced.get(name, getattr(x, name)) for name in self.fields])


@cache
def calculus(model: Model) -> Calculus:
    return Calculus(model)
