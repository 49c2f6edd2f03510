"""How well an embedding gives back its own graph, over all pairs, a block of rows at a time."""

import numpy as np

from gdbembed.engines.scorer import Scorer
from gdbembed.graph.graph import Graph
from gdbembed.runtime.jit import compiled, cores, parallel

DROPPED_BITS = 10  # thresholds are float32 values without their last bits: steps of one part in 8,192


def reconstruction(scorer: Scorer, graph: Graph) -> dict[str, float]:
    """The best F1 over one threshold; and MAP and mean rank, where each node ranks its targets against non-targets."""
    threads = scorer.engine.threads or cores()
    counts = np.zeros((threads, 2, 2 ** (31 - DROPPED_BITS)), np.int64)  # non-edges and edges at each threshold
    precision, ranks = np.zeros(graph.num_nodes), np.zeros(graph.num_nodes)
    for anchors, rows in scorer.rows(np.arange(graph.num_nodes)):

        def tally(thread: int, anchors: np.ndarray = anchors, rows: np.ndarray = rows) -> None:
            for node, row in zip(anchors[thread::threads], rows[thread::threads]):
                precision[node], ranks[node] = _tally(row, graph.neighbours(node), counts[thread])

        parallel(tally, range(threads), threads)
    wrong, right = counts.sum(axis=0).cumsum(axis=1)
    return {
        "f1": float((2 * right / (right + wrong + len(graph.indices))).max()),
        "map": float(precision[graph.out_degree > 0].mean()),
        "mean_rank": float(ranks.sum() / len(graph.indices)),
    }


@compiled
def _tally(row: np.ndarray, targets: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """Add one node's pairs to the counts. Return its average precision, and the sum of its targets' filtered ranks."""
    positive = np.sort(row[targets])
    bits = row.view(np.int32)
    worst = positive[-1] if len(targets) else -np.inf
    for target in targets:
        counts[1, max(bits[target], 0) >> DROPPED_BITS] += 1
        row[target] = np.nan
    ahead, level = np.zeros(len(targets) + 1), np.zeros(len(targets) + 1)
    for other in range(len(row)):
        if not np.isnan(row[other]):
            counts[0, max(bits[other], 0) >> DROPPED_BITS] += 1
            if row[other] <= worst:
                ahead[np.searchsorted(positive, row[other], side="right")] += 1
                level[np.searchsorted(positive, row[other], side="left")] += 1
    ahead, level = np.cumsum(ahead[:-1]), np.cumsum(level[:-1])
    found = np.searchsorted(positive, positive, side="right")
    return (found / (found + level)).sum() / max(len(targets), 1), (1 + (ahead + level) / 2).sum()
