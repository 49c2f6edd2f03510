"""Suggestions, transitivity and cycles, in every database, against NetworkX."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import duckdb
import networkx as nx
import numpy as np
import pyarrow as pa
import pytest

import gdbembed
from gdbembed import InputError
from gdbembed.graph import reach
from tests.support.databases import (
    EDGES,
    client,
    embed,
    every_listed_key,
    flags,
    nodes_of,
    random_edges,
    through,
    with_printed_queries,
    without_reasons,
)
from tests.support.graphs import community_edges, shopping_edges

pytestmark = [pytest.mark.cypher, pytest.mark.usefixtures("kept_open")]


@pytest.mark.parametrize("by_query", [False, True])
def test_exact_answers_equal_those_of_networkx(store, db, by_query):
    edges = random_edges(by_query)
    options, known = store.load(edges), nx.DiGraph(edges)
    embed(db, store.query_options(0) if by_query else options, model="euclidean" if by_query else "vbc-box")
    texts, nodes = db.queries(), sorted(known)[:6]
    assert nx.is_directed_acyclic_graph(
        nx.restricted_view(known, [], [(row["src"], row["dst"]) for row in db.back_edges()])
    )
    store.add_edges([(nodes[0], 100), (100, nodes[1])])
    live = nx.DiGraph([*edges, (nodes[0], 100), (100, nodes[1])])
    for src, dst in itertools.product([*nodes, 100], repeat=2):
        expected = None if 100 in (src, dst) else nx.has_path(known, src, dst)
        assert store.run(texts["reaches"], src=src, dst=dst) == [{"reaches": expected}]
        assert store.run(texts["closes_cycle"], src=src, dst=dst) == [{"closes_cycle": nx.has_path(live, dst, src)}]
    assert not db.closes_cycle(nodes[0], 555) and db.closes_cycle(nodes[1], 100) == nx.has_path(live, 100, nodes[1])
    for node in nodes:
        assert {tuple(row["path"]) for row in db.cycles(node, 5, 1)} == through(nx.simple_cycles(live, 5), node)


def test_an_undirected_edge_is_no_way_back_for_itself(store, db):
    embed(db, store.load([(0, 1), (1, 2), (2, 0), (2, 3), (4, 5)]) | {"undirected": True})
    assert [db.closes_cycle(*pair) for pair in ((0, 1), (2, 3), (0, 3), (0, 4))] == [True, False, True, False]
    assert (db.reaches(3, 0), db.reaches(3, 4)) == (True, False)
    assert [row["path"] for row in db.cycles(0, 4, 1)] == [[0, 1, 2, 0]]


def test_shortcuts_are_the_absent_ends_of_two_step_paths(store, db):
    embedding, known = embed(db, store.load(EDGES)), nx.DiGraph(EDGES)
    rows = db.shortcuts(20, 100)
    listed = {row["node"]: row["probability"] for row in embedding.successors(20, 100)}
    assert set(nodes_of(rows)) == {w for v in known[20] for w in known[v]} - {20, *known[20]}
    assert all(known.has_edge(20, row["via"]) and known.has_edge(row["via"], row["node"]) for row in rows)
    chances = [row["probability"] for row in rows]
    assert chances == sorted(chances, reverse=True) == pytest.approx([listed[node] for node in nodes_of(rows)], 1e-4)
    store.add_edges([(20, rows[0]["node"])])
    assert rows[0]["node"] not in nodes_of(db.shortcuts(20, 100))


def test_suggestions_are_ranked_absent_and_live_and_cycles_mark_them(store, db):
    edges = community_edges(300)
    embedding = embed(db, store.load(edges), holdout=0.2)
    assert embedding.record.ranker and embedding.metrics["suggestions"]["hits_at_10"] > 0.6
    everything, own = client(store, db, "suggestions"), db.suggest(20)
    assert len(everything) == 3000 and not {(row["src"], row["dst"]) for row in everything} & set(edges)
    assert [row["rank"] for row in own] == list(range(1, 11)) and own == sorted(own, key=lambda row: -row["confidence"])
    assert db.suggest(k=3) == sorted(everything, key=lambda row: -row["confidence"])[:3]
    guesses = {(row["src"], row["dst"]): row["confidence"] for row in everything}
    cycles = db.cycles(20, 3, 1e-4)
    for row in cycles:
        hops = list(itertools.pairwise(row["path"]))
        assert row["predicted"] == [hop not in edges for hop in hops] and row["complete"]
        assert row["probability"] == pytest.approx(np.prod([guesses.get(hop, 1) for hop in hops]))
    likely = {
        path
        for path in through(nx.simple_cycles(nx.DiGraph([*edges, *guesses]), 3), 20)
        if np.prod([guesses.get(hop, 1) for hop in itertools.pairwise(path)]) >= 1e-4
    }
    assert likely and {tuple(row["path"]) for row in cycles} == likely
    store.add_edges([(20, own[0]["dst"])])
    assert without_reasons(db.suggest(20)) == without_reasons(own[1:])


def test_a_search_that_stops_early_says_so(store, cli):
    options = store.load([(a, b) for a in range(40) for b in range(40) if a != b])
    cli("train", store.address, *flags(options), "--model", "vbc-box", "--dim", 2, "--epochs", 1)
    assert cli("cycles", store.address, 0, "--max-length", 2).items() >= {"complete": True, "found": 39}.items()
    assert "stopped early" in cli("cycles", store.address, 0, "--max-length", 5, text=True)


def test_questions_keep_types_apart(store, db):
    edges = shopping_edges()
    embed(db, store.load(edges, types=("User", "Product")))
    rows = db.suggest(7, node_type="User")
    assert {(row["src_type"], row["dst_type"]) for row in rows} == {("User", "Product")} and not {
        (7, row["dst"]) for row in rows
    } & set(edges)
    user, product = edges[0]
    assert db.reaches(user, product, src_type="User", dst_type="Product") and not db.reaches(
        user, user, src_type="Product", dst_type="User"
    )
    assert db.closes_cycle(product, user, src_type="Product", dst_type="User") and not db.closes_cycle(
        7, 7, src_type="User", dst_type="Product"
    )
    assert db.shortcuts(7, node_type="User") == db.cycles(7, node_type="User") == db.back_edges() == []


def test_a_reach_target_lists_every_ancestor(store, db):
    embedding = embed(
        db, store.load([(n, (n - 1) // 3) for n in range(1, 100)]), target="reach", model="auto", epochs=None
    )
    assert embedding.metrics["reach_f1"] > 0.99
    assert {row["node"] for row in db.predict(99, 20) if row["probability"] > 0.5} == {32, 10, 3, 0}


def test_what_was_left_out_is_an_error_and_never_an_empty_answer(store, db, monkeypatch):
    options = store.load(EDGES)
    embed(db, options, suggestions=False, reach=False)
    for ask in (db.suggest, db.back_edges, lambda: db.reaches(1, 2)):
        with pytest.raises(InputError, match="has no"):
            ask()
    for query in ("back_edges", "reaches", "suggestions", "suggestions_for", "best_suggestions"):
        with pytest.raises(Exception, match="published without"):
            client(store, db, query, src=1, dst=2, node=1, k=3)
    monkeypatch.setattr(reach, "MOST_HUBS", 0)
    assert "hubs_out" not in embed(db, options).columns


def test_the_commands(store, cli):
    at = store.address
    cli("select", at, *flags(store.load(EDGES)), "--dims", "4,8", "--dry-run", text=True)
    assert "no embedding yet" in cli("status", at, status=2)
    chosen = cli("select", at, *flags(store.load(EDGES)), "--spaces", "hyperbolic,euclidean", "--dims", "2")["chosen"]
    assert cli("status", at)["curvature"] == pytest.approx(chosen["curvature"], abs=1e-5)
    assert "no direction" in cli("predict", at, 5, text=True) and "box model" in cli(
        "score", at, 1, 2, "--explain", status=2
    )
    cli("train", at, "--model", "vbc-box", "--dim", 6)
    explained = cli("score", at, 5, 30, "--explain")
    assert sum(row["energy"] for row in explained["dimensions"] if row["selected"]) == pytest.approx(
        explained["energy"], 1e-4
    )
    path = cli("reaches", at, 5, 30)["path"]
    assert (path[0], path[-1]) == (5, 30) and set(itertools.pairwise(path)) <= set(EDGES)
    assert cli("cycles", at)["results"][0]["back_edges"] == len(cli("cycles", at, "--back-edges")["results"])
    for command in (
        ["suggest"],
        ["suggest", 5],
        ["shortcuts", 5],
        ["reaches", 5, 30],
        ["cycles"],
        ["cycles", 1],
        ["score", 1, 2, "--explain"],
    ):
        assert len(cli(command[0], at, *command[1:], text=True).splitlines()) > 1


def recipes(db):
    """The blocks of the cookbook and of the guide to dependencies, in the database's language, with the printed queries in place."""
    docs = Path(__file__).parents[2] / "docs"
    page = (docs / "cookbook.md").read_text() + (docs / "guides/dependencies.md").read_text()
    blocks = re.findall(rf"```{db.connector.language}\n(.*?)```", page, re.DOTALL)
    return [with_printed_queries(db, block) for block in blocks]


