import numpy as np
import pytest

from gdbembed import Graph, generators, models, train
from gdbembed.engines.layout import Layout
from gdbembed.models.core.init import InitContext
from tests.support.graphs import communities, in_small_blocks


@pytest.mark.parametrize("name", models.NAMES)
def test_an_init_is_the_same_in_any_blocks(name, monkeypatch):
    def tables():
        cases = (communities(), "predict"), (generators.tree(90, 3), "reconstruct"), (communities(), "reach")
        layout = Layout(models.create(name, 6))
        return [
            layout.init(InitContext(graph, layout.width, goal, one_way=1, closed=goal == "reach")).table
            for graph, goal in cases
        ]

    whole = tables()
    in_small_blocks(monkeypatch)
    assert all(map(np.array_equal, whole, tables()))


def test_vectors_learn_a_graph_whose_edges_join_unlike_nodes():
    random = np.random.default_rng(0)
    src = random.integers(300, size=4000)
    dst = (src // 75 + 1) % 4 * 75 + random.integers(75, size=4000)  # each quarter links to the next
    assert train(Graph.from_edges(src, dst), "vector", suggestions=0, reach=False).metrics["auc"] > 0.65


def test_hubs_that_share_a_few_members_begin_together_in_spite_of_their_leaves():
    hubs, leaves, shared = 60, 100, 120
    random = np.random.default_rng(0)
    member = np.repeat(np.arange(shared), 3)
    owner = 6 * random.integers(hubs // 6, size=len(member)) + member % 6  # six circles of hubs
    src = np.append(owner, np.repeat(np.arange(hubs), leaves))
    graph = Graph.from_edges(src, hubs + np.append(member, shared + np.arange(hubs * leaves)))
    points = InitContext(graph, 16).position[graph.nodes.find(np.arange(hubs))]
    together = np.equal.outer(np.arange(hubs) % 6, np.arange(hubs) % 6) & ~np.eye(hubs, dtype=bool)
    assert (points @ points.T)[together].mean() > 0.4
