"""Predicting the edges that come next, of several relations."""

import numpy as np
import pytest

import gdbembed
from gdbembed import Graph
from gdbembed.workflows import relational_temporal
from tests.support.events import ITEMS, TASTES, USERS, visits

ROWS, TODAY = visits(), 99
SMALL = {"model": "vector", "dim": 8, "epochs": 4, "negatives": 32, "reach": False, "threads": 1}


def graph_until(day, rows=ROWS, without=(), **options):
    is_past = ~(rows["time"] > day)
    return Graph.from_edges(**{name: rows[name][is_past] for name in rows if name not in without}, **options)


def bought(after, last):
    is_then = (ROWS["time"] > after) & (ROWS["time"] <= last) & (ROWS["rel"] == "BOUGHT")
    return set(zip(ROWS["src"][is_then].tolist(), ROWS["dst"][is_then].tolist()))


def to_buy(embedding):
    keys, label = embedding.graph.keys.to_pylist(), 2 * embedding.graph.relations.index("BOUGHT")
    lists = (embedding.columns[name].to_pylist() for name in ("suggested", "confidence", "suggested_label"))
    entries = ((src, entry) for src, *own in zip(keys, *lists) for entry in zip(*own))
    return {(src, keys[dst]): chance for src, (dst, chance, own) in entries if own == label}


@pytest.fixture(scope="module")
def forecast():
    return gdbembed.train(graph_until(TODAY), **SMALL)


def test_times_help_and_confidences_are_those_of_the_future(forecast):
    came = bought(TODAY, TODAY + forecast.metrics["horizon"]) - bought(-9, TODAY)
    timeless = gdbembed.train(graph_until(TODAY, without=["time"]), **SMALL)
    listed = to_buy(forecast)
    assert len(came & listed.keys()) > 1.2 * len(came & to_buy(timeless).keys())
    surest = sorted(listed, key=listed.get)[-300:]
    assert 0.67 < sum(map(listed.get, surest)) / len(came.intersection(surest)) < 1.5
    found = {name: figures["hits_at_10"] for name, figures in forecast.record.baselines.items()}
    assert forecast.metrics["suggestions"]["hits_at_10"] > max(found.values())
    assert min(found["recent_popularity"], found["decayed_ease"]) > found["in_degree"]


def test_spilled_edges_give_the_same_result():
    graph = graph_until(20)
    held, spilled = (gdbembed.train(one, **SMALL | {"epochs": 2}) for one in (graph, graph.spilled()))
    assert to_buy(spilled) == to_buy(held) and spilled.metrics == held.metrics and "period" in held.metrics


def test_what_was_just_viewed_is_bought_next(forecast):
    is_recent = (ROWS["rel"] == "VIEWED") & (ROWS["time"] > TODAY - 2) & (ROWS["time"] <= TODAY)
    viewed = set(zip(ROWS["src"][is_recent].tolist(), ROWS["dst"][is_recent].tolist())) - bought(-9, TODAY)
    listed = to_buy(forecast)
    assert np.mean([listed.get(pair, 0) for pair in viewed]) > 0.6


def test_a_relation_with_no_times_is_measured_on_edges_held_out_at_random(forecast):
    assert forecast.metrics["suggestions"]["relations"]["IS_A"]["held_out_edges"] > ITEMS / 20
    assert forecast.metrics["suggestions"]["relations"]["IS_A"]["hits_at_10"] > 0.5


def test_repeats_a_horizon_weights_and_a_late_relation_work_together():
    late, disliked = (0, 1, "KNOWS", 50), (0, USERS + 45 * TASTES, "BOUGHT", 49)
    rows = {name: np.append(column, more) for (name, column), *more in zip(ROWS.items(), late, disliked)}
    rows["weight"] = np.append(np.ones(len(rows["src"]) - 1), -50)
    again = gdbembed.train(graph_until(50, rows), repeats=True, horizon=3, predict=["BOUGHT", "KNOWS"], **SMALL)
    listed, came = to_buy(again), bought(50, 53)
    assert len(came & bought(-9, 50) & listed.keys()) > 0.5 * len(came & bought(-9, 50))
    assert 0.67 < sum(listed.values()) / len(came & listed.keys()) < 1.5 and disliked[:2] not in listed
    assert again.metrics["suggestions"]["hits_at_10"] > again.record.baselines["often_of_late"]["hits_at_10"] > 0


def test_shuffling_the_last_period_changes_nothing_that_is_measured_on_it(monkeypatch):
    of_lists, seen = relational_temporal._of_lists, []

    def watched(job, fold, suggester, lists):
        found = fold.evidence.of_one(3, 0, 10).candidates
        seen.append((fold.evidence.scorer.engine.host_state().table.tolist(), suggester.ranker.scores(found).tolist()))
        return of_lists(job, fold, suggester, lists)

    monkeypatch.setattr(relational_temporal, "_of_lists", watched)
    honest = gdbembed.train(graph_until(30, directed=False), predict="BOUGHT", **SMALL).metrics
    is_last = ROWS["time"] > honest["period"]["after"]
    dst = np.where(is_last, np.random.default_rng(0).integers(USERS, USERS + ITEMS, len(is_last)), ROWS["dst"])
    shuffled = gdbembed.train(graph_until(30, ROWS | {"dst": dst}, directed=False), predict="BOUGHT", **SMALL).metrics
    assert seen[0] == seen[1]
    assert shuffled["suggestions"]["hits_at_10"] < 0.3 * honest["suggestions"]["hits_at_10"]
