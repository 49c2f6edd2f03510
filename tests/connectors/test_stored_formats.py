"""What earlier releases stored: two versions of vbc-box in each database.

`format_1.duckdb.gz` is from commit e01ed17 under DuckDB 1.5. `format_1.neo4j.json.gz` has the nodes that commit ad605e1
left on the graph `community_edges(30, 4)`.
"""

import gzip
import json
from pathlib import Path

import pytest

import gdbembed
from tests.support.databases import restored
from tests.support.graphs import community_edges


def test_a_duckdb_file_in_format_1_answers_refreshes_and_rolls_back(duckdb_store):
    Path(duckdb_store.address).write_bytes(gzip.decompress((Path(__file__).parent / "format_1.duckdb.gz").read_bytes()))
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
    Path(at).write_bytes(gzip.decompress((Path(__file__).parent / "format_1.duckdb.gz").read_bytes()))
    assert "repair due" in cli("status", at, "--no-check", text=True)
    before = cli("suggest", at, "n3"), cli("score", at, "n3", "n5")
    if command == "refresh":
        assert cli("refresh", at).items() >= {"outcome": "unchanged", "version": 2}.items()
        assert (cli("suggest", at, "n3"), cli("score", at, "n3", "n5")) == before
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


@pytest.mark.cypher
def test_neo4j_in_format_1_is_rewritten_and_its_saved_queries_go_on_working(neo4j_store, cli):
    store, at = neo4j_store, neo4j_store.address
    for node in json.loads(gzip.decompress((Path(__file__).parent / "format_1.neo4j.json.gz").read_bytes())):
        properties = {
            name: bytes.fromhex(v["hex"]) if isinstance(v, dict) else v for name, v in node["properties"].items()
        }
        store.run(f"CREATE (n:{node['label']}) SET n = $properties", properties=properties)
    store.add_edges(community_edges(30, 4))
    given = {"src": 3, "dst": 5, "node": 3, "k": 2}
    saved = {query: cli("queries", at, query, text=True) for query in ("energy", "closes_cycle", "suggestions_for")}

    def answers():
        return [store.run(text, **given) for text in saved.values()], cli("suggest", at, 3), cli("score", at, 3, 5)

    before = answers()
    assert all(before[0]) and "earlier release" in cli("status", at)["repair"]
    assert cli("refresh", at).items() >= {"outcome": "unchanged", "version": 2}.items()
    assert answers() == before and cli("status", at)["repair"] is None
    assert "print it again" in cli("queries", at, "closes_cycle", text=True)
    assert cli("rollback", at)["version"] == 1
    cli("drop", at, "--yes")
    assert store.run("MATCH (n) UNWIND keys(n) AS key RETURN DISTINCT key") == [{"key": "id"}]
