import itertools

import networkx as nx
import numpy as np
from hypothesis import given

from gdbembed import generators
from gdbembed.graph import reach
from gdbembed.graph.feedback_arc_set import back_edges
from gdbembed.graph.path_search import PathSearch
from tests.support.graphs import edge_lists, edge_set, graph_of


def as_networkx(graph):
    known = nx.DiGraph(list(edge_set(graph)))
    known.add_nodes_from(range(graph.num_nodes))
    return known


@given(edge_lists)
def test_labels_and_sampled_paths_agree_with_networkx(edges):
    graph = graph_of(edges)
    known, pairs = as_networkx(graph), list(itertools.product(range(graph.num_nodes), repeat=2))
    assert reach.label(graph).reaches(*np.array(pairs).T).tolist() == [nx.has_path(known, *pair) for pair in pairs]
    assert all(nx.has_path(known, *pair) for pair in edge_set(reach.sample_paths(graph.reversed(), 0)))


@given(edge_lists)
def test_removing_the_back_edges_leaves_no_cycle(edges):
    graph = graph_of(edges)
    back = back_edges(graph, np.arange(graph.num_nodes))
    assert nx.is_directed_acyclic_graph(as_networkx(graph.without(*back)))
    assert back.size == 0 or not nx.is_directed_acyclic_graph(as_networkx(graph))


def test_a_long_path_has_short_labels_and_a_cycle_one_back_edge():
    labels = reach.label(graph_of([(n, n + 1) for n in range(20_000)]))
    assert len(labels.known.indices) < 20 * 20_000
    assert back_edges(generators.cycle(500), None).shape[1] == 1


@given(edge_lists)
def test_a_pruned_search_finds_the_paths_of_a_small_graph(edges):
    graph = graph_of(edges)
    keys, known = graph.keys.to_pylist(), nx.DiGraph(edges)
    src, dst = np.indices((len(keys),) * 2).reshape(2, -1)
    expected = [nx.has_path(known, keys[a], keys[b]) for a, b in zip(src, dst)]
    assert PathSearch.of(graph).may_reach(src, dst).tolist() == expected
