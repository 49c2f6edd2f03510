"""Refreshing, rolling back, and surviving faults, in every database."""

import os
import random
import re
import signal
import time

import numpy as np
import pytest

import gdbembed
from tests.support.databases import assert_whole, client, embed, flags
from tests.support.graphs import community_edges
from tests.support.launcher import start

EDGES = community_edges(400)
KILLS = int(os.environ.get("GDBEMBED_TEST_KILLS", 3))


@pytest.mark.usefixtures("kept_open")
def test_an_unchanged_graph_is_known_by_its_content(store, db, cli):
    embed(db, store.load(EDGES))
    store.add_edges([EDGES[0], (5, 5)])
    assert cli("refresh", store.address).items() >= {"outcome": "unchanged", "version": 1}.items()
    assert cli("status", store.address)["changed"] is False
    store.remove_edges([EDGES[9]])
    store.add_edges([(7, 200)])
    assert cli("status", store.address)["changed"] is True
    assert cli("refresh", store.address).items() >= {"outcome": "published", "version": 2}.items()
    assert cli("refresh", store.address, "--force")["version"] == 3


@pytest.mark.parametrize("model", ["vbc-box", "hyperbolic"])
@pytest.mark.usefixtures("kept_open")
def test_a_small_change_starts_warm_and_carries_the_figure_forward(store, db, model):
    before, measured = embed(db, store.load(EDGES), model=model), db.published()["measured"]
    store.remove_node(300)
    store.add_edges([(1000, 101), (1000, 102), (99, 1000), (2000, 2001)])
    result, after = gdbembed.refresh(db), db.load()
    assert result["change"].items() >= {"start": "warm", "nodes_added": 3, "nodes_removed": 1, "edges_added": 4}.items()
    assert (result["metrics"], result["measured"]) == (before.metrics | {"carried_forward": True}, measured)
    assert after.energy([200], [203]) == pytest.approx(before.energy([200], [203]), 1e-5)
    assert after.probability([1000], [103]) > 10 * after.probability([1000], [250]) and np.isfinite(
        after.energy([2000], [2001])
    )
    assert 300 not in store.vectors() and 300 not in {row["dst"] for row in client(store, db, "suggestions")}


@pytest.mark.usefixtures("kept_open")
def test_enough_new_edges_give_a_figure_from_those_alone_under_a_name_of_its_own(store, db, cli):
    fresh = EDGES[::6]
    before = embed(db, store.load(sorted(set(EDGES) - set(fresh))))
    store.add_edges(fresh)
    result = gdbembed.refresh(db)
    new = result["metrics"].pop("new_edges")
    assert result["change"]["start"] == "warm" and new["auc"] > 0.9
    assert result["metrics"] == before.metrics | {"carried_forward": True}
    held = {(src, dst) for src, targets in enumerate(db.load().columns["test"].to_pylist()) for dst in targets}
    assert len(held) == new["held_out_edges"] + new.get("link_backs", {}).get("held_out_edges", 0) and held <= set(
        fresh
    )
    assert gdbembed.evaluate(db.load())["new_edges"]["baselines"]["walk"]["auc"] > 0.7
    assert re.search(
        "on hidden edges .* carried forward .*\non new edges ", cli("status", store.address, text=True).replace("(", "")
    )


@pytest.mark.usefixtures("kept_open")
def test_the_gate_keeps_the_old_version_unless_forced_and_status_shows_each_rejection(store, db, cli):
    embed(db, store.load(EDGES), model="gumbel-box")
    noise = [tuple(edge) for edge in np.random.default_rng(0).integers(400, size=(len(EDGES), 2)).tolist()]
    for edges, words in (([], "0 edges|No relationship"), (EDGES[:600], "600 edges"), (noise, "look random")):
        store.load(edges)
        cli("refresh", store.address, status=3)
        assert re.search(words, gdbembed.refresh(db)["reason"]) and db.published()["version"] == 1
    assert "AUC is lower" in gdbembed.refresh(db, max_noise=1)["reason"]
    forced = cli("refresh", store.address, "--force")
    assert (forced["version"], forced["change"]["start"], forced["model"]["name"]) == (2, "cold", "gumbel-box")
    status = cli("status", store.address)
    assert [(run["version"], run["runs"]) for run in status["rejected"]] == [(1, 2)] * 3 + [(1, 1)]
    assert status["policy"]["max_noise"] == 1 and "The graph has 600 edges" in cli("status", store.address, text=True)


