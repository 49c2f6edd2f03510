"""Progress on standard error: a bar on a terminal, and a plain line now and then elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from gdbembed.runtime.progress import Progress, Update

SECONDS_BETWEEN_LINES = 5


class Meter:
    """Words for an update: the rate and the time left."""

    def __init__(self) -> None:
        self.stage = ""
        self.began = 0.0
        self.first = Update("", 0, 0, 0)

    def __call__(self, update: Update) -> str:
        if update.stage != self.stage:
            self.stage = update.stage
            self.began = time.monotonic()
            self.first = update
        seconds = time.monotonic() - self.began
        done = update.done - self.first.done
        parts = [f"{update.done}/{update.total}"]
        if done > 0 and seconds > 0:
            if update.work:
                parts.append(f"{(update.work - self.first.work) / seconds:,.0f} edges/s")
            parts.append(f"{timedelta(seconds=round(seconds / done * (update.total - update.done)))} left")
        return ", ".join(filter(None, [*parts, update.note]))


@contextmanager
def shown() -> Iterator[Progress]:
    meter = Meter()
    last = time.monotonic()
    if not sys.stderr.isatty():

        def line(update: Update) -> None:
            nonlocal last
            words = meter(update)
            if update.done == update.total or time.monotonic() - last > SECONDS_BETWEEN_LINES:
                last = time.monotonic()
                print(f"{update.stage}: {words}", file=sys.stderr, flush=True)

        yield line
        return

    from rich import progress
    from rich.console import Console

    parts = "{task.description}", progress.BarColumn(bar_width=20), "{task.fields[words]}"
    with progress.Progress(*parts, console=Console(stderr=True), redirect_stdout=False) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def bar(update: Update) -> None:
            if update.stage not in tasks:
                tasks[update.stage] = bars.add_task(update.stage, words="")
            bars.update(tasks[update.stage], completed=update.done, total=update.total, words=meter(update))

        yield bar
