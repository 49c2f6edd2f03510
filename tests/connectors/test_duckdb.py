"""What is particular to DuckDB."""

import datetime
import os
import re
import resource
import sqlite3
import subprocess
import sys
import uuid
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
from gdbembed_duckdb import opening

import gdbembed
from gdbembed import InputError, LockedError
from tests.support.databases import EDGES, assert_whole, embed, every_listed_key
from tests.support.graphs import community_edges
from tests.support.launcher import start
from tests.support.stores import DuckDBStore


@pytest.fixture
def store(duckdb_store):
    return duckdb_store


@pytest.mark.parametrize(
    ("kind", "make"),
    [
        ("UUID", lambda n: uuid.UUID(int=n * 2**120 + 5)),
        ("HUGEINT", lambda n: 2**126 + n),
        ("UBIGINT", lambda n: 2**64 - 1 - n),
        ("SMALLINT", int),
        ("DATE", lambda n: datetime.date(2020, 1, 1) + datetime.timedelta(n)),
        ("DECIMAL(9,2)", lambda n: Decimal(n * 25) / Decimal("100.00") + Decimal("0.00")),
        ("DOUBLE", lambda n: n / 3),
    ],
)
def test_keys_of_any_usual_type(store, db, kind, make):
    store.run(f"CREATE TABLE t (src {kind}, dst {kind})")
    store.run(
        "INSERT INTO t SELECT unnest($a), unnest($b)",
        a=[str(make(a)) for a, _ in EDGES],
        b=[str(make(b)) for _, b in EDGES],
    )
    embedding = embed(db, {})
    assert set(store.vectors()) == set(map(make, range(60)))
    assert db.score(make(4), make(9))["energy"] == pytest.approx(embedding.energy([make(4)], [make(9)])[0], 1e-4)


def test_a_callers_columns_are_not_captured(store, db):
    embedding = embed(db, store.load(EDGES))
    expected = pytest.approx(embedding.energy([5, 6], [30, 31]).tolist(), 1e-4)
    for first, second in [("dst", "src"), ("node", "id"), ("key", "type"), ("lo", "energy"), ("k", "src_type")]:
        for alias in ("a", "q", "p", "s"):
            rows = f"(VALUES (5, 30), (6, 31)) {alias}({first}, {second})"
            found = store.run(f"SELECT embedding_energy({first}, {alias}.{second}) AS e FROM {rows} ORDER BY {first}")
            assert [row["e"] for row in found] == expected
        found = store.run(
            f"SELECT r.node FROM (VALUES (5), (6)) s({first}), embedding_successors({first}, 2) r ORDER BY s.{first}, probability DESC"
        )
        assert [row["node"] for row in found] == [
            row["node"] for node in (5, 6) for row in embedding.successors(node, 2)
        ]
    assert store.run("SELECT embedding_energy(5.5, 30) AS a, embedding_energy('x', 30) AS b") == [
        {"a": None, "b": None}
    ]


def test_broken_rows_are_counted_and_a_referenced_node_table_is_left_alone(store, db):
    store.run(
        "CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT); INSERT INTO people SELECT range, 'x' FROM range(61)"
    )
    store.run(
        "CREATE INDEX by_name ON people (name); CREATE TABLE pets (owner INTEGER REFERENCES people (id)); INSERT INTO pets VALUES (1)"
    )
    options = store.load([*EDGES, (1, None), (None, None), (1, 500)])
    people = store.run("FROM people")
    graph = embed(db, options | {"nodes": "people"}).graph
    assert (graph.num_edges, graph.ignored["null_ends"], graph.ignored["unknown_ends"]) == (len(EDGES), 2, 1)
    assert store.run("FROM people") == people


