"""Which tables, queries and keys make a graph in DuckDB."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import gdbembed
from gdbembed import InputError
from tests.support.databases import EDGES, embed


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


@pytest.mark.parametrize("nodes", [False, True])
def test_keys_compare_as_their_collation_says(store, db, cli, nodes):
    store.run("CREATE TABLE t (src TEXT COLLATE NOCASE, dst TEXT COLLATE NOCASE)")
    store.run("INSERT INTO t SELECT 'Key' || range, 'KEY' || (range + 1) FROM range(39)")
    store.run("CREATE TABLE n AS SELECT ('key' || range) COLLATE NOCASE AS id FROM range(40)")
    embedding = embed(db, {"edges": "t"} | ({"nodes": "n", "key": "id"} if nodes else {}))
    assert (embedding.graph.num_nodes, embedding.graph.num_edges) == (40, 39)
    assert db.reaches("key0", "kEy39") and db.closes_cycle("key39", "KEY0") and not db.closes_cycle("key0", "KEY39")
    assert len(cli("reaches", store.address, "kEy0", "kEy5")["path"]) == 6
    assert len(db.predict("key3", 100)) == 38
    store.run("INSERT INTO t VALUES ('kEY2', 'KEy0')")
    assert [[key.lower() for key in row["path"]] for row in db.cycles("key1", 9, 1)] == [
        ["key1", "key2", "key0", "key1"]
    ]
    for row in db.cycles("key1", 6, 0):
        assert len({key.lower() for key in row["path"]}) == len(row["path"]) - 1


def test_an_argument_is_never_rounded_to_a_key(store, db):
    for kind, key, near in (("DOUBLE", 2**53, 2**53 + 1), ("DECIMAL(9,2)", 0.25, 0.251), ("HUGEINT", 8, 7.5)):
        store.run(f"CREATE OR REPLACE TABLE t (src {kind}, dst {kind}); INSERT INTO t VALUES (1, {key}), (2, 1)")
        embed(db, {"edges": "t"})
        assert store.run(f"SELECT embedding_reaches(2, {key}) AS a, embedding_reaches(2, {near}) AS b") == [
            {"a": True, "b": None}
        ]


def test_a_column_that_changed_its_type_merges_no_keys(store, db):
    embed(db, store.load([(1, 7), (8, 2)]))
    store.run("CREATE OR REPLACE TABLE links AS FROM (VALUES ('1', '7'), ('007', '2')) t(a, b)")
    with pytest.raises(InputError, match="key 007 in 'a' does not fit"):
        db.closes_cycle(2, 1)


def two_counters(store, columns, customers=300, products=700):
    """Orders whose customers and products are both numbered from 1."""
    store.run(f"CREATE TABLE t ({columns})")
    ends = np.random.default_rng(0).integers(1, [[customers], [products]], (2, 9000))
    store.run("INSERT INTO t SELECT unnest($a), unnest($b)", a=ends[0].tolist(), b=ends[1].tolist())
    return dict(zip(("edges", "src", "dst"), ["t", *(column.split()[0] for column in columns.split(","))]))


@pytest.mark.parametrize(
    ("columns", "products", "words"),
    [
        ("customer_id INT, product_id INT", 300, "by their names"),
        ("userId BIGINT, movieid TEXT", 300, "by their names"),
        ("ship_id INT, harbour_id INT", 300, "a table of its name"),
        ("src INT, dst TEXT", 300, "INTEGER and the other VARCHAR"),
        ("a INT, b INT", 700, "different ranges"),
    ],
)
def test_ends_that_are_different_things_are_never_merged_unasked(store, db, columns, products, words):
    store.run("CREATE TABLE ships (id INT); CREATE TABLE harbours (id INT)")
    options = two_counters(store, columns, products=products)
    for given in (options, {"query": f"SELECT {options['src']} AS src, t.{options['dst']} AS dst FROM t"}):
        with pytest.raises(InputError, match=f"{words}.*--src-type and --dst-type, or give --same-type"):
            db.read(**given)
    assert db.read(**options, src_type="one", dst_type="other").num_nodes == 298 + products
    assert embed(db, options | {"same_type": True}, epochs=1).graph.num_nodes == products - 1
    assert gdbembed.refresh(db)["outcome"] == "unchanged"


@pytest.mark.parametrize(
    ("columns", "products"),
    [
        ("follower_id INT, followee_id INT", 700),
        ("from_user INT, to_user TEXT", 700),
        ("category_id INT, parent_category_id INT", 700),
        ("employee_id INT, manager_id INT", 300),
        ("src INT, dst BIGINT", 300),
    ],
)
def test_ends_of_one_kind_need_no_word(store, db, columns, products):
    assert db.read(**two_counters(store, columns, products=products)).num_nodes == products - 1


def test_a_key_that_comes_to_be_at_both_ends_stops_the_refresh(store, db, cli, tmp_path):
    (tmp_path / "orders.csv").write_text("customer,product\n" + "".join(f"{a},{b + 100}\n" for a, b in EDGES))
    cli("import", tmp_path / "orders.csv", store.address)
    embed(db, {})
    store.run("INSERT INTO edges VALUES (105, 110)")
    assert "customer and product seem to be different things" in cli("refresh", store.address, status=2)
