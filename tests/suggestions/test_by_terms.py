import numpy as np
from scipy.sparse import csr_array

from gdbembed import Graph
from gdbembed.suggestions.by_terms import TermEvidence
from gdbembed.suggestions.cold import ColdSuggester


def test_a_nodes_own_edges_do_not_vouch_for_it():
    random = np.random.default_rng(0)
    terms = csr_array(random.random((40, 12), np.float32) * (random.random((40, 12)) < 0.3))
    edges = (random.random((40, 40)) < 0.2).astype(np.float32)
    without = edges * (np.arange(40) != 7)[:, None]

    def features(edges):
        evidence = TermEvidence(terms, csr_array(edges), edges.any(axis=1))
        return evidence.features(np.array([7]), np.arange(40)[None], edges[[7]] > 0, without.sum(axis=0)[None])

    assert np.allclose(features(edges), features(without), atol=1e-5) and features(edges).std(axis=2).all()


def test_a_name_finds_the_one_that_it_contains_though_they_share_no_word():
    stems = ["".join(letters) for letters in np.random.default_rng(0).choice(list("abcdefghijklmnop"), (300, 7))]
    tools, libraries = [f"{stem}tool" for stem in stems], [f"lib{stem}" for stem in stems]
    names = tools + libraries
    graph = Graph.from_edges(tools[10:] + libraries[:10], libraries[10:] + libraries[10:20], nodes=names, text=names)
    found = ColdSuggester(graph, 0, [], 0, None)
    found.teach()
    best = found.suggest(graph.nodes.find(tools[:10]), 1).other
    assert graph.keys.take(best).to_pylist() == libraries[:10]
