"""Every engine against the statement in `gdbembed.sampling.negatives`.

`vector` with one dimension for each node can give each pair any energy. With a learning rate of 0, an epoch's loss then
shows which pairs were drawn, and with what weights.
"""

import numpy as np
import pyarrow as pa
import pytest

from gdbembed import Graph, models
from gdbembed.engines.engine import Epoch
from gdbembed.engines.layout import Layout
from gdbembed.sampling.negatives import NEARBY_HOPS, NEARBY_WEIGHT, NEGLIGIBLE, Negatives, hub_discounts
from tests.support.engines import ENGINES

NODES, FIRST_OF_B, SATURATION = 16, 10, 0.01
TYPES = (np.arange(NODES) >= FIRST_OF_B).astype(int)
random = np.random.default_rng(0)
IS_EDGE = (random.random((NODES, NODES)) < np.linspace(0.1, 0.7, NODES)) & (TYPES == 0)[:, None]
np.fill_diagonal(IS_EDGE, False)
IS_NEGATIVE = ~IS_EDGE & ~np.eye(NODES, dtype=bool)
EDGES = np.argwhere(IS_EDGE)
GRAPH = Graph.from_batches([pa.record_batch([*EDGES.T, *TYPES[EDGES.T]], ["src", "dst", "src_type", "dst_type"])])
DISCOUNTS = hub_discounts(GRAPH, 1.0)
# Edges, loops and pairs of types that no edge joins look certain, so any one that is drawn takes all the odds and has the most loss.
LOGITS = np.where(IS_NEGATIVE & (TYPES == 0)[:, None], random.normal(-2.5, 1.5, IS_EDGE.shape), 12)


def mean_loss(make_engine, logits, negatives, epochs):
    layout = Layout(models.create("vector", NODES))
    values = {"point": np.eye(NODES), "target": logits.T, "adversarial": 1, "saturation": SATURATION}
    engine = make_engine(layout, layout.pack(values, NODES))
    engine.attach(GRAPH, 0, DISCOUNTS)
    return np.mean([engine.run(Epoch(number, *layout.rules(0, 0, False), negatives)) for number in range(epochs)])


def by_the_statement(logits, negatives):
    energy = np.logaddexp(0, -logits)
    miss = 1 - np.exp(-energy) + SATURATION
    odds, loss = np.exp(-energy) / miss * IS_NEGATIVE, -np.log(miss) * IS_NEGATIVE
    step = (IS_EDGE | IS_EDGE.T) / (IS_EDGE | IS_EDGE.T).sum(axis=1, keepdims=True)
    stops = np.mean([np.linalg.matrix_power(step, hops + 1) for hops in range(NEARBY_HOPS)], axis=0)
    draw, total = np.random.default_rng(1), 0
    for u, v in EDGES:
        sources, targets = (np.flatnonzero(TYPES[end] == TYPES) for end in (u, v))
        by_source, by_target = loss[:, v] * DISCOUNTS[v, 0], loss[u] * DISCOUNTS[u, 1]
        a = draw.choice(sources, (2000, negatives.candidates // 2))
        of_b = TYPES[draw.integers(NODES, size=(2000, 1))] == 1  # sources have edges to both types
        b = draw.integers(np.where(of_b, FIRST_OF_B, 0), np.where(of_b, NODES, FIRST_OF_B), a.shape)
        pool_odds = np.hstack([odds[a, v], odds[u, b]])
        weighted = (pool_odds * np.hstack([by_source[a], by_target[b]])).sum(axis=1)
        sums = pool_odds.sum(axis=1)
        uniform = np.mean(weighted / sums.clip(min=NEGLIGIBLE) * (sums > NEGLIGIBLE))
        nearby = (stops[u, sources] @ by_source[sources] + stops[v, targets] @ by_target[targets]) / 2
        total += energy[u, v] + negatives.weight * uniform + negatives.nearby * NEARBY_WEIGHT * nearby
        total += negatives.reverse_weight * loss[v, u] * (TYPES[u] == TYPES[v])
    return total / len(EDGES)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Triton's interpreter computes padding too
@pytest.mark.parametrize("make_engine", ENGINES.values(), ids=ENGINES)
@pytest.mark.parametrize(
    ("negatives", "shift", "epochs", "tolerance"),
    [
        (Negatives(32, 8.0), 0, 12, 0.1),
        (Negatives(224, 8.0), 0, 4, 0.1),
        (Negatives(2, 0.0, nearby=2), 5, 6, 0.12),
        (Negatives(2, 0.0, reverse_weight=3.0), 0, 1, 1e-3),
        (Negatives(32, 1e6), -20, 1, 0.01),
    ],
    ids=["uniform", "many", "nearby", "reverse", "negligible"],
)
def test_an_epochs_loss_is_the_expected_one(make_engine, negatives, shift, epochs, tolerance):
    logits = np.where(LOGITS < 12, LOGITS + shift, LOGITS)
    expected = by_the_statement(logits, negatives)
    assert mean_loss(make_engine, logits, negatives, epochs) == pytest.approx(expected, rel=tolerance, abs=1e-5)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("make_engine", ENGINES.values(), ids=ENGINES)
def test_an_edge_meets_negatives_of_the_other_types_that_its_source_may_link_to(make_engine):
    """Only edges into the first type are trained on, and only negatives of the second have any odds."""
    layout = Layout(models.create("vector", NODES))
    logits = np.where(IS_EDGE, 30, np.where(TYPES == 1, 0, -30))
    engine = make_engine(
        layout,
        layout.pack({"point": np.eye(NODES), "target": logits.T, "adversarial": 1, "saturation": SATURATION}, NODES),
    )
    engine.attach(GRAPH.without(*EDGES[TYPES[EDGES[:, 1]] == 1].T), 0, DISCOUNTS, GRAPH)
    losses = [engine.run(Epoch(number, *layout.rules(0, 0, False), Negatives(32, 8.0))) for number in range(8)]
    assert min(losses) < 1e-3 and max(losses) > 0.1
