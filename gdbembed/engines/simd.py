"""Vectors of floats in LLVM, through Numba's own code generator, so that no C compiler is needed.

Numba does not vectorise exp and log, and would compile the whole training loop again for each model and dimension.
These values run a `Program` on 16 lanes at once; LLVM splits them on processors with narrower registers.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partialmethod, reduce
from typing import Any

from llvmlite import binding, ir

FLOAT, DOUBLE, INT, LONG = ir.FloatType(), ir.DoubleType(), ir.IntType(32), ir.IntType(64)
FLAGS = ("contract", "nsz")
ARGUMENTS = 7  # every function takes this many addresses, and ignores those that it does not need

# Chebyshev fits of 2^x on [−½, ½], and of log(1 + x)/x on [√½ − 1, √2 − 1].
EXP2 = (1.0, 0.69314721, 0.24022651, 0.055503272, 0.0096180567, 0.0013400428, 0.00015461445)
LOG = (0.99999997, -0.50000375, 0.33334606, -0.24968907, 0.19913348, -0.17278206, 0.16126248, -0.098953507)


class Vector:
    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    def like(self, number: "float | Vector") -> "Vector":
        if isinstance(number, Vector):
            return number
        return Vector(self.builder, ir.Constant(self.value.type, [number] * self.value.type.count))

    def arithmetic(self, name: str, other: "float | Vector") -> "Vector":
        return Vector(self.builder, getattr(self.builder, name)(self.value, self.like(other).value, flags=FLAGS))

    __add__ = partialmethod(arithmetic, "fadd")
    __sub__ = partialmethod(arithmetic, "fsub")
    __mul__ = partialmethod(arithmetic, "fmul")
    __truediv__ = partialmethod(arithmetic, "fdiv")

    def bitwise(self, name: str, other: "int | Vector") -> "Vector":
        return Vector(self.builder, getattr(self.builder, name)(self.value, self.like(other).value))

    def cast(self, name: str, element: ir.Type) -> "Vector":
        kind = ir.VectorType(element, self.value.type.count)
        return Vector(self.builder, getattr(self.builder, name)(self.value, kind))

    def to(self, element: ir.Type) -> "Vector":
        return self.cast("fpext" if element == DOUBLE else "fptrunc", element)

    def intrinsic(self, name: str) -> "Vector":
        kind = self.value.type
        full = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
        module = self.builder.module
        function = module.globals.get(full) or ir.Function(module, ir.FunctionType(kind, [kind]), full)
        return Vector(self.builder, self.builder.call(function, [self.value]))

    def lanes(self, which: Sequence[int]) -> "Vector":
        mask = ir.Constant(ir.VectorType(INT, len(which)), list(which))
        return Vector(self.builder, self.builder.shuffle_vector(self.value, self.value, mask))

    def total(self) -> "Vector":
        """The sum of the lanes, in every lane."""
        result, count = self, self.value.type.count
        for shift in range(count.bit_length() - 1):
            result = result + result.lanes([lane ^ (1 << shift) for lane in range(count)])
        return result

    def above(self, other: "float | Vector", yes: "float | Vector", no: "float | Vector") -> "Vector":
        greater = self.builder.fcmp_ordered(">", self.value, self.like(other).value)
        return Vector(self.builder, self.builder.select(greater, self.like(yes).value, self.like(no).value))

    def fmax(self, other: "float | Vector") -> "Vector":
        return self.like(other).above(self, other, self)

    def fmin(self, other: "float | Vector") -> "Vector":
        return self.above(other, other, self)

    def polynomial(self, coefficients: Sequence[float]) -> "Vector":
        *rest, last = coefficients
        return reduce(lambda total, coefficient: total * self + coefficient, reversed(rest), self.like(last))

    def exp(self) -> "Vector":
        """For arguments below 80. It levels off at e^−30, so that products of gradients never become denormal."""
        power = self.to(FLOAT).fmax(-30.0) * math.log2(math.e)
        shifted = power + 12582912.0  # 1.5 × 2^23: leaves the nearest integer in the low bits
        fraction = (power - (shifted - 12582912.0)).polynomial(EXP2)
        bits = fraction.cast("bitcast", INT).bitwise("add", shifted.cast("bitcast", INT).bitwise("shl", 23))
        return bits.cast("bitcast", FLOAT).to(self.value.type.element)

    def log(self) -> "Vector":
        bits = self.to(FLOAT).cast("bitcast", INT)
        exponent = bits.bitwise("sub", 0x3F3504F3).bitwise("ashr", 23)  # the bits of √½
        rest = bits.bitwise("sub", exponent.bitwise("shl", 23)).cast("bitcast", FLOAT) - 1.0
        return (exponent.cast("sitofp", FLOAT) * math.log(2) + rest * rest.polynomial(LOG)).to(self.value.type.element)

    def crude_log(self) -> "Vector":
        return self.cast("bitcast", INT).cast("sitofp", FLOAT) * (math.log(2) / 2**23) - 127 * math.log(2)


class Function:
    """One function under construction. Its arguments are addresses of float32 arrays."""

    def __init__(self, lanes: int, element: ir.Type = FLOAT) -> None:
        self.module = ir.Module()
        self.lanes = lanes
        self.element = element
        function = ir.Function(self.module, ir.FunctionType(ir.VoidType(), [FLOAT.as_pointer()] * ARGUMENTS), "run")
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.arguments = function.args
        self.functions: dict[str, Callable[..., Any]] = {
            **{name: getattr(Vector, name) for name in ("exp", "log", "crude_log", "fmax", "fmin", "above")},
            "fabs": lambda x: x.intrinsic("fabs"),
            "sqrt": lambda x: x.intrinsic("sqrt"),
            "number": self.number,
        }

    def number(self, value: float | Sequence[float]) -> Vector:
        values = value if isinstance(value, Sequence) else [value] * self.lanes
        return Vector(self.builder, ir.Constant(ir.VectorType(self.element, self.lanes), values))

    def at(self, address: ir.Value, offset: int | ir.Value, times: int = 1) -> ir.Value:
        steps = LONG(offset * times) if isinstance(offset, int) else self.builder.mul(offset, LONG(times))
        return self.builder.gep(address, [steps])

    def load(self, address: ir.Value, offset: int = 0, count: int | None = None) -> Vector:
        kind = ir.VectorType(FLOAT, count or self.lanes)
        pointer = self.builder.bitcast(self.at(address, offset), kind.as_pointer())
        return Vector(self.builder, self.builder.load(pointer, align=4, typ=kind)).to(self.element)

    def broadcast(self, address: ir.Value, offset: int = 0) -> Vector:
        return self.load(address, offset, 1).lanes([0] * self.lanes)

    def store(self, vector: Vector, address: ir.Value, offset: int = 0) -> None:
        pointer = self.builder.bitcast(self.at(address, offset), vector.value.type.as_pointer())
        self.builder.store(vector.value, pointer, align=4)

    def repeat(self, count: int, body: Callable[[Any], Sequence[Vector]], unroll: int = 4) -> list[Vector]:
        """Run `body(i)` for i below `count`, and add up what it returns. Short loops are written out."""
        if count <= unroll:
            return [reduce(Vector.__add__, parts) for parts in zip(*[body(i) for i in range(count)])]
        builder = self.builder
        before = builder.block
        loop = builder.append_basic_block()
        after = builder.append_basic_block()
        builder.branch(loop)
        builder.position_at_end(loop)
        i = builder.phi(LONG)
        totals = []
        for part in body(i):
            builder.position_at_start(loop)
            carried = builder.phi(part.value.type)
            builder.position_at_end(loop)
            totals.append(Vector(builder, carried) + part)
            carried.add_incoming(self.number(0.0).value, before)
            carried.add_incoming(totals[-1].value, loop)
        following = builder.add(i, LONG(1))
        i.add_incoming(LONG(0), before)
        i.add_incoming(following, loop)
        builder.cbranch(builder.icmp_signed("<", following, LONG(count)), loop, after)
        builder.position_at_end(after)
        return totals

    def compile(self) -> int:
        """The address of the machine code, which stays valid for the life of the process."""
        self.builder.ret_void()
        return _engine(str(self.module)).get_function_address("run")


@cache
def _engine(source: str) -> binding.ExecutionEngine:
    from numba.core.registry import cpu_target

    _, processor, features = cpu_target.target_context.codegen().magic_tuple()
    machine = binding.Target.from_default_triple().create_target_machine(processor, features, opt=3, jit=True)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(source), machine)
    engine.finalize_object()
    return engine
