"""What applications ask of each database: filtered and incoming lists, baskets, similar nodes, odd edges and paths."""

import re

import networkx as nx
import numpy as np
import pytest

from gdbembed import InputError
from tests.support.databases import client, embed, flags, nodes_of, random_edges
from tests.support.graphs import community_edges, shopping_edges
from tests.support.relations import films, kind

pytestmark = [pytest.mark.cypher, pytest.mark.usefixtures("kept_open")]
EDGES = community_edges(200)


def column(rows, name):
    return [row[name] for row in rows]


def assert_reason_holds(row, graph):
    src, dst, reason = row["src"], row["dst"], row["reason"]
    if found := re.fullmatch(rf"{src} links to (\d+), which links to {dst}.", reason):
        assert nx.is_path(graph, [src, int(found[1]), dst])
    elif found := re.fullmatch(rf"{src} links to (\d+), and other nodes .*", reason):
        assert graph.has_edge(src, int(found[1])) and set(graph.pred[int(found[1])]) & set(graph.pred[dst])
    elif found := re.fullmatch(rf"(\d+) links to {dst}, and to other .*", reason):
        assert graph.has_edge(int(found[1]), dst) and set(graph[int(found[1])]) & set(graph[src])
    elif reason == f"{dst} links to {src}.":
        assert graph.has_edge(dst, src)
    else:
        counts = f"{dst} is the target of {graph.in_degree[dst]} ", f"{src} is the source of {graph.out_degree[src]} "
        assert reason.startswith(counts)


@pytest.mark.parametrize("by_query", [False, True])
def test_lists_are_filtered_filled_turned_and_explained(store, db, by_query):
    options, graph = store.load(EDGES), nx.DiGraph(EDGES)
    embedding = embed(db, store.query_options(0) if by_query else options)
    few = list(range(0, 200, 7))
    for incoming, near, end in ((False, graph.succ, "dst"), (True, graph.pred, "src")):
        stored = db.suggest(20, incoming=incoming)
        assert column(stored, end) == nodes_of(embedding.suggest(20, incoming=incoming))
        by_model = [row for row in db.predict(20, 200, incoming=incoming) if row["node"] in few]
        assert nodes_of(db.predict(20, 5, incoming=incoming, among=few)) == nodes_of(by_model)[:5]
        rows = db.suggest(20, 12, incoming=incoming, among=few)
        expected = [node for node in column(stored, end) if node in few] + nodes_of(by_model)
        assert column(rows, end) == list(dict.fromkeys(expected))[:12] and column(rows, "rank") == list(range(1, 13))
        assert column(rows, "confidence") == sorted(column(rows, "confidence"), reverse=True)
        assert len(db.suggest(20, 99, incoming=incoming, among=few)) == len(set(few) - {20, *near[20]})
        for row in stored + rows:
            assert_reason_holds(row, graph)
    assert embedding.metrics["incoming"]["hits_at_10"] > 0.8 * embedding.metrics["suggestions"]["hits_at_10"]

    basket = list(graph[20])[:3]
    guesses = column(db.suggestions_from([*basket, 12345]), "dst")
    assert len(guesses) == 10 and all(
        set(graph.pred[dst]) & {n for b in basket for n in graph.pred[b]} for dst in guesses
    )
    assert set(column(db.suggestions_from(basket, 99, among=few), "dst")) == set(few) - set(basket)
    assert graph.in_degree[db.suggestions_from([])[0]["dst"]] == max(dict(graph.in_degree).values())
    store.add_edges([(900, node) for node in basket])
    assert column(db.suggest(900), "dst") == guesses and db.suggest(900)[0]["confidence"] is None
    assert len(db.suggest(900, 20, among=few)) == 20
    store.remove_node(guesses[0])
    assert column(db.suggestions_from(basket, 9), "dst") == guesses[1:]

    vectors = np.array(embedding.to_arrow()["vector"].to_pylist())
    cosines = vectors @ vectors[20] / np.linalg.norm(vectors, axis=1)
    order = [node for node in np.argsort(-cosines).tolist() if node not in (20, guesses[0])]
    rows = db.similar(20, 5)
    assert nodes_of(rows) == order[:5] and column(rows, "similarity") == pytest.approx(cosines[order[:5]], abs=1e-5)
    assert nodes_of(db.similar(20, 3, among=few)) == [node for node in order if node in few][:3]


@pytest.mark.parametrize("by_query", [False, True])
def test_odd_edges_are_found_whether_or_not_they_were_trained_on(store, db, by_query):
    edges = community_edges(600, reach=8)
    options = store.load([*edges, (10, 310), (450, 120)])
    embed(db, store.query_options(0) if by_query else options)
    store.add_edges([(200, 500)])
    store.remove_edges([(450, 120)])
    rows = db.anomalies(10_000)
    pairs = list(zip(column(rows, "src"), column(rows, "dst")))
    assert set(pairs[:2]) == {(10, 310), (200, 500)} and sorted(pairs[2:]) == sorted(set(edges))
    assert column(rows, "score") == sorted(column(rows, "score"), reverse=True)


