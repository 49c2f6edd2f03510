"""Spilling, and the refusal of jobs that cannot fit."""

import json
import re
import subprocess
import sys

import numpy as np
import psutil
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gdbembed
from gdbembed import GdbembedError, InputError, generators, models
from gdbembed.engines.layout import Layout
from gdbembed.graph import numbering
from gdbembed.graph.graph import Graph
from gdbembed.models.core.init import Seed
from gdbembed.runtime import spill
from gdbembed.settings import Settings
from gdbembed.training import memory
from tests.graphs import communities, community_edges, edge_set, graph_of

EDGES = st.lists(st.tuples(*[st.none() | st.integers(0, 15)] * 2), min_size=1, max_size=80)


def in_small_blocks(patch, size=7):
    spans = spill.spans
    patch.setattr(spill, "spans", lambda count, most=None: spans(count, size))


@given(EDGES, st.booleans(), st.booleans())
def test_a_graph_built_and_changed_in_small_blocks_in_files_has_the_same_edges(rows, directed, text):
    def key(number):
        return f"{number:02}" if text and number is not None else number

    schema = pa.schema(dict.fromkeys(("src", "dst"), pa.string() if text else pa.int64()))
    table = pa.Table.from_pylist([{"src": key(a), "dst": key(b)} for a, b in rows], schema)
    proper = [(key(a), key(b)) for a, b in rows if None not in (a, b) and a != b]
    edges = set(proper) | {edge[::-1] for edge in proper if not directed}

    def named(graph):
        assert graph.mapped or not edges
        keys = graph.keys.to_pylist()
        return [(keys[a], keys[b]) for ends in graph.blocks() for a, b in zip(*ends)]

    with pytest.MonkeyPatch.context() as patch:
        in_small_blocks(patch)
        patch.setattr(numbering, "WAITING", 1)
        patch.setattr(spill, "BLOCK", 0)
        patch.setattr(spill, "room", lambda: 0)
        graph = Graph.from_batches(table.to_batches(3), directed=directed)
        assert named(graph) == named(graph.compact()) == sorted(edges)
        assert graph.ignored["null_ends"] == sum(None in row for row in rows)
        assert graph.num_edges + sum(graph.ignored.values()) == len(rows)
        assert named(graph.reversed()) == sorted(edge[::-1] for edge in edges)
        assert named(graph.undirected()) == sorted(edges | {edge[::-1] for edge in edges})
        gone = set(sorted(edges)[::3])
        less = graph.without(graph.sources[::3], graph.indices[::3])
        assert named(less) == sorted(edges - gone - {edge[::-1] for edge in gone if not directed})
        assert graph.in_degree.tolist() == np.bincount(graph.indices, minlength=graph.num_nodes).tolist()


@pytest.mark.parametrize("name", models.NAMES)
def test_a_start_is_the_same_in_any_blocks(name, monkeypatch):
    def starts():
        cases = (communities(), "predict"), (generators.tree(90, 3), "reconstruct"), (communities(), "reach")
        layout = Layout(models.create(name, 6))
        return [
            layout.start(Seed(graph, layout.width, goal, one_way=1, closed=goal == "reach")).table
            for graph, goal in cases
        ]

    whole = starts()
    in_small_blocks(monkeypatch)
    assert all(map(np.array_equal, whole, starts()))


def test_edges_spill_only_when_they_must_and_the_result_is_the_same(monkeypatch, tmp_path):
    graph, given = communities(300), {"dim": 4, "epochs": 3, "suggestions": 0, "reach": False}
    needs = gdbembed.inspect(graph, model="vbc-box", **given)
    monkeypatch.setattr(spill, "room", lambda: needs["memory_bytes"])
    plain = gdbembed.train(graph, "vbc-box", **given)
    assert not plain.graph.mapped
    monkeypatch.setattr(spill, "room", lambda: needs["memory_bytes_spilled"])
    spilled = gdbembed.train(graph, "vbc-box", **given)
    assert np.array_equal(spilled.values["lo"], plain.values["lo"])
    assert spilled.graph.mapped and not graph.mapped and not list((tmp_path / "spill").iterdir())
    monkeypatch.setattr(spill, "room", lambda: needs["memory_bytes_spilled"] - 1)
    with pytest.raises(InputError, match="even with its edges on disk"):
        gdbembed.train(graph, "vbc-box", **given)


def test_a_folder_that_cannot_take_the_edges_is_named(tmp_path):
    (tmp_path / "spill").write_text("a file")
    with pytest.raises(GdbembedError, match=r"could not be spilled to .*spill.*GDBEMBED_SPILL"):
        communities().spilled()


@pytest.mark.skipif(not psutil.LINUX, reason="cgroups are Linux's")
@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/jobs/a", {"jobs/a/memory.max": "max", "jobs/memory.max": "5000"}),
        ("4:memory:/seen/from/outside", {"memory/memory.limit_in_bytes": "5000"}),
    ],
)
def test_the_tightest_cgroup_above_the_process_counts(line, files, tmp_path, monkeypatch):
    for name, text in {**files, "membership": f"1:cpu:/\n{line}\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(spill, "CGROUPS", tmp_path)
    monkeypatch.setattr(spill, "MEMBERSHIP", tmp_path / "membership")
    assert spill.room() == 5000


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


def test_a_database_tells_about_how_large_a_graph_is(store, db, monkeypatch):
    monkeypatch.setattr("gdbembed_neo4j.reading.INTEGERS_A_PAGE", 100)
    edges = [(n, (n + step) % 3000) for n in range(3000) for step in range(1, 6)]
    options = store.load([*edges, *edges, *(edge[::-1] for edge in edges)], isolated=[-1])
    assert db.size(db.source(**options)) == pytest.approx((3000, 30_000), rel=0.3)
    assert db.size(db.source(**options, undirected=True)) == pytest.approx((3000, 15_000), rel=0.3)
    monkeypatch.setattr(numbering, "MAX_COUNT", 44_999)
    with pytest.raises(InputError, match="more than 44,999 edges"):
        db.size(db.source(**options))


def test_points_on_a_large_graph_are_compared_on_a_sample_and_trained_on_all_of_it(monkeypatch):
    monkeypatch.setattr(memory, "MOST_NODES", 500)
    graph = graph_of(community_edges(600), directed=False)
    selection = gdbembed.select(graph, dims=[4], spaces=["euclidean", "hyperbolic"])
    sample = selection.selector.trials.trainer.graph
    keys = sample.keys.to_pylist()
    assert {(keys[a], keys[b]) for a, b in edge_set(sample)} == {e for e in edge_set(graph) if set(e) <= set(keys)}
    assert sample.num_nodes == 100 and selection.best.graph is graph and selection.best.metrics["auc"] > 0.9
