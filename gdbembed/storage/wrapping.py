"""Breaking the long lines of printed SQL and Cypher."""

import re
from functools import lru_cache

WIDTH = 120
HANGING = "    "
# Quoted text and comments are never broken, and no line break follows a comment, since it ends its line anyway.
TOKEN = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`|//.*|/\*(?s:.*?)\*/|\S"""
CLAUSES = ("AND", "OR", "WHERE", "WHEN", "THEN", "ELSE", "RETURN", "UNION", "ORDER", "MATCH", "WITH", "UNWIND")


def wrap(text: str, width: int = WIDTH) -> str:
    """Lines break at spaces, and by choice outside brackets, after a comma, or before a clause."""
    return "\n".join(part for line in _lines(text) for part in _wrap_line(line, width))


def indent(text: str) -> str:
    return "\n".join(f"  {line}" for line in _lines(text))


def _lines(text: str) -> list[str]:
    """A line break within quotes ends no line."""
    return re.findall(rf"(?:{TOKEN}|[^\S\n])+", text)


@lru_cache(maxsize=1024)  # the forms of a query share most of their lines
def _wrap_line(line: str, width: int) -> list[str]:
    indent = line[: len(line) - len(line.lstrip())] + HANGING
    parts = []
    while len(line) > width and (breaks := _breaks(line)):
        fitting = [(cost - at / 30, at) for at, cost in breaks if at <= width]  # 30 columns are worth one bracket
        at = min(fitting)[1] if fitting else breaks[0][0]
        parts.append(line[:at])
        line = indent + line[at:].lstrip()
    return [*parts, line]


def _breaks(line: str) -> list[tuple[int, float]]:
    """Where a line may end, and at what cost."""
    found, depth, end, last = [], 0, 0, ""
    for word in re.finditer(rf"(?:{TOKEN})+", line):
        if end and word[0] != "{":
            found.append((end, depth + (0 if word[0] in CLAUSES or last == "," else 1.5)))
        for last in re.findall(TOKEN, word[0]):
            depth += (last in ("(", "[", "{")) - (last in (")", "]", "}"))
        end = word.end()
    return found
