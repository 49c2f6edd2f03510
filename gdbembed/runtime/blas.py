"""BLAS on one thread. Its sums then do not depend on the machine, and its threads do not compete with ours."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401 (it loads a BLAS of its own, which the controller must find)
from threadpoolctl import ThreadpoolController

from gdbembed.runtime.jit import parallel


@cache
def _controller() -> ThreadpoolController:
    """Finding the libraries takes longer than a small graph's algebra."""
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    return _controller().limit(limits=1, user_api="blas")


def in_blocks(
    work: Callable[[np.ndarray], tuple[np.ndarray, ...]], rows: np.ndarray, size: int, threads: int | None
) -> list[np.ndarray]:
    """Run `work` on blocks of so many rows, each on one thread, and join the arrays that it returns."""
    with one_blas_thread():
        parts = parallel(work, np.split(rows, range(size, len(rows), size)), threads)
    return list(map(np.concatenate, zip(*parts)))
