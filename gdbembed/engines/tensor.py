"""What the engines on tensors share: their state, and the choice of negatives for a model with relations."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gdbembed.engines.calculus import MOST_LOG_ODDS
from gdbembed.engines.engine import Engine, Epoch, with_slack
from gdbembed.engines.layout import Layout, State
from gdbembed.runtime.random import scramble
from gdbembed.sampling.ranking_batches import RankingBatches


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

    # For a model with relations. In each of these, the first axis of every tensor is a chunk of edges.

    batches: RankingBatches

    def chunk_energies(self, relations: Tensor, u: Tensor, v: Tensor) -> Tensor:
        """Of pairs. The nodes have one shape, with the chunk's edges along the second axis."""
        raise NotImplementedError

    def pool_energies(self, relations: Tensor, anchors: Tensor, pool: Tensor, end: str) -> Tensor:
        """Each anchor, as end "u" or "v", against each candidate: at [chunk, anchor, candidate]."""
        raise NotImplementedError

    def step(self, relations: Tensor, nodes: Tensor, weights: Tensor, rules: Tensor, shared_rules: Tensor) -> None:
        """Each edge has slots, at [chunk, edge, slot]: its source, with its weight; its target; and its negatives.

        A negative's weight is positive if it replaces the target, and negative if the source. An empty slot has node −1.
        """
        raise NotImplementedError

    def run_ranking(self, epoch: Epoch) -> float:
        rules = self.from_host(epoch.rules), self.from_host(epoch.shared_rules)
        random = torch.Generator(self.device).manual_seed(int(scramble(self.batches.sampler.seed, epoch.number)))
        draws = epoch.negatives.draws // 2
        loss = self.state.shared.new_zeros(())
        for batch in self.batches.epoch(epoch.number, epoch.negatives):
            relations, edges, *of_ends = map(self.from_host, batch)
            is_live = edges[:, 0] >= 0
            own = self.chunk_energies(relations, *edges.clamp(min=0).unbind(1))
            pull = torch.full_like(own[..., None], 1e-9)  # above zero, which marks an edge
            slots, pushes = [edges[:, 0, :, None], edges[:, 1, :, None]], []
            for end in range(2):
                nodes, odds = self._candidates(relations, edges, own, end, *(part[:, end] for part in of_ends))
                running = odds.cumsum(2)
                total = running[..., -1:]
                start = torch.rand(total.shape, generator=random, device=self.device)
                points = total * (start + torch.arange(draws, device=self.device)) / draws
                picks = torch.searchsorted(running, points, right=True).clamp(max=odds.shape[2] - 1)
                counts = (odds.gather(2, picks) > 0) & is_live[..., None]
                lost = total / (total + 1)
                slots.append(torch.where(counts, nodes.gather(2, picks), -1))
                pushes.append(counts * lost / draws * (1 if end else -1))
                pull = pull + lost
                loss += (total[..., 0].log1p() * is_live).sum()
            weights = torch.cat([pull * is_live[..., None], torch.zeros_like(total), *pushes], 2)
            self.step(relations, torch.cat(slots, 2), weights, *rules)
        return float(loss) / self.batches.edges

    def _candidates(
        self, relations: Tensor, edges: Tensor, own: Tensor, end: int, pool: Tensor, worth: Tensor, close: Tensor
    ) -> tuple[Tensor, Tensor]:
        """For one end of each edge, and their terms in the loss."""
        kept = edges[:, 1 - end].clamp(min=0)
        pairs = torch.broadcast_tensors(close.clamp(min=0), kept[..., None])[:: -1 if end else 1]
        parts = self.pool_energies(relations, kept, pool, "vu"[end]), self.chunk_energies(relations, *pairs)
        nodes = torch.cat([pool[:, None].expand(-1, kept.shape[1], -1), close], 2)
        worth = torch.cat([worth[:, None].expand(-1, kept.shape[1], -1), close >= 0], 2)
        odds = (own[..., None] - torch.cat(parts, 2)).clamp(max=MOST_LOG_ODDS).exp()
        return nodes, odds * worth * (nodes != edges[:, end, :, None])
