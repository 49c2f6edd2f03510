"""Lengths of time, as people write them."""

import re
from datetime import timedelta

from gdbembed.runtime.errors import InputError

SECONDS = {"": 1, "s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


def seconds_in(span: str | timedelta, name: str) -> float:
    """A bare number stays as it is, for times that are numbers."""
    if isinstance(span, timedelta):
        return span.total_seconds()
    found = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*", span.lower())
    if not found or found[2] not in SECONDS:
        raise InputError(
            f"{name} must be a number with one of the units s, min, h, d and w, such as 30d, not {span!r}."
        )
    return float(found[1]) * SECONDS[found[2]]
