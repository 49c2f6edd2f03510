"""A network with one hidden layer that ranks a source's candidates, and a regression that makes that a confidence."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from gdbembed.evaluation.logistic import fit_logistic

HIDDEN = 24  # units; few, since every stored suggestion passes through them
BATCH, MOST_STEPS = 96, 500  # sources a step, and steps: enough for 6,000 sources to be seen eight times
LEARNING_RATE = 0.04  # high, as the network is tiny and its inputs standardised; it falls to zero
MOMENTUM_STEP, POWER_STEP = 0.1, 0.02  # Adam's 1 − β₁ and 1 − β₂, the second short to suit so few steps
PRIOR_STRENGTH = 3  # weight decay is this over the number of sources, so that small graphs do not overfit
LEAST_SPREAD = 0.05  # added to a feature's deviation, so that a nearly constant one is not blown up
PADDING = -1e4  # the score of a place that holds no candidate
MISSING = 0.1  # a confidence supposes that this share of the true edges is missing from the graph
UNLIKELY, THINNING = -3, 10  # the regression sees one in ten of the non-edges whose log share is lower, weighted up


class Examples(NamedTuple):
    """Sources with their candidates. The last two features are the source's own log degrees."""

    features: np.ndarray  # (sources, candidates, features)
    present: np.ndarray  # (sources, candidates): false for padding
    is_edge: np.ndarray  # the same shape: true for a held-out edge
    weight: np.ndarray  # how many of the graph's sources each stands for


class Network(NamedTuple):
    """score = relu(x · inner + bias) · outer + x · direct"""

    inner: np.ndarray
    bias: np.ndarray
    outer: np.ndarray
    direct: np.ndarray

    def forward(self, features: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's log share of its source's scores, and the hidden layer."""
        inputs = features.reshape(-1, features.shape[-1])
        hidden = inputs @ self.inner
        hidden += self.bias
        np.maximum(hidden, 0, out=hidden)
        scores = (hidden @ self.outer + inputs @ self.direct).reshape(present.shape)
        return log_softmax(np.where(present, scores, PADDING), axis=1), hidden

    def gradients(self, features: np.ndarray, present: np.ndarray, is_edge: np.ndarray) -> "Network":
        """Of the cross-entropy between those shares and the held-out edges."""
        log_shares, hidden = self.forward(features, present)
        targets = is_edge.astype(np.float32)
        by_score = (np.exp(log_shares) * targets.sum(axis=1, keepdims=True) - targets).ravel() / targets.sum()
        by_hidden = by_score[:, None] * self.outer * (hidden > 0)
        inputs = features.reshape(-1, features.shape[-1])
        return Network(inputs.T @ by_hidden, by_hidden.sum(axis=0), by_score @ hidden, by_score @ inputs)

    def evidence(self, features: np.ndarray, present: np.ndarray) -> np.ndarray:
        """What the regression sees: a candidate's log share, and what tells how many edges its source is missing."""
        log_shares = self.forward(features, present)[0]
        of_source = [log_shares.max(axis=1), features[:, 0, -2], features[:, 0, -1], np.ones_like(log_shares[:, 0])]
        return np.stack(np.broadcast_arrays(log_shares, *(column[:, None] for column in of_source)), axis=-1)


@dataclass(frozen=True)
class Ranker:
    network: Network
    odds: np.ndarray  # the regression's coefficients

    def log_odds(self, features: np.ndarray, present: np.ndarray) -> np.ndarray:
        return self.network.evidence(features, present) @ self.odds

    def to_json(self) -> dict[str, Any]:
        return {name: array.tolist() for name, array in (*self.network._asdict().items(), ("odds", self.odds))}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Ranker":
        arrays = {name: np.array(values, np.float32) for name, values in stored.items()}
        return Ranker(Network(*(arrays[name] for name in Network._fields)), arrays["odds"])


def fit(examples: Examples, held_out_share: float, seed: int) -> Ranker:
    """`held_out_share` is the number of held-out edges over that of the rest."""
    random = np.random.default_rng([seed, 6])
    network = _fit_network(examples, random)
    return Ranker(network, _fit_odds(network, examples, held_out_share, random))


def _fit_network(examples: Examples, random: np.random.Generator) -> Network:
    """Adam on standardised features. The result takes them as they are."""
    features, present, is_edge, _ = examples
    sample = features[:2000][present[:2000]]
    mean = sample.mean(axis=0)
    spread = sample.std(axis=0) + np.float32(LEAST_SPREAD)

    width = features.shape[-1]
    inner = random.normal(0, width**-0.5, (width, HIDDEN))
    outer = random.normal(0, 0.05, HIDDEN)
    network = Network(*(part.astype(np.float32) for part in (inner, np.zeros(HIDDEN), outer, np.zeros(width))))
    momenta = [np.zeros_like(part) for part in network]
    powers = [np.zeros_like(part) for part in network]

    sources = np.flatnonzero(is_edge.any(axis=1))
    steps = min(MOST_STEPS, 60 + len(sources) // 2)
    for step in range(steps):
        rows = random.choice(sources, BATCH)
        gradients = network.gradients((features[rows] - mean) / spread, present[rows], is_edge[rows])
        for part, gradient, momentum, power in zip(network, gradients, momenta, powers):
            gradient += PRIOR_STRENGTH / len(sources) * part
            momentum += MOMENTUM_STEP * (gradient - momentum)
            power += max(POWER_STEP, 1 / (step + 1)) * (gradient**2 - power)
            part -= LEARNING_RATE * (1 - step / steps) * momentum / (np.sqrt(power) + 1e-7)

    inner = network.inner / spread[:, None]
    return Network(inner, network.bias - mean @ inner, network.outer, network.direct / spread)


def _fit_odds(network: Network, examples: Examples, held_out_share: float, random: np.random.Generator) -> np.ndarray:
    features, present, is_edge, weight = examples
    evidence = network.evidence(features, present)
    is_likely = evidence[..., 0] > UNLIKELY
    used = present & (is_edge | is_likely | (random.random(is_edge.shape) < 1 / THINNING))
    edge_weight = MISSING / (1 - MISSING) / held_out_share
    odds = fit_logistic(
        evidence[used].astype(np.float64),
        positives=(weight[:, None] * is_edge * edge_weight)[used],
        negatives=(weight[:, None] * ~is_edge * np.where(is_likely, 1, THINNING))[used],
        init=[1, 0, 0, 0, -1],
        least=[0.05, None, None, None, None],  # confidences keep the network's order
        l2=0.1,
    )
    return odds.astype(np.float32)
