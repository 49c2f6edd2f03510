"""Publishing into a file of its own. The source is only read, and each write replaces that file whole."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from duckdb import DuckDBPyConnection

from gdbembed.runtime.errors import HeldError, InputError, LockedError
from gdbembed.runtime.files import folder
from gdbembed_duckdb import keys, reading
from gdbembed_duckdb.catalog import COPIES, MARK, literal, quote, registered
from gdbembed_duckdb.opening import is_read_only, open_file
from gdbembed_duckdb.source import DuckDBSource

KEY, TYPE = "gdbembed_key", "gdbembed_type"  # columns of the copy of the nodes, beside any `display`


def _log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.wal")


def _state(path: Path) -> list[tuple[int, int, int]]:
    """It differs after any write to the database."""
    found = (file.stat() for file in (path, _log_of(path)) if file.exists())
    return [(one.st_ino, one.st_size, one.st_mtime_ns) for one in found]


class Origin:
    """Opens the source. DuckDB lets nobody read a file that another process may write to, so then it opens a copy."""

    def __init__(self, wait: float) -> None:
        self.wait = wait
        self._copy: tuple[object, TemporaryDirectory[str]] | None = None  # with the state that it shows

    def open(self, path: Path, config: dict[str, str]) -> DuckDBPyConnection:
        try:
            return open_file(path, False, False, 0, config)
        except HeldError as error:
            if not str(error).startswith("Another process"):  # copying it would release this process's lock
                raise
        return open_file(self._copied(path), False, False, 0, config)

    def _copied(self, path: Path) -> Path:
        deadline = time.monotonic() + self.wait
        while not self._copy or self._copy[0] != _state(path):
            if self._copy and time.monotonic() > deadline:
                raise HeldError(
                    f"Another process has kept writing to {path} for {self.wait:g} s. Try again when it pauses."
                )
            self.close()
            (spill := folder("spill")).mkdir(mode=0o700, parents=True, exist_ok=True)
            self._copy = _state(path), TemporaryDirectory(dir=spill)
            for file in (path, _log_of(path)):
                with suppress(FileNotFoundError):  # the log comes and goes
                    shutil.copyfile(file, Path(self._copy[1].name, file.name))
        return Path(self._copy[1].name, path.name)

    def close(self) -> None:
        if self._copy:
            self._copy[1].cleanup()
        self._copy = None


@contextmanager
def next_file(path: Path, wait: float) -> Iterator[Path]:
    """A copy to write to, which then takes the file's place. Those who have that open go on reading what it was."""
    if path.exists():
        if _log_of(path).exists():  # which opening for writing folds in
            open_file(path, True, False, wait, {}).close()
        with open_file(path, False, False, wait, {}) as connection:
            if not is_read_only(connection):  # a writer of the old file would put its log beside the new one
                raise HeldError(f"This process has {path} open for writing. Open it with read_only=True.")
    before = _state(path)
    with TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as work:
        if before:
            shutil.copy(path, work)
        yield Path(work, path.name)
        if _state(path) != before:
            raise LockedError(f"Another run changed {path} first. Nothing was written.")
        os.replace(Path(work, path.name), path)


def check_folder(path: Path, origin: Path) -> None:
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path} is replaced at each write, so its folder must exist and be writable.")
    if path.exists() and origin.exists() and path.samefile(origin):
        raise InputError("--into must name another file than the source.")


def copied(name: str, source: DuckDBSource) -> DuckDBSource:
    """The graph that the stored queries read."""
    if not source.origin:
        return source
    edges, nodes = (f"{name}_{suffix}" for suffix in COPIES)
    source = replace(source, edges=edges, edges_sql=edges, query=None, src="src", dst="dst", time=None, weight=None)
    source = replace(source, rel_column=source.rel_column and "rel", origin=None)
    return replace(source, nodes=nodes, nodes_sql=nodes, key=KEY, label=TYPE) if source.nodes else source


def copy_graph(origin: DuckDBPyConnection, connection: DuckDBPyConnection, name: str, source: DuckDBSource) -> None:
    edges = (
        {"src": "src", "dst": "dst"},
        "src_type" + (", rel" if source.rel_column else ""),
        reading.edge_select(source),
    )
    tables = [edges]
    if source.nodes:
        display = [f"{quote(source.display)}::VARCHAR AS gdbembed_name"] if source.display else []
        named = "".join(f", gdbembed_name AS {quote(column)}" for column in filter(None, [source.display]))
        tables.append(({"key": KEY}, f"type AS {TYPE}{named}", reading.node_select(source, display)))
    for suffix, marked, (key_columns, others, select) in zip(COPIES, ("src_type", TYPE), tables):
        carried = ", ".join(f"{keys.carried(column, source)} AS {called}" for column, called in key_columns.items())
        typed = ", ".join(f"CAST({called} AS {source.key_type}) AS {called}" for called in key_columns.values())
        with registered(
            connection, origin.sql(f"SELECT {carried}, {others} FROM ({select})").to_arrow_reader()
        ) as rows:
            connection.execute(f"CREATE TABLE {name}_{suffix} AS SELECT * REPLACE ({typed}) FROM {rows}")
        connection.execute(f"ALTER TABLE {name}_{suffix} ALTER {marked} SET DEFAULT {literal(MARK + name)}")
