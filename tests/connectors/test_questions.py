"""Suggestions, transitivity and cycles, in every database, against NetworkX."""

import itertools
import re
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from gdbembed import InputError, reach
from tests.conftest import flags
from tests.connectors.test_contract import EDGES, client, embed, nodes_of
from tests.graphs import community_edges, shopping_edges

pytestmark = pytest.mark.cypher


def random_edges(seed, nodes=14, count=22):
    return sorted({(int(a), int(b)) for a, b in np.random.default_rng(seed).integers(nodes, size=(count, 2)) if a != b})


def through(cycles, node):
    """Each cycle that passes a node, from it and back."""
    return {(*cycle[(at := cycle.index(node)) :], *cycle[: at + 1]) for cycle in cycles if node in cycle}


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
    assert set(nodes_of(rows)) == {w for v in known[20] for w in known[v]} - {20, *known[20]}
    assert all(known.has_edge(20, row["via"]) and known.has_edge(row["via"], row["node"]) for row in rows)
    chances = [row["probability"] for row in rows]
    assert (
        chances
        == sorted(chances, reverse=True)
        == pytest.approx(embedding.probability([20] * len(rows), nodes_of(rows)), 1e-4)
    )
    store.add_edges([(20, rows[0]["node"])])
    assert rows[0]["node"] not in nodes_of(db.shortcuts(20, 100))


def test_suggestions_are_ranked_absent_and_live_and_cycles_mark_them(store, db):
    edges = community_edges(300)
    embedding = embed(db, store.load(edges), holdout=0.2)
    assert embedding.record["ranker"] and embedding.metrics["suggestions"]["hits_at_10"] > 0.6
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
    assert db.suggest(20) == own[1:]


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
    with pytest.raises(Exception, match="without back edges"):
        client(store, db, "back_edges")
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


def test_the_cookbook_runs(store, db, cli):
    cli("demo", store.address)
    blocks = re.findall(
        rf"```{db.language}\n(.*?)```", (Path(__file__).parents[2] / "docs/cookbook.md").read_text(), re.DOTALL
    )
    assert len(blocks) > 7
    for block in blocks:
        text = re.sub(
            r"// \$ gdbembed queries DB (\w+) --subquery",
            lambda found: db.queries([found[1]], subquery=True)[found[1]],
            block,
        )
        assert store.run(text, k=3, max_length=3, min_probability=0.1), block
