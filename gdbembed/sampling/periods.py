"""Dividing a graph whose edges have times into periods, each with the graph as it was when the period began."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gdbembed.graph import csr
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import Pairs, are_absent, no_pairs
from gdbembed.graph.strength import last_time
from gdbembed.runtime.errors import InputError
from gdbembed.sampling.split import MOST_HELD_OUT, Split, is_measurable

SHARE = 0.1  # of the rows, in each period but the last, whose share is `holdout`
EARLIER_PERIODS = 4  # that the ranker can learn from. With one it finds up to 13% less, and with more no more
SAMPLED_ROWS = 1_000_000  # evenly spaced, whose times place the periods


@dataclass(frozen=True, eq=False)
class Period:
    """What happened after `past`, which is numbered on its own, so that not even the count of later nodes shows in it."""

    past: Graph
    happened: Pairs  # between nodes of `past`; both ways if it is undirected
    with_unknown_end: int  # other pairs that happened

    @staticmethod
    def of(graph: Graph, after: float, until: float) -> "Period":
        assert graph.table
        earlier = graph.with_rows(lambda rows: rows["time"] <= after)
        blocks = (rows[(rows["time"] > after) & (rows["time"] <= until)] for rows in graph.table.edge_blocks())
        packed = np.unique(np.concatenate([csr.pack(rows["src"], rows["dst"]) for rows in blocks]))
        pairs = np.stack(np.divmod(packed, 2**32))
        is_known = earlier.has_edges[pairs].all(axis=0)
        numbers = np.cumsum(earlier.has_edges) - 1
        return Period(earlier.compact(), numbers[pairs[:, is_known]], int((~is_known).sum()))

    @cached_property
    def new(self) -> Pairs:
        return self.happened[:, are_absent(self.past, self.happened)]

    @property
    def unknown_share(self) -> float:
        """Of the new pairs, those with an end that had no edge before, which nothing can predict."""
        return self.with_unknown_end / max(self.with_unknown_end + self.new.shape[1], 1)

    @cached_property
    def held_out(self) -> Pairs:
        return self.sample_of(self.new)

    def sample_of(self, pairs: Pairs) -> Pairs:
        """Each pair once, and thinned evenly if they are too many."""
        if not self.past.directed:  # half of them in either direction
            pairs = pairs[:, (pairs[0] < pairs[1]) != (pairs.sum(axis=0) % 2 == 1)]
        return pairs[:, :: 1 + 2 * pairs.shape[1] // (MOST_HELD_OUT + 1)]

    @property
    def is_measurable(self) -> bool:
        return is_measurable(self.past, self.held_out)

    def as_validation(self) -> Split:
        return Split(self.past.plus(*self.new), self.past, self.held_out, no_pairs())

    def as_test(self) -> Split:
        return Split(self.past.plus(*self.new), self.past, no_pairs(), self.held_out)


@dataclass(frozen=True)
class Timeline:
    """A period runs from just after one cut up to the next, so rows of the same time are never parted."""

    cuts: tuple[float, ...]  # latest first, from the time of the last edge
    horizon: float  # how far ahead a confidence looks

    @staticmethod
    def of(graph: Graph, last_share: float, horizon: float | None = None) -> "Timeline | None":
        """None if the graph has no times, or if its last two periods have too few new pairs to measure anything."""
        if not (graph.table and graph.has_times):
            return None
        stride = 1 + len(graph.table.rows) // SAMPLED_ROWS
        times = np.concatenate([rows["time"][::stride] for rows in graph.table.edge_blocks()])
        cuts = [last_time(graph)]
        for back in range(1 + EARLIER_PERIODS):
            earlier = times[times < cuts[-1]]
            if not len(earlier):
                break
            wanted = np.quantile(times, 1 - last_share - back * SHARE, method="lower")
            cuts.append(float(min(wanted, earlier.max())))
        if len(cuts) < 3:
            return None
        timeline = Timeline(tuple(cuts), horizon or cuts[0] - cuts[1])
        if not timeline.can_measure(graph):
            return None
        if timeline.horizon > (most := cuts[0] - cuts[-1]):
            raise InputError(
                f"The horizon is {timeline.horizon / most:.2f} times the span of the latest rows, on which confidences "
                "are checked. Give a shorter one."
            )
        return timeline

    @property
    def unit(self) -> float:
        """The length of the last period, by which ages are measured."""
        return self.cuts[0] - self.cuts[1]

    @property
    def periods(self) -> int:
        return len(self.cuts) - 1

    def period(self, graph: Graph, back: int) -> Period:
        """0 is the last, which is the test; 1 is for validation."""
        return Period.of(graph, self.cuts[back + 1], self.cuts[back])

    def can_measure(self, graph: Graph) -> bool:
        return all(self.period(graph, back).is_measurable for back in (0, 1))

    def last_horizon(self, graph: Graph) -> Period:
        return Period.of(graph, self.cuts[0] - self.horizon, self.cuts[0])