def test_the_cookbook_runs(store, db, cli):
    cli("demo", store.address)
    blocks = recipes(db)
    assert len(blocks) > 7
    for block in blocks:
        rows = store.run(block, k=3, max_length=3, min_probability=0.1)
        assert rows or "CREATE VECTOR INDEX" in block, block
        if rows and list(rows[0]) == ["node", "similarity"]:
            expected = [1, *(row["similarity"] for row in db.similar("gzip", 3))]
            assert [row["similarity"] for row in rows] == pytest.approx(expected, abs=0.02)  # an index may quantise


def test_the_cookbooks_guard_holds_for_a_batch_and_for_two_writers(store, db):
    pairs = [(f"x{i}", f"y{i}") for i in range(12)]
    embed(db, db.import_edges(pa.table({"src": [end for pair in pairs for end in pair], "dst": ["z"] * 24}), "imports"))
    setup, guard = (block for block in recipes(db) if re.search("(?i)imports_?lock", block))
    store.run(setup)

    def insert(*edges):
        rows = iter(edges * 2)
        with suppress(duckdb.InvalidInputException, duckdb.TransactionException):
            store.run(re.sub("'this', '(json|csv)'", lambda _: "'{}', '{}'".format(*next(rows)), guard))

    insert(pairs[0]), insert(pairs[1], pairs[1][::-1])
    with store.kept_open(), ThreadPoolExecutor(2) as writers:
        list(writers.map(insert, [edge for pair in pairs[2:] for edge in (pair, pair[::-1])]))
    assert db.cyclic_components()["components"] == 0
    assert db.closes_cycle("y0", "x0") and db.read().num_edges > 25


