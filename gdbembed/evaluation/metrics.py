"""Ranking measures. Scores are energies, so lower is likelier; NaN ranks last, and ties count half."""

import math

import numpy as np

TOP = 10  # places of a list that count
RESAMPLES = 20  # which give an error to within a sixth


def _last_if_unknown(energies: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(energies), np.inf, energies)


def pair_wins(positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    """For each positive, the share of negatives that it beats."""
    positive = _last_if_unknown(positive)
    negative = np.sort(_last_if_unknown(negative))
    ahead = np.searchsorted(negative, positive, "left") + np.searchsorted(negative, positive, "right")
    return 1 - ahead / (2 * len(negative))


def auc(positive: np.ndarray, negative: np.ndarray) -> float:
    return float(pair_wins(positive, negative).mean())


def average_precision(positive: np.ndarray, negative: np.ndarray, balanced: bool = False) -> float:
    """If `balanced`, the negatives count as if there were as many as positives."""
    positive, negative = np.sort(_last_if_unknown(positive)), np.sort(_last_if_unknown(negative))
    found = np.searchsorted(positive, positive, "right")
    weight = len(positive) / len(negative) if balanced else 1
    return float((found / (found + weight * np.searchsorted(negative, positive, "right"))).mean())


def pair_summary(positive: np.ndarray, negative: np.ndarray, balanced: bool = False) -> dict[str, float]:
    """AUC and AP. The error of the first is DeLong's, and that of the second is from a bootstrap."""
    random = np.random.default_rng(0)
    resampled = [
        average_precision(random.choice(positive, len(positive)), random.choice(negative, len(negative)), balanced)
        for _ in range(RESAMPLES)
    ]
    wins = pair_wins(positive, negative), pair_wins(negative, positive)
    return {
        "auc": float(wins[0].mean()),
        "auc_error": math.hypot(*map(error_of_share, wins)),
        "ap": average_precision(positive, negative, balanced),
        "ap_error": max(float(np.std(resampled, ddof=1)), 0.5 / len(positive)),
    }


def rank_among(energy: float, rivals: np.ndarray) -> float:
    """The mean rank, from 1, that `energy` takes among rivals. Those that are NaN do not compete."""
    if np.isnan(energy):
        return 1.0 + np.count_nonzero(~np.isnan(rivals))
    return 1 + (np.count_nonzero(rivals < energy) + np.count_nonzero(rivals <= energy)) / 2


def rank_summary(ranks: np.ndarray, whole: bool = True) -> dict[str, float]:
    """MRR needs the `whole` ranking. The other figures need only its top 10."""
    of_edges = {"mrr": 1 / ranks} if whole else {}
    of_edges |= {"mrr_at_10": (ranks <= TOP) / ranks, "hits_at_10": 1.0 * (ranks <= TOP)}
    summary: dict[str, float] = {}
    for name, values in of_edges.items():
        summary |= {name: float(values.mean()), f"{name}_error": error_of_share(values)}
    return summary | {"ranked_edges": len(ranks)}


def error_of_share(values: np.ndarray) -> float:
    """The standard error of the mean of values from 0 to 1. It is not 0 just because a few of them happen to agree."""
    return max(standard_error(values), 0.5 / len(values))


def standard_error(values: np.ndarray) -> float:
    return float(values.std() / np.sqrt(max(len(values) - 1, 1)))
