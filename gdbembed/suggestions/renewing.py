"""Which nodes get new suggestions after a small change. The others keep theirs."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gdbembed import node_columns
from gdbembed.graph.change import Change
from gdbembed.runtime.lists import lengths, unpack
from gdbembed.suggestions.suggester import Suggestions

DISTURBED = 0.05  # the share of their edges that a node's neighbours may have had changed, on average
STALEST = 0.025  # the share of the graph's edges that may change before a list is renewed in any case


@dataclass(frozen=True)
class Renewal:
    is_due: np.ndarray  # for each node
    columns: Mapping[str, pa.Array]  # the last version's, for today's nodes

    @staticmethod
    def of(change: Change, columns: Mapping[str, pa.Array], drift: float) -> "Renewal":
        """`drift` is the share of the edges that had changed before, since a cold start."""
        graph = change.new
        ends = np.hstack([change.added, change.removed, change.altered])[:2].ravel()
        changed = np.bincount(ends[ends >= 0], minlength=graph.num_nodes)
        degree = np.maximum(graph.out_degree + graph.in_degree, 1)
        share, around = changed / degree, np.zeros(graph.num_nodes)
        for src, dst in graph.blocks():
            np.add.at(around, src, share[dst])
            np.add.at(around, dst, share[src])
        turns = _turns(graph.keys) + drift / STALEST
        has_its_turn = np.floor(turns + change.share / STALEST) > np.floor(turns)
        names = "accumulator", "suggested", *node_columns.BESIDE_SUGGESTED, "suggested_in", "confidence_in"
        kept = node_columns.take({name: columns[name] for name in names if name in columns}, change.before, codes=1)
        has_lost_one = lengths(kept["suggested"]) < lengths(columns["suggested"])[change.before]
        return Renewal((changed > 0) | (around > DISTURBED * degree) | has_its_turn | has_lost_one, kept)

    def sources(self, suffix: str, count: int) -> np.ndarray:
        """Those that are due, or whose list is short. `suffix` is that of the columns for one direction."""
        return np.flatnonzero(self.is_due | (lengths(self.columns[f"suggested{suffix}"]) < count))

    def completed(self, new: Suggestions, suffix: str) -> Suggestions:
        """For every node."""
        shape = len(self.is_due), new.targets.shape[1]
        whole = Suggestions(np.arange(shape[0]), np.full(shape, -1, np.int32), np.zeros(shape, np.float32))
        for name, matrix, renewed in zip(("suggested", "confidence"), whole[1:], new[1:]):
            starts, entries = unpack(self.columns[name + suffix])
            matrix[np.arange(shape[1]) < np.diff(starts)[:, None]] = entries
            matrix[new.sources] = renewed
        return whole

    def kept_entries(self) -> dict[str, np.ndarray]:
        """With several relations: the `node` and each column's part, of every suggestion whose node is not due."""
        node = np.repeat(np.arange(len(self.is_due), dtype=np.int32), lengths(self.columns["suggested"]))
        entries = {"node": node}
        for name, width in {"suggested": 1, **node_columns.BESIDE_SUGGESTED}.items():
            values = unpack(self.columns[name])[1]
            entries[name] = values.reshape(-1, width) if width > 1 else values
        is_kept = ~self.is_due[node]
        return {name: part[is_kept] for name, part in entries.items()}


def _turns(keys: pa.Array) -> np.ndarray:
    """A number from 0 to 1 for each node, which stays the same as others come and go."""
    return np.array([zlib.crc32(str(key).encode()) for key in keys.to_pylist()]) / 2**32