def test_foreign_keys_and_labels_give_types(store, db):
    store.run("CREATE TABLE users (id INT PRIMARY KEY); CREATE TABLE items (id TEXT PRIMARY KEY)")
    store.run("CREATE TABLE orders (u INT REFERENCES users (id), i TEXT REFERENCES items (id))")
    store.run(
        "INSERT INTO users VALUES (7), (8); INSERT INTO items VALUES ('7'); INSERT INTO orders VALUES (7, '7'), (8, '7')"
    )
    graph = db.read(edges="orders", src="u", dst="i")
    assert (graph.nodes.types, graph.num_nodes, graph.num_edges) == (("items", "users"), 3, 2)
    options = store.load(EDGES) | {"nodes": "kinds", "key": "id", "label": "kind"}
    store.run("CREATE TABLE kinds AS SELECT range AS id, if(range % 2 = 0, 'even', 'o''dd') AS kind FROM range(60)")
    embed(db, options)
    rows = db.predict(3, 100)
    assert {(r["node"], r["type"]) for r in rows} == {
        (n, "o'dd" if n % 2 else "even") for n in range(60) if n != 3 and (3, n) not in EDGES
    }
    store.run("INSERT INTO kinds VALUES (3, 'even')")
    with pytest.raises(InputError, match="key 3 belongs to nodes of several types"):
        db.read(**options)


def test_what_is_missing_is_named_with_what_is_there(store, cli, tmp_path):
    store.load(EDGES)
    assert "graph.duckdb" in cli("train", tmp_path / "grpah.duckdb", status=2)
    assert "graph.duckdb" in cli("import", tmp_path / "no.csv", tmp_path / "new.duckdb", status=2)
    assert [path.name for path in tmp_path.iterdir()] == ["graph.duckdb"]
    assert "'links'" in cli("train", store.address, status=2)
    assert "'links'" in cli("train", store.address, "--edges", "lnks", status=2)
    assert "'a', 'b'" in cli("train", store.address, "--edges", "links", "--src", "x", "--dst", "b", status=2)
    assert "one SELECT" in cli("train", store.address, "--query", "SELECT 1 src, 2 dst; DROP TABLE links", status=2)
    ends = "--edges", "links", "--src", "a", "--dst", "b"
    assert "--rel-column" in cli("train", store.address, *ends, "--rel", "X", status=2)
    (tmp_path / "edges.csv").write_text("src,dst\n1,2\n")
    assert "not a DuckDB file" in cli("train", tmp_path / "edges.csv", status=2)
    sqlite3.connect(tmp_path / "other.db").execute("CREATE TABLE t (a)").connection.close()
    assert "not a DuckDB file" in cli("train", tmp_path / "other.db", status=2)
    store.load([])
    assert "no edges" in cli("train", store.address, "--src", "a", "--dst", "b", status=2)


def test_an_open_connection_stays_open_and_views_in_schemas_work():
    connection = duckdb.connect()
    connection.execute(
        'CREATE SCHEMA s; CREATE VIEW s.v AS SELECT range AS "From", (range + 1) % 9 AS "To" FROM range(9)'
    )
    with gdbembed.connect(connection) as db:
        embed(db, {})
    assert connection.sql("SELECT count(*) FROM embedding_successors(1, 100)").fetchall() == [(7,)]


def test_the_macros_work_in_an_attached_file(store, db):
    embed(db, store.load(EDGES))
    with duckdb.connect() as connection:
        connection.execute(f"ATTACH '{store.address}' AS other (READ_ONLY); USE other")
        assert connection.sql("SELECT count(*) FROM embedding_successors(1, 3)").fetchall() == [(3,)]


def test_the_file_is_free_during_training_and_a_held_one_exits_4(store, db, cli):
    options = store.load(EDGES)
    hold = [
        sys.executable,
        "-c",
        "import duckdb, sys; c = duckdb.connect(sys.argv[1]); print(flush=True); input()",
        store.address,
    ]
    graph = db.read(**options)
    with subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"\n"
        embedding = gdbembed.train(graph, "vbc-box", dim=2, epochs=1)
        assert f"(PID {holder.pid})" in cli("status", store.address, "--wait", 0.2, status=4)
        holder.communicate(b"\n")
    assert db.publish(embedding) == 1


def test_a_failed_write_leaves_the_old_version(store, db):
    embed(db, store.load(EDGES))
    before, embedding = store.vectors(), gdbembed.train(db.read(), "gumbel-box", dim=2, epochs=1)
    store.run("DROP TABLE links")
    with pytest.raises(InputError, match="links"):
        db.publish(embedding)
    assert store.vectors() == before


def test_append_never_changes_a_key(store, cli, tmp_path):
    (tmp_path / "a.csv").write_text("1,2\n2,3\n")
    (tmp_path / "b.csv").write_text("007,2\n2,7\n")
    cli("import", tmp_path / "a.csv", store.address)
    assert "'007'" in cli("import", tmp_path / "b.csv", store.address, "--append", status=2)
    assert len(store.run("FROM edges")) == 2


