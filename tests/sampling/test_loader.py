import itertools

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from gdbembed import EdgeLoader, Graph
from gdbembed.sampling.sampler import Sampler
from tests.support.graphs import communities, edge_lists, edge_set, graph_of, shopping_edges


@given(edge_lists, st.integers(1, 7), st.booleans())
def test_the_loader_gives_each_edge_once_and_no_edge_as_a_negative(edges, batch_size, directed):
    graph, positives = graph_of(edges, directed=directed), []
    for batch in EdgeLoader(graph, batch_size, negatives=5):
        pairs = [tuple(pair) for pair in batch.n_id[batch.edge_label_index].T.tolist()]
        for (u, v), label, group in zip(pairs, batch.edge_label, batch.edge_label_group):
            assert (
                ((u, v) in edge_set(graph)) == bool(label) and u != v and (u == pairs[group][0] or v == pairs[group][1])
            )
        positives += pairs[: batch.edge_index.shape[1]]
    assert sorted(positives) == sorted(edge_set(graph))


def test_a_triangles_negatives_all_touch_the_isolated_node():
    graph = graph_of([*itertools.permutations(range(3), 2), (3, 3)])
    (batch,) = EdgeLoader(graph)
    negatives = batch.n_id[batch.edge_label_index[:, batch.edge_label == 0]]
    assert negatives.numel() and (negatives == 3).any(0).all()


def test_negatives_keep_the_types_and_pyg_round_trips():
    src, dst = zip(*shopping_edges())
    graph = Graph.from_batches(
        [pa.record_batch({"src": src, "dst": dst, "src_type": ["user"] * len(src), "dst_type": ["item"] * len(src)})]
    )
    loader = EdgeLoader(graph, 50)
    for batch in loader:
        assert batch.node_type[batch.edge_label_index].unique(dim=1).tolist() == [[1], [0]]
    assert next(iter(loader)).n_id.tolist() != next(iter(loader)).n_id.tolist()
    assert Graph.from_pyg(graph.to_pyg()).fingerprint == graph.fingerprint


def test_the_buckets_of_a_round_share_no_node():
    sampler = Sampler(communities(500), 0, parts=8)
    plan = sampler.plan(0)
    assert sorted(map(tuple, plan.edges.tolist())) == sorted(edge_set(sampler.graph))
    for buckets in sampler.rounds:
        touched = [set(plan.edges[plan.groups[b] : plan.groups[b + 1]].ravel()) for b in buckets]
        assert sum(map(len, touched)) == len(set.union(*touched))
