"""What travels with the edges: a relation, a time, a weight, and how often each was given.

A `Graph` always has its distinct pairs as compressed sparse rows. It has an `EdgeTable` beside them only if its edges
carry something, so a plain graph pays nothing for this.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from gdbembed.graph import csr
from gdbembed.runtime import spill

Block = dict[str, np.ndarray]  # equally long columns: `src` and `dst` as node numbers, and any attributes
ATTRIBUTES = {"rel": np.int16, "time": np.float64, "weight": np.float32}
IDENTITY = ("src", "dst", "rel", "time")  # rows that agree in these, and in the sign of their weight, are one row
TABLE_COST = 5  # sorting a table takes up to this many times the memory of sorting bare pairs
HEAVIEST = np.finfo(np.float32).max
UNDATED = -np.inf  # the time of a row that has none, so that it was there from the start


class Rows(NamedTuple):
    """Each source's distinct (target, relation), ascending. A graph with one relation has no entry in `relations`."""

    indptr: np.ndarray
    indices: np.ndarray
    relations: np.ndarray = np.empty(0, np.int16)


@dataclass(frozen=True, eq=False)
class EdgeTable:
    """A row for each distinct (src, dst, rel, time), in that order, with their `count` and the sum of their `weight`.

    Repeats at other times stay apart, so that a split by time lets nothing of the future through.
    """

    starts: np.ndarray  # where each source's rows begin
    columns: Block  # `dst`, the attributes that were given, and `count` unless every row was given once
    relations: tuple[str, ...] = ()  # the names that `rel` counts through
    has_dates: bool = False  # the times are seconds since 1970, and were not given as numbers
    odd_values: dict[str, int] = field(default_factory=dict)  # how many rows had each kind; see `graph.values`

    @staticmethod
    def from_blocks(
        nodes: int, blocks: Iterable[Block], names: Sequence[str], relations: tuple[str, ...], most: int, mapped: bool
    ) -> "EdgeTable":
        """From at most `most` edges in any order, with the attributes in `names`."""
        layout = _layout(names)
        in_order = _sorted(spill.concatenate((_as_rows(block, layout) for block in blocks), most, layout, mapped))
        return EdgeTable(*_as_columns(nodes, in_order, layout, most, mapped), relations)

    @property
    def nodes(self) -> int:
        return len(self.starts) - 1

    @property
    def size(self) -> int:
        return len(self.columns["dst"])

    @property
    def mapped(self) -> bool:
        return spill.is_mapped(self.columns["dst"])

    @property
    def attributes(self) -> list[str]:
        return [name for name in ATTRIBUTES if name in self.columns]

    def column(self, name: str) -> np.ndarray:
        """A `count` or a `weight` that it lacks is 1 in every row."""
        return self.columns.get(name, np.broadcast_to(_layout(list(ATTRIBUTES))[name].type(1), self.size))

    def blocks(self) -> Iterator[np.ndarray]:
        """The rows as structured arrays, with `src` and `count`."""
        for span in spill.spans(self.size):
            block = {name: column[span] for name, column in self.columns.items()}
            yield _as_rows(block | {"src": csr.sources_in(self.starts, span)}, _layout(self.attributes))

    def edge_blocks(self) -> Iterator[np.ndarray]:
        """The rows that are edges. One with a weight of zero or less is not."""
        for rows in self.blocks():
            yield rows[rows["weight"] > 0] if "weight" in self.attributes else rows

    def triples(self) -> Iterator[tuple[np.ndarray, Any, np.ndarray]]:
        """Blocks of the distinct (src, rel, dst) that are edges, at whatever times."""
        last = np.full((3, 1), -1)
        for rows in self.edge_blocks():
            triples = np.hstack([last, np.stack([rows["src"], rows["rel"], rows["dst"]])])
            src, rel, dst = triples[:, 1:][:, np.diff(triples).any(axis=0)]
            last = triples[:, -1:]
            yield src, rel, dst

    def sparse_rows(self) -> Rows:
        indices, relations = (spill.zeros(self.size, kind, self.mapped) for kind in (np.int32, np.int16))
        indptr, size = np.zeros_like(self.starts), 0
        for src, rel, dst in self.triples():
            indices[size : size + len(dst)], relations[size : size + len(dst)] = dst, rel
            np.add.at(indptr, src + 1, 1)
            size += len(dst)
        return Rows(np.cumsum(indptr), indices[:size], relations[:size])

    def pairs(self) -> csr.Rows:
        """The distinct ones that an edge joins, without loops. If each row is one, they take no more memory."""
        packed = (csr.pack(rows["src"], rows["dst"])[rows["src"] != rows["dst"]] for rows in self.edge_blocks())
        indptr, indices = csr.from_sorted(self.nodes, csr.distinct(packed), self.size, self.mapped)
        return (self.starts, self.columns["dst"]) if len(indices) == self.size else (indptr, indices)

    def where(self, wanted: Callable[[np.ndarray], np.ndarray]) -> "EdgeTable":
        """The rows for which `wanted`, given a block of them, is true."""
        return self._with_rows(self.nodes, (rows[wanted(rows)] for rows in self.blocks()))

    def renumbered(self, nodes: int, numbers: np.ndarray) -> "EdgeTable":
        """With node i as `numbers[i]`, and without the rows of a node whose number is −1."""
        moved = (_with_ends(rows, numbers[rows["src"]], numbers[rows["dst"]]) for rows in self.blocks())
        kept = (rows[(rows["src"] >= 0) & (rows["dst"] >= 0)] for rows in moved)
        keeps_order = (np.diff(numbers[numbers >= 0]) > 0).all()
        return self._with_rows(nodes, kept if keeps_order else self._in_order(kept))

    def reversed(self) -> "EdgeTable":
        return self._with_rows(self.nodes, self._in_order(self._turned()))

    def both_ways(self) -> "EdgeTable":
        proper = (rows[rows["src"] != rows["dst"]] for rows in self._turned())
        return self._with_rows(self.nodes, self._in_order(chain(self.blocks(), proper), times=2), times=2)

    def bare(self) -> "EdgeTable":
        """A row for each distinct triple that is an edge."""
        indptr, indices, relations = self.sparse_rows()
        return EdgeTable(indptr, {"dst": indices, "rel": relations}, self.relations)

    def spilled(self) -> "EdgeTable":
        return replace(self, columns={name: spill.copy(column, mapped=True) for name, column in self.columns.items()})

    def _turned(self) -> Iterator[np.ndarray]:
        return (_with_ends(rows, rows["dst"], rows["src"]) for rows in self.blocks())

    def _in_order(self, blocks: Iterable[np.ndarray], times: int = 1) -> Iterator[np.ndarray]:
        return _sorted(spill.concatenate(blocks, times * self.size, _layout(self.attributes), self.mapped))

    def _with_rows(self, nodes: int, blocks: Iterable[np.ndarray], times: int = 1) -> "EdgeTable":
        starts, columns = _as_columns(nodes, blocks, _layout(self.attributes), times * self.size, self.mapped)
        return replace(self, starts=starts, columns=columns)


