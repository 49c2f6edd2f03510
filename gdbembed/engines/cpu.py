"""The fused, multi-threaded CPU engine."""

from functools import partial

import numpy as np

from gdbembed.engines import cpu_code, cpu_ranking
from gdbembed.engines.cpu_loops import Code, Learned, score_all, score_pairs, scratch_for, train_bucket
from gdbembed.engines.engine import Engine, Epoch, with_slack
from gdbembed.engines.layout import RATE, padded
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import KnownPairs
from gdbembed.runtime.jit import cores, parallel
from gdbembed.runtime.spill import aligned
from gdbembed.sampling.sampler import CHUNK, Plan, Sampler, ranking_chunk


class CpuEngine(Engine):
    def attach(self, graph: Graph, seed: int, discounts: np.ndarray, known: Graph | None = None) -> None:
        self.known = known or graph
        self.discounts = discounts
        self.sampler = Sampler(graph, seed, known=KnownPairs(*self.known.rows), rivals_in=self.known)
        self._undirected: Graph | None = None  # for nearby negatives

    def switch(self, graph: Graph, known: KnownPairs) -> None:
        """Train on other pairs from now on, with another filter of negatives."""
        self.sampler = Sampler(graph, self.sampler.seed, known=known, rivals_in=graph)

    def run(self, epoch: Epoch) -> float:
        model, state = self.layout.model, self.state
        code = Code(
            screen_sources=cpu_code.tile_scores(model, "v", "odds"),
            screen_targets=cpu_code.tile_scores(model, "u", "odds"),
            gradient=cpu_code.pair_gradient(model),
            update=cpu_code.row_update(model),
        )
        if model.relations:
            source, target = self._relate("u")
            code = code._replace(relate_source=source, relate_target=target, crude_energy=cpu_code.crude_energy(model))
        if epoch.negatives.nearby and self._undirected is None:
            self._undirected = self.known.undirected()
        plan = self.sampler.plan(epoch.number, ranking_chunk(epoch.negatives.candidates) if model.relations else CHUNK)
        sizes = np.diff(plan.groups[:: len(plan.edge_sets)])
        loss = 0.0
        for buckets in self.sampler.rounds:
            largest_first = buckets[np.argsort(-sizes[buckets], kind="stable")].tolist()
            losses, copies = zip(*parallel(partial(self._train, plan, code, epoch), largest_first, self.threads))
            loss += sum(losses)
            if epoch.shared_rules[RATE].any():
                state.shared += np.mean([copy.values - state.shared for copy in copies], axis=0)
                state.shared_accumulator[:] = np.mean([copy.accumulator for copy in copies], axis=0)
        return loss / len(plan.edges)

    def _relate(self, first: str) -> tuple[int, int]:
        """The code for the end `first`, and for the other."""
        model = self.layout.model
        return cpu_code.row_relation(model, first), cpu_code.row_relation(model, "v" if first == "u" else "u")

    def _train(self, plan: Plan, code: Code, epoch: Epoch, bucket: int) -> tuple[float, Learned]:
        """A bucket's loss, and the copy of the shared row that it moved."""
        state = self.state
        nodes = Learned(state.table, state.accumulator, epoch.rules)
        shared = Learned(state.shared.copy(), state.shared_accumulator.copy(), epoch.shared_rules)
        walked = self._undirected or self.known
        rows = walked.indptr, walked.indices
        if self.layout.model.relations:
            scratch = cpu_ranking.scratch_for(self.layout, epoch.negatives)
            return cpu_ranking.train_bucket(plan, bucket, code, epoch.negatives, nodes, shared, rows, scratch), shared
        scratch = scratch_for(self.layout, epoch.negatives)
        return train_bucket(plan, bucket, code, epoch.negatives, nodes, shared, self.discounts, rows, scratch), shared

    def energy(self, u: np.ndarray, v: np.ndarray, relation: int = 0) -> np.ndarray:
        score = partial(
            score_pairs, cpu_code.pair_energy(self.layout.model), self.state.table, self.shared_row(relation)
        )
        u, v, out = np.ascontiguousarray(u, np.int64), np.ascontiguousarray(v, np.int64), np.empty(len(u))
        parallel(lambda span: score(u[span], v[span], out[span]), _spans(len(u), 4096, self.threads), self.threads)
        return out

    def sweep(self, anchors: np.ndarray, end: str, relation: int = 0) -> np.ndarray:
        return self.sweep_among(anchors, np.arange(len(self.state.table)), end, relation)

    def sweep_up_to(self, anchors: np.ndarray, limits: np.ndarray, end: str, relation: int) -> np.ndarray:
        model, nodes = self.layout.model, np.arange(len(self.state.table))
        if not model.formula.bounds:
            return self.sweep(anchors, end, relation)
        rows = self._sweep(cpu_code.tile_scores(model, end, "bound"), anchors, nodes, end, relation, self.threads)
        exact = cpu_code.tile_scores(model, end, "energy")

        def refine(i: int) -> None:
            near = np.flatnonzero(rows[i] <= with_slack(limits[i]))
            rows[i, near] = self._sweep(exact, anchors[i : i + 1], near, end, relation, threads=1)[0]

        parallel(refine, range(len(anchors)), self.threads)
        return rows

    def sweep_among(self, anchors: np.ndarray, others: np.ndarray, end: str, relation: int) -> np.ndarray:
        code = cpu_code.tile_scores(self.layout.model, end, "energy")
        return self._sweep(code, anchors, others, end, relation, self.threads)

    def _sweep(
        self, code: int, anchors: np.ndarray, others: np.ndarray, end: str, relation: int, threads: int | None
    ) -> np.ndarray:
        anchors, others = (np.ascontiguousarray(nodes, np.int64) for nodes in (anchors, others))
        score = partial(score_all, code, self._relate(end), self.state.table, self.shared_row(relation))
        out = np.empty((len(anchors), padded(len(others))), np.float32)
        tile = partial(aligned, 1, self.layout.row, padded(1))
        parallel(
            lambda span: score(anchors, others, (span.start, span.stop), tile(), out),
            _spans(len(others), 256, threads),
            threads,
        )
        return out[:, : len(others)]


def _spans(count: int, least: int, threads: int | None) -> list[slice]:
    size = padded(max(least, -(-count // (threads or cores()))))
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]
