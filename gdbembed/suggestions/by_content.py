"""What the nodes that are alike in text and features say about a source's targets."""

import numpy as np
from scipy.sparse import csr_array

from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import are_absent
from gdbembed.graph.triples import all_edges
from gdbembed.runtime.largest import best_of_rows

REASON = "It rests on text and features, and on the edges of the nodes that are alike in those."
FURTHER = 32  # candidates, for a source that has edges
PASSED_ON = 100  # of a node's edges, at most, so that a hub costs no more than others
LIKELIEST = 24  # targets, whose own likes are followed
SHARPNESS = 4  # the power of a cosine that heeds only the nearest


class ContentEvidence:
    """In its matrices a column is an item: a node plus the number of nodes times a relation."""

    def __init__(self, graph: Graph, edges: np.ndarray | None = None) -> None:
        """`edges` are the pairs or triples to go by, and by default the graph's."""
        assert graph.content
        nodes = graph.num_nodes
        src, dst, *relation = all_edges(graph) if edges is None else edges
        items = dst + np.int64(nodes) * (relation[0] if relation else 0)
        shape = nodes, nodes * (len(graph.relations) if relation else 1)
        self.edges = csr_array((np.random.default_rng(0).random(len(src), np.float32) + 1, (src, items)), shape)
        self.passed_on = best_of_rows(self.edges, PASSED_ON).sign()
        self.alike = graph.content.alike
        self.is_plain = not relation

    def scores(self, sources: np.ndarray) -> list[csr_array]:
        """Each has a row for each source. None of them reads the source's own edges."""
        alike = self.alike[sources]
        by_votes = [_shares(alike.power(power)) @ self.passed_on for power in (1, SHARPNESS)]
        found = [*by_votes, alike.power(SHARPNESS) @ self.passed_on]
        if self.is_plain:  # where the nodes that are alike may be targets themselves, and so may those like the targets
            found += [alike, _shares(alike) @ self.alike, best_of_rows(by_votes[1], LIKELIEST) @ self.alike]
        return found

    def of_linked(self, sources: np.ndarray) -> list[csr_array]:
        """For sources that have edges: the `scores`, and which nodes are like their own targets."""
        return [*self.scores(sources), _shares(self.passed_on[sources]) @ self.alike]


def _shares(matrix: csr_array) -> csr_array:
    return csr_array(matrix * (1 / matrix.sum(axis=1).clip(min=1e-20))[:, None])


def hints(scores: list[csr_array], count: int) -> np.ndarray:
    """A row of items for each source, padded with −1: those that are near the top by any score."""
    merit = csr_array(scores[0].shape, dtype=np.float32)
    for score in scores:
        best = best_of_rows(score, count)
        best.data = 1 / (2 + _places(best)).astype(np.float32)
        merit += best
    best = best_of_rows(merit, count)
    items = np.full((best.shape[0], count), -1, np.int64)
    items[np.repeat(np.arange(len(items)), np.diff(best.indptr)), _places(best)] = best.indices
    return items


def further(graph: Graph, sources: np.ndarray, listed: np.ndarray, scores: list[csr_array]) -> np.ndarray:
    """The hints, with −1 for those that are listed already or can be no new edge of the graph."""
    hinted = hints(scores, FURTHER)
    pairs = np.stack(np.broadcast_arrays(sources[:, None], hinted)).reshape(2, -1)
    is_open = (are_absent(graph, pairs) & graph.joined[tuple(graph.nodes.type_ids[pairs])]).reshape(hinted.shape)
    return np.where(is_open & (hinted[..., None] != listed[:, None]).all(axis=2), hinted, -1).astype(np.int32)


def _places(matrix: csr_array) -> np.ndarray:
    return np.arange(matrix.nnz) - np.repeat(matrix.indptr[:-1], np.diff(matrix.indptr))


def features(scores: list[csr_array], items: np.ndarray) -> np.ndarray:
    """At [feature, source, candidate]: each score, on a log scale and as a share of the source's best."""
    values = np.stack([looked_up(score, items) for score in scores])
    return np.vstack([np.log1p(30 * values), values / (values.max(axis=2, keepdims=True, initial=0) + 1e-6)])


def looked_up(matrix: csr_array, columns: np.ndarray) -> np.ndarray:
    """The entries in these columns of each row; 0 for a column of −1."""
    if not columns.size:
        return np.empty(columns.shape, np.float32)
    matrix.sum_duplicates()  # which sorts each row, for a binary search
    found = matrix[np.indices(columns.shape)[0].ravel(), columns.ravel().clip(min=0)]
    return found.reshape(columns.shape) * (columns >= 0)
