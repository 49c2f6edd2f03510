"""Predicting the edges that come next."""

import numpy as np
import pytest

import gdbembed
from gdbembed import Graph, InputError
from gdbembed.workflows import temporal
from tests.support.events import ITEMS, USERS, pairs_between, shopping, suggested, until

ROWS, TODAY = shopping(), 99
SMALL = {"model": "vector", "dim": 8, "epochs": 4, "reach": False, "threads": 1}


def new_pairs(embedding, days):
    known = set(embedding.graph.keys.to_pylist())
    came = pairs_between(TODAY, TODAY + days, *ROWS) - pairs_between(-1, TODAY, *ROWS)
    return {pair for pair in came if known.issuperset(pair)}


def hits(embedding, pairs):
    return len(pairs & suggested(embedding).keys()) / len(pairs)


def confidence_over_truth(embedding, came):
    surest = sorted(suggested(embedding).items(), key=lambda item: -item[1])[:200]
    return np.mean([chance for _, chance in surest]) / np.mean([pair in came for pair, _ in surest])


@pytest.fixture(scope="module")
def forecast():
    return gdbembed.train(until(TODAY, *ROWS), **SMALL)


def test_times_help_and_the_reported_figures_are_those_of_the_future(forecast):
    src, dst, day = ROWS
    came = new_pairs(forecast, forecast.metrics["horizon"])
    timeless = gdbembed.train(Graph.from_edges(src[day <= TODAY], dst[day <= TODAY]), **SMALL)
    assert hits(forecast, came) > 1.2 * hits(timeless, came)
    assert 0.67 < forecast.metrics["suggestions"]["hits_at_10"] / hits(forecast, came) < 1.5
    assert 0.67 < confidence_over_truth(forecast, came) < 1.5


def test_the_backtest_has_baselines_that_know_the_times(forecast):
    result = gdbembed.evaluate(forecast)
    found = {name: figures["hits_at_10"] for name, figures in result["baselines"].items()}
    assert found["recent_popularity"] > 2 * found["in_degree"] and found["decayed_ease"] > 0
    assert result["model"]["suggestions"]["hits_at_10"] > max(found.values())
    assert 0 < result["model"]["period"]["unknown_share"] < 0.5 and "of the last period" in result["verdict"]


def test_python_suggests_what_is_stored(forecast):
    stored = {dst: chance for (src, dst), chance in suggested(forecast).items() if src == 3}
    assert {row["node"]: row["confidence"] for row in forecast.suggest(3)} == pytest.approx(stored, rel=1e-4)


def test_a_shorter_horizon_has_confidences_of_its_own(forecast):
    soon = gdbembed.train(until(TODAY, *ROWS), horizon=3, **SMALL)
    assert suggested(soon).keys() == suggested(forecast).keys()
    assert 0.67 < sum(suggested(soon).values()) / len(new_pairs(soon, 3) & suggested(soon).keys()) < 1.5
    assert sum(suggested(soon).values()) < 0.6 * sum(suggested(forecast).values())


@pytest.mark.parametrize(
    "settings", [{"model": "auto", "epochs": None}, {"model": "auto", "family": "points", "dim": 2}]
)
def test_shuffling_the_last_period_changes_nothing_that_is_measured_on_it(monkeypatch, settings):
    tested, seen = temporal._tested, []

    def watched(job, timeline, test, state, lists):
        seen.append((state.model, state.engine.host_state().table.tolist(), lists.targets.tolist()))
        return tested(job, timeline, test, state, lists)

    monkeypatch.setattr(temporal, "_tested", watched)
    src, dst, day = (column[ROWS[2] <= 40] for column in ROWS)
    honest = gdbembed.train(until(40, src, dst, day), **SMALL | settings).metrics
    is_last = day > honest["period"]["after"]
    dst[is_last] = np.random.default_rng(0).integers(USERS, USERS + ITEMS, is_last.sum())  # new nodes among them
    shuffled = gdbembed.train(until(40, src, dst, day), **SMALL | settings).metrics
    assert seen[0] == seen[1]
    assert shuffled["suggestions"]["hits_at_10"] < 0.3 * honest["suggestions"]["hits_at_10"]


