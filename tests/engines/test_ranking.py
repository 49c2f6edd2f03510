"""Every engine with relations: against autograd, and against the statement in `gdbembed.sampling.ranking`."""

import numpy as np
import pytest
import torch

from gdbembed import models
from gdbembed.engines.cpu import CpuEngine
from gdbembed.engines.eager import EagerEngine
from gdbembed.engines.engine import Epoch
from gdbembed.engines.layout import RATE, Layout
from gdbembed.graph.triples import all_triples
from gdbembed.models.core.base import Symbols
from gdbembed.models.core.module import EnergyModule, evaluate, native
from gdbembed.sampling.negatives import NEARBY_HOPS, Negatives
from gdbembed.sampling.ranking import stratum_start
from tests.support.engines import ENGINES, gpu_engine
from tests.support.reference import NODES, PAIRS, REGULARIZATION, WEIGHTS, assert_close, fused_gradients, random_state
from tests.support.relations import MODELS, graph_of_triples

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Triton's interpreter computes padding too
random = np.random.default_rng(0)
TRIPLES = [(node, "a", int(random.integers(4))) for node in range(NODES)]
TRIPLES += [(int(u), "b", int(v)) for u, v in random.integers(NODES, size=(30, 2))]
GRAPH = graph_of_triples(TRIPLES)


def module_of(layout, state):
    return EnergyModule(layout.model, layout.unpack(state)).double()


@pytest.mark.parametrize("name", MODELS)
def test_fused_energies_and_gradients_equal_autograd(name):
    layout, state = random_state(name, 21, published=True, relations=2)
    module, engine = module_of(layout, state), CpuEngine(layout, state)
    energy = module(torch.tensor(PAIRS), torch.ones(PAIRS.shape[1], dtype=torch.long))
    expected = energy.detach().numpy()
    assert_close(engine.energy(*PAIRS, 1), expected, 1e-5)
    assert_close(engine.sweep(PAIRS[0], "u", 1)[np.arange(len(energy)), PAIRS[1]], expected)
    assert_close(engine.sweep(PAIRS[1], "v", 1)[np.arange(len(energy)), PAIRS[0]], expected)
    assert not np.allclose(engine.energy(*PAIRS, 0), expected)

    layout, state = random_state(name, 21, relations=2)
    eager = EagerEngine(layout, state, "cpu")
    table, shared = (torch.tensor(a, dtype=torch.float64, requires_grad=True) for a in (state.table, state.shared[1]))
    u, v = table[PAIRS[:, WEIGHTS > 0]]
    values = eager._fields("u", u) | eager._fields("v", v) | eager._shared(shared)
    penalty = REGULARIZATION * evaluate(native((layout.model.penalty(*map(Symbols, "uvc")),)), values)[0].sum()
    loss = torch.tensor(WEIGHTS) @ eager.pair_energy(*table[PAIRS], shared=shared) + penalty
    to_table, to_shared = (gradient.numpy() for gradient in torch.autograd.grad(loss, [table, shared]))
    _, found, found_shared = fused_gradients(layout, state.table, state.shared[1])
    assert_close(found, to_table)
    is_learned = layout.rules(1, 0, False)[1][RATE] > 0
    assert_close(found_shared[is_learned], to_shared[is_learned])


