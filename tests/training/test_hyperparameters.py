import numpy as np

import gdbembed
from tests.support.graphs import communities, community_edges, graph_of


def trained(graph, **settings):
    return gdbembed.train(graph, "vbc-box", dim=8, epochs=10, suggestions=0, reach=False, **settings)


def test_reverse_edges_are_negatives_unless_many_are_reciprocal_and_their_weight_raises_their_energy():
    edges = community_edges(400)
    one_way, both_ways = graph_of(edges), graph_of(edges + [edge[::-1] for edge in edges[::3]])
    assert trained(one_way).record.hyperparameters.reverse_weight > 3
    assert trained(both_ways).record.hyperparameters.reverse_weight == 0
    src, dst = np.array(edges).T
    without, weighted = (np.median(trained(one_way, reverse_weight=weight).energy(dst, src)) for weight in (0, 4))
    assert weighted > 1.3 * without


def test_the_hub_discount_lowers_the_energy_of_absent_edges_into_hubs():
    graph = communities(1000)
    absent = np.flatnonzero(graph.adjacency()[:, [0]].toarray().ravel() == 0)[1:]
    plain, discounted = (trained(graph, hub_discount=power).energy(absent, 0 * absent).mean() for power in (0, 1))
    assert discounted < 0.7 * plain
