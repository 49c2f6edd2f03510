"""What is particular to Neo4j."""

import resource
import threading
import time

import pyarrow as pa
import pytest
from gdbembed_neo4j import lease, publishing, reading
from gdbembed_neo4j.batches import in_batches

import gdbembed
from gdbembed import InputError, LockedError
from tests.support.databases import EDGES, client, embed, flags
from tests.support.graphs import edge_set, graph_of, shopping_edges
from tests.support.neo4j_server import free_port
from tests.support.relations import films, graph_of_triples


@pytest.fixture
def store(neo4j_store):
    return neo4j_store


def test_pages_of_any_size_give_the_same_graph(store, db, monkeypatch):
    edges = [*EDGES, *((1000, n) for n in range(60))]
    options = store.load(edges)
    monkeypatch.setattr(reading, "INTEGERS_A_PAGE", 20)
    monkeypatch.setattr(reading, "KEYS_A_PAGE", 25)
    for given in (options, store.query_options(0)):
        assert edge_set(db.read(**given)) == edge_set(graph_of(edges))


def test_pages_keep_each_edges_relation(store, db, monkeypatch):
    store.load_triples(films(15))
    whole = db.read()
    monkeypatch.setattr(reading, "INTEGERS_A_PAGE", 20)
    monkeypatch.setattr(reading, "KEYS_A_PAGE", 25)
    assert db.read().fingerprint == whole.fingerprint == graph_of_triples(films(15)).fingerprint


def test_a_key_with_a_usual_name_is_taken_if_it_tells_the_nodes_apart(store, db):
    store.run("UNWIND range(0, 9) AS i CREATE (:User {name: 'Kim', userId: i})-[:OWNS]->(:Car {id: 1, title: i})")
    assert db.read().source.keys == {"Car": "title", "User": "userId"}


def test_labels_and_keys_are_found_where_there_is_one_reading(store, db):
    store.run("CREATE CONSTRAINT FOR (p:Person) REQUIRE p.name IS UNIQUE")
    store.run("UNWIND range(0, 9) AS i CREATE (:Person:Actor {name: toString(i)})-[:IN]->(:Movie {year: i})")
    with pytest.raises(InputError, match=r"key of Movie.*'year'"):
        db.read()
    embed(db, {"key": "Movie.year"})
    assert db.read().nodes.types == ("Movie", "Person")
    assert {type(row["node"]) for row in db.predict("3", node_type="Person")} == {int}
    assert {type(row["node"]) for row in db.predict("3", incoming=True, node_type="Movie")} == {str}


def test_nodes_without_labels_work_and_ours_are_never_among_them(store, db):
    store.run("UNWIND range(0, 9) AS i CREATE ({name: 'a' + i})-[:R]->({name: 'b' + i})")
    embed(db, {"key": "name"})
    assert (db.read().num_nodes, db.read(key="name").num_nodes, len(db.predict("a1", 100))) == (20, 20, 18)


def test_a_missing_or_repeated_key_gives_the_count_and_an_example(store, db):
    options = store.load(EDGES)
    store.run("CREATE (:Thing {id: 7})")
    with pytest.raises(InputError, match=r"1 values of the key 'id' are repeated, such as 7 on 2"):
        db.read(**options)
    store.run("CREATE (:Thing {colour: 'red'}), (:Thing {colour: 'red'})")
    with pytest.raises(InputError, match=r"2 of 63 have no key 'id'.*'colour'"):
        db.read(**options)


def test_each_mistake_gets_one_line_and_no_credential(store, cli, monkeypatch):
    options = flags(store.load(EDGES))
    before, at = store.everything(), store.address
    cases = [
        ([f"bolt://127.0.0.1:{free_port()}"], 1, "Cannot reach"),
        ([at.replace("://", "://neo4j:hunter2@")], 2, "Leave credentials out"),
        ([at, "--database", "nope"], 2, "'neo4j'"),
        ([at, "--rel", "NOPE"], 2, "'LINKS'"),
        ([at, "--label", "Nope"], 2, "'Thing'"),
        ([at, "--key", "a\\u0060b"], 2, "cannot be quoted"),
        ([at, "--query", "MATCH (src)-->(dst) DETACH DELETE src RETURN src, dst"], 2, "only read"),
        ([at, "--query", "MATCH (a) RETURN a"], 2, "src and dst"),
    ]
    for arguments, status, words in cases:
        error = cli("train", *arguments, status=status).splitlines()
        assert words in error[-1] and error[-1].startswith("Error") and "hunter2" not in "".join(error)
    monkeypatch.setenv("NEO4J_PASSWORD", "hunter2")
    assert (
        cli("train", at, *options, status=2)
        == "Error: Neo4j refused the login. Check NEO4J_USERNAME and NEO4J_PASSWORD.\n"
    )
    assert store.everything() == before


