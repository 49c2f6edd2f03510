"""Stored settings, and what `refresh` does after a far drift."""

import gdbembed
from gdbembed import generators
from tests.support.databases import EDGES, flags
from tests.support.graphs import community_edges


def test_stored_settings_fill_in_those_not_given_until_a_reset(duckdb_store, cli):
    at = duckdb_store.address

    def settings_after(*options):
        cli("train", at, *options)
        return {key: cli("status", at)["settings"][key] for key in ("model", "dim", "epochs", "negatives")}

    cli("train", at, *flags(duckdb_store.load(EDGES)), "--model", "vector", "--dim", 3, "--epochs", 2, "--negatives", 8)
    assert settings_after("--epochs", 3) == {"model": "vector", "dim": 3, "epochs": 3, "negatives": 8}
    assert settings_after("--model", "box") == {"model": "box", "dim": None, "epochs": 3, "negatives": 8}
    assert settings_after("--reset", "--model", "box") == {
        "model": "box",
        "dim": None,
        "epochs": None,
        "negatives": None,
    }


def test_after_a_far_drift_a_better_model_is_advised_until_the_next_train(duckdb_store, cli):
    at, options = duckdb_store.address, duckdb_store.load(community_edges(100))
    cli("train", at, *flags(options), "--undirected", "--model", "spherical", "--dim", 2, "--no-suggestions")
    tree_like = generators.latent(300, -1, 5.5, 7, dim=2)
    duckdb_store.load(list(zip(tree_like.sources.tolist(), tree_like.indices.tolist())))
    result = cli("refresh", at, "--force")
    assert (result["model"]["name"], result["change"]["start"]) == ("spherical", "cold")
    assert result["advice"] == "hyperbolic would now predict better: run `gdbembed train --model hyperbolic`"
    assert cli("refresh", at, "--force")["advice"] in cli("status", at, text=True)
    assert cli("status", at).items() >= {"init": "dnml", "selection": None}.items()
    assert "advice" not in cli("train", at, "--model", "hyperbolic", "--dim", 2)


def test_inspect_counts_the_edges_of_each_relation():
    graph = gdbembed.Graph.from_edges([1, 1, 1, 2], [2, 2, 2, 3], rel=list("aaba"), time=[1, 2, 2, 2])
    assert [(row["rel"], row["edges"]) for row in gdbembed.inspect(graph)["edge_sets"]] == [("a", 2), ("b", 1)]
