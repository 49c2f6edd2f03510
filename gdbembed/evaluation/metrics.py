"""Ranking measures. Scores are energies, so lower is likelier; NaN ranks last, and ties count half."""

import numpy as np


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


def average_precision(positive: np.ndarray, negative: np.ndarray) -> float:
    positive, negative = np.sort(_last_if_unknown(positive)), np.sort(_last_if_unknown(negative))
    found = np.searchsorted(positive, positive, "right")
    return float((found / (found + np.searchsorted(negative, positive, "right"))).mean())


def rank_among(energy: float, rivals: np.ndarray) -> float:
    """The mean rank, from 1, that `energy` takes among rivals. Those that are NaN do not compete."""
    if np.isnan(energy):
        return 1.0 + np.count_nonzero(~np.isnan(rivals))
    return 1 + (np.count_nonzero(rivals < energy) + np.count_nonzero(rivals <= energy)) / 2


def rank_summary(ranks: np.ndarray) -> dict[str, float]:
    return {
        "mrr": float((1 / ranks).mean()),
        "mrr_at_10": float(((ranks <= 10) / ranks).mean()),
        "hits_at_10": float((ranks <= 10).mean()),
    }


def standard_error(values: np.ndarray) -> float:
    return float(values.std() / np.sqrt(max(len(values) - 1, 1)))
