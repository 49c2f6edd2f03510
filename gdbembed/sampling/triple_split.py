"""Dividing a relational graph's edges into training, validation and test. A `Split` then holds `Triples`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.graph.statistics import TWO_WAY
from gdbembed.graph.triples import RELATION, SOURCE, TARGET, Relations, Triples, turned, without_triples
from gdbembed.sampling.split import FEWEST_HELD_OUT, SMALL, Split, Splitter, folds_wanted

MOST_HELD_OUT = 12_000  # each is ranked twice among all nodes, and the model that is measured goes without them


@dataclass(frozen=True)
class TripleSplitter(Splitter):
    """Holds out a share of the edges of some relations. Each end keeps an edge, and so does each relation."""

    share: float
    seed: int
    predicted: Sequence[int]

    def splits(self, graph: Graph) -> Iterator[Split]:
        """No two hold out the same edge. The first gives half of its edges to validation, if they are enough."""
        relations = Relations(graph)
        triples = self._eligible(relations)
        size = min(round(self.share * triples.shape[1]), MOST_HELD_OUT)
        order = np.random.default_rng([self.seed, 1]).permutation(triples.shape[1])
        for first in range(0, len(order), size) if size else ():
            held = triples[:, order[first : first + size]].astype(np.int64)
            if split := given_split(relations, held):
                held = split.test
                validation = held.shape[1] // 2 if first == 0 and held.shape[1] >= 2 * FEWEST_HELD_OUT else 0
                yield replace(split, validation=held[:, :validation], test=held[:, validation:])

    def folds(self, graph: Graph, first: Split | None) -> list[Split]:
        """A small graph is cross-validated."""
        found = super().folds(graph, first)
        edges = self._eligible(Relations(graph)).shape[1]
        if first and edges <= SMALL:
            found += islice(self.splits(graph), 1, folds_wanted(self.share * edges))
        return found if sum(fold.held_out.shape[1] for fold in found) >= FEWEST_HELD_OUT else []

    def _eligible(self, relations: Relations) -> Triples:
        return one_way(relations, relations.triples, self.predicted)


def one_way(relations: Relations, triples: Triples, predicted: Sequence[int]) -> Triples:
    """Those of the predicted relations. Of one that is stored both ways, one direction."""
    is_second = (relations.reciprocity >= TWO_WAY)[triples[RELATION]] & (triples[SOURCE] > triples[TARGET])
    return triples[:, np.isin(triples[RELATION], predicted) & ~is_second]


def given_split(relations: Relations, test: Triples) -> Split | None:
    """Tests on these edges, but for any without which a node or a relation would have none."""
    test = test[:, _are_spare(relations, test)]
    if not test.size:
        return None
    return Split(relations.graph, without_triples(relations.graph, hidden_with(relations, test)), test[:, :0], test)


def hidden_with(relations: Relations, triples: Triples) -> Triples:
    """These edges and, where their relation is stored both ways, their reverses, which would give them away."""
    has_twin = (relations.reciprocity >= TWO_WAY)[triples[RELATION]] & (triples[SOURCE] != triples[TARGET])
    return np.hstack([triples, turned(triples[:, has_twin])])


def _are_spare(relations: Relations, triples: Triples) -> np.ndarray:
    hidden = hidden_with(relations, triples)
    of_nodes, of_relations = (
        np.bincount(relations.triples[rows].ravel(), minlength=size) - np.bincount(hidden[rows].ravel(), minlength=size)
        for rows, size in ((slice(RELATION), relations.graph.num_nodes), (RELATION, len(relations.sizes)))
    )
    return (of_nodes[triples[:RELATION]] > 0).all(axis=0) & (of_relations[triples[RELATION]] > 0)
