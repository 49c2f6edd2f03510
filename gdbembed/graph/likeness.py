"""The nodes whose text and features are most alike, at a bounded cost for each.

Nodes that share a rare term are candidates, and their cosine decides. The terms of a dense vector are its nearest clusters.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack, vstack
from sklearn.cluster import MiniBatchKMeans
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.preprocessing import normalize

from gdbembed.runtime import spill
from gdbembed.runtime.blas import in_blocks, one_blas_thread
from gdbembed.runtime.jit import parallel
from gdbembed.runtime.largest import best_of_rows
from gdbembed.runtime.products import row_products

WITH_EDGES, WITHOUT = 24, 8  # neighbours of each kind. Only the first have edges to pass on
CANDIDATES = 2  # times as many are compared exactly
HOLDERS = 400  # of a term, at most: those in which it weighs most
TERMS = 32  # of a node, at most, by which its candidates are found
CLUSTER, MOST_CLUSTERS, CLUSTERS_A_NODE = 20, 4096, 4  # nodes in each, their number, and how many a node belongs to
SPARSE = 0.1  # features of which a lower share is not zero are taken for counts of words
WORDS = r"[\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]+|\d+"  # Chinese and Japanese have no spaces, so each sign is a word
NAME, PIECE = 5, 4  # a column with up to so many words a node has names, whose runs of so many letters are terms too
BLOCK = 512  # nodes at a time


def nearest(
    texts: Sequence[Sequence[str]], features: Sequence[np.ndarray], has_edges: np.ndarray
) -> tuple[csr_array, list[csr_array]]:
    """Each node's cosines with those that are most like it, and its terms of each kind.

    Each column of text or features has the same say, and one of names has that twice: by words and by letters.
    """
    is_sparse = [np.count_nonzero(matrix) < SPARSE * matrix.shape[1] * matrix.any(axis=1).sum() for matrix in features]
    sparse = [weighed(column, token_pattern=WORDS) for column in texts]
    names = [column for column, words in zip(texts, sparse) if words.nnz <= NAME * sum(map(bool, column))]
    pieces = [weighed(column, analyzer="char_wb", ngram_range=(PIECE, PIECE)) for column in names]
    sparse += [TfidfTransformer().fit_transform(csr_array(one)) for one, is_so in zip(features, is_sparse) if is_so]
    dense = [_centred(matrix) for matrix, is_so in zip(features, is_sparse) if not is_so and matrix.size]
    count = len(has_edges)
    words = csr_array(hstack([csr_array((count, 1)), *sparse, *pieces]), dtype=np.float32)
    numbers = np.hstack([np.zeros((count, 0), np.float32), *dense])
    scale = (words.power(2).sum(axis=1) + (numbers**2).sum(axis=1)).clip(min=1e-20) ** -0.5
    clusters = list(map(_clusters, dense))
    terms = csr_array(hstack([words, *clusters]), dtype=np.float32)
    holders = [best_of_rows((terms * is_so[:, None]).T.tocsr(), HOLDERS) for is_so in (has_edges, ~has_edges)]
    terms = best_of_rows(terms, TERMS)

    def of_block(span: slice) -> csr_array:
        found = csr_array((span.stop - span.start, count), dtype=np.float32)
        for some, kept in zip(holders, (WITH_EDGES, WITHOUT)):
            shared = best_of_rows(terms[span] @ some, CANDIDATES * kept * (1 + 2 * bool(dense)))
            own, other = span.start + np.repeat(np.arange(found.shape[0]), np.diff(shared.indptr)), shared.indices
            products = (words[own] * words[other]).sum(axis=1) + row_products(numbers, numbers, own, other)[0]
            shared.data = (products * scale[own] * scale[other] * (own != other)).astype(np.float32)
            found += best_of_rows(shared, kept)
        return found

    with one_blas_thread():
        alike = vstack(parallel(of_block, spill.spans(count, BLOCK)), format="csr")
    return (alike, [best_of_rows(csr_array(kind), TERMS) for kind in (*sparse, *pieces, *clusters)])


def weighed(column: Sequence[str], **options: Any) -> csr_array:
    """TF-IDF, with the options of scikit-learn's vectoriser."""
    with suppress(ValueError):  # it has no word
        return csr_array(TfidfVectorizer(sublinear_tf=True, dtype=np.float32, **options).fit_transform(column))
    return csr_array((len(column), 1))


def _centred(matrix: np.ndarray) -> np.ndarray:
    """Rows of length 1, less what they all have in common."""
    is_given = matrix.any(axis=1)
    return np.asarray(normalize((matrix - matrix[is_given].mean(axis=0)) * is_given[:, None]))


def _clusters(rows: np.ndarray) -> csr_array:
    count = int(np.clip(len(rows) // CLUSTER, 1, MOST_CLUSTERS))
    centres = MiniBatchKMeans(count, init="random", max_iter=3, random_state=0).fit(rows).cluster_centers_
    directions, kept = normalize(centres), min(CLUSTERS_A_NODE, count)

    def nearest_of(block: np.ndarray) -> tuple[np.ndarray, ...]:
        closeness = block @ directions.T + 1
        best = np.argpartition(-closeness, kept - 1, axis=1)[:, :kept]
        return best.copy(), np.take_along_axis(closeness, best, axis=1) * block.any(axis=1)[:, None]

    clusters, weights = in_blocks(nearest_of, rows, BLOCK, None)
    found = csr_array((weights.ravel(), clusters.ravel(), kept * np.arange(len(rows) + 1)), (len(rows), count))
    found.eliminate_zeros()
    return csr_array(normalize(found))