@pytest.mark.cypher
def test_saved_queries_follow_the_same_model_and_fail_for_another_unless_they_need_none(store, db):
    options = store.load(EDGES)
    embed(db, options, orientation="source")
    saved, given = db.queries(), {"src": 4, "dst": 30, "node": 4, "k": 3, "max_length": 3, "min_probability": 0.01}
    given["nodes"] = [4, 5]
    embedding = embed(db, options, orientation="target", dim=9)
    assert store.run(saved["energy"], **given) == [{"energy": pytest.approx(embedding.energy([4], [30])[0], 1e-4)}]
    assert store.run(saved["successors"], **given) == db.predict(4, 3)
    of_the_model = {"energy", "probability", "successors", "predecessors", "shortcuts", "anomalies"}
    for model in ("gumbel-box", "hyperbolic"):
        embed(db, options, model=model)
        for query in saved.keys() - of_the_model:
            assert store.run(saved[query], **given) == client(store, db, query, **given) != []
    for change, stale in ((lambda: None, of_the_model), (lambda: embed(db, options | {"undirected": True}), saved)):
        change()
        for query in stale:
            with pytest.raises(Exception, match="print it again"):
                store.run(saved[query], **given)
    db.drop()
    assert store.run(saved["closes_cycle"], **given) == [{"closes_cycle": True}]
    with pytest.raises(Exception, match="print it again"):
        store.run(saved["reaches"], **given)


@pytest.mark.cypher
def test_subqueries_drop_into_a_match(store, db):
    embedding, blocks = embed(db, store.load(EDGES)), db.queries(subquery=True)
    rows = store.run(f"MATCH (src:Thing {{id: 4}})-[a]->(dst) {blocks['energy']} RETURN dst.id AS dst, energy")
    assert [row["energy"] for row in rows] == pytest.approx(
        embedding.energy([4] * len(rows), [row["dst"] for row in rows]), 1e-4
    )
    rows = store.run(f"MATCH (src:Thing) WHERE src.id < 3 {blocks['successors']} RETURN src.id AS src, node", k=2)
    assert sorted((row["src"], row["node"]) for row in rows) == sorted(
        (n, row["node"]) for n in range(3) for row in db.predict(n, 2)
    )


def test_a_node_deleted_during_training_is_not_recreated(store, db):
    embedding = gdbembed.train(db.read(**store.load(EDGES)), "vbc-box", dim=4, epochs=1)
    store.remove_node(5)
    store.run("CREATE (:Thing {id: 500})")
    db.publish(embedding)
    assert sorted(store.vectors()) == [n for n in range(60) if n != 5]


def test_vectors_are_stored_exactly_even_if_they_have_no_direction(store, db):
    embedding = gdbembed.train(db.read(**store.load(EDGES)), "box", dim=1, epochs=1, suggestions=0)
    embedding.values["lo"][0] = 0
    for _ in range(2):  # the second is staged and copied
        db.publish(embedding)
        rows = store.run("MATCH (n:Thing) RETURN n.embedding_lo AS lo ORDER BY n.id")
        assert [row["lo"] for row in rows] == embedding.values["lo"].tolist()


def test_a_second_writer_exits_4_and_one_that_lost_its_lock_cannot_publish(store, db, cli):
    options = store.load(EDGES)
    embedding = embed(db, options)
    with db.lock():
        assert "Another run" in cli("train", store.address, status=4)
        store.run("MATCH (lock:_GdbembedLock) DELETE lock")
        with pytest.raises(LockedError, match="lost its lock"):
            db.publish(embedding)
    assert db.published()["version"] == 1


def test_a_dead_writers_lock_is_outwaited(store, db, monkeypatch):
    options = store.load(EDGES)
    monkeypatch.setattr(lease, "STALE_AFTER", 1.5)
    store.run("CREATE (:_GdbembedLock {name: 'embedding', owner: 'dead', held: true, beat: timestamp()})")
    embed(db, options)
    assert not store.run("MATCH (lock:_GdbembedLock) RETURN lock")


