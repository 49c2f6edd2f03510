import numpy as np

from gdbembed import Graph
from gdbembed.graph.triples import places_of
from gdbembed.suggestions import oddness
from tests.support.graphs import community_edges


def test_names_clear_edges_that_nothing_else_speaks_for():
    random = np.random.default_rng(0)
    words = ["".join(letters) for letters in random.choice(list("abcdefghijklmnop"), (5000, 6))]
    keys = np.array([f"{words[node]}-{words[4000 + node % 1000]}" for node in range(2000)])
    namesakes = np.arange(300) * 3 + np.array([[0], [1000]])
    planted = np.arange(20) * 50 + np.array([[1], [507]])
    pairs = np.hstack([np.transpose(list(community_edges(2000, 8, reach=20))), namesakes, planted])
    graph = Graph.from_edges(*keys[pairs].tolist())
    odd = places_of(graph, np.stack([graph.nodes.find(end) for end in keys[planted].tolist()]))
    assert np.isin(np.argsort(-oddness.scores(graph, 0, None))[:30], odd).sum() >= 15
