from gdbembed.sampling.split import hold_out
from tests.support.graphs import community_edges, graph_of


def test_holding_out_leaves_every_node_an_edge():
    split = hold_out(graph_of([*community_edges(200), *((n, n + 200) for n in range(200))]), 0.4, 0)
    assert split.training.has_edges.all()
