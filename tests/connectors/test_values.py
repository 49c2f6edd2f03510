"""Reading and importing times and weights, in every database."""

import logging
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pytest

from gdbembed import Graph, InputError
from tests.support.databases import client, embed, flags

RING = {"a": list(range(40)), "b": [*range(1, 40), 0]}
DAYS = [date(2020, 1, 1) + timedelta(day) for day in range(40)]
MIDNIGHTS = [datetime(day.year, day.month, day.day) for day in DAYS]
SECONDS = [moment.replace(tzinfo=UTC).timestamp() for moment in MIDNIGHTS]
KINDS = {
    "day": DAYS,
    "local": MIDNIGHTS,
    "zoned": [datetime.fromtimestamp(second, timezone(timedelta(hours=-5))) for second in SECONDS],
    "number": list(map(int, SECONDS)),
    "text": list(map(str, DAYS)),
}
pytestmark = pytest.mark.usefixtures("kept_open")


def test_every_kind_of_time_gives_the_same_graph(store, db, caplog):
    caplog.set_level(logging.INFO)
    options = store.load_rows(**RING, **KINDS)
    assert not db.read(**options).has_times and "several dates" in caplog.text
    expected = Graph.from_edges(*RING.values(), time=SECONDS).fingerprint
    for name in KINDS:
        graph = db.read(**options, time=name)
        assert (graph.fingerprint, graph.table.has_dates) == (expected, name != "number")
    with pytest.raises(InputError, match=r"No (column|relationship property) 'dya'"):
        db.read(**options, time="dya")


def test_a_sole_date_is_taken_and_the_choice_is_stored(store, db, caplog):
    caplog.set_level(logging.INFO)
    options = store.load_rows(**RING, day=DAYS, stars=[2] * 40)
    assert db.source(**options).values == {"time": "day"} and "'day' is taken as the time" in caplog.text
    embed(db, options | {"no_time": True})
    assert db.source().values == {} and db.source(weight="stars").values == {"weight": "stars"}
    with pytest.raises(InputError, match="not both"):
        db.source(time="day", no_time=True)


@pytest.mark.parametrize("days", [DAYS[:4] * 10, DAYS[:15] + [None] * 25, [day.replace(year=2400) for day in DAYS]])
def test_a_date_that_cannot_say_when_edges_happened_is_not_taken(store, db, caplog, days):
    caplog.set_level(logging.INFO)
    assert db.source(**store.load_rows(**RING, day=days)).time is None and "'day' is not taken" in caplog.text


def test_other_columns_of_a_query_are_named(store, db, caplog):
    store.load_rows(**RING, day=DAYS, stars=[2] * 40, note=["x"] * 40)
    graph = db.read(**store.query_of_rows("day", "stars", "note"), weight="stars")
    assert graph.fingerprint == Graph.from_edges(*RING.values(), time=DAYS, weight=[2] * 40).fingerprint
    assert "Ignored in the query's result: 'note'." in caplog.text


def test_odd_values_are_counted_and_bad_ones_are_named(store, db, cli):
    days, stars = [None, date(2999, 1, 1), *DAYS[2:]], [None, np.nan, 0, -1, *[2.5] * 36]
    options = store.load_rows(**RING, day=days, stars=stars, note=["7"] * 39 + ["n.a."], huge=[np.inf] * 40)
    found = cli("inspect", store.address, *flags(options), "--weight", "stars")
    counts = {"null_times": 1, "future_times": 1, "null_weights": 2, "zero_weights": 1, "negative_weights": 1}
    assert (found["odd_values"], found["edges"]) == (counts, 38)
    for given, words in (
        ({"weight": "note"}, "weight 'note' must hold numbers, and has 'n.a.'"),
        ({"time": "note"}, "time 'note' must hold only numbers.* has 'n.a.'"),
        ({"weight": "huge"}, "weight 'huge' must be finite, and has inf"),
        ({"weight": "day", "no_time": True}, "weight 'day' must hold numbers.*2999-01-01"),
    ):
        with pytest.raises(InputError, match=words):
            db.read(**options | given)


@pytest.mark.parametrize("by_query", [False, True])
def test_live_queries_take_no_row_of_weight_zero_or_less_for_an_edge(store, db, by_query):
    options = store.load_rows(**RING, stars=[1.0] * 40)
    embed(db, (store.query_of_rows("stars") if by_query else options) | {"weight": "stars"})
    for weight, is_edge in ((0, False), (np.nan, True), (-3, False), (None, True)):
        store.set_value("stars", weight, (5, 6))
        assert db.closes_cycle(7, 4) == is_edge == (db.live_path(4, 7) is not None)
        assert (6 not in {row["node"] for row in client(store, db, "successors", node=5, k=40)}) == is_edge


def test_imported_times_and_weights_are_read_with_no_option(store, db, cli, tmp_path):
    lines = (f"{a};{b};{day:%d.%m.%Y};{a},5\n" for a, b, day in zip(*RING.values(), DAYS))
    (file := tmp_path / "rows.csv").write_text("from;to;When;Amount\n" + "".join(lines))
    load = "import", file, store.address, "--time", "when", "--weight", "amount"
    expected = Graph.from_edges(*RING.values(), time=DAYS, weight=np.arange(40) + 0.5).fingerprint
    for mode in ([], ["--replace"]):
        cli(*load, *mode)
        assert db.read().fingerprint == expected
    assert "with --time" in cli(*load[:3], "--append", status=2)
    cli(*load, "--append")
    assert db.read().table.columns["count"].tolist() == [2] * 40 and not db.read(no_time=True, no_weight=True).table
