"""Graphs with several relations, as a user of the library meets them."""

import re

import numpy as np
import pytest
import torch
from torch_geometric.data import HeteroData

import gdbembed
from gdbembed import EdgeLoader, Graph, InputError
from gdbembed.graph.triples import all_triples, are_edges
from tests.support.graphs import communities
from tests.support.relations import MODELS, films, graph_of_triples, kind, patterns

PATTERNS, FILMS = patterns(), films()
UNWRITTEN = [("person 0", "DIRECTED", "film 12"), ("person 8", "DIRECTED", "film 1"), ("person 3", "BORN_IN", "town 0")]


def trained(triples, model="vector", type_of=None, **settings):
    return gdbembed.train(graph_of_triples(triples, type_of), model, **{"params": 64, "reach": False} | settings)


def nodes_of(rows):
    return [row["node"] for row in rows]


@pytest.fixture(scope="module", params=[kind, None], ids=["with types", "without"])
def studio(request):
    assert set(UNWRITTEN) < set(FILMS)
    return trained([triple for triple in FILMS if triple not in UNWRITTEN], type_of=request.param)


@pytest.mark.parametrize("model", MODELS)
def test_symmetric_inverse_composed_and_one_way_relations_are_learned(model):
    hidden = {
        name: [(a, rel, b) for a, rel, b in PATTERNS if rel == name and (name != "married" or a < b)][::10]
        for name in ("married", "learns_from", "citizen")
    }
    rest = sorted(set(PATTERNS).difference(*hidden.values()))
    embedding = trained(rest, model, holdout=0, epochs=60, suggestions=0)
    for name, triples in hidden.items():  # by chance, 1 in 100 for the first two, and 1 in 8 for a land
        k = 1 if name == "citizen" else 3
        assert np.mean([b in nodes_of(embedding.successors(a, k, rel=name)) for a, _, b in triples]) > 0.5, name
    teachers, pupils = zip(*[(a, b) for a, rel, b in PATTERNS if rel == "teaches"])
    forward, backward = (embedding.energy(*ends, rel="teaches") for ends in ((teachers, pupils), (pupils, teachers)))
    assert np.mean(forward < backward) > 0.95


def test_one_relation_is_predicted_from_the_others_with_a_reason_that_holds(studio):
    for person, rel, film in UNWRITTEN[:2]:
        (outgoing,), (incoming,) = studio.suggest(person, 1, rel=rel), studio.suggest(film, 1, rel=rel, incoming=True)
        assert (outgoing["node"], incoming["node"], incoming["rel"]) == (film, person, rel)
        assert incoming["confidence"] > 0.3
        for row in (outgoing, incoming):
            path = re.findall(r"\((.*?)\)", row["reason"])
            arrows = re.findall(r"(<?)-\[(\w+)\]-", row["reason"])
            assert (path[0], path[-1]) == (person, film) and len(arrows) == len(path) - 1
            for a, b, (against, name) in zip(path, path[1:], arrows):
                assert ((b, name, a) if against else (a, name, b)) in FILMS


def test_nobody_gets_a_second_birthplace_and_no_film_a_spouse(studio):
    def surest(node, rel, **options):
        return max((row["confidence"] for row in studio.suggest(node, rel=rel, **options)), default=0)

    (missing,) = studio.suggest("person 3", 1, rel="BORN_IN")
    assert missing["node"] == "town 0" and missing["confidence"] > 0.3
    assert max(surest(f"person {i}", "BORN_IN") for i in range(8, 90, 8)) < 0.02
    assert max(surest(f"film {i}", "SPOUSE", incoming=i % 2) for i in range(20)) < 0.02
    assert {
        kind(node) for i in range(8, 90, 8) for node in nodes_of(studio.suggest(f"person {i}", 3, rel="SPOUSE"))
    } == {"person"}


def test_lists_without_a_relation_merge_those_of_each(studio):
    for ask, chance in ((studio.suggest, "confidence"), (studio.successors, "probability")):
        each = [row for rel in studio.graph.relations for row in ask("person 0", 5, rel=rel)]
        assert [row[chance] for row in ask("person 0", 5)] == sorted((row[chance] for row in each), reverse=True)[:5]
        assert not {("person 0", row["rel"], row["node"]) for row in each} & (set(FILMS) - set(UNWRITTEN))


def test_every_way_to_an_energy_agrees(studio):
    src, rel, dst = zip(*FILMS[::7])
    energy, graph = studio.energy(src, dst, rel=rel), studio.graph
    assert energy == pytest.approx([studio.energy([a], [b], rel=r)[0] for a, r, b in FILMS[::7]])
    pairs = torch.tensor(np.stack([graph.nodes.find(src), graph.nodes.find(dst)]))
    by_torch = studio.module.double()(pairs, torch.tensor([graph.relations.index(name) for name in rel]))
    assert by_torch.detach().numpy() == pytest.approx(energy, abs=1e-5)
    (row,) = studio.predecessors("film 1", 1, rel="DIRECTED")
    (chance,) = studio.probability([row["node"]], ["film 1"], rel="DIRECTED")
    assert row["probability"] == pytest.approx(min(chance / (1 - chance) / 9, 0.95))
    assert np.isnan(studio.energy(["nobody"], ["film 1"], rel="WROTE")).all()


