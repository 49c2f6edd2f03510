"""The edges of a relational graph, as arrays of (source, target, relation)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gdbembed.graph.edge_table import Rows
from gdbembed.graph.graph import Graph
from gdbembed.graph.nodes import Nodes
from gdbembed.graph.numbering import MAX_RELATIONS
from gdbembed.graph.pairs import place_of_pair
from gdbembed.runtime.jit import compiled

Triples = np.ndarray  # (3, count) numbers: sources, targets and relations. The first two rows are `Pairs`
SOURCE, TARGET, RELATION = range(3)


def all_triples(graph: Graph) -> Triples:
    """In the order of `graph.rows`."""
    indptr, indices, relations = graph.rows
    return np.stack([np.repeat(np.arange(graph.num_nodes, dtype=np.int32), np.diff(indptr)), indices, relations])


def all_edges(graph: Graph) -> Triples:
    """The same for any graph. With one relation they are pairs."""
    return all_triples(graph) if graph.is_relational else np.stack([graph.sources, graph.indices])


def edges_of(graph: Graph, places: np.ndarray) -> Triples:
    """Those at these places of `graph.rows`. In a graph with one relation they are pairs."""
    indptr, indices, relations = graph.rows
    pairs = np.searchsorted(indptr, places, side="right") - 1, indices[places]
    return np.stack([*pairs, relations[places]] if graph.is_relational else pairs)


def target_codes(graph: Graph) -> np.ndarray:
    """Each edge of `graph.rows` as one number. A source's are ascending, so that a database may cut their list anywhere."""
    _, targets, relations = graph.rows
    return targets.astype(np.int64) * MAX_RELATIONS + relations if graph.is_relational else targets


def from_triples(nodes: Nodes, triples: Triples, relations: tuple[str, ...], directed: bool = True) -> Graph:
    block = dict(zip(("src", "dst", "rel"), triples))
    return Graph.from_blocks(nodes, [block], triples.shape[1], directed, ["rel"], relations)


def of_relation(graph: Graph, name: str) -> Graph:
    """The plain graph of one relation's edges, of which there may be none."""
    if not graph.is_relational and name in graph.relation_names:
        return graph
    pairs = np.empty((2, 0), np.int32)
    if name in graph.relations:
        triples = all_triples(graph)
        pairs = triples[:RELATION, triples[RELATION] == graph.relations.index(name)]
    return replace(
        Graph.from_numbers(graph.nodes, pairs[0], pairs[1], graph.directed), source=graph.source, only_relation=name
    )


def relations_between(graph: Graph, src: int, dst: int) -> list[str]:
    if not graph.is_relational:
        return list(graph.relation_names)
    indptr, indices, relations = graph.rows
    own = slice(indptr[src], indptr[src + 1])
    return [graph.relations[relation] for relation in relations[own][indices[own] == dst]]


def turned(edges: np.ndarray) -> np.ndarray:
    """Pairs or triples, each with its ends swapped."""
    return edges[[TARGET, SOURCE, RELATION][: len(edges)]]


@compiled
def place_of(indptr: np.ndarray, indices: np.ndarray, relations: np.ndarray, src: int, dst: int, relation: int) -> int:
    """Where a triple is in these `Rows`, or −1."""
    first, count = indptr[src], indptr[src + 1] - indptr[src]
    if count == 0:
        return -1
    wanted = np.int64(dst) * MAX_RELATIONS + relation
    while count > 1:
        half = count >> 1
        first += half * (np.int64(indices[first + half]) * MAX_RELATIONS + relations[first + half] <= wanted)
        count -= half
    return first if indices[first] == dst and relations[first] == relation else -1


@compiled
def _places_of(rows: Rows, triples: Triples) -> np.ndarray:
    found = np.empty(triples.shape[1], np.int64)
    for i in range(len(found)):
        found[i] = place_of(rows.indptr, rows.indices, rows.relations, triples[0, i], triples[1, i], triples[2, i])
    return found


