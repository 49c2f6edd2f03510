import numpy as np
import pytest

from gdbembed import Graph, InputError
from gdbembed.sampling.split import GivenSplitter, KFoldSplitter, RandomSplitter
from tests.support.graphs import community_edges, edge_set, graph_of

WITH_LEAVES = [*community_edges(200), *((n, n + 200) for n in range(200))]


def pairs(held, directed=True):
    found = set(map(tuple, held.T.tolist()))
    return found if directed else found | {pair[::-1] for pair in found}


def timed(directed=True, repeats=2):
    edges = WITH_LEAVES * repeats
    return graph_of(edges, time=np.random.default_rng(0).integers(1000, size=len(edges)), directed=directed)


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("splitter", [RandomSplitter(0.4), KFoldSplitter(5)], ids=repr)
def test_the_three_parts_are_disjoint_and_held_out_pairs_join_known_nodes(splitter, directed):
    graph = timed(directed)
    splits = list(splitter.splits(graph))
    assert len(splits) == getattr(splitter, "count", 1)
    for split in splits:
        parts = [edge_set(split.training), pairs(split.validation, directed), pairs(split.test, directed)]
        assert [bool(part) for part in parts] == [True, len(splits) == 1, True] and set.union(*parts) <= edge_set(graph)
        assert sum(map(len, parts)) == len(set.union(*parts))
        assert split.training.has_edges[np.hstack([split.validation, split.test])].all()


def test_a_random_split_leaves_every_node_an_edge():
    assert RandomSplitter(0.4).split(graph_of(WITH_LEAVES)).training.has_edges.all()


def test_folds_test_each_edge_once():
    graph = graph_of(community_edges(200, degree=20))
    tested = [pairs(split.test) for split in KFoldSplitter(10).splits(graph)]
    assert sum(map(len, tested)) == graph.num_edges and set.union(*tested) == edge_set(graph)
    with pytest.raises(InputError, match="at least 2 folds"):
        KFoldSplitter(1)


def test_given_edges_are_held_out_unless_a_node_would_lose_its_last():
    graph = graph_of(WITH_LEAVES)
    inner, leaf = np.array(community_edges(200)[::20]).T, [[5], [205]]
    split = GivenSplitter(inner[:, :10], np.hstack([inner[:, 10:], leaf])).split(graph)
    assert (pairs(split.validation), pairs(split.test)) == (pairs(inner[:, :10]), pairs(inner[:, 10:]))


def test_too_few_edges_give_no_split():
    assert RandomSplitter(0.1).split(Graph.from_edges([1, 2, 3], [2, 3, 1])) is None


def test_the_further_folds_of_a_small_graph_hold_out_each_other_edge_once():
    graph, splitter = graph_of(community_edges(100, degree=12)), RandomSplitter(0.1)
    held = [pairs(split.held_out) for split in splitter.folds(graph, splitter.split(graph))]
    assert len(held) == 10 and sum(map(len, held)) == graph.num_edges and set.union(*held) == edge_set(graph)
    large = graph_of(community_edges(1500))
    assert len(splitter.folds(large, splitter.split(large))) == 1


def test_an_edge_that_is_stored_both_ways_is_hidden_both_ways():
    graph, splitter = graph_of([*WITH_LEAVES, *(edge[::-1] for edge in WITH_LEAVES)]), RandomSplitter(0.1)
    for split in splitter.folds(graph, splitter.split(graph)):
        hidden = edge_set(graph) - edge_set(split.training)
        assert hidden == pairs(split.held_out, directed=False) and len(hidden) == 2 * split.held_out.shape[1]
        assert len(hidden) == pytest.approx(0.085 * graph.num_edges, rel=0.2) and split.training.has_edges.all()
