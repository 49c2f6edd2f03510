import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from gdbembed.runtime.largest import largest
from gdbembed.suggestions import ease, ridge
from gdbembed.suggestions.candidates import scratch, short_lists
from gdbembed.suggestions.evidence import Evidence
from gdbembed.suggestions.scratch import COSINE, EASE, RIDGE, SUREST_RULE
from tests.support.graphs import communities, dense_ease, edge_lists, graph_of

GRAPH = communities(30, 5, reach=10)
EDGES = GRAPH.adjacency(np.float64).toarray()
IS_ABSENT = (np.eye(30) + EDGES) == 0


def column(number):
    """One of the scores, for every absent pair."""
    search = Evidence(GRAPH, 0).search
    targets, scores = short_lists(search, np.arange(30), 30, scratch(search))
    found = np.zeros((30, 31))
    np.put_along_axis(found, targets, scores[number], axis=1)
    return found[:, :30][IS_ABSENT]


@given(st.lists(st.integers(0, 9) | st.just(np.nan), max_size=40), st.integers(0, 12))
def test_the_largest_values_are_those_of_a_stable_sort(values, count):
    values = np.array(values, np.float32)
    assert largest(values, count).tolist() == np.argsort(-values, kind="stable")[:count].tolist()


@pytest.mark.parametrize("step", [0, 1, -1])
def test_large_values_at_the_stride_of_the_floor_are_not_sorted_all_at_once(step):
    values = np.zeros(21 * 10**6, np.float32)  # that would take 10¹² comparisons
    values[::21] = 10**6 + step * (np.arange(10**6) // 3)
    assert largest(values, 10).tolist() == (21 * np.argsort(-values[::21], kind="stable")[:10]).tolist()


def test_ease_among_the_hubs_is_ease():
    is_hub = EDGES.sum(0) > 1
    expected = np.zeros((30, 30))
    expected[:, is_hub] = dense_ease((EDGES + np.eye(30))[:, is_hub], ease.PENALTY)
    np.testing.assert_allclose(column(EASE), expected[IS_ABSENT], atol=1e-3)


def test_the_blend_of_similar_nodes_is_close_to_the_exact_regression():
    root_weights, expected = (1 + EDGES.sum(0)) ** -0.25, np.zeros((30, 30))
    for source, row in enumerate(EDGES):
        others = np.delete(EDGES, source, axis=0)
        system = np.vstack([(others * root_weights).T, np.sqrt(ridge.PENALTY) * np.eye(29)])
        expected[source] = nnls(system, np.append(row * root_weights, np.zeros(29)))[0] @ others
    np.testing.assert_allclose(column(RIDGE), expected[IS_ABSENT], atol=0.02)


def test_item_neighbours_give_cosines_and_the_surest_rule():
    degree, shared = EDGES.sum(0), EDGES.T @ EDGES
    cosines, rules = shared / np.sqrt(np.outer(degree + 3, degree + 3)), shared / (degree[:, None] + 1)
    assert column(COSINE) == pytest.approx((EDGES @ cosines)[IS_ABSENT], rel=1e-4)
    assert column(SUREST_RULE) == pytest.approx((EDGES[:, :, None] * rules).max(axis=1)[IS_ABSENT], rel=1e-4)


@given(edge_lists, st.booleans())
def test_a_small_graphs_candidates_are_its_absent_pairs_with_finite_features(edges, directed):
    graph = graph_of(edges, directed=directed)
    targets, features = Evidence(graph, 0).in_blocks(
        lambda _, found: (found.targets, found.features), np.arange(graph.num_nodes)
    )
    assert np.isfinite(features).all()
    for source, row in enumerate(targets):
        absent = set(range(graph.num_nodes)) - {source, *graph.neighbours(source)}
        assert sorted(row[row >= 0]) == sorted(absent if graph.num_edges else ())
