"""From the ranker's scores to the chance that a suggestion is a missing edge.

The edges that a mask hides are a sample of those that the graph may lack. So among suggestions of one kind, the hidden
ones, scaled to the number that is missing, say how many of the others are true.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from gdbembed.evaluation.logistic import fit_logistic, segments, supported_odds
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import Pairs
from gdbembed.graph.statistics import is_two_way
from gdbembed.models.core.probability import MISSING_PER_EDGE, SUREST
from gdbembed.runtime import spill
from gdbembed.sampling.split import Split, hidden_with
from gdbembed.suggestions.guesses import Guesses, are_among

SCORE_KNOTS = 0.35, 0.7  # quantiles among the hidden edges, at which the slope by the score may change
INDEX_KNOTS = 0.1, 0.3, 0.55, 0.8  # the same for the slope by the index
USUAL = 0.02, 1.0  # and between which a source's traits are usual
SLOPES = 0.05, 8  # above zero, so that confidences keep the ranker's order
INDEX_PENALTY, CURVE_PENALTY = 1.0, 0.02  # L2; the first makes a trait need a few hidden edges behind it
AT_ONCE = 2**15  # sources, so that only the result is ever as long as the nodes
OTHERS_AN_EDGE, MOST_OTHERS = 6, 8000  # about how many other suggestions the regression sees; more of the high scores


class Record(NamedTuple):
    """How the suggestions for a graph with a mask did. A row for each."""

    traits: np.ndarray  # see `_traits`
    hidden: np.ndarray  # how many missing edges it stands for: 0 unless it is a hidden edge
    other: np.ndarray  # how many other suggestions it stands for

    def weighted(self, weight: float) -> "Record":
        return Record(self.traits, weight * self.hidden, weight * self.other)


def record(guesses: Guesses, weights: np.ndarray, split: Split, hidden: Pairs, seed: int) -> Record:
    """The guesses are for the split's training graph, and each of their sources stands for `weights` of its sources.

    Sources with no outgoing edge are left out. A mask makes most of those itself, and each of them lacks an edge, which
    says nothing about the ones that the graph has.
    """
    masked, hidden = split.training, hidden_with(split.graph, hidden)
    counts = (guesses.targets >= 0) & (masked.out_degree[guesses.sources] > 0)[:, None]
    traits = _traits(guesses, masked)[counts]
    is_hidden = are_among(guesses.sources, guesses.targets, hidden)[counts]
    weight = np.broadcast_to(weights[:, None], counts.shape)[counts]

    worth = MISSING_PER_EDGE * _spare_edges(split.graph) / max(hidden.shape[1], 1)
    whole = Record(traits, is_hidden * weight * worth, ~is_hidden * weight)
    return _thinned(whole, weight, split.held_out.shape[1], seed)


def record_of_period(guesses: Guesses, weights: np.ndarray, past: Graph, happened: Pairs, seed: int) -> Record:
    """Its hidden edges are the guesses that came true."""
    counts = guesses.targets >= 0
    weight = np.broadcast_to(weights[:, None], counts.shape)[counts]
    came_true = are_among(guesses.sources, guesses.targets, happened)[counts]
    whole = Record(_traits(guesses, past)[counts], came_true * weight, ~came_true * weight)
    return _thinned(whole, weight, happened.shape[1], seed)


def _thinned(whole: Record, weight: np.ndarray, edges: int, seed: int) -> Record:
    likeness = np.sqrt(expit(whole.traits[:, 0])) * weight
    wanted = min(OTHERS_AN_EDGE * (edges + 20), MOST_OTHERS)
    chance = np.where(whole.hidden > 0, 1, (wanted * likeness / max(likeness.sum(), 1e-30)).clip(1e-3, 1))
    kept = np.random.default_rng([seed, 15]).random(len(chance)) < chance
    return Record(whole.traits[kept], whole.hidden[kept], (whole.other / chance)[kept])


def _spare_edges(graph: Graph) -> int:
    """Those that are not a node's only one. Without that one, it would be no node to suggest."""
    ways = 2 if is_two_way(graph) else 1
    leaves = int(np.count_nonzero(graph.out_degree + graph.in_degree == ways))
    return max(len(graph.indices) - ways * leaves, 1)


def _traits(guesses: Guesses, graph: Graph) -> np.ndarray:
    """For each guess: its score; and its source's best score, log degrees and activity, which tell how much it lacks."""
    scores = guesses.scores.clip(-30, 30)
    degrees = [np.log1p(degree[guesses.sources], dtype=np.float32) for degree in (graph.out_degree, graph.in_degree)]
    of_sources = (trait[:, None] for trait in (scores[:, 0], *degrees, *guesses.activity.T))
    return np.stack(np.broadcast_arrays(scores, *of_sources), axis=-1)


