"""Opening a DuckDB file. Only DuckDB may: closing any other handle of it would release the whole process's lock."""

import re
import time
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from gdbembed.runtime.errors import HeldError, InputError, listing
from gdbembed_duckdb.catalog import literal

OLDEST_READERS = {"storage_compatibility_version": "v1.0.0"}  # 2.0 would make a file that no 1.x opens
HELD = r"Could not set lock|already open in|used by another process"  # on POSIX, and twice on Windows
HOLDER = r"(?:held|already open) in\s+(.*?\(PID \d+\)|PID \d+)"


def file_path(target: str | Path) -> Path:
    if (scheme := re.match(r"\w\w+:(?![\\/])|:memory:", str(target))) and not Path(target).exists():
        raise InputError(
            f"{scheme[0]!r} does not name a DuckDB file, and an embedding needs one to live in. MotherDuck, DuckLake "
            "and the like cannot hold it: copy the edges into a file."
        )
    return Path(target).expanduser().absolute()


def open_file(path: Path, write: bool, create: bool, wait: float, config: dict[str, str]) -> DuckDBPyConnection:
    """`config` applies only where this process does not have the file open, since all its connections share settings."""
    if not path.is_file():
        if path.exists() or not (create and path.parent.is_dir()):
            raise _missing(path)
        config = OLDEST_READERS
    elif path.suffix != ".duckdb":
        try:  # without the prefix, DuckDB would open CSV as a view, and fetch an extension for SQLite
            duckdb.connect(f"duckdb:{path}", read_only=True).close()
        except duckdb.Error as error:
            _refuse_other_formats(error, path)
    deadline = time.monotonic() + wait
    while True:
        try:
            return _connect(path, write, config)
        except duckdb.IOException as error:
            _refuse_other_formats(error, path)
            if not re.search(HELD, str(error)):
                raise
            if time.monotonic() > deadline:
                holder = f", {found[1]}," if (found := re.search(HOLDER, str(error), re.DOTALL)) else ""
                raise HeldError(
                    f"Another process{holder} has had {path} open for {wait:g} s. Close it, and try again."
                ) from None
            time.sleep(0.05)


def open_afresh(path: Path, wait: float) -> DuckDBPyConnection:
    """For reading a file that has been replaced. While this process has the old one open, its path leads to that."""
    if not is_read_only(usual := open_file(path, False, False, wait, {})):
        return usual
    with usual:
        return duckdb.connect().execute(
            f"ATTACH {literal(str(path))} AS gdbembed_published (READ_ONLY); USE gdbembed_published"
        )


def _refuse_other_formats(error: duckdb.Error, path: Path) -> None:
    if "not a valid DuckDB database" in str(error):
        raise InputError(f"{path} is not a DuckDB file. Load an edge list into one with `gdbembed import`.") from None


def _connect(path: Path, write: bool, config: dict[str, str]) -> DuckDBPyConnection:
    """Connections of one process must agree on their options, so those that the user's may have are tried in turn."""
    for read_only, options in ((not write, config), (not write, {}), (False, {})):
        try:
            return duckdb.connect(path, read_only, dict(options))
        except duckdb.ConnectionException:
            continue
    raise HeldError(
        f"This process has {path} open already, read-only or with settings of its own. Close that connection, or give "
        "it to `gdbembed.connect`."
    )


def _missing(path: Path) -> InputError:
    if not path.parent.is_dir():
        return InputError(f"No file {path}. Its folder does not exist.")
    there = sorted(found.name for pattern in ("*.duckdb", "*.db", "*.ddb") for found in path.parent.glob(pattern))
    return InputError(f"No file {path}. DuckDB files in that folder: {listing(there)}.")


def is_read_only(connection: DuckDBPyConnection) -> bool:
    mode = "SELECT readonly FROM duckdb_databases() WHERE database_name = current_database()"
    return bool(connection.execute(mode).fetchall()[0][0])