def test_a_self_loop_and_a_cycle_that_came_after_training_are_cycles(store, db, cli):
    embed(db, store.load([(n, n + 1) for n in range(30)]))
    assert "The graph is acyclic." in cli("cycles", store.address, text=True)
    store.add_edges([(3, 3), (77, 77), (29, 5)])
    summary = cli("cycles", store.address)
    assert sorted(sorted(row["members"]) for row in summary["results"]) == [[3], list(range(5, 30)), [77]]
    assert {row["back_edges"] for row in summary["results"]} == {1}
    assert "and 20 more" in (text := cli("cycles", store.address, "-k", 2, text=True)) and "first 2 of 3" in text
    assert cli("cycles", store.address, "--back-edges", "-k", 2)["found"] == 3
    assert len(cli("cycles", store.address, "--back-edges", "-k", 2)["results"]) == 2
    assert sorted(row["src"] for row in db.back_edges()) == [3, 77]
    for node in (3, 77):
        assert [row["path"] for row in db.cycles(node, 1, 1)] == [[node, node]] and db.closes_cycle(node, node)
    assert db.closes_cycle(555, 555)


@pytest.mark.parametrize("undirected", [False, True])
def test_an_observed_cycle_is_shown_however_long(store, db, cli, undirected):
    embed(db, store.load([*((n, (n + 1) % 25) for n in range(25)), (3, 100)]) | {"undirected": undirected})
    first = cli("cycles", store.address, 0)["results"][0]
    assert first["path"] in ([*range(25), 0], [0, *range(24, -1, -1)]) and not any(first["predicted"])
    assert "No cycle of at most 9 edges" in cli(
        "cycles", store.address, 0, "--max-length", 9, "--min-probability", 1, text=True
    )
    assert db.cycles(100, min_probability=1) == []
    assert "No node" in cli("cycles", store.address, 555, status=2) + cli(
        "cycles", store.address, 555, "--max-length", 3, status=2
    )
    for limits in ({"max_length": 1000, "min_probability": 0}, {"max_length": None, "min_probability": 0}):
        with pytest.raises(Exception, match="max_length must be from 1 to 20"):
            client(store, db, "cycles", node=0, **limits)