@dataclass(frozen=True)
class Curve:
    """Log-odds that are piecewise linear and rising in the first column, and linear in any others."""

    knots: Sequence[float]
    coefficients: Sequence[float]
    usual: Sequence[Sequence[float]]  # the range of each other column. Going beyond it is no reason for higher odds

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        features = _features(columns, self.knots)
        for at, (low, high) in enumerate(self.usual, len(self.knots) + 1):
            features[..., at] = features[..., at].clip(*((None, high) if self.coefficients[at] > 0 else (low, None)))
        return features @ self.coefficients


def _features(columns: np.ndarray, knots: Sequence[float]) -> np.ndarray:
    first = columns[..., :1]
    parts = [
        np.minimum(first, knots[0]),
        segments(first[..., 0], np.array(knots)),
        columns[..., 1:],
        np.ones_like(first),
    ]
    return np.concatenate(parts, axis=-1)


@dataclass(frozen=True)
class Confidence:
    """One curve makes an index of a suggestion's traits, and another makes that a chance.

    With no curves, every suggestion gets the chance that any absent pair has.
    """

    curves: Sequence[Curve] = ()
    ceiling: float = 0.0  # the most that the hidden edges support

    def __call__(self, guesses: Guesses, graph: Graph) -> np.ndarray:
        base_rate = min(MISSING_PER_EDGE * graph.density / max(1 - graph.density, 1e-9), MISSING_PER_EDGE)
        result = np.full(guesses.scores.shape, base_rate, np.float32)
        for span in spill.spans(len(result), AT_ONCE) if self.curves else ():
            some = Guesses(*(part[span] for part in guesses))
            chance = self.of_traits(_traits(some, graph))
            # No hidden edge was of a kind that has a low prior, so the curves say nothing about those.
            chance = np.minimum.accumulate(np.minimum(chance, np.exp(some.prior)), axis=1)
            is_sink = (graph.out_degree[some.sources, None] == 0) & (not some.activity.size)  # see `record`
            result[span] = np.where(is_sink, np.minimum(chance, base_rate), chance)
        return result

    def of_traits(self, traits: np.ndarray) -> np.ndarray:
        index, link = self.curves
        chance = expit(link(index(traits)[..., None]))
        return np.minimum(chance, self.ceiling * (0.98 + 0.02 * chance))  # those at the ceiling keep their order

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Confidence":
        return Confidence([Curve(**curve) for curve in stored["curves"]], stored["ceiling"])


def fit(records: Sequence[Record], of_period: bool = False) -> Confidence:
    """The other suggestions of a period are known to be false. Those of a mask may be missing edges."""
    if not sum(np.count_nonzero(one.hidden) for one in records):
        return Confidence()
    traits, hidden, other = (np.concatenate(parts) for parts in zip(*records))
    worth = np.average(hidden, weights=hidden)  # in these units a count's variance is the count
    hidden, other = hidden / worth, other / worth
    index = _fit_curve(traits.astype(np.float64), hidden, other, SCORE_KNOTS, INDEX_PENALTY, not of_period)
    indices = index(traits)
    link = _fit_curve(indices[:, None], hidden, other, INDEX_KNOTS, CURVE_PENALTY, not of_period)
    order = np.argsort(-indices)
    odds = supported_odds(hidden[order], other[order])
    ceiling = min(odds / (1 + odds) if of_period else odds, SUREST)
    return Confidence([index, link], ceiling) if ceiling else Confidence()


def _fit_curve(
    columns: np.ndarray, hidden: np.ndarray, other: np.ndarray, quantiles: Sequence[float], l2: float, unlabelled: bool
) -> Curve:
    knots = np.quantile(columns[hidden > 0, 0], quantiles).tolist()
    features = _features(columns, knots)
    centre = np.append(np.average(features[:, :-1], axis=0, weights=hidden), 0)  # which makes the problem well scaled
    slopes, others = len(knots) + 1, columns.shape[1] - 1
    coefficients = fit_logistic(
        features - centre,
        positives=hidden,
        negatives=other,
        init=[1] * slopes + [0] * others + [-2],
        bounds=[SLOPES] * slopes + [(None, None)] * (others + 1),
        l2=np.array([l2] * (slopes + others) + [0]),
        unlabelled=unlabelled,
    ).coefficients
    coefficients[-1] -= centre @ coefficients
    return Curve(knots, coefficients.tolist(), np.quantile(columns[hidden > 0, 1:], USUAL, axis=0).T.tolist())
