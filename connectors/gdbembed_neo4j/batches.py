"""Long writes as many small transactions."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from gdbembed_neo4j.server import TooBig

SESSIONS = 3


def in_batches(count: int, size: int, send: Callable[[slice], object], sessions: int = SESSIONS) -> None:
    """Call `send` on slices of `count` rows. After one that is too big for the server, all of them are smaller."""

    def attempt(first: int, end: int) -> None:
        nonlocal size
        while first < end:
            step = min(size, end - first)
            try:
                send(slice(first, first + step))
                first += step
            except TooBig:
                if step == 1:
                    raise
                size = min(size, step // 2)

    starts = range(0, count, size)
    pool = ThreadPoolExecutor(sessions)
    try:
        list(pool.map(attempt, starts, [*starts[1:], count]))
    finally:
        pool.shutdown(cancel_futures=True)