@pytest.mark.parametrize("name", ["vector", "vbc-box", "gbc-box", "hyperbolic"])
def test_the_gpu_scores_and_steps_as_the_eager_engine_does(name):
    slots = random.integers(NODES, size=(2, 32, 4))
    weights = random.uniform(0.1, 1, slots.shape).astype(np.float32) * np.float32([1, 0, 1, -1])
    slots[1, 20:], weights[1, 20:], slots[0, :5, 3], weights[0, :5, 3] = -1, 0, -1, 0
    results = []
    for make_engine in (ENGINES["eager"], gpu_engine):
        engine = make_engine(*random_state(name, 21, relations=2))
        engine.attach(GRAPH, 0, None)
        engine.gradients = engine.state.table.new_zeros(slots.size, engine.layout.row)
        relations, nodes = engine.from_host(np.array([1, 0])), engine.from_host(slots.astype(np.int32))
        ends = nodes.clamp(min=0)
        found = [engine.chunk_energies(relations, ends[..., :2], ends[..., 2:])]
        found += [engine.pool_energies(relations, ends[..., 0], ends[:, :9, 1], end) for end in "uv"]
        found += [engine.sweep(PAIRS[0, :3], "v", 1), engine.from_host(engine.energy(*PAIRS, 1))]
        engine.step(
            relations, nodes, engine.from_host(weights), *map(engine.from_host, engine.layout.rules(0.5, 0, False))
        )
        results.append([engine.to_host(part) for part in (*found, *vars(engine.state).values())])
    for found, expected in zip(results[1], results[0]):
        assert_close(found, expected, 2e-3)


def by_the_statement(engine, nearby):
    """With so many candidates that every usual end is one, and that the uniform ones come close to their mean."""
    triples = all_triples(GRAPH)
    around = GRAPH.undirected().adjacency(np.float64).toarray()
    step = around / around.sum(axis=1, keepdims=True)
    stops = np.mean([np.linalg.matrix_power(step, hops + 1) for hops in range(NEARBY_HOPS)], axis=0)
    total = 0
    for *ends, relation in triples.T:
        for end in range(2):
            kept, answer = ends[1 - end], ends[end]
            energies = engine.sweep(np.array([kept]), "vu"[end], relation)[0]
            is_kept = np.arange(NODES) == kept
            worth = (
                1
                + np.isin(range(NODES), triples[end, triples[2] == relation])
                + np.where(is_kept, 1, nearby * stops[kept])
            )
            worth[answer] = 0
            total += np.log1p(worth @ np.exp(energies[answer] - energies))
    return total / triples.shape[1]


@pytest.mark.parametrize("make_engine", ENGINES.values(), ids=ENGINES)
@pytest.mark.parametrize("nearby", [0, 12])
def test_an_epochs_loss_is_the_expected_one(make_engine, nearby):
    layout, state = random_state("vector", 8, relations=2)
    state.table *= 0.4
    expected = by_the_statement(CpuEngine(layout, state), nearby)
    engine = make_engine(layout, state)
    engine.attach(GRAPH, 0, None)
    loss = engine.run(Epoch(0, *layout.rules(0, 0, False), Negatives(1024, 1.0, nearby=nearby, draws=2)))
    assert loss == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("make_engine", ENGINES.values(), ids=ENGINES)
def test_epochs_lower_the_loss_and_leave_a_relation_without_edges_alone(make_engine):
    layout, state = random_state("vector", 8, relations=3)
    before = state.shared.copy()
    engine = make_engine(layout, state)
    engine.attach(GRAPH, 0, None)
    losses = [
        engine.run(Epoch(n, *layout.rules(0.5, 0, False), Negatives(32, 1.0, nearby=1, draws=2))) for n in range(4)
    ]
    moved = (engine.to_host(engine.state.shared) != before).any(axis=1)
    assert losses[-1] < losses[0] and moved.tolist() == [True, True, False]


@pytest.mark.parametrize(("strata", "count"), [(1, 1), (5, 5), (128, 129), (128, 10**7)])
def test_the_runs_of_usual_ends_cover_them_once_and_begin_with_single_nodes(strata, count):
    starts = [stratum_start(stratum, strata, count) for stratum in range(strata + 1)]
    assert (
        (starts[0], starts[-1]) == (0, count)
        and np.diff(starts).min() >= 1
        and np.diff(starts)[0] <= 1 + count / strata**3
    )


def test_a_layout_has_a_shared_row_for_each_relation():
    layout = Layout(models.create("hyperbolic", 3).with_relations(3))
    values = layout.unpack(layout.pack({"gamma": [1, 2, 3], "scale": np.eye(3)}, 2))
    assert values["gamma"] == [1, 2, 3] and np.array_equal(values["scale"], np.eye(3))