def two_versions(store, db):
    graph = db.read(**store.load(EDGES))
    embeddings, answers = [gdbembed.train(graph, "vbc-box", dim=4, epochs=3, seed=seed) for seed in (1, 2)], []
    for embedding in embeddings:
        db.publish(embedding)
        answers.append(client(store, db, "successors", node=9, k=60))
    return embeddings, answers


def test_a_writer_that_dies_at_any_step_leaves_one_whole_version(store, db, monkeypatch):
    embeddings, answers = two_versions(store, db)
    monkeypatch.setattr(publishing, "NODES_A_BATCH", 30)
    write = lease.Lease.write
    for survived in range(1, 100):
        steps = iter(range(survived))

        def mortal(self, *args, steps=steps, **parameters):
            if next(steps, None) is None:
                raise KeyboardInterrupt
            return write(self, *args, **parameters)

        with monkeypatch.context() as patch, gdbembed.connect(store.address) as dying:
            patch.setattr(lease.Lease, "write", mortal)
            try:
                dying.publish(embeddings[0])
                break
            except KeyboardInterrupt:
                assert client(store, db, "successors", node=9, k=60) == answers[db.load().settings.seed - 1]
        with gdbembed.connect(store.address) as next_run:
            next_run.publish(embeddings[1])
        assert client(store, db, "successors", node=9, k=60) == answers[1]
        assert not store.run("MATCH (n) WHERE any(key IN keys(n) WHERE key STARTS WITH '_gdbembed') RETURN n")
        assert len(store.run("MATCH (p:_GdbembedPart) RETURN DISTINCT p.archive")) == 3
    assert 10 < survived < 99


@pytest.mark.cypher
def test_a_reader_sees_whole_versions_through_many_publications(store, db, monkeypatch):
    embeddings, answers = two_versions(store, db)
    monkeypatch.setattr(publishing, "NODES_A_BATCH", 20)
    text, seen, done = db.queries()["successors"], [], threading.Event()

    def read():
        while not done.is_set():
            try:
                seen.append(store.run(text, node=9, k=60))
            except Exception as error:
                seen.append(error)

    reader = threading.Thread(target=read)
    reader.start()
    for turn in range(10):
        db.publish(embeddings[turn % 2])
    done.set()
    reader.join()
    assert all(answer in answers for answer in seen) and all(answer in seen for answer in answers)


@pytest.mark.cypher
def test_a_reader_that_outlasts_the_wait_gets_an_error(store, db, monkeypatch):
    embeddings, _ = two_versions(store, db)
    monkeypatch.setattr(publishing, "READERS_WAIT", 0)
    # The reader is held up after its first look at the state, by a lock on a node of the test's own.
    held = db.queries()["energy"].replace(
        " AS names\n", " AS names\nCALL (state) { MATCH (g:Gate) SET g.seen = state[0] }\n", 1
    )
    store.run("CREATE (:Gate)")
    outcome = []

    def read():
        try:
            outcome.append(store.run(held, src=4, dst=30))
        except Exception as error:
            outcome.append(error)

    with store.driver.session() as session, session.begin_transaction() as gate:
        gate.run("MATCH (g:Gate) SET g.seen = 0").consume()
        (reader := threading.Thread(target=read)).start()
        while not store.run("SHOW TRANSACTIONS YIELD status WHERE status STARTS WITH 'Blocked' RETURN status"):
            time.sleep(0.05)
        db.publish(embeddings[0])
    reader.join()
    assert "a new version replaced" in str(outcome[0])


def test_batches_shrink_when_the_server_runs_out_of_memory(store, db):
    sent = []

    def send(rows):
        count = (rows.stop - rows.start) * 60_000
        db.connector.server.run(
            "UNWIND range(1, $count) AS i RETURN size(collect($text + i))", count=count, text="x" * 2000
        )
        sent.extend(range(rows.start, rows.stop))

    in_batches(4, 4, send, sessions=1)
    assert sent == [0, 1, 2, 3]


