"""The figures that `train` and `evaluate` report."""

import numpy as np
import pytest

import gdbembed
from gdbembed import InputError
from tests.support.databases import flags
from tests.support.graphs import communities, community_edges, edge_set, graph_of, noise

NOISE = sorted(edge_set(noise(600, 8)))
NOTHING = "The model has learned nothing useful"


def evaluated(graph, **settings):
    return gdbembed.evaluate(gdbembed.train(graph, "vbc-box", **{"dim": 8, "reach": False} | settings))


def assert_chance(metrics):
    assert abs(metrics["auc"] - 0.5) < 3 * metrics["auc_error"]


def test_noise_that_is_stored_both_ways_is_recognised_and_scores_as_chance():
    found = evaluated(graph_of([*NOISE, *(edge[::-1] for edge in NOISE)]))
    assert found["model"]["stored_both_ways"] and "link_backs" not in found["model"]
    assert_chance(found["model"])
    assert found["model"]["mrr"] < 0.05 and found["verdict"].startswith(NOTHING)


def test_edges_whose_reverse_was_in_training_are_reported_apart():
    found = evaluated(graph_of([*NOISE, *(edge[::-1] for edge in NOISE[::2])]))
    model, apart = found["model"], found["model"]["link_backs"]
    assert_chance(model)
    assert apart["auc"] > 0.7 and not model["stored_both_ways"]
    assert model["suggestions"]["hits_at_10"] < 0.06 and model["suggestions"]["link_backs"]["hits_at_10"] > 0.95
    assert found["baselines"]["reverse"]["link_backs"]["hits_at_10"] > 0.95


def test_a_chain_scores_as_chance_and_not_below():
    found = evaluated(graph_of([(node, node + 1) for node in range(600)]))
    assert_chance(found["model"])
    assert found["verdict"].startswith(NOTHING)


def test_a_graph_whose_neighbours_are_unlike_is_learned():
    random = np.random.default_rng(0)
    src = random.integers(200, size=3000)
    graph = gdbembed.Graph.from_edges(src, (src // 50 + 1) % 4 * 50 + random.integers(50, size=3000))
    assert evaluated(graph, dim=32, suggestions=0)["model"]["auc"] > 0.75


@pytest.mark.parametrize("nodes", [36, 120], ids=["too small for one split", "small"])
def test_a_small_graph_is_cross_validated_and_every_figure_has_its_error(nodes):
    graph = communities(nodes)
    found = evaluated(graph)
    model = found["model"]
    tested = model["held_out_edges"] + model.get("link_backs", {}).get("held_out_edges", 0)
    assert model["folds"] == 10 and tested > 0.9 * graph.num_edges
    for figures in (model, model["suggestions"], *found["baselines"].values()):
        for name in figures.keys() & {"auc", "ap", "mrr", "mrr_at_10", "hits_at_10"}:
            assert 0 < figures[f"{name}_error"] < 0.06
    assert evaluated(graph, suggestions=0)["baselines"] == found["baselines"]


def test_a_small_graphs_probabilities_hardly_depend_on_the_seed():
    graph = graph_of(
        [(actor, 100 + (7 * actor + role * role) % 38) for actor in range(100) for role in range(1 + actor % 3)]
    )
    models = [gdbembed.train(graph, "vbc-box", seed=seed, suggestions=0, reach=False) for seed in range(3)]
    assert np.ptp([model.probability(range(20), range(100, 120)) for model in models], axis=0).max() < 0.35


def test_train_ends_with_one_sentence_and_evaluate_shows_what_is_behind_it(duckdb_store, cli):
    at, options = duckdb_store.address, duckdb_store.load(community_edges(200, reach=40))
    printed = cli("train", at, *flags(options), "--dim", 4, "--epochs", 5, text=True)
    found = cli("evaluate", at)
    ours = found["model"]["suggestions"]["hits_at_10"]
    best = max(figures["hits_at_10"] for figures in found["baselines"].values())
    assert printed.splitlines()[-1] == found["verdict"] and "DNML" not in printed and "Chose" not in printed
    assert (
        f"top 10 suggestions for its source {ours:.0%} (±" in found["verdict"]
        and f"against {best:.0%} (±" in found["verdict"]
    )
    table = cli("evaluate", at, text=True)
    assert (
        all(f"\n{name} " in table for name in ("suggestions", "item_knn", "page_rank", "svd", "ease"))
        and " ± " in table
    )


def test_a_file_of_edges_alone_is_ranked(duckdb_store, cli, tmp_path):
    edges, file = community_edges(200), tmp_path / "later.csv"
    later = edges[::10]
    cli("train", duckdb_store.address, *flags(duckdb_store.load(sorted(set(edges) - set(later)))), "--model", "vbc-box")
    file.write_text("src,dst\n" + "".join(f"{src},{dst}\n" for src, dst in [*later, edges[1], (5, 999)]))
    found = cli("evaluate", duckdb_store.address, "--pairs", file)
    assert (found["pairs"], found["trained_pairs"], found["unknown_pairs"]) == (len(later) + 2, 1, 1)
    stored = {(row["src"], row["dst"]) for row in duckdb_store.run("FROM embedding_suggestions")}
    headline = [edge for edge in later if edge[::-1] not in set(edges) - set(later)]
    assert found["model"]["suggestions"]["hits_at_10"] == pytest.approx(np.mean([edge in stored for edge in headline]))
    assert found["baselines"]["ease"]["hits_at_10"] > 0.5
    assert "new edges of the file" in cli("evaluate", duckdb_store.address, "--pairs", file, text=True)
    file.write_text(f"src,dst\n{edges[1][0]},{edges[1][1]}\n")
    assert "no new edge" in cli("evaluate", duckdb_store.address, "--pairs", file, status=2)


def test_with_no_figure_evaluate_gives_advice_that_helps():
    with pytest.raises(InputError, match=r"--holdout 0\.1"):
        evaluated(communities(), holdout=0, epochs=1, suggestions=0)
    with pytest.raises(InputError, match=r"too few edges that can be hidden.*Give --pairs\.$"):
        evaluated(graph_of([(0, node) for node in range(1, 100)]))
