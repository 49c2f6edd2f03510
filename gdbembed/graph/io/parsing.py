"""Times and weights that come as text."""

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from gdbembed.runtime.errors import InputError

MISSING = pa.array(["", "na", "n/a", "nan", "nat", "null", "none"])
NUMBER = "try_cast(text AS DOUBLE)"
ISO = r"CASE WHEN regexp_matches(text, '^\d{4}[-/]\d') THEN try_cast(text AS TIMESTAMPTZ) END"
ZONE = r":\d\d(\.\d+)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)$"
CLOCKS = "", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"


def _written(*dates: str) -> str:
    """SQL that reads any of these orders, whose parts are given with spaces between them."""
    formats = [
        date.replace(" ", mark).replace("%Y", year) + clock
        for year in ("%y", "%Y")
        for date in dates
        for mark in "/.- "
        for clock in CLOCKS
    ]
    return f"try_strptime(replace(text, ',', ''), {formats})"


# How people and spreadsheets write dates. Each is named by the --time-format that a question offers for it.
ORDERS = {"dmy": _written("%d %m %Y", "%d %b %Y", "%d %B %Y"), "mdy": _written("%m %d %Y", "%b %d %Y", "%B %d %Y")}
ORDERS["ymd"] = _written("%Y %m %d")


def parse_weights(column: pa.Array, name: str, from_file: bool = False) -> pa.Array:
    """Only a file may have decimal commas, since a database's queries could not read them."""
    text = _text(column)
    if from_file and _has_decimal_commas(text):
        text = pc.replace_substring(text, ",", ".")
    numbers = _read(text, NUMBER)
    if (bad := _first_unread(text, numbers)) is not None:
        raise InputError(f"The weight {name!r} must hold numbers, and has {bad!r}.")
    return numbers


def parse_times(column: pa.Array, name: str, from_file: bool = False, format: str | None = None) -> pa.Array:
    """Numbers, or dates as in ISO 8601. A file, which is seen whole, may have dates in another order too."""
    text = _text(column)
    if format:
        pattern = format.replace("'", "''")
        readings = [_read(text, ORDERS.get(format.lower(), f"try_strptime(text, '{pattern}')"))]
    else:
        readings = [_read(text, NUMBER)]
        if _first_unread(text, readings[0]) is not None:
            readings.append(_read(text, ISO))
        if from_file and _first_unread(text, readings[-1]) is not None:
            readings += _in_any_order(text, name)
    best = min(readings, key=lambda reading: reading.null_count)
    if (bad := _first_unread(text, best)) is not None:
        wanted = f"dates in the format {format!r}" if format else "only numbers, or only dates such as 2024-01-31"
        remedy = " Name their format with --time-format." if from_file and not format else ""
        raise InputError(f"The time {name!r} must hold {wanted}, and has {bad!r}.{remedy}")
    return _as_written(best, text) if pa.types.is_timestamp(best.type) else best


def _in_any_order(text: pa.Array, name: str) -> list[pa.Array]:
    readings = {order: _read(text, sql) for order, sql in ORDERS.items()}
    fitting = [order for order, reading in readings.items() if _first_unread(text, reading) is None]
    for order in fitting[1:]:
        first, other = readings[fitting[0]], readings[order]
        if (at := pc.index(pc.not_equal(first, other), True).as_py()) >= 0:
            raise InputError(
                f"In the time {name!r}, is {text[at].as_py()!r} {first[at].as_py():%d %B %Y} or "
                f"{other[at].as_py():%d %B %Y}? Give --time-format {' or --time-format '.join(fitting)}."
            )
    return list(readings.values())


def _as_written(times: pa.Array, text: pa.Array) -> pa.Array:
    """With a zone or a time of day only if the text has one."""
    if pc.any(pc.match_substring_regex(text, ZONE)).as_py():
        return times.cast(pa.timestamp("us", "UTC"))
    times = times.cast(pa.timestamp("us"))
    has_clock = pc.any(pc.not_equal(times, pc.floor_temporal(times, unit="day"))).as_py()
    return times if has_clock or pc.any(pc.match_substring(text, ":")).as_py() else times.cast(pa.date32())


def _text(column: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    return pc.if_else(pc.is_in(pc.utf8_lower(text), MISSING), None, text)


def _has_decimal_commas(text: pa.Array) -> bool:
    """1,5 shows that, where 1,500 alone may be either."""
    fits = pc.all(pc.match_substring_regex(text, r"^[-+]?\d+(,\d+)?$")).as_py()
    return bool(fits and pc.any(pc.match_substring_regex(text, r",(\d\d?|\d{4,})$")).as_py())


def _read(text: pa.Array, sql: str) -> pa.Array:
    """NULL where a value does not fit. Each distinct one is read once."""
    coded = text.dictionary_encode()
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        try:
            read = connection.from_arrow(pa.table({"text": coded.dictionary})).project(sql).to_arrow_table()
        except duckdb.InvalidInputException as error:
            raise InputError(f"--time-format takes dmy, mdy, ymd or a pattern such as %Y%m%d. {error}") from error
    return read[0].combine_chunks().take(coded.indices)


def _first_unread(text: pa.Array, reading: pa.Array) -> str | None:
    unread = text.filter(pc.and_(text.is_valid(), reading.is_null()))
    return unread[0].as_py() if len(unread) else None
