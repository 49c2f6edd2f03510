"""The loss of a model with relations. Every engine follows this statement, and a test holds each one to it.

Each end of an edge is to be picked out from all the nodes that could take its place, by a softmax over −energy:

    loss = Σ over both ends of log(1 + Σ over candidates of worth · e^(the edge's energy − the candidate's))

and each edge adds the model's `penalty`. Candidates stand for all nodes but the answer, each for `worth` of them.

1. Usual ends: the nodes that edges of this relation have at that end, commonest first. They are cut into runs, the first of
   one node each and later ones longer, and one is drawn from each run. They are the hard negatives, and take up to
   USUAL_SHARE of the end's half of `candidates`.
2. Uniform: the rest of that half, of a type that the relation joins to the type of the end that stays.
3. Close: the end that stays, and where each of `nearby` random walks from it stops, if that has the type of the answer.

A candidate may be another right answer. Leaving those out lets a model raise its training edges without limit, and it then
finds half as many of the missing ones. An engine may estimate the gradient from `draws` candidates, drawn by their terms.
Where the nodes are dealt into parts, only those in the parts of the edge's bucket are candidates.
"""

from typing import NamedTuple

import numpy as np

from gdbembed.graph import csr
from gdbembed.graph.graph import Graph
from gdbembed.graph.triples import RELATION, SOURCE, TARGET, all_triples
from gdbembed.runtime.jit import compiled
from gdbembed.sampling.negatives import nearby_node, rival_shares

CANDIDATES = 512  # twice as many gain under 0.005 of MRR on knowledge graphs
DRAWS = 8  # for both ends together; four times as many gain nothing
NEARBY = 3  # walks from each end. They bring siblings, which matter in a hierarchy
USUAL_SHARE = 0.5


class UsualEnds(NamedTuple):
    """The nodes that edges of each relation have at each end, commonest first."""

    nodes: np.ndarray
    spans: np.ndarray  # the first place and the count, at [edge set, end]
    rivals: np.ndarray  # how many nodes have a type that can replace the end, at [edge set, end]

    @staticmethod
    def of(edge_sets: np.ndarray, known: Graph | None) -> "UsualEnds":
        if not (known and known.is_relational):
            return UsualEnds(np.empty(0, np.int32), np.empty((0, 2, 2), np.int64), np.empty((0, 2), np.int64))
        triples = all_triples(known)
        sides = 2 * triples[RELATION] + np.array([[SOURCE], [TARGET]])
        distinct, counts = np.unique(csr.pack(sides, triples[:RELATION]), return_counts=True)
        side_of = distinct >> 32
        starts = np.searchsorted(side_of, np.arange(2 * len(known.relations) + 1))
        own = 2 * edge_sets[:, RELATION, None] + [SOURCE, TARGET]
        spans = np.stack([starts[own], starts[own + 1] - starts[own]], axis=2)
        can_replace = np.diff(rival_shares(edge_sets, known), axis=2, prepend=0) > 0
        nodes = distinct[np.lexsort([-counts, side_of])].astype(np.int32)
        return UsualEnds(nodes, spans, np.ascontiguousarray((can_replace @ known.nodes.sizes).T))


@compiled
def stratum_start(stratum: int, strata: int, count: int) -> int:
    """Where one of the runs begins into which `count` usual ends are cut. The first ones hold one node each."""
    return stratum + int((count - strata) * (stratum / strata) ** 3)


@compiled
def close_candidate(
    undirected: tuple[np.ndarray, np.ndarray], kept: int, of_type: np.ndarray, seed: int, end: int, walk: int
) -> int:
    """The kept node itself for walk 0; or −1 if there is none. `of_type` begins and ends as the answer's type does."""
    other = nearby_node(undirected[0], undirected[1], kept, seed, 2 * walk + end) if walk else kept
    return other if of_type[0] <= other < of_type[-1] and (other != kept or not walk) else -1
