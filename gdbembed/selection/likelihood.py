"""The negative log-likelihood of an undirected graph, where a pair is an edge with chance 1/(1 + e^(d − γ)).

Edges always count exactly. The other pairs do too in a small graph. In a larger one the nodes are dealt into random
blocks, and the pairs within blocks stand for all: an unbiased estimate whose cost is linear in the graph.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from gdbembed.graph.graph import Graph
from gdbembed.selection.geometry import distance, factors

BLOCK = 192
FAR = 1e4  # a distance at which a pair adds nothing


class AllPairs:
    def __init__(self, graph: Graph, device: str, exact_up_to: int, seed: int = 0) -> None:
        def tensor(array: Any) -> Tensor:
            return torch.tensor(array, device=device)

        self.nodes = graph.num_nodes
        self.count = graph.num_pairs // 2
        self.device = device
        self.indptr = tensor(graph.indptr)
        self.ends = tensor(np.stack([graph.sources, graph.indices], dtype=np.int64))
        self.types = tensor(graph.nodes.type_ids.astype(np.int64))
        self.apart = tensor(~graph.joined)
        self.blocks = 1 if self.nodes <= exact_up_to else -(-self.nodes // BLOCK)
        self.size = self.nodes // self.blocks
        self.weight = self.nodes * (self.nodes - 1) / (self.blocks * self.size * (self.size - 1))
        self.random = torch.Generator(device).manual_seed(seed)
        self._whole = self._deal(torch.arange(self.nodes, device=device)) if self.blocks == 1 else None

    def _deal(self, order: Tensor) -> tuple[Tensor, Tensor]:
        """The members of each block, and the flat places of the pairs there that are edges, loops or impossible."""
        members = order[: self.blocks * self.size].view(self.blocks, self.size)
        place = order.argsort()
        u, v = place[self.ends]
        together = ((u // self.size == v // self.size) & (u < members.numel())).nonzero()[:, 0]
        own = torch.arange(members.numel(), device=self.device)
        skipped = [u[together] * self.size + v[together] % self.size, own * self.size + own % self.size]
        if self.apart.any():
            skipped.append(
                self.apart[self.types[members][:, :, None], self.types[members][:, None, :]].flatten().nonzero()[:, 0]
            )
        return members, torch.cat(skipped)

    def deal(self) -> tuple[Tensor, Tensor]:
        return self._whole or self._deal(torch.randperm(self.nodes, generator=self.random, device=self.device))

    def sparse(self, values: Tensor) -> Tensor:
        with warnings.catch_warnings(action="ignore"):  # torch calls this layout a beta
            return torch.sparse_csr_tensor(self.indptr, self.ends[1], values, (self.nodes,) * 2, check_invariants=False)

    def edge_gaps(self, left: Tensor, right: Tensor) -> Tensor:
        return torch.sparse.sampled_addmm(
            self.sparse(left.new_zeros(self.ends.shape[1])), left, right.T, beta=0
        ).values()

    def distances(
        self, tangent: Tensor, curvature: float, samples: int
    ) -> tuple[Tensor, Sequence[Callable[[], Tensor]]]:
        """Those of the edges, and a function for those of each sample of the other pairs, which are too many to keep.
        Every pair comes in both directions.
        """
        left, right = factors(tangent, tangent.new_tensor(curvature))

        def others(members: Tensor, skipped: Tensor) -> Tensor:
            return distance(left[members] @ right[members].mT, curvature)[0].flatten().index_fill_(0, skipped, FAR)

        dealt = [partial(others, *self.deal()) for _ in range(samples if self.blocks > 1 else 1)]
        return distance(self.edge_gaps(left, right), curvature)[0], dealt

    def turning_stiffness(self, tangent: Tensor, curvature: Tensor) -> Tensor:
        """About how sharply each point's edges resist a change of its direction, as a column."""
        left, right = factors(tangent, curvature)
        sine = distance(self.edge_gaps(left, right), float(curvature))[1]
        arm = left[:, 2:].norm(dim=1, keepdim=True)
        return arm * (self.sparse(1 / sine.clamp(min=1)) @ arm)

    def loss(self, tangent: Tensor, curvature: Tensor, gamma: Tensor) -> Tensor:
        """A stand-in for the negative log-likelihood that has its gradient, though not its value."""
        left, right = factors(tangent, curvature)
        with torch.no_grad():
            members, skipped = self.deal()
            known = float(curvature), float(gamma)
            by_gap, *on_edges = _derivatives(self.edge_gaps(left, right).float(), *known, None)
            to_left = self.sparse(by_gap.double()) @ right
            others = right[members]
            by_gap, *on_others = _derivatives((left[members] @ others.mT).float(), *known, skipped)
            to_left.index_add_(0, members.flatten(), (by_gap.double() @ others).flatten(0, 1), alpha=self.weight)
            by_curvature, by_gamma = ((first + self.weight * second) / 2 for first, second in zip(on_edges, on_others))
            # The gap is symmetric, so moving the left factor alone counts each pair once. That misses only K's own
            # part in the right factor, −K·lift·lift'.
            by_curvature = by_curvature - (to_left[:, 1] @ left[:, 0]) / 2
        return (to_left * left).sum() + by_curvature * curvature + by_gamma * gamma


def _derivatives(gap: Tensor, curvature: float, gamma: float, skipped: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """The loss's derivative by each gap, and its total derivatives by K and γ. With no `skipped`, the pairs are edges."""
    length, sine = distance(gap.clone(), curvature)
    excess = (gamma - length).sigmoid_()  # the chance of an edge, less whether there is one
    excess = excess.sub_(1) if skipped is None else excess.flatten().index_fill_(0, skipped, 0).view_as(gap)
    by_gamma = excess.sum()
    moment = excess.flatten() @ length.flatten()
    if abs(curvature) < 1e-4:
        return -excess / sine, -(excess * length**3).sum() / 24, by_gamma
    by_gap = excess.div_(sine).neg_()
    return by_gap, (by_gap.flatten() @ gap.flatten() + moment / 2) / curvature, by_gamma


def negative_log_likelihood(edges: Tensor, others: Tensor, weight: float, gamma: float) -> float:
    return float(softplus(edges - gamma).sum() + weight * softplus(gamma - others).sum()) / 2
