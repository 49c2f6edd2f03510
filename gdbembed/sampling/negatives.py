"""How negatives are drawn for a model with one relation; `ranking` has the others. Every engine follows this
statement, and a test holds each one to it.

A negative is a pair that is no loop and no known edge. An edge (u, v) has three kinds, and its loss is its energy plus
the weighted sum of theirs.

1. Uniform. Each of `candidates` random nodes replaces u or v, half of them each. It may have any type that some edge
   joins to the type of the end that stays, so that the model learns how rare each pair of types is. An end's candidates
   share one type, which is drawn by its size. Those that give a negative share `weight` in proportion to their odds of
   being an edge. An engine may estimate that sum from `draws` of them, drawn by their odds. If the odds add up to
   NEGLIGIBLE or less, none counts.
2. Nearby. Each of `nearby` random walks, of 1 to NEARBY_HOPS steps in any direction, begins at u or at v in turn. The
   node where it stops replaces the one where it began, if it has the same type. Each weighs NEARBY_WEIGHT.
3. Reverse. (v, u) weighs `reverse_weight`, if u and v have one type.

The weight of a uniform or nearby negative is multiplied by the hub discount of the end that it keeps. Where the nodes
are dealt into parts, for threads or ranks, only those in the parts of the edge's bucket can replace an end.
"""

from typing import NamedTuple

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.graph.triples import RELATION, SOURCE, TARGET, Relations
from gdbembed.runtime.jit import compiled
from gdbembed.runtime.random import below, scramble

DRAWS = 2  # a gradient costs several times a score, and two draws estimate the sum well enough
NEGLIGIBLE = 1e-4  # odds so low give no gradient worth computing
NEARBY_WALKS = 2  # where they are used: one for each end
NEARBY_HOPS = 3  # reaches siblings and cousins, which uniform candidates nearly never are
NEARBY_WEIGHT = 0.75  # below an edge's 1, so that close nodes are told apart and stay close


class Negatives(NamedTuple):
    candidates: int
    weight: float
    reverse_weight: float = 0.0
    nearby: int = 0
    draws: int = DRAWS


def hub_discounts(graph: Graph, power: float) -> np.ndarray:
    """The factor for a negative that keeps node n as its target, at [n, 0], and as its source, at [n, 1]."""
    degrees = np.stack([graph.in_degree, graph.out_degree], axis=1, dtype=np.float32)
    return np.maximum(degrees, 1) ** np.float32(-power)


def rival_shares(edge_sets: np.ndarray, known: Graph) -> np.ndarray:
    """The chance that the candidates for an end have type t or an earlier one, at [end, edge set, t]."""
    relations = Relations(known)
    running = np.empty((2, len(edge_sets), len(known.nodes.sizes)))
    for relation in np.unique(edge_sets[:, RELATION]):
        joined = relations.joined(relation) if known.is_relational else known.joined
        own = edge_sets[:, RELATION] == relation
        allowed = np.stack([joined.T[edge_sets[own, TARGET]], joined[edge_sets[own, SOURCE]]])
        running[:, own] = np.cumsum(allowed * known.nodes.sizes, axis=2)
    return running / running[..., -1:].clip(min=1)


@compiled
def pool_size(candidates: int, end: int) -> int:
    """How many of an edge's candidates replace its source (end 0) or its target (end 1)."""
    return (candidates + end) // 2


@compiled
def nearby_node(indptr: np.ndarray, indices: np.ndarray, node: int, seed: int, walk: int) -> int:
    """Where one of an edge's walks stops, in the graph without direction."""
    counter = -2 - 8 * walk  # each walk has random numbers of its own
    for hop in range(1 + below(seed, counter, NEARBY_HOPS)):
        first = indptr[node]
        if first == indptr[node + 1]:  # its only edges are loops
            break
        node = np.int64(indices[first + below(seed, counter - 1 - hop, indptr[node + 1] - first)])  # type: ignore[assignment]
    return node


@compiled
def nearby_pairs(indptr: np.ndarray, indices: np.ndarray, edges: np.ndarray, walks: int, seed: int) -> np.ndarray:
    """The pair that each walk from each edge gives, at [end, edge, walk], whether or not it is a negative."""
    pairs = np.empty((2, edges.shape[1], walks), np.int64)
    for edge in range(edges.shape[1]):
        edge_seed = scramble(seed, edge)
        for walk in range(walks):
            end = (walk ^ edge_seed) & 1
            pairs[1 - end, edge, walk] = edges[1 - end, edge]
            pairs[end, edge, walk] = nearby_node(indptr, indices, edges[end, edge], edge_seed, walk)
    return pairs
