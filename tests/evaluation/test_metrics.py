import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

import gdbembed
from gdbembed.evaluation.calibration import Energies, calibrate
from gdbembed.evaluation.metrics import auc, average_precision, pair_summary, rank_among, rank_summary
from gdbembed.models.core.probability import probability
from gdbembed.reconstruction import reconstruction
from tests.support.graphs import communities

scores = st.lists(st.integers(0, 6), min_size=1, max_size=30).map(lambda values: np.array(values, float))


@given(scores, scores)
def test_auc_and_ap_equal_scikit_learns(positive, negative):
    truth = [1] * len(positive) + [0] * len(negative), -np.append(positive, negative)
    assert auc(positive, negative) == pytest.approx(roc_auc_score(*truth))
    assert average_precision(positive, negative) == pytest.approx(average_precision_score(*truth))


def test_ties_are_no_success_and_unknown_ranks_last():
    assert auc(np.ones(5), np.ones(9)) == 0.5
    assert rank_among(1.0, np.array([1.0] * 10 + [np.nan])) == 6
    assert rank_among(np.nan, np.array([1.0] * 10 + [np.nan])) == 11
    assert auc(np.array([np.nan, 0]), np.array([1e30])) == 0.5


def test_reconstruction_equals_the_dense_computation(monkeypatch):
    monkeypatch.setattr("gdbembed.engines.scorer.SWEPT_AT_ONCE", 1)
    graph = communities(50)
    embedding = gdbembed.train(graph, "vector", dim=3, epochs=3)
    pairs = np.array(list(itertools.permutations(range(50), 2))).T
    score, truth = -embedding.scorer(pairs).reshape(50, 49), graph.adjacency().toarray()[tuple(pairs)].reshape(50, 49)
    precision, recall, _ = precision_recall_curve(truth.ravel(), score.ravel())
    assert reconstruction(embedding.scorer, graph) == pytest.approx(
        {
            "f1": np.max(2 * precision * recall / (precision + recall + 1e-12)),
            "map": np.mean([average_precision_score(t, s) for t, s in zip(truth, score)]),
            "mean_rank": np.mean([1 + (s[~t] > value).sum() for t, s in zip(truth, score) for value in s[t]]),
        },
        abs=2e-3,
    )


def test_calibration_recovers_a_known_chance():
    random = np.random.default_rng(0)
    energy = random.uniform(0, 12, 400_000)
    edge = random.random(len(energy)) < 0.8 * np.exp(-energy)
    fitted = calibrate(Energies.of(energy[edge][:5000], energy[~edge], edge.mean()))
    probe = np.array([0.5, 1, 2, 4])
    assert probability(fitted, probe) == pytest.approx(0.8 * np.exp(-probe), rel=0.15)
    assert probability(fitted, probe, absent=True) == pytest.approx(1 / (1.25 * np.exp(probe) - 1) / 9, rel=0.25)


def test_a_few_edges_that_happen_to_lead_support_no_high_probability():
    positive, negative = np.append([0, 0], np.linspace(1, 9, 30)), np.linspace(1, 9, 5000)
    assert probability(calibrate(Energies.of(positive, negative, 0.01)), np.zeros(1)) < 0.5


def test_the_errors_are_the_spread_of_the_figures_over_samples():
    random = np.random.default_rng(0)
    samples = [
        pair_summary(random.normal(0, 1, 150), random.normal(1.5, 1, 300)) | rank_summary(random.geometric(0.1, 150))
        for _ in range(150)
    ]
    for name in ("auc", "ap", "mrr", "mrr_at_10", "hits_at_10"):
        figures, errors = ([sample[key] for sample in samples] for key in (name, f"{name}_error"))
        assert np.mean(errors) == pytest.approx(np.std(figures), rel=0.2)
