"""How alike the two ends of an edge are named, by the letters of their keys and by any text or features."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, hstack

from gdbembed.graph.graph import Graph
from gdbembed.suggestions.scratch import IN, OUT, Sides

LETTERS, PIECE = 40, 3  # of a key: the last so many, where a URL or a path differs from others; and those of one term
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
    from sklearn.preprocessing import normalize  # which takes a second to import, and numbers need none of it

    from gdbembed.graph.likeness import weighed

    kinds = [kind[nodes] for kind in graph.content.terms] if graph.content else []
    if not pa.types.is_integer(graph.keys.type):
        tails = pc.utf8_slice_codeunits(graph.keys.take(nodes), -LETTERS).to_pylist()
        kinds.append(weighed(tails, analyzer="char_wb", ngram_range=(PIECE, PIECE)))
    return csr_array(normalize(hstack([csr_array((len(nodes), 1)), *kinds], format="csr")))
