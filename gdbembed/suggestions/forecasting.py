"""Teaching the ranker what came next in earlier periods, and calibrating it on the last horizon."""

from dataclasses import dataclass
from typing import NamedTuple

from gdbembed.graph.graph import Graph
from gdbembed.sampling.periods import Period, Timeline
from gdbembed.suggestions import confidence, ranker
from gdbembed.suggestions.evidence import Evidence
from gdbembed.suggestions.guesses import Guesses, guess
from gdbembed.suggestions.ranker import Examples, Ranker
from gdbembed.suggestions.suggester import Suggester, Suggestions
from gdbembed.suggestions.teaching import examples, sampled_sources

WANTED_EDGES = 30_000  # earlier periods are added until they have so many new pairs


class Backtest(NamedTuple):
    suggester: Suggester  # which has learned from the last period too
    tested: Suggestions  # for the last period, from what came before it


@dataclass(frozen=True)
class Forecaster:
    timeline: Timeline
    count: int  # of suggestions for each node
    seed: int
    threads: int | None

    def teach(self, graph: Graph, test: Period) -> Backtest:
        lessons = self._earlier_lessons(graph)
        tested = ranker.fit(lessons, self.seed)
        evidence = self._evidence(test.past)
        guesses, record = self._forecast(evidence, tested, test)
        latest = ranker.fit([examples(evidence, test.new, self.seed), *lessons[:2]], self.seed + 1)
        del evidence, lessons
        if self.timeline.horizon != self.timeline.unit:
            period = self.timeline.last_horizon(graph)
            record = self._forecast(self._evidence(period.past), tested, period)[1]
        suggester = Suggester(Ranker.mean([tested, latest]), confidence.fit([record]), self.timeline.unit)
        return Backtest(suggester, Suggestions.of(guesses, confidence.Confidence(), test.past))

    def _evidence(self, graph: Graph) -> Evidence:
        return Evidence(graph, self.seed, self.threads, self.count, self.timeline.unit)

    def _earlier_lessons(self, graph: Graph) -> list[Examples]:
        """Latest first."""
        lessons, edges = [], 0
        for back in range(1, self.timeline.periods):
            period = self.timeline.period(graph, back)
            if period.new.size and edges < WANTED_EDGES:
                lessons.append(examples(self._evidence(period.past), period.new, self.seed))
                edges += period.new.shape[1]
        return lessons

    def _forecast(self, evidence: Evidence, ranking: Ranker, period: Period) -> tuple[Guesses, confidence.Record]:
        sources, weights = sampled_sources(period.past, period.new[0], period.past.has_edges, self.seed)
        guesses = guess(evidence, ranking, sources)
        return guesses, confidence.record_of_period(guesses, weights, period, self.seed)
