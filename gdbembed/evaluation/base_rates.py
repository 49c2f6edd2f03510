"""A base rate for each pair of node types.

Nodes of one type that link alike lie close together, so a model may give them a low energy although their type hardly
ever links to itself. An offset to the energy of each pair of types takes that back.
"""

from dataclasses import replace

import numpy as np

from gdbembed.engines.scorer import Scorer
from gdbembed.evaluation.evaluator import spaced
from gdbembed.graph.graph import Graph

SOURCES, FEWEST_OF_A_TYPE = 200, 8  # whose rows are summed; an offset then varies far less than those that matter


def with_base_rates(scorer: Scorer, trained_on: Graph) -> Scorer:
    """Missing edges are shared among the pairs of types as the edges are. No pair's absent edges get more than that share
    of e^−energy, measured against the pair with the most edges.
    """
    joined = scorer.graph.joined
    distinct = joined if scorer.graph.directed else np.triu(joined)
    if distinct.sum() < 2:
        return scorer
    edges = trained_on.edges_by_types + 0.5  # a fold may hide the only one
    excess = _log_mass(replace(scorer, offsets=None), trained_on) - np.log(edges)
    if not scorer.graph.directed:
        excess = np.logaddexp(excess, excess.T)
    has_absent_pairs = np.isfinite(excess)
    usual = excess.flat[np.argmax(edges * has_absent_pairs)]
    return replace(scorer, offsets=(excess - usual).clip(min=0).round(3)) if has_absent_pairs.any() else scorer


def _log_mass(scorer: Scorer, graph: Graph) -> np.ndarray:
    """The log of the sum of e^−energy over the absent pairs from type s to type t, at [s, t]."""
    nodes, joined = graph.nodes, scorer.graph.joined
    mass = np.full(joined.shape, -np.inf)
    linking = np.flatnonzero(joined.any(axis=1) & (nodes.sizes > 0))
    for s in linking:
        sample = spaced(np.arange(*nodes.starts[s : s + 2]), max(SOURCES // len(linking), FEWEST_OF_A_TYPE))
        for sources, rows in scorer.rows(sample):
            for source, row in zip(sources, rows):
                row[graph.neighbours(source)] = np.nan
            for t in np.flatnonzero(joined[s]):
                energies = rows[:, nodes.starts[t] : nodes.starts[t + 1]]
                mass[s, t] = np.logaddexp(mass[s, t], log_sum(energies))
        mass[s] += np.log(nodes.sizes[s] / len(sample))
    return mass


def log_sum(energies: np.ndarray) -> float:
    """Of e^−energy, over those that are not NaN."""
    energies = energies[~np.isnan(energies)]
    return float(np.log(np.exp(energies.min() - energies).sum()) - energies.min()) if len(energies) else -np.inf
