"""A text file as a table of text, with a row for each of its lines of data.

DuckDB finds the separator and reads the quotes. What is here is particular to edge lists: comments, runs of spaces,
NetworkX's dictionaries, and the size line of Matrix Market.
"""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TextIO

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from gdbembed.runtime.errors import InputError, listing
from gdbembed.runtime.progress import log

HEAD = 1000  # lines that the layout is read from
CHUNK = 2**24  # characters that are cleaned at a time
# A key may begin with # or %, so a comment has a space after those. Excel may begin a file with "sep=".
NO_DATA = r"^(\s*|[#%]+( .*)?|%%.*|sep=.)$"
NO_MATRIX_DATA = r"^(\s*|%.*)$"
DICTIONARY = r"[ \t,;|]\{('.*)?\}\s*$"  # an edge's attributes, as NetworkX writes them


class Dialect(NamedTuple):
    delimiter: str
    width: int  # the number of columns
    quote: str
    escape: str


class Text(NamedTuple):
    rows: pa.Table
    above: list[str]  # lines before the first row that are no row of the table, such as a title


@dataclass
class _Reading:
    rows: pa.Table
    above: list[str]
    refused: list[str]  # other lines that do not fit the table

    @property
    def lines(self) -> int:
        return len(self.rows) + len(self.above)

    @property
    def breaks(self) -> int:
        """Line breaks inside quoted values."""
        return sum(pc.sum(pc.count_substring(column, "\n"), min_count=0).as_py() for column in self.rows.columns)


def read_text(path: Path, encoding: str = "utf-8", delimiter: str | None = None) -> Text:
    """A `delimiter` of one space stands for any run of spaces and tabs."""
    with _open(path, encoding) as file:
        banner = file.readline()
    is_matrix = banner.startswith("%%MatrixMarket")
    chunks: Iterator[pa.Array] = filter(len, _data_lines(path, encoding, NO_MATRIX_DATA if is_matrix else NO_DATA))
    if (first := next(chunks, None)) is None:
        raise InputError(f"{path} holds no edges.")
    top = first[0].as_py()
    if is_matrix:
        first, delimiter = first[1:], " "
    chunks = chain([first], chunks)
    if re.search(DICTIONARY, top):
        chunks = (pc.replace_substring_regex(lines, DICTIONARY, "") for lines in chunks)
    first = next(chunks)
    with TemporaryDirectory(prefix="gdbembed-") as folder, duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        clean = Path(folder, "clean.csv")
        dialect = _dialect(connection, clean, first[:HEAD], delimiter, path)
        lines = _write(clean, chain([first], chunks), dialect.delimiter)
        text = _whole(connection, clean, lines, dialect, path)
    if is_matrix:
        _check_matrix(banner, top, len(text.rows), path)
    return text


def _open(path: Path, encoding: str) -> TextIO:
    return io.TextIOWrapper(pa.input_stream(path), encoding="utf-8-sig" if encoding == "utf-8" else encoding)


def _data_lines(path: Path, encoding: str, no_data: str) -> Iterator[pa.Array]:
    with _open(path, encoding) as file:
        while chunk := file.read(CHUNK) + file.readline():
            lines = pc.split_pattern(pa.array([chunk]), "\n").flatten()
            yield lines.filter(pc.invert(pc.match_substring_regex(lines, no_data)))


def _write(target: Path, chunks: Iterable[pa.Array], delimiter: str | None) -> int:
    """Write lines for DuckDB to read, and count them."""
    count = 0
    with target.open("wb") as file:
        for lines in filter(len, chunks):
            if delimiter == " ":  # DuckDB takes each space for a separator
                if pc.any(pc.match_substring_regex(lines, r"\t|  ")).as_py():
                    lines = pc.replace_substring_regex(lines, r'("[^"]*"|[^ \t]+)([ \t]+|$)', r"\1 ")
                lines = pc.ascii_trim_whitespace(lines)
            file.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())
            file.write(b"\n")
            count += len(lines)
    return count


def _sniff(connection: duckdb.DuckDBPyConnection, file: Path, delimiter: str | None, lenient: bool) -> Dialect:
    options = f"header = false, all_varchar = true, comment = '', skip = 0, ignore_errors = {lenient}"
    options += f", delim = {_literal(delimiter)}" if delimiter else ""
    found = f"SELECT Delimiter, len(Columns), Escape FROM sniff_csv({_literal(file)}, {options})"
    separator, width, escape = connection.execute(found).fetchall()[0]
    return Dialect(separator, width, '"', "\\" if escape == "\\" else '"')


