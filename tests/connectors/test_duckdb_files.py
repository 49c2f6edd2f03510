"""A user's DuckDB file through backups, other databases, other settings and other releases."""

import json
import os
import subprocess
import sys

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from gdbembed_duckdb import long_lists

import gdbembed
from gdbembed import InputError
from tests.support.databases import EDGES, embed, restored
from tests.support.stores import DuckDBStore

# Every stored query, on the graph of `named_edges`.
CALLS = [
    "SELECT {0}embedding_energy('n3', 'n9')",
    "SELECT {0}embedding_probability('n3', 'n9')",
    "SELECT {0}embedding_reaches('n3', 'n9'), {0}embedding_reaches('n3', 'nobody')",
    "SELECT {0}embedding_closes_cycle('n3', 'n9'), {0}embedding_closes_cycle('n3', 'nobody')",
    "FROM {0}embedding_successors('n3', 5)",
    "FROM {0}embedding_predecessors('n3', 5)",
    "FROM {0}embedding_shortcuts('n3', 5)",
    "FROM {0}embedding_suggestions_for('n3', 5)",
    "FROM (WITH few AS (SELECT 'n' || range AS node FROM range(20)) FROM {0}embedding_suggestions_for('n3', 12, among := 'few'))",
    "FROM {0}embedding_suggestions_from(['n3', 'n4'], 5)",
    "FROM {0}embedding_similar('n3', 5)",
    "FROM {0}embedding_anomalies(5)",
    "SELECT {0}embedding_path('n3', 'n19')",
    "FROM {0}embedding_best_suggestions(5)",
    "FROM {0}embedding_cycles('n1', 4, 0.01)",
]
VIEWS = [f"FROM {{0}}embedding_{view} ORDER BY ALL ASC" for view in ("suggestions", "back_edges", "components")]


def named_edges(edges=EDGES):
    """n20 is also there as N20, which is another node."""
    return [(f"n{a}", f"n{b}") for a, b in edges] + [("N20", "n3"), ("n3", "N20")]


def answers(connection, queries=CALLS + VIEWS, prefix=""):
    return [connection.sql(query.format(prefix)).fetchall() for query in queries]


@pytest.fixture
def store(duckdb_store):
    return duckdb_store


@pytest.mark.parametrize(
    ("options", "how"),
    [
        ({"edges": "links", "src": "a", "dst": "b", "nodes": "things", "key": "id"}, ""),
        ({"edges": "z.last"}, "(FORMAT parquet)"),
        ({"query": "SELECT * FROM z.last WHERE is_kept(src)"}, ""),
    ],
    ids=["table", "view", "query"],
)
def test_a_backup_restores_everything(store, db, cli, tmp_path, options, how):
    store.load(named_edges(), isolated=["alone"])
    store.run("CREATE SCHEMA z; CREATE VIEW z.last AS SELECT a AS src, b AS dst FROM links")
    store.run("CREATE MACRO is_kept(key) AS key <> 'n59'")
    mine = store.everything()
    embed(db, options), embed(db, options, dim=4)
    copy = restored(store, tmp_path, how)
    with duckdb.connect(store.address) as first, duckdb.connect(copy.address) as second:
        assert answers(second) == answers(first)
    assert cli("status", copy.address).items() >= {"version": 2, "changed": False, "repair": None}.items()
    assert cli("rollback", copy.address)["version"] == 1
    copy.add_edges([("n3", "n40")])
    assert cli("refresh", copy.address)["version"] == 3
    cli("drop", copy.address, "--yes")
    copy.remove_edges([("n3", "n40")])
    assert copy.everything() == mine


def test_a_backup_restores_the_users_own_macro_over_ours(store, db, tmp_path):
    embed(db, store.load(EDGES))
    store.run("CREATE MACRO may_link(x, y) AS NOT embedding_closes_cycle(x, y)")
    assert restored(store, tmp_path).run("SELECT may_link(1, 500) AS ok") == [{"ok": True}]


def test_a_backup_restores_after_the_edges_were_renamed(store, db, tmp_path):
    options = store.load(named_edges())
    embed(db, options), embed(db, options)
    store.run("ALTER TABLE links RENAME TO moved")
    with pytest.raises(InputError, match=r"links does not exist.*Bring the old name back"):
        db.rollback()
    copy = restored(store, tmp_path)
    assert copy.run("FROM moved") == store.run("FROM moved")
    with pytest.raises(InputError, match="cannot be read from 'links'"):
        gdbembed.connect(copy.address).suggest("n3")
    gdbembed.connect(copy.address).drop()
    assert [table["name"] for table in copy.everything()[0]] == ["moved"]


def test_a_backup_restores_a_hub_whose_edges_pass_the_longest_line(store, db, tmp_path):
    count = 330_000
    source = db.import_edges(pa.table({"src": np.zeros(count, int), "dst": np.arange(1, count + 1)}))
    embedding = embed(db, source, model="gumbel-box", dim=1, epochs=1, suggestions=0, reach=False)
    copy = gdbembed.connect(restored(store, tmp_path).address)
    assert copy.load().graph.fingerprint == embedding.graph.fingerprint and copy.damage() is None


def test_lists_in_pieces_give_the_same_answers(store, db, monkeypatch):
    options, found = store.load(named_edges([(a, b) for a, b in EDGES if a < b or a % 3 == 0])), []
    for longest in (long_lists.LONGEST_LIST, 1):
        monkeypatch.setattr(long_lists, "LONGEST_LIST", longest)
        embed(db, options)
        with duckdb.connect(store.address) as connection:
            every = "SELECT a.node, b.node FROM embedding_nodes a, embedding_nodes b WHERE embedding_reaches(a.node, b.node)"
            found.append(answers(connection, [*CALLS, *VIEWS, f"{every} ORDER BY ALL"]))
    assert found[0] == found[1] and {"targets", "back", "hubs_in"} <= set(db.published()["cut"])
    assert db.load().graph.fingerprint == db.load_previous().graph.fingerprint


