"""Each source's best guesses."""

from typing import NamedTuple

import numpy as np

from gdbembed.graph import csr
from gdbembed.graph.pairs import Pairs
from gdbembed.suggestions.evidence import Candidates, Evidence
from gdbembed.suggestions.ranker import Ranker

# An edge back to a node that links to the source is obvious, and can be listed without us. So it takes a place from
# another guess only at three times the odds. In a forecast it is a guess like any other.
LINK_BACK_HANDICAP = np.float32(np.log(3))


class Guesses(NamedTuple):
    sources: np.ndarray  # ascending
    targets: np.ndarray  # a row for each source, best first and padded with −1
    scores: np.ndarray  # the ranker's
    prior: np.ndarray  # the part of each that is the candidate's `prior`
    activity: np.ndarray  # a row for each source, which is empty unless the guesses are of what comes next


def guess(evidence: Evidence, ranker: Ranker, sources: np.ndarray) -> Guesses:
    def best(block: np.ndarray, candidates: Candidates) -> tuple[np.ndarray, ...]:
        scores = ranker.scores(candidates)
        rows = np.arange(len(block))[:, None]
        worth = scores - LINK_BACK_HANDICAP * (candidates.is_link_back & (not evidence.is_forecast))
        kept = np.argsort(-worth, axis=1, kind="stable")[:, : evidence.count]
        kept = kept[rows, np.argsort(-scores[rows, kept], axis=1, kind="stable")]
        return candidates.targets[rows, kept], scores[rows, kept], candidates.prior[rows, kept]

    targets, scores, prior = evidence.in_blocks(best, sources)
    return Guesses(sources, targets, scores, prior, evidence.activity(sources))


def are_among(sources: np.ndarray, targets: np.ndarray, edges: Pairs) -> np.ndarray:
    """Which of the targets, in a row for each source, make one of these edges."""
    pairs, wanted = csr.pack(sources[:, None], targets), np.sort(csr.pack(*edges))
    return np.searchsorted(wanted, pairs, side="right") > np.searchsorted(wanted, pairs)


def places(sources: np.ndarray, targets: np.ndarray, edges: Pairs) -> np.ndarray:
    """Each edge's place in its source's row of targets, from 1; infinite if it is not there."""
    is_it = targets[np.searchsorted(sources, edges[0])] == edges[1][:, None]
    return np.where(is_it.any(axis=1), 1 + is_it.argmax(axis=1), np.inf)