def test_repeats_suggest_existing_edges_too(forecast):
    again = gdbembed.train(until(TODAY, *ROWS), repeats=True, **SMALL)
    old, came = pairs_between(-1, TODAY, *ROWS), pairs_between(TODAY, TODAY + again.metrics["horizon"], *ROWS)
    assert not old & suggested(forecast).keys()
    assert hits(again, came) > 1.1 * hits(forecast, came) and hits(again, came & old) > 0.5
    assert 0.67 < confidence_over_truth(again, came) < 1.5
    assert again.metrics["suggestions"]["hits_at_10"] > again.record.baselines["most_often"]["hits_at_10"] > 0


@pytest.mark.parametrize("has_times", [True, False])
def test_a_negative_weight_is_no_edge_and_counts_against_its_pair(has_times):
    src, dst, day = (column[ROWS[2] <= 50] for column in ROWS)

    def lists(disliked):
        ends = np.hstack([[src, dst], np.array(disliked, int).reshape(-1, 2).T])
        weight = np.append(np.ones(len(src)), np.full(len(disliked), -3))
        time = np.append(day, np.full(len(disliked), 49)) if has_times else None
        embedding = gdbembed.train(Graph.from_edges(*ends, time=time, weight=weight), **SMALL)
        assert embedding.graph.num_edges == len(pairs_between(-1, 50, *ROWS))
        return suggested(embedding)

    before = lists([])
    surest = sorted(before, key=before.get)[-20:]
    after = lists(surest)
    assert all(after.get(pair, 0) < before[pair] / 5 for pair in surest)


def test_spilled_edges_give_the_same_result(forecast):
    spilled = gdbembed.train(until(TODAY, *ROWS).spilled(), **SMALL)
    assert suggested(spilled) == suggested(forecast) and spilled.metrics == forecast.metrics


def test_recent_edges_count_for_more_in_the_model_where_validation_says_so():
    embedding = gdbembed.train(until(TODAY, *ROWS), **SMALL | {"epochs": 12, "suggestions": 0})
    assert embedding.record.emphasis.half_life < 2 * embedding.metrics["horizon"]


def test_with_too_few_times_edges_are_held_out_at_random_and_repeats_are_refused(caplog):
    src, dst, day = (column[:1500] for column in ROWS)
    graph = Graph.from_edges(src, dst, time=np.zeros(len(day)))
    assert "period" not in gdbembed.train(graph, suggestions=0, **SMALL).metrics and "at random" in caplog.text
    with pytest.raises(InputError, match="too few new pairs"):
        gdbembed.train(graph, repeats=True, **SMALL)
    with pytest.raises(InputError, match="need edges with times"):
        gdbembed.train(Graph.from_edges(src, dst), horizon="1d", **SMALL)


@pytest.mark.parametrize("relations", [1, 2])
def test_heavy_edges_count_for_more_without_times_where_validation_says_so(relations):
    """Light edges are noise here, and the model hardly tells them from the heavy ones unless it is told."""
    src, dst, _ = ROWS
    is_noise = np.arange(len(src)) % 3 == 0
    dst = np.where(is_noise, np.random.default_rng(0).permutation(dst), dst)
    rel = src % 2 if relations > 1 else None
    graph = Graph.from_edges(src, dst, rel=rel, weight=np.where(is_noise, 0.01, 5))
    longer = SMALL | {"epochs": 12, "suggestions": 0}
    weighted, plain = (gdbembed.train(one, **longer) for one in (graph, Graph.from_edges(src, dst, rel=rel)))
    assert weighted.metrics["auc"] > plain.metrics["auc"] - 0.01
    assert relations > 1 or weighted.record.emphasis.power > 0
