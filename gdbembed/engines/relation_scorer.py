"""Energies of a model with relations."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from gdbembed.engines.engine import Engine
from gdbembed.engines.scorer import Scorer
from gdbembed.graph.triples import RELATION, Relations, Triples, grouped

KEPT_NODES = 2**23  # in all the graphs of single relations that are kept for the next question


@dataclass(frozen=True)
class RelationScorer:
    engine: Engine
    flipped: bool  # the target is the container
    relations: Relations  # of the graph whose edges count as present, and whose edge sets say which are possible
    offsets: np.ndarray | None = None  # added to the energy in each edge set; see `relation_calibration`

    def of(self, relation: int) -> Scorer:
        relations = self.relations
        offsets = None if self.offsets is None else relations.by_types(self.offsets, relation)
        loops = bool(relations.has_loops[relation])
        return Scorer(self.engine, self.flipped, relations.graph_of(relation), offsets, relation, loops)

    @cached_property
    def along(self) -> Callable[[int], Scorer]:
        """For a label of `Steps`."""

        @lru_cache(maxsize=max(KEPT_NODES // self.relations.graph.num_nodes, 2))
        def scorer(label: int) -> Scorer:
            return self.of(label // 2).reversed() if label % 2 else self.of(label // 2)

        return scorer

    def __call__(self, triples: Triples) -> np.ndarray:
        energies = np.empty(triples.shape[1])
        for relation, places in grouped(triples[RELATION]):
            energies[places] = self.along(2 * relation)(triples[:RELATION, places])
        return energies
