"""`--rank-targets`: hyperbolic points that put each node's targets first in its list."""

import numpy as np
import pytest

import gdbembed
from gdbembed import InputError, generators
from gdbembed.engines.cpu_lists import REMEMBERED
from gdbembed.reconstruction import reconstruction
from gdbembed.settings import Settings
from gdbembed.training import hyperparameters
from gdbembed.training.job import Job
from gdbembed.training.state import TrainState
from tests.support.graphs import graph_of
from tests.support.relations import films, graph_of_triples

LEAN = {"dim": 5, "holdout": 0, "suggestions": 0, "reach": False, "device": "cpu"}
ANCESTORS = generators.tree(600, 3, True).reversed()


def test_ancestors_come_first_more_often_than_under_one_threshold():
    usual, ranked = (
        reconstruction(gdbembed.train(ANCESTORS, "hyperbolic", epochs=200, rank_targets=on, **LEAN).scorer, ANCESTORS)
        for on in (False, True)
    )
    assert 1 - ranked["map"] < (1 - usual["map"]) / 2


def test_the_loss_is_a_softmax_against_the_closest_nodes_that_are_no_targets():
    graph, settings = generators.tree(40, 3, True).reversed(), Settings(holdout=0, rank_targets=True)
    job, model = Job.create(graph, settings), gdbembed.models.create("hyperbolic", 5)
    still = hyperparameters.choose(model, graph, Settings(holdout=0, rank_targets=True, learning_rate=1e-9))
    state = TrainState(job, model, still, job.seen_by(model))
    *_, loss = (state.epoch(100) for _ in range(100))  # by when every node has met its rivals

    energy = state.engine.sweep(np.arange(40), "u").astype(float)
    is_edge = graph.adjacency().toarray() > 0
    closest = np.sort(np.where(is_edge | np.eye(40, dtype=bool), np.inf, energy), axis=1)[:, :REMEMBERED]
    expected = np.log1p(np.exp(energy) * np.exp(-closest).sum(axis=1, keepdims=True))[is_edge].mean()
    assert loss == pytest.approx(expected, rel=1e-3)


def test_a_seed_fixes_the_result_at_any_thread_count():
    one, two = (gdbembed.train(ANCESTORS, rank_targets=True, epochs=10, threads=n, **LEAN) for n in (1, 2))
    assert one.model.name == "hyperbolic" and np.array_equal(one.values["point"], two.values["point"])


def test_a_node_may_have_no_rival():
    embedding = gdbembed.train(graph_of([(0, 1), (0, 2), (1, 2)]), rank_targets=True, **LEAN)
    assert reconstruction(embedding.scorer, embedding.graph)["map"] == 1


@pytest.mark.parametrize("other", [{"holdout": 0.1}, {"model": "vbc-box"}, {"target": "reach"}, {"device": "cuda"}])
def test_settings_that_it_cannot_serve_are_refused(other):
    with pytest.raises(InputError, match="--rank-targets"):
        gdbembed.train(ANCESTORS, rank_targets=True, **LEAN | other)


def test_relations_and_select_are_refused():
    with pytest.raises(InputError, match="one relation"):
        gdbembed.train(graph_of_triples(films(50)), rank_targets=True, **LEAN)
    with pytest.raises(InputError, match="for `train`"):
        gdbembed.select(ANCESTORS, rank_targets=True, holdout=0)
