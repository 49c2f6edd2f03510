"""Every model's generated CPU code against the float64 module."""

import numpy as np
import pytest
import torch

from gdbembed import models
from gdbembed.engines import cpu_code
from gdbembed.engines.cpu import CpuEngine
from gdbembed.engines.eager import EagerEngine
from gdbembed.engines.layout import Layout
from gdbembed.runtime.spill import aligned
from tests.support.reference import FREE_CODES, PAIRS, assert_close, autograd, call, fused_gradients, random_state


@pytest.mark.parametrize("name", [*models.NAMES, *FREE_CODES])
@pytest.mark.parametrize("dim", [5, 70])
def test_fused_energies_and_gradients_equal_autograd(name, dim):
    layout, state = random_state(name, dim)
    energy, loss, to_table, to_shared = autograd(layout, state)
    engine = CpuEngine(layout, state)
    assert_close(engine.energy(*PAIRS), energy, 1e-5)
    assert_close(engine.sweep(PAIRS[0], "u")[np.arange(len(energy)), PAIRS[1]], energy)
    assert_close(engine.sweep(PAIRS[1], "v")[np.arange(len(energy)), PAIRS[0]], energy)
    found_loss, found, found_shared = fused_gradients(layout, state.table, state.shared)
    assert_close(found_loss, loss)
    assert_close(found, to_table)
    assert_close(found_shared, to_shared)


@pytest.mark.parametrize("name", models.NAMES)
def test_the_fused_update_equals_the_eager_one(name):
    layout, state = random_state(name, 21)
    gradient, rules = autograd(layout, state)[2].astype(np.float32), layout.rules(0.5, 0, False)[0]
    eager = EagerEngine(layout, layout.pack(layout.unpack(state), len(gradient)), "cpu")
    eager.update(torch.arange(len(gradient)), torch.tensor(gradient), torch.tensor(rules))
    for node in range(len(gradient)):
        call(
            cpu_code.row_update(layout.model),
            state.shared,
            state.table[node],
            gradient[node],
            state.accumulator[node:],
            rules,
        )
    assert_close(state.table, eager.state.table.numpy())
    assert_close(state.accumulator, eager.state.accumulator.numpy())
    assert not gradient.any()


def test_hyperbolic_gradients_are_finite_at_the_edge_of_the_ball():
    layout = Layout(models.create("hyperbolic", 2))
    state = layout.pack(
        {"point": [[1 - 4e-6, 0], [1 - 4e-6, 0], [0, 4e-6 - 1]], "gamma": 10, "radius": 1, "saturation": 0.01}, 3
    )
    found, io = aligned(3, layout.row), np.array([1, 0], np.float32)
    for v in (1, 2):
        call(
            cpu_code.pair_gradient(layout.model),
            state.shared,
            state.table[0],
            state.table[v],
            aligned(layout.shared),
            found[0],
            found[v],
            io,
        )
    assert np.isfinite(found).all() and found[2].any()