@pytest.mark.parametrize("by_query", [False, True])
def test_paths_and_components_equal_those_of_networkx(store, db, by_query):
    edges = random_edges(1, 20, 30)
    options = store.load(edges)
    embed(db, store.query_options(0) if by_query else options, suggestions=0)
    cyclic = [members for members in nx.strongly_connected_components(nx.DiGraph(edges)) if len(members) > 1]
    alone = min({node for edge in edges for node in edge}.difference(*cyclic))
    more = [(alone, alone), (alone, 100), (100, edges[-1][0])]
    store.add_edges(more)
    rows, graph = db.components(), nx.DiGraph(edges + more)
    found = [{row["node"] for row in rows if row["component"] == number} for number in set(column(rows, "component"))]
    assert cyclic and sorted(map(sorted, found)) == sorted(map(sorted, [*cyclic, {alone}]))
    for src in (alone, 100, edges[5][0]):
        lengths = nx.shortest_path_length(graph, src)
        for dst in graph:
            path = db.path(src, dst)
            assert (path and len(path) - 1) == lengths.get(dst)
            assert not path or (nx.is_path(graph, path) and (path[0], path[-1]) == (src, dst))
    assert client(store, db, "path", src=555, dst=555) == [{"path": None}]
    with pytest.raises(InputError, match="No node 555"):
        db.path(100, 555)


def test_lists_keep_types_apart(store, db):
    edges = shopping_edges()
    embed(db, store.load(edges, types=("User", "Product")))
    keys = list(range(12))
    assert set(column(db.suggest(7, among=keys, node_type="User"), "dst_type")) == {"Product"}
    assert set(column(db.suggest(7, among=keys, incoming=True, node_type="Product"), "src_type")) == {"User"}
    assert set(column(db.suggestions_from([7, 8], 99, among=keys), "dst_type")) == {"Product"}
    assert set(column(db.similar(7, node_type="Product"), "type")) == {"Product"}
    assert db.path(*edges[0], src_type="User", dst_type="Product") == list(edges[0])
    with pytest.raises(InputError, match="nothing"):
        db.similar(7, among="nothing", node_type="User")


def test_the_same_with_relations(store, db):
    triples = films(30)
    embed(db, store.load_triples(triples, kind), model="vector", dim=16)
    some = [f"film {n}" for n in range(0, 30, 2)]
    directed = {dst for src, rel, dst in triples if (src, rel) == ("person 0", "DIRECTED")}
    rows = db.suggest("person 0", 99, rel="DIRECTED", among=[*some, "town 0"])
    assert sorted(column(rows, "dst")) == sorted(set(some) - directed) and all(column(rows, "reason"))
    by_model = [node for node in nodes_of(db.predict("person 0", 99, rel="DIRECTED")) if node in some]
    assert nodes_of(db.predict("person 0", 3, rel="DIRECTED", among=some)) == by_model[:3]
    people = [f"person {n}" for n in range(8)]
    assert len(db.suggest("film 1", 5, rel="WROTE", incoming=True, among=people)) == 5
    assert {kind(node) for node in nodes_of(db.similar("film 1"))} == {kind("film 1")}

    first, *rest = sorted(directed)
    guesses = db.suggestions_from([first], len(rest), rel="DIRECTED")
    assert set(column(guesses, "dst")) == set(rest) and set(column(guesses, "rel")) == {"DIRECTED"}
    store.add_triples([("person 900", "DIRECTED", first), ("film 1", "SPOUSE", "town 0")])
    assert column(db.suggest("person 900", len(rest), rel="DIRECTED"), "dst") == column(guesses, "dst")
    assert list(map(db.anomalies(1)[0].get, ("src", "rel", "dst"))) == ["film 1", "SPOUSE", "town 0"]
    assert len(db.anomalies(9999, rel="WROTE")) == sum(rel == "WROTE" for _, rel, _ in triples)
    assert db.path("person 900", first) == ["person 900", first] and db.path("person 900", first, rel="WROTE") is None


@pytest.mark.parametrize("relations", [False, True])
def test_paths_and_cycles_are_published_without_a_model(store, db, cli, relations):
    edges = [("a", "b"), ("b", "c"), ("c", "a"), ("c", "d")]
    triples = [(src, "TO" if src < dst else "BACK", dst) for src, dst in edges]
    options = store.load_triples(triples) if relations else store.load(edges)
    assert "No model" in cli("train", store.address, *flags(options), "--model", "none", text=True)
    assert db.reaches("a", "d") and db.closes_cycle("d", "a") and len(db.back_edges()) == 1
    assert cli("path", store.address, "a", "d", text=True) == "a → b → c → d\n"
    assert nodes_of(cli("components", store.address)["results"]) == ["a", "b", "c"]
    for command in (["predict", "a"], ["suggest"], ["similar", "a"], ["evaluate"]):
        assert "--model auto" in cli(command[0], store.address, *command[1:], status=2)
    store.add_triples([("d", "BACK", "a")]) if relations else store.add_edges([("d", "a")])
    assert cli("refresh", store.address)["version"] == 2 and len(db.components()) == 4
    assert "none" in cli("status", store.address, text=True) and db.damage() is None