@compiled
def _places_of_pairs(indptr: np.ndarray, indices: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    found = np.empty(pairs.shape[1], np.int64)
    for i in range(len(found)):
        found[i] = place_of_pair(indptr, indices, pairs[0, i], pairs[1, i])
    return found


def places_of(graph: Graph, triples: Triples) -> np.ndarray:
    """Of each triple in `graph.rows`, or −1. For a graph with one relation they are pairs."""
    if not graph.is_relational:
        return _places_of_pairs(graph.indptr, graph.indices, np.ascontiguousarray(triples, np.int64))
    return _places_of(graph.rows, np.ascontiguousarray(triples, np.int64))


def are_edges(graph: Graph, triples: Triples) -> np.ndarray:
    return places_of(graph, triples) >= 0


def without_triples(graph: Graph, triples: Triples) -> Graph:
    is_gone = np.zeros(len(graph.rows.indices) + 1, bool)
    is_gone[places_of(graph, triples)] = True
    is_gone[-1] = False  # the place of every triple that is no edge
    return graph.with_rows(lambda rows: ~is_gone[places_of(graph, np.stack([rows["src"], rows["dst"], rows["rel"]]))])


@dataclass(frozen=True, eq=False)
class Relations:
    """What each relation of a graph is like. Every array has an entry for each."""

    graph: Graph

    @cached_property
    def triples(self) -> Triples:
        return all_triples(self.graph)

    def _count(self, which: np.ndarray) -> np.ndarray:
        return np.bincount(self.triples[RELATION, which], minlength=len(self.graph.relations))

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.graph.rows.relations, minlength=len(self.graph.relations))

    @cached_property
    def has_loops(self) -> np.ndarray:
        return self._count(self.triples[SOURCE] == self.triples[TARGET]) > 0

    @cached_property
    def reciprocity(self) -> np.ndarray:
        """The share of its edges, loops aside, whose reverse is an edge of the same relation."""
        is_proper = self.triples[SOURCE] != self.triples[TARGET]
        return self._count(is_proper & are_edges(self.graph, turned(self.triples))) / self._count(is_proper).clip(min=1)

    @cached_property
    def edge_sets(self) -> np.ndarray:
        """A row for each (source type, target type, relation) that has an edge, in ascending order."""
        return self._edge_sets[0]

    @cached_property
    def edge_set_of(self) -> np.ndarray:
        """The number of each triple's edge set."""
        return self._edge_sets[1]

    @cached_property
    def _edge_sets(self) -> tuple[np.ndarray, np.ndarray]:
        nodes = self.graph.nodes
        shape = len(nodes.sizes), len(nodes.sizes), len(self.graph.relations)
        places = np.ravel_multi_index((*nodes.type_ids[self.triples[:RELATION]], self.triples[RELATION]), shape)
        distinct, which = np.unique(places, return_inverse=True)
        return np.column_stack(np.unravel_index(distinct, shape)), which.astype(np.int32)

    def joined(self, relation: int) -> np.ndarray:
        """As `Graph.joined`, for one relation."""
        return self.by_types(np.ones(len(self.edge_sets), bool), relation)

    def are_possible(self, triples: Triples) -> np.ndarray:
        """Whether each has types that its relation joins, and is a loop only if that has some."""
        shape = *self.graph.joined.shape, len(self.sizes)
        wanted = np.ravel_multi_index((*self.graph.nodes.type_ids[triples[:RELATION]], triples[RELATION]), shape)
        is_joined = np.isin(wanted, np.ravel_multi_index(tuple(self.edge_sets.T), shape))
        return is_joined & ((triples[SOURCE] != triples[TARGET]) | self.has_loops[triples[RELATION]])

    def by_types(self, values: np.ndarray, relation: int) -> np.ndarray:
        """From a value for each edge set, those of one relation at [source type, target type]."""
        matrix = np.zeros((len(self.graph.nodes.sizes),) * 2, values.dtype)
        own = self.edge_sets[:, RELATION] == relation
        matrix[tuple(self.edge_sets[own, :RELATION].T)] = values[own]
        return matrix

    @cached_property
    def _by_relation(self) -> list[np.ndarray]:
        return np.split(np.argsort(self.triples[RELATION], kind="stable"), np.cumsum(self.sizes)[:-1])

    def graph_of(self, relation: int) -> Graph:
        """The pairs of one relation. Unlike any other graph's, they include its loops."""
        src, dst = self.triples[:RELATION, self._by_relation[relation]]
        indptr = np.append(0, np.cumsum(np.bincount(src, minlength=self.graph.num_nodes)))
        return Graph(self.graph.nodes, indptr, dst, allowed_types=self.joined(relation))


def grouped(numbers: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct number, with the places that have it."""
    order = np.argsort(numbers, kind="stable")
    distinct, firsts = np.unique(numbers[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, firsts[1:]))
