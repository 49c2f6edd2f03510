import numpy as np
import pyarrow as pa
import pytest

import gdbembed
from gdbembed import Graph, generators, models
from gdbembed.graph.nodes import Nodes
from gdbembed.selection import simulation
from gdbembed.selection.candidates import LARGEST_MISMATCH
from gdbembed.selection.motifs import Motifs
from gdbembed.selection.random_graphs import Expectation, Recipe, draw
from tests.support.graphs import communities, graph_of

FIELD = [models.create(space, dim) for space in ("euclidean", "hyperbolic", "spherical") for dim in (1, 2, 6)]


def test_motifs_are_the_sums_over_all_edges_triangles_and_squares():
    graph = generators.latent(30, -1, 2, 3, dim=3).compact()
    motifs = Motifs(graph.out_degree, 30)
    counts, a = motifs.count(graph.indptr, graph.indices), graph.adjacency().toarray().astype(float)
    _, end, corner = (table[graph.out_degree] for table in motifs.weights)
    step, apart = a * corner.sum(axis=1), 1 - np.eye(len(a))
    assert counts.edges == pytest.approx(end.T @ a @ end)
    assert counts.triangles == pytest.approx(np.einsum("ij,jk,ki,is->s", step, step, a, corner) / 2)
    squares = np.einsum("ij,jk,kl,li,ik,jl,is->s", step, step, step, a, apart, apart, corner)
    assert counts.squares == pytest.approx(squares / 2)


@pytest.mark.parametrize(("curvature", "sigma", "gamma"), [(0, 10, 3), (-1, 6, 4), (0.1, 20, 0.2)])
def test_the_quadrature_the_drawn_graphs_and_the_generator_agree(curvature, sigma, gamma):
    recipe = Recipe(5, curvature, sigma, gamma, 400)
    graph = generators.latent(400, curvature, sigma, gamma, dim=5).compact()
    motifs = Motifs(graph.out_degree, 400)
    drawn = np.array([motifs.summary(motifs.count(a.indptr, a.indices)) for a in (draw(recipe, i) for i in range(60))])
    mean, spread = drawn.mean(axis=0), drawn.std(axis=0) + 1e-3
    assert (abs(motifs.summary(Expectation(motifs, graph.num_nodes)(recipe)) - mean) < spread).all()
    assert (abs(motifs.summary(motifs.count(graph.indptr, graph.indices)) - mean) < 4 * spread).all()


@pytest.mark.parametrize(
    ("space", "recipe"), [("euclidean", (0, 14, 5)), ("hyperbolic", (-1, 7, 5)), ("spherical", (0.1, 20, 0.2))]
)
def test_select_finds_the_space_and_dimension_that_a_graph_was_drawn_from(space, recipe):
    selection = gdbembed.select(generators.latent(400, *recipe, dim=6, seed=3), dims=[2, 6], device="cpu")
    assert selection.chosen.model == models.create(space, 6) and "random graphs pass" in selection.reason
    assert selection.summary(False)["chosen"]["mismatch"] < 25


def test_a_graph_that_is_too_large_is_judged_by_random_nodes_unless_they_lose_its_cycles(monkeypatch):
    monkeypatch.setattr(simulation, "MOST_NODES", 300)
    dense, sparse = (generators.latent(900, 0, 14, gamma, dim=6).compact() for gamma in (6, 3))
    found = simulation.mismatches(dense, FIELD[:3], 0, 1)
    assert found[FIELD[2]] < LARGEST_MISMATCH < found[FIELD[1]] and found == simulation.mismatches(
        dense, FIELD[:3], 0, 2
    )
    assert not simulation.mismatches(sparse, FIELD[:3], 0, 1)


def two_sided():
    random = np.random.default_rng(0)
    nodes = Nodes(pa.array(np.arange(300)), np.array([0, 150, 300]), ("a", "b"))
    return Graph.from_numbers(nodes, random.integers(0, 150, 900), random.integers(150, 300, 900), directed=False)


@pytest.mark.parametrize(
    "build",
    [
        lambda: graph_of([(i, (i + 1) % 300) for i in range(300)], directed=False),
        lambda: graph_of([(0, i) for i in range(1, 300)], directed=False),
        lambda: graph_of([(i, i + 1) for i in range(0, 300, 2)], directed=False),
        lambda: generators.tree(300, 3).undirected(),
        lambda: communities(300).undirected(),
        two_sided,
    ],
    ids=["ring", "star", "pairs", "tree", "communities", "two types"],
)
def test_no_random_graph_passes_for_one_of_another_kind(build):
    assert min(simulation.mismatches(build(), FIELD, 0, None).values(), default=np.inf) > LARGEST_MISMATCH
