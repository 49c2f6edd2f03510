"""Quality on the held-out edges of a relational graph. Each edge is asked about twice: for its target, and for its source."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gdbembed.engines.relation_scorer import RelationScorer
from gdbembed.engines.scorer import Scorer
from gdbembed.evaluation.evaluator import FEWEST_NON_EDGES, Scores, model_ranks, spaced, summary
from gdbembed.evaluation.metrics import TOP
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import are_absent
from gdbembed.graph.steps import both_ways
from gdbembed.graph.triples import RELATION, SOURCE, TARGET, Relations, Triples, are_edges, grouped
from gdbembed.sampling.split import Split
from gdbembed.sampling.triple_split import hidden_with

TESTED_PAIRS = 200_000_000  # about how many energies ranking may take
VALIDATED_PAIRS = 10_000_000  # the same after each epoch
FEWEST_RANKED = 100  # edges


def within_budget(edges: Triples, pairs: int, nodes: int) -> Triples:
    """As many of the edges as can be ranked both ways for so many energies, evenly over the relations."""
    in_order = edges[:, np.argsort(edges[RELATION], kind="stable")]
    return spaced(in_order, max(pairs // (2 * nodes), FEWEST_RANKED))


def ranks_both_ways(scorer: RelationScorer, edges: Triples, known: Relations) -> np.ndarray:
    """In the order of `both_ways`, among the nodes that make no `known` edge."""
    (nodes, labels), answers = both_ways(edges)
    ranks = np.empty(len(nodes))
    for label, places in grouped(labels):
        graph = known.graph_of(label // 2)
        pairs = np.stack([nodes[places], answers[places]])
        ranks[places] = model_ranks(scorer.along(label), pairs, graph.reversed() if label % 2 else graph)
    return ranks


def corrupted(graph: Graph, edges: Triples, random: np.random.Generator) -> tuple[Triples, np.ndarray]:
    """Each edge with one end replaced by a random node of its type, and which of them are then non-edges."""
    found, nodes = edges.copy(), graph.nodes
    which = random.integers(2, size=found.shape[1]), np.arange(found.shape[1])
    types = nodes.type_ids[found[which]]
    found[which] = random.integers(nodes.starts[types], nodes.starts[types + 1])
    return found, ~are_edges(graph, found) & (found[SOURCE] != found[TARGET])


class RelationValidator:
    """As `Validator`. Its error is the mean log rank, since relations need not share a scale of energies."""

    def __init__(self, split: Split) -> None:
        self.graph = split.graph
        self.relations = Relations(split.graph)
        self.edges = within_budget(split.validation, VALIDATED_PAIRS, split.graph.num_nodes)

    def __call__(self, scorer: Scorer) -> dict[str, float]:
        ranks = ranks_both_ways(
            RelationScorer(scorer.engine, scorer.flipped, self.relations), self.edges, self.relations
        )
        return {"mrr": float(np.mean(1 / ranks)), "error": float(np.log(ranks).mean())}


class RelationEvaluator:
    """A split's test edges, and the questions that they answer. Every `Scores` has an entry for each question."""

    def __init__(self, split: Split, seed: int) -> None:
        self.whole, self.training = Relations(split.graph), Relations(split.training)
        self.hidden = hidden_with(self.whole, split.held_out)  # all that training lacks
        self.edges = within_budget(split.test, TESTED_PAIRS, split.graph.num_nodes)
        self.queries, self.answers = both_ways(self.edges)
        # An inverse relation gives an edge away as surely as its own reverse does.
        self.is_link_back = np.tile(
            ~are_absent(split.training, self.edges[[TARGET, SOURCE]]) & (not split.is_period), 2
        )
        self.negatives, self.is_from_link_back = self._corrupted(np.random.default_rng([seed, 3]))

    def _corrupted(self, random: np.random.Generator) -> tuple[Triples, np.ndarray]:
        """Non-edges, and whether the test edge that each was made from is a link back."""
        found, counts = corrupted(
            self.whole.graph, np.tile(self.edges, 2 + FEWEST_NON_EDGES // self.edges.shape[1]), random
        )
        return found[:, counts], np.resize(self.is_link_back, len(counts))[counts]

    def of_model(self, scorer: RelationScorer) -> Scores:
        ranks = ranks_both_ways(scorer, self.edges, self.training)
        return Scores(self.is_link_back, ranks, np.tile(scorer(self.edges), 2), scorer(self.negatives))

    def of_lists(self, lists: np.ndarray) -> Scores:
        """From a row of nodes for each question, best first."""
        is_it = lists[:, :TOP] == self.answers[:, None]
        ranks = np.where(is_it.any(axis=1), 1 + is_it.argmax(axis=1), np.inf)
        return Scores(self.is_link_back, ranks, np.empty(0), np.empty(0))

    def chance(self) -> float:
        """That a guess at random puts an answer in the top 10."""
        nodes = self.whole.graph.nodes
        return float(np.minimum(TOP / nodes.sizes[nodes.type_ids[self.answers]], 1).mean())


def by_relation(evaluators: Sequence[RelationEvaluator], folds: Sequence[Scores]) -> dict[str, Any]:
    """The `summary` of all, and under `relations` that of each which has a test edge."""
    pooled = Scores(*(np.concatenate(parts) for parts in zip(*folds)))
    of_questions = np.concatenate([evaluator.queries[1] // 2 for evaluator in evaluators])
    of_negatives = np.concatenate([evaluator.negatives[RELATION] for evaluator in evaluators])
    is_from_link_back = np.concatenate([evaluator.is_from_link_back for evaluator in evaluators])
    names = evaluators[0].whole.graph.relations

    def figures(places: np.ndarray, is_own: np.ndarray) -> dict[str, Any]:
        """The non-edges are made from the headline's edges, so that both have the same mix of relations."""
        is_link_back = pooled.is_link_back[places]
        counts = is_own & (is_link_back.all() | ~is_from_link_back)
        negative = pooled.negative[counts] if len(pooled.negative) else pooled.negative  # lists score none
        positive = pooled.positive[places] if len(negative) else negative
        return summary([Scores(is_link_back, pooled.ranks[places], positive, negative)], questions=2)

    each = {names[relation]: figures(places, of_negatives == relation) for relation, places in grouped(of_questions)}
    return figures(np.arange(len(of_questions)), of_negatives >= 0) | {"relations": each}
