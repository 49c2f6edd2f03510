"""Adding the suggestions of nodes that have no edge to the stored lists, at both of their ends."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from gdbembed.graph.graph import Graph
from gdbembed.node_columns import BESIDE_SUGGESTED
from gdbembed.runtime.lists import unpack
from gdbembed.suggestions.cold import Entries
from gdbembed.suggestions.relational.stored import by_node

SHARE = 0.3  # of the list of a node with edges, at most. Nothing shows that a node which has none will ever get any

Table = dict[str, np.ndarray]  # a row for each suggestion: its `node`, and the columns that run beside `suggested`


def merged(
    columns: Mapping[str, pa.Array], graph: Graph, directed: bool, cold: Entries, count: int
) -> dict[str, pa.Array]:
    """The columns that change."""
    back = Entries(cold.other, cold.node, cold.label ^ directed, cold.confidence)
    node, other, label, confidence = map(np.concatenate, zip(cold, back))
    new = {
        "node": node,
        "suggested": other.astype(np.int32),
        "confidence": confidence,
        "suggested_label": label.astype(np.int16),
    }
    new = _rows(new, np.argsort(-confidence, kind="stable"))
    new = _rows(
        new, np.unique([new[name] for name in ("node", "suggested", "suggested_label")], axis=1, return_index=True)[1]
    )
    new = _rows(new, ~graph.has_edges[new["node"]] | (_ranks(new) <= np.ceil(SHARE * count)))
    if graph.is_relational:
        return _with_relations(columns, graph, new, count)
    found: dict[str, pa.Array] = {}
    for side, suffix in enumerate(("", "_in")[: 1 + directed]):
        old = _table(columns, {name: name + suffix for name in ("suggested", "confidence")})
        old["suggested_label"] = np.full(len(old["node"]), side, np.int16)
        every = _joined(old, _rows(new, new["suggested_label"] == side), count)
        lists = by_node(every["node"], {name: every[name] for name in ("suggested", "confidence")}, graph.num_nodes)
        found |= {name + suffix: column for name, column in lists.items()}
    return found


def _with_relations(columns: Mapping[str, pa.Array], graph: Graph, new: Table, count: int) -> dict[str, pa.Array]:
    """No path leads to the new ones, and counts of −1 say that they rest on content."""
    old = _table(columns, {name: name for name in ("suggested", *BESIDE_SUGGESTED)})
    new |= {name: np.full((len(new["node"]), *old[name].shape[1:]), -1, old[name].dtype) for name in old.keys() - new}
    every = _joined(old, new, count)
    every["suggested_rank"][:] = _ranks(every)
    return by_node(every.pop("node"), every, graph.num_nodes)


def _table(columns: Mapping[str, pa.Array], names: Mapping[str, str]) -> Table:
    starts = unpack(columns[names["suggested"]])[0]
    table = {"node": np.repeat(np.arange(len(starts) - 1), np.diff(starts))}
    for name, stored in names.items():
        entries, width = unpack(columns[stored])[1], BESIDE_SUGGESTED.get(name, 1)
        table[name] = entries.reshape(-1, width) if width > 1 else entries
    return table


def _joined(old: Table, new: Table, count: int) -> Table:
    every = {name: np.concatenate([part, new[name].astype(part.dtype)]) for name, part in old.items()}
    return _rows(every, _ranks(every) <= count)


def _rows(table: Table, which: np.ndarray) -> Table:
    return {name: part[which] for name, part in table.items()}


def _ranks(table: Table) -> np.ndarray:
    """By confidence, among those of the same node and label."""
    lists = table["node"].astype(np.int64) << 16 | table["suggested_label"]
    order = np.lexsort([-table["confidence"], lists])
    ranks = np.empty(len(order), np.int64)
    ranks[order] = 1 + np.arange(len(order)) - np.searchsorted(lists[order], lists[order])
    return ranks
