"""A warm start with relations. A relation stays as it was, unless it is new or has grown by much."""

from typing import Any

import numpy as np

from gdbembed.embedding import Embedding
from gdbembed.engines.layout import Layout, State
from gdbembed.graph.change import RelationChange
from gdbembed.graph.graph import Graph
from gdbembed.graph.triples import RELATION, Relations, Triples, all_triples, are_edges, from_triples
from gdbembed.sampling.split import Split
from gdbembed.sampling.triple_split import MOST_HELD_OUT, given_split, one_way
from gdbembed.training.job import Job
from gdbembed.training.state import TrainState
from gdbembed.training.warm import FEWEST_TO_MEASURE, WarmStart

GROWN = 0.3  # the share of a relation's edges that must be new for it to be learned again
EPOCHS_TO_LEARN = 30  # as many as a cold start gives a relation


class RelationWarmStart(WarmStart):
    change: RelationChange

    def __init__(self, job: Job, last: Embedding, change: RelationChange) -> None:
        super().__init__(job, last, change)
        self.relations = Relations(self.graph)
        self.model = last.model.with_relations(len(self.graph.relations))
        added = np.bincount(change.added[RELATION], minlength=self.model.relations)
        self.is_learned = added >= GROWN * self.relations.sizes
        self.epochs = EPOCHS_TO_LEARN if self.is_learned.any() else self.epochs

    def train_only(self, moving: np.ndarray, stage: str, epochs: int) -> TrainState:
        self.is_learned[:] = False
        return super().train_only(moving, stage, epochs)

    def split(self) -> Split | None:
        added = one_way(self.relations, self.change.added, self.job.predicted)
        test = added[:, self.random.permutation(added.shape[1])[: min(added.shape[1] // 2, MOST_HELD_OUT)]]
        split = given_split(self.relations, test) if test.shape[1] >= FEWEST_TO_MEASURE else None
        return split if split and split.test.shape[1] >= FEWEST_TO_MEASURE else None

    def calibration(self) -> dict[str, list[float]]:
        """A new relation takes that of the smallest old one, which is the shared one if any relation has that."""
        before = self.change.relations_before
        before = np.where(before < 0, self.last.relation_scorer.relations.sizes.argmin(), before)
        return {name: np.take(values, before).tolist() for name, values in self.last.calibration.items()}

    def _added_in(self, graph: Graph) -> Triples:
        return self.change.added[:, are_edges(graph, self.change.added)]

    def _training_edges(self, graph: Graph, added: Triples, replay: np.ndarray) -> Graph:
        every = all_triples(graph)
        replayed = every[:, self._are_replayed(replay, every[:RELATION]) | self.is_learned[every[RELATION]]]
        return from_triples(graph.nodes, np.hstack([added, replayed]), graph.relations, graph.directed)

    def _last_values(self) -> dict[str, Any]:
        before, fields = self.change.relations_before, Layout(self.model).fields
        values = super()._last_values()
        return {name: value if name in fields else np.asarray(value)[before] for name, value in values.items()}

    def _init(self, graph: Graph, touched: np.ndarray) -> State:
        state = super()._init(graph, touched)
        state.shared_accumulator[self.is_learned] = 0
        if (is_new := self.change.relations_before < 0).any():
            state.shared[is_new] = self._cold(graph).shared[is_new]
        return state
