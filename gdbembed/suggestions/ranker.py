"""A network with one hidden layer that ranks a source's candidates, and a regression that makes that a confidence."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit, log_softmax

HIDDEN, BATCH, STEPS = 24, 96, 500
ABSENT = -1e4  # the score of padding
MISSING = 0.1  # a confidence supposes that this share of the true edges is missing from the graph


@dataclass(frozen=True)
class Ranker:
    """Features are (sources, candidates, features), and the last two are the source's own log degrees."""

    inner: np.ndarray
    bias: np.ndarray
    outer: np.ndarray
    direct: np.ndarray
    odds: np.ndarray = field(default_factory=lambda: np.empty(0))  # the regression, which is fitted last

    def to_json(self) -> dict[str, Any]:
        return {name: array.tolist() for name, array in vars(self).items()}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Ranker":
        return Ranker(**{name: np.array(values, np.float32) for name, values in stored.items()})

    def _forward(self, features: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        flat = features.reshape(-1, features.shape[-1])
        hidden = flat @ self.inner
        np.maximum(np.add(hidden, self.bias, out=hidden), 0, out=hidden)
        return np.where(present, (hidden @ self.outer + flat @ self.direct).reshape(present.shape), ABSENT), hidden

    def _evidence(self, features: np.ndarray, present: np.ndarray) -> np.ndarray:
        """A candidate's log share of its source's scores, and what tells how many edges that source is missing."""
        shares = log_softmax(self._forward(features, present)[0], axis=1)
        whole = np.stack(
            [shares.max(axis=1), features[:, 0, -2], features[:, 0, -1], np.ones(len(shares), np.float32)], axis=1
        )
        return np.concatenate([shares[..., None], np.broadcast_to(whole[:, None], (*shares.shape, 4))], axis=-1)

    def log_odds(self, features: np.ndarray, present: np.ndarray) -> np.ndarray:
        return self._evidence(features, present) @ self.odds


def fit(
    features: np.ndarray, present: np.ndarray, edge: np.ndarray, weight: np.ndarray, hidden_share: float, seed: int
) -> Ranker:
    """`edge` marks the candidates that are held-out edges, a `hidden_share` of the rest; `weight` is each source's."""
    from scipy.optimize import minimize

    random, size = np.random.default_rng([seed, 6]), features.shape[-1]
    some = features[:2000][present[:2000]]
    mean, spread = some.mean(axis=0), some.std(axis=0) + np.float32(0.05)
    first = (
        random.normal(0, size**-0.5, (size, HIDDEN)),
        np.zeros(HIDDEN),
        random.normal(0, 0.05, HIDDEN),
        np.zeros(size),
    )
    parts = [part.astype(np.float32) for part in first]
    momenta, powers = ([np.zeros_like(part) for part in parts] for _ in range(2))
    taught = np.flatnonzero(edge.any(axis=1))
    steps, decay = min(STEPS, 60 + len(taught) // 2), 3 / len(taught)
    for step in range(steps):
        rows = random.choice(taught, BATCH)
        inputs = (features[rows] - mean) / spread
        scores, hidden = Ranker(*parts)._forward(inputs, present[rows])
        wanted = edge[rows].astype(np.float32)
        slope = (
            np.exp(log_softmax(scores, axis=1)) * wanted.sum(axis=1, keepdims=True) - wanted
        ).ravel() / wanted.sum()
        inputs, back = inputs.reshape(-1, size), slope[:, None] * parts[2] * (hidden > 0)
        for part, gradient, momentum, power in zip(
            parts, (inputs.T @ back, back.sum(axis=0), slope @ hidden, slope @ inputs), momenta, powers
        ):
            gradient += decay * part
            momentum += 0.1 * (gradient - momentum)
            power += max(0.02, 1 / (step + 1)) * (gradient**2 - power)
            part -= 0.04 * (1 - step / steps) * momentum / (np.sqrt(power) + 1e-7)
    inner, direct = parts[0] / spread[:, None], parts[3] / spread
    network = inner, parts[1] - mean @ inner, parts[2], direct

    # Every held-out edge, and a tenth of the other candidates, weighted back up.
    evidence = Ranker(*network)._evidence(features, present)
    used = present & (edge | (evidence[..., 0] > -3) | (random.random(edge.shape) < 0.1))
    weights = (
        weight[:, None] * np.where(edge, MISSING / (1 - MISSING) / hidden_share, np.where(evidence[..., 0] > -3, 1, 10))
    )[used]
    evidence, truth = evidence[used].astype(np.float64), edge[used]

    def loss(odds: np.ndarray) -> tuple[float, np.ndarray]:
        guess = evidence @ odds
        return weights @ np.logaddexp(0, np.where(truth, -guess, guess)) + odds @ odds / 20, (
            weights * (expit(guess) - truth)
        ) @ evidence + odds / 10

    odds = minimize(loss, [1.0, 0, 0, 0, -1], jac=True, method="L-BFGS-B", bounds=[(0.05, None)] + [(None, None)] * 4).x
    return Ranker(*network, odds=odds.astype(np.float32))
