"""What training and scoring ask of a device."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gdbembed.engines.layout import Layout, State
from gdbembed.graph.graph import Graph
from gdbembed.sampling.negatives import Negatives


@dataclass(frozen=True)
class Epoch:
    """The settings of one pass over the edges."""

    number: int
    rules: np.ndarray  # see Layout.rules
    shared_rules: np.ndarray
    negatives: Negatives
    by_lists: bool = False  # by the loss of `cpu_lists`


def with_slack(energy: Any) -> Any:
    """An energy, raised by more than float32 can have rounded it."""
    return energy + 0.02 * abs(energy) + 1e-5


class Engine:
    """A model's state on a device. Here u is always the container, whichever way the user's edges run."""

    def __init__(self, layout: Layout, state: State, threads: int | None = None) -> None:
        self.layout = layout
        self.state = state
        self.threads = threads

    def attach(self, graph: Graph, seed: int, discounts: np.ndarray, known: Graph | None = None) -> None:
        """Choose the edges that `run` trains on; negatives avoid those of `known`, by default the same.

        `discounts` are as `hub_discounts` gives them.
        """
        raise NotImplementedError

    def run(self, epoch: Epoch) -> float:
        """Train for one epoch, and return the mean loss of an edge."""
        raise NotImplementedError

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Run `function(layout, state, *arguments)` wherever a share of the state is."""
        return [function(self.layout, self.state, *arguments)]

    def shared_row(self, relation: int) -> Any:
        return self.state.shared.reshape(-1, self.layout.shared)[relation]

    def energy(self, u: np.ndarray, v: np.ndarray, relation: int = 0) -> np.ndarray:
        """The energy of each pair, in float64."""
        raise NotImplementedError

    def sweep(self, anchors: np.ndarray, end: str, relation: int = 0) -> Any:
        """Each anchor, as end "u" or "v", against every node: a float32 matrix on the device."""
        raise NotImplementedError

    def sweep_up_to(self, anchors: np.ndarray, limits: np.ndarray, end: str, relation: int) -> Any:
        """The same, but an energy above its anchor's limit may be any value that is above it too."""
        return self.sweep(anchors, end, relation)

    def sweep_among(self, anchors: np.ndarray, others: np.ndarray, end: str, relation: int) -> np.ndarray:
        """The same against some nodes only. The CPU's engine has it."""
        raise NotImplementedError

    def near_lowest(self, row: Any, k: int) -> np.ndarray:
        """Where a swept row has its k lowest values, or others that rounding could have put behind them."""
        found = np.flatnonzero(~np.isnan(row))
        return found if len(found) <= k else np.flatnonzero(row <= with_slack(np.partition(row[found], k - 1)[k - 1]))

    def to_host(self, array: Any) -> np.ndarray:
        return np.asarray(array)

    def from_host(self, array: np.ndarray) -> Any:
        return array

    def host_state(self) -> State:
        return State(*map(self.to_host, vars(self.state).values()))
