"""Inner products of chosen rows, with no copy of those."""

import numpy as np

from gdbembed.runtime.jit import fetch_row, vectorised

AHEAD = 8  # pairs by which a row is fetched before it is needed


@vectorised
def row_products(sources: np.ndarray, targets: np.ndarray, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
    """For each pair, the product of its two rows at [0] and their cosine at [1]."""
    out = np.empty((2, len(src)), np.float32)
    for pair in range(len(src)):
        fetch_row(targets, dst[min(pair + AHEAD, len(dst) - 1)])
        a, b = sources[src[pair]], targets[dst[pair]]
        product = a_squared = b_squared = np.float32(0)
        for i in range(len(a)):
            product += a[i] * b[i]
            a_squared += a[i] * a[i]
            b_squared += b[i] * b[i]
        out[0, pair] = product
        out[1, pair] = product / (np.sqrt(a_squared * b_squared) + np.float32(1e-9))
    return out
