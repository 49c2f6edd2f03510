"""Lists too long for one row, which continue in further rows whose `id` is −1 minus their node's."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

# IMPORT DATABASE reads lines of up to 2 MB. These lists at this length, and all else that a row has, stay below that.
LONGEST_LIST = 25_000
# They are sorted, so their pieces need no order.
UNBOUNDED = ("targets", "back", "hubs_out", "hubs_in", "relation_hubs_out", "relation_hubs_in")


def whole_list(row: str, column: str, table: str) -> str:
    """A list that may have been cut into pieces."""
    pieces = (
        f"SELECT list_sort(flatten(list(c.{column})), 'ASC') FROM {table} c WHERE c.id < 0 AND -1 - c.id = {row}.id"
    )
    return f"CASE WHEN len({row}.{column}) = {LONGEST_LIST} THEN list_concat({row}.{column}, ({pieces})) ELSE {row}.{column} END"


def overflow(nodes: "pa.Table", column: str) -> "pa.Table":
    """What does not fit in a node's row, as those further rows."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    ids, pieces = [], []
    for row in np.flatnonzero(pc.list_value_length(nodes[column]).to_numpy() > LONGEST_LIST).tolist():
        items = nodes[column][row].values.to_numpy()
        for first in range(LONGEST_LIST, len(items), LONGEST_LIST):
            ids.append(-1 - row)
            pieces.append(items[first : first + LONGEST_LIST])
    return pa.table({"id": ids, column: pieces})


def head(column: str) -> str:
    """The part of a list that stays in its node's row."""
    return f"{column}[:{LONGEST_LIST}]"
