"""What users act on: the top of a list, and the number beside it."""

import itertools

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest

import gdbembed
from gdbembed import Graph, generators
from gdbembed.sampling.split import RandomSplitter
from gdbembed.suggestions import confidence, ranker, teaching
from gdbembed.suggestions.teaching import Teacher
from tests.support.graphs import communities, dense_ease, edge_set, graph_of, suggested, with_a_tenth_hidden


def trained(graph, **settings):
    return gdbembed.train(graph, "vbc-box", **{"dim": 16, "epochs": 10, "reach": False} | settings)


@pytest.fixture(scope="module", params=[400, 2500], ids=["cross-validated", "one split"])
def citations(request):
    graph, hidden = with_a_tenth_hidden(generators.citations(request.param))
    return trained(graph, epochs=20), hidden


def assert_calibrated(claims, hidden):
    """`claims` has the chance of each pair, surest first."""
    chance, is_true = np.array(list(claims.values())), np.array([pair in hidden for pair in claims])
    for some in (np.arange(100), *np.array_split(np.arange(len(chance)), 10)):
        claimed = chance[some].mean()
        error = np.sqrt(claimed * (1 - claimed) / len(some))
        assert -max(0.1, 3 * error) < is_true[some].mean() - claimed < max(0.1, 4 * error)  # masks make it modest
    assert chance.sum() == pytest.approx(is_true.sum(), rel=0.35)


def test_confidences_come_true(citations):
    embedding, hidden = citations
    assert_calibrated(suggested(embedding), hidden)


def test_the_probability_beside_an_absent_edge_comes_true(citations):
    embedding, hidden = citations
    rows = [
        ((src, row["node"]), row["probability"])
        for src in embedding.graph.keys.to_pylist()
        for row in embedding.successors(src)
    ]
    assert_calibrated(dict(sorted(rows, key=lambda row: -row[1])), hidden)


def test_suggestions_beat_ease_and_do_as_well_as_reported(citations):
    embedding, hidden = citations
    rows = embedding.graph.adjacency(np.float32).toarray() + np.eye(embedding.graph.num_nodes)
    top = np.argsort(np.where(rows > 0, np.inf, -dense_ease(rows, 10)), axis=1)[:, :10]
    keys = np.array(embedding.graph.keys)
    by_ease = hidden & set(zip(np.repeat(keys, 10).tolist(), keys[top].ravel().tolist()))
    ours = hidden & suggested(embedding).keys()
    assert len(ours) > 1.03 * len(by_ease)
    assert embedding.metrics["suggestions"]["hits_at_10"] == pytest.approx(len(ours) / len(hidden), abs=0.1)


def test_the_model_ranks_better_for_training_on_the_surest_suggestions():
    graph = generators.citations(2500)
    with_them, without = (trained(graph, epochs=20, suggestions=count).metrics["mrr_at_10"] for count in (10, 0))
    assert with_them > 1.1 * without


@pytest.mark.parametrize("nodes", [300, 2000])
def test_no_path_of_a_dag_is_suggested_in_reverse_and_its_sinks_lack_nothing(nodes):
    random = np.random.default_rng(0)
    edges = {(a, b) for a in range(nodes - 1) for b in random.integers(a + 1, nodes, 8).tolist()}
    claims, dag = suggested(trained(graph_of(sorted(edges)), epochs=2)), nx.DiGraph(edges)
    likely = [pair for pair, chance in claims.items() if chance >= 0.05]
    assert likely and not [(src, dst) for src, dst in likely if nx.has_path(dag, dst, src) or src == nodes - 1]


def test_a_degree_that_no_hidden_edge_had_is_no_reason_for_more_confidence():
    random = np.random.default_rng(0)
    traits = np.column_stack([random.normal(size=(9000, 2)), random.uniform(2, 3, (9000, 2))])
    is_hidden = random.random(9000) < 0.3 / (1 + np.exp(3 * traits[:, 2] - 7 - traits[:, 0]))
    index = confidence.fit([confidence.Record(traits, 1.0 * is_hidden, 1.0 * ~is_hidden)]).curves[0]
    far_below, lowest, highest, far_above = index(np.array([[0, 0, degree, 2.5] for degree in (0, 2, 3, 5)]))
    assert far_below == lowest > highest > far_above


