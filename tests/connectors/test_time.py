"""Forecasts in every database: storing them, asking for them, and refreshing them night after night."""

from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np
import pytest
from gdbembed_duckdb import long_lists

import gdbembed
from tests.support.databases import client, embed, flags
from tests.support.events import pairs_between, shopping, suggested, visits

SRC, DST, DAY = ROWS = shopping()
SMALL = {"model": "vector", "dim": 8, "epochs": 4, "reach": False}
pytestmark = pytest.mark.usefixtures("kept_open")


def load(store, after, last, dst=DST):
    is_then = (after < DAY) & (last >= DAY)
    at = [datetime(2020, 1, 1) + timedelta(day) for day in DAY[is_then]]
    return store.load_rows(a=SRC[is_then], b=dst[is_then], bought=at, units=1.0 + SRC[is_then] % 3)


def test_a_nightly_refresh_keeps_a_record_of_what_came_true(store, db, cli, tmp_path):
    train = "train", store.address, *flags(load(store, -1, 40)), "--weight", "units", "--horizon", "2d"
    first = cli(*train, "--model", "vector", "--dim", 8, "--epochs", 4)
    assert (first["time"], first["weight"], first["metrics"]["horizon"]) == ("bought", "units", 2 * 86_400)
    assert "after 2020-02-06" in cli("evaluate", store.address, text=True)
    loaded, known = db.load(), set(db.load().graph.keys.to_pylist())
    assert loaded.graph.fingerprint == db.read().fingerprint
    assert [row["node"] for row in loaded.suggest(3)] == [row["dst"] for row in db.suggest(3)]

    load(store, 40, 42)
    new = pairs_between(40, 42, *ROWS) - pairs_between(-1, 40, *ROWS)
    came = {pair for pair in new if known.issuperset(pair)}
    result = cli("refresh", store.address)
    expected = {"edges": len(came), "unknown_share": 1 - len(came) / len(new)}
    expected["hits_at_10"] = len(came & suggested(loaded).keys()) / len(came)
    assert {name: result["arrivals"][name] for name in expected} == pytest.approx(expected)
    assert result["change"]["start"] == "warm" and "new_edges" not in result["metrics"]
    assert result["arrivals"]["horizons"] == pytest.approx(1, abs=0.05)

    load(store, 42, 46)  # the ranker is then more than a period old
    assert cli("refresh", store.address)["change"]["start"] == "cold"
    assert [row["scored_by"] for row in cli("status", store.address)["track_record"]] == [2, 3]
    cli("report", store.address, "-o", tmp_path / "page.html")
    assert "came true" in (tmp_path / "page.html").read_text() and "came true" in cli(
        "status", store.address, text=True
    )


def test_no_time_forgets_the_stored_horizon(duckdb_store, cli):
    with gdbembed.connect(duckdb_store.address) as db:
        embed(db, load(duckdb_store, -1, 20), horizon="2d", repeats=True, suggestions=0, **SMALL)
    assert "period" not in cli("train", duckdb_store.address, "--no-time")["metrics"]


def test_another_weight_or_time_alone_is_a_change(store, db):
    embed(db, load(store, -1, 20) | {"weight": "units"}, **SMALL)
    for name, value in (("units", 9.0), ("bought", datetime(2020, 1, 9))):
        assert not db.changed()
        store.set_value(name, value, (int(SRC[0]), int(DST[0])))
        assert db.changed()
        assert gdbembed.refresh(db)["change"].items() >= {"edges_added": 0, "edges_altered": 1, "start": "warm"}.items()


def test_the_gate_rejects_a_version_far_below_the_track_record(duckdb_store):
    with gdbembed.connect(duckdb_store.address) as db:
        embed(db, load(duckdb_store, -1, 60), **SMALL)
        load(duckdb_store, 60, 66, np.random.default_rng(0).choice(DST[DAY < 60], len(DST)))
        assert "the track record is" in gdbembed.refresh(db, max_noise=1)["reason"]
        assert gdbembed.refresh(db, min_hits=0)["outcome"] == "published"


def test_repeats_stay_in_the_lists_and_are_no_guessed_hops(store, db):
    again = embed(db, load(store, -1, 30), repeats=True, **SMALL)
    rows = client(store, db, "suggestions")
    assert {(row["src"], row["dst"]) for row in rows} == suggested(again).keys()
    src, dst = max(suggested(again).keys() & pairs_between(-1, 30, *ROWS), key=suggested(again).get)
    assert dst in [row["dst"] for row in db.suggest(src)]
    store.load_rows(a=[dst], b=[src], bought=[datetime(2020, 1, 2)], units=[1.0])
    cycles, edges = db.cycles(src, 2, 0), pairs_between(-1, 30, *ROWS) | {(dst, src)}
    assert [row["predicted"] for row in cycles if dst in row["path"]] == [[False, False]]
    assert all(row["predicted"] == [hop not in edges for hop in pairwise(row["path"])] for row in cycles)


def test_times_weights_and_repeats_with_relations(store, db):
    rows = visits()

    def load_until(after, last):
        is_then = (np.nan_to_num(rows["time"]) > after) & (np.nan_to_num(rows["time"]) <= last)
        a, b, kind, day = (column[is_then] for column in rows.values())
        return store.load_rows(a=a, b=b, kind=kind, day=day, units=np.where(b % 7, 1.0, -1))

    options = load_until(-9, 25) | {"time": "day", "weight": "units"}
    embedding = embed(db, options, repeats=True, predict="BOUGHT", negatives=32, **SMALL)
    stored, again = db.suggest(0, 3, rel="BOUGHT"), db.load().suggest(0, 3, rel="BOUGHT")
    assert [(row["dst"], row["reason"]) for row in stored] == [(row["node"], row["reason"]) for row in again]
    assert {(0, row["dst"]) for row in stored} & pairs_between(-1, 25, *ROWS)
    assert all(row["dst"] % 7 for row in stored) and embedding.graph.table.odd_values["negative_weights"]
    load_until(25, 26)
    result = gdbembed.refresh(db)
    assert result["change"]["start"] == "warm" and result["arrivals"]["hits_at_10"] > 0.4


def test_long_histories_are_stored_in_pieces_and_erased_with_their_nodes(duckdb_store, monkeypatch):
    monkeypatch.setattr(long_lists, "LONGEST_OF_ROWS", 3)
    with gdbembed.connect(duckdb_store.address) as db:
        embed(db, load(duckdb_store, -1, 20) | {"weight": "units"}, **SMALL)
        assert "row_time" in db.current().cut and db.load().graph.fingerprint == db.read().fingerprint
        duckdb_store.remove_node(int(SRC[0]))
        db.erase()
        assert db.load().graph.compact().fingerprint == db.read().fingerprint


def test_evaluate_finds_the_baselines_that_training_left_out(duckdb_store, monkeypatch):
    with gdbembed.connect(duckdb_store.address) as db:
        expected = embed(db, load(duckdb_store, -1, 20), **SMALL).record.baselines
        monkeypatch.setattr("gdbembed.workflows.measure.BASELINES_UP_TO", 0)
        assert embed(db, {}, **SMALL).record.baselines is None
        assert gdbembed.evaluate(db.load())["baselines"] == expected
