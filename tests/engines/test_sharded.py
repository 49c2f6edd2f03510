"""Sharded training and spread selection, in real processes. Run under torchrun, this file is one of those jobs."""

import json
import time

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gdbembed
from gdbembed import generators
from gdbembed.engines.partition import Partition, schedule
from tests.support.databases import flags
from tests.support.events import shopping, until, visits
from tests.support.graphs import (
    communities,
    community_edges,
    edge_set,
    graph_of,
    shopping_edges,
    typed,
)
from tests.support.launcher import finished, torchrun
from tests.support.learning import UNTRAINED, precision
from tests.support.relations import graph_of_triples, patterns
from tests.support.topics import COLD, catalogue, topic

MODELS = ("vbc-box", "gbc-box", "hyperbolic")


@pytest.mark.parametrize("ranks", [2, 3, 4, 7, 16])
def test_every_two_parts_meet_once_and_a_rank_swaps_one_between_turns(ranks):
    turns = schedule(ranks)
    assert all(sorted(turn.ravel()) == list(range(2 * ranks)) for turn in turns)
    assert len({frozenset(pair) for pair in turns.reshape(-1, 2).tolist()}) == ranks * (2 * ranks - 1)
    assert ((turns[1:] != turns[:-1]).sum(axis=2) == 1).all()


@given(st.lists(st.tuples(*[st.integers(0, 20)] * 2), min_size=1, max_size=90), st.integers(2, 4), st.booleans())
def test_an_epochs_buckets_hold_each_edge_once_and_know_every_edge_among_their_nodes(edges, ranks, with_types):
    graph = (typed if with_types else graph_of)([*edges, (0, 1)])
    partition, trained = Partition.deal(graph, 2 * ranks, 0), []
    for turn, pairs in enumerate(schedule(ranks)):
        for pair in pairs:
            nodes, real = partition.nodes(pair)
            training_edges, known = partition.bucket(graph.rows, pair, turn)
            trained += [(nodes[a], nodes[b]) for a, b in edge_set(training_edges)]
            among = {edge for edge in edge_set(graph) if set(edge) <= set(nodes[real])}
            assert {(nodes[a], nodes[b]) for a, b in edge_set(known)} == among
            assert (training_edges.nodes.type_ids == graph.nodes.type_ids[nodes]).all()
    assert sorted(trained) == sorted(edge_set(graph))


def share_of_rows(ranks, nodes):
    return len(ranks.held.engine.state.table) / nodes


def results(ranks):
    """What a job gives, with ranks or without."""
    found = {model: precision(model, 400, epochs=12, ranks=ranks) for model in MODELS}
    found["in tensors"] = precision("hyperbolic", 400, ranks=ranks, device="cpu:0", epochs=3)
    lean = {"epochs": 6, "suggestions": 0, "reach": False, "device": "cpu", "ranks": ranks}
    ring = communities(2000, reach=20)
    found["auc"] = {model: gdbembed.train(ring, model, dim=8, **lean).metrics["auc"] for model in MODELS}
    found["shares"] = ranks and ranks.call(share_of_rows, ring.num_nodes)
    in_tensors = lean | {"epochs": 1, "device": "cpu:0"}
    found["auc"]["in tensors"] = gdbembed.train(ring, "vbc-box", dim=8, **in_tensors).metrics["auc"]
    shop = gdbembed.train(typed(shopping_edges()), "gumbel-box", dim=4, ranks=ranks, device="cpu")
    found["typed"] = float(shop.energy(*zip(*shopping_edges()), src_type="user", dst_type="product").mean())
    found["relations"] = gdbembed.train(
        graph_of_triples(patterns()), "vector", dim=16, **lean | {"epochs": 20}
    ).metrics["mrr"]
    forecast = gdbembed.train(until(40, *shopping()), "vector", dim=8, **lean)
    found["forecast"] = forecast.metrics["auc"], forecast.record.emphasis is not None
    with_relations = gdbembed.Graph.from_edges(**{name: column[:6000] for name, column in visits().items()})
    found["forecast with relations"] = gdbembed.train(with_relations, "vector", dim=8, **lean).metrics["auc"]
    edges, nodes = catalogue()
    described = gdbembed.Graph.from_edges(*zip(*edges), nodes=nodes["id"], text=nodes["about"])
    found["cold"] = gdbembed.train(described, "vbc-box", dim=8, **lean).successors(COLD[3], 1)[0]["node"]
    found["one edge"] = float(gdbembed.train(graph_of([(1, 2)]), **lean).probability([1], [2])[0])
    for family, small in (("boxes", communities(200)), ("points", generators.latent(120, -1, 5.5, 5))):
        found[family] = [c.row() for c in gdbembed.select(small, device="cpu", ranks=ranks).candidates]
    return found


