"""Random numbers for compiled code. Each comes from a seed and a counter alone, so threads share no state."""

import numpy as np

from gdbembed.runtime.jit import compiled

GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it spreads neighbouring integers evenly


@compiled
def scramble(seed: int, counter: int) -> int:
    """63 random bits from two integers, by SplitMix64."""
    z = np.uint64(seed) + np.uint64(counter + 1) * GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@compiled
def below(seed: int, counter: int, limit: int) -> int:
    """A random integer from 0 to `limit` − 1, for a limit under 2^31."""
    return ((scramble(seed, counter) >> 31) * limit) >> 32


@compiled
def shuffle(items: np.ndarray, seed: int) -> None:
    for i in range(len(items) - 1, 0, -1):
        j = below(seed, i, i + 1)
        items[i], items[j] = items[j], items[i]
