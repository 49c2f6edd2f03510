import math

import numpy as np
import pyarrow as pa
import pytest

import gdbembed
from gdbembed import Graph, InputError, generators, models
from gdbembed.graph.nodes import Nodes
from gdbembed.selection import codelength, points
from gdbembed.selection.candidates import TO_PREDICT, Candidate, is_outrun, ordered
from gdbembed.selection.gaussian import gaussian_normaliser
from gdbembed.selection.geometry import distances, polar
from gdbembed.selection.likelihood import AllPairs
from gdbembed.selection.measures import conciseness, dimension_map
from gdbembed.training import memory
from tests.support.graphs import communities, community_edges, edge_set, graph_of

TANGENT = np.array([[1.0, 0], [0, 2], [-1, -1]])


@pytest.mark.parametrize(
    ("k", "distance", "cost", "gamma", "nll", "normaliser", "latent"),
    [
        (-1, 2.4444289499, 3.7796708487, 1.9396837589, 1.7467617840, 0.5714674372, 11.8536649262),
        (0, 2.2360679775, 3.1844506567, 1.8168084621, 1.6613638721, 0.5599740267, 10.7834371035),
        (0.5, 2.0533836181, 2.8230487990, 1.6802528497, 1.6122133198, 0.5444402374, None),
    ],
)
def test_the_worked_example(k, distance, cost, gamma, nll, normaliser, latent):
    assert distances(TANGENT, TANGENT, k)[0, 1] == pytest.approx(distance, abs=1e-9)
    found = codelength.point_cost(np.array([0, 4.0]), np.array([1, 2.0]), k) + codelength.log_jacobian(TANGENT, k)[1]
    assert found == pytest.approx(cost, abs=1e-9)
    code = codelength.edge_code(AllPairs(graph_of([(0, 1), (2, 2)], directed=False), 10), TANGENT, k)
    assert (code.gamma, code.nll, code.normaliser, code.error) == pytest.approx((gamma, nll, normaliser, 0), abs=2e-6)
    if latent:
        assert codelength.prior_code(TANGENT, k) + codelength.prior_normaliser(3, 2, k) == pytest.approx(
            latent, abs=1e-9
        )


def test_the_normalisers():
    assert math.exp(codelength.log_inside(np.array([1.0, 2]), 0.5)) == pytest.approx(0.9974844081, abs=1e-9)
    assert math.exp(codelength.log_inside(np.array([0.2, 0.5, 1, 2, 3, 0.3, 5, 1]), 1)) == pytest.approx(
        0.4494874327, abs=1e-9
    )
    assert list(map(gaussian_normaliser, (2, 3, 400))) == pytest.approx(
        [0.8269026656, 1.0558825654, 3.5567061494], abs=1e-9
    )
    assert codelength.sphere_normaliser(400, 1) == pytest.approx(2.85, abs=0.06)


def plain_nll(graph, radius, direction, k, gamma):
    tangent = radius[:, None] * direction / np.linalg.norm(direction, axis=1, keepdims=True)
    logits = gamma - distances(tangent, tangent, k)
    possible = np.triu(graph.joined[np.ix_(*[graph.nodes.type_ids] * 2)], 1)
    return (np.logaddexp(logits, 0) - graph.adjacency().toarray() * logits)[possible].sum()


@pytest.mark.parametrize("types", [1, 2])
@pytest.mark.parametrize(("k", "spread"), [(-0.7, 1), (-1, 4), (-1e-4, 1), (0.0, 1), (1e-4, 1), (0.1, 1), (0.6, 1)])
def test_the_likelihood_and_its_gradient_are_those_of_float64(k, spread, types):
    random = np.random.default_rng(0)
    src, dst = random.integers(0, 20, 150), random.integers(20 * (types - 1), 40, 150)
    nodes = Nodes(pa.array(np.arange(40)), np.linspace(0, 40, types + 1).astype(int), ("a", "b")[:types])
    graph = Graph.from_numbers(nodes, src, dst, directed=False)
    radius, direction = polar(random.normal(0, spread, (40, 3)))
    code = codelength.edge_code(AllPairs(graph, 100), radius[:, None] * direction, k)
    assert code.nll == pytest.approx(plain_nll(graph, radius, direction, k, code.gamma), rel=1e-5)

    at = [radius, direction, k, 2.0]
    for i, gradient in enumerate(AllPairs(graph, 100).gradient(*at)):
        step = 1e-6 * random.normal(size=np.shape(gradient))
        up, down = (plain_nll(graph, *at[:i], at[i] + move, *at[i + 1 :]) for move in (step, -step))
        assert np.sum(gradient * step) == pytest.approx((up - down) / 2, rel=2e-3)