def _layout(attributes: Sequence[str]) -> np.dtype:
    kinds = {"src": np.int32, "dst": np.int32, **{name: ATTRIBUTES[name] for name in attributes}, "count": np.int32}
    return np.dtype(list(kinds.items()))


def _as_rows(block: Block, layout: np.dtype) -> np.ndarray:
    rows = np.empty(len(block["src"]), layout)
    for name, column in ({"count": 1} | block).items():
        rows[name] = column
    return rows


def _as_columns(
    nodes: int, blocks: Iterable[np.ndarray], layout: np.dtype, most: int, mapped: bool
) -> tuple[np.ndarray, Block]:
    """From at most `most` rows in order: where each source's begin, and their other columns."""
    columns = {name: spill.zeros(most, layout[name], mapped) for name in layout.names or () if name != "src"}
    starts, size, is_repeated = np.zeros(nodes + 1, np.int64), 0, False
    for rows in filter(len, blocks):
        for name, column in columns.items():
            column[size : size + len(rows)] = rows[name]
        np.add.at(starts, rows["src"] + 1, 1)
        size += len(rows)
        is_repeated |= rows["count"].max() > 1
    return np.cumsum(starts), {
        name: column[:size] for name, column in columns.items() if is_repeated or name != "count"
    }


def _with_ends(rows: np.ndarray, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
    changed = rows.copy()
    changed["src"], changed["dst"] = src, dst
    return changed


def _sorted(rows: np.ndarray) -> Iterator[np.ndarray]:
    """In order, with equal rows merged, as blocks of whole sources."""
    if not len(rows):
        return iter(())
    grouped, starts = _by_source(rows)
    cuts = np.unique([0, *starts[np.searchsorted(starts, [span.stop for span in spill.spans(len(rows))])]])
    return (_merged(grouped[first:end]) for first, end in pairwise(cuts))


def _by_source(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort: the rows grouped by source, and where each source's rows begin."""
    starts = np.zeros(rows["src"].max() + 2, np.int64)
    for span in spill.spans(len(rows)):
        np.add.at(starts, rows["src"][span] + 1, 1)
    np.cumsum(starts, out=starts)
    grouped = spill.zeros(len(rows), rows.dtype, spill.is_mapped(rows))
    next_free = starts.copy()
    for span in spill.spans(len(rows)):
        block = rows[span].take(np.argsort(rows["src"][span]))
        src = np.ascontiguousarray(block["src"])
        earlier_in_block = np.arange(len(src)) - np.searchsorted(src, src)
        grouped[next_free[src] + earlier_in_block] = block
        np.add.at(next_free, src, 1)
    return grouped, starts


def _merged(rows: np.ndarray) -> np.ndarray:
    names = rows.dtype.names or ()
    identity = [name for name in IDENTITY if name in names]
    summed = [name for name in ("weight", "count") if name in names]
    pairs = csr.pack(rows["src"], rows["dst"])
    order = np.argsort(pairs)
    is_like_next = np.diff(pairs[order], append=-1) == 0
    tied = np.flatnonzero(is_like_next | np.roll(is_like_next, 1))
    # Only pairs with several rows need the slow sort. It takes in weights, so that their sum rounds alike for any order.
    others = [rows[name][order[tied]] for name in identity[2:] + summed]
    order[tied] = order[tied[np.lexsort([*reversed(others), pairs[order[tied]]])]]
    rows = rows.take(order)
    parts = [rows[name] for name in identity] + ([np.sign(rows["weight"])] if "weight" in names else [])
    differs = np.any([part[1:] != part[:-1] for part in parts], axis=0)
    firsts = np.flatnonzero(np.append(True, differs))
    merged = rows.take(firsts)
    for name in summed:
        merged[name] = np.add.reduceat(rows[name], firsts, dtype=np.float64).clip(-HEAVIEST, HEAVIEST)
    return merged
