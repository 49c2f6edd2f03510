"""Relations, times and weights, through everything that is done to a graph."""

from collections import defaultdict
from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gdbembed import Graph, InputError
from gdbembed.graph.graph import EdgeType
from gdbembed.graph.triples import all_triples
from gdbembed.pyg import Edges
from gdbembed.runtime import spill

KEYS = st.integers(0, 6)
EDGES = st.lists(
    st.tuples(KEYS, KEYS, st.sampled_from("abc"), st.integers(0, 2), st.integers(-1, 3)), min_size=1, max_size=60
)


def graph_with(edges, **options):
    src, dst, rel, time, weight = zip(*edges)
    return Graph.from_edges(src, dst, rel=rel, time=time, weight=weight, **options)


def merged(edges):
    weights, keeps_loops = defaultdict(list), len({edge[2] for edge in edges}) > 1
    for *identity, weight in edges:
        weights[*identity, np.sign(weight)].append(weight)
    return sorted(
        (*identity[:-1], sum(some), len(some))
        for identity, some in weights.items()
        if keeps_loops or identity[0] != identity[1]
    )


def turned(edges):
    return [(dst, src, *rest) for src, dst, *rest in edges]


def both_ways(edges):
    return edges + turned([edge for edge in edges if edge[0] != edge[1]])


def assert_holds(graph, rows):
    keys = graph.keys.to_pylist()
    held = (row for block in graph.table.blocks() for row in block.tolist())
    assert [(keys[a], keys[b], graph.relations[rel], *rest) for a, b, rel, *rest in held] == rows
    pairs = [(keys[a], keys[b]) for a, b in zip(graph.sources, graph.indices)]
    assert pairs == sorted({(src, dst) for src, dst, _, _, weight, _ in rows if weight > 0 and src != dst})
    if graph.is_relational:
        triples = [(keys[a], keys[b], graph.relations[rel]) for a, b, rel in all_triples(graph).T]
        assert triples == sorted({row[:3] for row in rows if row[4] > 0})


@given(EDGES, st.booleans())
def test_attributes_survive_sorting_splitting_and_spilling(edges, in_files):
    with pytest.MonkeyPatch.context() as patch:
        if in_files:
            spans = spill.spans
            patch.setattr(spill, "spans", lambda count: spans(count, 5))
            patch.setattr(spill, "BLOCK", 0)
            patch.setattr(spill, "room", lambda: 0)
        graph, rows = graph_with(edges), merged(edges)
        assert graph.ignored["loops"] + graph.ignored["duplicates"] + len(rows) == len(edges)
        assert graph.reversed().table.mapped == bool(in_files and rows)
        assert_holds(graph, rows)
        assert_holds(graph.spilled(), rows)
        assert_holds(graph.reversed(), merged(turned(edges)))
        assert_holds(graph.undirected(), merged(both_ways(edges)))
        assert_holds(graph_with(edges, directed=False), merged(both_ways(edges)))
        assert_holds(graph.with_rows(lambda some: some["time"] < 1), [row for row in rows if row[3] < 1])
        gone = graph.sources[::2], graph.indices[::2]
        pairs = set(zip(*(graph.keys.take(end).to_pylist() for end in gone)))
        assert_holds(graph.without(*gone), [row for row in rows if row[:2] not in pairs])
        kept = set(graph.compact().keys.to_pylist())
        assert_holds(graph.compact(), [row for row in rows if set(row[:2]) <= kept])
        assert graph.fingerprint == graph_with(edges[::-1]).fingerprint


def test_each_attribute_counts_in_the_fingerprint():
    edges = [(0, 1, "a", 5, 1.0), (1, 2, "b", 6, 2.0)]
    others = [(1, 2, "c", 6, 2.0)], [(1, 2, "b", 7, 2.0)], [(1, 2, "b", 6, 2.5)], [(1, 2, "b", 6, 1.0)] * 2
    graphs = [graph_with(edges), Graph.from_edges([0, 1], [1, 2]), *(graph_with(edges[:1] + other) for other in others)]
    assert len({graph.fingerprint for graph in graphs}) == 6
    assert (
        graphs[1].table is None and graphs[1].fingerprint == "e70262da02c28e135d3843baf4404c77"
    )  # as format 1 stored it


