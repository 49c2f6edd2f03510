"""Teaching the ranker what came next in earlier periods, and calibrating it on the last horizon."""

from dataclasses import dataclass
from typing import NamedTuple

from gdbembed.graph.graph import Graph
from gdbembed.sampling.periods import Period, Timeline
from gdbembed.settings import Settings
from gdbembed.suggestions import confidence, ranker
from gdbembed.suggestions.evidence import Evidence
from gdbembed.suggestions.guesses import Guesses, guess
from gdbembed.suggestions.history import Outlook
from gdbembed.suggestions.ranker import Examples, Ranker
from gdbembed.suggestions.suggester import Suggester, Suggestions
from gdbembed.suggestions.teaching import examples, sampled_sources

WANTED_EDGES = 60_000  # earlier periods are added until they have so many answers
MOST_HORIZONS = 4  # that confidences are fitted on, since one burst can fill a short horizon


class Backtest(NamedTuple):
    suggester: Suggester  # which has learned from the last period too
    tested: Suggestions  # for the last period, from what came before it


@dataclass(frozen=True)
class Forecaster:
    timeline: Timeline
    settings: Settings
    threads: int | None

    @property
    def outlook(self) -> Outlook:
        return Outlook(self.timeline.unit, self.settings.repeats)

    def teach(self, graph: Graph, test: Period) -> Backtest:
        lessons = self._earlier_lessons(graph)
        tested = ranker.fit(lessons, self.settings.seed)
        evidence = self._evidence(test.past)
        guesses, record = self._forecast(evidence, tested, test)
        latest = ranker.fit(
            [examples(evidence, test.answers(self.settings.repeats), self.settings.seed), *lessons[:2]],
            self.settings.seed + 1,
        )
        del evidence, lessons
        records = [record]
        if self.timeline.horizon != self.timeline.unit:
            periods = self.timeline.horizons(graph, MOST_HORIZONS)
            records = [self._forecast(self._evidence(period.past), tested, period)[1] for period in periods]
        suggester = Suggester(Ranker.mean([tested, latest]), confidence.fit(records, of_period=True), self.outlook)
        return Backtest(suggester, Suggestions.of(guesses, confidence.Confidence(), test.past))

    def _evidence(self, graph: Graph) -> Evidence:
        return Evidence(graph, self.settings.seed, self.threads, self.settings.suggestions, self.outlook)

    def _earlier_lessons(self, graph: Graph) -> list[Examples]:
        """Latest first."""
        lessons, edges = [], 0
        for back in range(1, self.timeline.periods):
            period = self.timeline.period(graph, back)
            if (answers := period.answers(self.settings.repeats)).size:
                lessons.append(examples(self._evidence(period.past), answers, self.settings.seed))
                edges += answers.shape[1]
            if edges >= WANTED_EDGES:
                break
        return lessons

    def _forecast(self, evidence: Evidence, ranking: Ranker, period: Period) -> tuple[Guesses, confidence.Record]:
        answers = period.answers(self.settings.repeats)
        sources, weights = sampled_sources(period.past, answers[0], period.past.has_edges, self.settings.seed)
        guesses = guess(evidence, ranking, sources)
        return guesses, confidence.record_of_period(guesses, weights, period.past, answers, self.settings.seed)
