"""What an embedding holds about each node beside its parameters. docs/storage.md says what each column means."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gdbembed.runtime.lists import pack, pack_rows, unpack

VECTOR_SIZE = 64  # for every graph and version, so that a user's index stays valid
LABELS = 2000  # two for each relation that there can be. An entry of `degrees` is its count times this, plus its label
# An entry of `oddness` is an entry of `targets` times GRADES, plus the edge's grade: its score in hundredths, from −20 up.
GRADES, GRADES_A_NAT, LOWEST_SCORE = 4096, 100, -20
HIGHEST_SCORE = LOWEST_SCORE + GRADES / GRADES_A_NAT
HUB_LISTS = ("hubs_out", "hubs_in")  # hubs are known by their rank, which no renumbering of the nodes touches
RELATION_HUBS = ("relation_hubs_out", "relation_hubs_in")  # the same for paths within one relation
# Lists that run beside `suggested`, and how many entries each has for one suggestion.
BESIDE_SUGGESTED = {
    "confidence": 1,
    "suggested_label": 1,
    "suggested_rank": 1,
    "reason_steps": 4,
    "reason_via": 3,
    "reason_counts": 2,
}
NODE_LISTS = {  # lists of nodes by number, with those that run beside each
    "validation": {},
    "test": {},
    "back": {},
    "suggested": BESIDE_SUGGESTED,
    "suggested_in": {"confidence_in": 1},
    "alike": {"alike_weight": 1},
    "companions": {"companion_label": 1, "companion_weight": 1},
}


def take(columns: Mapping[str, pa.Array], origin: np.ndarray, codes: int) -> dict[str, pa.Array]:
    """The columns of other nodes: `origin` has each one's number here, or −1 for one that is new and has no edge.

    An entry of `targets` is its target times `codes`, plus any relation.
    """
    is_new = origin < 0
    taken = {}
    for name, column in columns.items():
        rows = np.where(is_new, len(column) + np.cumsum(is_new) - 1, origin)
        taken[name] = pa.concat_arrays([column, _of_new_nodes(name, columns, int(is_new.sum()))]).take(rows)

    numbers = np.full(len(columns["accumulator"]) + 1, -1, np.int32)  # the last is for padding
    numbers[origin[~is_new]] = np.flatnonzero(~is_new)
    for name in taken.keys() & NODE_LISTS:
        starts, targets = unpack(taken[name])
        stays = numbers[targets] >= 0
        starts = np.append(0, np.cumsum(stays))[starts]
        taken[name] = pack(starts, numbers[targets[stays]])
        for other in taken.keys() & NODE_LISTS[name]:
            width = NODE_LISTS[name][other]
            entries = unpack(taken[other])[1][np.repeat(stays, width)]
            taken[other] = pack(width * starts, numbers[entries] if other == "reason_via" else entries)
    if "oddness" in taken:
        starts, entries = unpack(taken["oddness"])
        unit = np.int64(GRADES * codes)
        entries = numbers[entries // unit] * unit + entries % unit
        taken["oddness"] = pack(np.append(0, np.cumsum(entries >= 0))[starts], entries[entries >= 0])
    return taken


def _of_new_nodes(name: str, columns: Mapping[str, pa.Array], count: int) -> pa.Array:
    """Each is a component and a hub of its own, so that it reaches only itself. Its other lists are empty."""
    column = columns[name]
    if name == "accumulator":
        values = pa.array(np.zeros(count))
    elif name == "vector":
        values = pack_rows(np.eye(1, VECTOR_SIZE, VECTOR_SIZE - 1).repeat(count, axis=0), np.float32)
    elif name == "component":
        values = pa.array(pc.max(column).as_py() + 1 + np.arange(count))
    elif name in HUB_LISTS:
        last = max(pc.max(columns[hubs].flatten()).as_py() for hubs in HUB_LISTS)
        values = pack(np.arange(count + 1), last + 1 + np.arange(count))
    else:
        values = pack(np.zeros(count + 1, np.int64), np.empty(0, np.int64))
    return values.cast(column.type)