def test_figures_are_for_each_relation_beside_baselines(studio):
    found = gdbembed.evaluate(studio)
    model, baselines = found["model"], found["baselines"]
    assert model["folds"] > 1 and model["relations"].keys() == set(studio.graph.relations)
    assert sum(figures.get("held_out_edges", 0) for figures in model["relations"].values()) == model["held_out_edges"]
    assert model["suggestions"]["relations"]["DIRECTED"]["hits_at_10"] > 0.95
    assert model["suggestions"]["mrr_at_10"] > baselines["rules"]["mrr_at_10"] > baselines["in_degree"]["mrr_at_10"]
    assert "top 10 suggestions" in found["verdict"]


def test_noise_scores_as_chance_also_where_an_inverse_or_a_reverse_gives_edges_away():
    random = np.random.default_rng(0)
    first, second, third = (random.integers(300, size=(900, 2)).tolist() for _ in range(3))
    triples = [(a, "likes", b) for a, b in first] + [(a, "knows", b) for pair in second for a, b in (pair, pair[::-1])]
    triples += [(a, "parent", b) for a, b in third] + [(b, "child", a) for a, b in third]
    found = gdbembed.evaluate(trained(triples, epochs=15))
    model = found["model"]
    assert abs(model["auc"] - 0.5) < 3 * model["auc_error"] and found["verdict"].startswith(
        "The model has learned nothing"
    )
    assert model["suggestions"]["relations"]["child"]["link_backs"]["hits_at_10"] > 0.95
    assert model["suggestions"]["relations"]["knows"]["hits_at_10"] < 0.1