def test_the_gradient_from_random_blocks_is_on_average_the_exact_one():
    graph = generators.latent(450, 0, 4, 3, dim=3)
    at = *polar(np.random.default_rng(0).normal(0, 2, (450, 3))), -0.1, 3.0
    exact, sampled = AllPairs(graph, 450).gradient(*at), AllPairs(graph, 0)
    for true, draws in zip(exact, zip(*(sampled.gradient(*at) for _ in range(2000)))):
        assert np.linalg.norm(np.mean(draws, axis=0) - true) < 0.025 * np.linalg.norm(true)


def test_the_sampled_likelihood_is_within_its_standard_error_of_the_exact_one():
    graph, tangent = (
        generators.latent(1000, 0, 12, 5),
        np.random.default_rng(0).normal(0, 12**0.5, (1000, 8)),
    )
    exact, sampled = (codelength.edge_code(AllPairs(graph, limit), tangent, 0) for limit in (1000, 0))
    assert 0 < sampled.error < 0.01 * exact.nll and abs(sampled.nll - exact.nll) < 4 * sampled.error


@pytest.mark.parametrize("space", points.SIGNS)
def test_a_fit_is_the_same_points_as_its_model_and_training_keeps_its_curvature(space):
    graph = communities(100).undirected()
    selection = gdbembed.select(graph, spaces=[space], dims=[3], device="cpu")
    fit, pairs = selection.chosen.fit, np.stack([graph.sources, graph.indices])
    distance = distances(fit.tangent, fit.tangent, fit.curvature)[tuple(pairs)]
    energy = selection.trials.spaces.scorer(selection.chosen)(pairs)
    assert energy == pytest.approx(np.logaddexp(distance - fit.gamma, 0), rel=1e-3, abs=1e-3)
    assert selection.best.model.curvature(selection.best.values) == pytest.approx(selection.chosen.curvature, abs=1e-5)


def test_a_hyperbolic_graph_is_recognised_and_the_interval_covers_its_curvature():
    graph = generators.latent(400, -1, 5.5, 5.5, seed=1)
    selection = gdbembed.select(graph, dims=[2, 8], device="cpu")
    assert selection.chosen.model.name == "hyperbolic"
    true_dim = next(c for c in selection.candidates if c.model == models.create("hyperbolic", 8))
    interval = selection.trials.spaces.curvature_interval(true_dim)
    assert interval["low"] < -1 < min(interval["high"], true_dim.curvature)


def test_each_criterion_gives_its_own_order_at_any_thread_count():
    graph, orders = communities(200).undirected(), {}
    for criterion, key in {"dnml": "code_length", "aic": "aic", "bic": "bic", "heldout": "auc"}.items():
        rows = gdbembed.select(
            graph, spaces=["euclidean"], dims=[1, 2, 8], criterion=criterion, threads=len(key) % 2 + 1
        ).summary(False)["candidates"]
        assert [row[key] for row in rows] == sorted((row[key] for row in rows), reverse=key == "auc")
        orders[criterion] = sorted(row["code_length"] for row in rows)
    assert len(set(map(tuple, orders.values()))) == 1


def candidate(dim, nll, auc, space="euclidean", **more):
    return Candidate(models.create(space, dim), nll=nll, auc=auc, scores={"auc": np.full(9, auc)}, **more)


def test_held_out_edges_overrule_a_shorter_code_where_they_pay_for_the_dimensions():
    field = [candidate(2, 10, 0.7), candidate(4, 20, 0.9), candidate(32, 30, 0.917), candidate(3, 15, 0.8)]
    assert [(c.model.dim, c.tied) for c in ordered(field, "default")] == [(4, True), (32, True), (3, False), (2, False)]
    assert [c.model.dim for c in ordered(field, "default", TO_PREDICT)] == [32, 4, 3, 2]
    assert [c.model.dim for c in ordered(field, "heldout")] == [32, 4, 3, 2]


def test_random_graphs_that_pass_lead_by_default_alone_and_curvature_must_earn_its_place():
    field = [
        candidate(2, 10, 0.9, mismatch=41),
        candidate(4, 20, 0.8, "hyperbolic", curvature=-0.01, mismatch=9),
        candidate(8, 30, 0.8, curvature=0, mismatch=12),
    ]
    assert [c.model.dim for c in ordered(field, "default")] == [8, 4, 2]
    assert [c.model.dim for c in ordered(field, "dnml")] == [2, 4, 8]


