import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gdbembed
from gdbembed import Graph, InputError
from gdbembed.graph import cycles, numbering
from gdbembed.graph.pairs import has_edge
from gdbembed.graph.statistics import transitivity
from gdbembed.runtime import spill
from gdbembed.runtime.random import below
from tests.support.graphs import communities, edge_lists, graph_of, in_small_blocks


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


@pytest.mark.parametrize(
    "src", [[1.0, float("nan")], np.array([1, np.nan]), pa.array([1.0, np.nan]), np.array(["a", np.nan], object)]
)
def test_nan_is_no_key(src):
    with pytest.raises(InputError, match="src has NaN in place of 1"):
        Graph.from_edges(src, [2, 3])
    graph = Graph.from_edges(["nan", None], ["a", "b"])
    assert (graph.keys.to_pylist(), graph.ignored["null_ends"]) == (["a", "nan"], 1)
    assert graph.nodes.find(src)[1] == -1


EDGES = st.lists(st.tuples(*[st.none() | st.integers(0, 15)] * 2), min_size=1, max_size=80)


@given(EDGES, st.booleans(), st.booleans())
def test_a_graph_built_and_changed_in_small_blocks_in_files_has_the_same_edges(rows, directed, text):
    def key(number):
        return f"{number:02}" if text and number is not None else number

    schema = pa.schema(dict.fromkeys(("src", "dst"), pa.string() if text else pa.int64()))
    table = pa.Table.from_pylist([{"src": key(a), "dst": key(b)} for a, b in rows], schema)
    proper = [(key(a), key(b)) for a, b in rows if None not in (a, b) and a != b]
    edges = set(proper) | {edge[::-1] for edge in proper if not directed}

    def named(graph):
        assert graph.mapped or not edges
        keys = graph.keys.to_pylist()
        return [(keys[a], keys[b]) for ends in graph.blocks() for a, b in zip(*ends)]

    with pytest.MonkeyPatch.context() as patch:
        in_small_blocks(patch)
        patch.setattr(numbering, "WAITING", 1)
        patch.setattr(spill, "BLOCK", 0)
        patch.setattr(spill, "room", lambda: 0)
        graph = Graph.from_batches(table.to_batches(3), directed=directed)
        assert named(graph) == named(graph.compact()) == sorted(edges)
        assert graph.ignored["null_ends"] == sum(None in row for row in rows)
        assert graph.num_edges + sum(graph.ignored.values()) == len(rows)
        assert named(graph.reversed()) == sorted(edge[::-1] for edge in edges)
        assert named(graph.undirected()) == sorted(edges | {edge[::-1] for edge in edges})
        gone = set(sorted(edges)[::3])
        less = graph.without(graph.sources[::3], graph.indices[::3])
        assert named(less) == sorted(edges - gone - {edge[::-1] for edge in gone if not directed})
        assert graph.in_degree.tolist() == np.bincount(graph.indices, minlength=graph.num_nodes).tolist()
