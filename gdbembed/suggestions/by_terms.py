"""What a source's single terms say about a candidate: those that both have, and rules of the form "has w, so links to it"."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from gdbembed.runtime import spill
from gdbembed.runtime.jit import compiled
from gdbembed.runtime.largest import best_of_rows

RULES = 2048  # of each term, at most
SHRINKAGE = 3  # added to the holders of a term, so that a single one makes no sure rule
BLOCK = 2**14  # terms at a time
FEATURES = 8


class Rows(NamedTuple):
    """A sparse matrix for compiled code."""

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray

    @staticmethod
    def of(matrix: csr_array) -> "Rows":
        matrix = matrix.sorted_indices()
        return Rows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data.astype(np.float32))


class TermEvidence:
    """For one kind of terms, such as the words of one column. Items are as in `ContentEvidence`."""

    def __init__(self, terms: csr_array, edges: csr_array, has_edges: np.ndarray) -> None:
        """Both matrices have a row for each node."""
        by_term = terms.sign().T.tocsr()
        self.has_edges = has_edges
        self.holders = by_term @ has_edges.astype(np.float32)
        counts = vstack([best_of_rows(by_term[span] @ edges, RULES) for span in spill.spans(terms.shape[1], BLOCK)])
        self.terms, self.counts = Rows.of(terms), Rows.of(counts)

    def features(self, sources: np.ndarray, items: np.ndarray, is_own: np.ndarray, linked: np.ndarray) -> np.ndarray:
        """At [feature, source, candidate]. The source's own edges are left out, and `linked` counts the others'."""
        return _features(
            self.terms, self.counts, self.holders, self.has_edges, sources, items, is_own, linked.astype(np.float32)
        )


@compiled
def _features(
    terms: Rows,
    counts: Rows,
    holders: np.ndarray,
    has_edges: np.ndarray,
    sources: np.ndarray,
    items: np.ndarray,
    is_own: np.ndarray,
    linked: np.ndarray,
) -> np.ndarray:
    """Of the shared terms: the cosine, their share of either node's weight, and the cosine as a share of the best.

    Of the rules: the surest, their mean square, their mean lift, and how typical the terms are of the item's sources.
    """
    nodes = len(has_edges)
    found = np.zeros((FEATURES, *items.shape), np.float32)
    weights = np.zeros(len(holders), np.float32)
    for i, source in enumerate(sources):
        own = slice(terms.indptr[source], terms.indptr[source + 1])
        weights[terms.indices[own]] = terms.data[own]
        size = max(len(terms.indices[own]), 1)
        for j, item in enumerate(items[i]):
            cosine = of_own = of_other = 0.0
            other = item % nodes
            for at in range(terms.indptr[other], terms.indptr[other + 1]):
                weight = weights[terms.indices[at]]
                if weight > 0 and other != source:
                    cosine += weight * terms.data[at]
                    of_own += weight**2
                    of_other += terms.data[at] ** 2
            usual = (linked[i, j] + 0.5) / nodes
            surest = squares = lift = typical = 0.0
            for term in terms.indices[own]:
                first, end = counts.indptr[term], counts.indptr[term + 1]
                at = first + np.searchsorted(counts.indices[first:end], item)
                count = counts.data[at] - is_own[i, j] if at < end and counts.indices[at] == item else 0
                others = holders[term] - has_edges[source] + SHRINKAGE
                surest = max(surest, count / others)
                squares += (count / others) ** 2
                lift += np.log((count / usual + SHRINKAGE) / others)
                typical += np.log1p(nodes / others) * count / (linked[i, j] + 1)
            found[:3, i, j] = cosine, of_own, of_other
            found[4:, i, j] = np.log(surest + 1e-3), np.log(squares / size + 1e-5), lift / size, np.log1p(typical)
        found[3, i] = found[0, i] / (found[0, i].max() + 1e-6)
        weights[terms.indices[own]] = 0
    return found
