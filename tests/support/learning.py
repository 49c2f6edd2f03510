"""Whether training learns anything. An init alone scores well on most small graphs, so each test needs a control."""

import gdbembed
from gdbembed import generators
from gdbembed.reconstruction import reconstruction
from tests.support.graphs import noise

UNTRAINED = {"epochs": 1, "learning_rate": 1e-9}  # settings that leave a model at its init


def reconstructed(graph, model, **settings):
    """The embedding, and how well it holds the graph."""
    embedding = gdbembed.train(
        graph, model, **{"holdout": 0, "suggestions": 0, "reach": False, "device": "cpu"} | settings
    )
    return embedding, reconstruction(embedding.scorer, embedding.scorer.graph)


def precision(model, nodes, **settings):
    """Mean average precision on a graph that the model's init does not hold: random edges, or what cones are made for."""
    graph = generators.tree(nodes, 3, closure=True) if model == "cones" else noise(nodes)
    return reconstructed(graph, model, **{"dim": 8} | settings)[1]["map"]
