"""The table of candidates, and the rules that order it."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from gdbembed.evaluation.metrics import standard_error
from gdbembed.models.core.base import Model
from gdbembed.selection.gaussian import SIGMA

CRITERIA = ("default", "dnml", "aic", "bic", "heldout")
AUC_MARGIN = 0.005  # differences below this are no reason to spend more numbers
SOUND_CURVATURE = 2 * np.pi * SIGMA[0]  # past it an unused dimension shortens the code, so collapsed points would win
MRR_MARGIN = 0.02  # nor is a gap above this share ever a tie, however noisy the measure


@dataclass(eq=False)
class Candidate:
    """Code lengths are in nats, and compare only within a family."""

    model: Model
    curvature: float | None = None
    dropped: bool = False  # not fitted, since smaller ones showed that it could not win
    nll: float | None = None  # of the edges, given the nodes' parameters
    nll_error: float = 0.0
    edge_normaliser: float = 0.0  # log C_y
    prior: float = 0.0  # −log p(z)
    prior_normaliser: float = 0.0  # log C_z, and the cost of naming K
    auc: float | None = None
    mrr: float | None = None
    aic: float | None = None
    bic: float | None = None
    tied: bool = False  # with the best held-out score
    scores: dict[str, np.ndarray] = field(default_factory=dict, repr=False)  # auc and mrr, for each held-out edge
    fit: Any = field(default=None, repr=False)

    @property
    def code_length(self) -> float:
        return np.inf if self.nll is None else self.nll + self.edge_normaliser + self.prior + self.prior_normaliser

    def row(self) -> dict[str, Any]:
        shape = {
            "space": self.model.name,
            "dim": self.model.dim,
            "d_bin": getattr(self.model, "d_bin", None),
            "params_per_node": self.model.params_per_node,
        }
        own = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in ("model", "scores", "fit")}
        return shape | own | {"code_length": None if self.dropped else self.code_length}


def ties(candidate: Candidate, best: Candidate, score: str) -> bool:
    """Whether a candidate's held-out score is as good as the best's, judged edge by edge."""
    gap = best.scores[score] - candidate.scores[score]
    noise = 2 * standard_error(gap)
    return bool(
        gap.mean() <= (max(noise, AUC_MARGIN) if score == "auc" else min(noise, MRR_MARGIN * best.scores[score].mean()))
    )


def ordered(candidates: list[Candidate], criterion: str, score: str) -> list[Candidate]:
    """Best first. By default: those that tie with the best held-out score by code length, then the rest by that score."""
    fitted = [candidate for candidate in candidates if not candidate.dropped]
    best = max(fitted, key=lambda candidate: getattr(candidate, score) or 0)
    for candidate in fitted:
        candidate.tied = bool(candidate.scores) and ties(candidate, best, score)

    def key(candidate: Candidate) -> tuple[float, ...]:
        if criterion == "default" and not candidate.scores:
            return abs(candidate.curvature or 0) > SOUND_CURVATURE, candidate.code_length
        if criterion == "heldout" or (criterion == "default" and not candidate.tied):
            return 1, -getattr(candidate, score)
        return 0, getattr(candidate, criterion if criterion in ("aic", "bic") else "code_length")

    return sorted(fitted, key=key) + [candidate for candidate in candidates if candidate.dropped]
