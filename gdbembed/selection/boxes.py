"""A code length for box models on a directed graph. This extension of DNML is ours, not the paper's.

Ordered pairs are coded with their calibrated probabilities. In units of ν, each dimension's centres and log widths
have a Gaussian NML code, and each dimension of the binary codes a Bernoulli one.
"""

import math
from typing import Any

import numpy as np
from scipy.special import entr

from gdbembed.engines.layout import Layout
from gdbembed.engines.scorer import Scorer
from gdbembed.evaluation.calibration import Energies, calibrate
from gdbembed.evaluation.metrics import standard_error
from gdbembed.graph.pairs import sample_edges
from gdbembed.models.core.probability import KNOTS, probability
from gdbembed.sampling.non_edges import uniform_negatives
from gdbembed.selection.gaussian import SIGMA, gaussian_normaliser

SAMPLE = 60_000  # edges, which give a code length to about 0.3%


def edge_code(scorer: Scorer, seed: int) -> dict[str, float]:
    """The fields of a `Candidate`, from samples of the edges and of the other pairs. Edges are few, and matter most."""
    graph = scorer.graph
    random = np.random.default_rng([seed, 9])
    counts = len(graph.indices), graph.num_pairs - len(graph.indices)
    energies = (
        scorer(sample_edges(graph, SAMPLE, random)),
        scorer(uniform_negatives(graph, min(3 * SAMPLE, 4 * counts[1] + 1), random)),
    )
    fitted = calibrate(Energies.of(*energies, graph.density))
    losses = -np.log(probability(fitted, energies[0])), -np.log1p(-probability(fitted, energies[1]).clip(max=1 - 1e-12))
    errors = [count * standard_error(loss) for count, loss in zip(counts, losses) if len(loss) and len(loss) != count]
    return {
        "nll": float(sum(count * loss.mean() for count, loss in zip(counts, losses) if len(loss))),
        "nll_error": math.hypot(*errors),
        "edge_normaliser": (KNOTS + 1) / 2 * math.log(max(counts[0], 7) / (2 * math.pi)),
    }


def parameter_code(model: Any, values: dict[str, Any]) -> dict[str, float]:
    nodes = len(values["lo"])
    sums = np.zeros(2 * model.width)
    squares = np.zeros(2 * model.width)
    for rows in Layout(model).blocks(nodes):
        lo, hi = values["lo"][rows] / model.nu, values["hi"][rows] / model.nu
        both = np.hstack([(lo + hi) / 2, np.log(hi - lo + 1e-3)], dtype=np.float64)
        sums = sums + both.sum(axis=0)
        squares = squares + np.square(both).sum(axis=0)
    variances = squares / nodes - (sums / nodes) ** 2
    sigma = variances.clip(*SIGMA)
    prior = nodes * (np.log(2 * math.pi * sigma) + variances / sigma).sum() / 2
    normaliser = len(sigma) * (gaussian_normaliser(nodes) + math.log(nodes) / 2)  # the second part is for the mean
    for code in (p for p in (*model.fields(), *model.shared()) if p.binary):
        bits = np.atleast_2d(values[code.name])[:, code.fixed :] > 0.5
        prior += len(bits) * (entr(bits.mean(axis=0)) + entr(1 - bits.mean(axis=0))).sum()
        normaliser += bits.shape[1] * math.log(math.sqrt(math.pi * len(bits) / 2) + 2 / 3)
    return {"prior": float(prior), "prior_normaliser": float(normaliser)}