def test_edge_sets_are_told_apart_by_both_types_and_the_relation():
    columns = {"src": [1, 1, 2, 1, 2], "dst": [1, 1, 1, 2, 1], "rel": ["acted", "directed", "acted", "knows", "knows"]}
    columns |= {"src_type": ["person"] * 5, "dst_type": ["film"] * 3 + ["person"] * 2}
    graph = Graph.from_batches([pa.record_batch(columns)])
    found = {kind: (graph.edge_set(kind).num_edges, graph.edge_set(kind).density) for kind in graph.edge_types}
    assert found == {
        ("person", "acted", "film"): (2, 1),
        ("person", "directed", "film"): (1, 0.5),
        ("person", "knows", "person"): (2, 1),
    }
    assert {attr.edge_type for attr in Edges(graph).get_all_edge_attrs()} == found.keys()
    assert Graph.from_edges([1], [2]).edge_types == [(None, None, None)]
    with pytest.raises(InputError, match="No edge type"):
        graph.edge_set(EdgeType("film", "acted", "person"))


@pytest.mark.parametrize(
    "time",
    [
        [date(1970, 1, 3)],
        [datetime(1970, 1, 3, tzinfo=UTC)],
        np.array(["1970-01-03"], "datetime64[ns]"),
        [172_800],
        ["1970-01-03"],
        ["1970-01-03T02:00:00+02:00"],
        ["172800"],
    ],
)
def test_dates_timestamps_and_numbers_are_times(time):
    assert Graph.from_edges([1], [2], time=time).table.columns["time"].tolist() == [172_800]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"weight": [1, float("-inf")]}, "weight 'weight' must be finite, and has -inf"),
        ({"weight": [1, 1e300]}, r"has 1e\+300"),
        ({"weight": [1, "x"]}, "weight must be a sequence"),
        ({"weight": ["1", "1,5"]}, "must hold numbers, and has '1,5'"),
        ({"weight": [date(2020, 1, 2)] * 2}, "must hold numbers, and has date32.*2020-01-02"),
        ({"time": [None, None]}, "every row has NULL"),
        ({"time": [date(2999, 1, 1)] * 2}, "2 rows have one in the future"),
        ({"time": ["2020-01-02", "03/04/2020"]}, "only dates such as 2024-01-31, and has '03/04/2020'"),
        ({"time": [1]}, "src has 2 keys and time has 1"),
        ({"rel": ["a", None]}, "NULL as their rel"),
    ],
)
def test_a_bad_attribute_is_named(given, words):
    with pytest.raises(InputError, match=words):
        Graph.from_edges([1, 2], [2, 3], **given)


def test_more_than_1000_relations_are_refused():
    with pytest.raises(InputError, match="1,001 relations"):
        Graph.from_edges([1] * 1001, [2] * 1001, rel=range(1001))


def test_odd_times_and_weights_are_counted_and_treated():
    time = [date(1970, 1, 2), date(1970, 1, 3), None, date(2999, 1, 1), date(1970, 1, 3)]
    table = Graph.from_edges([0] * 5, range(1, 6), time=time, weight=[None, float("nan"), 0, -2, 1e-60]).table
    assert table.columns["time"].tolist() == [86_400, 172_800, -np.inf, -np.inf, 172_800] and table.has_dates
    assert table.columns["weight"][:4].tolist() == [1, 1, 0, -2] and table.columns["weight"][4] > 0
    counts = {"null_times": 1, "future_times": 1, "null_weights": 2, "zero_weights": 1, "negative_weights": 1}
    assert table.odd_values == counts


def test_a_time_and_a_weight_take_twelve_bytes_an_edge():
    graph = Graph.from_edges(range(100), range(1, 101), time=range(100), weight=range(1, 101))
    own = [column for column in graph.table.columns.values() if column is not graph.indices]
    assert sum(column.nbytes for column in own) == 12 * 100 and graph.table.starts is graph.indptr
