"""The processes of one `torchrun` job. Rank 0 runs the program and alone opens the database; the others serve its calls."""

import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from gdbembed.runtime.errors import GdbembedError

PATIENCE = timedelta(days=1)  # the others wait while rank 0 reads or publishes; a dead rank is noticed at once


class Ranks:
    """Every call takes place on all ranks at once, over the default group of `torch.distributed`."""

    def __init__(self) -> None:
        from torch import distributed

        self.rank, self.count = distributed.get_rank(), distributed.get_world_size()
        self.local_count = int(os.environ.get("LOCAL_WORLD_SIZE", 1))  # on this machine
        self.held: Any = None  # what this rank keeps from one call to the next
        self.in_step = True  # false within a call, and so after one that failed

    def device(self, device: str) -> str:
        import torch

        return f"cuda:{torch.cuda.current_device()}" if device == "cuda" else device

    def threads(self, threads: int | None) -> int:
        from gdbembed.runtime.jit import cores

        return threads or max(cores() // self.local_count, 1)

    def call[Result](self, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        """Run `function(ranks, *arguments)` on every rank, and return the results in order of rank."""
        with self._together():
            return self._answer(*self._broadcast((function, arguments)))

    def map[Result](self, function: Callable[..., list[Result]], items: Sequence[Any], *arguments: Any) -> list[Result]:
        """Deal out the items. Each rank runs `function(ranks, its items, *arguments)`, which has a result for each."""
        shares = self.call(_share, function, items, arguments)
        return [shares[at % self.count][at // self.count] for at in range(len(items))]

    def roll_call(self) -> None:
        """Raise if a rank has died."""
        self.call(bool)

    def serve(self) -> None:
        with self._together():
            while order := self._broadcast(None):
                self._answer(*order)

    def dismiss(self) -> None:
        if self.in_step:
            with self._together():
                self._broadcast(None)

    @contextmanager
    def _together(self) -> Iterator[None]:
        from torch.distributed import DistError

        self.in_step = False
        try:
            yield
        except RuntimeError as error:
            if not (isinstance(error, DistError) or "gloo" in str(error).lower()):
                raise
            raise GdbembedError(
                f"Rank {self.rank} lost another rank, so the job ends. Run it again to go on from its last checkpoint."
            ) from error
        self.in_step = True

    def _answer[Result](self, function: Callable[..., Result], arguments: tuple[Any, ...]) -> list[Result]:
        from torch import distributed

        results: list[Any] = [None] * self.count
        distributed.gather_object(function(self, *arguments), None if self.rank else results)
        return results

    def _broadcast(self, message: Any) -> Any:
        """Rank 0's message. Arrays travel as they lie, and a large one arrives in a file."""
        import numpy as np
        import torch
        from torch import distributed

        from gdbembed.runtime import spill

        found: list[pickle.PickleBuffer] = []
        head = [pickle.dumps(message, 5, buffer_callback=found.append), [buffer.raw().nbytes for buffer in found]]
        distributed.broadcast_object_list(head)
        text, sizes = head
        buffers = [np.asarray(buffer.raw()) for buffer in found] or [
            spill.zeros(size, np.uint8, mapped=size > 16 * spill.BLOCK) for size in sizes
        ]
        for buffer in buffers:
            for span in spill.spans(len(buffer), 16 * spill.BLOCK):
                distributed.broadcast(torch.from_numpy(buffer[span] if self.rank else buffer[span].copy()), 0)
        return pickle.loads(text, buffers=buffers) if self.rank else message  # type: ignore[arg-type]


def _share[Result](
    ranks: Ranks, function: Callable[..., list[Result]], items: Sequence[Any], arguments: Any
) -> list[Result]:
    return function(ranks, items[ranks.rank :: ranks.count], *arguments)


@contextmanager
def launched() -> Iterator[Ranks | None]:
    """The job that `torchrun` started, or None in a lone process. Only rank 0 enters; the others serve it, then exit."""
    if int(os.environ.get("WORLD_SIZE", 1)) < 2 or "RANK" not in os.environ:
        yield None
        return
    import torch
    from torch import distributed

    if cards := torch.cuda.device_count() * distributed.is_nccl_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % cards)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if cards else "gloo", timeout=PATIENCE)
    ranks = Ranks()
    try:
        if ranks.rank:
            ranks.serve()
            raise SystemExit(0)
        try:
            yield ranks
        finally:
            ranks.dismiss()
    finally:
        if ranks.in_step:
            distributed.destroy_process_group()