@pytest.mark.usefixtures("kept_open")
def test_the_graph_of_a_version_that_was_rolled_back_is_not_published_again(store, db, cli):
    embed(db, store.load(EDGES))
    store.add_edges([(7, 200)])
    assert (gdbembed.refresh(db)["version"], db.rollback()) == (2, 1)
    assert "rolled back" in gdbembed.refresh(db)["reason"]
    store.add_edges([(8, 200)])
    assert gdbembed.refresh(db).items() >= {"outcome": "published", "version": 3}.items()


@pytest.mark.usefixtures("kept_open")
def test_as_many_versions_are_kept_as_the_user_says_and_drop_removes_them_all(store, db, cli):
    options = store.load(EDGES)
    before = store.everything()
    embedding = embed(db, options, suggestions=0, reach=False)
    assert cli("refresh", store.address, "--keep-versions", 4)["outcome"] == "unchanged"
    assert [db.publish(embedding) for _ in range(4)] == [2, 3, 4, 5] and db.published()["kept"] == [4, 3, 2]
    assert [db.rollback() for _ in range(2)] == [4, 3] and db.published()["kept"] == [2]
    assert db.publish(embedding) == 6 and db.published()["kept"] == [3, 2]
    assert db.publish(embedding, keep_versions=1) == 7 and db.load_previous() is None
    assert db.connector.load("embedding", 1) is None and db.connector.load("embedding", 2) is None
    assert [db.publish(embedding, keep_versions=4) for _ in range(3)] == [8, 9, 10]
    db.drop()
    assert store.everything() == before


@pytest.mark.cypher
@pytest.mark.usefixtures("kept_open")
def test_rollback_restores_answers_and_queries_twice(store, db, cli):
    options = store.load(EDGES)
    embed(db, options, model="vector")
    embed(db, options)
    saved, answers, vectors = db.queries(), (db.predict(5), db.suggest(5)), store.vectors()
    embed(db, options, model="spherical")
    assert cli("rollback", store.address)["version"] == 2
    assert (db.queries(), (db.predict(5), db.suggest(5)), store.vectors()) == (saved, answers, vectors)
    assert "2 current" in cli("status", store.address, text=True)
    assert cli("rollback", store.address)["version"] == 1 and db.load().model.name == "vector"
    assert "no previous version" in cli("rollback", store.address, status=2)
    assert cli("refresh", store.address, "--force")["version"] == 4


@pytest.mark.usefixtures("kept_open")
def test_nodes_that_come_and_go_during_training_are_seen_by_the_next_run(store, db):
    embed(db, store.load(EDGES))

    def meddle(update):
        if (update.stage, update.done) == ("Training", 1):
            store.remove_node(5)
            store.add_edges([(900, 6)])

    gdbembed.refresh(db, force=True, progress=meddle)
    assert client(store, db, "energy", src=900, dst=6) == [{"energy": None}]
    assert gdbembed.refresh(db)["change"].items() >= {"nodes_added": 1, "nodes_removed": 1}.items()


def test_a_kill_at_a_random_moment_leaves_one_version_and_the_next_run_succeeds(store, db, cli, monkeypatch):
    monkeypatch.setattr("gdbembed_neo4j.lease.STALE_AFTER", 1.2)
    embedding, moments = embed(db, store.load(EDGES)), random.Random(0)
    began = time.monotonic()
    db.publish(embedding)
    writing = time.monotonic() - began
    for seed in range(KILLS):
        with start("train", store.address, "--seed", seed + 1) as process:
            assert process.stdout.readline() == "writing\n", process.stderr.read()
            time.sleep(moments.uniform(0, 1.2 * writing))
            process.kill()
        assert_whole(store, db)
    assert cli("refresh", store.address, "--force")["outcome"] == "published"
    assert_whole(store, db)


def test_a_signal_stops_cleanly_and_the_run_resumes(store, db, cli, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("GDBEMBED_CHECKPOINT_SECONDS", "0.05")
    arguments = "train", store.address, *flags(store.load(EDGES)), "--model", "vbc-box", "--dim", 4, "--epochs", 600
    with start(*arguments) as process:
        while not list((tmp_path / "checkpoints").glob("gdbembed-*.npz")):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
        assert (
            process.communicate()[1].endswith("Error: Stopped. What is published is whole.\n")
            and process.returncode == 1
        )
    with caplog.at_level("INFO"):
        cli(*arguments)
    assert "of a checkpoint" in caplog.text and not list((tmp_path / "checkpoints").iterdir())
    assert np.array_equal(db.load().values["lo"], gdbembed.train(db.read(), "vbc-box", dim=4, epochs=600).values["lo"])