@pytest.mark.parametrize(
    "edges",
    [
        [(node, (node - 1) // 4) for node in range(1, 1000)],
        [((node - 1) // 4, node) for node in range(1, 1000)],
        [(0, node) for node in range(1, 200)],
        list(itertools.product(range(20), range(100, 120))),
    ],
    ids=["reports to", "manages", "star", "complete bipartite"],
)
def test_a_graph_that_lacks_nothing_gets_no_confident_suggestion(edges):
    assert max(suggested(trained(graph_of(edges))).values()) < 0.1


def test_a_rare_pair_of_types_takes_no_first_place():
    random = np.random.default_rng(0)
    users = random.integers(500, size=5000)
    products = (users // 2 + random.integers(25, size=5000)) % 250

    def shop(follows):
        src, dst = np.hstack([[users, products], random.integers(500, size=(2, follows))])
        types = ["user"] * len(src), ["product"] * 5000 + ["user"] * follows
        batch = pa.record_batch([src, dst, *types], ["src", "dst", "src_type", "dst_type"])
        return trained(Graph.from_batches([batch]), dim=48, epochs=None)

    plain, mixed = shop(0), shop(30)
    assert mixed.metrics["mrr"] > 0.85 * plain.metrics["mrr"]
    assert mixed.metrics["suggestions"]["mrr_at_10"] > 0.85 * plain.metrics["suggestions"]["mrr_at_10"]
    first = [targets[0] for targets in mixed.columns["suggested"].to_pylist() if targets]
    assert set(mixed.graph.nodes.type_names(np.array(first)).to_pylist()) == {"product"}
    assert np.mean([mixed.successors(user, 1, node_type="user")[0]["type"] == "user" for user in range(500)]) < 0.1


@pytest.mark.parametrize("nodes", [300, 1500], ids=["cross-validated", "one split"])
def test_no_test_edge_teaches_the_ranker_that_is_measured_on_it(monkeypatch, nodes):
    graph, lessons, fitted = communities(nodes), {}, []
    examples, fit = teaching.examples, ranker.fit

    def watched(evidence, hidden, seed):
        found = examples(evidence, hidden, seed)
        lessons[id(found)] = set(map(tuple, hidden.T.tolist())), edge_set(evidence.graph), found
        return found

    monkeypatch.setattr(teaching, "examples", watched)
    monkeypatch.setattr(
        ranker, "fit", lambda given, seed: fitted.append([lessons[id(one)] for one in given]) or fit(given, seed)
    )
    splitter = RandomSplitter(0.1)
    folds = splitter.folds(graph, splitter.split(graph))
    Teacher(10, 0, None).teach(folds)
    for at, fold in enumerate(folds):
        test = set(map(tuple, fold.test.T.tolist()))
        assert len(fitted[at % 2]) > 1
        assert not any(test & hidden or hidden & known for hidden, known, _ in fitted[at % 2])


def test_a_sample_of_sources_gives_the_confidences_that_all_do(monkeypatch):
    graph = generators.citations(2500)
    whole = sum(suggested(trained(graph, epochs=1)).values())
    monkeypatch.setattr(teaching, "MOST_SOURCES", 100)
    monkeypatch.setattr(teaching, "SAMPLED_SOURCES", 500)
    assert sum(suggested(trained(graph, epochs=1)).values()) == pytest.approx(whole, rel=0.1)


def test_a_seed_fixes_the_suggestions_at_any_number_of_threads():
    graph = communities(1200)
    first, second = (suggested(trained(graph, epochs=1, threads=threads)) for threads in (1, 2))
    assert first == second
