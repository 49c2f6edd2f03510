"""Which tables, queries and keys make a graph in DuckDB."""

import duckdb
import pyarrow as pa
import pytest

import gdbembed
from gdbembed import InputError
from tests.connectors.test_contract import EDGES, embed


@pytest.fixture
def store(duckdb_store):
    return duckdb_store


@pytest.fixture
def connection(store):
    store.load(EDGES, names=("links", "src", "dst"))
    with duckdb.connect(store.address) as opened:
        yield opened


@pytest.mark.parametrize(
    ("setup", "options", "words"),
    [
        ("CREATE TEMP TABLE t AS FROM links", {"edges": "t"}, "TEMP or registered table 't'"),
        ("CREATE TEMP TABLE links AS FROM links", {"edges": "links"}, "TEMP or registered table 'links'"),
        ("CREATE TEMP TABLE t AS SELECT 1 AS id", {"edges": "links", "nodes": "t", "key": "id"}, "TEMP"),
        ("CREATE TEMP MACRO f(x) AS x; CREATE VIEW v AS SELECT f(src) AS src, dst FROM links", {"edges": "v"}, "'f'"),
        ("", {"query": "FROM frame"}, "TEMP or registered view 'frame'"),
        ("", {"query": "SELECT double_it(src) AS src, dst FROM links"}, "function 'double_it'"),
        ("SET VARIABLE n = 3", {"query": "FROM links WHERE src > getvariable('n')"}, "getvariable"),
        ("", {"query": "FROM h.edges"}, "attached database 'h'"),
        ("CREATE VIEW v AS FROM h.main.edges; CREATE MACRO m() AS TABLE FROM v", {"query": "FROM m()"}, "database 'h'"),
        ("", {"edges": "h.edges"}, "Run USE h"),
        ("CREATE VIEW v AS FROM read_parquet(['e*.parquet'])", {"edges": "v"}, "only from this folder"),
        ("CREATE SCHEMA graph; CREATE TABLE graph.graph.t AS FROM links", {"edges": "graph.t"}, "Rename the file"),
    ],
)
def test_a_graph_that_the_next_connection_cannot_read_is_refused_before_training(
    connection, tmp_path, monkeypatch, setup, options, words
):
    monkeypatch.chdir(tmp_path)
    connection.execute("COPY links TO 'e.parquet'; ATTACH ':memory:' AS h; CREATE TABLE h.edges AS FROM links")
    connection.register("frame", pa.table({"src": [1], "dst": [2]}))
    connection.create_function("double_it", lambda x: 2 * x, ["BIGINT"], "BIGINT")
    connection.execute(setup or "SELECT 1")
    with pytest.raises(InputError, match=words):
        gdbembed.connect(connection).read(**options)


def test_names_of_its_own_database_and_common_table_expressions_are_no_obstacle(connection):
    query = "WITH h AS (FROM graph.main.links) SELECT abs(src) AS src, unnest([dst]) AS dst FROM h"
    for options in ({"edges": "graph.links"}, {"query": query}):
        assert gdbembed.connect(connection).read(**options).num_edges == len(EDGES)


def test_a_database_in_memory_may_read_anything_of_its_connection():
    connection = duckdb.connect()
    connection.register("frame", pa.table(list(map(list, zip(*EDGES))), ["src", "dst"]))
    embed(db := gdbembed.connect(connection), {"edges": "frame"})
    assert len(db.predict(3, 4)) == 4


@pytest.mark.parametrize("query", ["FROM 'e.parquet'", "FROM read_parquet('e*.parquet')"])
def test_a_relative_path_is_found_from_another_folder(store, db, tmp_path, monkeypatch, query):
    monkeypatch.chdir(tmp_path)
    store.load(EDGES, names=("links", "src", "dst"))
    store.run("COPY links TO 'e.parquet'")
    embed(db, {"query": query})
    monkeypatch.chdir("/")
    assert gdbembed.refresh(db)["outcome"] == "unchanged" and len(db.predict(3, 4)) == 4


def test_what_we_wrote_is_no_graph(store, db):
    embed(db, store.load(EDGES))
    store.run("CREATE VIEW more AS SELECT src, dst FROM embedding_suggestions")
    for options in ({"edges": "embedding_suggestions"}, {"edges": "more"}):
        with pytest.raises(InputError, match="a part of an embedding"):
            db.read(**options)


def test_keys_that_a_wider_type_would_merge_are_refused(store, db):
    store.run(
        f"CREATE TABLE t (src BIGINT, dst DOUBLE); INSERT INTO t VALUES (1, 2), (2, {2**53}), (3, 'nan'), (0, -0e0)"
    )
    graph = db.read()
    assert (graph.num_edges, graph.ignored["null_ends"], graph.ignored["loops"]) == (2, 1, 1)
    store.run(f"INSERT INTO t VALUES ({2**53 + 1}, 1)")
    with pytest.raises(InputError, match=f"The key {2**53 + 1} in 'src' does not fit DOUBLE"):
        db.read()
