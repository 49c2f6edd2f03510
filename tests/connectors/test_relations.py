"""Several relations in each database: its queries against Python's answers, and against the graph itself."""

import re

import networkx as nx
import numpy as np
import pytest

import gdbembed
from gdbembed import InputError
from gdbembed.suggestions.relational.reasons import CHANGED
from tests.support.databases import flags, restored, through
from tests.support.relations import films, kind

UNWRITTEN = [("person 0", "DIRECTED", "film 12"), ("person 3", "BORN_IN", "town 0")]
ODD = 'it\'s `a` {b} \\ "c"'
FILMS = [triple for triple in films(30) if triple not in UNWRITTEN]
FILMS += [("person 1", ODD, "person 2"), ("person 2", ODD, "person 2"), ("person 2", ODD, "person 4")]
pytestmark = pytest.mark.usefixtures("kept_open")


def embed(db, options, model="vector", **settings):
    usual = {"params": 32, "epochs": 25, "device": "cpu"}
    embedding = gdbembed.train(db.read(**options), model, **usual | settings)
    db.publish(embedding)
    return embedding


def ask(store, db, query, **given):
    """A printed query, through a plain client."""
    text = db.queries([query])[query]
    return store.run(text, **dict.fromkeys(re.findall(r"\$(\w+)", text)) | given)


