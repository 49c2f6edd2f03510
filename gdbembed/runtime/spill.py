"""How much memory there is, and arrays in memory-mapped files for what does not fit in it."""

import ctypes
import math
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa

from gdbembed.runtime.errors import GdbembedError, amount
from gdbembed.runtime.files import folder

CACHE_LINE = 64  # bytes
BLOCK = 2**20  # entries that a pass over a long array takes at a time, so that its temporaries stay small
CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def spans(count: int, size: int = BLOCK) -> Iterator[slice]:
    return (slice(first, min(first + size, count)) for first in range(0, count, size))


def room() -> int:
    """The bytes that this process may hold in all: under the machine's memory, its cgroups' limits, and `ulimit`."""
    process = psutil.Process()
    used = process.memory_info()
    limits = [used.rss - getattr(used, "shared", 0) + psutil.virtual_memory().available + psutil.swap_memory().free]
    if psutil.LINUX:
        for kind, taken in ((psutil.RLIMIT_DATA, used.data), (psutil.RLIMIT_AS, used.vms)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                limits.append(limit - taken + used.rss - used.shared)
        limits += _cgroup_limits()
    return min(limits)


def _cgroup_limits() -> Iterator[int]:
    """Those of this process's group and of the groups above it, in either version of the interface."""
    files = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller in files:
            root, name = files[controller]
            for above in (own := Path(group.lstrip("/")), *own.parents):
                with suppress(OSError, ValueError):  # no such file, or "max"
                    yield int((CGROUPS / root / above / name).read_text())


def give_back() -> None:
    """Return to the system what has been freed, which Arrow's allocator and glibc's would keep."""
    pa.default_memory_pool().release_unused()
    if psutil.LINUX and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def zeros(shape: int | tuple[int, ...], dtype: Any, mapped: bool) -> np.ndarray:
    """If `mapped`, in a file that has no name, and so goes with the array even if the process is killed."""
    size = np.dtype(dtype).itemsize * (shape if isinstance(shape, int) else math.prod(shape))
    if not (mapped and size):
        return np.zeros(shape, dtype)
    place = folder("spill")
    try:
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=place) as file:
            if psutil.LINUX:  # a full disk is an error now, and would be a crash later
                os.posix_fallocate(file.fileno(), 0, size)
            return np.memmap(file, dtype, "w+", shape=shape).view(np.ndarray)
    except OSError as error:
        raise GdbembedError(
            f"{amount(size)} could not be spilled to {place}: {error.strerror}. Set GDBEMBED_SPILL to a folder with room."
        ) from error


def copy(array: np.ndarray, mapped: bool, dtype: Any = None) -> np.ndarray:
    found = zeros(array.shape, dtype or array.dtype, mapped)
    found[:] = array
    return found


def concatenate(blocks: Iterable[np.ndarray], most: int, dtype: Any, mapped: bool) -> np.ndarray:
    """Blocks with at most `most` entries in all, end to end. No more than one is held at a time."""
    whole = zeros(most, dtype, mapped)
    size = 0
    for block in blocks:
        whole[size : size + len(block)] = block
        size += len(block)
    return whole[:size]


def is_mapped(array: Any) -> bool:
    return isinstance(array, np.memmap) or (isinstance(array, np.ndarray) and is_mapped(array.base))


def aligned(*shape: int, mapped: bool = False) -> np.ndarray:
    """float32 zeros that begin on a cache line."""
    line = CACHE_LINE // 4  # float32 values
    size = int(np.prod(shape))
    buffer = zeros(size + line, np.float32, mapped)
    skip = -buffer.ctypes.data // 4 % line
    return buffer[skip : skip + size].reshape(shape)
