import numpy as np
import pytest

import gdbembed
from gdbembed.evaluation.validator import Validator
from tests.support.graphs import communities


def stages_with_errors(monkeypatch, errors, **settings):
    """Train while the validation error follows a script. Return the embedding, and the epochs of each stage."""
    script, updates = iter(errors), []
    monkeypatch.setattr(Validator, "__call__", lambda self, scorer: {"auc": 0.9, "error": next(script)})
    embedding = gdbembed.train(communities(), "vbc-box", dim=4, suggestions=0, progress=updates.append, **settings)
    return embedding, {update.stage: update.done for update in updates if update.stage != "Cross-validating"}


@pytest.mark.parametrize(("falls_until", "epochs"), [(1, 15), (23, 40), (200, 92)])
def test_training_cools_down_once_the_error_stops_falling(monkeypatch, falls_until, epochs):
    embedding, stages = stages_with_errors(monkeypatch, -np.arange(1, 300).clip(max=falls_until) / 10)
    assert stages == {"Training": epochs, "Refitting": epochs} and embedding.record.epochs == epochs


def test_a_model_that_was_better_early_is_trained_again_for_that_long_unless_epochs_are_given(monkeypatch):
    errors = [0, -1, -2, -3, *[0] * 100]
    embedding, stages = stages_with_errors(monkeypatch, errors)
    assert stages == {"Training": 15, "Training again": 6, "Refitting": 6} and len(embedding.record.curve) == 6
    assert stages_with_errors(monkeypatch, errors, epochs=15)[1] == {"Training": 15, "Refitting": 15}
