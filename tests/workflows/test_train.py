import itertools

import numpy as np
import pytest
import torch

import gdbembed
from gdbembed import Graph, InputError, generators
from gdbembed.engines.eager import EagerEngine
from gdbembed.engines.layout import Layout
from gdbembed.evaluation.metrics import auc
from gdbembed.graph.statistics import transitivity
from gdbembed.runtime.lists import unpack_pairs
from gdbembed.sampling.non_edges import uniform_negatives
from gdbembed.training.state import TrainState
from tests.support.graphs import communities, community_edges, edge_set, graph_of
from tests.support.learning import UNTRAINED, precision, reconstructed


@pytest.mark.parametrize("model", ["vbc-box", "gbc-box", "gumbel-box"])
def test_coded_boxes_learn_every_edge_of_a_directed_cycle_and_gumbel_boxes_cannot(model):
    cycle = generators.cycle(12)
    embedding, learned = reconstructed(cycle, model, params=24, epochs=1000)
    assert embedding.record.init == "smooth" and reconstructed(cycle, model, params=24, **UNTRAINED)[1]["f1"] < 0.7
    assert (learned["f1"] == 1) == (model != "gumbel-box")


@pytest.mark.parametrize("model", ["vbc-box", "gbc-box"])
@pytest.mark.parametrize("closure", [False, True])
def test_a_constructed_init_holds_a_tree_or_its_closure_and_training_keeps_it(model, closure):
    for settings in (UNTRAINED, {"epochs": 20}):
        embedding, held = reconstructed(generators.tree(500, 3, closure=closure), model, params=12, **settings)
        assert (embedding.record.init, held["f1"]) == ("constructed", 1)


@pytest.mark.parametrize("model", ["vbc-box", "gbc-box"])
def test_a_long_cycle_is_constructed_as_a_path_and_recorded_as_such(model):
    embedding, held = reconstructed(generators.cycle(500), model, params=12, epochs=20)
    assert embedding.record.init == "constructed" and held["f1"] >= 2 * 499 / (499 + 500)


def test_binary_codes_learn_the_direction_of_a_long_cycle_with_chords():
    cycle = generators.cycle(300).plus(np.arange(9) * 31, (np.arange(9) * 77 + 100) % 300)
    embedding, learned = reconstructed(cycle, "vbc-box", params=12, epochs=600)
    assert embedding.record.init == "smooth" and set(embedding.values["code"].ravel()) == {0, 1}
    assert learned["f1"] > 0.8  # without a direction it is 2/3


def test_in_few_dimensions_more_candidates_keep_the_far_parts_of_a_tree_apart():
    tree, settings = generators.tree(2500, 4), {"params": 12, "epochs": 150, "init": "smooth"}
    usual, few = (reconstructed(tree, "vbc-box", **settings, **given)[1]["f1"] for given in ({}, {"negatives": 32}))
    assert usual > few + 0.04


@pytest.mark.parametrize("init", ["random", "smooth", "constructed"])
def test_the_init_that_is_asked_for_is_used_and_recorded(init):
    embedding, held = reconstructed(generators.tree(500, 3), "vbc-box", params=12, init=init, **UNTRAINED)
    least, most = {"random": (0, 0.05), "smooth": (0.05, 0.9), "constructed": (1, 1)}[init]
    assert embedding.record.init == init and least <= held["f1"] <= most


@pytest.mark.parametrize("model", ["vbc-box", "gbc-box"])
def test_the_parts_of_an_energy_add_up_where_no_dimension_is_always_on(model):
    embedding, _ = reconstructed(generators.cycle(30), model, dim=3, d_bin=3, soft_codes=True, **UNTRAINED)
    for code in (value for name, value in embedding.values.items() if name.startswith("code")):
        code *= 0.5
    embedding = embedding.with_nodes(embedding.graph.nodes)
    parts = gdbembed.explain(embedding, 1, 2)
    assert sum(part["energy"] for part in parts) == pytest.approx(embedding.energy([1], [2])[0], 1e-4)
    assert embedding.energy([1], [2])[0] > 9