def test_an_attached_file_never_answers_from_another(store, db, tmp_path):
    embed(db, store.load(named_edges()))
    other = DuckDBStore(tmp_path / "other.duckdb")
    embed(gdbembed.connect(other.address), other.load(named_edges([edge[::-1] for edge in EDGES])))
    copy = restored(store, tmp_path)
    copy.remove_node("n9")
    with duckdb.connect(store.address) as own:
        expected = answers(own)
    for caller, words in (
        (other.address, "Run USE g first"),
        (copy.address, "Run USE g first"),
        (":memory:", "g.embedding needs USE"),
    ):
        with duckdb.connect(caller) as connection:
            connection.execute(f"ATTACH '{store.address}' AS g (READ_ONLY)")
            for call in CALLS:
                with pytest.raises(duckdb.Error, match=words):
                    answers(connection, [call], "g.")
            assert answers(connection, VIEWS, "g.") == expected[len(CALLS) :]
            connection.execute("USE g")
            assert answers(connection) == expected


@pytest.mark.parametrize("hiding", ["TABLE links AS FROM links LIMIT 0", "VIEW LINKS AS SELECT 'n9' a, 'n3' b"])
def test_a_temp_table_never_stands_in_for_the_edges(store, db, hiding):
    store.load(named_edges())
    store.run("CREATE VIEW v AS SELECT a AS src, b AS dst FROM links")
    embed(db, {"edges": "v"})
    with duckdb.connect(store.address) as connection:
        expected = answers(connection)
        assert (
            answers(connection, [f"WITH links AS (SELECT 'x' a, 'y' b), v AS (FROM links) {call}" for call in CALLS])
            == expected[: len(CALLS)]
        )
        connection.execute(f"CREATE TEMP {hiding}")
        for call in CALLS + VIEWS:
            with pytest.raises(duckdb.Error, match="hides the one"):
                answers(connection, [call])


@pytest.mark.parametrize(
    "setting",
    [
        "default_order = 'DESC'",
        "default_null_order = 'NULLS FIRST'",
        "default_collation = 'nocase'",
        "integer_division = true",
        "ieee_floating_point_ops = false",
        "preserve_insertion_order = false",
        "scalar_subquery_error_on_multiple_rows = false",
    ],
)
def test_no_setting_changes_an_answer(store, db, setting):
    embedding = embed(db, store.load(named_edges()))
    queries = [
        *CALLS,
        "SELECT embedding_energy('n3', 'N20'), embedding_closes_cycle('n20', 'N20')",
        "FROM embedding_successors('n20', 99)",
    ]
    with duckdb.connect(store.address) as connection:
        expected, mine = answers(connection, queries), gdbembed.connect(connection)
        connection.execute(f"SET {setting}")
        assert answers(connection, queries) == expected
        assert mine.load().graph.fingerprint == mine.read().fingerprint == embedding.graph.fingerprint
        embed(mine, {})
        assert answers(connection, queries) == expected


def test_the_time_zone_changes_no_key(store, db):
    store.load(EDGES)
    store.run("CREATE TABLE t AS SELECT to_timestamp(a * 3600) AS src, to_timestamp(b * 3600) AS dst FROM links")
    embed(db, {"edges": "t"})
    with duckdb.connect(store.address) as connection:
        connection.execute("SET TimeZone = 'Asia/Tokyo'")
        assert gdbembed.refresh(gdbembed.connect(connection))["outcome"] == "unchanged"


def test_the_users_index_on_our_table_is_kept_or_named(store, db):
    options = store.load(EDGES)
    embed(db, options)
    store.run("CREATE INDEX by_node ON embedding_store (node)")
    embed(db, options), db.rollback()
    assert store.run("SELECT table_name FROM duckdb_indexes()") == [{"table_name": "embedding_store"}]
    store.run("CREATE INDEX by_component ON embedding_store (component)")
    with pytest.raises(InputError, match=r"index 'by_component'.*Drop the index"):
        embed(db, options, reach=False)
    assert len(store.run("FROM duckdb_indexes()")) == 2 and db.published()["version"] == 1


@pytest.mark.skipif("DUCKDB_TEST_READER" not in os.environ, reason="needs a Python with an earlier release of DuckDB")
@pytest.mark.parametrize("model", ["vbc-box", "hyperbolic"])
def test_an_earlier_duckdb_queries_what_this_one_imported_and_trained(store, db, model):
    source = db.import_edges(pa.table(list(map(list, zip(*named_edges()))), ["src", "dst"]))
    store.run(
        "CREATE TABLE things AS SELECT DISTINCT src AS id, CASE WHEN len(src) = 2 THEN 'short' ELSE 'long' END AS kind FROM edges"
    )
    script = (
        "import duckdb, json, sys; c = duckdb.connect(sys.argv[1], read_only=True); "
        "print(json.dumps([duckdb.__version__, [c.sql(q).fetchall() for q in sys.argv[2:]]]))"
    )
    for options in (source, source | {"nodes": "things", "key": "id", "label": "kind"}):
        embed(db, options, model=model)
        arguments = ["-c", script, store.address, *(query.format("") for query in CALLS + VIEWS)]
        (ours, expected), (theirs, found) = (
            json.loads(subprocess.check_output([python, *arguments]), parse_float=lambda text: f"{float(text):.8g}")
            for python in (sys.executable, os.environ["DUCKDB_TEST_READER"])
        )
        assert theirs < ours and found == expected