def test_a_list_that_is_shorter_than_asked_says_why(store, db, cli):
    embed(db, store.load(EDGES))
    assert "Only 10 are stored" in cli("suggest", store.address, 5, "-k", 30, text=True)
    assert "note" not in cli("suggest", store.address, 5)


def test_a_listed_node_with_no_edge_reaches_only_itself(store, db):
    embed(db, store.load(EDGES, isolated=[98, 99]))
    for src, dst, expected in ((99, 1, False), (1, 99, False), (98, 99, False), (99, 99, True), (99, 555, None)):
        assert client(store, db, "reaches", src=src, dst=dst) == [{"reaches": expected}]
    assert not db.reaches(99, 1)
    with pytest.raises(InputError, match="No node 555"):
        db.reaches(1, 555)


def test_an_integer_key_may_be_given_as_text(store, db):
    embed(db, store.load([(n, n + 1) for n in range(200)]))
    assert client(store, db, "closes_cycle", src="199", dst="3") == [{"closes_cycle": True}]
    assert client(store, db, "reaches", src="3", dst=199.0) == [{"reaches": True}]
    assert client(store, db, "reaches", src=3.5, dst=199) == [{"reaches": None}]
    assert client(store, db, "closes_cycle", src="x", dst=3) == [{"closes_cycle": False}]
    assert client(store, db, "suggestions_for", node="7", k=2) == db.suggest(7, 2)


@pytest.mark.parametrize("by_query", [False, True])
def test_a_node_that_has_left_the_graph_is_in_no_answer_and_erase_removes_it(store, db, cli, by_query):
    options = store.load(EDGES, isolated=[99])
    for seed in (0, 1):
        embed(db, store.query_options(0) if by_query else options, seed=seed)
    kept, gone = (db.score(30, 33), db.reaches(30, 33)), {1, 21, 22}
    assert gone < every_listed_key(store, db, (19, 20))
    store.remove_node(1)
    store.remove_edges([edge for edge in EDGES if 21 in edge])
    store.rename_node(22, 722)
    assert not gone & every_listed_key(store, db, (19, 20, *gone))
    assert client(store, db, "successors", node=21, k=3) == client(store, db, "suggestions_for", node=21, k=3) == []
    before = db.suggest(20), db.predict(20)
    assert (cli("erase", store.address)["erased"], db.erase()) == (6, 0)
    for version in (db.load(), db.load_previous()):
        assert version.graph.keys.to_pylist() == sorted(set(range(60)) - gone)
    assert not gone & store.vectors().keys() and (db.score(30, 33), db.reaches(30, 33)) == kept
    assert [row["dst"] for row in db.suggest(20)] == [row["dst"] for row in before[0]] and db.predict(20) == before[1]
    assert db.rollback() == 1 and not gone & every_listed_key(store, db, (19, 20))
    assert gdbembed.evaluate(db.load())["baselines"] and gdbembed.refresh(db)["outcome"] == "published"


def test_no_printed_line_is_longer_than_120_characters(store, db):
    name = "a" * 63
    embed(db, store.load(shopping_edges(), types=("User", "Product")), name, model="t-box")
    for subquery in (False, True):
        assert (
            max(len(line) for text in db.queries(name=name, subquery=subquery).values() for line in text.splitlines())
            <= 120
        )
    assert db.predict(35, 3, name) and db.suggest(35, 3, name)


def test_erase_may_leave_no_edge_and_no_previous_version(store, db):
    first, second = [(n, n + 1) for n in range(8)], [(n, n + 100) for n in range(20, 28)]
    options = store.load(first)
    embed(db, options)
    store.add_edges(second)
    store.remove_edges(first)
    embed(db, options)
    store.add_edges([(n, n + 1) for n in range(20, 28)])
    store.remove_edges(second)
    assert db.erase() == 8 + 9
    assert (db.published()["previous"], db.load_previous(), db.load().graph.num_edges) == (None, None, 0)
    assert gdbembed.refresh(db, force=True)["outcome"] == "published" and db.load().graph.num_edges == 8