def test_only_boxes_can_be_constructed():
    with pytest.raises(gdbembed.InputError, match="Use a box model"):
        gdbembed.train(generators.tree(50, 3), "vector", init="constructed")


def test_the_container_is_chosen_from_the_data():
    down = generators.tree(300, 4, closure=True)
    results = [gdbembed.train(graph, "gumbel-box", dim=8) for graph in (down, down.reversed())]
    assert [result.flipped for result in results] == [False, True]
    assert results[0].probability([1], [5]) > 0.5 > results[0].probability([5], [1])
    assert results[1].probability([5], [1]) > 0.5 > results[1].probability([1], [5])


@pytest.mark.parametrize("directed", [True, False])
def test_the_measured_model_never_meets_a_held_out_edge_and_the_result_meets_all(monkeypatch, directed):
    graph, met, begin = graph_of(community_edges(1500), directed=directed), [], TrainState.__init__
    monkeypatch.setattr(
        TrainState, "__init__", lambda *args, **more: met.append(edge_set(args[4])) or begin(*args, **more)
    )
    embedding = gdbembed.train(graph, "vbc-box", dim=4, epochs=2, suggestions=0)
    split = embedding.split
    held = {tuple(pair) for pair in np.hstack([split.validation, split.test]).T.tolist()}
    assert len(held) == graph.num_edges // 10
    assert met == [edge_set(graph) - held - (set() if directed else {pair[::-1] for pair in held}), edge_set(graph)]


def test_a_graph_with_nothing_to_learn_scores_as_chance():
    embedding = gdbembed.train(
        Graph.from_edges(*np.random.default_rng(0).integers(1000, size=(2, 12_000))), "vbc-box", dim=16
    )
    assert abs(embedding.metrics["auc"] - 0.5) < 4 * embedding.metrics["auc_error"]


@pytest.mark.parametrize("acyclic", [False, True])
def test_a_chain_of_cliques_is_learned_although_most_of_its_short_paths_are_edges(acyclic):
    pairs = itertools.combinations if acyclic else itertools.permutations
    edges = [(a + first, b + first) for first in range(0, 900, 30) for a, b in pairs(range(30), 2)]
    edges += [(first - 1, first if acyclic else first % 900) for first in range(30, 901, 30)]
    graph = graph_of(edges)
    assert transitivity(graph)[0] > 0.9
    embedding = gdbembed.train(graph, "vbc-box", dim=8)
    assert embedding.metrics["auc"] > 0.98 and not embedding.record.hyperparameters.closed


def test_the_refit_has_the_same_kind_of_init_as_the_validated_model(monkeypatch):
    kinds, init = [], Layout.init

    def watched(layout, context, mapped):
        state = init(layout, context, mapped)
        kinds.append((context.closed, layout.model.init_is_constructed(context)))
        return state

    monkeypatch.setattr(Layout, "init", watched)
    for holdout, closed in ((0.1, True), (0.4, False)):
        kinds.clear()
        embedding = gdbembed.train(generators.tree(300, 3, closure=True), "vbc-box", dim=4, epochs=2, holdout=holdout)
        assert kinds == [(closed, False)] * (embedding.metrics["folds"] + 1)


def test_probabilities_add_up_to_the_number_of_edges():
    graph = communities(400, 4, reach=30)
    embedding = gdbembed.train(graph, "vbc-box", dim=8)
    src, dst = np.array(list(itertools.permutations(range(400), 2))).T
    assert embedding.probability(src, dst).sum() == pytest.approx(graph.num_edges, rel=0.25)


def test_epochs_are_exact_and_otherwise_training_stops_by_itself():
    updates = []
    gdbembed.train(communities(), "vbc-box", dim=4, epochs=7, progress=updates.append)
    assert [update.done for update in updates if update.stage == "Training"] == list(range(8))
    assert 1 < gdbembed.train(communities(), "vbc-box", dim=4).record.epochs < 90


