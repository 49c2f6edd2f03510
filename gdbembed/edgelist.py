"""Edge lists as people save them: CSV, TSV, SNAP and KONECT text, gzipped or not, and Parquet."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from gdbembed.columns import usual_ends
from gdbembed.database import log
from gdbembed.errors import InputError, listing, not_found

NULLS = ["", "\\N"]
SAMPLE = 200  # lines that the layout is read from
INTEGER = r"^(0|-?[1-9]\d{0,18})$"


def read_edges(
    path: str | os.PathLike[str],
    src: str | None = None,
    dst: str | None = None,
    *,
    header: bool | None = None,
    extra: Sequence[str] = (),
) -> pa.Table:
    """The columns `src`, `dst` and any `extra` ones. A column is a name, or a position from 1.

    Keys in text become integers only if every one of them is spelt as an integer prints, so 007 and 7 stay two nodes.
    """
    path = Path(path)
    if not path.is_file():
        raise not_found(
            "file", path.name, sorted(os.listdir(path.parent)) if path.parent.is_dir() else [], str(path.parent)
        )
    if (src is None) != (dst is None):
        raise InputError("Give both --src and --dst, or neither.")
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            table = pyarrow.parquet.read_table(path)
            return _choose(table, table.column_names, src, dst, extra, path)
        table = _read_text(path)
    except (pa.ArrowException, UnicodeDecodeError, OSError, csv.Error) as error:
        raise InputError(f"Cannot read {path} as UTF-8 text or Parquet: {str(error).splitlines()[0][:200]}") from error
    first = [(column[0].as_py() or "").strip().lstrip("#%").strip() for column in table.columns]
    if header is None:
        header = _has_header(table, first, [name for name in (src, dst) if name], path)
    table = _choose(table.slice(int(header)), first if header else None, src, dst, extra, path)
    return _with_integers(table)


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator), []) if separator else line.split()


def _is_comment(line: str) -> bool:
    return bool(re.match(r"[#%]+(\s|$)|sep=.$", line))


def _read_text(path: Path) -> pa.Table:
    """Every row from the first that has the file's usual number of fields, as text."""
    with io.TextIOWrapper(pa.input_stream(path), encoding="utf-8-sig") as file:
        head = [line.rstrip("\n") for line in islice(file, 10_000)]
    lines = [(i, line) for i, line in enumerate(head) if line.strip(" \t,;") and not _is_comment(line)][:SAMPLE]
    if not lines:
        raise InputError(f"{path} holds no edges.")
    for separator in ("\t", ",", ";", "|", ""):
        width, count = Counter(len(_split(line, separator)) for _, line in reversed(lines)).most_common(1)[0]
        if width > 1 and 2 * count >= len(lines):
            break
    else:
        raise InputError(f"{path} does not have two columns separated by tabs, commas, semicolons, bars or spaces.")

    def is_row(line: str) -> bool:  # as against a title above the table
        cells = _split(line, separator)
        return len(cells) == width and sum(bool(cell.strip()) for cell in cells) > 1

    skip, top = next(((i, line) for i, line in lines if is_row(line)), lines[0])
    if titles := [line for i, line in lines if i < skip and line[0] not in "#%"]:
        log.info(f"Skipped above the table: {listing(titles, 3)}")
    names = [str(i) for i in range(width if separator else 1)]
    table = pyarrow.csv.read_csv(
        pa.input_stream(path),
        pyarrow.csv.ReadOptions(
            column_names=names, skip_rows=skip, use_threads=False
        ),  # a thread can outlive the handler
        pyarrow.csv.ParseOptions(
            delimiter=separator or "\x1f",
            quote_char='"' if separator else False,
            newlines_in_values=bool(separator),
            invalid_row_handler=lambda row: "error" if row.text.strip() and not _is_comment(row.text) else "skip",
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    columns = table.columns if separator else _split_on_spaces(table[0], width, path)
    if separator and all(cell.startswith(" ") for line in (top, lines[-1][1]) for cell in _split(line, separator)[1:]):
        columns = [pc.ascii_ltrim(column, " ") for column in columns]  # "a, b"
    columns = [pc.if_else(pc.is_in(column, pa.array(NULLS)), None, column) for column in columns]
    filled = pc.is_valid(pc.coalesce(*columns))
    return pa.table(columns, [str(i) for i in range(width)]).filter(filled)


def _split_on_spaces(lines: pa.ChunkedArray, width: int, path: Path) -> list[pa.ChunkedArray]:
    lines = pc.ascii_trim_whitespace(lines)
    lines = lines.filter(pc.invert(pc.match_substring_regex(lines, r"^([#%]+(\s|$)|$)")))
    cells = pc.ascii_split_whitespace(lines)
    if len(odd := lines.filter(pc.not_equal(pc.list_value_length(cells), width))):
        raise InputError(f"{path} has {width} columns, but not in the line {odd[0].as_py()!r}.")
    return [pc.list_element(cells, i) for i in range(width)]


def _has_header(table: pa.Table, first: list[str], given: list[str], path: Path) -> bool:
    if usual_ends(first) or any(not name.isdecimal() for name in given):
        return True
    ends = [int(name) - 1 for name in given if 0 < int(name) <= len(first)] or [0, 1]
    below = pa.chunked_array([chunk for end in ends for chunk in table[end][1:].chunks], pa.string())
    numbers = [bool(re.fullmatch(r"[-+]?[\d.]+", first[end])) for end in ends]
    if any(numbers) or not len(below) or any(pc.any(pc.equal(below, first[end])).as_py() for end in ends):
        return False
    if any(pc.all(pc.match_substring_regex(table[end][1:], r"^\s*[-+]?[\d.]+\s*$")).as_py() for end in ends):
        return True
    raise InputError(
        f"The first row of {path}, {listing(first)}, may be a header or an edge. Give --header or --no-header."
    )


def _choose(
    table: pa.Table, names: list[str] | None, src: str | None, dst: str | None, extra: Sequence[str], path: Path
) -> pa.Table:
    def position(column: str) -> int:
        folded = [name.lower() for name in names or []]
        if folded.count(column.lower()) > 1:
            raise InputError(f"{path} has several columns named {column!r}. Give the position of the one you mean.")
        if column.lower() in folded:
            return folded.index(column.lower())
        if column.isdecimal() and 0 < int(column) <= table.num_columns:
            return int(column) - 1
        raise not_found("column", column, names or [str(i + 1) for i in range(table.num_columns)], str(path))

    if src is None or dst is None:
        usual = usual_ends(names or [])
        if names and not usual and len(names) != 2 + len(extra):
            raise InputError(
                f"Say which columns of {path} are the ends, with --src and --dst. Available: {listing(names)}."
            )
        src, dst = usual or (names or ("1", "2"))[:2]
        if not usual:
            log.info(f"Reading edges from columns {src} → {dst}" + ("" if names else ", with no header"))
    chosen = [position(src), position(dst), *(position(name if names else str(3 + i)) for i, name in enumerate(extra))]
    if chosen[0] == chosen[1]:
        raise InputError("--src and --dst name the same column.")
    if not len(table):
        raise InputError(f"{path} holds no edges.")
    return table.select(chosen).rename_columns(["src", "dst", *extra])


def _with_integers(table: pa.Table) -> pa.Table:
    ends = [pc.ascii_trim(table[end], " ") for end in ("src", "dst")]
    if all(pc.all(pc.match_substring_regex(end, INTEGER)).as_py() for end in ends):
        try:
            return pa.table([*(end.cast(pa.int64()) for end in ends), *table.columns[2:]], table.column_names)
        except pa.ArrowInvalid:
            pass  # beyond 64 bits, so text
    keys = pc.unique(pa.chunked_array(table["src"].chunks + table["dst"].chunks))
    padded = keys.filter(pc.not_equal(keys, pc.utf8_trim_whitespace(keys)))
    if len(twins := padded.filter(pc.is_in(pc.utf8_trim_whitespace(padded), keys))):
        log.warning(
            f"Keys keep their spaces, so these are other nodes than the same without: {listing(twins.to_pylist(), 3)}"
        )
    return table
