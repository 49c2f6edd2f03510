"""The engine for any torch device: the reference module on the loader's batches, with sparse updates."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gdbembed.engines.calculus import INITIAL_ACCUMULATOR, calculus, io, miss, odds
from gdbembed.engines.engine import Engine, Epoch, with_slack
from gdbembed.engines.layout import HIGH, LOW, PENALTY, RATE, Layout, State
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import are_negatives
from gdbembed.models.core.module import energy, evaluate, native
from gdbembed.sampling.loader import EdgeLoader

SCORED_AT_ONCE = 2**24  # numbers in one intermediate tensor


class TensorEngine(Engine):
    """State that lives in tensors."""

    def __init__(self, layout: Layout, state: State, device: str) -> None:
        self.device = torch.device(device)
        super().__init__(layout, State(*map(self.from_host, vars(state).values())))

    def from_host(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device)

    def near_lowest(self, row: Any, k: int) -> np.ndarray:
        lowest = row.nan_to_num(torch.inf).topk(min(k, len(row)), largest=False).values
        return self.to_host((row <= with_slack(lowest[-1])).nonzero()[:, 0])

    def to_host(self, array: Any) -> np.ndarray:
        return array.cpu().numpy()


class EagerEngine(TensorEngine):
    def attach(self, graph: Graph, seed: int, discounts: np.ndarray, known: Graph | None = None) -> None:
        self.graph, self.seed, self.discounts = graph, seed, self.from_host(discounts)
        self.known = known or graph
        self.batch = min(max(len(graph.indices) // 64, 16), 8192)

    def _shared(self, shared: Tensor) -> dict[str, Tensor]:
        vectors = {f"c_{name}": shared[self.layout.span(name)] for name in self.layout.vectors}
        return vectors | {f"c_{name}": shared[at] for name, at in self.layout.scalars.items()}

    def _fields(self, prefix: str, rows: Tensor) -> dict[str, Tensor]:
        return {f"{prefix}_{name}": rows[..., self.layout.span(name)] for name in self.layout.fields}

    def pair_energy(self, u: Tensor, v: Tensor, *, shared: Tensor) -> Tensor:
        return energy(self.layout.model, self._fields("u", u) | self._fields("v", v) | self._shared(shared))

    def run(self, epoch: Epoch) -> float:
        graph, total = self.graph, self.state.shared.new_zeros(())
        loader = EdgeLoader(graph, self.batch, epoch.negatives, self.seed, known=self.known)
        rules, shared_rules = self.from_host(epoch.rules), self.from_host(epoch.shared_rules)
        for n_id, pairs, group, edges in loader.arrays(epoch.number):
            src, dst = n_id[pairs[:, :edges]]
            reversible = are_negatives(self.known.indptr, self.known.indices, dst, src)
            reversible &= graph.nodes.type_ids[src] == graph.nodes.type_ids[dst]
            batch = map(self.from_host, (n_id, pairs, group[edges:], reversible))
            total += self.step(epoch, rules, shared_rules, *batch)
        return float(total) / len(graph.indices)

    def step(
        self,
        epoch: Epoch,
        rules: Tensor,
        shared_rules: Tensor,
        n_id: Tensor,
        pairs: Tensor,
        group: Tensor,
        reversible: Tensor,
    ) -> Tensor:
        """One batch. Every negative is scored exactly, and has a gradient in proportion to its weight."""
        state, edges = self.state, len(reversible)
        rows, shared = state.table[n_id].requires_grad_(), state.shared.clone().requires_grad_()
        energies = self.pair_energy(*rows[torch.cat([pairs, pairs[:, :edges].flip(0)], 1)], shared=shared)
        weight, missed = evaluate(
            native((odds(io.energy), miss(io.energy))), {"io_energy": energies[edges:], **self._shared(shared)}
        )
        weight = weight[: len(group)].detach()
        weight = epoch.negative_weight * weight / weight.new_zeros(edges).index_add_(0, group, weight)[group]
        kept = (pairs[0, edges:] == pairs[0, group]).long()  # 1 where the negative keeps the source
        weight *= self.discounts[n_id[pairs[1 - kept, group]], kept]
        loss = energies[:edges].sum() - torch.cat([weight, epoch.reverse_weight * reversible]) @ missed.log()
        to_rows, to_shared = torch.autograd.grad(loss, [rows, shared])
        self.update(n_id, to_rows, rules)
        update_shared(state, to_shared + edges * shared_rules[PENALTY], shared_rules)
        return loss.detach()

    def update(self, n_id: Tensor, gradient: Tensor, rules: Tensor) -> None:
        state, programs = self.state, calculus(self.layout.model)
        rows, gradient = state.table[n_id], torch.where(rules[RATE] > 0, gradient + rules[PENALTY], 0)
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

    def energy(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        pairs = self.from_host(np.stack([u, v], dtype=np.int64)).split(SCORED_AT_ONCE // self.layout.row, dim=1)
        found = torch.cat([self.pair_energy(*self.state.table[some], shared=self.state.shared) for some in pairs])
        return self.to_host(found).astype(np.float64)

    def sweep(self, anchors: np.ndarray, end: str) -> Tensor:
        table, found = self.state.table, []
        for some in self.from_host(anchors.astype(np.int64)).split(max(SCORED_AT_ONCE // table.numel(), 1)):
            u, v = (table[some, None], table) if end == "u" else (table, table[some, None])
            found.append(self.pair_energy(u, v, shared=self.state.shared))
        return torch.cat(found)


def update_shared(state: State, gradient: Tensor, rules: Tensor) -> None:
    gradient = torch.where(rules[RATE] > 0, gradient, 0)
    state.shared_accumulator += gradient.square()
    moved = state.shared - rules[RATE] * gradient / (state.shared_accumulator + INITIAL_ACCUMULATOR).sqrt()
    state.shared.copy_(moved.clamp(rules[LOW], rules[HIGH]))
