"""Lengths of time, as people write them."""

import re
from datetime import timedelta

from gdbembed.runtime.errors import InputError

SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
Span = float | str  # a bare number, for times that are numbers; or text with a unit


def as_span(given: Span | timedelta, name: str) -> Span:
    text = f"{given.total_seconds():f}s" if isinstance(given, timedelta) else str(given).lower().strip()
    found = re.fullmatch(r"(\d+(?:\.\d+)?(?:e[-+]?\d+)?)\s*([a-z]*)", text)
    if not found or found[2] not in (*SECONDS, "") or not float(found[1]):
        raise InputError(
            f"{name} must be a number above 0 with one of the units s, min, h, d and w, such as 30d, not {given!r}."
        )
    return found[1] + found[2] if found[2] else float(found[1])


def seconds_in(span: str) -> float:
    unit = span.lstrip("0123456789.e+-")
    return float(span.removesuffix(unit)) * SECONDS[unit]


def in_words(seconds: float) -> str:
    units = ("days", SECONDS["d"]), ("h", SECONDS["h"]), ("min", SECONDS["min"])
    unit, length = next((pair for pair in units if seconds >= 2 * pair[1]), ("s", 1))
    return f"{seconds / length:.0f} {unit}"
