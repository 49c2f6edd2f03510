"""A small network that scores a source's candidates. It is stored as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gdbembed.runtime.blas import one_blas_thread
from gdbembed.suggestions.evidence import Candidates
from gdbembed.suggestions.network import Learner, Network, forward

HIDDEN = 48, 16  # units; few, since every candidate of every node passes through them
ROUNDS = 8  # over the examples, each with other negatives and a lower learning rate
LEARNING_RATE = 0.01
BATCHES, BATCH_SIZES = 100, (64, 512)  # a round has about so many batches, unless they would be smaller or larger
NEGATIVES = 0.2  # the share of them that a round sees
PRIOR_STRENGTH = 20.0  # of the L2 penalty, against the summed loss of all examples, so that small graphs do not overfit
LEAST_SPREAD = 0.05  # added to a feature's deviation, so that a nearly constant one is not blown up
FEWEST_POSITIVES = 30  # with fewer, the order by merit is safer


class Examples(NamedTuple):
    """The candidates of sources that have a hidden edge among them."""

    features: np.ndarray  # a row for each
    is_edge: np.ndarray


@dataclass(frozen=True)
class Ranker:
    """The mean of some networks. One with no layers keeps the order by merit."""

    networks: Sequence[Network] = ((),)

    @staticmethod
    def mean(rankers: Sequence["Ranker"]) -> "Ranker":
        return Ranker([network for ranker in rankers for network in ranker.networks])

    def scores(self, candidates: Candidates) -> np.ndarray:
        """Log-odds, up to a constant. Padding has −inf."""
        scores = np.mean([_of_candidates(network, candidates) for network in self.networks], axis=0)
        return np.where(candidates.targets < 0, -np.inf, scores + candidates.prior)

    def to_json(self) -> list[Any]:
        return [[layer.astype(float).round(4).tolist() for layer in network] for network in self.networks]

    @staticmethod
    def from_json(stored: list[Any]) -> "Ranker":
        return Ranker([[np.array(layer, np.float32) for layer in network] for network in stored])


def _of_candidates(network: Network, candidates: Candidates) -> np.ndarray:
    if not network:
        return candidates.merit / 2 - 4  # about the slope and the level that networks learn
    return forward(network, candidates.features.reshape(len(candidates.features), -1)).reshape(candidates.targets.shape)


def fit(lessons: Sequence[Examples], seed: int) -> Ranker:
    if sum(int(lesson.is_edge.sum()) for lesson in lessons) < FEWEST_POSITIVES:
        return Ranker()
    features, is_edge = (np.concatenate(parts) for parts in zip(*lessons))
    if is_edge.all():
        return Ranker()
    sample = features[:: 1 + len(features) // 50_000].astype(np.float32)
    mean, spread = sample.mean(axis=0), sample.std(axis=0) + np.float32(LEAST_SPREAD)
    layers = _fit_network(features, is_edge, mean, spread, seed)
    layers[0][:-1] /= spread[:, None]  # so that it takes the features as they are
    layers[0][-1] -= mean @ layers[0][:-1]
    return Ranker.from_json(Ranker([layers]).to_json())  # rounded as it will be stored


def _fit_network(features: np.ndarray, is_edge: np.ndarray, mean: np.ndarray, spread: np.ndarray, seed: int) -> Network:
    random = np.random.default_rng([seed, 6])
    edges, others = np.flatnonzero(is_edge), np.flatnonzero(~is_edge)
    negatives = int(np.ceil(NEGATIVES * len(others)))
    size = len(edges) + negatives
    batch = min(int(np.clip(size // BATCHES, *BATCH_SIZES)), size)
    learner = Learner([len(mean), *HIDDEN], PRIOR_STRENGTH / size, random)
    with one_blas_thread():
        for done in range(ROUNDS):
            rows = random.permutation(np.append(edges, random.choice(others, negatives, replace=False)))
            rate = LEARNING_RATE * (1 - done / ROUNDS) ** 2
            learner.learn((features[rows] - mean) / spread, is_edge[rows], batch, rate)
    return learner.layers
