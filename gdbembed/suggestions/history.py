"""What the times and weights of a graph's edges say about its nodes and pairs, as features for the ranker.

Walks and linear models see only which pairs are edges. Beside these features, weighing their edges gained nothing.
"""

from typing import Any, NamedTuple

import numpy as np

from gdbembed.graph.edge_table import EdgeTable
from gdbembed.graph.graph import Graph
from gdbembed.graph.strength import last_time
from gdbembed.runtime.jit import compiled

# In periods. The ranker learns from earlier periods how much each of them matters.
HALF_LIVES = np.array([1 / 8, 1 / 2, 2, 8], np.float32)
RATES = len(HALF_LIVES)
# For each node, as a source and as a target: its new pairs, and all its pairs by how often they happened, each decayed at
# every rate; the age of its latest and of its first edge; the mean log weight of its edges, and how many rows are against it.
GAINED, ACTIVE = 0, RATES
LATEST, FIRST, WEIGHT, AGAINST, OF_AN_END = range(2 * RATES, 2 * RATES + 5)
# For a pair: how often it happened, decayed at every rate; how recent it is; its log weights; and whether they are against it.
RECENCY, PAIR_WEIGHT, IS_AGAINST, OF_A_PAIR = range(RATES, RATES + 4)
LAST_ROWS = 64  # of a pair, which bounds its cost
FAINT = 0.03  # added before a logarithm: an edge five half-lives old
NEVER = 100.0  # the age of an edge that a node has not had
NOTHING = np.empty(0, np.float32)


class Outlook(NamedTuple):
    """How the edges that come next are asked for."""

    unit: float  # of ages: the length of a period
    repeats: bool

    @staticmethod
    def stored_in(suggester: dict[str, Any]) -> "Outlook | None":
        return Outlook(*suggester["outlook"]) if suggester.get("outlook") else None


class History:
    def __init__(self, table: EdgeTable, outlook: Outlook | None, now: float) -> None:
        """Ages are counted from `now`. With no outlook, every edge is that recent."""
        self.repeats = bool(outlook and outlook.repeats)
        time = table.column("time") if outlook else np.broadcast_to(np.float64(now), table.size)
        columns = table.column("dst"), time, table.column("weight"), table.column("count")
        self._rows = table.starts, *columns, now, float(outlook.unit if outlook else 1)
        sums = _of_nodes(*self._rows)
        sums[..., AGAINST] = np.log1p(sums[..., AGAINST])
        sums[..., :WEIGHT] += FAINT
        np.log(sums[..., :WEIGHT], out=sums[..., :WEIGHT])
        self.of_nodes = sums  # at [node, end, feature]

    @staticmethod
    def of(graph: Graph, outlook: Outlook | None) -> "History | None":
        if not (graph.table and graph.has_strengths):
            return None
        return History(graph.table, outlook, last_time(graph) if outlook else 0.0)

    def trend(self, end: int, nodes: slice = slice(None)) -> np.ndarray:
        """Recent popularity: the pairs that each has gained at that end, at two middling rates."""
        gained = (np.exp(self.of_nodes[nodes, end, GAINED + 1 : GAINED + 3]) - FAINT).clip(min=0)
        return gained @ np.array([1, 1 / 4], np.float32)

    def of_pairs(self, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        """At [feature, pair]."""
        return _of_pairs(*self._rows, *np.array([src, dst], np.int64))

    def features(self, src: np.ndarray, dst: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At [feature, pair]; and whether each pair's own weights are against it."""
        own, reverse = self.of_pairs(src, dst), self.of_pairs(dst, src)
        of_ends = (self.of_nodes[end].reshape(len(end), 2 * OF_AN_END).T for end in (src, dst))
        return np.vstack([*of_ends, *map(compressed, [reverse, own][: 1 + self.repeats])]), own[IS_AGAINST] > 0

    def activity(self, nodes: np.ndarray, end: int = 0) -> np.ndarray:
        """For each, what tells how many edges it will gain at that end."""
        return self.of_nodes[nodes, end][:, [*range(GAINED, GAINED + RATES), LATEST]]


def compressed(of_pairs: np.ndarray) -> np.ndarray:
    return np.arcsinh(10 * of_pairs)


@compiled
def _of_nodes(
    starts: np.ndarray, dst: np.ndarray, time: np.ndarray, weight: np.ndarray, count: np.ndarray, now: float, unit: float,
) -> np.ndarray:  # fmt: skip
    """The sums at [node, end, feature]. A pair's rows are together."""
    nodes, src = len(starts) - 1, 0
    sums = np.zeros((nodes, 2, OF_AN_END), np.float32)
    sums[:, :, LATEST] = NEVER
    pairs = np.ones((nodes, 2), np.float32)
    often = np.zeros(RATES, np.float32)
    oldest, newest, total, rows = -1.0, NEVER, 0.0, 0
    for row in range(len(dst)):
        while starts[src + 1] <= row:
            src += 1
        if weight[row] > 0:
            age = (now - time[row]) / unit
            oldest, newest, total, rows = max(oldest, age), min(newest, age), total + np.log1p(weight[row]), rows + 1
            for rate in range(RATES):
                often[rate] += count[row] * np.exp2(-age / HALF_LIVES[rate])
        elif weight[row] < 0:
            sums[src, 0, AGAINST] += 1
            sums[dst[row], 1, AGAINST] += 1
        if rows and (row + 1 == starts[src + 1] or dst[row + 1] != dst[row]):
            for own in (sums[src, 0], sums[dst[row], 1]):
                for rate in range(RATES):
                    own[GAINED + rate] += np.exp2(-oldest / HALF_LIVES[rate])
                    own[ACTIVE + rate] += np.log2(1 + often[rate])
                own[LATEST], own[FIRST] = min(own[LATEST], newest), max(own[FIRST], min(oldest, NEVER))
                own[WEIGHT] += total / rows
            pairs[src, 0] += 1
            pairs[dst[row], 1] += 1
            often[:] = 0
            oldest, newest, total, rows = -1.0, NEVER, 0.0, 0
    sums[:, :, WEIGHT] /= pairs
    return sums


@compiled
def _of_pairs(
    starts: np.ndarray, targets: np.ndarray, time: np.ndarray, weight: np.ndarray, count: np.ndarray, now: float,
    unit: float, src: np.ndarray, dst: np.ndarray,
) -> np.ndarray:  # fmt: skip
    found = np.zeros((OF_A_PAIR, len(src)), np.float32)
    for pair in range(len(src)):
        first = starts[src[pair]]
        end = first + np.searchsorted(targets[first : starts[src[pair] + 1]], dst[pair], side="right")
        balance = 0.0
        for row in range(end - 1, max(first, end - LAST_ROWS) - 1, -1):
            if targets[row] != dst[pair]:
                break
            balance += weight[row]
            found[PAIR_WEIGHT, pair] += np.sign(weight[row]) * np.log1p(abs(weight[row]))
            if weight[row] > 0:
                age = (now - time[row]) / unit
                found[RECENCY, pair] = max(found[RECENCY, pair], 1 / (age + 0.1))
                for rate in range(RATES):
                    found[rate, pair] += count[row] * np.exp2(-age / HALF_LIVES[rate])
        found[IS_AGAINST, pair] = balance < 0
    return found
