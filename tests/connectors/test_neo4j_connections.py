"""Which Neo4j is reached, and what happens when the connection is bad."""

import itertools
import ssl
import threading
import time

import neo4j
import pyarrow as pa
import pytest
import trustme
from gdbembed_neo4j import publishing
from gdbembed_neo4j.server import Server

import gdbembed
from tests.support.databases import EDGES, assert_whole, embed, flags
from tests.support.proxy import Proxy


@pytest.fixture
def store(neo4j_store):
    return neo4j_store


def test_a_database_that_is_named_in_any_way_is_never_the_default_one(store, cli, monkeypatch):
    options, at = flags(store.load(EDGES)), store.address
    before, routed = store.everything(), at.replace("bolt:", "neo4j:")
    for uri in (f"{at}/staging", f"{routed}/staging/", f"{routed}?database=staging", f"{at}?db=staging"):
        assert "No database 'staging'" in cli("train", uri, *options, status=2)
    assert "different databases" in cli("train", f"{at}/staging", "--database", "neo4j", status=2)
    monkeypatch.setenv("NEO4J_DATABASE", "staging")
    assert "No database 'staging'" in cli("train", at, *options, status=2)
    assert cli("inspect", f"{routed}/neo4j", *options)["edges"] == len(EDGES)
    assert store.everything() == before


def test_an_untrusted_certificate_is_named_as_the_cause(store, cli):
    options, context = flags(store.load(EDGES)), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    with Proxy(store.address, context) as proxy:
        for scheme in ("bolt+s", "neo4j+s"):
            error = cli("inspect", f"{scheme}://{proxy.address}", *options, status=2)
            assert "not trusted" in error and "+ssc" in error
        assert cli("inspect", f"bolt+ssc://{proxy.address}", *options)["edges"] == len(EDGES)


def test_a_release_that_cannot_run_the_queries_is_refused_first(store, cli, monkeypatch, tmp_path):
    options, before = flags(store.load(EDGES)), store.everything()
    (tmp_path / "edges.csv").write_text("1,2\n2,3\n")
    monkeypatch.setattr("gdbembed_neo4j.server.OLDEST", (9999, 1))
    for command in (["train", store.address, *options], ["import", tmp_path / "edges.csv", store.address]):
        assert "need 9999.1 or later" in cli(*command, status=2)
    assert store.everything() == before


def once(words, skipped=0):
    """For `Proxy.cut_at`: one of the messages with these words in it."""
    seen = itertools.count()
    return lambda sent: words in sent and next(seen) == skipped


@pytest.mark.parametrize("after_commit", [False, True])
def test_a_connection_that_is_cut_at_any_kind_of_step_changes_no_result(store, db, after_commit):
    table = pa.table(list(map(list, zip(*EDGES))), ["src", "dst"])
    with Proxy(store.address) as proxy, gdbembed.connect(f"bolt://{proxy.address}") as far:
        proxy.after_commit, proxy.cut_at = after_commit, once(b"CREATE (a)-")
        source = far.import_edges(table)
        proxy.cut_at = once(b"collect(coalesce(id(src)")
        embedding = gdbembed.train(far.read(**source), "vbc-box", dim=4, epochs=2)
        assert (embedding.graph.num_edges, embedding.graph.ignored["duplicates"]) == (len(EDGES), 0)
        steps = [b"beat: timestamp()", b"data: $data", b"SET n._gdbembed", b"SET m +=", b"REMOVE n.", b"DELETE lock"]
        far.publish(embedding)
        for words in steps:
            proxy.cut_at = once(words)
            far.publish(embedding)
            assert_whole(store, db)
        proxy.cut_at = once(b"SET new = link")
        assert far.write_suggestions() == len(store.run("MATCH ()-[r:GDBEMBED_SUGGESTS_embedding]->() RETURN 1"))
        assert proxy.cuts == 3 + len(steps)
        proxy.cut_all()  # as while training
        assert far.publish(embedding) == 2 + len(steps) and far.damage() is None
    assert not store.run("MATCH (lock:_GdbembedLock) RETURN lock")


@pytest.mark.parametrize("hidden", [False, True])
def test_a_reader_under_another_user_gets_the_wait(store, db, monkeypatch, hidden):
    """Community Edition shows every query. With `hidden`, the writer is blind, as under another edition."""
    embedding, outcome = embed(db, store.load(EDGES)), []
    monkeypatch.setattr(publishing, "READERS_WAIT", 3)
    if hidden:
        monkeypatch.setattr(Server, "shows_all_queries", False)
        monkeypatch.setattr(publishing, "READERS", "RETURN []")
    held = db.queries()["energy"].replace(
        " AS names\n", " AS names\nCALL (state) { MATCH (g:Gate) SET g.seen = 1 }\n", 1
    )
    store.run("CREATE (:Gate)")
    store.run("CREATE USER reader IF NOT EXISTS SET PASSWORD 'a-password' CHANGE NOT REQUIRED")
    with (
        neo4j.GraphDatabase.driver(store.address, auth=("reader", "a-password")) as other,
        store.driver.session() as session,
    ):
        gate = session.begin_transaction()
        gate.run("MATCH (g:Gate) SET g.seen = 0").consume()
        reader = threading.Thread(target=lambda: outcome.extend(other.execute_query(held, src=4, dst=30).records))
        reader.start()
        while not store.run("SHOW TRANSACTIONS YIELD status WHERE status STARTS WITH 'Blocked' RETURN status"):
            time.sleep(0.05)
        (writer := threading.Thread(target=db.publish, args=(embedding,))).start()
        while db.published()["version"] == 1:
            time.sleep(0.05)
        time.sleep(0.7)
        gate.close(), reader.join(), writer.join()
    store.run("DROP USER reader")
    assert outcome[0]["energy"] == pytest.approx(embedding.energy([4], [30])[0], 1e-4)
