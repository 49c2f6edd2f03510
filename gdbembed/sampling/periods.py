"""Dividing a graph whose edges have times into periods, each with the graph as it was when the period began."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gdbembed.graph import csr
from gdbembed.graph.edge_table import UNDATED
from gdbembed.graph.graph import Graph
from gdbembed.graph.strength import last_time
from gdbembed.graph.triples import RELATION, Relations, are_edges, from_triples
from gdbembed.runtime.errors import InputError
from gdbembed.runtime.random import GOLDEN
from gdbembed.runtime.spans import Span, in_words, seconds_in
from gdbembed.sampling import split, triple_split
from gdbembed.sampling.split import Split

SHARE = 0.1  # of the rows, in each period but the last, whose share is `holdout`
EARLIER_PERIODS = 4  # that the ranker can learn from. With one it finds up to 13% less, and with more no more
SAMPLED_ROWS = 1_000_000  # evenly spaced, whose times place the periods

Edges = np.ndarray  # `Pairs`, or `Triples` in a graph with several relations


@dataclass(frozen=True, eq=False)
class Period:
    """What happened after `past`, which is numbered on its own, so that not even the count of later nodes shows in it."""

    past: Graph
    happened: Edges  # between nodes of `past`; both ways if it is undirected
    with_unknown_end: int  # other edges that happened

    @staticmethod
    def of(
        graph: Graph, after: float, until: float, times: Callable[[np.ndarray], np.ndarray], predicted: Sequence[int]
    ) -> "Period":
        """`times` gives those of a block of the table's rows."""
        assert graph.table
        earlier = graph.with_rows(lambda rows: times(rows) <= after)
        names = ("src", "dst", "rel")[: 2 + graph.is_relational]
        blocks = (rows[(times(rows) > after) & (times(rows) <= until)] for rows in graph.table.edge_blocks())
        edges = np.hstack([[rows[name] for name in names] for rows in blocks], dtype=np.int64)
        edges = edges[:, np.diff(edges, prepend=-1).any(axis=0)]  # an edge's rows are together
        is_known = earlier.has_edges[edges[:RELATION]].all(axis=0)
        if graph.is_relational:
            is_wanted = np.isin(edges[RELATION], predicted)
            edges, is_known = edges[:, is_wanted], (is_known & Relations(earlier).are_possible(edges))[is_wanted]
        edges[:RELATION] = (np.cumsum(earlier.has_edges) - 1)[edges[:RELATION]]
        return Period(earlier.compact(), edges[:, is_known], int((~is_known).sum()))

    @cached_property
    def new(self) -> Edges:
        return self.happened[:, ~are_edges(self.past, self.happened)]

    def answers(self, repeats: bool) -> Edges:
        """The edges that suggestions are meant to find."""
        return self.happened if repeats else self.new

    @property
    def unknown_share(self) -> float:
        """Of the new edges, those with an end that had no edge before, which nothing can predict."""
        return self.with_unknown_end / max(self.with_unknown_end + self.new.shape[1], 1)

    @cached_property
    def held_out(self) -> Edges:
        return self.sample_of(self.new)

    def sample_of(self, edges: Edges) -> Edges:
        """Each edge once, and thinned evenly if they are too many."""
        if not self.past.directed:  # half of them in either direction
            is_turned = (edges[0] + edges[1]) % 2 == 1
            edges = edges[:, (edges[0] <= edges[1]) != is_turned]
        most = (triple_split if self.past.is_relational else split).MOST_HELD_OUT
        return edges[:, :: 1 + 2 * edges.shape[1] // (most + 1)]

    @property
    def is_measurable(self) -> bool:
        if self.past.is_relational:
            return bool(self.held_out.shape[1] >= split.FEWEST_HELD_OUT)
        return split.is_measurable(self.past, self.held_out)

    def as_validation(self) -> Split:
        return Split(self._with_new(), self.past, self.held_out, self.held_out[:, :0], is_period=True)

    def as_test(self) -> Split:
        return Split(self._with_new(), self.past, self.held_out[:, :0], self.held_out, is_period=True)

    def _with_new(self) -> Graph:
        past = self.past
        if past.is_relational:
            edges = np.hstack([Relations(past).triples, self.new])
            return from_triples(past.nodes, edges, past.relations, past.directed)
        return past.plus(*self.new)


@dataclass(frozen=True)
class Timeline:
    """A period runs from just after one cut up to the next, so rows of the same time are never parted."""

    cuts: tuple[float, ...]  # latest first, from the time of the last edge
    horizon: float  # how far ahead a confidence looks
    predicted: Sequence[int] = ()  # of several relations
    undated: Sequence[int] = ()  # those of them that have no time. Each of the last two periods takes a random share

    @staticmethod
    def of(
        graph: Graph, last_share: float, horizon: Span | None = None, predicted: Sequence[int] = ()
    ) -> "Timeline | None":
        """None if the graph has no times, or if its last two periods have too few new edges to measure anything."""
        if not (graph.table and graph.has_times):
            return None
        stride = 1 + graph.table.size // SAMPLED_ROWS
        times, dated = [], set()
        for rows in graph.table.edge_blocks():
            rows = rows[rows["time"] > UNDATED]
            if graph.is_relational:
                dated.update(np.unique(rows["rel"]).tolist())
                rows = rows[np.isin(rows["rel"], predicted)]
            times.append(rows["time"][::stride].copy())
        cuts = _cuts(np.concatenate(times), last_time(graph), last_share)
        if len(cuts) < 3:
            return None
        undated = sorted(set(predicted) - dated) if graph.is_relational else []
        timeline = Timeline(tuple(cuts), cuts[0] - cuts[1], predicted, undated)
        if not timeline.can_measure(graph):
            return None
        return replace(timeline, horizon=_checked(horizon, cuts, graph.table.has_dates)) if horizon else timeline

    @property
    def unit(self) -> float:
        """The length of the last period, by which ages are measured."""
        return self.cuts[0] - self.cuts[1]

    @property
    def periods(self) -> int:
        return len(self.cuts) - 1

    def period(self, graph: Graph, back: int) -> Period:
        """0 is the last, which is the test; 1 is for validation."""
        return Period.of(graph, self.cuts[back + 1], self.cuts[back], self._times, self.predicted)

    def can_measure(self, graph: Graph) -> bool:
        return all(self.period(graph, back).is_measurable for back in (0, 1))

    def horizons(self, graph: Graph, most: int) -> Iterator[Period]:
        """The last, and those before it within the last period. Too short a horizon is refused."""
        for back in range(np.clip(int(self.unit / self.horizon), 1, most)):
            until = self.cuts[0] - back * self.horizon
            period = Period.of(graph, until - self.horizon, until, self._times, self.predicted)
            found = period.new.shape[1]
            if not back and found < split.FEWEST_HELD_OUT:
                raise InputError(
                    f"Confidences are checked on the last horizon, which has {found} new edges between known nodes and "
                    f"needs {split.FEWEST_HELD_OUT}. Give a longer --horizon."
                )
            if period.held_out.size or not graph.is_relational:  # with relations, each question comes from an edge
                yield period

    def _times(self, rows: np.ndarray) -> np.ndarray:
        if not self.undated:
            return rows["time"]
        either_way = csr.pack(np.minimum(rows["src"], rows["dst"]), np.maximum(rows["src"], rows["dst"]))
        lot = (either_way.astype(np.uint64) * GOLDEN) / 2.0**64
        drawn = np.select([lot < SHARE, lot < 2 * SHARE], self.cuts[:2], UNDATED)
        return np.where(np.isin(rows["rel"], self.undated), drawn, rows["time"])


def _cuts(times: np.ndarray, last: float, last_share: float) -> list[float]:
    cuts = [last]
    for back in range(1 + EARLIER_PERIODS):
        earlier = times[times < cuts[-1]]
        if not len(earlier):
            break
        wanted = np.quantile(times, 1 - last_share - back * SHARE, method="lower")
        cuts.append(float(min(wanted, earlier.max())))
    return cuts


def _checked(horizon: Span, cuts: Sequence[float], has_dates: bool) -> float:
    """In the units of the times. Numbers are taken for seconds, unless they are as large as today in a finer unit."""
    if has_dates and not isinstance(horizon, str):
        raise InputError(f"The times are dates, so the horizon needs a unit, such as {horizon:g}d.")
    in_a_second = 1 if has_dates else next((fine for fine in (1e9, 1e6, 1e3) if cuts[0] > 1e8 * fine), 1)
    length = seconds_in(horizon) * in_a_second if isinstance(horizon, str) else horizon
    if length > (most := cuts[0] - cuts[-1]):
        raise InputError(
            f"The horizon can be {in_words(most) if has_dates else f'{most:g}'} at most: the span of the latest rows, "
            "on which confidences are checked. Give a shorter one."
        )
    return length
