"""Numba as this package uses it: cached on disk, and free of the GIL so that plain threads run in parallel."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, cast

import numpy as np
import psutil
from llvmlite import ir
from numba import types
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic

from gdbembed.runtime.kernel_cache import KernelCache
from gdbembed.runtime.spill import CACHE_LINE


class _Twin(CPUDispatcher):
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Numba would compile it again for each constant that it is called with."""
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)


class _Kernel(CPUDispatcher):
    """A compiled function, which is one thing to Python and another to compiled code.

    Much of Numba's time would go to the wrappers that let Python call a function, and to saving it. Compiled callers need
    neither, so they get a twin without those.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        options = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True} | options
        super().__init__(function, targetoptions=options)
        self._cache = KernelCache(function, options)
        self._twin = _Twin(function, targetoptions=options | {"no_cpython_wrapper": True})

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._twin)


def compiled[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    return cast(Function, _Kernel(function, options))


def vectorised[Function: Callable[..., Any]](function: Function) -> Function:
    """`compiled`, and free to add up a sum in any order, which SIMD needs."""
    return compiled(function, fastmath={"reassoc": True, "nsz": True})  # no set, whose order would vary in the key


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        pointer = ir.IntType(8).as_pointer()
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(values[0], pointer), word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.void(address), emit


@intrinsic
def at(typing: Any, array: Any, index: Any) -> Any:
    """The address of `array[index]`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        parts = context.make_array(array)(context, builder, values[0])
        offset = builder.mul(values[1], builder.extract_value(parts.strides, 0))
        return builder.add(builder.ptrtoint(parts.data, offset.type), offset)

    return types.int64(array, types.int64), emit


@compiled
def fetch_row(table: np.ndarray, node: int) -> None:
    for line in range(0, table.strides[0], CACHE_LINE):
        prefetch(at(table, node) + line)
    if table.strides[0] % CACHE_LINE:
        prefetch(at(table, node + 1) - 1)


@compiled
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """For `target[:] = source`, whose error message takes seconds to compile."""
    for i in range(len(source)):
        target[i] = source[i]


def cores() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


def parallel[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> list[Result]:
    """`map` on threads. A forked process gets a pool of its own."""
    items = list(items)
    threads = threads or cores()
    if threads == 1 or len(items) == 1:
        return [work(item) for item in items]
    return list(_pool(threads, os.getpid()).map(work, items))
