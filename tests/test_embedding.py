"""Nodes without edges, which get a place in an embedding with no training."""

import numpy as np
import pyarrow as pa
import pytest

import gdbembed
from gdbembed.graph.nodes import Nodes
from tests.support.graphs import community_edges, graph_of

EDGES = [(2 * a, 2 * b) for a, b in community_edges(100)]  # which leaves the odd keys free


def lists_by_key(embedding, column):
    keys = embedding.graph.keys.to_pylist()
    return {key: [keys[at] for at in found] for key, found in zip(keys, embedding.columns[column].to_pylist())}


def test_nodes_come_and_go_and_the_others_keep_their_answers():
    old = gdbembed.train(graph_of(EDGES), "vbc-box", dim=4, epochs=3)
    keys = sorted({*range(0, 200, 2), 7, 501} - {10})
    like_20_and_30 = {name: old.values[name][[10, 15]] for name in ("lo", "hi", "code")}
    new = old.with_nodes(Nodes(pa.array(keys), np.array([0, len(keys)])), like_20_and_30)

    assert new.energy([4, 7, 501], [8, 22, 32]) == pytest.approx(old.energy([4, 20, 30], [8, 22, 32]))
    assert np.isnan(new.energy([10], [12])) and new.graph.num_edges == sum(10 not in edge for edge in EDGES)
    assert 7 in {row["node"] for row in new.successors(18, 10)}
    for column in ("suggested", "back", "validation", "test"):
        kept = {
            key: [far for far in found if far != 10] for key, found in lists_by_key(old, column).items() if key != 10
        }
        assert lists_by_key(new, column) == kept | {7: [], 501: []}
    assert list(map(len, new.columns["confidence"])) == list(map(len, new.columns["suggested"]))
    hubs_out, hubs_in = (dict(zip(keys, map(set, new.columns[name].to_pylist()))) for name in ("hubs_out", "hubs_in"))
    assert [key for key in keys if hubs_out[7] & hubs_in[key] or hubs_out[key] & hubs_in[7]] == [7]
