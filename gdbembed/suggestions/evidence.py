"""What a graph says about each source's candidates, as features for the ranker."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gdbembed.evaluation.metrics import TOP
from gdbembed.graph.graph import Graph
from gdbembed.graph.linear import Factors, Matrix, truncated_svd
from gdbembed.graph.pairs import are_absent
from gdbembed.graph.path_search import PathSearch
from gdbembed.graph.statistics import cyclicity
from gdbembed.graph.strength import strengths
from gdbembed.runtime.blas import in_blocks, one_blas_thread
from gdbembed.runtime.jit import parallel
from gdbembed.suggestions import by_content, candidates, ease, item_knn
from gdbembed.suggestions.history import HALF_LIVES, NOTHING, History, Outlook
from gdbembed.suggestions.scratch import IN, OUT, REVERSE, Sides, sides_of

BLOCK = 128  # sources at a time, whose features fit in the cache
POPULAR = 30  # candidates by in-degree, which fill the list of a source that walks say little about
RANKED = 64  # candidates that the ranker sees; twice as many find 1% more edges
POPULAR_NEXT, RANKED_NEXT = 100, 96  # the same two for a forecast, where they find 1% more
TOPPED_UP = 24  # see `topped_up`. With 10 the AUC of nodes that have no edge is 0.005 lower
RESOLUTION = 100  # scores are on a log scale down to its inverse
LINK_BACK_MERIT = 6  # where every edge has its reverse; that is about a perfect score in half of the other columns
# Where a lower share of the edges is reciprocal, or on a cycle, masks hide too few to teach how unlikely one more is.
FEW = 0.01
AGAINST_PRIOR = np.log(FEW, dtype=np.float32)  # of a pair whose weights add up to less than zero


class Candidates(NamedTuple):
    """A row for each source, in the order of merit."""

    targets: np.ndarray  # padded with −1
    is_link_back: np.ndarray
    prior: np.ndarray  # log-odds that are added to the ranker's
    merit: np.ndarray
    features: np.ndarray  # (features, sources, candidates)


class Evidence:
    def __init__(
        self, graph: Graph, seed: int, threads: int | None = None, count: int = 10, outlook: Outlook | None = None
    ) -> None:
        """`count` is how many suggestions a source is to get. With an `outlook`, they are of what comes next."""
        self.graph = graph
        self.is_forecast = outlook is not None
        self.history = History.of(graph, outlook)
        self.content = by_content.ContentEvidence(graph) if graph.content else None
        self.threads = threads
        self.count = max(count, TOP, topped_up(graph))  # so many are measured and calibrated, even if fewer are stored
        self.ranked = min(max(RANKED_NEXT if outlook else RANKED, 2 * count), graph.num_nodes)
        self._local = threading.local()

        sides = sides_of(graph)
        matrix = _matrix_of(graph, sides)
        has_two_views = graph.directed and bool(np.any(graph.out_degree * graph.in_degree))
        views = [False, True] if has_two_views else [False]
        fits: list[Callable[[], Any]] = [partial(ease.fit, sides, either_way) for either_way in views]
        fits += [partial(truncated_svd, matrix.either_way if either_way else matrix, seed) for either_way in views]
        with one_blas_thread():
            fitted = parallel(lambda fit: fit(), fits, threads)
        eases = fitted[: len(views)]
        self.factors: list[Factors] = [fitted[len(views)], fitted[-1]]

        mutual = _mutual_degree(graph)
        merit = candidates.MERIT.copy()
        reciprocity = (mutual.sum() + 0.1) / (len(graph.indices) + 1)
        merit[REVERSE] = LINK_BACK_MERIT * np.sqrt(reciprocity)
        on_cycles = max(cyclicity(graph)[0], reciprocity) if reciprocity < FEW else 1
        self.link_back_prior, self.cycle_prior = np.log(
            np.minimum([reciprocity, on_cycles], FEW) / FEW, dtype=np.float32
        )
        self.paths = PathSearch.of(graph) if self.cycle_prior and has_two_views else None
        degrees = np.array([graph.out_degree, graph.in_degree])
        self.of_nodes = np.vstack([np.log1p(degrees), (mutual + 0.5) / (degrees + 1)], dtype=np.float32)
        trend = self.history.trend(end=1) if self.history and outlook else NOTHING
        again = strengths(graph, float(HALF_LIVES[-1]) * outlook.unit) if outlook and outlook.repeats else NOTHING
        self.search = candidates.Search(
            sides=sides,
            neighbours=item_knn.neighbours(sides, threads),
            ease=eases[0],
            ease_around=eases[-1],
            popular=_most_linked_to(
                graph, trend if len(trend) else graph.in_degree, (POPULAR_NEXT if outlook else POPULAR) + self.count
            ),
            trend=trend,
            again=again,
            type_of=graph.nodes.type_ids,
            rates=_rates(graph),
            merit=merit,
        )

    def in_blocks(
        self, work: Callable[[np.ndarray, Candidates], tuple[np.ndarray, ...]], sources: np.ndarray
    ) -> list[np.ndarray]:
        """Run `work` on each block of sources with their candidates, and join the arrays that it returns."""
        return in_blocks(
            lambda block: work(block, self._candidates(block)), sources.astype(np.int64), BLOCK, self.threads
        )

    def activity(self, sources: np.ndarray) -> np.ndarray:
        if self.history and self.is_forecast:
            return self.history.activity(sources)
        return np.empty((len(sources), 0), np.float32)

    def _candidates(self, sources: np.ndarray) -> Candidates:
        if not hasattr(self._local, "scratch"):
            self._local.scratch = candidates.scratch(self.search)
        targets, found = candidates.short_lists(self.search, sources, self.ranked, self._local.scratch)
        of_content = self.content.of_linked(sources) if self.content else []
        if of_content:
            targets = np.hstack([targets, by_content.further(self.graph, sources, targets, of_content)])
            found = np.pad(found, ((0, 0), (0, 0), (0, by_content.FURTHER)))
        src, dst = np.repeat(sources, targets.shape[1]), targets.ravel().clip(min=0)
        products, cosines = np.stack([factors.products(src, dst) for factors in self.factors], axis=1)
        scores = np.vstack([found, products.reshape(2, *targets.shape) * (targets >= 0)])
        types = self.search.type_of
        of_pairs = [
            *cosines,
            np.log(self.search.rates[types[src], types[dst]] + 1e-6),
            *self.of_nodes.take(src, axis=1),
            *self.of_nodes.take(dst, axis=1),
        ]
        features = [
            np.copysign(np.log(1 + RESOLUTION * np.abs(scores)), scores),
            (scores / (scores.max(axis=2, keepdims=True, initial=0) + 1e-6)).clip(min=-1),
            np.reshape(of_pairs, (len(of_pairs), *targets.shape)),
        ]
        features += [by_content.features(of_content, targets).astype(np.float32)] if of_content else []
        is_link_back = found[REVERSE] > 0
        closes_cycle = self.paths.may_reach(dst, src).reshape(targets.shape) if self.paths else np.False_
        prior = np.minimum(is_link_back * self.link_back_prior, closes_cycle * self.cycle_prior)
        if self.history:
            of_history, is_against = self.history.features(src, dst)
            features.append(of_history.reshape(len(of_history), *targets.shape))
            prior = prior + AGAINST_PRIOR * is_against.reshape(targets.shape)
        return Candidates(targets, is_link_back, prior, found[candidates.ROUGH], np.vstack(features))


def topped_up(graph: Graph) -> int:
    """How many edges a model trains on for each node, with suggestions for those that it lacks.

    That is how text reaches a model of points. Where edges have a direction, it would turn every sink into a source.
    """
    return TOPPED_UP if graph.content and not graph.directed else 0


def _matrix_of(graph: Graph, sides: Sides) -> Matrix:
    """Both share one copy of the edges."""
    forward, backward = (
        replace(graph, indptr=sides.indptr[side], indices=sides.indices[side], table=None) for side in (OUT, IN)
    )
    return Matrix((forward,), (backward,))


def _mutual_degree(graph: Graph) -> np.ndarray:
    """How many of each node's edges have their reverse."""
    mutual = np.zeros(graph.num_nodes, np.int64)
    for src, dst in graph.blocks():
        mutual += np.bincount(src[~are_absent(graph, np.stack([dst, src]))], minlength=graph.num_nodes)
    return mutual


def _rates(graph: Graph) -> np.ndarray:
    """See `Search`. Half an edge is added, since a mask may hide the only one between two types."""
    sizes = graph.nodes.sizes
    density = graph.joined * (graph.edges_by_types + 0.5) / np.outer(sizes, sizes).clip(min=1)
    return (density / density.max(axis=1, keepdims=True).clip(min=1e-30)).astype(np.float32)


def _most_linked_to(graph: Graph, popularity: np.ndarray, count: int) -> np.ndarray:
    """A row for each type of source, with the nodes that it may link to first."""
    order = np.where(graph.joined[:, graph.nodes.type_ids], -popularity, 1)
    return np.argsort(order, axis=1, kind="stable")[:, :count].astype(np.int32)
