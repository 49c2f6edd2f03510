import itertools

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gdbembed
from gdbembed import EdgeLoader, Graph, InputError, generators
from gdbembed.graph import cycles, numbering
from gdbembed.graph.pairs import has_edge
from gdbembed.graph.statistics import cyclicity, transitivity
from gdbembed.runtime.random import below
from gdbembed.sampling.sampler import Sampler
from tests.graphs import communities, edge_set, graph_of, shopping_edges

edge_lists = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), min_size=1, max_size=60)


@given(edge_lists)
def test_statistics_equal_those_of_networkx(edges):
    found, known = gdbembed.inspect(graph_of(edges)), nx.DiGraph([edge for edge in edges if edge[0] != edge[1]])
    assert (found["edges"], found["edges"] + found["loops"] + found["duplicates"]) == (len(known.edges), len(edges))
    if known.edges:
        paths = [(u, w) for u, v in known.edges for w in known[v] if u != w]
        assert found["transitivity"] == pytest.approx(sum(known.has_edge(*path) for path in paths) / max(len(paths), 1))
        assert found["reciprocity"] == pytest.approx(nx.overall_reciprocity(known))
        assert found["cyclicity"] == pytest.approx(np.mean([nx.has_path(known, v, u) for u, v in known.edges]))


@given(edge_lists, st.booleans())
def test_shortest_cycles_and_back_edges_agree_with_networkx(edges, directed):
    graph, known = graph_of(edges, directed=directed), (nx.DiGraph if directed else nx.Graph)(edges)
    for number, node in enumerate(graph.keys.to_pylist()):
        path = [graph.keys[at].as_py() for at in cycles.shortest_cycle(graph, number) or []]
        without = {far: nx.restricted_view(known, [], [(node, far)]) for far in known[node]}
        back = [
            nx.shortest_path_length(rest, far, node) for far, rest in without.items() if nx.has_path(rest, far, node)
        ]
        assert len(path) == (2 + min(back) if back else 0) and (not path or nx.is_path(known, path))
    if directed:
        back = graph.keys.to_numpy()[cycles.complete_back_edges(graph, np.zeros((2, 0), int))]
        assert nx.is_directed_acyclic_graph(nx.restricted_view(known, [], map(tuple, back.T.tolist())))


def test_sampled_transitivity_is_near_the_exact_one():
    graph = communities(20_000, 12)
    (exact, is_exact), (sampled, is_exact_too) = transitivity(graph), transitivity(graph, 5000)
    assert is_exact and not is_exact_too and sampled == pytest.approx(exact, abs=0.02)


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


def test_index_arithmetic_is_exact_past_2_to_the_24_and_the_limit_refuses(monkeypatch):
    drawn = np.array([below(1, i, 2**31 - 1) for i in range(2000)])
    assert drawn.min() >= 0 and drawn.max() > 2**30.9 and 0.4 < np.mean(drawn % 2) < 0.6
    targets = np.array([2**24, 2**24 + 2], np.int32)
    assert [has_edge(np.array([0, 2]), targets, 0, 2**24 + i) for i in range(3)] == [True, False, True]
    monkeypatch.setattr(numbering, "MAX_COUNT", 100)
    with pytest.raises(InputError, match="more than 100 edges"):
        communities()


def test_keys_are_found_in_any_spelling_that_means_them():
    numbers = graph_of([(7, 2**63 - 1)]).nodes
    assert numbers.find(["7", "x", str(2**63 - 1), str(2**63), None]).tolist() == [0, -1, 1, -1, -1]
    assert graph_of([("7", "007")]).nodes.find([7]).tolist() == [1]
    with pytest.raises(InputError, match="sequence"):
        numbers.find("7")


def test_generators():
    assert edge_set(generators.cycle(3, reverse_edge=True)) == {(0, 1), (1, 2), (2, 0), (1, 0)}
    tree = nx.DiGraph(list(edge_set(generators.tree(40, 3))))
    assert nx.is_arborescence(tree) and set(nx.transitive_closure(tree).edges) == edge_set(
        generators.tree(40, 3, closure=True)
    )
    for wanted in (0.1, 0.5, 0.9):
        graph = generators.scale_free(1000, wanted)
        assert (
            cyclicity(graph)[0] == pytest.approx(wanted, abs=0.05)
            and graph.in_degree.max() > 8 * graph.in_degree.mean()
        )


@pytest.mark.parametrize(
    "src", [[1.0, float("nan")], np.array([1, np.nan]), pa.array([1.0, np.nan]), np.array(["a", np.nan], object)]
)
def test_nan_is_no_key(src):
    with pytest.raises(InputError, match="src has NaN in place of 1"):
        Graph.from_edges(src, [2, 3])
    graph = Graph.from_edges(["nan", None], ["a", "b"])
    assert (graph.keys.to_pylist(), graph.ignored["null_ends"]) == (["a", "nan"], 1)
    assert graph.nodes.find(src)[1] == -1
