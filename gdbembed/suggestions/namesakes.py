"""How alike the two ends of an edge are named, by the letters of their keys and by any text or features."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, hstack

from gdbembed.graph.graph import Graph
from gdbembed.suggestions.scratch import IN, OUT, Sides

LETTERS = 40  # of a key: the last so many, where a URL or a path differs from others
LETTER_BITS = 21  # hold any of Unicode's
PEERS = 6  # neighbours on each side of one end, which the other end is compared with


def features(graph: Graph, sides: Sides, pairs: np.ndarray) -> np.ndarray:
    """A row for each pair, to which its own edge adds nothing. It is empty if the nodes have only numbers."""
    if pa.types.is_integer(graph.keys.type) and not graph.content:
        return np.empty((pairs.shape[1], 0), np.float32)
    peers = np.array([[_peers(sides, side, *ends) for side in (OUT, IN)] for ends in (pairs, pairs[::-1])])
    nodes = np.union1d(pairs, peers[peers >= 0])
    terms = _terms(graph, nodes)
    source, target = (terms[np.searchsorted(nodes, end)] for end in pairs)
    shared = source * target
    found = [shared.sum(axis=1), *((end.power(2) * shared.sign()).sum(axis=1) for end in (source, target))]
    for end, by_side in zip((source, target), peers):
        for others in by_side:
            cosines = [(end * terms[np.searchsorted(nodes, other)]).sum(axis=1) * (other >= 0) for other in others]
            found.append(np.max(cosines, axis=0))
    return np.sqrt(found, dtype=np.float32).T


def _peers(sides: Sides, side: int, near: np.ndarray, far: np.ndarray) -> np.ndarray:
    """At [peer, pair]: neighbours of the far end, evenly spaced, and −1 for the near end or where there are none."""
    first, end = sides.indptr[side, far], sides.indptr[side, far + 1]
    peers = sides.indices[side].take(first + np.arange(PEERS)[:, None] * (end - first) // PEERS, mode="clip")
    return np.where((end > first) & (peers != near), peers, -1)


def _terms(graph: Graph, nodes: np.ndarray) -> csr_array:
    """A row of length 1 for each node."""
    kinds = [kind[nodes] for kind in graph.content.terms] if graph.content else []
    if not pa.types.is_integer(graph.keys.type):
        kinds.append(_pieces(graph.keys.take(nodes)))
    return _unit(csr_array(hstack([csr_array((len(nodes), 1)), *kinds], format="csr")))


def _pieces(keys: pa.Array) -> csr_array:
    """TF-IDF of each run of three letters. scikit-learn would loop over them in Python, and take a second to import."""
    tails = pc.utf8_lower(pc.utf8_slice_codeunits(keys, -LETTERS)).to_pylist()
    letters = np.array([f" {tail} " for tail in tails], f"U{LETTERS + 2}")[:, None].view(np.uint32)
    rows, places = np.nonzero(letters[:, 2:])
    runs = sum(letters[rows, places + i].astype(np.int64) << i * LETTER_BITS for i in range(3))
    terms = pa.array(runs).dictionary_encode()
    counts = csr_array((np.ones(len(rows), np.float32), (rows, terms.indices)), (len(keys), len(terms.dictionary)))
    rarity = 1 + np.log((1 + len(keys)) / (1 + np.bincount(counts.indices)), dtype=np.float32)
    counts.data = (1 + np.log(counts.data)) * rarity[counts.indices]
    return _unit(counts)


def _unit(rows: csr_array) -> csr_array:
    return csr_array(rows * rows.power(2).sum(axis=1).clip(min=1e-20)[:, None] ** -0.5)