def test_confidences_come_true():
    whole = films(600)
    hidden = {whole[i] for i in np.random.default_rng(1).permutation(len(whole))[: len(whole) // 10]}
    embedding = trained(sorted(set(whole) - hidden), epochs=12)
    asked = [key for key in embedding.graph.keys.to_pylist() if kind(key) == "person"][::3]
    for ask, column in ((embedding.suggest, "confidence"), (embedding.successors, "probability")):
        rows = [(row[column], (key, row["rel"], row["node"]) in hidden) for key in asked for row in ask(key, 5)]
        chance, is_true = np.array(sorted(rows, reverse=True)).T
        for some in (np.arange(30), *np.array_split(np.arange(len(chance)), 10)):
            claimed = chance[some].mean()
            allowed = max(0.1, 3 * np.sqrt(claimed * (1 - claimed) / len(some)))
            # Where a node's count tells what it lacks, the mask adds such nodes of its own, and makes confidences modest.
            assert -allowed < is_true[some].mean() - claimed < 1.5 * allowed, column
        assert chance[:30].mean() > 0.4


def test_predict_limits_what_is_measured_and_listed():
    embedding = trained(FILMS, predict="DIRECTED", epochs=10)
    assert list(embedding.metrics["relations"]) == ["DIRECTED"]
    assert {row["rel"] for row in embedding.suggest("person 0") + embedding.successors("person 0")} == {"DIRECTED"}
    assert embedding.successors("person 0", rel="WROTE")


def test_a_rare_relation_harms_no_other():
    rare = [("person 1", "FOLLOWS", "person 50"), ("person 2", "FOLLOWS", "person 70")]
    without, beside = (trained(FILMS + more, predict="ACTED_IN", suggestions=0).metrics for more in ([], rare))
    assert beside["mrr"] > without["mrr"] - 2 * without["mrr_error"]


def test_loops_and_several_relations_between_one_pair_are_edges():
    triples = [(node, "pays", node) for node in range(30) if node != 7] + [
        (node, rel, node + 1) for node in range(29) for rel in "ab"
    ]
    embedding = trained([*triples, (99, "pays", 99)], holdout=0, epochs=30)
    assert embedding.graph.num_nodes == 31 and embedding.graph.ignored["loops"] == 0
    assert nodes_of(embedding.successors(7, 1, rel="pays")) == [7]
    assert 8 not in nodes_of(embedding.suggest(8, 100, rel="pays") + embedding.suggest(8, 100, rel="a"))


@pytest.mark.parametrize(
    "triples", [[(1, "a", 1), (1, "b", 1)], [(1, "a", 2), (2, "b", 1)], [(1, "a", 2), (3, "b", 4)]]
)
@pytest.mark.parametrize("model", ["auto", "vbc-box"])
def test_the_smallest_graphs_train_and_answer(triples, model):
    embedding = gdbembed.train(graph_of_triples(triples), model, params=8)
    assert embedding.metrics == {} and 0 < embedding.probability([1], [triples[0][2]], rel="a")[0] <= 1
    assert all(row["confidence"] < 0.1 for row in embedding.suggest(1))


def test_a_seed_fixes_the_result_at_any_number_of_threads():
    one, three = (trained(films(2500), epochs=2, params=16, threads=threads) for threads in (1, 3))
    assert all(np.array_equal(one.values[name], three.values[name]) for name in one.values)
    assert one.metrics == three.metrics and one.suggest("person 9") == three.suggest("person 9")


def test_boxes_explain_a_relations_energy_and_survive_the_loss_of_nodes():
    embedding = trained(FILMS, "gbc-box", kind, epochs=5, suggestions=0, reach=True)
    parts = gdbembed.explain(embedding, "person 0", "film 1", rel="WROTE")
    assert sum(row["energy"] for row in parts) == pytest.approx(
        embedding.energy(["person 0"], ["film 1"], rel="WROTE")[0], 1e-4
    )
    nodes = embedding.graph.nodes
    fewer = embedding.with_nodes(nodes.take(nodes.type_ids != nodes.types.index("town")))
    assert fewer.successors("person 1", rel="SPOUSE") == embedding.successors("person 1", rel="SPOUSE")
    assert fewer.successors("person 1", rel="BORN_IN") == []


def test_wrong_questions_are_named(studio):
    graph = studio.graph
    for ask, words in [
        (lambda: studio.energy(["person 0"], ["film 0"]), "Name one, as rel"),
        (lambda: studio.suggest("person 0", rel="DIRECTS"), "No relation 'DIRECTS'. Available: 'DIRECTED'"),
        (lambda: studio.energy(["person 0"] * 3, ["film 0"] * 3, rel=["WROTE"] * 2), "rel has 2"),
        (lambda: studio.module(torch.zeros(2, 1, dtype=torch.long)), "edge_type"),
        (lambda: gdbembed.train(graph, predict=["WRITES"]), "No relation 'WRITES'"),
        (lambda: gdbembed.train(graph, "cones"), "cannot tell relations apart"),
        (lambda: gdbembed.train(graph, hub_discount=0.5), "has no hub_discount"),
        (lambda: gdbembed.select(graph), "one relation"),
        (lambda: trained(FILMS, epochs=1, holdout=0, suggestions=0).suggest("person 0"), "no ranker"),
    ]:
        with pytest.raises(InputError, match=words):
            ask()


def test_a_plain_graph_suggests_in_python_what_it_stores():
    embedding = gdbembed.train(communities(), "vbc-box", dim=4, epochs=2, reach=False)
    rows = embedding.suggest(20, 5)
    assert nodes_of(rows) == embedding.columns["suggested"][20].as_py()[:5]
    assert [row["confidence"] for row in rows] == pytest.approx(embedding.columns["confidence"][20].as_py()[:5], 1e-4)


@pytest.mark.parametrize("type_of", [kind, None])
def test_pyg_gets_real_relation_names_and_gives_the_graph_back(type_of):
    graph = graph_of_triples([*FILMS, ("person 1", "SPOUSE", "person 1")], type_of)
    data = graph.to_pyg()
    spouses = ("person", "SPOUSE", "person") if type_of else ("node", "SPOUSE", "node")
    assert data.validate() and data.num_edges == len(FILMS) + 1 and spouses in data.edge_types
    assert Graph.from_pyg(data).fingerprint == graph.fingerprint
    for batch in EdgeLoader(graph, 200, 4):
        triples = torch.vstack([batch.n_id[batch.edge_label_index], batch.edge_label_type]).numpy()
        assert np.array_equal(are_edges(graph, triples), batch.edge_label.numpy())


def test_pygs_own_hetero_data_becomes_a_graph():
    data = HeteroData(user={"num_nodes": 2}, item={"num_nodes": 3})
    data["user", "buys", "item"].edge_index = torch.tensor([[0, 1], [2, 0]])
    data["user", "follows", "user"].edge_index = torch.tensor([[1], [0]])
    graph = Graph.from_pyg(data)
    assert graph.keys.to_pylist() == [0, 1, 2, 0, 1] and all_triples(graph).T.tolist() == [
        [3, 2, 0],
        [4, 0, 0],
        [4, 3, 1],
    ]
    data["user", "buys", "item"].edge_index[0, 0] = 2
    with pytest.raises(InputError, match="outside 0 to 1"):
        Graph.from_pyg(data)


def test_a_long_list_has_every_absent_edge_once(studio):
    films_listed = [
        node for node in nodes_of(studio.suggest("person 0", 10**6, rel="DIRECTED")) if kind(node) == "film"
    ]
    directed = {film for person, rel, film in set(FILMS) - set(UNWRITTEN) if (person, rel) == ("person 0", "DIRECTED")}
    assert sorted(films_listed) == sorted({f"film {i}" for i in range(60)} - directed)
