"""How long work reports its progress. The library prints nothing itself; notes go to the logger `gdbembed`."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

log = logging.getLogger("gdbembed")


class Update(NamedTuple):
    stage: str
    done: int
    total: int  # with early stopping, the best estimate so far
    work: int  # the edges trained on in this stage so far, or 0 for a stage of another kind
    note: str = ""


Progress = Callable[[Update], None]


def silent(update: Update) -> None:
    """The default: show nothing."""


class Stopwatch(dict[str, float]):
    """Seconds by stage."""

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self[stage] = round(self.get(stage, 0) + time.perf_counter() - began, 3)
