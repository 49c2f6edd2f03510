"""Spilling, and the refusal of jobs that cannot fit."""

import json
import re
import subprocess
import sys

import numpy as np
import psutil
import pytest

import gdbembed
from gdbembed import InputError, models
from gdbembed.runtime import spill
from gdbembed.settings import Settings
from gdbembed.training import memory
from tests.support.graphs import communities, community_edges


def test_edges_spill_only_when_they_must_and_the_result_is_the_same(monkeypatch, tmp_path):
    graph, given = communities(300), {"dim": 4, "epochs": 3, "suggestions": 0, "reach": False}
    needs = gdbembed.inspect(graph, model="vbc-box", **given)
    monkeypatch.setattr(spill, "room", lambda: needs["memory_bytes"])
    plain = gdbembed.train(graph, "vbc-box", **given)
    assert not plain.graph.mapped
    monkeypatch.setattr(
        spill, "room", lambda: needs["memory_bytes_spilled"] + graph.indices.nbytes
    )  # which the caller keeps
    spilled = gdbembed.train(graph, "vbc-box", **given)
    assert np.array_equal(spilled.values["lo"], plain.values["lo"])
    assert spilled.graph.mapped and not graph.mapped and not list((tmp_path / "spill").iterdir())
    monkeypatch.setattr(spill, "room", lambda: needs["memory_bytes_spilled"] + graph.indices.nbytes - 1)
    with pytest.raises(InputError, match="even with its edges on disk"):
        gdbembed.train(graph, "vbc-box", **given)


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux applies ulimit -d to every allocation")
def test_under_a_real_cap_a_job_is_refused_before_the_read_and_its_advice_works(duckdb_store):
    duckdb_store.run("CREATE TABLE edges AS SELECT range AS src, range // 50 AS dst FROM range(1, 300000)")

    def train(*options):
        command = [sys.executable, "-m", "gdbembed_cli", "train", duckdb_store.address, "--json", "--device", "cpu"]
        command += ["--epochs", "1", "--holdout", "0", "--no-suggestions", "--no-reach", "--threads", "2", *options]
        cap = f"ulimit -d {(1300 + 100 * psutil.cpu_count()) * 1000}"  # each thread's stack counts
        return subprocess.run(["sh", "-c", f'{cap}; exec "$@"', "sh", *command], capture_output=True, text=True)

    refused = train("--model", "vbc-box", "--dim", "1024")
    assert refused.returncode == 2 and "nodes and" not in refused.stderr
    advice = re.search(r"It would fit with (--model vbc-box --dim \d+)", refused.stderr)
    assert json.loads(train(*advice[1].split()).stdout).get("outcome") == "published"


def test_text_and_features_count_towards_the_memory():
    edges, keys = list(zip(*community_edges())), range(2000)
    plain, text, features = (
        gdbembed.inspect(gdbembed.Graph.from_edges(*edges, nodes=list(keys), **content))["memory_bytes"]
        for content in ({}, {"text": [f"thing {key}" for key in keys]}, {"features": np.ones((2000, 5000), np.float32)})
    )
    assert plain < text < features - 4 * 2000 * 5000


def test_a_refusal_names_each_kind_of_remedy(monkeypatch):
    monkeypatch.setattr(spill, "room", lambda: 2**33)
    with pytest.raises(InputError, match=r"It would fit with --no-suggestions --no-reach\.$"):
        memory.must_spill(memory.Size(10**5, 10**9), models.create("vbc-box", 8), Settings())
    with pytest.raises(InputError, match=r"--dim \d+, or with torchrun on \d+ such machines\.$"):
        memory.must_spill(memory.Size(10**7, 10**8), models.create("vbc-box", 96), Settings(suggestions=0, reach=False))


def test_a_refresh_that_cannot_hold_two_versions_is_refused(duckdb_store, monkeypatch):
    with gdbembed.connect(duckdb_store.address) as db:
        graph, given = db.read(**duckdb_store.load(community_edges())), {"model": "vbc-box", "dim": 4, "epochs": 1}
        db.publish(gdbembed.train(graph, **given))
        needed = gdbembed.inspect(graph, **given)["memory_bytes"]
        monkeypatch.setattr(spill, "room", lambda: needed)
        with pytest.raises(InputError, match="`gdbembed train` takes the same stored settings"):
            gdbembed.refresh(db, force=True)
        assert db.published()["version"] == 1
