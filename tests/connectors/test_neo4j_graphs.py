"""A Neo4j graph that an application edits, and the options that say what it is."""

import pytest
from gdbembed_neo4j.resolving import may_read_any_type

import gdbembed
from gdbembed import InputError
from tests.support.databases import EDGES, client, embed, nodes_of

pytestmark = pytest.mark.cypher


@pytest.fixture
def store(neo4j_store):
    return neo4j_store


@pytest.mark.parametrize("harm", ["SET n = {id: 7}", "REMOVE n.embedding_hubs_out", "SET n = properties(o), n.id = 7"])
def test_status_sees_overwritten_values_and_refresh_repairs_them(store, db, cli, harm):
    options = store.load(EDGES)
    embed(db, options, seed=1), embed(db, options)
    before = store.vectors(), db.suggest(7), db.reaches(7, 9)
    store.run(f"MATCH (n:Thing {{id: 7}}), (o:Thing {{id: 8}}) {harm}")
    assert "overwritten" in cli("status", store.address)["repair"]
    assert cli("refresh", store.address).items() >= {"outcome": "repaired", "version": 2}.items()
    assert (store.vectors(), db.suggest(7), db.reaches(7, 9)) == before
    assert cli("refresh", store.address)["outcome"] == "unchanged" and db.rollback() == 1


def test_a_clone_is_an_unknown_node(store, db):
    embed(db, store.load(EDGES))
    first = db.predict(20, 1)[0]["node"]
    store.run("MATCH (n:Thing {id: $id}) CREATE (c:Thing) SET c = properties(n), c.id = 700", id=first)
    for edges in ([], [(21, 700), (700, 25)]):
        store.add_edges(edges)
        for query in ("reaches", "energy"):
            assert client(store, db, query, src=700, dst=9) == [{query: None}]
            block = db.queries([query], subquery=True)[query]
            assert store.run(f"MATCH (src {{id: 700}}), (dst {{id: 9}}) {block} RETURN {query}") == [{query: None}]
        guesses = client(store, db, "suggestions_for", node=700, k=3)  # from its own edges, as any new node's are
        assert [row["confidence"] for row in guesses] == [None] * 3 * bool(edges)
        assert client(store, db, "successors", node=700, k=3) == []
        assert 700 not in nodes_of(db.predict(20, 99) + db.shortcuts(20, 99))
        assert 700 not in {row["src"] for row in client(store, db, "suggestions")}
        with pytest.raises(InputError, match="No node 700"):
            db.predict(700)


def test_a_suggested_node_is_known_by_its_key_whatever_its_id(store, db):
    embed(db, store.load(EDGES))
    before = db.suggest(20)
    store.remove_node(before[0]["dst"])
    store.add_edges([(900, 901), (before[0]["dst"], 901)])
    assert db.suggest(20) == before


@pytest.mark.parametrize("defined", [{"rel": "OWNS"}, {"query": "MATCH (src)-[:OWNS]->(dst) RETURN src, dst"}])
def test_a_label_that_was_inferred_does_not_limit_the_graph_and_one_that_was_given_does(store, db, cli, defined):
    store.load([(n, n + 1) for n in range(30) if n != 10], names=("OWNS", "Company", "id"))
    embed(db, defined | {"key": "id"})
    embed(db, defined | {"key": "id", "label": "Company"}, "limited")
    saved = db.queries()
    store.run("MATCH (a:Company {id: 10}), (b:Company {id: 11}) CREATE (a)-[:OWNS]->(:Trust {id: 100})-[:OWNS]->(b)")
    assert not db.closes_cycle(20, 5, "limited") and not db.changed("limited")
    assert cli("refresh", store.address, "--name", "limited")["graph"]["unknown_ends"] == 2
    assert cli("status", store.address)["changed"]
    for _ in range(2):
        for src, dst in ((20, 5), (100, 5), (20, 100)):
            assert db.closes_cycle(src, dst) and store.run(saved["closes_cycle"], src=src, dst=dst) == [
                {"closes_cycle": True}
            ]
        assert gdbembed.refresh(db)["graph"]["nodes"] == 32
    assert store.run(saved["reaches"], src=100, dst=20) == [{"reaches": True}]
    assert [row["dst"] for row in store.run(saved["suggestions_for"], node=100, k=3)] == [
        row["dst"] for row in db.suggest(100, 3)
    ]


