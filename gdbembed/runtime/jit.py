"""Numba as this package uses it: cached on disk, and free of the GIL so that plain threads run in parallel."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, cast

import numba
import numpy as np
import psutil
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gdbembed.runtime.spill import CACHE_LINE


def compiled[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # no folder is writable, so each run compiles
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def vectorised[Function: Callable[..., Any]](function: Function) -> Function:
    """`compiled`, and free to add up a sum in any order, which SIMD needs."""
    return compiled(function, fastmath={"reassoc", "nsz"})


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


@compiled
def at(array: np.ndarray, index: int) -> int:
    """The address of `array[index]`."""
    return np.int64(array.ctypes.data) + index * array.strides[0]  # type: ignore[return-value]


@compiled
def fetch_row(table: np.ndarray, node: int) -> None:
    for line in range(0, table.strides[0], CACHE_LINE):
        prefetch(at(table, node) + line)
    if table.strides[0] % CACHE_LINE:
        prefetch(at(table, node + 1) - 1)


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
