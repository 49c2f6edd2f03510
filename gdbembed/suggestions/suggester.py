"""From a model and its graph to ranked guesses."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import expit
from threadpoolctl import threadpool_limits

from gdbembed.engines.scorer import Scorer
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import Pairs, are_negatives
from gdbembed.runtime.jit import parallel
from gdbembed.runtime.lists import pack
from gdbembed.sampling.split import Split
from gdbembed.suggestions import ranker, walks
from gdbembed.suggestions.ranker import Ranker

BLOCK = 256  # sources at a time
WALKED, POPULAR, BESIDE = 120, 40, 24  # candidates from walks, by in-degree, and from the model's neighbourhood
RANKED = 48  # of those, how many the network sees: the best by walks and by energy
# The ranker trains on at most this many sources with a held-out edge, and this many without, which bounds its time.
TRAINING_SOURCES, OTHER_SOURCES = 6000, 2000
FEWEST_POSITIVES = 30  # sources whose held-out edge is a candidate; with fewer, the model's own order is safer
PLANES = 24  # random ones, which cut even ten million nodes into cells of about one

Rule = Ranker | Callable[[np.ndarray], np.ndarray]  # gives confidences: a ranker, or a function of energy


class Suggester:
    def __init__(self, scorer: Scorer, seed: int, threads: int | None = None, count: int = 10) -> None:
        """`scorer` has the graph whose edges are known, and must run on one thread."""
        self.scorer = scorer
        self.graph = scorer.graph
        self.seed = seed
        self.threads = threads
        self.ranked = max(RANKED, 2 * count)
        self.sides = walks.sides_of(self.graph)
        self.degrees = np.log1p(np.stack([self.graph.out_degree, self.graph.in_degree], axis=1), dtype=np.float32)
        self.popular = _most_linked_to(self.graph, POPULAR + count)
        self.order = _locality_order(scorer.engine.state.table, seed)
        self.place = np.argsort(self.order)
        self._local = threading.local()

    def _candidates(self, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `walks.candidates` gives them, with the popular nodes and those beside each source in the model."""
        if not hasattr(self._local, "scratch"):
            self._local.scratch = walks.scratch(self.graph.num_nodes)
        beside = self.order[(self.place[sources, None] + np.arange(BESIDE) - BESIDE // 2) % len(self.order)]
        extras = np.hstack([self.popular[self.graph.nodes.type_ids[sources]], beside])
        return walks.candidates(self.sides, sources, extras, max(WALKED, self.ranked), self._local.scratch)

    def _features(self, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each source's best candidates, padded with −1, their energies, and their features."""
        found, columns, merit = self._candidates(sources)
        energy = self._energies(sources, found, reverse=False)
        rank_by_walks = _ranks_in_rows(np.where(found < 0, 1, -merit))
        rank_by_energy = _ranks_in_rows(energy)
        keep = _lowest(np.minimum(rank_by_walks, 1.5 * rank_by_energy), self.ranked)  # walks get three places in five
        found, columns, energy = found[keep], columns[keep], energy[keep]

        forward = _log_energy(energy)
        scalars = [
            forward,
            _log_energy(self._energies(sources, found, reverse=True)),
            forward - forward.min(axis=1, keepdims=True),
            np.log1p(rank_by_energy[keep], dtype=np.float32),
            merit[keep],
        ]
        paths = columns[..., : walks.REVERSE]
        features = [
            np.log(columns + 0.005),
            paths / (paths.max(axis=1, keepdims=True) + 1e-9),
            np.stack(scalars, axis=-1),
            self.degrees[found],
            np.broadcast_to(self.degrees[sources, None], (*found.shape, 2)),
        ]
        return found, energy, np.concatenate(features, axis=-1)

    def _energies(self, sources: np.ndarray, found: np.ndarray, reverse: bool) -> np.ndarray:
        energy = np.full(found.shape, np.inf)
        present = found >= 0
        pairs = np.stack([np.repeat(sources, present.sum(axis=1)), found[present]])
        energy[present] = self.scorer(pairs[::-1] if reverse else pairs)
        return energy

    def _in_blocks(self, work: Callable[[np.ndarray], tuple[np.ndarray, ...]], sources: np.ndarray) -> list[np.ndarray]:
        with threadpool_limits(1, "blas"):
            blocks = parallel(work, np.split(sources.astype(np.int64), range(BLOCK, len(sources), BLOCK)), self.threads)
        return [np.concatenate(parts) for parts in zip(*blocks)]

    def fit_ranker(self, split: Split) -> Ranker | None:
        """On the validation edges. None if too few of them are among the candidates."""
        random = np.random.default_rng([self.seed, 8])
        held = split.validation if split.graph.directed else np.hstack([split.validation, split.validation[::-1]])
        groups = np.unique(held[0]), np.setdiff1d(np.arange(self.graph.num_nodes), held[0])
        samples = [random.permutation(group)[:most] for group, most in zip(groups, (TRAINING_SOURCES, OTHER_SOURCES))]
        weights = [np.full(len(sample), len(group) / max(len(sample), 1)) for sample, group in zip(samples, groups)]
        sources = np.concatenate(samples)
        found, _, features = self._in_blocks(self._features, sources)
        is_edge = np.isin(sources[:, None] * 2**31 + found, held[0] * 2**31 + held[1]) & (found >= 0)
        if is_edge.any(axis=1).sum() < FEWEST_POSITIVES:
            return None
        examples = ranker.Examples(features, found >= 0, is_edge, np.concatenate(weights))
        with threadpool_limits(1, "blas"):
            return ranker.fit(examples, split.validation.shape[1] / self.graph.num_edges, self.seed)

    def best(self, sources: np.ndarray, count: int, rule: Rule) -> list[np.ndarray]:
        """Each source's best targets, padded with −1, and their confidences."""

        def rank(block: np.ndarray) -> tuple[np.ndarray, ...]:
            found, energy, features = self._features(block)
            if isinstance(rule, Ranker):
                log_odds = rule.log_odds(features, found >= 0)
                keep = _lowest(-log_odds, count, kind="stable")
                return found[keep], expit(log_odds[keep])
            keep = _lowest(energy, count, kind="stable")
            return found[keep], rule(energy[keep].clip(max=1e30)).astype(np.float32)

        return self._in_blocks(rank, sources)

    def columns(self, count: int, rule: Rule) -> dict[str, pa.Array]:
        found, confidence = self.best(np.arange(self.graph.num_nodes), count, rule)
        starts = np.append(0, np.cumsum((found >= 0).sum(axis=1)))
        return {"suggested": pack(starts, found[found >= 0]), "confidence": pack(starts, confidence[found >= 0])}

    def ranks(self, whole: Graph, edges: Pairs, rule: Rule) -> np.ndarray:
        """Each edge's rank among its source's guesses that are no edge of the `whole` graph; infinite if it is not one."""
        found = self.best(edges[0], self.ranked, rule)[0].astype(np.int64)
        is_wrong = are_negatives(whole.indptr, whole.indices, np.repeat(edges[0], found.shape[1]), found.ravel())
        wrong_so_far = np.cumsum(is_wrong.reshape(found.shape), axis=1)
        return np.where(found == edges[1][:, None], 1 + wrong_so_far, np.inf).min(axis=1)


def _most_linked_to(graph: Graph, count: int) -> np.ndarray:
    """A row for each type of source, with the nodes that it may link to first."""
    order = np.where(graph.joined[:, graph.nodes.type_ids], -graph.in_degree, 1)
    return np.argsort(order, axis=1, kind="stable")[:, :count].astype(np.int32)


def _locality_order(table: np.ndarray, seed: int) -> np.ndarray:
    """Sorted by the sides of random planes that they lie on, nodes are beside others that are near in the model."""
    heights = table @ np.random.default_rng([seed, 7]).standard_normal((table.shape[1], PLANES), np.float32)
    middle = np.median(heights[:: 1 + len(table) // 5000], axis=0)
    return np.lexsort(np.packbits(heights > middle, axis=1).T[::-1]).astype(np.int32)


def _ranks_in_rows(values: np.ndarray) -> np.ndarray:
    return np.argsort(np.argsort(values, axis=1), axis=1)


def _lowest(values: np.ndarray, count: int, kind: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """An index of each row's lowest values, in order."""
    return np.arange(len(values))[:, None], np.argsort(values, axis=1, kind=kind)[:, :count]


def _log_energy(energy: np.ndarray) -> np.ndarray:
    """Bounded at both ends, so that neither a perfect fit nor padding is an outlier to the network."""
    return np.log(energy.clip(0, 1e3) + 0.02, dtype=np.float32)
