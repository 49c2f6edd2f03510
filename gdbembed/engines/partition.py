"""How a graph is cut up for ranks: two parts of the nodes for each rank, and a bucket of edges for each two parts.

An epoch is a round-robin tournament of the parts. In each turn a rank holds two parts and trains on the edges between
them, and on a share of the edges within each. Between turns it keeps one part and passes the other on.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from gdbembed.graph import csr
from gdbembed.graph.edge_table import Rows
from gdbembed.graph.graph import Graph
from gdbembed.graph.nodes import Nodes
from gdbembed.runtime import spill
from gdbembed.runtime.jit import compiled
from gdbembed.sampling.sampler import tournament


def schedule(ranks: int) -> np.ndarray:
    """The part that is in each slot of each rank, at [turn, rank, slot]."""
    from scipy.optimize import linear_sum_assignment

    turns = [*tournament(2 * ranks)]
    for turn in range(1, len(turns)):
        before = turns[turn - 1]
        pairs = turns[turn]
        shares_a_part = (before[:, None, :, None] == pairs[None, :, None, :]).any(axis=(2, 3))
        pairs = pairs[linear_sum_assignment(shares_a_part, maximize=True)[1]]
        turns[turn] = np.where((pairs == before).any(axis=1, keepdims=True), pairs, pairs[:, ::-1])
    return np.array(turns)


@dataclass(frozen=True)
class Partition:
    """Parts are equally large, type by type. A part that would fall short has a stand-in, ~n, which is a copy of node n
    without its edges. A rank's local number for `members[i, part]` is 2i + the slot that holds the part.
    """

    members: np.ndarray  # (size, parts)
    starts: np.ndarray  # the row at which each type begins
    joined: np.ndarray  # as in the whole graph
    relations: tuple[str, ...] = ()  # likewise

    @staticmethod
    def deal(graph: Graph, parts: int, seed: int) -> "Partition":
        """Nodes of like degree are dealt out together, so that the buckets come out even."""
        random = np.random.default_rng([seed, 13])
        degree = graph.out_degree + graph.in_degree
        dealt = []
        for first, end in zip(graph.nodes.starts, graph.nodes.starts[1:]):
            order = first + np.argsort(random.random(end - first) - degree[first:end]).astype(np.int32)
            order = np.append(order, ~np.resize(order[::-1], -len(order) % parts)).astype(np.int32)
            dealt.append(random.permuted(order.reshape(-1, parts), axis=1))
        return Partition(np.vstack(dealt), np.cumsum([0, *map(len, dealt)]), graph.joined, graph.relations)

    def nodes(self, pair: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The node at each local number, and whether it is itself there and not a stand-in."""
        found = self.members[:, pair].ravel()
        return np.maximum(found, ~found), found >= 0

    @cached_property
    def _local(self) -> Nodes:
        return Nodes(pa.nulls(2 * len(self.members)), 2 * self.starts)

    def bucket(self, rows: Rows, pair: np.ndarray, turn: int) -> tuple[Graph, Graph]:
        """In local numbers and in files: the edges to train on in this turn, and all those within the two parts."""
        nodes, real = self.nodes(pair)
        local = np.full(len(rows.indptr) - 1, -1, np.int32)
        local[nodes[real]] = np.flatnonzero(real)
        edges, places = _among(rows.indptr, rows.indices, local).T
        src = edges >> 32
        dst = edges & (2**32 - 1)
        due = ((src ^ dst) % 2 == 1) | ((src // 2 + dst // 2) % (self.members.shape[1] - 1) == turn)

        def graph(which: np.ndarray | slice) -> Graph:
            if len(rows.relations):
                block = {"src": src[which], "dst": dst[which], "rel": rows.relations[places[which]]}
                return Graph.from_blocks(self._local, [block], len(edges), True, ["rel"], self.relations).spilled()
            packed = np.sort(edges[which])
            indptr, indices = csr.from_sorted(len(nodes), [packed], len(packed), mapped=True)
            return Graph(self._local, spill.copy(indptr, mapped=True), indices)

        return graph(due), graph(slice(None)).joining(self.joined)


@compiled
def _among(indptr: np.ndarray, indices: np.ndarray, local: np.ndarray) -> np.ndarray:
    """The edges whose ends both have a local number: rows of the packed edge, and its place."""
    edges = np.empty((1024, 2), np.int64)
    size = 0
    for src in range(len(local)):
        if local[src] >= 0:
            for at in range(indptr[src], indptr[src + 1]):
                dst = indices[at]
                if size == len(edges):
                    edges = np.concatenate((edges, np.empty_like(edges)))
                edges[size, 0], edges[size, 1] = np.int64(local[src]) << 32 | local[dst], at
                size += local[dst] >= 0
    return edges[:size]
