"""Errors that name their cause and their fix. `status` is the exit status of the command line."""

from collections.abc import Iterable
from difflib import get_close_matches


class GdbembedError(Exception):
    """Base of every expected failure."""

    status = 1


class InputError(GdbembedError, ValueError):
    """Wrong usage or input."""

    status = 2


class MissingError(InputError):
    """Something that was named is not there."""


class ExistsError(InputError):
    """Something that was to be created is there already."""


class DamagedError(GdbembedError):
    """A part of what was stored is gone, so only training brings the embedding back."""


class DivergedError(GdbembedError):
    """Training left the finite numbers. Nothing was written."""


class LockedError(GdbembedError):
    """Another run is writing."""

    status = 4


class HeldError(LockedError):
    """Something other than a run of ours keeps the database from being opened."""


def listing(names: Iterable[object], most: int = 12) -> str:
    """Names for a message, cut short when there are many."""
    shown = [repr(name) for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more if shown else "none"


def not_found(kind: str, name: object, present: Iterable[str], where: str = "") -> MissingError:
    """The error for a missing thing, which lists what is there, nearest first."""
    present = list(present)
    near = get_close_matches(str(name), present)
    names = listing(near + [other for other in present if other not in near])
    return MissingError(f"No {kind} {name!r}{where and ' in ' + where}. Available: {names}.")


def amount(count: float) -> str:
    """Bytes, for a message."""
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.0f} MiB"
