"""Given pairs and weights, and what float64 autograd makes of them."""

import ctypes

import numpy as np
import torch

from gdbembed import models
from gdbembed.engines import cpu_code
from gdbembed.engines.eager import EagerEngine
from gdbembed.engines.layout import Layout
from gdbembed.runtime.spill import aligned

FREE_CODES = ["vbc-box, with none always on", "gbc-box, with none always on"]
NODES = 20
PAIRS = np.array([(u, v) for u in range(NODES) for v in ((u + 1) % NODES, (u + 7) % NODES)]).T
WEIGHTS = np.random.default_rng(0).normal(size=PAIRS.shape[1])  # positive for an edge, negative for a negative
REGULARIZATION = 1.5
SATURATION = 0.01


def random_state(name, dim, published=False, relations=0):
    """Parameters that give energies of a few units, where every term has a slope."""
    name, _, has_free_codes = name.partition(", ")
    dim = (
        min(dim, 5) if has_free_codes else dim
    )  # float32 rounds a long count of soft codes, and the charge magnifies that
    options = {"d_bin": dim} if has_free_codes else {}
    layout, random = Layout(models.create(name, dim, **options).with_relations(relations)), np.random.default_rng(1)
    model, shape = layout.model, (NODES, layout.width)
    point = random.normal(size=shape) + 1
    point *= random.uniform(0.3, 0.9, (NODES, 1)) ** (name != "spherical") / np.linalg.norm(
        point, axis=1, keepdims=True
    )
    values = {
        "point": point,
        "target": random.normal(size=shape),
        "lo": -random.random(shape) * 9 / dim,
        "hi": random.random(shape) * 9 / dim,
    }
    values = {p.name: values.get(p.name, random.uniform(0.2, 0.9, shape)) for p in model.fields()}
    values |= {
        p.name: random.uniform(0.1, 1, (relations, layout.width) if relations else layout.width) for p in model.shared()
    } | {p.name: 1.3 for p in model.scalars()}
    if has_free_codes:  # so that pairs have about one dimension, some less and some more
        scale = (3.3 / dim) ** 0.5 if name == "vbc-box" else 1.7 / dim
        values |= {key: scale * value for key, value in values.items() if key.startswith("code")}
    values |= {} if published else {key: max(value, 0.05) for key, value in model.training_constants(0).items()}
    return layout, layout.pack(
        values | {"saturation": SATURATION, "adversarial": 1, "regularization": REGULARIZATION}, NODES
    )


def autograd(layout, state, pairs=PAIRS, weights=WEIGHTS):
    """Each pair's energy, the total loss, and its gradients by the table and by the learned part of the shared row."""
    table, shared = (
        torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in (state.table, state.shared)
    )
    energy, weights = EagerEngine(layout, state, "cpu").pair_energy(*table[pairs], shared=shared), torch.tensor(weights)
    loss = weights @ torch.where(weights > 0, energy, (1 + SATURATION - (-energy).exp()).log())
    to_table, to_shared = torch.autograd.grad(loss, [table, shared], materialize_grads=True)
    learned = np.zeros(layout.shared)
    for parameter in (*layout.model.shared(), *layout.model.scalars()):
        learned[layout.span(parameter.name)] = 1
    return energy.detach().numpy(), loss.item(), to_table.numpy(), to_shared.numpy() * learned


def assert_close(found, expected, tolerance=2e-4):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance * max(np.median(np.abs(expected)), 1))


def call(address, *arrays):
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))(address)(*(array.ctypes.data for array in arrays))


def fused_gradients(layout, table, shared):
    """The CPU code's loss over PAIRS with WEIGHTS, and its gradients by the table and by this shared row."""
    to_table, to_shared, io = aligned(*table.shape), aligned(layout.shared), np.zeros(2, np.float32)
    for u, v, io[0] in zip(*PAIRS, WEIGHTS):
        call(cpu_code.pair_gradient(layout.model), shared, table[u], table[v], to_shared, to_table[u], to_table[v], io)
    return io[1], to_table, to_shared
