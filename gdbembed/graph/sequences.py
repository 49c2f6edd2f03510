"""The sequences that a user gives in Python, checked and as Arrow columns."""

from typing import Any

import numpy as np
import pyarrow as pa

from gdbembed.graph.nodes import key_array, key_columns
from gdbembed.runtime.errors import InputError


def as_column(values: Any, name: str) -> pa.Array:
    if isinstance(values, pa.ChunkedArray):  # which `pa.array` would take apart value by value
        return values.combine_chunks()
    try:
        column = pa.array(list(np.asarray(values)) if getattr(values, "ndim", 1) == 2 else values)  # a matrix, as lists
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise InputError(f"{name} must be a sequence of values of one kind: {error}") from error
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def edge_batch(src: Any, dst: Any, rel: Any, time: Any, weight: Any) -> pa.RecordBatch:
    """The last three may be None."""
    columns = key_columns(src, dst)
    if rel is not None:
        columns["rel"] = key_array(rel)
    columns |= {
        name: as_column(given, name) for name, given in (("time", time), ("weight", weight)) if given is not None
    }
    for name, column in columns.items():
        if len(column) != len(columns["src"]):
            raise InputError(f"src has {len(columns['src'])} keys and {name} has {len(column)}.")
    return pa.record_batch(columns)


def content_columns(nodes: Any, text: Any, features: Any) -> list[dict[str, Any]]:
    """Those of text and those of features, by name."""
    if any(given is not None and (nodes is None or len(given) != len(nodes)) for given in (text, features)):
        raise InputError("text and features need an entry for each key in nodes.")
    return [{} if given is None else {name: given} for name, given in (("text", text), ("features", features))]