def test_suggestions_are_not_written_where_another_graph_would_read_them(store, db):
    embed(db, store.load(EDGES))
    embed(db, {"query": "MATCH (src:Thing)-->(dst) RETURN src, dst", "key": "id"}, "other")
    before = store.everything()
    with pytest.raises(InputError, match="defines 'other' does not name its relationship types"):
        db.write_suggestions()
    assert store.everything()[1] == before[1]
    embed(db, store.query_options(0), "other")
    assert db.write_suggestions() and db.write_suggestions("other")
    assert [gdbembed.refresh(db, name)["outcome"] for name in db.embeddings()] == ["unchanged"] * 2


def test_which_queries_may_meet_our_relationships():
    for pattern in (
        "--",
        "<- ->",
        "-[]->",
        "-[r]-",
        "-[*1..2]->",
        "-[r {w: 1}]->",
        "-[:!A]->",
        "-[:A|!B]->",
        "-[:%]->",
        "-[:$(t)]->",
    ):
        assert may_read_any_type(f"MATCH (src)-[:A]->(x){pattern}(dst) RETURN src, dst"), pattern
    assert may_read_any_type("MATCH (src) CALL apoc.neighbors.athop(src) YIELD node AS dst RETURN src, dst")
    for pattern in ("-[:A]->", "<-[r:`a b` | B]-", "-[:A*1..2]-", "-[r:A {w: 1}]->", "-[r:A WHERE r.w > 1]->"):
        assert not may_read_any_type(f"MATCH (src {{n: ')-->('}}){pattern}(dst) // (a)--(b)\nRETURN src, dst"), pattern


def test_a_query_works_or_its_message_names_the_cause(store, db):
    store.load(EDGES)
    match = "MATCH (a:Thing)-[r:LINKS]->(b) WHERE 'two\n  lines' = 'two\\n  lines'"
    embed(
        db, {"query": f"CYPHER 5 {match} RETURN a AS src, b AS dst, r AS edge, 1 AS n, 2 AS state, a, b", "key": "id"}
    )
    assert len(db.predict(3, 4)) == 4 and db.closes_cycle(3, 9) and db.suggest(3) and db.cycles(1)
    for columns, words in (
        ("a.id AS src, b.id AS dst", "nodes themselves"),
        ("a AS src, b AS dst, r.weight", "'r.weight'"),
    ):
        with pytest.raises(InputError, match=words):
            db.read(query=f"{match} RETURN {columns}", key="id")


def test_a_label_takes_the_key_of_another_that_all_its_nodes_have(store, db):
    store.run("CREATE CONSTRAINT FOR (p:Person) REQUIRE p.name IS UNIQUE")
    store.run(
        "CREATE (:Person:Director {name: 'a'})-[:KNOWS]->(:Person:Director {name: 'b'})-[:KNOWS]->(:Person {name: 'c'})"
    )
    assert db.read(label="Director").keys.to_pylist() == ["a", "b"]


@pytest.mark.parametrize("labels", [{}, {"label": "Thing"}])
def test_the_queries_about_the_graph_are_short_enough_to_review(store, db, labels):
    store.load(EDGES)
    embed(db, {"rel": "LINKS", "key": "id"} | labels)
    for subquery in (False, True):
        texts = db.queries(["closes_cycle", "suggestions_for"], subquery=subquery)
        lines = {query: len(text.splitlines()) for query, text in texts.items()}
        assert lines["closes_cycle"] <= 24 and lines["suggestions_for"] <= 90  # with reasons, and answers for new nodes


def test_a_top_k_never_sorts_all_of_its_rows(neo4j_store):
    """That would take memory for each edge of the graph, and a PartialTop is what follows such a sort."""

    def operators(plan):
        return [plan["operatorType"], *(name for child in plan.get("children", ()) for name in operators(child))]

    with gdbembed.connect(neo4j_store.address) as db:
        embed(db, neo4j_store.load(EDGES))
        for query, text in db.queries(["anomalies", "similar", "successors"]).items():
            plan = neo4j_store.driver.execute_query(f"EXPLAIN {text}", k=10, node=5).summary.plan
            assert not [name for name in operators(plan) if "Sort" in name or "PartialTop" in name], query


@pytest.mark.parametrize("by_query", [False, True])
def test_a_node_that_is_no_candidate_any_more_prunes_no_other(store, db, by_query):
    options = store.load(EDGES)
    embedding = embed(db, store.query_options(0) if by_query else {"rel": options["rel"]})
    gone = nodes_of(embedding.successors(9, 5))
    change = "MATCH (n)-[r]-() DELETE r" if by_query else "REMOVE n:Thing"
    store.run(f"MATCH (n:Thing) WHERE n.id IN $gone {change}", gone=gone)
    left = [node for node in nodes_of(embedding.successors(9, 8)) if node not in gone]
    assert nodes_of(client(store, db, "successors", node=9, k=3)) == left
