import numpy as np
import pytest

from gdbembed.evaluation import baselines
from gdbembed.evaluation.baselines import Baselines, Ease
from gdbembed.evaluation.evaluator import Evaluator
from gdbembed.graph.linear import SHRINKAGE, Matrix, truncated_svd
from gdbembed.sampling.split import RandomSplitter
from tests.support.graphs import communities, dense_ease, graph_of, shopping_edges

GRAPH = communities(64, reach=20)
EDGES = GRAPH.adjacency(np.float64).toarray()
ALL = np.arange(64)


def test_the_walks_and_counts_equal_their_definitions():
    around = np.maximum(EDGES, EDGES.T)
    along, against, anywhere = (m / np.maximum(m.sum(1, keepdims=True), 1) for m in (EDGES, EDGES.T, around))
    unit = EDGES / np.sqrt(EDGES.sum(0).clip(min=1))
    steps = range(1, baselines.PAGE_RANK_STEPS + 1)
    expected = {
        "in_degree": np.tile(EDGES.sum(0), (64, 1)),
        "reverse": EDGES.T * EDGES.sum(0).clip(min=1),
        "adamic_adar": around / np.log(around.sum(0)) @ around,
        "walk": along @ against @ along,
        "item_knn": EDGES @ unit.T @ unit,
        "page_rank": sum(0.15 * np.linalg.matrix_power(0.85 * anywhere, step) for step in steps),
    }
    methods = Baselines(GRAPH).methods()
    for name, scores in expected.items():
        np.testing.assert_allclose(methods[name](ALL).T, scores, rtol=1e-4, err_msg=name)


@pytest.mark.parametrize("loops", [False, True])
def test_ease_with_no_dense_matrix_is_ease_on_the_absent_pairs(loops):
    rows = EDGES + loops * np.eye(64)
    found = Ease(Matrix.of(GRAPH), 25, loops)(ALL).T
    np.testing.assert_allclose(found[rows == 0], dense_ease(rows, 25)[rows == 0], rtol=0.08, atol=1e-4)


def test_the_truncated_svd_is_nearly_the_best_of_its_rank():
    scaled = EDGES / np.sqrt(np.outer(EDGES.sum(1) + SHRINKAGE, EDGES.sum(0) + SHRINKAGE))
    factors = truncated_svd(Matrix.of(GRAPH), 0)
    least = np.linalg.norm(np.linalg.svd(scaled)[1][factors.targets.shape[1] :])
    assert np.linalg.norm(scaled - factors.sources @ factors.targets.T) == pytest.approx(least, rel=0.02)


def test_a_baseline_ranks_among_the_nodes_that_training_has_no_edge_to():
    evaluator = Evaluator(RandomSplitter(0.2).split(GRAPH), 0)
    known = evaluator.training.adjacency(np.float64).toarray()
    degree = known.sum(0)
    expected = []
    for src, dst in evaluator.edges.T:
        rivals = degree[(known[src] == 0) & (src != ALL) & (dst != ALL)]
        expected.append(1 + (rivals > degree[dst]).sum() + (rivals == degree[dst]).sum() / 2)
    assert baselines.scores(evaluator)["in_degree"].ranks.tolist() == expected


def test_those_that_mean_nothing_for_a_graph_are_left_out():
    def names(graph):
        return set(baselines.figures([Evaluator(RandomSplitter(0.3).split(graph), 0)]))

    everywhere = {"in_degree", "walk", "item_knn", "page_rank", "svd", "ease"}
    edges = [(a, b) for a, b in zip(GRAPH.sources.tolist(), GRAPH.indices.tolist())]
    assert names(graph_of([(user, 100 + product) for user, product in shopping_edges()])) == everywhere
    assert names(graph_of([edge for edge in edges if edge[0] < edge[1]])) == everywhere | {"adamic_adar"}
    mutual = graph_of([*edges, *(edge[::-1] for edge in edges[::2])])
    assert names(mutual) == everywhere | {"adamic_adar", "reverse", "ease_reverse"}
