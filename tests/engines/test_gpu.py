"""The generated GPU kernels. With a card they run on it; without one, through Triton's interpreter."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch

import gdbembed
from gdbembed import InputError, models
from gdbembed.engines.eager import EagerEngine, update_shared
from gdbembed.engines.engine import Epoch
from gdbembed.engines.layout import PENALTY, Layout
from gdbembed.graph.graph import Graph
from gdbembed.sampling.negatives import Negatives
from tests.support.events import visits
from tests.support.graphs import communities, community_edges, edge_set, graph_of, shopping_edges
from tests.support.learning import UNTRAINED, precision
from tests.support.reference import FREE_CODES, NODES, PAIRS, assert_close, autograd, random_state
from tests.support.relations import MODELS, films, graph_of_triples

gpu = pytest.importorskip("gdbembed.engines.gpu", reason="Triton is not installed")
CARD = torch.cuda.is_available()
DEVICE = "cuda" if CARD else "cpu"
needs_card = pytest.mark.skipif(not CARD, reason="needs a CUDA card")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter computes padding too


def attached(layout, state, graph):
    engine = gpu.GpuEngine(layout, state, DEVICE)
    engine.attach(graph, 0, np.ones((graph.num_nodes, 2), np.float32))
    return engine


@pytest.mark.parametrize("name", [*models.NAMES, *FREE_CODES])
def test_energies_gradients_and_updates_equal_the_float64_reference(name):
    layout, state = random_state(name, 21)
    reference = EagerEngine(layout, layout.pack(layout.unpack(state), NODES), "cpu")
    # Each edge brings its reverse, a negative that replaces its target, and one that replaces its source.
    (u, v), weights = PAIRS[:, :32], np.random.default_rng(0).uniform(0.1, 1, (32, 4)) * [1, 1, 1, -1]
    nodes = np.stack([u, v, (u + 3) % NODES, (v + 5) % NODES], axis=1)
    pairs = np.hstack([nodes[:, ends].T for ends in ([0, 1], [1, 0], [0, 2], [3, 1])])
    energy, loss, to_table, to_shared = autograd(layout, state, pairs, (weights * [1, -1, -1, 1]).T.ravel())

    engine = attached(layout, state, communities(NODES))
    assert_close(engine.energy(*pairs), energy, 1e-5)
    for end, (anchors, others) in {"u": pairs[:, :9], "v": pairs[::-1, :9]}.items():
        assert_close(engine.to_host(engine.sweep(anchors, end))[np.arange(9), others], energy[:9])
    engine.nodes[:128], engine.weights[:128] = engine.from_host(nodes.ravel()), engine.from_host(weights.ravel())
    engine.slot_of[:] = engine.from_host(np.unique(nodes, return_index=True)[1])
    engine.differentiate(32, 4, True, losses := torch.zeros(32, device=DEVICE))
    assert_close(losses.sum().item(), loss)
    assert_close(engine.to_host(engine.gradients[engine.slot_of.long()]), to_table)
    assert_close(engine.to_host(engine.to_shared), to_shared)

    rules, shared_rules = map(torch.tensor, layout.rules(0.5, 0.01, False))
    reference.update(torch.arange(NODES), torch.tensor(to_table).float(), rules)
    update_shared(reference.state, torch.tensor(to_shared).float() + 32 * shared_rules[PENALTY], shared_rules)
    engine.update(32, 4, rules.to(DEVICE), shared_rules.to(DEVICE))
    for part in ("table", "accumulator", "shared_accumulator"):
        assert_close(engine.to_host(getattr(engine.state, part)), getattr(reference.state, part).numpy(), 1e-3)
    for key, value in layout.unpack(reference.host_state()).items():
        assert_close(layout.unpack(engine.host_state())[key], value, 1e-3)
    assert not engine.gradients.any() and not engine.to_shared.any()


def test_negatives_are_no_edges_keep_their_types_and_follow_their_odds(monkeypatch):
    src, dst = zip(*shopping_edges())
    graph = Graph.from_batches(
        [pa.record_batch({"src": src, "dst": dst, "src_type": ["a"] * len(src), "dst_type": ["b"] * len(src)})]
    )
    layout, point = Layout(models.create("euclidean", 1)), 30.0 * (np.arange(70) % 2)[:, None]
    monkeypatch.setattr(gpu, "BATCHES", 0.5)
    engine = attached(
        layout, layout.pack({"point": point, "gamma": 1, "adversarial": 1, "saturation": 0.01}, 70), graph
    )
    engine.choose(Negatives(32, 1.0, 1.0, 2), engine.chunks, 0, 32 * len(engine.chunks), 5)
    nodes, weights = (
        engine.to_host(array)[: 6 * 32 * len(engine.chunks)].reshape(-1, 6) for array in (engine.nodes, engine.weights)
    )
    assert sorted(map(tuple, nodes[nodes[:, 0] >= 0, :2].tolist())) == sorted(edge_set(graph))
    edge, slot = np.nonzero(nodes[:, 2:] >= 0)
    other, new_target = nodes[edge, slot + 2], weights[edge, slot + 2] > 0
    u, v = np.where(new_target, nodes[edge, 0], other), np.where(new_target, other, nodes[edge, 1])
    assert np.sum(slot < 2) == 2 * graph.num_edges and np.any(slot >= 2) and 0.3 < new_target.mean() < 0.7
    assert (u < 40).all() and (v >= 40).all() and not set(zip(u.tolist(), v.tolist())) & edge_set(graph)
    assert (point[u] == point[v])[slot < 2].all() and not weights[:, 1].any()


def test_an_epoch_lowers_the_loss():
    layout, state = random_state("vbc-box", 5)
    engine = attached(layout, state, communities(NODES, 3))
    losses = [engine.run(Epoch(number, *layout.rules(0.3, 0, False), Negatives(8, 1.0))) for number in range(4)]
    assert losses[-1] < losses[0]


@pytest.mark.skipif(CARD, reason="with a card, the kernels are compiled by running them")
def test_every_model_compiles_for_sm_90():
    environment = {key: value for key, value in os.environ.items() if key != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "tests.support.compile_for_sm90"]
    halves = [
        subprocess.Popen([*command, *models.NAMES[half::2]], env=environment, stdout=subprocess.PIPE, text=True)
        for half in (0, 1)
    ]
    lines = sorted(line for half in halves for line in half.communicate()[0].splitlines())
    pools = dict.fromkeys(("vector", "gbc-box", "hyperbolic"), "score_pools ")
    assert lines == sorted(
        f"{name} choose differentiate fill_bloom score_all score_pairs {pools.get(name, '')}update"
        for name in models.NAMES
    )


@pytest.mark.skipif(CARD, reason="needs a machine without a card")
def test_asking_for_a_missing_card_is_a_clear_error():
    with pytest.raises(InputError, match="no CUDA card"):
        gdbembed.train(communities(), device="cuda")


def test_a_model_that_cannot_fit_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(gpu, "free_bytes", lambda device: 2**29)
    with pytest.raises(InputError, match=r"needs 5\d\d MiB on the card, and 512 MiB is free"):
        gpu.check_fit(Layout(models.create("vbc-box", 512)), 1000, 5000, "cuda")


def with_hubs():
    random = np.random.default_rng(0)
    return graph_of([*community_edges(8000, 8, reach=40), *((int(n), 2) for n in random.choice(8000, 3000))])


@needs_card
@pytest.mark.parametrize("name", models.NAMES)
def test_the_card_learns_as_much_as_the_cpu(name):
    untrained = precision(name, 2000, dim=21, **UNTRAINED)
    cpu, card = (precision(name, 2000, dim=21, epochs=60, device=device) - untrained for device in ("cpu", "cuda"))
    assert card > 0.7 * cpu > 0


@needs_card
@pytest.mark.parametrize("name", models.NAMES)
def test_held_out_auc_and_answers_match_the_cpus(name):
    cpu, card = (gdbembed.train(with_hubs(), name, dim=21, device=device) for device in ("cpu", "cuda"))
    assert card.metrics["auc"] > cpu.metrics["auc"] - 0.002
    on_card = card.successors(50, 20)
    assert [row["probability"] for row in replace(card, device="cpu").successors(50, 20)] == pytest.approx(
        [row["probability"] for row in on_card], 1e-4
    )


@needs_card
def test_long_training_does_not_decay_and_edges_can_stream_from_the_host(monkeypatch):
    cpu, card = (
        gdbembed.train(with_hubs(), "vbc-box", dim=21, epochs=100, device=device) for device in ("cpu", "cuda")
    )
    monkeypatch.setattr(gpu.GpuEngine, "_fits", lambda self, size: False)
    streamed = gdbembed.train(with_hubs(), "vbc-box", dim=21, epochs=100, device="cuda")
    assert min(card.metrics["auc"], streamed.metrics["auc"]) > cpu.metrics["auc"] - 0.002


@needs_card
@pytest.mark.parametrize("name", MODELS)
def test_the_card_learns_relations_as_well_as_the_cpu(name):
    graph = graph_of_triples(films(2000))
    cpu, card = (
        gdbembed.train(graph, name, params=64, suggestions=0, device=device).metrics for device in ("cpu", "cuda")
    )
    assert card["mrr"] > 0.85 * cpu["mrr"]


@needs_card
@pytest.mark.parametrize("columns", [("src", "dst", "time"), ("src", "dst", "rel", "time")])
def test_the_card_forecasts_as_well_as_the_cpu(columns):
    graph = gdbembed.Graph.from_edges(**{name: visits()[name] for name in columns})
    cpu, card = (gdbembed.train(graph, "vector", dim=16, device=device).metrics for device in ("cpu", "cuda"))
    assert card["auc"] > cpu["auc"] - 0.02
    assert card["suggestions"]["hits_at_10"] > 0.9 * cpu["suggestions"]["hits_at_10"]
