"""Values, tables and lists of facts as text. Users' text is printed as it is, but for control characters."""

from collections.abc import Mapping, Sequence
from typing import Any

Document = dict[str, Any]


def cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4f}" if 1e-3 <= abs(value) < 1e5 or not value else f"{value:.2e}"
    if isinstance(value, list):
        return ", ".join(map(cell, value))
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(value))


def table(rows: Sequence[Mapping[str, Any]], empty: str = "Nothing found.", below: Sequence[str] = ()) -> None:
    """`below` may have a line of its own for each row."""
    if not rows:
        print(empty)
        return
    columns = [[name, *(cell(row.get(name)) for row in rows)] for name in rows[0]]
    padded = [[text.ljust(max(map(len, column))) for text in column] for column in columns]
    for at, line in enumerate(zip(*padded)):
        print("  ".join(line).rstrip())
        if at and below:
            print(f"    {cell(below[at - 1])}")


def facts(pairs: Mapping[str, Any]) -> None:
    width = max(map(len, pairs))
    for name, value in pairs.items():
        print(f"{name.ljust(width)}  {cell(value)}")
