"""Where working files go, and writing a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from gdbembed.runtime.errors import InputError


def folder(purpose: str) -> Path:
    """The folder that GDBEMBED_PURPOSE names, or else one in the user's cache, or else one that goes with this process."""
    if named := os.environ.get(f"GDBEMBED_{purpose.upper()}"):
        return Path(named)
    return (user_cache() if can_create(user_cache()) else Path(_scratch().name)) / purpose


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gdbembed")


def can_create(path: Path) -> bool:
    """Whether this folder is writable, or could be made."""
    nearest = next(above for above in (path, *path.parents) if os.path.exists(above))
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK)


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="gdbembed-")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    path = Path(path)
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist.")
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
