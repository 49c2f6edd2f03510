"""Columns of times and weights as numbers, with a count of the values that need a treatment."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from gdbembed.graph.edge_table import UNDATED, EdgeTable
from gdbembed.runtime.errors import InputError

DAY = 86_400
IN_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
NUMERIC = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_null
TEXT = pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view, pa.types.is_dictionary


def is_text(column: pa.Array) -> bool:
    return any(is_kind(column.type) for is_kind in TEXT)


def is_dated(column: pa.Array) -> bool:
    return bool(pa.types.is_date(column.type) or pa.types.is_timestamp(column.type))


class Values:
    """Reads the batches of one graph. `columns` has the user's names for `time` and `weight`."""

    def __init__(self, columns: Mapping[str, str | None] = {}) -> None:
        self.names = {name: columns.get(name) or name for name in ("time", "weight")}
        self.odd = Counter[str]()
        self._timed = 0  # rows with a time that is used
        self._examples: dict[bool, object] = {}  # of a time that is a date, and of one that is a number
        self._latest = time.time() + DAY  # for the zones that are ahead

    def read(self, name: str, column: pa.Array) -> np.ndarray:
        if is_text(column):
            from gdbembed.graph.io import parsing

            column = (parsing.parse_times if name == "time" else parsing.parse_weights)(column, self.names[name])
        return self._times(column) if name == "time" else self._weights(column)

    def describe(self, table: EdgeTable) -> EdgeTable:
        """The table of all the batches, with what they showed."""
        future = self.odd["future_times"]
        if self._timed < future or (self.odd["null_times"] and not self._timed):
            cause = f"{future:,} rows have one in the future" if future else "every row has NULL"
            raise InputError(
                f"The time {self.names['time']!r} cannot say when the edges happened: {cause}. "
                "Name another with --time, or give --no-time."
            )
        return replace(table, has_dates=True in self._examples, odd_values=dict(+self.odd))

    def _times(self, column: pa.Array) -> np.ndarray:
        """Dates become seconds since 1970, in UTC if they have no zone."""
        dated = is_dated(column)
        times = _seconds(column) if dated else self._numbers("time", column)
        is_future = times > self._latest if dated else np.False_
        is_timed = np.isfinite(times) & ~is_future
        self.odd.update(future_times=int(is_future.sum()), null_times=int((~is_timed & ~is_future).sum()))
        self._timed += int(is_timed.sum())
        if is_timed.any():
            self._examples[dated] = column[int(is_timed.argmax())]
        if len(self._examples) > 1:
            raise InputError(
                f"The time {self.names['time']!r} must hold only numbers or only dates, and has both "
                f"{self._examples[False]} and {self._examples[True]}."
            )
        return np.where(is_timed, times, UNDATED)

    def _weights(self, column: pa.Array) -> np.ndarray:
        given, limits = self._numbers("weight", column), np.finfo(np.float32)
        if (is_huge := np.abs(given) > limits.max).any():
            raise InputError(f"The weight {self.names['weight']!r} must be finite, and has {given[is_huge][0]}.")
        kinds = {"null_weights": np.isnan(given), "zero_weights": given == 0, "negative_weights": given < 0}
        self.odd.update({kind: int(is_so.sum()) for kind, is_so in kinds.items()})
        weights = np.sign(given) * np.abs(given).clip(min=limits.tiny)  # so that none rounds to zero
        return np.nan_to_num(weights, nan=1).astype(np.float32)

    def _numbers(self, name: str, column: pa.Array) -> np.ndarray:
        """NaN for NULL."""
        if not any(is_kind(column.type) for is_kind in NUMERIC):
            example = "".join(f", such as {value}" for value in column.drop_null()[:1])
            wanted = "numbers or dates" if name == "time" else "numbers"
            raise InputError(f"The {name} {self.names[name]!r} must hold {wanted}, and has {column.type}{example}.")
        return np.asarray(column.cast(pa.float64(), safe=False))


def _seconds(column: pa.Array) -> np.ndarray:
    """Through the stored integers, since a cast between units would overflow on a database's infinite dates."""
    if pa.types.is_date(column.type):
        return DAY * np.asarray(column.cast(pa.date32(), safe=False).cast(pa.int32()), np.float64)
    return np.asarray(column.cast(pa.int64()), np.float64) / IN_A_SECOND[column.type.unit]
