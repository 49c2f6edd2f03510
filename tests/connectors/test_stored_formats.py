"""What earlier releases stored, in format 1. Each fixture is named after the commit that wrote it."""

import gzip
import re
from pathlib import Path

import pytest

import gdbembed
from gdbembed.storage.queries import REVISION
from tests.support import stored_fixtures
from tests.support.databases import restored, without_reasons
from tests.support.stored_fixtures import FOLDER, LATE


def restore_e01ed17(store):
    """Two versions of vbc-box, under DuckDB 1.5."""
    Path(store.address).write_bytes(gzip.decompress((FOLDER / "e01ed17.duckdb.gz").read_bytes()))


def assert_same(found, expected):
    if isinstance(expected, dict | list):
        assert len(found) == len(expected)
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_same(found[key], expected[key])
    else:
        assert found == (pytest.approx(expected, rel=1e-5) if isinstance(expected, float) else expected)


def assert_answers(db, name, expected):
    """The release's answers, but for the chance beside an absent edge once the queries are today's, and the baselines."""

    def as_missing(rows):
        return [row | {"probability": min(row["probability"] / (1 - row["probability"]) / 9, 0.95)} for row in rows]

    lists = ["successors"] if db.current(name).is_outdated else ["successors", "predict"]
    found = stored_fixtures.answers(db, name)
    found["suggest"] = without_reasons(found["suggest"])
    assert_same(
        found | {"baselines": None}, expected | {key: as_missing(expected[key]) for key in lists} | {"baselines": None}
    )
    for method, figures in expected["baselines"].items():  # which are measured anew, on other non-edges
        assert found["baselines"][method]["auc"] == pytest.approx(figures["auc"], abs=3 * figures["auc_error"])


@pytest.mark.cypher
@pytest.mark.parametrize("first", ["rollback", "refresh"])
def test_what_the_release_stored_loads_answers_rolls_back_refreshes_and_drops(store, db, cli, first):
    expected = stored_fixtures.restore(store, "ad605e1")
    texts = db.queries(stored_fixtures.SAVED)

    def saved():
        return [
            without_reasons(store.run(text, src=3, dst=5, node=4, k=2, src_type=None, dst_type=None, node_type=None))
            for text in texts.values()
        ]

    before = saved()
    assert all(before) and "earlier release" in cli("status", store.address)["repair"]
    for name, init in zip(stored_fixtures.NAMES, ("smooth", "dnml")):
        assert_answers(db, name, expected["2"][name])
        assert db.load(name).record.init == init
        if first == "refresh":
            assert gdbembed.refresh(db, name).items() >= {"outcome": "unchanged", "version": 2}.items()
            assert_answers(db, name, expected["2"][name])
            if name == "embedding":  # which the saved queries read
                assert_same(saved(), before)
            assert db.published(name)["queries"] == REVISION
            assert db.connector.language == "sql" or "print it again" in db.queries(name=name)["closes_cycle"]
        assert db.rollback(name) == 1
        assert_answers(db, name, expected["1"][name])
        assert "rolled back" in gdbembed.refresh(db, name)["reason"]
        change = gdbembed.refresh(db, name, force=True)["change"]
        assert change.items() >= {"start": "warm", "edges_added": len(LATE)}.items()
        assert cli("status", store.address, "--name", name).items() >= {"format": 2, "repair": None}.items()
        assert db.load(name).record.ranker and db.suggest(4, 4, name)[0]["confidence"] > 0.01
    assert all(saved())
    for name in stored_fixtures.NAMES:
        db.drop(name)
    assert not re.search("(?i)embed|points", repr(store.everything()))


def test_a_new_version_over_one_in_format_1_keeps_that_one_whole(store, db):
    expected = stored_fixtures.restore(store, "ad605e1")
    assert gdbembed.refresh(db, force=True)["version"] == 3
    assert db.rollback() == 2
    assert_answers(db, "embedding", expected["2"]["embedding"])


def test_a_duckdb_file_in_format_1_answers_refreshes_and_rolls_back(duckdb_store):
    restore_e01ed17(duckdb_store)
    with gdbembed.connect(duckdb_store.address) as db:

        def energies():
            return [db.score("n3", "n5")["energy"], db.load().energy(["n3"], ["n5"])[0]]

        assert energies() == pytest.approx([3.125635] * 2, 1e-5)
        assert db.load_previous().energy(["n3"], ["n5"])[0] == pytest.approx(1.638774, 1e-5)
        assert db.suggest("n3") and db.reaches("n3", "n5") and gdbembed.evaluate(db.load())["baselines"]
        assert gdbembed.refresh(db)["outcome"] == "unchanged"
        duckdb_store.run("INSERT INTO edges VALUES ('n3', 'new')")
        assert gdbembed.refresh(db)["change"]["start"] == "warm"
        assert db.rollback() == 2 and energies() == pytest.approx([3.125635] * 2, 1e-5)


@pytest.mark.parametrize("command", ["refresh", "rejected refresh", "train"])
def test_the_next_run_rewrites_the_macros_of_an_earlier_release(duckdb_store, cli, tmp_path, command):
    at = duckdb_store.address
    restore_e01ed17(duckdb_store)
    assert "repair due" in cli("status", at, "--no-check", text=True)

    def answers():
        return without_reasons(cli("suggest", at, "n3")["results"]), cli("score", at, "n3", "n5")

    before = answers()
    assert "refresh --force" in cli("similar", at, "n3", status=2)
    if command == "refresh":
        assert cli("refresh", at).items() >= {"outcome": "unchanged", "version": 2}.items()
        assert answers() == before and cli("path", at, "n3", "n3")["path"] == ["n3"]
        assert "Train it again" in cli("suggest", at, "n3", "--incoming", status=2)
    elif command == "train":
        cli("train", at)
    else:
        duckdb_store.run("DELETE FROM edges WHERE rowid % 2 = 0")
        cli("refresh", at, status=3)
    assert cli("status", at)["repair"] is None
    copy = restored(duckdb_store, tmp_path)
    assert cli("rollback", copy.address)["version"] == (2 if command == "train" else 1)
    cli("drop", copy.address, "--yes")
    assert [len(part) for part in copy.everything()] == [1, 0, 1]


def test_types_that_the_release_merged_stay_merged(neo4j_store, cli):
    store, at = neo4j_store, neo4j_store.address
    stored_fixtures.restore(store, "ad605e1")
    store.run("MATCH (a:Team)-[old:LINKS]->(b) CREATE (a)-[:USES]->(b) DELETE old")
    both = """replace(m.current[0], '"rel": ["LINKS"]', '"rel": ["LINKS", "USES"]')"""
    store.run(f"MATCH (m:_Gdbembed {{name: 'embedding'}}) SET m.current = [{both}] + m.current[1..]")
    assert cli("refresh", at)["outcome"] == "unchanged"
    trained = cli("train", at, "--model", "vbc-box", "--epochs", 1, "--no-suggestions")
    assert trained["relations"] == {} and trained["graph"]["edges"] == len(stored_fixtures.EDGES)
