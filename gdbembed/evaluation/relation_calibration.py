"""The base rates and the calibration of each relation, from a sample of its absent edges.

A ranking loss leaves each relation's energies at a level of their own. An offset for each edge set brings them to one
scale, on which a set's absent edges have a sum of e^−energy in proportion to its edges.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gdbembed.engines.relation_scorer import RelationScorer
from gdbembed.evaluation.base_rates import log_sum
from gdbembed.evaluation.calibration import Energies, calibrate
from gdbembed.graph.triples import RELATION, Relations, Triples, grouped

SWEPT_PAIRS = 150_000_000  # about how many energies the sample may take
SOURCES = 8, 400  # of each edge set, within that: the fewest and the most
LOWEST, OTHERS = 24, 40  # energies that are kept of each source's row: those that hold most of the sum, and random ones
FEWEST_EDGES = 30  # for a relation to have a calibration of its own
LEVEL = 10.0  # the energy of an absent edge that has one edge's share of the sum. It keeps energies above zero


class AbsentEdges(NamedTuple):
    energy: np.ndarray  # with its offset
    weight: np.ndarray  # how many absent edges it stands for
    relation: np.ndarray


def with_base_rates(scorer: RelationScorer, trained_on: Relations, seed: int) -> tuple[RelationScorer, AbsentEdges]:
    edge_sets, nodes = scorer.relations.edge_sets, trained_on.graph.nodes
    random = np.random.default_rng([seed, 22])
    shares = np.sqrt(np.bincount(scorer.relations.edge_set_of))
    counts = (SWEPT_PAIRS / len(nodes) * shares / shares.sum()).clip(*SOURCES).astype(int)
    offsets = np.zeros(len(edge_sets))
    samples = []
    for relation, own in grouped(edge_sets[:, RELATION]):
        one, known = replace(scorer, offsets=None).of(relation), trained_on.graph_of(relation)
        adjacency = known.adjacency()
        for at in own:
            sources, targets = (slice(*nodes.starts[t : t + 2]) for t in edge_sets[at, :RELATION])
            degree = adjacency[sources, targets].sum(axis=1)
            drawn, worth = _draw_sources(degree, counts[at], random)
            parts, log_mass = [], -np.inf
            rows = (row for _, block in one.rows(sources.start + drawn) for row in block)
            for source, row, weight in zip(sources.start + drawn, rows, worth):
                row[known.neighbours(source)] = np.nan
                log_mass = np.logaddexp(log_mass, np.log(weight) + log_sum(row[targets]))
                row[one.graph.neighbours(source)] = np.nan  # held-out edges count for the offset, and are not absent
                parts.append(_thinned(row[targets], weight, random))
            if np.isfinite(log_mass):
                offsets[at] = round(LEVEL + log_mass - np.log(degree.sum() + 0.5), 3)
            energy, weight = np.hstack(parts)
            samples.append(AbsentEdges(energy + offsets[at], weight, np.full(len(energy), relation)))
    return replace(scorer, offsets=offsets), AbsentEdges(*(np.concatenate(parts) for parts in zip(*samples)))


def _draw_sources(degree: np.ndarray, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Some sources, and how many each stands for. Half are drawn by their edges, since those have the likely absent ones."""
    shares = 0.5 / len(degree) + 0.5 * (degree + 1e-9) / (degree + 1e-9).sum()
    chance = np.minimum(count * shares, 1) if len(degree) > count else np.ones(len(degree))
    drawn = np.flatnonzero(np.diff(np.floor(random.random() + np.cumsum(chance)), prepend=0) > 0)
    return drawn, 1 / chance[drawn]


def _thinned(row: np.ndarray, weight: float, random: np.random.Generator) -> np.ndarray:
    """Some of the energies that are not NaN, and below them their weights."""
    row = row[~np.isnan(row)]
    if len(row) <= LOWEST + OTHERS:
        return np.stack([row, np.full(len(row), weight)])
    row.partition(LOWEST)
    weights = np.repeat([1, (len(row) - LOWEST) / OTHERS], [LOWEST, OTHERS])
    return np.stack([np.append(row[:LOWEST], row[random.integers(LOWEST, len(row), OTHERS)]), weight * weights])


def sample(
    scorer: RelationScorer, edges: Triples, absent: AbsentEdges, predicted: Sequence[int]
) -> dict[int, Energies]:
    """For each predicted relation. `edges` are a random sample of all of theirs."""
    share = edges.shape[1] / scorer.relations.sizes[predicted].sum()
    positive = scorer(edges)
    return {
        relation: Energies(positive[edges[RELATION] == relation], absent.energy[places], share * absent.weight[places])
        for relation, places in grouped(absent.relation)
        if relation in predicted
    } or {predicted[0]: Energies(positive, np.empty(0), np.empty(0))}


def calibrate_relations(samples: Sequence[dict[int, Energies]], relations: int) -> dict[str, list[float]]:
    """Each constant, for each relation. One with few edges in the samples takes the calibration of all together."""
    pooled = calibrate(Energies.pooled([energies for one in samples for energies in one.values()]))
    fits = []
    for relation in range(relations):
        own = [one[relation] for one in samples if relation in one]
        is_enough = sum(len(energies.positive) for energies in own) >= FEWEST_EDGES
        fits.append(calibrate(Energies.pooled(own)) if is_enough else pooled)
    return {name: [fit[name] for fit in fits] for name in pooled}
