"""The engine for any torch device: the reference module on the loader's batches, with sparse updates."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gdbembed.engines.calculus import INITIAL_ACCUMULATOR, calculus, io, miss, odds
from gdbembed.engines.engine import Epoch
from gdbembed.engines.layout import HIGH, LOW, PENALTY, RATE, State
from gdbembed.engines.tensor import TensorEngine
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import Pairs, are_negatives
from gdbembed.models.core.module import energy, evaluate, native
from gdbembed.runtime.random import scramble
from gdbembed.sampling.loader import EdgeLoader
from gdbembed.sampling.negatives import NEARBY_WEIGHT, NEGLIGIBLE, Negatives, nearby_pairs
from gdbembed.sampling.ranking_batches import RankingBatches

SCORED_AT_ONCE = 2**24  # numbers in one intermediate tensor


class Batch(NamedTuple):
    n_id: Tensor
    pairs: Tensor  # as places in `n_id`: the edges, the uniform negatives, and the other negatives
    group: Tensor  # the edge of each uniform negative
    shared_weights: Tensor  # what each of those would weigh with all of its edge's odds
    fixed_weights: Tensor  # of the other negatives
    edges: int


class EagerEngine(TensorEngine):
    def attach(self, graph: Graph, seed: int, discounts: np.ndarray, known: Graph | None = None) -> None:
        self.graph = graph
        self.seed = seed
        self.discounts = discounts
        self.known = known or graph
        self.batch = min(max(len(graph.indices) // 64, 16), 8192)
        if self.layout.model.relations:
            self.batches = RankingBatches(graph, seed, self.known)

    def _shared(self, shared: Tensor) -> dict[str, Tensor]:
        vectors = {f"c_{name}": shared[..., self.layout.span(name)] for name in self.layout.vectors}
        learned = {scalar.name for scalar in self.layout.model.scalars()}  # every relation has the same constants
        scalars = {
            name: shared[..., at] if name in learned else shared.flatten()[at]
            for name, at in self.layout.scalars.items()
        }
        return vectors | {f"c_{name}": value for name, value in scalars.items()}

    def _fields(self, prefix: str, rows: Tensor) -> dict[str, Tensor]:
        return {f"{prefix}_{name}": rows[..., self.layout.span(name)] for name in self.layout.fields}

    def pair_energy(self, u: Tensor, v: Tensor, *, shared: Tensor) -> Tensor:
        return energy(self.layout.model, self._fields("u", u) | self._fields("v", v) | self._shared(shared))

    def run(self, epoch: Epoch) -> float:
        if self.layout.model.relations:
            return self.run_ranking(epoch)
        loader = EdgeLoader(
            self.graph, self.batch, epoch.negatives.candidates, self.seed, known=self.known, keep_types=False
        )
        rules = self.from_host(epoch.rules), self.from_host(epoch.shared_rules)
        loss = self.state.shared.new_zeros(())
        for number, (n_id, pairs, group, _, count) in enumerate(loader.arrays(epoch.number)):
            edges, uniform = np.split(n_id[pairs], [count], axis=1)
            seed = scramble(scramble(self.seed, epoch.number), number)
            fixed, weights = self._nearby_and_reverse(edges, epoch.negatives, seed)
            discounts = self._discounts(uniform, edges[:, group[count:]])
            n_id, local = np.unique(np.hstack([edges, uniform, fixed]), return_inverse=True)
            arrays = n_id, local.reshape(2, -1), group[count:], epoch.negatives.weight * discounts, weights
            loss += self._step(Batch._make([*map(self.from_host, arrays), count]), *rules)
        return float(loss) / len(self.graph.indices)

    def _discounts(self, negatives: Pairs, edges: Pairs) -> np.ndarray:
        """For each negative, given the edge that it was made from."""
        return np.where(negatives[0] == edges[0], self.discounts[edges[0], 1], self.discounts[edges[1], 0])

    def _nearby_and_reverse(self, edges: Pairs, negatives: Negatives, seed: int) -> tuple[Pairs, np.ndarray]:
        """The negatives whose weights do not depend on the model, and those weights."""
        pairs, made_from = edges[::-1], edges
        weights = np.full(edges.shape[1], negatives.reverse_weight, np.float32)
        if negatives.nearby:
            walked = self._undirected
            nearby = nearby_pairs(walked.indptr, walked.indices, edges, negatives.nearby, seed).reshape(2, -1)
            repeated = np.repeat(edges, negatives.nearby, axis=1)
            pairs, made_from = np.hstack([pairs, nearby]), np.hstack([edges, repeated])
            weights = np.append(weights, NEARBY_WEIGHT * self._discounts(nearby, repeated))
        types = self.graph.nodes.type_ids
        counts = (weights > 0) & (types[pairs] == types[made_from]).all(axis=0)
        counts &= are_negatives(self.known.indptr, self.known.indices, *pairs)
        return pairs[:, counts], weights[counts]

    @cached_property
    def _undirected(self) -> Graph:
        return self.known.undirected()

    def _step(self, batch: Batch, rules: Tensor, shared_rules: Tensor) -> Tensor:
        """Every negative is scored exactly, and has a gradient in proportion to its weight."""
        rows = self.state.table[batch.n_id].requires_grad_()
        shared = self.state.shared.clone().requires_grad_()
        energies = self.pair_energy(*rows[batch.pairs], shared=shared)
        of_negatives = {"io_energy": energies[batch.edges :], **self._shared(shared)}
        all_odds, missed = evaluate(native((odds(io.energy), miss(io.energy))), of_negatives)
        own_odds = all_odds[: len(batch.group)].detach()
        total_odds = own_odds.new_zeros(batch.edges).index_add_(0, batch.group, own_odds)[batch.group]
        shares = torch.where(total_odds > NEGLIGIBLE, own_odds / total_odds, 0)
        weights = torch.cat([shares * batch.shared_weights, batch.fixed_weights])
        loss = energies[: batch.edges].sum() - weights @ missed.log()
        row_gradients, shared_gradient = torch.autograd.grad(loss, [rows, shared])
        self.update(batch.n_id, row_gradients, rules)
        update_shared(self.state, shared_gradient + batch.edges * shared_rules[PENALTY], shared_rules)
        return loss.detach()

    def chunk_energies(self, relations: Tensor, u: Tensor, v: Tensor) -> Tensor:
        shared = self.state.shared[relations].reshape(len(relations), *[1] * (u.dim() - 1), -1)
        return self.pair_energy(self.state.table[u], self.state.table[v], shared=shared)

    def pool_energies(self, relations: Tensor, anchors: Tensor, pool: Tensor, end: str) -> Tensor:
        size = max(SCORED_AT_ONCE // (anchors.shape[1] * pool.shape[1] * self.layout.row), 1)
        ends = (anchors[:, :, None], pool[:, None]) if end == "u" else (pool[:, None], anchors[:, :, None])
        return torch.cat([self.chunk_energies(*some) for some in zip(*(t.split(size) for t in (relations, *ends)))])

    def step(self, relations: Tensor, nodes: Tensor, weights: Tensor, rules: Tensor, shared_rules: Tensor) -> None:
        is_live = nodes[..., 0] >= 0
        relations, nodes, weights = relations[:, None].expand_as(is_live)[is_live], nodes[is_live], weights[is_live]
        n_id, local = torch.where(nodes >= 0, nodes, nodes[:, :1]).unique(return_inverse=True)
        rows = self.state.table[n_id].requires_grad_()
        shared = self.state.shared.clone().requires_grad_()
        own = shared[relations, None]
        u, v, others = rows[local].tensor_split([1, 2], dim=1)
        new_target = weights[:, 2:, None] > 0
        negatives = self.pair_energy(torch.where(new_target, u, others), torch.where(new_target, others, v), shared=own)
        loss = (weights[:, :1] * self.pair_energy(u, v, shared=own)).sum() - (weights[:, 2:].abs() * negatives).sum()
        penalty = native((calculus(self.layout.model).penalty,))
        loss += evaluate(penalty, self._fields("u", u) | self._fields("v", v) | self._shared(own))[0].sum()
        row_gradients, shared_gradient = torch.autograd.grad(loss, [rows, shared])
        self.update(n_id, row_gradients, rules)
        update_shared(self.state, shared_gradient + len(nodes) / len(shared) * shared_rules[PENALTY], shared_rules)

    def update(self, n_id: Tensor, gradient: Tensor, rules: Tensor) -> None:
        state = self.state
        programs = calculus(self.layout.model)
        rows = state.table[n_id]
        gradient = torch.where(rules[RATE] > 0, gradient + rules[PENALTY], 0)
        known = {
            "io_gradient2": gradient.square().sum(1),
            "io_norm2": rows.square().sum(1),
            "io_accumulator": state.accumulator[n_id],
        }
        state.accumulator[n_id], step_size = evaluate(programs.step_size, known)
        rows = (rows - rules[RATE] * gradient * step_size[:, None]).clamp(rules[LOW], rules[HIGH])
        fields = self._fields("x", rows.clone()) | {"io_norm2": rows.square().sum(1, keepdim=True)}
        for name, value in zip(self.layout.fields, evaluate(programs.constrain, fields)):
            rows[:, self.layout.span(name)] = value
        state.table[n_id] = rows

    def energy(self, u: np.ndarray, v: np.ndarray, relation: int = 0) -> np.ndarray:
        pairs = self.from_host(np.stack([u, v], dtype=np.int64)).split(SCORED_AT_ONCE // self.layout.row, dim=1)
        found = torch.cat(
            [self.pair_energy(*self.state.table[some], shared=self.shared_row(relation)) for some in pairs]
        )
        return self.to_host(found).astype(np.float64)

    def sweep(self, anchors: np.ndarray, end: str, relation: int = 0) -> Tensor:
        table, found = self.state.table, []
        for some in self.from_host(anchors.astype(np.int64)).split(max(SCORED_AT_ONCE // table.numel(), 1)):
            u, v = (table[some, None], table) if end == "u" else (table, table[some, None])
            found.append(self.pair_energy(u, v, shared=self.shared_row(relation)))
        return torch.cat(found)


def update_shared(state: State, gradient: Tensor, rules: Tensor) -> None:
    gradient = torch.where(rules[RATE] > 0, gradient, 0)
    state.shared_accumulator += gradient.square()
    moved = state.shared - rules[RATE] * gradient / (state.shared_accumulator + INITIAL_ACCUMULATOR).sqrt()
    state.shared.copy_(moved.clamp(rules[LOW], rules[HIGH]))
