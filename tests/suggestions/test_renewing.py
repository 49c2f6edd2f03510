"""After a small change, a refresh gives new suggestions only to the nodes that need them."""

import numpy as np
import pytest

import gdbembed
from gdbembed.graph.change import Change
from gdbembed.graph.pairs import are_absent
from gdbembed.node_columns import BESIDE_SUGGESTED
from gdbembed.runtime.lists import unpack_pairs
from gdbembed.suggestions.renewing import STALEST, Renewal
from gdbembed.suggestions.suggester import Suggester
from gdbembed.training.job import Job
from gdbembed.workflows.renew import renew
from tests.support.graphs import community_edges, graph_of

EDGES = [(src + 1, dst + 1) for src, dst in community_edges(1200)]


@pytest.fixture(autouse=True)
def _any_size(monkeypatch):
    monkeypatch.setattr("gdbembed.workflows.renew.FEWEST_TO_SPARE", 0)


@pytest.fixture(scope="module")
def last():
    return gdbembed.train(graph_of([*EDGES, (5000, 5001)]), "vbc-box", dim=4, epochs=2, reach=False)


def lists(embedding, column):
    keys = embedding.graph.keys.to_pylist()
    return {key: [keys[i] for i in row] for key, row in zip(keys, embedding.columns[column].to_pylist())}


def test_touched_nodes_get_what_a_whole_run_gives_and_most_others_keep_their_lists(last, monkeypatch):
    came_true = 100, lists(last, "suggested")[100][0]
    graph = graph_of([*(edge for edge in EDGES if 600 not in edge), came_true, (0, 50)])  # node 0 renumbers the rest
    some = renew(Job.create(graph, last.settings), last)
    monkeypatch.setattr("gdbembed.workflows.renew.FEWEST_TO_SPARE", 10**6)
    whole = renew(Job.create(graph, last.settings), last)
    for column, flip in (("suggested", 1), ("suggested_in", -1)):
        before, now, fresh = (lists(one, column) for one in (last, some, whole))
        assert all(now[key] == fresh[key] for key in (0, 50, 599, *came_true))
        assert all(now[key] in (fresh[key], before.get(key)) and len(now[key]) == 10 for key in now)
        assert any(now[key] != fresh[key] for key in now)
        assert are_absent(graph, unpack_pairs(some.columns[column])[::flip]).all()


def test_with_relations_too_and_kept_lists_keep_their_reasons(monkeypatch):
    def graph(edges):
        src, dst = zip(*edges)
        return gdbembed.Graph.from_edges(src, dst, rel=["odd" if (a + b) % 2 else "even" for a, b in edges])

    def rows(embedding):
        keys = embedding.graph.keys.to_pylist()
        columns = {name: embedding.columns[name].to_pylist() for name in BESIDE_SUGGESTED}
        columns["reason_via"] = [[keys[i] if i >= 0 else None for i in row] for row in columns["reason_via"]]
        return dict(zip(keys, zip(lists(embedding, "suggested").values(), *columns.values())))

    last = gdbembed.train(graph(EDGES), dim=4, epochs=2, reach=False)
    changed = graph([*(edge for edge in EDGES if 600 not in edge), (0, 50)])
    some = renew(Job.create(changed, last.settings), last)
    monkeypatch.setattr("gdbembed.workflows.renew.FEWEST_TO_SPARE", 10**6)
    whole = renew(Job.create(changed, last.settings), last)
    before, now, fresh = map(rows, (last, some, whole))
    kept = {key for key in now if now[key][:2] == before.get(key, ())[:2]}
    assert len(kept) > len(now) / 2 and not kept & {0, 50}
    assert all(now[key] == before[key] or 600 in before[key][5] for key in kept)
    assert all(sorted(now[key][0]) == sorted(fresh[key][0]) for key in now.keys() - kept)
    assert all(some.columns[name].type == whole.columns[name].type for name in whole.columns)


def test_every_list_has_its_turn_before_it_is_too_stale(last):
    change = Change(last.graph, graph_of([*EDGES, (5000, 5001), *((src, src + 20) for src in range(1, 30))]))
    due = [Renewal.of(change, last.columns, drift).is_due for drift in np.arange(0, STALEST, change.share)]
    assert np.any(due, axis=0).all() and np.mean(due) < 0.3


def test_new_nodes_do_not_shift_the_turns(last):
    def due(src, dst):
        graph = graph_of([*EDGES, (5000, 5001), *((src - step, dst - step) for step in range(0, 40, 2))])
        is_due = Renewal.of(Change(last.graph, graph), last.columns, 0).is_due
        return {key for key in graph.keys.filter(is_due).to_pylist() if 0 < key <= 5001}

    assert due(-1, -2) == due(7001, 7000) != set()


def test_no_list_need_be_due(last):
    renewal = Renewal(np.zeros(last.graph.num_nodes, bool), last.columns)
    none = Suggester.from_json(last.record.ranker).suggest(last.graph, 10, 0, None, np.empty(0, np.int64))
    assert renewal.completed(none, "").columns(10)["suggested"] == last.columns["suggested"]
