"""Compiled functions on disk, in place of Numba's own cache.

That one ignores a folder that it cannot write to, such as a container image's. It also goes by a function's own file
alone, so after an upgrade it would serve the old code of a function in another.
"""

import dis
import hashlib
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult

from gdbembed.runtime import files

INSTALLED = Path(__file__).parents[1] / "__pycache__" / "kernels"


def folders() -> list[Path]:
    """Where kernels are looked for."""
    if named := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(named, "gdbembed")]
    return [INSTALLED, files.user_cache() / "kernels"]


def writable_folder() -> Path | None:
    return next(filter(files.can_create, folders()), None)


class KernelCache(NullCache):
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self.function = function
        self.options = options

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        context.refresh()
        name = self._name(signature, context.codegen())
        for folder in folders():
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                return CompileResult._rebuild(context, *pickle.loads((folder / name).read_bytes()))
        return None

    def save_overload(self, signature: Any, result: CompileResult) -> None:
        if (folder := writable_folder()) and not result.library.has_dynamic_globals:
            with suppress(OSError):  # a full disk costs only time
                folder.mkdir(parents=True, exist_ok=True)
                with files.replacing(folder / self._name(signature, result.codegen)) as file:
                    file.write(serialize.dumps(result._reduce()))

    def _name(self, signature: Any, codegen: Any) -> str:
        versions = sys.implementation.cache_tag, numba.__version__, np.__version__
        key = repr((versions, codegen.magic_tuple(), self.options, *map(_described, signature), _digest(self.function)))
        return f"{self.function.__module__}.{self.function.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:20]}"


def _described(kind: Any) -> Any:
    """A Numba type. Its name lacks those of a named tuple's fields."""
    return str(kind), getattr(kind, "fields", ()), list(map(_described, getattr(kind, "types", ())))


@cache
def _digest(kernel: Callable[..., Any]) -> str:
    """Of all that its machine code is made from: the bytecode of the functions and classes that it uses, and constants.

    Their files would not do, since an upgrade may replace those under a running process.
    """
    parts: list[Any] = []
    used: list[Any] = [kernel]
    for one in used:
        if isinstance(one, type):
            values = [getattr(one, "_fields", ()), *filter(callable, vars(one).values())]
        else:
            parts += [(code.co_code, code.co_names, _constants(code)) for code in _with_inner(one.__code__)]
            values = [one.__defaults__, *_globals_of(one), *(cell.cell_contents for cell in one.__closure__ or ())]
        for value in values:
            parts.append(getattr(value, "targetoptions", None))
            value = getattr(value, "__wrapped__", value)
            if isinstance(value, int | float | tuple | np.generic | np.ndarray):
                parts.append(value.tobytes() if isinstance(value, np.ndarray) else value)
            elif isinstance(value, type | FunctionType) and _package(value) == _package(kernel) and value not in used:
                used.append(value)
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _package(definition: Any) -> str:
    return str(definition.__module__).partition(".")[0]


def _globals_of(function: Callable[..., Any]) -> list[Any]:
    """With those that it takes from other modules."""
    codes = _with_inner(function.__code__)
    steps = [step for code in codes for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    found = []
    for step, following in pairwise(steps):
        if step.opname == "LOAD_GLOBAL":
            value = function.__globals__.get(step.argval)
            found.append(getattr(value, following.argval) if isinstance(value, ModuleType) else value)
    return found


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _constants(code: CodeType) -> list[Any]:
    return [constant for constant in code.co_consts if not isinstance(constant, CodeType)]
