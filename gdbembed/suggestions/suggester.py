"""From a model and its graph to ranked guesses."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import expit
from threadpoolctl import threadpool_limits

from gdbembed.engines.scorer import Scorer
from gdbembed.graph.pairs import Pairs, are_negatives
from gdbembed.runtime.jit import parallel
from gdbembed.runtime.lists import pack
from gdbembed.sampling.split import Split
from gdbembed.suggestions import ranker, walks
from gdbembed.suggestions.ranker import Ranker

BLOCK = 256  # sources at a time
WALKED, POPULAR, BESIDE = 120, 40, 24  # candidates from walks, by in-degree, and from the model's neighbourhood
RANKED = 48  # of those, how many the network sees: the best by walks and by energy
TEACHING_SOURCES, OTHER_SOURCES, FEWEST_LESSONS = 6000, 2000, 30


class Suggester:
    def __init__(self, scorer: Scorer, seed: int, threads: int | None = None, count: int = 10) -> None:
        """`scorer` has the graph whose edges are known, and must run on one thread."""
        self.scorer, self.graph, self.seed, self.threads = scorer, scorer.graph, seed, threads
        graph, back, self._local = self.graph, self.graph.reversed(), threading.local()
        self.ranked = max(RANKED, 2 * count)
        self.sides = walks.Sides(
            np.stack([graph.indptr, back.indptr]),
            np.stack([graph.indices, back.indices]),
            graph.nodes.type_ids,
            graph.joined,
        )
        self.degrees = np.log1p(np.stack([graph.out_degree, graph.in_degree], axis=1), dtype=np.float32)
        # For each type of source, the most linked-to nodes among those that it may link to.
        reachable = (
            np.where(graph.joined[:, graph.nodes.type_ids], -graph.in_degree, 1)
            if len(graph.joined) > 1
            else -graph.in_degree[None]
        )
        self.popular = np.argsort(reachable, axis=1, kind="stable")[:, : POPULAR + count].astype(np.int32)
        # Sorted by the sides of random planes that they lie on, nodes are beside others that are near in the model.
        table = scorer.engine.state.table
        heights = table @ np.random.default_rng([seed, 7]).standard_normal((table.shape[1], 24), np.float32)
        self.order = np.lexsort(
            np.packbits(heights > np.median(heights[:: 1 + len(table) // 5000], axis=0), axis=1).T[::-1]
        ).astype(np.int32)
        self.place = np.argsort(self.order)

    def _features(self, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each source's candidates, padded with −1, their energies, and their features."""
        if not hasattr(self._local, "scratch"):
            self._local.scratch = walks.scratch(self.graph.num_nodes)
        beside = self.order[(self.place[sources, None] + np.arange(BESIDE) - BESIDE // 2) % len(self.order)]
        extras = np.hstack([self.popular[self.graph.nodes.type_ids[sources]], beside])
        found, columns, merit = walks.candidates(
            self.sides, sources, extras, max(WALKED, self.ranked), self._local.scratch
        )
        energy = self._energies(sources, found, reverse=False)
        by_walks, by_energy = (
            np.argsort(np.argsort(key, axis=1), axis=1) for key in (np.where(found < 0, 1, -merit), energy)
        )
        keep = (
            np.arange(len(found))[:, None],
            np.argsort(np.minimum(by_walks, 1.5 * by_energy), axis=1)[:, : self.ranked],
        )
        found, columns, energy = found[keep], columns[keep], energy[keep]
        logs = [
            np.log(values.clip(0, 1e3) + 0.02, dtype=np.float32)
            for values in (energy, self._energies(sources, found, reverse=True))
        ]
        scalars = [
            *logs,
            logs[0] - logs[0].min(axis=1, keepdims=True),
            np.log1p(by_energy[keep], dtype=np.float32),
            merit[keep],
        ]
        relative = columns[..., : walks.REVERSE] / (columns[..., : walks.REVERSE].max(axis=1, keepdims=True) + 1e-9)
        own = np.broadcast_to(self.degrees[sources, None], (*found.shape, 2))
        return (
            found,
            energy,
            np.concatenate(
                [np.log(columns + 0.005), relative, np.stack(scalars, axis=-1), self.degrees[found], own], axis=-1
            ),
        )

    def _energies(self, sources: np.ndarray, found: np.ndarray, reverse: bool) -> np.ndarray:
        energy, present = np.full(found.shape, np.inf), found >= 0
        pairs = np.stack([np.repeat(sources, present.sum(axis=1)), found[present]])
        energy[present] = self.scorer(pairs[::-1] if reverse else pairs)
        return energy

    def _in_blocks(self, work: Callable[[np.ndarray], tuple[np.ndarray, ...]], sources: np.ndarray) -> list[np.ndarray]:
        with threadpool_limits(1, "blas"):
            blocks = parallel(work, np.split(sources.astype(np.int64), range(BLOCK, len(sources), BLOCK)), self.threads)
        return [np.concatenate(parts) for parts in zip(*blocks)]

    def learn(self, split: Split) -> Ranker | None:
        """Fit the ranking on the edges held out for choosing. None if too few of them are among the candidates."""
        random, held = np.random.default_rng([self.seed, 8]), split.validation
        held = held if split.graph.directed else np.hstack([held, held[::-1]])
        groups = np.unique(held[0]), np.setdiff1d(np.arange(self.graph.num_nodes), held[0])
        chosen = [random.permutation(group)[:most] for group, most in zip(groups, (TEACHING_SOURCES, OTHER_SOURCES))]
        weight = np.concatenate(
            [np.full(len(some), len(group) / max(len(some), 1)) for some, group in zip(chosen, groups)]
        )
        found, _, features = self._in_blocks(self._features, sources := np.concatenate(chosen))
        edge = np.isin(sources[:, None] * 2**31 + found, held[0] * 2**31 + held[1]) & (found >= 0)
        if edge.any(axis=1).sum() < FEWEST_LESSONS:
            return None
        with threadpool_limits(1, "blas"):
            return ranker.fit(
                features, found >= 0, edge, weight, split.validation.shape[1] / self.graph.num_edges, self.seed
            )

    def best(
        self, sources: np.ndarray, count: int, rule: Ranker | Callable[[np.ndarray], np.ndarray]
    ) -> list[np.ndarray]:
        """Each source's best targets, padded with −1, and their confidences; by a ranker, or a function of energy."""

        def rank(block: np.ndarray) -> tuple[np.ndarray, ...]:
            found, energy, features = self._features(block)
            merit = rule.log_odds(features, found >= 0) if isinstance(rule, Ranker) else -energy
            keep = np.arange(len(found))[:, None], np.argsort(-merit, axis=1, kind="stable")[:, :count]
            return found[keep], (
                expit(merit[keep]) if isinstance(rule, Ranker) else rule(energy[keep].clip(max=1e30))
            ).astype(np.float32)

        return self._in_blocks(rank, sources)

    def columns(self, count: int, rule: Any) -> dict[str, pa.Array]:
        found, confidence = self.best(np.arange(self.graph.num_nodes), count, rule)
        starts = np.append(0, np.cumsum((found >= 0).sum(axis=1)))
        return {"suggested": pack(starts, found[found >= 0]), "confidence": pack(starts, confidence[found >= 0])}

    def ranks(self, whole: Any, edges: Pairs, rule: Any) -> np.ndarray:
        """Each edge's rank among its source's guesses that are no edge of the `whole` graph; infinite if it is not one."""
        found = self.best(edges[0], self.ranked, rule)[0].astype(np.int64)
        wrong = are_negatives(whole.indptr, whole.indices, np.repeat(edges[0], found.shape[1]), found.ravel()).reshape(
            found.shape
        )
        return np.where(found == edges[1][:, None], 1 + np.cumsum(wrong, axis=1), np.inf).min(axis=1)
