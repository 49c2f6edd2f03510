"""How the DNML paper scores a selector."""

from collections.abc import Mapping, Sequence

import numpy as np


def dimension_map(ranked: Sequence[int], true: int) -> float:
    """The reciprocal rank of the true dimension, among those of one space from best to worst."""
    return 1 / (1 + list(ranked).index(true))


def conciseness(chosen: int, aucs: Mapping[int, float], best: float, most_loss: float) -> float:
    """How low the chosen dimension lies, on a log scale, among those whose AUC is within ε of the `best` of any fit;
    averaged over ε up to `most_loss`. `aucs` are those of the chosen space.
    """

    def at(loss: float) -> float:
        good = [dim for dim, auc in aucs.items() if auc >= best - loss]
        return 1 - np.log(chosen / min(good)) / np.log(max(good) / min(good)) if chosen in good and len(good) > 1 else 0

    return float(np.mean([at(loss) for loss in np.arange(1000) * most_loss / 1000]))
