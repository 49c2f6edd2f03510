"""Edge lists as people save them: which row is the header, and which columns are the ends."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from gdbembed.graph.io.columns import ORIGINAL_NAME, usual_ends
from gdbembed.graph.io.parsing import parse_times, parse_weights
from gdbembed.graph.io.textfile import HEAD, Text, read_text
from gdbembed.graph.values import Values, is_dated, is_text
from gdbembed.runtime.errors import InputError, listing, not_found
from gdbembed.runtime.progress import log

INTEGER = r"^(0|-?[1-9]\d{0,18})$"
WITH_POINT = r"^(0|-?[1-9]\d{0,14})\.0$"  # as pandas writes a column of integers that has a gap
NUMBER = r"^\s*[-+]?[\d.]+\s*$"
MOST_TITLES = 20  # rows that may stand above a header
Names = list[str] | None  # None for a file without a header


def read_edges(
    path: str | os.PathLike[str],
    src: str | None = None,
    dst: str | None = None,
    *,
    rel: str | None = None,
    time: str | None = None,
    weight: str | None = None,
    time_format: str | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    encoding: str = "utf-8",
    optional: Sequence[str] = (),
) -> pa.Table:
    """The columns `src` and `dst`; `rel`, `time` and `weight` where they are given; and those `optional` ones that the
    file has. A column is a name, or a position from 1.

    Keys in text become integers only if every one of them is spelt as an integer prints, so 007 and 7 stay two nodes.
    """
    path = Path(path)
    if not path.is_file():
        raise not_found(
            "file", path.name, sorted(os.listdir(path.parent)) if path.parent.is_dir() else [], str(path.parent)
        )
    if (src is None) != (dst is None):
        raise InputError("Give both --src and --dst, or neither.")
    if time_format and not time:
        raise InputError("--time-format is that of the column which --time names. Give that too.")
    named = {name: column for name, column in (("rel", rel), ("time", time), ("weight", weight)) if column}
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            table = pyarrow.parquet.read_table(path)
            return _with_values(_choose(table, table.column_names, src, dst, named, optional, path), named, time_format)
        text = read_text(path, encoding, delimiter and delimiter.replace(r"\t", "\t"))
    except (UnicodeError, LookupError) as error:
        raise InputError(f"Cannot read {path} as {encoding.upper()}: {error}. Name its --encoding.") from error
    except (pa.ArrowException, duckdb.Error, OSError) as error:
        raise InputError(f"Cannot read {path} as text or Parquet: {str(error).splitlines()[0][:200]}") from error
    table, names = _below_header(text, header, [name for name in (src, dst) if name], list(named.values()), path)
    return _with_values(_with_integers(_choose(table, names, src, dst, named, optional, path)), named, time_format)


def _below_header(
    text: Text, header: bool | None, given: list[str], others: list[str], path: Path
) -> tuple[pa.Table, Names]:
    """The rows of data, and the names of their columns. `given` are those of the ends, and `others` any more."""
    if by_name := [column for column in others if not column.isdecimal()]:  # a name shows which row is the header
        given = [*given, *by_name]
    elif others and not given:
        given = [place for place in "12345" if place not in others][:2]
    table = _without_padding(text.rows)
    top = [[cell or "" for cell in row.values()] for row in table[:MOST_TITLES].to_pylist()]
    filled = [at for at, row in enumerate(top) if sum(map(bool, row)) > 1]
    if not filled:
        return table, None
    named = [at for at in filled if header is not False and _names_the_ends(_as_names(top[at]), given)]
    titled = named and not any(_is_data(top[at], table[named[0] + 1 :]) for at in filled if at < named[0])
    at = named[0] if titled else filled[0]
    table = table[at:]
    if stray := [line for line in text.above if _is_data(re.split(r"[\s,;|]+", line.strip()), table)]:
        row = text.rows[:1].to_pylist()[0].values()
        raise InputError(f"{path} has the line {stray[-1]!r}, and then one of {len(row)} columns: {listing(row)}.")
    if titles := [*text.above, *("".join(row) for row in top[:at])]:
        log.info(f"Skipped above the table: {listing(titles, 3)}")
    names = _as_names(top[at])
    if header is None:
        header = bool(titled) or _has_header(table, names, given, path)
    if not header:
        return table, None
    is_header = reduce(pc.and_, (pc.equal(column.fill_null(""), name) for column, name in zip(table.columns, top[at])))
    return table.filter(pc.invert(is_header)), names  # files that were joined repeat it


def _without_padding(table: pa.Table) -> pa.Table:
    """Without empty rows, and without the space after each separator in a file of lines like "a, b"."""
    first, *others = table.columns
    spaced = pc.mean(
        pc.starts_with(pa.chunked_array([part for column in others for part in column[:HEAD].chunks], "string"), " ")
    )
    if (spaced.as_py() or 0) > 0.5:
        others = [pc.ascii_ltrim(column, " ") for column in others]
    return pa.table([first, *others], table.column_names).filter(pc.is_valid(pc.coalesce(*table.columns)))


def _as_names(row: list[str]) -> list[str]:
    return [cell.strip().lstrip("#%").strip() for cell in row]


def _names_the_ends(names: list[str], given: list[str]) -> bool:
    wanted = {name.lower() for name in given if not name.isdecimal()}
    return wanted <= set(map(str.lower, names)) if wanted else bool(usual_ends(names))


def _is_data(cells: list[str], table: pa.Table) -> bool:
    """Whether a line above the table is more like an edge than a title."""
    if len(cells) < 2:
        return False
    numbers = all(re.match(NUMBER, cell) for cell in cells[:2])
    return numbers or any(_holds(column, cells[0]) for column in table.columns[:2])


def _holds(column: pa.ChunkedArray, value: str) -> bool:
    return bool(pc.any(pc.equal(column, value)).as_py())


def _has_header(table: pa.Table, first: list[str], given: list[str], path: Path) -> bool:
    if any(not name.isdecimal() for name in given) or (not first[0] and _counts_rows(table[0][1:])):
        return True
    ends = [int(name) - 1 for name in given if 0 < int(name) <= len(first)] or [0, 1]
    below = [table[end][1:] for end in ends]
    if len(table) == 1 or any(_holds(column, table[end][0].as_py() or "") for column in below for end in ends):
        return False
    numbered = first == [str(i) for i in range(len(first))]  # as pandas names the columns that have no names
    if not numbered and any(re.match(NUMBER, first[end]) for end in ends):
        return False
    if not numbered and any(pc.all(pc.match_substring_regex(column, NUMBER)).as_py() for column in below):
        return True
    raise InputError(
        f"The first row of {path}, {listing(first)}, may be a header or an edge. Give --header or --no-header."
    )


def _counts_rows(column: pa.ChunkedArray) -> bool:
    """Whether a column runs 0, 1, 2, or 1, 2, 3."""
    values = column[:HEAD].cast(pa.string()).to_pylist()
    return any(values == [str(start + i) for i in range(len(values))] for start in (0, 1))


def _choose(
    table: pa.Table,
    names: Names,
    src: str | None,
    dst: str | None,
    named: dict[str, str],
    optional: Sequence[str],
    path: Path,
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

    if not len(table):
        raise InputError(f"{path} holds no edges.")
    extra = (
        [name for name in optional if name in map(str.lower, names)]
        if names
        else optional[: max(table.num_columns - 2 - len(named), 0)]
    )
    taken = list(map(position, named.values()))
    if src is None or dst is None:
        usual = usual_ends(names or [])
        src, dst = usual or _only_ends(table, names, len(extra), taken, path)
        if not usual:
            log.info(f"Reading edges from columns {src} → {dst}" + ("" if names else ", with no header"))
    chosen = [position(src), position(dst), *taken]
    options = ["--src", "--dst", *("--rel-column" if name == "rel" else f"--{name}" for name in named)]
    for at, column in enumerate(chosen):
        if (first := chosen.index(column)) < at:
            raise InputError(f"{options[first]} and {options[at]} name the same column.")
    chosen += [position(name if names else str(len(chosen) + 1 + i)) for i, name in enumerate(extra)]
    if empty := [column for column, at in zip((src, dst), chosen) if table[at].null_count == len(table)]:
        raise InputError(f"{path} holds no edges: the column {empty[0]!r} is empty.")
    fields = [
        pa.field(name, table[at].type, metadata={ORIGINAL_NAME: names[at]} if names else None)
        for name, at in zip(["src", "dst", *named, *extra], chosen)
    ]
    return pa.table([table[at] for at in chosen], schema=pa.schema(fields))


def _only_ends(table: pa.Table, names: Names, extra: int, taken: list[int], path: Path) -> tuple[str, str]:
    """The first two columns but for those `taken`, where nothing suggests others."""
    question = f"Say which columns of {path} are the ends, with --src and --dst."
    if names:
        named = [name for at, name in enumerate(names) if at not in taken]
        named = [name for name in named if name and not re.fullmatch(r"Unnamed: \d+|__index_level_\d+__", name)]
        if len(named) != 2 + extra:
            raise InputError(f"{question} Available: {listing(names)}.")
        return named[0], named[1]
    if taken:
        if table.num_columns != 2 + len(taken) + extra:
            raise InputError(f"{question} It has {table.num_columns}.")
        src, dst, *_ = (str(at + 1) for at in range(table.num_columns) if at not in taken)
        return src, dst
    if table.num_columns > 2 + extra:
        if len(table) > 2 and table[0][0].as_py() == "0" and _counts_rows(table[0]):
            raise InputError(f"{question} The first may only number the rows; then give --src 2 --dst 3.")
        if _is_triples(table):
            raise InputError(
                f"{question} The second may name a relation; then give --rel-column 2, or --src 1 --dst 3."
            )
    return "1", "2"


def _is_triples(table: pa.Table) -> bool:
    """Whether the third column looks more like nodes than the second does."""
    first, second, third = (pc.unique(column).drop_null() for column in table.columns[:3])
    shared_second, shared_third = (len(keys.filter(pc.is_in(keys, first))) for keys in (second, third))
    words = all(pc.any(pc.match_substring_regex(keys, r"^\D*\pL")).as_py() for keys in (second, third))
    return bool(not shared_second and words) or (len(third) > len(second) and shared_third > shared_second)


def _with_integers(table: pa.Table) -> pa.Table:
    ends = [pc.ascii_trim(table[end], " ") for end in ("src", "dst")]
    whole = [pc.all(pc.match_substring_regex(end, INTEGER)).as_py() for end in ends]
    other = whole.index(False) if any(whole) and False in whole else None
    if other is not None and pc.all(pc.match_substring_regex(ends[other], WITH_POINT)).as_py():
        log.info(f"Reading {table.column_names[other]} as integers, like the other end, although it has 7.0 for 7")
        ends[other] = pc.utf8_slice_codeunits(ends[other], 0, -2)
        whole[other] = True
    if all(whole):
        with suppress(pa.ArrowInvalid):  # beyond 64 bits, so text
            for at, numbers in enumerate([end.cast(pa.int64()) for end in ends]):
                table = table.set_column(at, table.field(at).with_type(pa.int64()), numbers)
            return table
    keys = pc.unique(pa.chunked_array(table["src"].chunks + table["dst"].chunks))
    if len(broken := keys.filter(pc.match_substring(keys, "\n"))):
        raise InputError(f"The key {broken[0].as_py()[:100]!r} runs over several lines. Check the quotes around it.")
    padded = keys.filter(pc.not_equal(keys, pc.utf8_trim_whitespace(keys)))
    if len(twins := padded.filter(pc.is_in(pc.utf8_trim_whitespace(padded), keys))):
        log.warning(
            f"Keys keep their spaces, so these are other nodes than the same without: {listing(twins.to_pylist(), 3)}"
        )
    return table


def _with_values(table: pa.Table, named: dict[str, str], time_format: str | None) -> pa.Table:
    """With its times as dates or numbers, and its weights as numbers."""
    for name in named.keys() & {"time", "weight"}:
        column = table[name].combine_chunks()
        if name == "time" and (is_text(column) or (time_format and not is_dated(column))):
            column = parse_times(column, named[name], from_file=True, format=time_format)
        elif is_text(column):
            column = parse_weights(column, named[name], from_file=True)
        Values(named).read(name, column)  # refuses now what training would
        if not is_dated(column):
            column = column.cast(pa.float64(), safe=False)
        elif pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp("us", column.type.tz and "UTC"), safe=False)
        table = table.set_column(table.column_names.index(name), name, column)
    return table
