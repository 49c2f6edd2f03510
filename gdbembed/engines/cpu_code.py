"""A model's machine code: the few functions that the CPU's training and scoring loops call by address."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Literal

from gdbembed.engines.calculus import calculus
from gdbembed.engines.layout import HIGH, LANES, LOW, PENALTY, RATE, Layout
from gdbembed.engines.simd import DOUBLE, FLOAT, Function, Vector
from gdbembed.models.core.base import Model
from gdbembed.models.core.formula import Program


class Emitter(Function):
    """A function over one model's rows. Its first argument is the shared row."""

    def __init__(self, model: Model, element: Any = FLOAT) -> None:
        super().__init__(LANES, element)
        self.layout, self.calculus = Layout(model), calculus(model)
        self.shared = self.arguments[0]
        self.known = {f"c_{name}": self.broadcast(self.shared, at) for name, at in self.layout.scalars.items()}
        self.offsets = self.layout.fields | self.layout.vectors

    def run(self, program: Program, load: Callable[[str, int], Vector] | None = None, **given: Vector) -> list[Vector]:
        """`load(prefix, offset)` fetches the per-dimension symbols."""

        def read(symbol: str) -> Vector:
            if symbol in given or symbol in self.known:
                return (self.known | given)[symbol]
            assert load is not None, symbol
            return load(symbol[0], self.offsets[symbol[2:]])

        return program(self.functions, read)

    def name(self, prefix: str, values: Sequence[Vector]) -> None:
        self.known |= {f"{prefix}_{j}": value for j, value in enumerate(values)}

    def blocks(self, body: Callable[[Any], Sequence[Vector]]) -> list[Vector]:
        """Run `body` on each 16 dimensions, and sum its results over all dimensions."""
        return [total.total() for total in self.repeat(self.layout.stride // LANES, body)]

    def block(self, rows: Mapping[str, Any], i: Any) -> Callable[[str, int], Vector]:
        return lambda prefix, offset: self.load(self.at(rows[prefix], i, LANES), offset)

    def real(self, values: Sequence[Vector], i: Any) -> Sequence[Vector]:
        """The values of block `i`, with zero in the lanes that are padding."""
        width = self.layout.width
        if width % LANES == 0 or (isinstance(i, int) and (i + 1) * LANES <= width):
            return values
        room = self.number([float(width - lane) for lane in range(LANES)])
        if isinstance(i, int):
            first = self.number(float(i * LANES))
        else:
            one = self.builder.insert_element(room.value, self.builder.sitofp(i, self.element), i.type(0))
            first = Vector(self.builder, one).lanes([0] * LANES) * float(LANES)
        return [room.above(first, value, 0.0) for value in values]

    def sum_pair(self, rows: Mapping[str, Any], terms: Program) -> None:
        self.name("s", self.blocks(lambda i: self.real(self.run(terms, self.block(rows, i)), i)))

    def add_to(self, address: Any, offset: int, value: Vector) -> None:
        self.store(self.load(address, offset, value.value.type.count) + value, address, offset)


@cache
def pair_energy(model: Model) -> int:
    """(shared, u, v, out): one energy as a float64. Sums and differences are in float64 too, as in a database."""
    f = Emitter(model, DOUBLE)
    shared, u, v, out, *_ = f.arguments
    f.sum_pair({"c": shared, "u": u, "v": v}, f.calculus.terms)
    f.store(f.run(f.calculus.energy)[0].lanes([0]), out)
    return f.compile()


@cache
def crude_energy(model: Model) -> int:
    """(shared, u, v, out): one energy, in the arithmetic with which `tile_scores` screens."""
    f = Emitter(model)
    shared, u, v, out, *_ = f.arguments
    f.sum_pair({"c": shared, "u": u, "v": v}, f.calculus.crude_terms)
    f.store(f.run(f.calculus.energy)[0].lanes([0]), out)
    return f.compile()


@cache
def row_relation(model: Model, end: str) -> int:
    """(shared, row, out): what a relation makes of a row, as end "u" or "v". The address is 0 if it changes nothing."""
    f = Emitter(model)
    shared, row, out, *_ = f.arguments
    if end not in f.calculus.relate:
        return 0

    def relate(i: Any) -> list[Vector]:
        related = f.run(f.calculus.relate[end], f.block({"c": shared, end: row}, i))
        for at, value in zip(f.layout.fields.values(), related):
            f.store(value, f.at(out, i, LANES), at)
        return []

    f.blocks(relate)
    return f.compile()


@cache
def tile_scores(model: Model, anchor_end: str, kind: Literal["energy", "bound", "odds"]) -> int:
    """(shared, anchor, tile, out, own): one node, as end "u" or "v", against 16 whose rows are transposed in `tile`.

    It gives their energies, or lower bounds of those, or their odds in crude arithmetic, to screen negatives. With
    relations, all the rows are related already, and odds are against the energy at `own`.
    """
    f = Emitter(model)
    screen = kind == "odds"
    terms = f.calculus.bounds_of_related if kind == "bound" else f.calculus.terms_of_related[screen]
    shared, anchor, tile, out, own, *_ = f.arguments

    def dimension(i: Any) -> list[Vector]:
        def load(prefix: str, offset: int) -> Vector:
            if prefix in ("c", anchor_end):
                return f.broadcast(f.at(shared if prefix == "c" else anchor, i), offset)
            return f.load(f.at(tile, i, LANES), offset * LANES)

        return f.run(terms, load)

    f.name("s", f.repeat(model.width, dimension))
    given = {"io_own": f.broadcast(own)} if screen and model.relations else {}
    f.store(f.run(f.calculus.odds if screen else f.calculus.energy, None, **given)[0], out)
    return f.compile()


@cache
def pair_gradient(model: Model, softmax: bool = False) -> int:
    """(shared, u, v, shared gradient, u's, v's, io): add one pair's gradients. io[0] is its weight; io[1] sums loss."""
    f = Emitter(model)
    shared, u, v, to_shared, to_u, to_v, io = f.arguments
    rows, gradients = {"c": shared, "u": u, "v": v}, {"c": to_shared, "u": to_u, "v": to_v}
    f.sum_pair(rows, f.calculus.terms)
    weight = f.broadcast(io)
    head = f.calculus.softmax_gradients if softmax else f.calculus.head_gradients
    loss, _, *partials = f.run(head, io_weight=weight)
    f.name("a", partials[: len(model.formula.sums)])

    def backward(i: Any) -> list[Vector]:
        found = f.real(f.run(f.calculus.term_gradients, f.block(rows, i), io_weight=weight), i)
        pending.extend(zip(f.calculus.moved, found, [i] * len(found)))
        if not isinstance(i, int):
            flush()
        return []

    def flush() -> None:
        # In unrolled code the stores come last, which lets LLVM reuse the loads and values of the forward pass.
        while pending:
            symbol, partial, i = pending.pop()
            f.add_to(f.at(gradients[symbol[0]], i, LANES), f.offsets[symbol[2:]], partial)

    pending: list[tuple[str, Vector, Any]] = []
    f.blocks(backward)
    flush()
    for name, partial in zip(f.calculus.scalars, partials[len(model.formula.sums) :]):
        f.add_to(to_shared, f.layout.scalars[name], partial.lanes([0]))
    f.add_to(io, 1, loss.lanes([0]))
    return f.compile()


@cache
def row_update(model: Model) -> int:
    """(shared, row, gradient, accumulator, rules): move one row against its gradient, constrain it, clear the gradient."""
    f = Emitter(model)
    _, row, gradient, accumulator, rules, *_ = f.arguments
    offsets = f.layout.fields.values()

    def rule(which: int, i: Any, offset: int) -> Vector:
        return f.load(f.at(rules, i, LANES), which * f.layout.row + offset)

    def penalised(i: Any, offset: int) -> Vector:
        return rule(RATE, i, offset).above(
            0.0, f.load(f.at(gradient, i, LANES), offset) + rule(PENALTY, i, offset), 0.0
        )

    def squares(values: Sequence[Vector]) -> Vector:
        return sum((value * value for value in values[1:]), values[0] * values[0])

    def measure(i: Any) -> list[Vector]:
        return [
            squares([penalised(i, at) for at in offsets]),
            squares([f.load(f.at(row, i, LANES), at) for at in offsets]),
        ]

    gradient2, norm2 = f.blocks(measure)
    total, step_size = f.run(
        f.calculus.step_size, io_gradient2=gradient2, io_norm2=norm2, io_accumulator=f.broadcast(accumulator)
    )

    def move(i: Any) -> list[Vector]:
        here = f.at(row, i, LANES)
        moved = []
        for at in offsets:
            value = f.load(here, at) - rule(RATE, i, at) * penalised(i, at) * step_size
            moved.append(value.fmax(rule(LOW, i, at)).fmin(rule(HIGH, i, at)))
            f.store(moved[-1], here, at)
            f.store(f.number(0.0), f.at(gradient, i, LANES), at)
        return [squares(moved)]

    (norm2,) = f.blocks(move)

    def constrain(i: Any) -> list[Vector]:
        for at, value in zip(offsets, f.run(f.calculus.constrain, f.block({"x": row}, i), io_norm2=norm2)):
            f.store(value, f.at(row, i, LANES), at)
        return []

    f.blocks(constrain)
    f.store(total.lanes([0]), accumulator)
    return f.compile()