def _dialect(
    connection: duckdb.DuckDBPyConnection, scratch: Path, head: pa.Array, delimiter: str | None, path: Path
) -> Dialect:
    """What DuckDB makes of the first lines. It never tries spaces by itself."""
    if not delimiter and pc.all(pc.match_substring_regex(head, r"\S *\t")).as_py():
        delimiter = "\t"  # no key holds a tab, while "Doe, Jane" may hold as many commas on every line
    _write(scratch, [head], delimiter)
    try:
        dialect = _sniff(connection, scratch, delimiter, lenient=False)
    except duckdb.InvalidInputException:
        dialect = None
    if not dialect or dialect.width < 2:  # there is a title, or a bad line that the full read will name
        _write(scratch, [head[len(head) // 2 :]], delimiter)
        dialect = _sniff(connection, scratch, delimiter, lenient=True)
    if not delimiter and (dialect.width < 2 or _is_spaced(head.to_pylist(), dialect.delimiter, path)):
        return _dialect(connection, scratch, head, " ", path)
    if dialect.width < 2:
        raise InputError(f"{path} does not have two columns separated by tabs, commas, semicolons, bars or spaces.")
    return dialect


def _is_spaced(head: list[str], delimiter: str, path: Path) -> bool:
    """Whether spaces separate lines that also hold DuckDB's choice: "(0,0) (0,1)", but not "New York,Los Angeles"."""
    words = [line.split() for line in head]
    cells = [line.split(delimiter) for line in head if delimiter in line]
    if min(map(len, words)) < 2:
        return False
    if len(cells) < len(head):  # as with both tabs and spaces, or a comma in a few keys
        return _keys_in_both(words) and not _keys_in_both(cells)
    if all(row[0].count("(") > row[0].count(")") for row in cells):
        return True
    if _keys_in_both(words) and not _keys_in_both(cells):
        raise InputError(f"The columns of {path} may be separated by {delimiter!r} or by spaces. Give --delimiter.")
    return False


def _keys_in_both(rows: list[list[str]]) -> bool:
    return bool({row[0].strip() for row in rows} & {row[1].strip() for row in rows})


def _whole(connection: duckdb.DuckDBPyConnection, file: Path, lines: int, dialect: Dialect, path: Path) -> Text:
    """The reading that accounts for every line. A stray quote must not swallow the lines after it."""
    quoted = _read(connection, file, dialect)
    if quoted.refused or quoted.lines != lines:
        plain = _read(connection, file, dialect._replace(quote="", escape=""))
        if not plain.refused and plain.lines == lines:
            log.info(f"The quotes in {path} do not pair up within its lines, so they are read as part of the values")
            return Text(plain.rows, plain.above)
        if quoted.refused:
            raise InputError(f"{path} has {dialect.width} columns, but not in the line {quoted.refused[0][:200]!r}.")
        if quoted.lines + quoted.breaks != lines:
            raise InputError(f"{path} has {lines:,} lines of data, and only {quoted.lines:,} rows. Check its quotes.")
    return Text(quoted.rows, quoted.above)


def _read(connection: duckdb.DuckDBPyConnection, file: Path, dialect: Dialect) -> _Reading:
    delimiter, quote, escape = map(_literal, (dialect.delimiter, dialect.quote, dialect.escape))
    columns = {str(i): "VARCHAR" for i in range(dialect.width)}
    connection.execute("DROP TABLE IF EXISTS reject_errors; DROP TABLE IF EXISTS reject_scans")
    rows = connection.sql(
        f"FROM read_csv({_literal(file)}, auto_detect = false, header = false, columns = {columns}, "
        f"delim = {delimiter}, quote = {quote}, escape = {escape}, nullstr = ['', '\\N'], "
        f"store_rejects = true, rejects_limit = {HEAD})"
    ).to_arrow_table()
    refused = connection.execute("SELECT line, min(csv_line) FROM reject_errors GROUP BY line ORDER BY line").fetchall()
    above = [text for place, (line, text) in enumerate(refused, 1) if line == place and "\n" not in text.strip()]
    return _Reading(rows, above, [text for _, text in refused[len(above) :]])


def _literal(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def _check_matrix(banner: str, size: str, rows: int, path: Path) -> None:
    kind = banner.lower().split()[2:]
    if kind[:1] != ["coordinate"]:
        raise InputError(f"{path} is a dense matrix. Only the coordinate format of Matrix Market lists edges.")
    if size.split()[2:] != [str(rows)]:
        raise InputError(f"{path} has {rows:,} entries, and its size line is {size!r}.")
    if kind[-1] != "general":
        log.warning(f"The matrix is {listing(kind[-1:])}, so each edge is listed once. Train it with --undirected")
