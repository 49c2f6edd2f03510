"""When `refresh` rejects a new version, and how many versions are kept. It is stored, and outlives each version."""

from dataclasses import dataclass, replace
from typing import Any

from gdbembed.runtime.errors import InputError

MOST_VERSIONS = 10
RANGES = {
    "min_size": (0, 1),
    "max_auc_drop": (0, 1),
    "max_noise": (0, 1),
    "min_hits": (0, 1),
    "keep_versions": (1, MOST_VERSIONS),
}


@dataclass(frozen=True)
class Policy:
    min_size: float = 0.7  # of the edges and the nodes; with less, a graph looks like a half-finished load
    max_auc_drop: float = 0.02  # beyond three standard errors
    max_noise: float = 0.08  # new edges that look random, as a share of the graph; see `workflows.gate`
    min_hits: float = 0.33  # with times, of the track record's Hits@10. Real periods differ by up to a factor of two
    keep_versions: int = 3  # the current one included

    def __post_init__(self) -> None:
        for name, (low, high) in RANGES.items():
            if not low <= getattr(self, name) <= high:
                raise InputError(f"{name} must be from {low} to {high}, not {getattr(self, name)}.")

    def with_changes(self, **changes: Any) -> "Policy":
        """None counts as not given."""
        return replace(self, **{name: value for name, value in changes.items() if value is not None})


@dataclass(frozen=True)
class Reference:
    """What the gate compares with beside the last version, so that harm cannot add up in small steps.

    `train` and `refresh --force` begin it anew.
    """

    edges: int  # the most that a version has had since
    nodes: int
    auc: float | None  # of the last cold start that was no worse than the one before it
    auc_error: float = 0.0
    auc_lost: float = 0.0  # by the warm starts since the last cold one
    noise: float = 0.0  # as `max_noise` counts it
    noise_error: float = 0.0
    hits: float | None = None  # with times, the track record: Hits@10 on the edges that came next
    scored: int = 0  # how many edges stand behind that


@dataclass(frozen=True)
class Rejection:
    """Runs in a row that were rejected for the same reason."""

    at: str  # the last of them, in ISO 8601
    reason: str
    version: int  # that stayed
    runs: int = 1
