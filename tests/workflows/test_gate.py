"""What `refresh` rejects, and what it must not."""

import re

import numpy as np
import pytest

import gdbembed
from gdbembed import InputError
from gdbembed.policy import Policy
from gdbembed.workflows.gate import Gate, Rejected
from tests.support.databases import embed
from tests.support.graphs import communities, community_edges

EVERY = np.random.default_rng(0).permutation(community_edges(500, 14, reach=25))
FIRST = EVERY[: len(EVERY) * 10 // 11]
pytestmark = pytest.mark.usefixtures("kept_open")


@pytest.fixture
def refreshed(duckdb_store):
    """Gives the graph these edges, and refreshes it."""
    with gdbembed.connect(duckdb_store.address) as db:
        embed(db, duckdb_store.load(list(map(tuple, FIRST.tolist()))), suggestions=0, reach=False)

        def refresh(edges, **options):
            duckdb_store.load(list(map(tuple, edges.tolist())))
            return gdbembed.refresh(db, **options)

        yield refresh


def with_random_targets(share, targets):
    edges, random = FIRST.copy(), np.random.default_rng(1)
    chosen = random.random(len(edges)) < share
    edges[chosen, 1] = random.choice(targets, chosen.sum())
    return edges


@pytest.mark.parametrize("targets", [np.arange(500), FIRST[:, 1]], ids=["uniform", "shuffled"])
def test_random_targets_are_rejected_until_the_user_allows_them(refreshed, targets):
    corrupted = with_random_targets(0.15, targets)
    assert re.match(r"\d+% of the \d+ new edges between known nodes look random", refreshed(corrupted)["reason"])
    assert refreshed(corrupted, max_noise=1, max_auc_drop=1)["outcome"] == "published"
    assert refreshed(with_random_targets(0.3, targets))["outcome"] == "published"


def test_noise_does_not_add_up_in_small_steps(refreshed):
    junk = np.random.default_rng(1).integers(500, size=(len(FIRST), 2))
    results = [refreshed(np.vstack([FIRST, junk[: turn * len(FIRST) // 33]])) for turn in range(1, 6)]
    assert results[0]["outcome"] == "published" and "after others that did" in results[-1]["reason"]


def test_losses_do_not_add_up_in_small_steps_and_force_begins_anew(refreshed):
    parts = [FIRST[: int(0.8**turn * len(FIRST))] for turn in range(1, 5)]
    assert [refreshed(part)["outcome"] for part in parts[:3]] == ["published", "rejected", "rejected"]
    assert f"had {len(FIRST):,}" in refreshed(parts[2])["reason"]
    assert [refreshed(parts[2], force=True)["outcome"], refreshed(parts[3])["outcome"]] == ["published"] * 2


def test_a_cold_start_of_a_smaller_graph_does_not_lower_the_bar(refreshed):
    assert refreshed(FIRST[: int(0.8 * len(FIRST))])["change"]["start"] == "warm"
    assert refreshed(FIRST[int(0.25 * len(FIRST)) :])["change"]["start"] == "cold"
    assert refreshed(FIRST[int(0.35 * len(FIRST)) :])["outcome"] == "rejected"


def test_honest_changes_are_published(refreshed):
    step = (len(EVERY) - len(FIRST)) // 5
    assert refreshed(EVERY)["outcome"] == "published"
    assert {refreshed(EVERY[turn * step :][: len(FIRST)])["outcome"] for turn in range(6)} == {"published"}


def test_a_loss_of_auc_does_not_add_up_in_small_steps():
    embedding = gdbembed.train(communities(), "vbc-box", dim=2, epochs=1, suggestions=0, reach=False)

    def cold(auc):
        return embedding.with_record(metrics={"auc": auc, "auc_error": 0.001}), []

    def through_the_gate(last, renewal):
        return Gate.after(last, 1, 1, Policy()).check_quality(*renewal, last.metrics).record

    first = cold(0.9)[0].record
    with pytest.raises(Rejected, match="the last version's"):
        through_the_gate(first, cold(0.85))
    with pytest.raises(Rejected, match="the last good cold start's"):
        through_the_gate(through_the_gate(first, cold(0.885)), cold(0.87))
    warm = embedding, [(0.015, 0.001)]
    with pytest.raises(Rejected, match="the last cold start's"):
        through_the_gate(through_the_gate(first, warm), warm)


def test_a_wrong_threshold_is_named_and_changes_nothing(refreshed):
    with pytest.raises(InputError, match="min_size must be from 0 to 1"):
        refreshed(EVERY, min_size=70)
    assert refreshed(FIRST)["outcome"] == "unchanged"


def test_noise_is_told_from_honest_edges_of_several_relations(duckdb_store):
    def triples(edges):
        return [(f"n{a}", "AB"[(a + b) % 2], f"n{b}") for a, b in edges.tolist()]

    with gdbembed.connect(duckdb_store.address) as db:
        embed(db, duckdb_store.load_triples(triples(FIRST)), model="vector", suggestions=0, reach=False)
        duckdb_store.add_triples(triples(EVERY[len(FIRST) :]))
        assert gdbembed.refresh(db)["outcome"] == "published"
        duckdb_store.add_triples(triples(np.random.default_rng(1).integers(500, size=(len(FIRST) // 4, 2))))
        assert "look random" in gdbembed.refresh(db)["reason"]
