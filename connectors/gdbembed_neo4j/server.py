"""The driver, with errors that name their cause and never a credential."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import urlsplit

import neo4j
from neo4j import exceptions

from gdbembed.errors import GdbembedError, InputError, not_found

Result = TypeVar("Result")
RETRY_SECONDS = 20


class TooBig(GdbembedError):
    """The server ran out of memory for one transaction. Sending it again would not help."""


class Server:
    def __init__(self, target: Any, database: str | None) -> None:
        self.database, self._own, self._checked = database, isinstance(target, str), False
        self.driver: neo4j.Driver = _open(target) if self._own else target
        self._address = urlsplit(target).netloc if self._own else "the driver's address"

    def close(self) -> None:
        if self._own:
            self.driver.close()

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[neo4j.Transaction]:
        with (
            self._explained(),
            self._session(write, self.database) as session,
            session.begin_transaction() as transaction,
        ):
            self._checked = True
            yield transaction

    def _session(self, write: bool, database: str | None) -> neo4j.Session:
        return self.driver.session(
            database=database,
            default_access_mode=neo4j.WRITE_ACCESS if write else neo4j.READ_ACCESS,
            bookmark_manager=self.driver.execute_query_bookmark_manager,
            notifications_min_severity="OFF",
        )

    def read(self, text: str, /, **parameters: Any) -> list[dict[str, Any]]:
        with self.transaction() as transaction:
            return rows(transaction, text, parameters)

    def value(self, text: str, /, **parameters: Any) -> Any:
        """The first value of the first row, or None."""
        rows = self.read(text, **parameters)
        return next(iter(rows[0].values())) if rows else None

    def write(self, work: Callable[[neo4j.Transaction], Result]) -> Result:
        """Run a transaction, and again after a deadlock or the like, which the server is sure to have rolled back."""
        deadline = time.monotonic() + RETRY_SECONDS
        while True:
            try:
                with self.transaction(write=True) as transaction:
                    return work(transaction)
            except GdbembedError as error:
                cause = error.__cause__
                passing = isinstance(cause, exceptions.TransientError) and cause.is_retryable()
                if not passing or isinstance(error, TooBig) or time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def run(self, text: str, /, **parameters: Any) -> list[dict[str, Any]]:
        return self.write(lambda transaction: rows(transaction, text, parameters))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except exceptions.AuthError as error:
            raise InputError("Neo4j refused the login. Check NEO4J_USERNAME and NEO4J_PASSWORD.") from error
        except exceptions.Neo4jError as error:
            raise self._explain(error.code or "", (error.message or "").partition("\n")[0][:300]) from error
        except (exceptions.DriverError, OSError) as error:
            what = "Lost the connection to" if self._checked else "Cannot reach"
            raise GdbembedError(
                f"{what} Neo4j at {self._address}. Check that it is running, and the URI's scheme."
            ) from error

    def _explain(self, code: str, message: str) -> GdbembedError:
        if code.endswith("DatabaseNotFound"):
            with self._session(False, "system") as session:
                names = session.run("SHOW DATABASES YIELD name WHERE name <> 'system' RETURN DISTINCT name").value()
            return not_found("database", self.database, names)
        if re.search("OutOfMemory|MemoryLimit", code):
            return TooBig(f"Neo4j ran out of memory: {message}")
        if re.search("ReadOnly|Forbidden", code) or "read-only" in message or "read only" in message:
            return InputError(f"This Neo4j database is read-only, or this user may not write to it: {message}")
        return (InputError if code.startswith("Neo.ClientError") else GdbembedError)(f"Neo4j: {message}")


def rows(transaction: neo4j.Transaction, text: str, parameters: dict[str, Any]) -> list[dict[str, Any]]:
    """The driver's own `data()` visits every item of every value, even each byte of an archive."""
    result = transaction.run(text, parameters)
    names = result.keys()
    return [dict(zip(names, record)) for record in result]


def _open(uri: str) -> neo4j.Driver:
    if "@" in uri or re.search("(?i)pass|pwd|token", uri.partition("?")[2]):
        raise InputError("Leave credentials out of the URI. Set NEO4J_USERNAME and NEO4J_PASSWORD.")
    password = os.environ.get("NEO4J_PASSWORD")
    auth = None if password is None else (os.environ.get("NEO4J_USERNAME", "neo4j"), password)
    try:
        if urlsplit(uri).hostname and urlsplit(uri).port != 0:
            return neo4j.GraphDatabase.driver(uri, auth=auth, connection_timeout=10, telemetry_disabled=True)
    except (exceptions.ConfigurationError, ValueError):
        pass  # its message would repeat the URI
    raise InputError("That is no Neo4j URI. One looks like neo4j://localhost:7687, with the database in --database.")
