"""Long training saves its state now and then, and the same job goes on from there. Nothing needs these files."""

import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from gdbembed.engines.layout import Layout, State
from gdbembed.models.core.base import Model
from gdbembed.runtime.files import folder, replacing
from gdbembed.runtime.progress import log
from gdbembed.runtime.spill import aligned
from gdbembed.training.job import Job

ABANDONED_AFTER = 7 * 86_400  # seconds
MOST_OVERHEAD = 0.05  # the share of the time that saving may take


class Checkpoints:
    """Those of one job. Each stage's is NumPy arrays and a JSON note, with no pickle and no key of any node."""

    def __init__(self, job: Job, model: Model, *more: object) -> None:
        """`more` is whatever else the result depends on."""
        self.job = _digest((job.graph.fingerprint, job.settings, job.splitter, job.device, model, more))
        self.folder = folder("checkpoints")
        self.layout = Layout(model)
        self.mapped = job.ranks is not None  # rank 0 keeps the whole table in a file
        self.every = float(os.environ.get("GDBEMBED_CHECKPOINT_SECONDS", 30))
        self.began = time.monotonic()
        self.due = self.began + self.every

    def _path(self, stage: object) -> Path:
        return self.folder / f"gdbembed-{self.job}-{_digest(stage)}.npz"

    def load(self, stage: object) -> tuple[State, dict[str, Any]] | None:
        # A damaged zip file can raise nearly anything, and every cause calls for a fresh start.
        with suppress(Exception), np.load(self._path(stage)) as saved:
            accumulator = saved["accumulator"]
            table = aligned(len(accumulator), self.layout.row, mapped=self.mapped)
            for rows in self.layout.blocks(len(table)):
                table[rows] = saved[f"rows{rows.start}"]
            state = State(table, saved["shared"], accumulator, saved["shared_accumulator"])
            return state, json.loads(str(saved["note"]))
        return None

    def wanted(self, finished: bool) -> bool:
        """A stage's last state is kept as well, once the job has proved long."""
        return time.monotonic() >= (self.began + self.every if finished else self.due)

    def save(self, stage: object, state: State, note: dict[str, Any]) -> None:
        began = time.monotonic()
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(self._path(stage)) as file:
                arrays = {name: array for name, array in vars(state).items() if name != "table"}
                arrays |= {f"rows{rows.start}": state.table[rows] for rows in self.layout.blocks(len(state.table))}
                np.savez(file, allow_pickle=False, note=json.dumps(note), **arrays)
        except OSError as error:
            log.warning(f"No checkpoint could be saved ({error}); training goes on")
        self.due = time.monotonic() + (self.every and max(self.every, (time.monotonic() - began) / MOST_OVERHEAD))

    def clear(self) -> None:
        """Remove this job's files, and any that another abandoned."""
        with suppress(OSError):
            for path in self.folder.glob("*gdbembed-*.*"):
                if self.job in path.name or time.time() - path.stat().st_mtime > ABANDONED_AFTER:
                    path.unlink()


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
