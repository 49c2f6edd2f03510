"""The table of candidates, and the rules that order it."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from gdbembed.evaluation.metrics import standard_error
from gdbembed.models.core.base import Model
from gdbembed.selection.codelength import CURVATURES
from gdbembed.selection.gaussian import SIGMA

CRITERIA = ("default", "dnml", "aic", "bic", "heldout")
AUC_MARGIN = 0.005  # differences below this are no reason to spend more numbers
# The AUC that each doubling of the points' dimension has to gain: in `train`, and in `select`, which is asked how few
# dimensions a graph needs. On eleven real graphs, their choices had 87% and 79% of the best candidate's MRR.
TO_PREDICT, TO_DESCRIBE = 0.003, 0.005
LARGEST_MISMATCH = 40  # a χ² of about ten degrees of freedom, which the true recipe seldom takes past 25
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
    mismatch: float | None = None  # χ² between the graph and its random graphs; see `simulation`
    tied: bool = False  # with the best held-out score
    scores: dict[str, np.ndarray] = field(default_factory=dict, repr=False)  # auc and mrr, for each held-out edge
    fit: Any = field(default=None, repr=False)

    @property
    def code_length(self) -> float:
        return np.inf if self.nll is None else self.nll + self.edge_normaliser + self.prior + self.prior_normaliser

    @property
    def passes(self) -> bool:
        """Whether its random graphs pass for the real one."""
        return self.mismatch is not None and self.mismatch <= LARGEST_MISMATCH

    @property
    def surprise(self) -> float:
        """The mismatch in nats, with what the code length charges for naming K."""
        naming = 0 if self.model.name == "euclidean" else math.log(CURVATURES)
        return math.inf if self.mismatch is None else self.mismatch / 2 + naming

    def priced_auc(self, price: float) -> float:
        return (self.auc or 0) - price * math.log2(self.model.dim)

    def row(self) -> dict[str, Any]:
        shape = {
            "space": self.model.name,
            "dim": self.model.dim,
            "d_bin": getattr(self.model, "d_bin", None),
            "params_per_node": self.model.params_per_node,
        }
        own = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in ("model", "scores", "fit")}
        return shape | own | {"code_length": None if self.dropped else self.code_length}


def ties(candidate: Candidate, best: Candidate, score: str, credit: float = 0.0) -> bool:
    """Whether a candidate's held-out score, with some `credit`, is as good as the best's, judged edge by edge."""
    gap = best.scores[score] - candidate.scores[score] - credit
    noise = 2 * standard_error(gap)
    return bool(
        gap.mean() <= (max(noise, AUC_MARGIN) if score == "auc" else min(noise, MRR_MARGIN * best.scores[score].mean()))
    )


def is_outrun(smaller: Candidate, larger: Candidate, tried: list[Candidate], price: float) -> bool:
    """Whether a space's code has begun to grow, and it would trail another space even if it gained as much AUC again."""
    if not (smaller.scores and larger.scores) or larger.code_length <= smaller.code_length:
        return False
    hope = larger.priced_auc(price) + max(larger.priced_auc(price) - smaller.priced_auc(price), 0)
    rivals = (rival for rival in tried if rival.scores and rival.model.name != larger.model.name)
    return any(
        rival.priced_auc(price) - hope > AUC_MARGIN + 3 * standard_error(rival.scores["auc"] - larger.scores["auc"])
        for rival in rivals
    )


def ordered(candidates: list[Candidate], criterion: str, price: float = TO_DESCRIBE) -> list[Candidate]:
    """One family, best first. By default those whose random graphs pass for the real one lead. Then come those that tie
    with the best held-out score, by code length, and then the rest, by that score.
    """
    fitted = [candidate for candidate in candidates if not candidate.dropped]

    def score(candidate: Candidate) -> float:
        if not candidate.model.symmetric:
            return candidate.mrr or 0
        return candidate.priced_auc(price if criterion == "default" else 0)

    best = max(fitted, key=score)
    for candidate in fitted:
        if candidate.scores and candidate.model.symmetric:
            candidate.tied = score(best) - score(candidate) <= AUC_MARGIN
        elif candidate.scores:
            candidate.tied = ties(candidate, best, "mrr")

    def key(candidate: Candidate) -> tuple[float, ...]:
        if criterion == "heldout":
            return (-score(candidate),)
        if criterion != "default":
            return (getattr(candidate, "code_length" if criterion == "dnml" else criterion),)
        if candidate.passes:
            return 0, candidate.surprise
        if not candidate.scores:
            return 1 + (abs(candidate.curvature or 0) > SOUND_CURVATURE), candidate.code_length
        return (1, candidate.code_length) if candidate.tied else (2, -score(candidate))

    return sorted(fitted, key=key) + [candidate for candidate in candidates if candidate.dropped]
