import networkx as nx
import pytest

from gdbembed import generators
from gdbembed.graph.statistics import cyclicity
from tests.support.graphs import edge_set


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
