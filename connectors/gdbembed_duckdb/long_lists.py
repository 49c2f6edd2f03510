"""Lists too long for one row, which continue in further rows whose `id` is −1 minus their node's."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

# IMPORT DATABASE reads lines of up to 2 MB. These lists at this length, and all else that a row has, stay below that.
LONGEST_LIST = 25_000
# They are sorted, so their pieces need no order.
UNBOUNDED = ("targets", "oddness", "back", "hubs_out", "hubs_in", "relation_hubs_out", "relation_hubs_in")
# These run beside each other, so their pieces are shorter, and have their place in a column `piece`.
OF_ROWS, LONGEST_OF_ROWS = ("row_dst", "row_rel", "row_time", "row_weight", "row_count"), 4000


def _longest(column: str) -> int:
    return LONGEST_OF_ROWS if column in (*OF_ROWS, "oddness") else LONGEST_LIST


def whole_list(row: str, column: str, table: str) -> str:
    """A list that may have been cut into pieces."""
    joined = f"list_sort(flatten(list(c.{column})), 'ASC')"
    if column in OF_ROWS:
        joined = f"flatten(list(c.{column} ORDER BY c.piece ASC))"
    pieces = f"SELECT {joined} FROM {table} c WHERE c.id < 0 AND -1 - c.id = {row}.id"
    own = f"{row}.{column}"
    return f"CASE WHEN len({own}) = {_longest(column)} THEN list_concat({own}, ({pieces})) ELSE {own} END"


def overflow(nodes: "pa.Table", column: str) -> "pa.Table":
    """What does not fit in a node's row, as those further rows."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    ids, pieces, longest = [], [], _longest(column)
    for row in np.flatnonzero(pc.list_value_length(nodes[column]).to_numpy() > longest).tolist():
        items = nodes[column][row].values.to_numpy()
        for first in range(longest, len(items), longest):
            ids.append(-1 - row)
            pieces.append(items[first : first + longest])
    return pa.table({"id": ids, column: pieces} | ({"piece": np.arange(len(ids))} if column in OF_ROWS else {}))


def head(column: str) -> str:
    """The part of a list that stays in its node's row."""
    return f"{column}[:{_longest(column)}]"
