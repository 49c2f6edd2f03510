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
