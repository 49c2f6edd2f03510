"""The driver, with retries, and with errors that name their cause and never a credential."""

import re
import ssl
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import neo4j
from neo4j import exceptions

from gdbembed.runtime.errors import GdbembedError, InputError, not_found
from gdbembed_neo4j.address import database_of, open_driver
from gdbembed_neo4j.names import FAILURE

RETRY_SECONDS = 30  # as long as the driver's own managed transactions
FEWEST_TRIES = 3  # since the pool may hold connections that died while idle
OLDEST = (5, 23)  # the first release with CALL (...) { }


class TooBig(GdbembedError):
    """The server ran out of memory for one transaction. Sending it again would not help."""


class Server:
    def __init__(self, target: Any, database: str | None) -> None:
        self._own = isinstance(target, str)
        self.driver: neo4j.Driver = open_driver(target) if self._own else target
        self.database = database_of(target if self._own else None, database)
        self._address = urlsplit(target).netloc if self._own else "the driver's address"
        self._reached = False
        self._lost_at: float | None = None  # shared, so that the steps of giving up do not each wait again

    def close(self) -> None:
        if self._own:
            self.driver.close()

    @cached_property
    def _kernel(self) -> dict[str, Any]:
        return self.read("CALL dbms.components() YIELD name, versions, edition WHERE name = 'Neo4j Kernel' RETURN *")[0]

    @property
    def shows_all_queries(self) -> bool:
        """Elsewhere SHOW TRANSACTIONS leaves out other users, and the other servers of a cluster."""
        return bool(self._kernel["edition"] == "community")

    def check_version(self) -> None:
        version = self._kernel["versions"][0]
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST:
            raise InputError(
                f"This is Neo4j {version}, and the queries need {OLDEST[0]}.{OLDEST[1]} or later. Upgrade it."
            )

    def transact[Result](self, work: Callable[[neo4j.Transaction], Result], write: bool = False) -> Result:
        """Run a transaction, and again after a deadlock or a lost connection.

        The connection may go between a commit and its answer, so running `work` twice must do no harm.
        """
        began = time.monotonic()
        tries = 0
        while True:
            try:
                with self._session(write, self.database) as session, session.begin_transaction() as transaction:
                    self._reached, self._lost_at = True, None
                    return work(transaction)
            except (exceptions.Neo4jError, exceptions.DriverError, OSError) as cause:
                error = self._explain(cause)
                tries += 1
                lost = isinstance(cause, exceptions.ServiceUnavailable | exceptions.SessionExpired | OSError)
                if lost:
                    self._lost_at = self._lost_at or time.monotonic()
                passing = lost or (not isinstance(cause, OSError) and cause.is_retryable())
                waited = time.monotonic() - min(began, self._lost_at or began)
                patient = tries < FEWEST_TRIES or (waited < RETRY_SECONDS and self._reached)
                if not (passing and patient) or isinstance(error, TooBig | InputError):
                    raise error from cause
                time.sleep(min(0.02 * 2**tries, 2))

    def _session(self, write: bool, database: str | None) -> neo4j.Session:
        return self.driver.session(
            database=database,
            default_access_mode=neo4j.WRITE_ACCESS if write else neo4j.READ_ACCESS,
            bookmark_manager=self.driver.execute_query_bookmark_manager,
            notifications_min_severity="OFF",
        )

    def read(self, text: str, /, **parameters: Any) -> list[dict[str, Any]]:
        return self.transact(lambda transaction: rows(transaction, text, parameters))

    def value(self, text: str, /, **parameters: Any) -> Any:
        """The first value of the first row, or None."""
        rows = self.read(text, **parameters)
        return next(iter(rows[0].values())) if rows else None

    def run(self, text: str, /, **parameters: Any) -> list[dict[str, Any]]:
        return self.transact(lambda transaction: rows(transaction, text, parameters), write=True)

    def _explain(self, cause: Exception) -> GdbembedError:
        if isinstance(cause, exceptions.AuthError):
            return InputError("Neo4j refused the login. Check NEO4J_USERNAME and NEO4J_PASSWORD.")
        if isinstance(cause, exceptions.Neo4jError):
            return self._explain_code(cause.code or "", cause.message or "")
        if untrusted := next(
            (found for found in _causes(cause) if isinstance(found, ssl.SSLCertVerificationError)), None
        ):
            return InputError(
                f"The certificate of Neo4j at {self._address} is not trusted: {untrusted.verify_message}. For one that "
                "you signed yourself, end the URI's scheme in +ssc."
            )
        what = "Lost the connection to" if self._reached else "Cannot reach"
        return GdbembedError(f"{what} Neo4j at {self._address}. Check that it is running, and the URI's scheme.")

    def _explain_code(self, code: str, whole: str) -> GdbembedError:
        message = whole.partition("\n")[0][:300]
        if raised := re.match(f'Text cannot be parsed to a Date\\s+"{FAILURE}(.*)"', whole):
            return InputError(f"{raised[1][0].upper()}{raised[1][1:]}.")
        if code.endswith("DatabaseNotFound"):
            with self._session(False, "system") as session:
                names = session.run("SHOW DATABASES YIELD name WHERE name <> 'system' RETURN DISTINCT name").value()
            return not_found("database", self.database, names)
        if re.search("OutOfMemory|MemoryLimit", code):
            return TooBig(f"Neo4j ran out of memory: {message}")
        if re.search("ReadOnly|Forbidden", code) or "read-only" in message or "read only" in message:
            return InputError(f"This Neo4j database is read-only, or this user may not write to it: {message}")
        users = code.startswith("Neo.ClientError") and not re.search("NotALeader|AuthorizationExpired", code)
        return (InputError if users else GdbembedError)(f"Neo4j: {message}")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    if error:
        yield error
        for inner in (error.__cause__ or error.__context__, *getattr(error, "exceptions", ())):
            yield from _causes(inner)


class _Unprinted:
    """The driver prints every parameter for a log that is off, which takes several times as long as sending it."""

    __repr__ = object.__repr__


class _List(_Unprinted, list[Any]): ...


class _Bytes(_Unprinted, bytes): ...


def _unprinted(value: Any) -> Any:
    return _List(value) if isinstance(value, list) else _Bytes(value) if isinstance(value, bytes) else value


def rows(transaction: neo4j.Transaction, text: str, parameters: dict[str, Any]) -> list[dict[str, Any]]:
    """The driver's own `data()` visits every item of every value, even each byte of an archive."""
    result = transaction.run(text, {name: _unprinted(value) for name, value in parameters.items()})
    names = result.keys()
    return [dict(zip(names, record)) for record in result]