def test_a_space_is_given_up_only_if_it_costs_more_and_cannot_catch_up():
    smaller, leader = candidate(4, 20, 0.80), candidate(8, 10, 0.90, "hyperbolic")
    larger = {(30, 0.82): True, (30, 0.86): False, (15, 0.82): False}
    for (nll, auc), expected in larger.items():
        assert is_outrun(smaller, candidate(8, nll, auc), [smaller, leader], 0.005) == expected
    assert not is_outrun(smaller, candidate(8, 30, 0.7), [smaller], 0.005)


def test_auto_picks_the_family_from_the_graph_and_says_why():
    graph = communities(200)
    directed, undirected = gdbembed.train(graph), gdbembed.train(graph.undirected())
    assert "box" in directed.model.name and undirected.model.symmetric
    assert directed.record.selection["reason"].startswith(f"Chose {directed.model.name}")
    assert {c.model.symmetric for c in gdbembed.select(graph, family="any", dims=[4]).candidates} == {True, False}
    with pytest.raises(InputError, match="within a family"):
        gdbembed.select(graph, family="any", criterion="dnml")


def test_the_papers_measures():
    assert dimension_map([2, 4, 8, 16], 8) == 1 / 3
    aucs = {2: 0.5, 4: 0.9, 8: 0.9, 16: 0.9}
    assert [conciseness(dim, aucs, 0.9, 0.05) for dim in aucs] == [0, 1, pytest.approx(0.5), 0]


def test_with_nothing_held_out_collapsed_points_do_not_win():
    graph = graph_of([(i, (7 * i + j) % 20) for i in range(20) for j in (1, 3)], directed=False)
    pure, default = (gdbembed.select(graph, dims=[2, 4], criterion=criterion) for criterion in ("dnml", "default"))
    assert (
        abs(pure.chosen.curvature) > 2 > abs(default.chosen.curvature)
        and default.overruled
        and "collapsed" in default.reason
    )


def test_points_on_a_large_graph_are_compared_on_a_sample_and_trained_on_all_of_it(monkeypatch):
    monkeypatch.setattr(memory, "MOST_NODES", 500)
    graph = graph_of(community_edges(600), directed=False)
    selection = gdbembed.select(graph, dims=[4], spaces=["euclidean", "hyperbolic"])
    sample = selection.trials.job.graph
    keys = sample.keys.to_pylist()
    assert {(keys[a], keys[b]) for a, b in edge_set(sample)} == {e for e in edge_set(graph) if set(e) <= set(keys)}
    assert sample.num_nodes == 100 and selection.best.graph is graph and selection.best.metrics["auc"] > 0.9


@pytest.mark.parametrize(
    "option", [{"learning_rate": 0.05}, {"negatives": 4}, {"epochs": 3}, {"adversarial": 0.0}], ids=str
)
def test_auto_trains_points_with_the_options_given_and_records_what_ran(option, usual_points):
    updates = []
    embedding = gdbembed.train(usual_points.graph, dim=2, suggestions=0, progress=updates.append, **option)
    record = embedding.record
    assert embedding.model == usual_points.model and record.init == "dnml"
    assert not np.array_equal(embedding.values["point"], usual_points.values["point"])
    assert record.hyperparameters.learning_rate == option.get("learning_rate", embedding.model.learning_rate)
    assert [update.done for update in updates if update.stage == "Refitting"][-1] == record.epochs
    assert record.epochs == option.get("epochs", len(record.curve))


@pytest.fixture(scope="module")
def usual_points():
    return gdbembed.train(communities(80).undirected(), dim=2, suggestions=0)


@pytest.mark.parametrize("directed", [True, False])
def test_the_points_that_training_begins_from_have_met_no_test_edge(directed):
    selection = gdbembed.select(graph_of(community_edges(100), directed=directed), spaces=["euclidean"], dims=[2])
    assert edge_set(selection.best.split.training) == edge_set(selection.trials.spaces.graph)


def test_larger_points_are_dropped_once_two_have_gained_nothing_and_the_winner_is_the_same():
    graph = communities(80).undirected()
    quick, full = (
        gdbembed.select(graph, spaces=["euclidean"], dims=[4, 5, 6, 7, 8], drop=drop) for drop in (True, False)
    )
    assert [c.model.dim for c in quick.candidates if c.dropped] == [7, 8] and quick.chosen.model == full.chosen.model
    assert not any(c.dropped for c in full.candidates) and quick.summary(False)["candidates"][-1]["code_length"] is None


def test_smaller_boxes_are_dropped_after_one_that_predicts_worse():
    candidates = gdbembed.select(communities(1500, reach=12), spaces=["gumbel-box"], dims=[1, 2, 3, 32]).candidates
    assert [(c.model.dim, c.dropped) for c in candidates] == [(32, False), (3, False), (2, True), (1, True)]
