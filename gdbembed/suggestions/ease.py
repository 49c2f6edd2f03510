"""EASE (Steck 2019) among the most linked-to nodes, which bounds its cubic cost.

A node's row of X has its targets and the node itself, and on request its sources too. The scores are X·B, where
P = (XᵀX + λI)⁻¹, B_ij = −P_ij / P_jj and B_jj = 0.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from gdbembed.runtime.jit import compiled
from gdbembed.suggestions.scratch import IN, OUT, Sides

MOST_HUBS = 2048  # their matrix takes 17 MB, and a tenth of a second to invert
HUBS_BY_EDGES = 8  # times the root of the edges, so that a small graph's many masks stay cheap
PENALTY = 40.0  # λ; the ranker makes up for one that is off by a few times


class Ease(NamedTuple):
    hubs: np.ndarray
    place: np.ndarray  # of each node among the hubs, or −1
    weights: np.ndarray  # B
    used: int  # how many of the sides a row has


def fit(sides: Sides, either_way: bool) -> Ease:
    degrees = np.diff(sides.indptr, axis=1)
    links = degrees.sum(axis=0) if either_way else degrees[IN]
    most = min(MOST_HUBS, int(HUBS_BY_EDGES * np.sqrt(sides.indices.shape[1])), max(np.count_nonzero(links > 1), 1))
    hubs = np.argsort(-links, kind="stable")[:most].astype(np.int32)
    place = np.full(len(links), -1, np.int32)
    place[hubs] = np.arange(len(hubs))
    ease = Ease(hubs, place, np.zeros((len(hubs), len(hubs)), np.float32), 1 + either_way)
    _fill_gram(sides, ease)
    factor, _ = lapack.spotrf(ease.weights.T, lower=True, overwrite_a=True, clean=False)  # both work in place
    lapack.spotri(factor, lower=True, overwrite_c=True)
    _to_weights(ease.weights)
    return ease


@compiled
def _fill_gram(sides: Sides, ease: Ease) -> None:
    """The upper triangle of XᵀX + λI. Each pair of a row is counted on either side of the diagonal, and then folded."""
    row = np.empty(2 * len(ease.hubs) + 2, np.int32)
    for node in range(len(ease.place)):
        for first in range(_hubs_of(sides, ease, node, row)):
            counts = ease.weights[row[first]]
            counts[row[first]] += 0.5
            for earlier in range(first):
                counts[np.uint32(row[earlier])] += 1
    for i in range(len(ease.hubs)):
        for j in range(i, len(ease.hubs)):
            ease.weights[i, j] += ease.weights[j, i]
        # The second part keeps float32 from taking two hubs with the same million sources for a singular pair.
        ease.weights[i, i] += PENALTY + 1e-3 * ease.weights[i, i]


@compiled
def _to_weights(inverse: np.ndarray) -> None:
    """From the upper triangle of P to B, in place."""
    scale = np.empty(len(inverse), np.float32)
    for i in range(len(inverse)):
        scale[i] = -1 / inverse[i, i]
        inverse[i, i] = 0
    for first in range(0, len(inverse), 64):  # in bands, for the cache
        for j in range(first, len(inverse)):
            for i in range(first, min(first + 64, j)):
                inverse[j, i] = inverse[i, j] * scale[i]
                inverse[i, j] *= scale[j]


@compiled
def _hubs_of(sides: Sides, ease: Ease, node: int, row: np.ndarray) -> int:
    """Put the places of the hubs in a node's row of X into `row`, and return how many there are."""
    row[0] = ease.place[node]
    size = int(row[0] >= 0)
    for side in range(OUT, ease.used):
        for at in range(sides.indptr[side, node], sides.indptr[side, node + 1]):
            row[size] = ease.place[sides.indices[side, at]]
            size += row[size] >= 0
    return size


@compiled
def scores(sides: Sides, ease: Ease, source: int) -> np.ndarray:
    """Of each hub, and then a 0 for all other nodes."""
    row = np.empty(2 * len(ease.hubs) + 2, np.int32)
    total = np.zeros(len(ease.hubs) + 1, np.float32)
    for i in row[: _hubs_of(sides, ease, source, row)]:
        weights = ease.weights[i]
        for j in range(len(weights)):
            total[j] += weights[j]
    return total
