"""A graph as sorted keys and compressed sparse rows. Nothing changes one; each operation returns another."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from gdbembed.graph import csr
from gdbembed.graph.content import Content
from gdbembed.graph.edge_table import TABLE_COST, Block, EdgeTable, Rows
from gdbembed.graph.fingerprint import fingerprint
from gdbembed.graph.nodes import Nodes, key_array
from gdbembed.graph.numbering import NumberedEdges, crowded
from gdbembed.graph.sequences import as_column, content_columns, edge_batch
from gdbembed.graph.source import Source
from gdbembed.graph.values import Values
from gdbembed.runtime import spill
from gdbembed.runtime.errors import not_found

if TYPE_CHECKING:
    from scipy.sparse import csr_array
    from torch_geometric.data import Data, HeteroData


class EdgeType(NamedTuple):
    """As in PyG's `HeteroData`. A part is None in a graph that has no types, or no relations."""

    src_type: str | None
    rel: str | None
    dst_type: str | None


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """The distinct pairs of nodes that an edge joins, without loops. An undirected graph holds each in both directions."""

    nodes: Nodes
    indptr: np.ndarray  # int64
    indices: np.ndarray  # int32, ascending within a node
    directed: bool = True
    ignored: dict[str, int] = field(default_factory=dict)  # the rows that reading left out, by cause
    source: Source | None = None  # how to read the graph again
    seen: set[str] | None = None  # the versions that were published when it was read, and those made from it since
    loops: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # nodes with an edge to themselves
    table: EdgeTable | None = None  # the edges with their relations, times and weights, if they have any
    content: Content | None = None  # the nodes' text and features, if they have any
    only_relation: str | None = None  # what the database calls the edges, where they need no table to say so
    allowed_types: np.ndarray | None = None  # stands for `joined`, where more pairs are possible than the edges show

    # Making a graph.

    @staticmethod
    def from_edges(
        src: Any,
        dst: Any,
        *,
        rel: Any = None,
        time: Any = None,
        weight: Any = None,
        directed: bool = True,
        nodes: Any = None,
        text: Any = None,
        features: Any = None,
    ) -> "Graph":
        """A graph from equally long sequences: the keys of both ends, and any attributes.

        `nodes` lists every key, with those that have no edge. `text` and `features` have an entry for each of them.
        """
        edges, content = edge_batch(src, dst, rel, time, weight), content_columns(nodes, text, features)
        listed = None if nodes is None else [pa.record_batch({"key": key_array(nodes)})]
        graph = Graph.from_batches([edges], listed, directed=directed)
        return graph.with_content(pa.Table.from_batches(listed), *content) if any(content) else graph

    @staticmethod
    def from_batches(
        edges: Iterable[pa.RecordBatch],
        nodes: Iterable[pa.RecordBatch] | None = None,
        *,
        directed: bool = True,
        names: Mapping[str, str | None] = {},
    ) -> "Graph":
        """From Arrow batches, with the columns of `NumberedEdges`. Errors call `time` and `weight` by their `names`."""
        numbered = NumberedEdges(edges, nodes, directed, values := Values(names))
        graph = Graph.from_blocks(
            numbered.nodes, numbered.blocks(), numbered.rows, directed, numbered.attribute_names, numbered.relations
        )
        table = graph.table and values.describe(graph.table)
        return replace(graph, ignored=graph.ignored | numbered.ignored, table=table)

    @staticmethod
    def from_numbers(nodes: Nodes, src: np.ndarray, dst: np.ndarray, directed: bool = True) -> "Graph":
        blocks = ({"src": src[span], "dst": dst[span]} for span in spill.spans(len(src)))
        return Graph.from_blocks(nodes, blocks, len(src), directed)

    @staticmethod
    def from_blocks(
        nodes: Nodes,
        blocks: Iterable[Block],
        most: int,
        directed: bool = True,
        attributes: Sequence[str] = (),
        relations: tuple[str, ...] = (),
    ) -> "Graph":
        """A graph from at most `most` numbered edges. Duplicates are counted and left out, as are the loops of a graph
        that has one relation.
        """
        ways = 1 if directed else 2
        keeps_loops = len(relations) > 1
        counts = Counter[str]()
        has_loop = np.zeros(len(nodes), bool)

        def stored() -> Iterator[Block]:
            for block in blocks:
                is_loop = block["src"] == block["dst"]
                has_loop[block["src"][is_loop]] = True
                counts.update(rows=len(is_loop), loops=int(is_loop.sum()))
                proper = {name: column[~is_loop] for name, column in block.items()} if is_loop.any() else block
                yield block if keeps_loops else proper
                if not directed:
                    yield proper | {"src": proper["dst"], "dst": proper["src"]}

        if attributes:
            mapped = crowded(TABLE_COST * 2 * ways * most)
            table = EdgeTable.from_blocks(len(nodes), stored(), attributes, relations, ways * most, mapped)
            graph = Graph(nodes, *table.pairs(), directed, table=table)
            loops = sum(np.count_nonzero(rows["src"] == rows["dst"]) for rows in table.blocks())
            distinct = (table.size - loops) // ways + loops
        else:
            packed = (csr.pack(block["src"], block["dst"]) for block in stored())
            graph = Graph(nodes, *csr.from_any(len(nodes), packed, ways * most, crowded(2 * ways * most)), directed)
            distinct = graph.num_edges
        left_out = 0 if keeps_loops else counts["loops"]
        ignored = {"duplicates": counts["rows"] - left_out - int(distinct), "loops": left_out}
        return replace(graph, ignored=ignored, loops=np.flatnonzero(has_loop))

    @staticmethod
    def from_pyg(data: "Data | HeteroData", *, directed: bool = True) -> "Graph":
        """A graph from PyG's. The keys are PyG's node numbers, unless `to_pyg` left the real ones there."""
        from gdbembed.graph.pyg_data import from_pyg

        nodes, blocks, relations = from_pyg(data)
        directed = directed and getattr(data, "gdbembed_directed", True)
        return Graph.from_blocks(nodes, blocks, data.num_edges, directed, ["rel"] if relations else [], relations)

    def to_pyg(self) -> "Data | HeteroData":
        """PyG's `Data`, in which node i has the key `keys[i]`; or, with several relations, its `HeteroData`."""
        from gdbembed.graph.pyg_data import to_pyg

        return to_pyg(self.nodes, self.rows, self.relations, self.directed)

    # What it holds.

    def __repr__(self) -> str:
        return f"Graph({self.num_nodes:,} nodes, {self.num_edges:,} {'' if self.directed else 'un'}directed edges)"

    @property
    def keys(self) -> pa.Array:
        return self.nodes.keys

    @property
    def num_nodes(self) -> int:
        return len(self.nodes)

    @property
    def num_edges(self) -> int:
        """With several relations, a pair counts once for each."""
        if self.directed:
            return len(self.rows.indices)
        blocks = self.table.triples() if self.table and self.is_relational else ()
        loops = sum(int(np.count_nonzero(src == dst)) for src, _, dst in blocks)
        return (len(self.rows.indices) + loops) // 2

    @property
    def sources(self) -> np.ndarray:
        """The source of each entry of `indices`."""
        return np.repeat(np.arange(self.num_nodes, dtype=np.int32), self.out_degree)

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The sources and targets of the edges, in order, a bounded number at a time."""
        return ((csr.sources_in(self.indptr, span), self.indices[span]) for span in spill.spans(len(self.indices)))

    @property
    def mapped(self) -> bool:
        """Whether the edges lie in a file. Then so does every array as long as they are that is made from them."""
        return spill.is_mapped(self.indices)

    @property
    def out_degree(self) -> np.ndarray:
        return np.diff(self.indptr)

    @cached_property
    def in_degree(self) -> np.ndarray:
        degree = np.zeros(self.num_nodes, np.int64)
        for span in spill.spans(len(self.indices)):
            np.add.at(degree, self.indices[span], 1)
        return degree

    @cached_property
    def has_edges(self) -> np.ndarray:
        return np.diff(self.rows.indptr) + self.in_degree > 0

    @property
    def is_cold(self) -> np.ndarray:
        """Whether each node has no edge, but text or features."""
        return ~self.has_edges & (self.content.has_some if self.content else False)

    def neighbours(self, node: int) -> np.ndarray:
        return self.indices[self.indptr[node] : self.indptr[node + 1]]

    def adjacency(self, dtype: Any = bool) -> "csr_array":
        from scipy.sparse import csr_array

        indptr = self.indptr.astype(np.int32)  # SciPy would otherwise widen, and so copy, the indices
        ones = spill.copy(np.broadcast_to(dtype(1), len(self.indices)), self.mapped)
        return csr_array((ones, self.indices, indptr), (self.num_nodes,) * 2)

    @cached_property
    def joined(self) -> np.ndarray:
        """Whether an edge may run from type s to type t, at [s, t]: whether some edge does."""
        if self.allowed_types is not None:
            return self.allowed_types
        return self.edges_by_types > 0

    @cached_property
    def edges_by_types(self) -> np.ndarray:
        """How many of the pairs run from type s to type t, at [s, t]."""
        type_count = len(self.nodes.sizes)
        if type_count == 1:
            return np.array([[len(self.indices)]])
        counts = np.zeros((type_count, type_count), np.int64)
        for src, dst in self.blocks():
            np.add.at(counts, (self.nodes.type_ids[src], self.nodes.type_ids[dst]), 1)
        return counts

    @property
    def num_pairs(self) -> int:
        """Ordered pairs of distinct nodes whose types are joined."""
        sizes = self.nodes.sizes
        return int(sizes @ self.joined @ sizes - sizes @ self.joined.diagonal())

    @property
    def density(self) -> float:
        return len(self.indices) / max(self.num_pairs, 1)

    @property
    def relations(self) -> tuple[str, ...]:
        return self.table.relations if self.table else ()

    @property
    def relation_names(self) -> tuple[str, ...]:
        """Those that a user can ask about."""
        return self.relations if self.only_relation is None else (self.only_relation,)

    @property
    def is_relational(self) -> bool:
        """Whether there are several relations to tell apart. Only then may an edge join a node to itself."""
        return len(self.relations) > 1

    @property
    def has_times(self) -> bool:
        return bool(self.table and "time" in self.table.attributes)

    @property
    def has_strengths(self) -> bool:
        """Whether some edges may count for more than others."""
        return bool(self.table and self.table.attributes != ["rel"])

    @cached_property
    def rows(self) -> Rows:
        """The edges that a model trains on: the pairs or, in a relational graph, the triples."""
        if self.table and self.is_relational:
            return self.table.sparse_rows()
        return Rows(self.indptr, self.indices)

    @cached_property
    def edge_counts(self) -> dict[EdgeType, int]:
        """The distinct pairs of each (source type, relation, target type) that has any, both ways if undirected."""
        types: Sequence[str | None] = self.nodes.types or [None]
        relations: Sequence[str | None] = self.relations or [None]
        shape = len(types), len(relations), len(types)
        blocks = self.table.triples() if self.table and self.relations else ((s, 0, d) for s, d in self.blocks())
        counts = Counter[int]()
        for src, rel, dst in blocks:
            places = np.ravel_multi_index((self.nodes.type_ids[src], rel, self.nodes.type_ids[dst]), shape)
            counts.update(dict(zip(*(part.tolist() for part in np.unique(places, return_counts=True)))))
        places = np.transpose(np.unravel_index(np.array(sorted(counts), int), shape)).tolist()
        edge_types = (EdgeType(types[src], relations[rel], types[dst]) for src, rel, dst in places)
        return {edge_type: counts[place] for edge_type, place in zip(edge_types, sorted(counts))}

    @property
    def edge_types(self) -> list[EdgeType]:
        return list(self.edge_counts)

    def edge_set(self, edge_type: EdgeType) -> "Graph":
        """The edges of one type, between the same nodes. It has a density, degrees and a reciprocity of its own."""
        if edge_type not in self.edge_types:
            raise not_found("edge type", edge_type, map(str, self.edge_types))
        src_type, rel, dst_type = edge_type
        types: Sequence[str | None] = self.nodes.types or [None]
        is_source, is_target = (self.nodes.type_ids == types.index(name) for name in (src_type, dst_type))

        def fits(src: np.ndarray, dst: np.ndarray) -> np.ndarray:
            forward = is_source[src] & is_target[dst]
            return forward if self.directed else forward | (is_source[dst] & is_target[src])

        number = None if rel is None else self.relations.index(rel)
        graph = self if number is None else self.with_rows(lambda rows: rows["rel"] == number)
        return replace(graph._with_pairs(fits), allowed_types=None)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the keys, types, edges and attributes. Nodes without an edge or content, and the order of rows, leave it alone."""
        graph = self.compact()
        of_edges = fingerprint(graph.nodes, (graph.indptr, graph.indices), graph.directed, graph.table)
        return of_edges + (self.content.digest if self.content else "")

    # Other graphs from this one.

    def _with_edges(self, rows: csr.Rows, table: EdgeTable | None, **changes: Any) -> "Graph":
        """Other edges, which are then no longer the database's graph."""
        return replace(self, indptr=rows[0], indices=rows[1], table=table, source=None, **changes)

    def _with_pairs(self, wanted: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> "Graph":
        blocks = (csr.pack(src, dst)[wanted(src, dst)] for src, dst in self.blocks())
        table = self.table and self.table.where(lambda rows: wanted(rows["src"], rows["dst"]))
        return self._with_edges(csr.from_sorted(self.num_nodes, blocks, len(self.indices), self.mapped), table)

    def with_rows(self, wanted: Callable[[np.ndarray], np.ndarray]) -> "Graph":
        """The graph of those rows of `table` for which `wanted`, given a block of them, is true."""
        assert self.table
        table = self.table.where(wanted)
        return self._with_edges(table.pairs(), table)

    def without(self, src: np.ndarray, dst: np.ndarray) -> "Graph":
        """The graph less every edge between these pairs; less their reverses too, if it is undirected."""
        gone = csr.pack(src, dst) if self.directed else np.append(csr.pack(src, dst), csr.pack(dst, src))
        gone.sort()
        return self._with_pairs(lambda src, dst: ~csr.is_among(csr.pack(src, dst), gone))

    def plus(self, src: np.ndarray, dst: np.ndarray) -> "Graph":
        """The graph's pairs and these, with no attributes."""
        more = [csr.pack(src, dst)] if self.directed else [csr.pack(src, dst), csr.pack(dst, src)]
        blocks = chain((csr.pack(*ends) for ends in self.blocks()), more)
        return self._with_edges(
            csr.from_any(self.num_nodes, blocks, len(self.indices) + 2 * len(src), self.mapped), None
        )

    def reversed(self, with_values: bool = False) -> "Graph":
        """Without relations, it keeps its times and weights only on request, since sorting those is slow."""
        if not self.directed:
            return self
        turned = (csr.pack(dst, src) for src, dst in self.blocks())
        rows = csr.from_any(self.num_nodes, turned, len(self.indices), self.mapped)
        allowed = None if self.allowed_types is None else self.allowed_types.T
        table = self.table.reversed() if self.table and (self.relations or with_values) else None
        return self._with_edges(rows, table, allowed_types=allowed)

    def undirected(self) -> "Graph":
        if not self.directed:
            return self
        both = (csr.pack(*ends) for src, dst in self.blocks() for ends in ((src, dst), (dst, src)))
        rows = csr.from_any(self.num_nodes, both, 2 * len(self.indices), self.mapped)
        allowed = None if self.allowed_types is None else self.allowed_types | self.allowed_types.T
        return self._with_edges(rows, self.table and self.table.both_ways(), directed=False, allowed_types=allowed)

    def bare(self) -> "Graph":
        """Without times and weights, which whatever derives other graphs from this one would have to sort."""
        return (
            replace(self, table=self.table.bare() if self.table and self.relations else None)
            if self.has_strengths
            else self
        )

    def merged(self) -> "Graph":
        """As if it had been read with its relations merged."""
        return replace(self, table=None, source=self.source and replace(self.source, merge_relations=True))

    def joining(self, joined: np.ndarray) -> "Graph":
        """The same graph, with pairs possible between these types and not only those that its edges join."""
        return replace(self, allowed_types=joined)

    def joining_all(self) -> "Graph":
        return self.joining(np.ones_like(self.joined))

    def spilled(self) -> "Graph":
        """The same graph, with its edges in files."""
        if self.mapped:
            return self
        return replace(self, indices=spill.copy(self.indices, mapped=True), table=self.table and self.table.spilled())

    def compact(self) -> "Graph":
        """The graph less its nodes that have no edge."""
        return self._without_isolated(self.has_edges)

    def with_cold(self) -> "Graph":
        """The graph less its nodes that have neither an edge nor content. Those that are left get an embedding."""
        return self._without_isolated(self.has_edges | self.is_cold)

    def _without_isolated(self, kept: np.ndarray) -> "Graph":
        """No edge goes, so it is still the database's graph."""
        return self if kept.all() else replace(self.subgraph(kept), source=self.source)

    def with_content(self, nodes: pa.Table, text: Mapping[str, Any], features: Mapping[str, Any]) -> "Graph":
        """`nodes` has `key` and, if the graph has types, `type`. Each column of the other two has an entry for each row."""
        places = self.nodes.places_in(nodes)
        text, features = (
            {name: as_column(one, name).take(places) for name, one in some.items()} for some in (text, features)
        )
        return replace(self, content=Content.of(self.keys, text, features, self.has_edges))

    def subgraph(self, keep: np.ndarray) -> "Graph":
        """The nodes that a mask keeps, with the edges among them."""
        numbers = np.where(keep, np.cumsum(keep) - 1, -1)
        return replace(self._renumbered(self.nodes.take(keep), numbers, csr.from_sorted), source=None)

    def with_nodes(self, nodes: Nodes) -> "Graph":
        """The same edges among other nodes, which are known by type and key. Any that are new have no edge."""
        return self._renumbered(nodes, nodes.numbers_of(self.nodes), csr.from_any)

    def _renumbered(self, nodes: Nodes, numbers: np.ndarray, build: Callable[..., csr.Rows]) -> "Graph":
        numbers = numbers.astype(np.int32)
        if table := self.table and self.table.renumbered(len(nodes), numbers):
            indptr, indices = table.pairs()
        else:
            packed = (csr.pack(numbers[src], numbers[dst]) for src, dst in self.blocks())  # negative if an end is −1
            indptr, indices = build(len(nodes), (some[some >= 0] for some in packed), len(self.indices), self.mapped)
        loops, content = numbers[self.loops], self.content and self.content.renumbered(len(nodes), numbers)
        return replace(
            self, nodes=nodes, indptr=indptr, indices=indices, loops=loops[loops >= 0], table=table, content=content
        )
