"""Teaching the ranker to find edges that are hidden from it, and calibrating it on others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import Pairs, no_pairs
from gdbembed.sampling.split import MOST_HELD_OUT, KFoldSplitter, Split, hidden_with, spare_sample
from gdbembed.suggestions import confidence, ranker
from gdbembed.suggestions.evidence import Candidates, Evidence
from gdbembed.suggestions.guesses import Guesses, are_among, guess
from gdbembed.suggestions.ranker import Examples, Ranker
from gdbembed.suggestions.suggester import Suggester, Suggestions

MASK = 0.1  # the share of the edges that a further mask hides
MOST_MASKS, WANTED_EDGES = 3, 3000  # further masks are drawn until they have hidden so many; more gain under 1%
LESSON_SOURCES = 6000  # of each mask
MOST_SOURCES = 100_000  # that a fold suggests for. On a larger graph they are a sample
SAMPLED_SOURCES = 20_000  # beside those with a hidden edge
# A graph without a tenth of its edges gives other scores than the whole. So confidences are fitted on light masks too:
# a few folds of so many. A smaller graph needs more of them and can afford more: as many as have LIGHT_WORK edges.
LIGHT_FOLDS, MOST_LIGHT_MASKS, LIGHT_WORK = 40, 8, 150_000
HEAVY_EDGES = 500  # beside those, the fold's hidden edges count as at most so many


class Taught(NamedTuple):
    ranker: Ranker
    records: list[confidence.Record]  # of the folds
    folds: list[Suggestions]  # for each fold's training graph, with nothing learned from its test edges
    hidden: int  # edges, in all folds


@dataclass(frozen=True)
class Teacher:
    count: int  # of suggestions for each node
    seed: int
    threads: int | None

    def teach(self, folds: Sequence[Split]) -> Taught:
        """A single fold teaches by its validation edges and further masks. Several teach each other, half by half."""
        if not folds:
            return Taught(Ranker(), [], [], 0)
        evidences = [self._evidence(fold.training) for fold in folds]
        if len(folds) == 1:
            first = examples(evidences[0], hidden_with(folds[0].graph, folds[0].validation), self.seed)
            rankers = [ranker.fit([first, *self._further_lessons(folds[0])], self.seed)]
        else:
            lessons = [
                examples(found, hidden_with(fold.graph, fold.held_out), self.seed)
                for found, fold in zip(evidences, folds)
            ]
            rankers = [ranker.fit(lessons[1 - half :: 2], self.seed) for half in range(2)]

        guesses = []
        records = []
        for at, fold in enumerate(folds):
            sources, weights = self._sources(fold)
            guesses.append(guess(evidences[at], rankers[at % 2], sources))
            records.append(confidence.record(guesses[at], weights, fold, fold.held_out, self.seed))
        if len(folds) == 1:
            without_test = confidence.record(guesses[0], weights, folds[0], folds[0].validation, self.seed)
            confidences = [confidence.fit([without_test])]
        else:
            confidences = [confidence.fit(records[1 - half :: 2]) for half in range(2)]
        suggestions = [Suggestions.of(guesses[at], confidences[at % 2], fold.training) for at, fold in enumerate(folds)]
        return Taught(Ranker.mean(rankers), records, suggestions, sum(fold.held_out.shape[1] for fold in folds))

    def finish(self, taught: Taught, graph: Graph) -> tuple[Suggester, Suggestions]:
        """Suggest for every node of the whole graph, and fit the confidences."""
        guesses = guess(self._evidence(graph), taught.ranker, np.arange(graph.num_nodes))
        records = taught.records
        if len(records) == 1 and graph.num_edges < LIGHT_FOLDS * MOST_HELD_OUT:  # or the fold is light itself
            weight = min(HEAVY_EDGES / taught.hidden, 1)
            heavy = records[0].weighted(weight)
            records = [heavy, *self._light_records(taught.ranker, graph, guesses)]
        suggester = Suggester(taught.ranker, confidence.fit(records))
        return suggester, Suggestions.of(guesses, suggester.confidence, graph)

    def _light_records(self, ranking: Ranker, graph: Graph, whole: Guesses) -> Iterator[confidence.Record]:
        """Only the sources that lose an edge are asked again. The others' guesses would hardly change."""
        count = int(np.clip(round(LIGHT_WORK / graph.num_edges), 2, MOST_LIGHT_MASKS))
        for split in islice(KFoldSplitter(LIGHT_FOLDS, self.seed).splits(graph), count):
            sources, weights = self._sources(split)
            guesses = Guesses(*(part[sources] for part in whole))
            again = guess(self._evidence(split.training), ranking, np.unique(hidden_with(graph, split.test)[0]))
            rows = np.searchsorted(sources, again.sources)
            guesses.targets[rows], guesses.scores[rows] = again.targets, again.scores
            yield confidence.record(guesses, weights, split, split.test, self.seed)

    def _evidence(self, graph: Graph) -> Evidence:
        return Evidence(graph, self.seed, self.threads, self.count)

    def _further_lessons(self, fold: Split) -> Iterator[Examples]:
        random = np.random.default_rng([self.seed, 16])
        graph = Split.of(fold.graph, no_pairs(), fold.test).training
        hidden = 0
        for _ in range(MOST_MASKS - 1):
            if hidden >= WANTED_EDGES:
                return
            mask = spare_sample(graph, min(int(MASK * graph.num_edges), MOST_HELD_OUT), random)
            hidden += mask.shape[1]
            masked = Split.of(graph, mask, no_pairs()).training
            yield examples(self._evidence(masked), hidden_with(graph, mask), self.seed)

    def _sources(self, fold: Split) -> tuple[np.ndarray, np.ndarray]:
        losers = hidden_with(fold.graph, fold.held_out)[0]
        return sampled_sources(fold.graph, losers, fold.graph.out_degree > 0, self.seed)


def examples(evidence: Evidence, hidden: Pairs, seed: int) -> Examples:
    """Only sources with a hidden edge give examples, so that losing one is not itself a feature."""

    def of_block(block: np.ndarray, candidates: Candidates) -> tuple[np.ndarray, ...]:
        is_edge = are_among(block, candidates.targets, hidden)
        used = is_edge.any(axis=1, keepdims=True) & (candidates.targets >= 0)
        return candidates.features[:, used].T.astype(np.float16, order="C"), is_edge[used]

    sources = np.random.default_rng([seed, 8]).permutation(np.unique(hidden[0]))[:LESSON_SOURCES]
    return Examples(*evidence.in_blocks(of_block, sources))


def sampled_sources(
    graph: Graph, wanted: np.ndarray, is_source: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Those to suggest for, which are the wanted ones and some others; and how many sources each stands for."""
    weights = np.zeros(graph.num_nodes)
    weights[wanted] = 1
    others = np.flatnonzero(is_source & (weights == 0))
    sample = others
    if not covers_all_sources(graph):
        sample = np.random.default_rng([seed, 17]).permutation(others)[:SAMPLED_SOURCES]
    weights[sample] = len(others) / max(len(sample), 1)
    return np.flatnonzero(weights), weights[weights > 0]


def covers_all_sources(graph: Graph) -> bool:
    """Whether a fold of this graph has suggestions for every node with an outgoing edge."""
    return bool(np.count_nonzero(graph.out_degree) <= MOST_SOURCES)
