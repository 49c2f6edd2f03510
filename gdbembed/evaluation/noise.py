"""Whether the edges that a graph has gained look like the rest of it. This needs no model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gdbembed.evaluation.metrics import error_of_share
from gdbembed.graph.change import Change
from gdbembed.graph.graph import Graph
from gdbembed.graph.linear import Factors, Matrix, truncated_svd
from gdbembed.graph.pairs import Pairs, are_absent, no_pairs
from gdbembed.graph.triples import RELATION, Relations, grouped
from gdbembed.runtime.blas import one_blas_thread
from gdbembed.sampling.split import Split, are_spare, spare_sample

FEWEST, MOST = 20, 10_000  # edges that are tested, of the new ones and of the old
HIDDEN = 0.05  # the most of the old edges that is hidden
RIVALS = 16  # for each edge
LEAST_CONTRAST = 0.15  # between old edges and random ones; with less, the graph has no pattern to break


class Noise(NamedTuple):
    tested: int = 0  # new edges between old nodes
    share: float = 0.0  # of those, that are no more like the graph than a random target would be
    error: float = 0.0


def noise(change: Change, seed: int) -> Noise:
    """A permutation test. An edge loses to a rival if its source is more like the target of another such edge.

    Edges with random targets lose half of the time, however those were drawn. Old edges that are hidden lose seldom.
    The new ones lie between the two, in proportion.
    """
    old, random = change.old, np.random.default_rng([seed, 19])
    added = change.in_old_numbers(change.added)
    added = added[:, (added >= 0).all(axis=0) & (added[0] != added[1])]
    tested = added.shape[1] // (1 if old.directed else 2)
    hidden = _to_hide(old, added, random) if tested >= FEWEST else no_pairs()
    if hidden.shape[1] < FEWEST:
        return Noise()
    with one_blas_thread():
        factors = truncated_svd(
            Matrix.of(Split.of(replace(old, table=None), hidden[:2], no_pairs()).training).either_way, seed
        )
    added = added[:, random.permutation(added.shape[1])[: min(tested, MOST)]]
    usual, new = (_losses(old, factors, edges, random) for edges in (hidden, added))
    if min(len(usual), len(new)) < FEWEST or (contrast := 0.5 - usual.mean()) < LEAST_CONTRAST:
        return Noise()
    error = np.hypot(error_of_share(usual), error_of_share(new))
    return Noise(tested, float((new.mean() - usual.mean()) / contrast), float(error / contrast))


def _to_hide(graph: Graph, added: Pairs, random: np.random.Generator) -> Pairs:
    """With relations, they have about the same mix of those as the new edges, since each has a pattern of its own."""
    if not graph.is_relational:
        return spare_sample(graph, min(int(HIDDEN * graph.num_edges), MOST), random)
    relations = Relations(graph)
    mix = np.bincount(added[RELATION], minlength=len(relations.sizes)) / added.shape[1]
    chance = np.minimum(mix * min(HIDDEN * graph.num_edges, MOST) / relations.sizes.clip(min=1), 3 * HIDDEN)
    triples = relations.triples
    hidden = triples[:, (random.random(triples.shape[1]) < chance[triples[RELATION]]) & (triples[0] != triples[1])]
    return hidden[:, are_spare(graph, hidden[:2])]


def _losses(graph: Graph, factors: Factors, edges: Pairs, random: np.random.Generator) -> np.ndarray:
    """For each edge that has rivals, the share of them that it loses to. A rival is absent, as the edge was."""
    src, dst, *relation = np.repeat(edges.astype(np.int64), RIVALS, axis=1)
    rival = dst.copy()
    for _, places in grouped(relation[0] if relation else np.zeros_like(dst)):
        rival[places] = random.permutation(dst[places])
    types = graph.nodes.type_ids
    counts = (types[rival] == types[dst]) & (rival != src) & (rival != dst) & are_absent(graph, np.stack([src, rival]))
    own, other = (factors.products(src, targets)[1] for targets in (dst, rival))
    lost = counts * (1 + np.sign(other - own)) / 2
    lost, counts = (values.reshape(-1, RIVALS).sum(axis=1) for values in (lost, counts))
    return lost[counts > 0] / counts[counts > 0]
