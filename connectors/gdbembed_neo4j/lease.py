"""One writer at a time, from any host: a node that its owner keeps fresh, and that others remove once it is stale.

A run holds the lock when, after creating its own node, it sees no other. Times are all the server's.
"""

import threading
import time
import uuid
from contextlib import suppress
from typing import Any, Self

import neo4j

from gdbembed.runtime.errors import GdbembedError, LockedError
from gdbembed_neo4j.names import LOCK
from gdbembed_neo4j.server import Server, rows

STALE_AFTER = 10.0  # seconds without a beat
BEAT_EVERY = 0.5


class Lease:
    def __init__(self, server: Server, name: str) -> None:
        self.server = server
        self.name = name
        self.owner = uuid.uuid4().hex
        self._stop, self._guard = threading.Event(), threading.Lock()
        self._slots: dict[int, int] = {}
        self._heart = threading.Thread(target=self._keep_beating, daemon=True)

    def __enter__(self) -> Self:
        self.server.run(
            f"MERGE (lock:{LOCK} {{name: $name, owner: $owner}}) SET lock += {{beat: timestamp()}}",
            name=self.name,
            owner=self.owner,
        )
        self._heart.start()
        try:
            self._outwait_others()
            self.write(f"MATCH (lock:{LOCK} {{owner: $owner}}) SET lock.held = true", owner=self.owner)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop.set()
        self._heart.join()
        with suppress(GdbembedError):  # if the server is gone, the node goes stale
            self.server.run(f"MATCH (lock:{LOCK} {{owner: $owner}}) DELETE lock", owner=self.owner)

    def _outwait_others(self) -> None:
        others = f"MATCH (lock:{LOCK} {{name: $name}}) WHERE lock.owner <> $owner"
        first_beats: dict[str, int] = {}
        stale = "lock.beat < timestamp() - $stale"
        given = {"name": self.name, "owner": self.owner, "stale": STALE_AFTER * 1000}
        while rows := self.server.read(
            f"{others} RETURN lock.owner AS owner, lock.beat AS beat, lock.held AS held", **given
        ):
            for row in rows:
                alive = first_beats.setdefault(row["owner"], row["beat"]) != row["beat"]
                if alive and (row["held"] or (row["owner"] or "") < self.owner):
                    raise LockedError(f"Another run is writing {self.name!r}. Try again when it has finished.")
            # The SET takes the node's write lock, so the beat that is read after it is the last one.
            with suppress(GdbembedError):  # another waiter removed it first
                self.server.run(
                    f"{others} AND {stale} SET lock.doomed = true WITH lock WHERE {stale} DELETE lock", **given
                )
            time.sleep(0.1)

    def _keep_beating(self) -> None:
        while not self._stop.wait(BEAT_EVERY):
            with suppress(GdbembedError):  # a lost lock shows at the next write
                self.server.transact(self._beat, write=True)

    def _beat(self, transaction: neo4j.Transaction, receipt: dict[str, str] | None = None) -> bool:
        """Renew the lock, and leave a receipt on it. Return whether that was there already."""
        beat = (
            f"MATCH (lock:{LOCK} {{owner: $owner}}) SET lock.beat = datetime.realtime().epochMillis "
            "WITH lock, any(key IN keys($receipt) WHERE lock[key] = $receipt[key]) AS known "
            "SET lock += $receipt RETURN lock.name, coalesce(known, false)"
        )
        with suppress(neo4j.exceptions.ClientError):  # the node was removed while this waited for it
            for name, known in transaction.run(beat, owner=self.owner, receipt=receipt or {}).values():
                if name == self.name:
                    return bool(known)
        raise LockedError(f"This run lost its lock on {self.name!r} to another, and stopped writing.")

    def write(self, text: str, /, **parameters: Any) -> list[dict[str, Any]]:
        """A transaction that commits only while the lock is held, and only once however often it is sent."""
        receipt = {f"last_write_{self._slot()}": uuid.uuid4().hex}

        def run(transaction: neo4j.Transaction) -> list[dict[str, Any]]:
            found = rows(transaction, text, parameters)
            if self._beat(transaction, receipt):
                transaction.rollback()
            return found

        return self.server.transact(run, write=True)

    def _slot(self) -> int:
        """A small number for each thread, so that receipts need few property keys, which Neo4j never frees."""
        with self._guard:
            return self._slots.setdefault(threading.get_ident(), len(self._slots))
