"""The yardstick: VBC boxes as one would write them in PyTorch, with 32 negatives an edge and no sampling of gradients."""

import time

import numpy as np
import torch
from torch.nn.functional import softplus

NEGATIVES, TAU = 32, 0.01


def loss_of(sources, targets):
    """Each argument is (edges, 1 + negatives, 3 × dim): centres, raw widths and raw codes."""

    def box(rows):
        centre, width, code = rows.chunk(3, dim=-1)
        half = softplus(width)
        return centre - half, centre + half, code.sigmoid()

    (u_lo, u_hi, u_code), (v_lo, v_hi, v_code) = box(sources), box(targets)
    overlap = -TAU * (torch.logaddexp(-u_hi / TAU, -v_hi / TAU) + torch.logaddexp(u_lo / TAU, v_lo / TAU))
    energy = (u_code * v_code * (softplus(v_hi - v_lo) / softplus(overlap)).log()).sum(-1)
    missed = -(-torch.expm1(-energy[:, 1:].clamp(min=1e-6))).log()
    return energy[:, 0].sum() + ((missed - energy[:, 1:]).detach().softmax(-1) * missed).sum()


def edges_a_second(graph, batch=1024, steps=30, device="cpu", sparse=False, compiled=False, dim=43):
    """With dense Adam, as is usual; or `sparse`, adding each gradient to its own row, which is far cheaper on a large table."""
    edges = torch.from_numpy(np.stack([graph.sources, graph.indices], dtype=np.int64)).to(device)
    table = (0.05 * torch.randn(graph.num_nodes, 3 * dim, device=device)).requires_grad_(not sparse)
    adam = torch.optim.Adam([table], 0.01)
    loss = torch.compile(loss_of, dynamic=False) if compiled else loss_of
    for step in range(-3, steps):
        if step == 0:
            table[0, 0].item()  # waits for the device
            began = time.perf_counter()
        ends = edges[:, torch.randint(edges.shape[1], (batch,), device=device), None].repeat(1, 1, 1 + NEGATIVES)
        drawn = torch.randint(graph.num_nodes, (2, batch, NEGATIVES // 2), device=device)
        ends[0, :, 1::2], ends[1, :, 2::2] = drawn
        if sparse:
            rows = [table[end].requires_grad_() for end in ends]
            for end, gradient in zip(ends, torch.autograd.grad(loss(*rows), rows)):
                table.index_add_(0, end.flatten(), gradient.flatten(0, 1), alpha=-0.001)
        else:
            adam.zero_grad()
            loss(*(torch.nn.functional.embedding(end, table) for end in ends)).backward()
            adam.step()
    table[0, 0].item()
    return steps * batch / (time.perf_counter() - began)