@pytest.mark.parametrize("model", ["auto", "vbc-box", "gbc-box", "hyperbolic", "spherical", "cones"])
@pytest.mark.parametrize(
    "edges",
    [[(1, 2)], [(1, 2), (2, 1)], list(itertools.permutations(range(20), 2)), [(0, n) for n in range(1, 300)]],
    ids=["one", "two", "complete", "star"],
)
def test_degenerate_graphs_give_valid_embeddings(edges, model):
    embedding = gdbembed.train(graph_of(edges), model)
    chance = embedding.probability(*zip(*edges))
    assert ((chance > 0) & (chance <= 1)).all() and "auc" not in embedding.metrics


def test_wrong_settings_are_named():
    cases = [
        ({"epochs": 0}, "epochs"),
        ({"holdout": 0.9}, "holdout"),
        ({"orientation": "up"}, "'source'"),
        ({"device": "abacus"}, "abacus"),
    ]
    for settings, words in [*cases, ({"epocs": 3}, "epocs")]:
        with pytest.raises(InputError, match=words):
            gdbembed.train(communities(), **settings)
    for settings, words in [({"epocs": 3}, "epocs"), ({"tau": 0.1}, "tau"), ({"model": "box"}, "model")]:
        with pytest.raises(InputError, match=f"select has no option '{words}'"):
            gdbembed.select(communities(), **settings)
    with pytest.raises(InputError, match="No node 500"):
        gdbembed.explain(gdbembed.train(communities(), "vbc-box", dim=2, epochs=1), 1, 500)
    with pytest.raises(InputError, match="no edges"):
        gdbembed.train(graph_of([(1, 1)]))


@pytest.mark.parametrize("model", ["vbc-box", "gbc-box", "hyperbolic"])
def test_the_torch_module_learns_as_much_as_the_fused_step(model, monkeypatch):
    untrained, fused = precision(model, 100, **UNTRAINED), precision(model, 100, epochs=20)
    monkeypatch.setattr(
        "gdbembed.training.state.engine_for", lambda layout, state, *_: EagerEngine(layout, state, "cpu")
    )
    assert fused > untrained + 0.1
    assert precision(model, 100, epochs=20) - untrained == pytest.approx(fused - untrained, rel=0.3)


def test_the_module_takes_the_loaders_numbers_even_with_isolated_nodes():
    data = graph_of([(a + 3, b + 3) for a, b in community_edges()]).to_pyg()
    data.edge_index, data.num_nodes = data.edge_index + 3, 125
    graph = Graph.from_pyg(data)
    embedding = gdbembed.train(graph, "vbc-box", dim=4, epochs=2)
    energy = embedding.module(torch.tensor([[5, 0], [9, 9]]))
    assert energy[0].item() == pytest.approx(embedding.energy([5], [9])[0], 1e-4) and energy[1].isnan()
    assert np.isnan(embedding.probability([0], [9]))
    energy[0].backward()
    assert embedding.module.nodes["lo"].grad[5].any() or embedding.module.nodes["hi"].grad[5].any()


def test_the_refit_of_a_dense_graph_goes_on_from_the_measured_model_and_learns_the_held_out_edges():
    graph, steps = communities(300, degree=40, reach=40), []
    embedding = gdbembed.train(graph, "vbc-box", dim=8, suggestions=0, reach=False, progress=steps.append)
    refit = [step.done for step in steps if step.stage == "Refitting"]
    assert refit[0] > embedding.record.epochs / 2 and refit[-1] == embedding.record.epochs
    held_out = unpack_pairs(embedding.columns["test"])
    non_edges = uniform_negatives(embedding.graph, 5000, np.random.default_rng(0))
    assert auc(embedding.scorer(held_out), embedding.scorer(non_edges)) >= embedding.metrics["auc"] - 0.002