def test_queries_import_no_training_code(store, db):
    embed(db, store.load(EDGES))
    script = (
        "import sys, atexit; from gdbembed_cli.main import run; atexit.register(lambda: print(*sys.modules)); run()"
    )
    for command in (
        ["--help"],
        ["status", store.address],
        ["score", store.address, "1", "2"],
        ["predict", store.address, "1"],
    ):
        loaded = subprocess.run(
            [sys.executable, "-c", script, *command], capture_output=True, text=True, check=True
        ).stdout.split()
        assert not {"torch", "numba", "sympy", "scipy"} & set(loaded)


def test_running_out_of_space_leaves_the_old_version(store, db, cli):
    embed(db, store.load(community_edges(400)))
    limit = (os.path.getsize(store.address) // 4,) * 2
    with start(
        "train", store.address, "--dim", 512, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    ) as process:
        error = process.communicate()[1]
    assert process.returncode == 1 and error.splitlines()[-1].startswith("Error: DuckDB") and "Traceback" not in error
    assert db.published()["version"] == 1
    assert_whole(store, db)
    assert cli("refresh", store.address, "--force")["version"] == 2


@pytest.mark.parametrize("file", ["graph.duckdb", "graph.db"])
def test_the_users_connection_keeps_its_lock_and_its_settings(tmp_path, file):
    store = DuckDBStore(tmp_path / file)
    options, db = store.load(EDGES), gdbembed.connect(store.address)
    settings = "SELECT name, value FROM duckdb_settings() ORDER BY name"
    intrude = [sys.executable, "-c", "import duckdb, sys; duckdb.connect(sys.argv[1])", store.address]
    with duckdb.connect(store.address) as mine:
        before = mine.sql(settings).fetchall()
        for opened in (db, gdbembed.connect(mine)) * 3:
            opened.read(**options)
        embed(db, options)
        assert mine.sql(settings).fetchall() == before
        assert "Could not set lock" in subprocess.run(intrude, capture_output=True, text=True).stderr


def test_a_read_only_connection_of_this_process_is_named_as_the_cause(store, db):
    options = store.load(EDGES)
    with duckdb.connect(store.address, read_only=True), pytest.raises(LockedError, match="This process has"):
        embed(db, options)


def test_windows_words_for_a_held_file_are_known():
    message = (
        'IO Error: Cannot open file "g.duckdb": The process cannot access the file because it is being used by another '
        "process.\r\n\nFile is already open in \nC:\\Python\\python.exe (PID 4711)"
    )
    assert re.search(opening.HELD, message)
    assert re.search(opening.HOLDER, message)[1] == "C:\\Python\\python.exe (PID 4711)"


@pytest.mark.parametrize("target", ["md:shop", "ducklake:lake.ducklake", ":memory:"])
def test_what_is_no_file_is_refused_at_once(cli, tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    assert "does not name a DuckDB file" in cli("demo", target, status=2)
    assert not list(tmp_path.iterdir())


def test_a_new_file_has_the_oldest_storage_version(store, db):
    db.import_edges(pa.table({"src": [1], "dst": [2]}))
    version = "SELECT tags['storage_version'] AS v FROM duckdb_databases() WHERE NOT internal"
    assert store.run(version) == [{"v": "v1.0.0+"}]


@pytest.mark.parametrize(
    ("harm", "outcome"),
    [("DROP MACRO embedding_reaches", "repaired"), ("DELETE FROM embedding_store WHERE node = 3", "published")],
)
def test_status_sees_what_was_removed_of_ours_and_refresh_mends_it(store, db, cli, harm, outcome):
    embed(db, store.load(EDGES))
    store.run(harm)
    assert "went missing" in cli("status", store.address)["repair"]
    assert cli("refresh", store.address)["outcome"] == outcome
    assert db.reaches(3, 9) and cli("status", store.address)["repair"] is None


def test_a_call_for_each_row_of_a_table_takes_memory_in_proportion_to_the_nodes(store, db):
    embedding = embed(db, store.load(community_edges(20_000, 2)), epochs=1, suggestions=0, reach=False)
    calls = "SELECT s.node FROM range(3) t(n), embedding_successors(t.n, 1) s ORDER BY t.n"
    rows = store.run(f"SET memory_limit = '200MB'; SET temp_directory = ''; {calls}")
    assert rows == [{"node": embedding.successors(node, 1)[0]["node"]} for node in range(3)]


@pytest.mark.parametrize("typed", [False, True])
def test_every_macro_gives_the_same_for_each_row_of_a_table_as_alone(store, db, typed):
    options = store.load(EDGES, isolated=[99])
    store.run("ALTER TABLE things ADD kind TEXT; UPDATE things SET kind = CASE WHEN id < 30 THEN 'low' ELSE 'high' END")
    embed(db, options | ({"label": "kind"} if typed else {}))
    nodes = (1, 40, 99, 500)
    lists = [
        "successors({}, 3)",
        "predecessors({}, 3)",
        "shortcuts({}, 3)",
        "suggestions_for({}, 3)",
        "suggestions_for({}, 12, incoming := true, among := 'embedding_nodes')",
        "suggestions_from([{}], 3)",
        "similar({}, 3)",
        "cycles({}, 3, 0.1)",
    ]
    values = ["energy({}, 5)", "reaches({}, 5)", "reaches(99, {})", "closes_cycle(5, {})"]
    with duckdb.connect(store.address) as connection:
        for call in [
            *(f"embedding_{call}" for call in lists),
            *(f"LATERAL (SELECT embedding_{call})" for call in values),
        ]:
            each = f"SELECT t.n, r.* FROM (SELECT unnest({list(nodes)}) AS n) t, {call.format('t.n')} r"
            alone = " UNION ALL ".join(f"SELECT {n}, r.* FROM (SELECT 1), {call.format(n)} r" for n in nodes)
            found, expected = (connection.sql(f"FROM ({query}) ORDER BY ALL").fetchall() for query in (each, alone))
            assert [pytest.approx(row[-1]) for row in found] == [row[-1] for row in expected] != []
            assert [row[:-1] for row in found] == [row[:-1] for row in expected]


def test_replace_keeps_all_of_a_table_but_its_rows_or_is_refused(store, db):
    store.run(
        "CREATE TABLE mine (src INT NOT NULL, dst INT, PRIMARY KEY (src, dst)); INSERT INTO mine VALUES (1, 2), (5, 6)"
    )
    db.import_edges(pa.table({"src": ["a"], "dst": ["b"]}))
    store.run("ALTER TABLE edges ADD weight INT")
    before, rows = store.everything(), pa.table({"src": [1], "dst": [2]})
    with pytest.raises(InputError, match="would lose the columns 'weight'"):
        db.import_edges(rows, replace=True)
    db.import_edges(rows, "mine", replace=True)
    assert store.everything() == (*before[:2], [before[2][0], [{"src": 1, "dst": 2}]])


@pytest.mark.parametrize("command", [["refresh"], ["train"], ["select", "--spaces", "vbc-box", "--dims", "2"]])
def test_work_that_a_reader_kept_from_being_written_is_published_by_the_next_run(
    store, db, cli, tmp_path, monkeypatch, command
):
    embed(db, store.load([(f"key{a}", f"key{b}") for a, b in EDGES]))
    store.add_edges([("key3", "key40")])
    hold = "import duckdb, sys; c = duckdb.connect(sys.argv[1], read_only=True); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", hold, store.address], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as reader:
        reader.stdout.readline()
        error = cli(command[0], store.address, *command[1:], "--wait", 0.1, status=1)
        reader.communicate(b"\n")
    assert f"(PID {reader.pid})" in error and "is kept" in error
    (kept,) = (tmp_path / "checkpoints").iterdir()
    assert b"key40" not in kept.read_bytes()
    monkeypatch.delattr("gdbembed.training.state.TrainState.epoch")
    assert cli(command[0], store.address, *command[1:])["version"] == 2 and not kept.exists()
    assert db.reaches("key3", "key40") and db.suggest("key3") and not db.changed()


def test_a_node_whose_row_was_deleted_is_in_no_answer(store, db):
    embed(db, store.load(EDGES, isolated=[99]))
    first = db.suggest(20)[0]["dst"]
    store.run("DELETE FROM things WHERE id = $id", id=first)
    assert first not in every_listed_key(store, db, [20])