def test_suggestions_become_relationships_only_on_request_and_never_edges(store, db, cli):
    options = store.load(EDGES)
    before = store.everything()
    embed(db, options)
    assert (
        cli("suggest", store.address, "--write")["written"]
        == 600
        == len(store.run("MATCH ()-[r:GDBEMBED_SUGGESTS_embedding]->() RETURN r.rank"))
    )
    assert db.read(key="id").num_edges == len(EDGES)
    with pytest.raises(InputError, match="name its relationship types"):
        db.read(query="MATCH (src)-->(dst) RETURN src, dst", key="id")
    db.drop()
    assert store.everything() == before


def test_a_restart_in_mid_write_and_a_read_only_database(store, db, cli, neo4j_server, monkeypatch):
    if not neo4j_server:
        pytest.skip("the server that NEO4J_TEST_URI names is not ours to restart")
    embeddings, answers = two_versions(store, db)
    monkeypatch.setattr(lease, "STALE_AFTER", 1.0)
    with monkeypatch.context() as patch, pytest.raises(gdbembed.GdbembedError, match="Lost the connection"):
        patch.setattr("gdbembed_neo4j.server.RETRY_SECONDS", 0.5)
        patch.setattr(publishing.Publisher, "_retire_earlier_readers", lambda self: neo4j_server.kill())
        db.publish(embeddings[0])
    neo4j_server.settings["server.databases.default_to_read_only"] = "true"
    try:
        neo4j_server.start()
        assert client(store, db, "successors", node=9, k=60) == answers[0]
        assert (
            cli("train", store.address, status=2).splitlines()[-1].startswith("Error: This Neo4j database is read-only")
        )
    finally:
        neo4j_server.kill()
        neo4j_server.settings["server.databases.default_to_read_only"] = "false"
        neo4j_server.start()
    assert cli("refresh", store.address, "--force")["version"] == 4


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_server_that_runs_out_of_space_keeps_a_whole_version(store, db, cli, neo4j_server, monkeypatch):
    if not neo4j_server:
        pytest.skip("the server that NEO4J_TEST_URI names is not ours to limit")
    _, answers = two_versions(store, db)
    large = gdbembed.train(db.read(), "vbc-box", dim=512, epochs=1)
    log = max(
        neo4j_server.home.glob("data/transactions/neo4j/neostore.transaction.db.*"),
        key=lambda path: path.stat().st_mtime,
    )
    resource.prlimit(neo4j_server.process.pid, resource.RLIMIT_FSIZE, (log.stat().st_size + 100_000,) * 2)
    monkeypatch.setattr(lease, "STALE_AFTER", 1.0)
    monkeypatch.setattr("gdbembed_neo4j.server.RETRY_SECONDS", 0.5)
    try:
        with pytest.raises(gdbembed.GdbembedError):
            db.publish(large)
    finally:
        neo4j_server.kill()
        neo4j_server.start()
    assert client(store, db, "successors", node=9, k=60) == answers[1]
    assert cli("refresh", store.address, "--force")["version"] == 3


def test_an_import_asks_for_labels_where_the_ends_are_different_things(store, db, cli, tmp_path):
    (file := tmp_path / "orders.csv").write_text(
        "user_id,item_id\n" + "".join(f"{a},{b}\n" for a, b in shopping_edges())
    )
    assert "--src-type and --dst-type" in cli("import", file, store.address, status=2)
    assert store.everything()[0] == []
    for mode in ([], ["--replace"]):
        cli("import", file, store.address, "--src-type", "User", "--dst-type", "Item", *mode)
        assert cli("inspect", store.address).items() >= {"types": {"Item": 30, "User": 40}, "duplicates": 0}.items()
    assert db.read(**cli("import", file, store.address, "--same-type", "--rel", "ONE")["source"]).num_nodes == 40


def test_replace_loses_nothing_that_the_user_made(store, db):
    rows = pa.table({"src": [1], "dst": [2]})
    store.load(EDGES)
    db.import_edges(pa.table({"src": [5, 6], "dst": [6, 7]}))
    db.import_edges(rows, "WEIGHED")
    store.run("MATCH ()-[r:WEIGHED]->(), (n:Node {id: 7}) SET r.weight = 2, n:Mine")
    before = store.everything()
    for rel in ("LINKS", "WEIGHED"):
        with pytest.raises(InputError, match="would lose"):
            db.import_edges(rows, rel, replace=True)
    assert store.everything() == before
    db.import_edges(rows, replace=True)
    assert store.run("MATCH (n:Node) RETURN n.id AS id ORDER BY id") == [{"id": 1}, {"id": 2}, {"id": 7}]
