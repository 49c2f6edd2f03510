"""The fused GPU engine."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from triton import cdiv, next_power_of_2
from triton.language import constexpr

from gdbembed.engines import gpu_code, gpu_kernels, gpu_scoring
from gdbembed.engines.engine import Epoch
from gdbembed.engines.layout import Layout, State
from gdbembed.engines.tensor import TensorEngine
from gdbembed.graph.graph import Graph
from gdbembed.runtime.errors import InputError, amount
from gdbembed.runtime.random import scramble
from gdbembed.sampling import ranking, ranking_batches
from gdbembed.sampling.negatives import DRAWS, NEARBY_WALKS, Negatives, pool_size, rival_shares
from gdbembed.sampling.sampler import CHUNK

BATCHES = 48  # in an epoch at least, so that a hub takes enough steps
LARGEST_BATCH = 65_536
MOST_SLOTS = 2 + DRAWS + NEARBY_WALKS  # an edge's gradients: of its ends, and of the nodes in its negatives
STEP, POOL_A_WARP = 4, 16  # dimensions and candidates that a warp scores at a time; the fastest on an H100
MOST_WARPS = 16  # a larger pool is not timed on a card; 32 warps would leave a thread only 64 registers
RANKING_SLOTS = 2 + ranking.DRAWS
TILE, UPDATE_TILE = 256, 2048  # numbers of one field that a program holds
FUSED = {"enable_fp_fusion": True}  # multiply-adds, which later Tritons do not make by default
WORKSPACE = 512 * 2**20  # for scoring, and the driver's own needs


def batch_size(edges: int) -> int:
    return int(np.clip(edges // BATCHES // CHUNK * CHUNK, CHUNK, LARGEST_BATCH))


def bloom_words(edges: int) -> int:
    """Two edges a word wrongly rule out one negative in a hundred. A small graph can afford far fewer mistakes."""
    return max(min(8 * edges, 2**23), edges // 2)


def free_bytes(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def check_fit(layout: Layout, nodes: int, edges: int, device: str) -> None:
    slots = (
        RANKING_SLOTS * ranking_batches.batch_size(edges) if layout.model.relations else MOST_SLOTS * batch_size(edges)
    )
    rows = nodes + slots
    needed = rows * (4 * layout.row + 24) + 4 * bloom_words(edges) + 4 * edges + WORKSPACE
    free = free_bytes(torch.device(device))
    if needed > free:
        raise InputError(
            f"This model needs {amount(needed)} on the card, and {amount(free)} is free. "
            "Lower the dimension, use more cards with torchrun, or use --device cpu."
        )


class GpuEngine(TensorEngine):
    def __init__(self, layout: Layout, state: State, device: str) -> None:
        super().__init__(layout, state, device)
        self.code = gpu_code.functions(layout.model)
        self.lanes = next_power_of_2(layout.stride)
        shape = len(layout.fields), len(layout.vectors), len(layout.model.formula.sums), layout.width, layout.stride
        self.shape = tuple(map(constexpr, (*shape, layout.shared)))
        self.relations = self._zeros(1, dtype=torch.int64)  # of the chunks of the batch at hand

    def _rows(self, tile: int) -> int:
        return int(np.clip(tile // self.lanes, 1, CHUNK))

    def _selected(self) -> Any:
        return torch.cuda.device(self.device if self.device.type == "cuda" else -1)

    def _zeros(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.zeros(shape, dtype=dtype, device=self.device)

    def _fits(self, size: int) -> bool:
        return self.device.type != "cuda" or size + WORKSPACE < free_bytes(self.device)

    def _reachable(self, array: np.ndarray, resident: bool) -> Tensor:
        """On the card, or else in pinned host memory, which kernels read directly."""
        return self.from_host(array) if resident else torch.from_numpy(array).pin_memory()

    def attach(self, graph: Graph, seed: int, discounts: np.ndarray, known: Graph | None = None) -> None:
        self.known = known or graph
        self.to_shared = torch.zeros_like(self.state.shared)
        self.slot_of = self._zeros(graph.num_nodes, dtype=torch.int32)
        if self.layout.model.relations:
            self.batches = ranking_batches.RankingBatches(graph, seed, self.known)
            self.gradients = self._zeros(
                ranking_batches.batch_size(self.batches.edges) * RANKING_SLOTS, self.layout.row
            )
            return
        self.seed = seed
        self.discounts = self.from_host(discounts)
        self.random = torch.Generator(self.device)
        count = len(graph.indices)
        starts = graph.nodes.starts
        types = len(graph.joined)
        self.batch = batch_size(count)
        self.nodes = self._zeros(self.batch * MOST_SLOTS, dtype=torch.int32)
        self.weights = self._zeros(self.batch * MOST_SLOTS)
        self.gradients = self._zeros(self.batch * MOST_SLOTS, self.layout.row)
        self.bloom = self._zeros(bloom_words(len(self.known.indices)), dtype=torch.int32)

        edges = np.stack([graph.sources, graph.indices], axis=1)
        self.spans = [(0, count)]
        if types > 1:
            type_pair = graph.nodes.type_ids[edges] @ np.array([types, 1])
            edges = edges[np.argsort(type_pair, kind="stable")]
            ends = np.cumsum(np.unique(type_pair, return_counts=True)[1])
            self.spans = list(zip([0, *ends[:-1]], ends))
        self.resident = self._fits(50 * count)  # shuffling on the card takes several times the edges' own size
        if not self.resident:
            for first, end in self.spans:
                np.random.default_rng(seed).shuffle(edges[first:end].reshape(-1).view(np.int64))
        self.edges = self._reachable(edges, self.resident)
        chunks = []
        self.rivals = rival_shares(np.argwhere(graph.joined[..., None]), self.known).repeat(
            [cdiv(end - first, CHUNK) for first, end in self.spans], axis=1
        )
        for (first, end), (a, b) in zip(self.spans, np.argwhere(graph.joined)):
            at = np.arange(first, end, CHUNK)
            types_of_ends = 2 * (starts[a], starts[a + 1] - starts[a], starts[b], starts[b + 1] - starts[b])
            chunks.append(np.stack(np.broadcast_arrays(at, np.minimum(at + CHUNK, end), *types_of_ends), axis=1))
        self.chunks = self.from_host(np.concatenate(chunks))
        filtered = (
            self.edges
            if self.known is graph
            else self._reachable(np.stack([self.known.sources, self.known.indices], axis=1), self.resident)
        )
        with self._selected():
            gpu_kernels.fill_bloom[(cdiv(len(filtered), 1024),)](
                filtered, len(filtered), self.bloom, len(self.bloom), 1024, **FUSED
            )

    @cached_property
    def _around(self) -> tuple[Tensor, Tensor]:
        graph = self.known.undirected()
        resident = self._fits(graph.indptr.nbytes + graph.indices.nbytes)
        return self._reachable(graph.indptr, resident), self._reachable(graph.indices, resident)

    def _shuffled(self, rows: Tensor) -> Tensor:
        return rows[torch.randperm(len(rows), generator=self.random, device=self.device)]

    def _draw_pool_types(self, seed: int) -> None:
        nodes = self.known.nodes
        for end, draws in enumerate(np.random.default_rng(seed).random((2, len(self.chunks), 1))):
            types = (self.rivals[end] <= draws).sum(axis=1)
            self.chunks[:, 6 + 2 * end : 8 + 2 * end] = self.from_host(
                np.stack([nodes.starts[types], nodes.sizes[types]], axis=1)
            )

    def run(self, epoch: Epoch) -> float:
        if self.layout.model.relations:
            with self._selected():
                return self.run_ranking(epoch)
        slots = 2 + epoch.negatives.draws + epoch.negatives.nearby
        assert slots <= MOST_SLOTS, "the kernels would write past their buffers"
        seed = int(scramble(self.seed, epoch.number)) % 2**31
        self.random.manual_seed(seed)
        if self.resident:
            for first, end in self.spans:
                packed = self.edges[first:end].view(torch.int64)[:, 0]
                packed[:] = self._shuffled(packed)
        if len(self.known.joined) > 1:
            self._draw_pool_types(seed)
        chunks, losses = self._shuffled(self.chunks), self._zeros(self.batch)
        rules = self.from_host(epoch.rules), self.from_host(epoch.shared_rules)
        with self._selected():
            for first in range(0, len(chunks), self.batch // CHUNK):
                edges = min(self.batch, (len(chunks) - first) * CHUNK)
                self.choose(epoch.negatives, chunks, first, edges, seed)
                self.differentiate(edges, slots, epoch.negatives.reverse_weight > 0, losses)
                self.update(edges, slots, *rules)
        return float(losses.sum()) / len(self.edges)

    def choose(self, negatives: Negatives, chunks: Tensor, first: int, edges: int, seed: int) -> None:
        state = self.state
        around = self._around if negatives.nearby else (self.chunks, self.nodes)
        pool = next_power_of_2(pool_size(negatives.candidates, 1))
        warps = min(max(pool // POOL_A_WARP, 1), MOST_WARPS)
        gpu_kernels.choose[(edges // CHUNK,)](
            state.table, state.shared, self.edges, chunks, first, seed, self.bloom, len(self.bloom), self.discounts, *around,
            negatives.weight, negatives.reverse_weight, self.nodes, self.weights, self.slot_of,
            self.code.crude_terms, self.code.odds, self.shape, CHUNK, negatives.candidates, pool,
            negatives.draws, negatives.nearby, STEP, num_warps=warps, **FUSED,
        )  # fmt: skip

    def differentiate(self, edges: int, slots: int, reverse: bool, losses: Tensor) -> None:
        state = self.state
        code = self.code
        rows = self._rows(TILE)
        gpu_kernels.differentiate[(edges // rows,)](
            state.table, state.shared, self.relations, self.nodes, self.weights, self.slot_of, self.gradients, self.to_shared, losses,
            code.terms, code.head_gradients, code.term_gradients, self.shape, len(self.layout.model.scalars()), slots, reverse,
            CHUNK if self.layout.model.relations else 0, rows, self.lanes, **FUSED,
        )  # fmt: skip

    def update(self, edges: int, slots: int, rules: Tensor, shared_rules: Tensor) -> None:
        state = self.state
        rows = self._rows(UPDATE_TILE)
        gpu_kernels.update[(edges * slots // rows,)](
            state.table, state.accumulator, rules, self.nodes, self.slot_of, self.gradients,
            state.shared, state.shared_accumulator, shared_rules, self.to_shared, edges,
            self.code.step_size, self.code.constrain, self.shape, max(self.layout.model.relations, 1), rows, self.lanes, **FUSED,
        )  # fmt: skip

    def step(self, relations: Tensor, nodes: Tensor, weights: Tensor, rules: Tensor, shared_rules: Tensor) -> None:
        self.relations, self.nodes, self.weights = relations, nodes.flatten(), weights.flatten()
        assert len(self.nodes) <= len(self.gradients), "the kernels would write past their buffers"
        (slots,) = (self.nodes >= 0).nonzero(as_tuple=True)
        self.slot_of[self.nodes[slots]] = slots.int()  # whichever is written last gathers the node's gradient
        edges = nodes.shape[0] * nodes.shape[1]
        self.differentiate(edges, nodes.shape[2], False, self._zeros(edges))
        self.update(edges, nodes.shape[2], rules, shared_rules)

    def _score_pairs(self, shared: Tensor, relations: Tensor, per: int, pairs: Tensor) -> Tensor:
        out, rows = self._zeros(len(pairs), dtype=torch.float64), self._rows(TILE)
        with self._selected():
            gpu_scoring.score_pairs[(cdiv(len(pairs), rows),)](
                self.state.table, shared, relations, pairs, len(pairs), out,
                self.code.terms, self.code.energy, self.shape, per, rows, self.lanes, **FUSED,
            )  # fmt: skip
        return out

    def energy(self, u: np.ndarray, v: np.ndarray, relation: int = 0) -> np.ndarray:
        pairs = self.from_host(np.stack([u, v], axis=1, dtype=np.int32))
        return self.to_host(self._score_pairs(self.shared_row(relation), self.relations, 0, pairs))

    def chunk_energies(self, relations: Tensor, u: Tensor, v: Tensor) -> Tensor:
        pairs = torch.stack([u.flatten(), v.flatten()], 1)
        return self._score_pairs(self.state.shared, relations, u[0].numel(), pairs).reshape(u.shape).float()

    def pool_energies(self, relations: Tensor, anchors: Tensor, pool: Tensor, end: str) -> Tensor:
        state, columns = self.state, 32
        out = self._zeros(*anchors.shape, pool.shape[1])
        gpu_scoring.score_pools[len(pool), cdiv(pool.shape[1], columns)](
            state.table, state.shared, relations, anchors.contiguous(), pool.contiguous(), pool.shape[1], out,
            end == "u", self.code.terms, self.code.energy, self.shape, CHUNK, columns, STEP, **FUSED,
        )  # fmt: skip
        return out

    def sweep(self, anchors: np.ndarray, end: str, relation: int = 0) -> Tensor:
        state, rows, columns = self.state, 8, 64
        out = self._zeros(len(anchors), len(state.table))
        with self._selected():
            gpu_scoring.score_all[cdiv(len(state.table), columns), cdiv(len(anchors), rows)](
                state.table, self.shared_row(relation), self.from_host(anchors.astype(np.int32)), *out.shape, out,
                end == "u", self.code.terms, self.code.energy, self.shape, rows, columns, STEP, **FUSED,
            )  # fmt: skip
        return out
