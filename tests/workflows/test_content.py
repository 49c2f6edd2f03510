"""Learning from the nodes' text."""

import numpy as np
import pytest

import gdbembed
from gdbembed import Graph, InputError
from gdbembed.evaluation.metrics import auc
from tests.support.databases import nodes_of
from tests.support.topics import COLD, LINKED, catalogue, topic

SMALL = {"dim": 8, "epochs": 10, "reach": False}


def graph_of(degree=4, **more):
    edges, nodes = catalogue(degree)
    return Graph.from_edges(*zip(*edges), nodes=nodes["id"], text=nodes["about"], **more)


def test_text_helps_sparsely_linked_nodes_and_places_those_with_no_edge():
    with_text = gdbembed.train(graph_of(1, directed=False), **SMALL)
    without = gdbembed.train(Graph.from_edges(*zip(*catalogue(1)[0]), directed=False), "euclidean", **SMALL)
    assert with_text.metrics["auc"] > without.metrics["auc"] + 0.05
    assert with_text.metrics["suggestions"]["hits_at_10"] > without.metrics["suggestions"]["hits_at_10"]
    src, dst = np.repeat(COLD, LINKED), np.tile(np.arange(LINKED), len(COLD))
    energy = with_text.energy(src, dst)
    assert auc(energy[topic(src) == topic(dst)], energy[topic(src) != topic(dst)]) > 0.95


@pytest.mark.parametrize("timed", [False, True])
def test_it_works_with_relations_and_times(timed):
    src = np.array(catalogue()[0])[:, 0]
    time = np.random.default_rng(0).random(len(src)) if timed else None
    embedding = gdbembed.train(graph_of(rel=np.where(topic(src) < 4, "LOW", "HIGH"), time=time), **SMALL)
    for node in (COLD[0], COLD[5]):
        rows = embedding.suggest(node, 3)
        assert {(topic(row["node"]), row["rel"]) for row in rows} == {
            (topic(node), "LOW" if topic(node) < 4 else "HIGH")
        }
        assert (rows[0]["confidence"] < 0.1) == timed  # a horizon has a tenth of the edges
        assert topic(nodes_of(embedding.successors(node, 1, rel=rows[0]["rel"]))[0]) == topic(node)


def test_text_helps_sparsely_linked_nodes_with_relations_too():
    src, dst = np.transpose(catalogue(2)[0])
    rel = np.where(topic(src) < 4, "LOW", "HIGH")
    with_text, without = (
        gdbembed.train(graph, **SMALL) for graph in (graph_of(2, rel=rel), Graph.from_edges(src, dst, rel=rel))
    )
    assert with_text.metrics["suggestions"]["mrr_at_10"] > without.metrics["suggestions"]["mrr_at_10"] + 0.1
    rows = [(node, row) for node in range(100, 140) for row in with_text.suggest(node, 3)]
    assert np.mean([topic(row["node"]) == topic(node) for node, row in rows]) > 0.95
    assert any("text and features" in row["reason"] for node in range(100, 140) for row in with_text.suggest(node))


def test_bad_content_is_refused():
    with pytest.raises(InputError, match="entry for each key"):
        Graph.from_edges([1], [2], nodes=[1, 2], text=["one"])
    with pytest.raises(InputError, match="nothing to learn from"):
        Graph.from_edges([1], [2], nodes=[1, 2, 3], text=["", None, "three"])
    with pytest.raises(InputError, match="finite numbers, unlike those of 2"):
        Graph.from_edges([1], [2], nodes=[1, 2], features=np.array([[1, 2], [np.nan, 3]]))
