"""The ranker's network, against PyTorch."""

import numpy as np
import pytest
import torch

from gdbembed.suggestions.network import Learner, forward


def test_a_pass_moves_the_layers_as_pytorchs_adam_does():
    random = np.random.default_rng(0)
    features, labels = random.standard_normal((100, 5), np.float32), random.random(100) < 0.3
    learner = Learner([5, 7, 3], 0.1, random)
    layers = [torch.tensor(layer, requires_grad=True) for layer in learner.layers]

    def log_odds(rows):
        for depth, layer in enumerate(layers):
            rows = (rows.relu() if depth else rows) @ layer[:-1] + layer[-1]
        return rows[:, 0]

    adam = torch.optim.Adam(layers, lr=0.01)
    for rows, truth in zip(torch.tensor(features).split(32), torch.tensor(labels).float().split(32)):
        loss = torch.nn.functional.binary_cross_entropy_with_logits(log_odds(rows), truth)
        adam.zero_grad()
        (loss + 0.1 * sum(layer[:-1].square().sum() for layer in layers) / 2).backward()
        adam.step()

    learner.learn(features, labels, 32, 0.01)
    expected = log_odds(torch.tensor(features)).detach().numpy()
    assert forward(learner.layers, features.T) == pytest.approx(expected, abs=1e-3)