def test_four_ranks_hold_a_quarter_of_the_table_each_and_learn_as_one_process_does():
    spread, alone = json.loads(finished(torchrun(4, "-m", __name__))[0]), json.loads(json.dumps(results(None)))
    assert spread["shares"] == [0.25] * 4
    assert spread["auc"] == pytest.approx(alone["auc"], abs=0.015)
    for case, model in {**dict(zip(MODELS, MODELS)), "in tensors": "hyperbolic"}.items():
        untrained = precision(model, 400, **UNTRAINED)
        # Ranks average their moves of the shared parameters, which a run this short feels.
        assert spread[case] - untrained > 0.6 * (alone[case] - untrained) > 0.02, case
    assert spread["typed"] == pytest.approx(alone["typed"], rel=0.5) and 0 < spread["one edge"] <= 1
    assert spread["relations"] > 0.8 * alone["relations"] > 0.2
    assert topic(spread["cold"]) == topic(COLD[3])
    assert spread["forecast"] == pytest.approx(alone["forecast"], abs=0.03) and spread["forecast"][1]
    assert spread["forecast with relations"] == pytest.approx(alone["forecast with relations"], abs=0.05)
    assert (spread["boxes"], spread["points"]) == (alone["boxes"], alone["points"])


def test_a_dead_rank_publishes_nothing_and_the_restart_matches_an_unbroken_job(duckdb_store, tmp_path, monkeypatch):
    source = duckdb_store.load(community_edges(8000, 8, reach=60))
    train = "-m", "gdbembed_cli", "train", duckdb_store.address, *flags(source), "--model", "vbc-box", "--dim", 8
    train += "--epochs", 25, "--device", "cpu", "--json"
    monkeypatch.setenv("GDBEMBED_CHECKPOINT_SECONDS", "0")
    with torchrun(2, *train) as job, gdbembed.connect(duckdb_store.address) as db:
        while not list((tmp_path / "checkpoints").glob("gdbembed-*.npz")):
            assert job.poll() is None, job.stderr.read()
            time.sleep(0.01)
        next(child for child in psutil.Process(job.pid).children() if child.environ().get("RANK") == "1").kill()
        job.communicate(timeout=60)
        assert job.returncode and db.embeddings() == []

        output, errors = finished(torchrun(2, *train))
        assert "of a checkpoint" in errors and json.loads(output)["version"] == 1
        resumed = db.load()
        assert json.loads(finished(torchrun(2, *train))[0])["version"] == 2
        assert np.array_equal(resumed.values["lo"], db.load().values["lo"])
        assert resumed.metrics == db.load().metrics
        alone = gdbembed.train(db.read(), "vbc-box", dim=8, epochs=25, device="cpu", suggestions=0)
        assert resumed.metrics["auc"] == pytest.approx(alone.metrics["auc"], abs=0.003)


def test_wrong_input_on_rank_0_ends_the_job_with_its_message(duckdb_store):
    source = duckdb_store.load(community_edges())
    with torchrun(2, "-m", "gdbembed_cli", "train", duckdb_store.address, *flags(source), "--target", "reach") as job:
        assert (
            job.communicate(timeout=120)[1].count("Error: --target reach trains in one process") == 1 and job.returncode
        )


if __name__ == "__main__":
    with gdbembed.launched() as launched:
        print(json.dumps(results(launched)))
