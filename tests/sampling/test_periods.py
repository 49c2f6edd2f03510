from datetime import timedelta

import numpy as np
import pytest

from gdbembed import Graph, InputError
from gdbembed.graph.strength import strengths
from gdbembed.runtime import spill
from gdbembed.sampling.periods import Timeline
from gdbembed.settings import Settings
from tests.support.events import DAYS, pairs_between, shopping, until

ROWS = shopping()


def keyed(graph, pairs):
    return set(map(tuple, graph.keys.to_numpy()[pairs].T.tolist()))


@pytest.mark.parametrize("back", [0, 1, 4])
def test_a_period_has_the_graph_as_it_was_and_the_pairs_that_came_next(back):
    graph = until(DAYS, *ROWS)
    timeline = Timeline.of(graph, 0.1)
    period, (last, after) = timeline.period(graph, back), timeline.cuts[back : back + 2]
    assert period.past.fingerprint == until(after, *ROWS).fingerprint and period.past.has_edges.all()
    assert np.mean((ROWS[2] > after) & (ROWS[2] <= last)) == pytest.approx(0.1, abs=0.001)
    known, came = set(period.past.keys.to_pylist()), pairs_between(after, last, *ROWS)
    new = came - pairs_between(-1, after, *ROWS)
    assert keyed(period.past, period.happened) == {pair for pair in came if known.issuperset(pair)}
    assert keyed(period.past, period.new) == {pair for pair in new if known.issuperset(pair)}
    assert period.unknown_share == pytest.approx(np.mean([not known.issuperset(pair) for pair in new]))


def test_an_undirected_pair_is_held_out_once():
    graph = until(DAYS, *ROWS, directed=False)
    period = Timeline.of(graph, 0.1).period(graph, 0)
    assert 2 * len({frozenset(pair) for pair in period.held_out.T.tolist()}) == 2 * period.held_out.shape[1]
    assert 2 * period.held_out.shape[1] == period.new.shape[1]


def test_rows_of_one_time_stay_together_and_too_few_times_give_no_periods():
    src, dst, day = ROWS
    assert Timeline.of(until(DAYS, src, dst, day // 28), 0.1).cuts == (3, 2, 1, 0)
    assert Timeline.of(until(DAYS, src, dst, day // 60), 0.1) is None
    assert Timeline.of(Graph.from_edges(src, dst), 0.1) is None


def test_a_horizon_is_a_span_that_the_rows_can_check():
    def horizon(span, time):
        graph = Graph.from_edges(*ROWS[:2], time=time)
        return Timeline.of(graph, 0.1, Settings(horizon=span).horizon).horizon

    seconds = (ROWS[2] * 86_400).astype(int) + 1_600_000_000
    dates = seconds.astype("datetime64[s]")
    assert [horizon(span, dates) for span in ("30d", " 1.5 H", timedelta(minutes=2))] == [2_592_000, 5400, 120]
    assert [horizon("7", ROWS[2]), horizon("1h", seconds), horizon("1h", 1000 * seconds)] == [7, 3600, 3_600_000]
    with pytest.raises(InputError, match="needs a unit, such as 30d"):
        horizon(30, dates)
    with pytest.raises(InputError, match="such as 30d, not '3m'"):
        Settings(horizon="3m")
    with pytest.raises(InputError, match="Give a shorter one"):
        Timeline.of(until(DAYS, *ROWS), 0.1, horizon=DAYS)


@pytest.mark.parametrize("block", [2, 1000])
def test_a_strength_adds_up_the_rows_of_a_pair(monkeypatch, block):
    rows = [(1, 2, 0, 4), (1, 2, 10, 9), (1, 2, 10, 9), (1, 3, 0, 1), (1, 3, 10, -5), (1, 4, 99, -1), (2, 3, 10, 16)]
    src, dst, time, weight = zip(*rows)
    graph = Graph.from_edges(src, dst, time=time, weight=weight)
    spans = spill.spans
    monkeypatch.setattr(spill, "spans", lambda count: spans(count, block))
    assert strengths(graph).tolist() == [3, 1, 1]
    assert strengths(graph, half_life=10, power=0.5).tolist() == [1 + 3 + 3, 0.5, 4]


def test_opposite_weights_do_not_cancel():
    graph = Graph.from_edges([1, 2, 2], [2, 1, 3], time=[0, 0, 0], weight=[5, -5, 7]).undirected()
    assert strengths(graph, power=1).tolist() == [5, 5, 7, 7]


def test_rows_with_no_time_are_in_every_past():
    src, dst, day = ROWS
    graph = Graph.from_edges(src, dst, time=np.where(np.arange(len(day)) % 10, day, np.nan))
    timeline = Timeline.of(graph, 0.1)
    past = timeline.period(graph, timeline.periods - 1).past
    assert set(zip(src[::10], dst[::10])) <= keyed(past, np.stack([past.sources, past.indices]))
