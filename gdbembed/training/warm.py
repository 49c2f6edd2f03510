"""Training a changed graph from its last embedding. Only the nodes that the change touches move; the rest stay."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gdbembed.embedding import Embedding
from gdbembed.engines.layout import Layout, State
from gdbembed.graph.change import Change
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import Pairs, are_absent, edges_where
from gdbembed.models.core.init import InitContext
from gdbembed.sampling.split import MOST_HELD_OUT, GivenSplitter, Split
from gdbembed.training.checkpoints import Checkpoints
from gdbembed.training.job import Job
from gdbembed.training.loop import TrainLoop
from gdbembed.training.state import TrainState

EPOCHS, RATE = 8, 0.5  # a short run at this share of the learning rate, so that old answers mostly stay
REPLAYED = 12  # about how many of a touched node's old edges it trains on beside its new ones, so as not to forget them
FEWEST_TO_MEASURE = 100  # new edges; with fewer, the last figures are carried forward
MOST_HOPS = 20  # a new node that is further from every old one is initialised from scratch
STILL = 1e30  # an Adagrad accumulator that leaves no step


class WarmStart:
    def __init__(self, job: Job, last: Embedding, change: Change) -> None:
        self.job = job
        self.last = last
        self.model = last.model
        self.epochs = EPOCHS
        self.graph = job.seen_by(last.model)
        # A symmetric model sees a directed graph without direction, and so another change.
        self.change = change if self.graph is change.new else Change(last.present, self.graph)
        self.random = np.random.default_rng([last.settings.seed, 11])

    def split(self) -> Split | None:
        """Half of the new edges as a test, since the old model has seen all the others."""
        added = self.change.added
        if not self.graph.directed:
            added = added[:, added[0] < added[1]]
        count = min(added.shape[1] // 2, MOST_HELD_OUT)
        test = added[:, self.random.permutation(added.shape[1])[:count]]
        split = GivenSplitter(validation=test[:, :0], test=test).split(self.graph)
        return split if split and split.test.shape[1] >= FEWEST_TO_MEASURE else None

    def train(self, stage: str, graph: Graph) -> TrainState:
        """`graph` is the new one, whole or less some of its new edges."""
        added = self._added_in(graph)
        touched = np.isin(np.arange(graph.num_nodes), np.hstack([added, self.change.removed])[:2])
        replay = np.where(touched, REPLAYED / (graph.out_degree + graph.in_degree).clip(min=1), 0).astype(np.float32)
        return self._run(stage, graph, touched, self._training_edges(graph, added, replay), self.epochs)

    def train_only(self, moving: np.ndarray, stage: str, epochs: int) -> TrainState:
        """On the new edges alone, with no node moving but those of a mask."""
        edges = self._training_edges(self.graph, self.change.added, np.zeros(self.graph.num_nodes, np.float32))
        return self._run(stage, self.graph, moving, edges, epochs)

    def _run(self, stage: str, graph: Graph, touched: np.ndarray, edges: Graph, epochs: int) -> TrainState:
        hyperparameters = self.last.record.hyperparameters
        hyperparameters = replace(hyperparameters, learning_rate=RATE * hyperparameters.learning_rate)
        checkpoints = Checkpoints(self.job, self.model, self.last.graph.fingerprint)
        loop = TrainLoop(self.job, self.model, hyperparameters, checkpoints, partial(self._init, graph, touched))
        state = loop.run(stage, graph, epochs, training_edges=edges if edges.num_edges else graph)
        checkpoints.clear()

        still = np.flatnonzero(~touched)
        state.engine.state.accumulator[still] = state.engine.from_host(self._last_accumulator()[still])
        return state

    def _added_in(self, graph: Graph) -> Pairs:
        return self.change.added[:, ~are_absent(graph, self.change.added)]

    def _training_edges(self, graph: Graph, added: Pairs, replay: np.ndarray) -> Graph:
        """`replay` is the chance that each node gives its old edges."""
        replayed = edges_where(graph, partial(self._are_replayed, replay))
        src, dst = np.hstack([added, replayed])
        return Graph.from_numbers(graph.nodes, src, dst, graph.directed)

    def _are_replayed(self, replay: np.ndarray, edges: Pairs) -> np.ndarray:
        return self.random.random(edges.shape[1]) < replay[edges].max(axis=0)

    def _last_values(self) -> dict[str, Any]:
        before, fields = self.change.before, Layout(self.model).fields
        return {name: value[before] if name in fields else value for name, value in self.last.values.items()}

    def _cold(self, graph: Graph) -> State:
        graph = graph.bare()
        layout, oriented = Layout(self.model), graph.reversed() if self.last.flipped else graph
        return layout.init(InitContext(oriented, layout.width, seed=self.last.settings.seed))

    def _last_accumulator(self) -> np.ndarray:
        before = self.change.before
        return np.where(before >= 0, self.last.columns["accumulator"].to_numpy()[before], np.float32(0))

    def _init(self, graph: Graph, touched: np.ndarray) -> State:
        state = Layout(self.model).pack(self._last_values(), graph.num_nodes)
        state.accumulator[:] = np.where(touched, self._last_accumulator(), STILL)
        state.shared_accumulator[:] = STILL
        placed = _place_beside_neighbours(state.table, graph, placed=self.change.before >= 0)
        if not placed.all():
            state.table[~placed] = self._cold(graph).table[~placed]
        return state


def _place_beside_neighbours(table: np.ndarray, graph: Graph, placed: np.ndarray) -> np.ndarray:
    """Give each other node the mean of its placed neighbours, in which hubs count less. Return which are placed then."""
    if placed.all():
        return placed
    around = graph.bare().undirected().adjacency(np.float32)
    say = 1 / np.sqrt(np.diff(around.indptr).clip(min=1))
    for _ in range(MOST_HOPS):
        rows = np.flatnonzero(~placed)
        weights = around[rows].multiply((placed * say).astype(np.float32)).tocsr()
        totals = weights.sum(axis=1)
        reached = totals > 0
        table[rows[reached]] = (weights @ table)[reached] / totals[reached, None]
        placed[rows[reached]] = True
    return placed
