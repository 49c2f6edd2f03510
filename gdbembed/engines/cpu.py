"""The fused, multi-threaded CPU engine."""

from functools import partial

import numpy as np

from gdbembed.engines import cpu_code
from gdbembed.engines.cpu_loops import Step, score_all, score_pairs, train_bucket
from gdbembed.engines.engine import Engine, Epoch
from gdbembed.engines.layout import RATE, padded
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import KnownPairs
from gdbembed.runtime.jit import cores, parallel
from gdbembed.runtime.spill import aligned
from gdbembed.sampling.sampler import Plan, Sampler


class CpuEngine(Engine):
    def attach(self, graph: Graph, seed: int, discounts: np.ndarray, known: Graph | None = None) -> None:
        self.known, self.discounts = known or graph, discounts
        self.sampler = Sampler(graph, seed, known=KnownPairs(self.known.indptr, self.known.indices))
        self._around: Graph | None = None

    def switch(self, graph: Graph, known: KnownPairs) -> None:
        """Train on other pairs from now on, with another filter of negatives."""
        self.sampler = Sampler(graph, self.sampler.seed, known=known)

    def run(self, epoch: Epoch) -> float:
        model, state, sampler = self.layout.model, self.state, self.sampler
        step = Step(
            cpu_code.tile_scores(model, "v", screen=True),
            cpu_code.tile_scores(model, "u", screen=True),
            cpu_code.pair_gradient(model),
            cpu_code.row_update(model),
            epoch.negatives,
            epoch.draws,
            float(epoch.negative_weight),
            float(epoch.reverse_weight),
            epoch.nearby,
            bool(epoch.shared_rules[RATE].any()),
        )
        if epoch.nearby and self._around is None:
            self._around = self.known.undirected()
        plan, loss = sampler.plan(epoch.number), 0.0
        sizes = np.diff(plan.groups[:: len(plan.type_pairs)])
        for buckets in sampler.rounds:
            largest_first = buckets[np.argsort(-sizes[buckets], kind="stable")].tolist()
            losses, shared, accumulator = zip(
                *parallel(partial(self._train, plan, step, epoch), largest_first, self.threads)
            )
            loss += sum(losses)
            if step.learns_shared:  # each bucket moved a copy of its own
                state.shared += np.mean(np.array(shared) - state.shared, axis=0)
                state.shared_accumulator[:] = np.mean(accumulator, axis=0)
        return loss / len(plan.edges)

    def _train(self, plan: Plan, step: Step, epoch: Epoch, bucket: int) -> tuple[float, np.ndarray, np.ndarray]:
        state = self.state
        shared, accumulator = state.shared.copy(), state.shared_accumulator.copy()
        scratch = aligned((3 + 2 * padded((step.negatives + 1) // 2)) * self.layout.row)
        graph = self._around or self.sampler.graph
        nodes, around = (state.table, state.accumulator, epoch.rules), (self.discounts, graph.indptr, graph.indices)
        loss = train_bucket(plan, bucket, step, *nodes, shared, accumulator, epoch.shared_rules, scratch, *around)
        return loss, shared, accumulator

    def _spans(self, count: int, least: int) -> list[slice]:
        size = padded(max(least, -(-count // (self.threads or cores()))))
        return [slice(first, min(first + size, count)) for first in range(0, count, size)]

    def energy(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        score = partial(score_pairs, cpu_code.pair_energy(self.layout.model), self.state.table, self.state.shared)
        u, v, out = np.ascontiguousarray(u, np.int64), np.ascontiguousarray(v, np.int64), np.empty(len(u))
        parallel(lambda span: score(u[span], v[span], out[span]), self._spans(len(u), 4096), self.threads)
        return out

    def sweep(self, anchors: np.ndarray, end: str) -> np.ndarray:
        table, anchors = self.state.table, np.ascontiguousarray(anchors, np.int64)
        score = partial(score_all, cpu_code.tile_scores(self.layout.model, end, screen=False), table, self.state.shared)
        out = np.empty((len(anchors), padded(len(table))), np.float32)
        tile = partial(aligned, 1, self.layout.row, padded(1))
        parallel(
            lambda span: score(anchors, (span.start, span.stop), tile(), out),
            self._spans(len(table), 256),
            self.threads,
        )
        return out[:, : len(table)]