def columns(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def assert_same(rows, expected, number, *names):
    assert columns(rows, *names) == columns(expected, *names)
    assert [row[number] for row in rows] == pytest.approx([row[number] for row in expected], rel=1e-3, abs=1e-9)


def steps_of(reason):
    path, arrows = re.findall(r"\((.*?)\)", reason), re.findall(r"(<?)-\[(.*?)\]-", reason)
    return [(b, name, a) if against else (a, name, b) for a, b, (against, name) in zip(path, path[1:], arrows)]


@pytest.mark.cypher
@pytest.mark.parametrize("model, type_of", [("vector", kind), ("gbc-box", None)])
def test_the_models_queries_agree_with_python(store, db, model, type_of):
    embedding = embed(db, store.load_triples(FILMS, type_of), model, suggestions=0, epochs=8)
    assert db.published()["graph"]["edges"] == len(FILMS)
    with store.kept_open():
        for src, rel, dst in [FILMS[0], FILMS[-2], ("person 1", "WROTE", "film 7"), ("film 1", "SPOUSE", "person 1")]:
            for query in ("energy", "probability"):
                (expected,) = getattr(embedding, query)([src], [dst], rel=rel)
                assert ask(store, db, query, src=src, dst=dst, rel=rel) == [{query: pytest.approx(expected, 1e-4)}]
        assert ask(store, db, "energy", src="nobody", dst="film 1", rel="WROTE") == [{"energy": None}]
        for query in ("successors", "predecessors"):
            for node, rel in [("person 1", None), ("film 3", None), ("person 4", ODD), ("person 0", "DIRECTED")]:
                rows = ask(store, db, query, node=node, k=7, rel=rel)
                assert_same(rows, getattr(embedding, query)(node, 7, rel=rel), "probability", "node", "rel")
        (shortcut,) = ask(store, db, "shortcuts", node="person 1", k=5, rel=ODD)
        assert columns([shortcut], "node", "rel", "via") == [("person 4", ODD, "person 2")]
        two_steps = {c for a, _, b in FILMS if a == "person 1" for b2, _, c in FILMS if b2 == b}
        expected = [row for row in embedding.successors("person 1", 1000) if row["node"] in two_steps - {"person 1"}]
        assert_same(ask(store, db, "shortcuts", node="person 1", k=6), expected[:6], "probability", "node", "rel")


def test_every_model_with_relations_has_sql(duckdb_store):
    with gdbembed.connect(duckdb_store.address) as db:
        options = duckdb_store.load_triples(FILMS, kind)
        for model in ("hyperbolic", "lorentzian", "vbc-box", "t-box"):
            embedding = embed(db, options, model, params=12, epochs=2, holdout=0, suggestions=0, orientation="target")
            assert_same(
                db.predict("film 2", 5, incoming=True),
                embedding.predecessors("film 2", 5),
                "probability",
                "node",
                "rel",
            )
            assert_same(
                db.load().successors("person 2"), embedding.successors("person 2"), "probability", "node", "rel"
            )


@pytest.mark.cypher
def test_stored_suggestions_are_pythons_and_follow_the_graph(store, db):
    embedding = embed(db, store.load_triples(FILMS, kind))
    with store.kept_open():
        for node, rel, incoming in [
            ("person 0", "DIRECTED", False),
            ("film 12", "DIRECTED", True),
            ("person 9", None, False),
        ]:
            rows = ask(store, db, "suggestions_for", node=node, k=3, rel=rel, incoming=incoming)
            rows = [row | {"node": row["src" if incoming else "dst"]} for row in rows]
            assert_same(
                rows, embedding.suggest(node, 3, rel=rel, incoming=incoming), "confidence", "node", "rel", "reason"
            )
        every = ask(store, db, "suggestions")
        assert set(UNWRITTEN) < set(columns(every, "src", "rel", "dst")) and len(every) < 10 * len(FILMS)
        assert not set(columns(every, "src", "rel", "dst")) & set(FILMS)
        assert {step for row in every for step in steps_of(row["reason"])} <= set(FILMS)
        assert {row["src"] for row in every if row["rel"] == "BORN_IN"} == {"person 3"}  # no second birthplace
        of_one = sorted((row["confidence"] for row in every if row["rel"] == "ACTED_IN"), reverse=True)
        assert [row["confidence"] for row in ask(store, db, "best_suggestions", k=5, rel="ACTED_IN")] == of_one[:5]

    (first,) = db.suggest("film 12", 1, rel="DIRECTED", incoming=True)
    store.remove_triples(steps_of(first["reason"])[-1:])
    assert db.suggest("film 12", 1, rel="DIRECTED", incoming=True) == [first | {"reason": CHANGED}]
    store.add_triples(UNWRITTEN[:1])
    assert columns(db.suggest("film 12", 1, rel="DIRECTED", incoming=True), "rank") == [(2,)]

    store.remove_triples([triple for triple in FILMS if "person 1" in triple])
    before = ask(store, db, "suggestions")
    assert db.erase() == 1 and "person 1" not in db.load().graph.keys.to_pylist()
    for rows in (before, ask(store, db, "suggestions")):
        assert "(person 1)" not in str(rows) and "'person 1'" not in str(rows)
        assert sorted(columns(rows, "src", "rel", "dst", "reason")) == sorted(
            columns(before, "src", "rel", "dst", "reason")
        )


@pytest.mark.cypher
def test_paths_and_cycles_keep_to_one_relation_or_use_any(store, db):
    random = np.random.default_rng(3)
    triples = sorted({(f"n{a}", rel, f"n{b}") for rel in "AB" for a, b in random.integers(7, size=(9, 2))})
    embed(db, store.load_triples(triples), holdout=0, epochs=2)
    graphs = {rel: nx.DiGraph([(a, b) for a, own, b in triples if rel in (own, None)]) for rel in ("A", "B", None)}
    nodes = sorted(graphs[None])
    with store.kept_open():
        for rel, graph in graphs.items():
            graph.add_nodes_from(nodes)
            for a, b in zip(nodes * 2, nodes[2:] + nodes[::-1]):
                assert db.reaches(a, b, rel=rel) == nx.has_path(graph, a, b) == db.closes_cycle(b, a, rel=rel)
            for node in nodes[:3]:
                rows = db.cycles(node, 7, 1, rel=rel)
                assert {tuple(row["path"]) for row in rows} == through(list(nx.simple_cycles(graph)), node)
                assert {hop for row in rows for hop in zip(row["path"], row["rel"], row["path"][1:])} <= set(triples)
        guessed = [row for row in db.cycles(nodes[0], 3, 0, rel="A") if any(row["predicted"])]
        assert guessed and {name for row in guessed for name in row["rel"]} == {"A"}
        for back in (db.back_edges(), db.live_back_edges()):
            rest = set(triples) - set(columns(back, "src", "rel", "dst"))
            assert len(rest) == len(triples) - len(back) and nx.is_directed_acyclic_graph(
                nx.DiGraph([t[::2] for t in rest])
            )
    assert db.cyclic_components(rel="A")["nodes_on_cycles"] == len(
        {n for c in nx.simple_cycles(graphs["A"]) for n in c}
    )

    store.add_triples([("n0", "NEW", "n1")])
    assert db.closes_cycle("n1", "n0", rel="NEW") and not db.closes_cycle("n0", "n1", rel="NEW")
    for wrong, words in [
        (lambda: db.closes_cycle("n0", "n1", rel="C"), "relation"),
        (lambda: db.reaches("n0", "n1", rel="NEW"), "No relation 'NEW'"),
        (lambda: db.score("n0", "n1"), "Name one, with --rel"),
    ]:
        with pytest.raises(InputError, match=words):
            wrong()
    for query, given in [("successors", {"node": "n0", "k": 1, "rel": "C"}), ("energy", {"src": "n0", "dst": "n1"})]:
        with pytest.raises(Exception, match="relation"):
            ask(store, db, query, **given)


def test_a_refresh_follows_relations_that_come_and_go(store, db, cli, tmp_path):
    options = store.load_triples(FILMS, kind)
    cli("train", store.address, *flags(options), "--params", 32, "--epochs", 25)
    saved = db.queries()
    assert cli("refresh", store.address)["outcome"] == "unchanged"

    produced = [(a, "PRODUCED", b) for a, rel, b in FILMS if rel == "DIRECTED"]
    store.add_triples(produced[3:])
    store.remove_triples([triple for triple in FILMS if triple[1] == ODD])
    done = cli("refresh", store.address)
    assert (done["change"]["start"], done["change"]["edges_removed"]) == ("warm", 3)
    assert "PRODUCED" in done["relations"] and ODD not in done["relations"]
    for person, rel, film in produced[:3]:
        (row,) = store.run(saved["suggestions_for"], node=film, k=1, rel=rel, incoming=True, node_type=None)
        listed = store.run(saved["predecessors"], node=film, k=3, rel=rel, node_type=None)
        assert row["src"] == person and (person,) in columns(listed, "node")
    cli("report", store.address, "-o", tmp_path / "report.html")
    assert "sampled pairs with such a path" in (tmp_path / "report.html").read_text()

    db.rollback()
    assert columns(store.run(saved["successors"], node="person 1", k=1, rel=ODD, node_type=None), "rel") == [(ODD,)]


def test_one_relation_becomes_two_and_one_again(store, db):
    acted, rest = ([triple for triple in FILMS if (triple[1] == "ACTED_IN") == wanted] for wanted in (True, False))
    embed(db, store.load_triples(acted), epochs=3, suggestions=0)
    assert db.predict("person 1", rel="ACTED_IN") == db.predict("person 1") != []
    store.add_triples(rest)
    assert gdbembed.refresh(db)["change"]["start"] == "cold" and db.predict("person 1", rel="WROTE")
    store.remove_triples(rest)
    assert gdbembed.refresh(db)["outcome"] == "rejected"
    assert list(gdbembed.refresh(db, force=True)["relations"]) == ["ACTED_IN"]
    assert "rel" not in db.predict("person 1")[0] and not db.changed()
    with pytest.raises(InputError, match="No relation 'WROTE'"):
        db.predict("person 1", rel="WROTE")


def test_relations_are_chosen_merged_or_only_evidence(store, db, cli):
    options = flags(store.load_triples(FILMS) | {"rel": ["WROTE", "DIRECTED"]})
    quick = "--model", "vector", "--params", 8, "--epochs", 2
    done = cli("train", store.address, *options, *quick, "--predict", "WROTE")
    assert list(done["relations"]) == ["DIRECTED", "WROTE"]
    assert {row["rel"] for row in db.suggest(k=1000) + db.predict("person 0")} == {"WROTE"}
    assert "only evidence" in cli("suggest", store.address, "person 0", "--rel", "DIRECTED", status=2)
    assert "No relation" in cli("train", store.address, "--predict", "WRITES", status=2)
    assert "Available" in cli("inspect", store.address, *options, "--rel", "WRITES", status=2)

    done = cli("train", store.address, "--merge-relations", "--reset", *quick, "--no-suggestions")
    assert done["relations"] == {} and done["graph"]["edges"] == 30
    assert cli("refresh", store.address)["outcome"] == "unchanged"
    assert "Leave out --rel" in cli("predict", store.address, "person 0", "--rel", "WROTE", status=2)


def test_triples_are_imported_and_trained_on_with_no_option(store, db, cli, tmp_path):
    path = tmp_path / "triples.tsv"
    path.write_text("".join("\t".join(triple) + "\n" for triple in FILMS[:-3]))
    assert cli("import", path, store.address, "--rel-column", 2)["rows"] == len(FILMS) - 3
    assert "exists already" in cli("import", path, store.address, "--rel-column", 2, status=2)
    path.write_text("rel,src,dst\n" + "".join(f"{rel},{a},{b}\n" for a, rel, b in FILMS[:-3]))
    cli("import", path, store.address, "--rel-column", "rel", "--replace")
    found = cli("inspect", store.address)
    assert (found["edges"], found["duplicates"]) == (len(FILMS) - 3, 0)
    assert {row["rel"] for row in found["edge_sets"]} == {rel for _, rel, _ in FILMS[:-3]}
    path.write_text("rel,src,dst\n,a,b\n")
    assert "name no relation" in cli("import", path, store.address, "--rel-column", "rel", "--append", status=2)


def test_a_file_of_triples_is_ranked_and_a_backup_restores(duckdb_store, cli, tmp_path):
    store, path = duckdb_store, tmp_path / "later.csv"
    with gdbembed.connect(store.address) as db:
        embed(db, store.load_triples(FILMS, kind))
    rows = [*UNWRITTEN, FILMS[0], ("person 0", "UNHEARD_OF", "film 1")]
    path.write_text("src,rel,dst\n" + "".join(",".join(row) + "\n" for row in rows))
    found = cli("evaluate", store.address, "--pairs", path)
    assert (found["pairs"], found["trained_pairs"], found["unknown_pairs"]) == (len(rows), 1, 1)
    assert set(found["model"]["relations"]) == {"BORN_IN", "DIRECTED"}
    assert found["model"]["suggestions"]["hits_at_10"] == 1
    everything = "FROM embedding_suggestions ORDER BY ALL"
    assert restored(store, tmp_path).run(everything) == store.run(everything) != []


def test_without_direction_an_edge_is_taken_at_both_ends(store, db):
    embedding = embed(db, store.load_triples(FILMS) | {"undirected": True}, params=8, epochs=3)
    src, rel, dst = FILMS[0]
    assert_same(db.predict(dst, 200, rel=rel), embedding.successors(dst, 200, rel=rel), "probability")
    assert src not in {row["node"] for row in db.predict(dst, 200, rel=rel)}
    guesses = set(columns(ask(store, db, "suggestions"), "src", "rel", "dst"))
    assert guesses and not guesses & {*FILMS, *(triple[::-1] for triple in FILMS)}
    assert db.reaches(dst, src, rel=rel)


def test_too_many_relations_are_refused_unless_merged(duckdb_store, cli):
    options = flags(duckdb_store.load_triples([(f"a{i}", f"r{i}", f"b{i % 7}") for i in range(1001)]))
    assert "1,001 relations, and the limit is 1,000" in cli("train", duckdb_store.address, *options, status=2)
    assert cli("inspect", duckdb_store.address, *options, "--merge-relations")["edges"] == 1001
