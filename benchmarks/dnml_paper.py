"""The DNML paper's synthetic experiment by its own method, and with one part of that method changed at a time."""

import argparse
from itertools import product

import numpy as np

from benchmarks.common import Saved, show
from benchmarks.dnml_training import Variant, fit
from benchmarks.selection import DIMS, ORDER, SEED
from gdbembed import Graph, generators
from gdbembed.runtime.blas import one_blas_thread
from gdbembed.runtime.jit import parallel
from gdbembed.selection import codelength
from gdbembed.selection.geometry import distances
from gdbembed.selection.likelihood import AllPairs
from gdbembed.selection.measures import dimension_map
from gdbembed.selection.points import SIGNS

METHODS = "the paper's", "γ refitted", "not told that it is flat", "no Jacobian in the fit", "weighted pairs"


def code_lengths(family, nodes, index, space, dim, variant):
    """At the last iterate of γ, as the paper's code has it, and at the best γ. Then the fitted curvature."""
    whole = generators.latent(nodes, **generators.latent_settings(family)[index], seed=SEED + index)
    src, dst = np.nonzero(np.triu(whole.adjacency().toarray()))
    kept = np.random.default_rng(index).random(len(src)) < 0.9
    graph = Graph.from_numbers(whole.nodes, src[kept], dst[kept], directed=False)
    adjacency = graph.adjacency().toarray() > 0
    found = fit(adjacency, SIGNS[space], dim, variant, index)
    logits = found.gamma - distances(found.tangent, found.tangent, found.curvature)
    nll = np.triu(np.logaddexp(logits, 0) - adjacency * logits, 1).sum()
    code = codelength.edge_code(AllPairs(graph, nodes), found.tangent, found.curvature)
    rest = code.normaliser + codelength.prior_code(found.tangent, found.curvature)
    rest += codelength.prior_normaliser(nodes, dim, 0)
    return [nll + rest, code.nll + rest, found.curvature]


def recovered(saved, method, family, nodes, index, spaces):
    def code_length(candidate):
        space, dim = candidate
        variant = Variant(
            scalar_rate=0.004 if family == "euclidean" and method != "not told that it is flat" else 1.0,
            jacobian=space != "spherical" or method != "no Jacobian in the fit",
            weighted=method == "weighted pairs",
        )
        return saved(code_lengths, family, nodes, index, space, dim, variant)[method == "γ refitted"]

    candidates = list(product(spaces, DIMS))
    ranked = [candidates[place] for place in np.argsort(parallel(code_length, candidates))]
    own = [dim for space, dim in ranked if space == family]
    return ranked[0][0] == family, dimension_map(own, 8), own[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[400])
    parser.add_argument("--graphs", type=int, default=12, help="how many of each family's twelve settings")
    parser.add_argument("--only", choices=SIGNS, help="one family, fitted in its own space alone")
    given, saved, rows = parser.parse_args(), Saved("dnml_paper"), []
    spaces = [given.only] if given.only else list(SIGNS)
    with one_blas_thread():
        for nodes, family in product(given.sizes, spaces):
            rows.append({"graphs": f"{family[0].upper()}-8", "n": nodes})
            for method in METHODS:
                runs = [recovered(saved, method, family, nodes, index, spaces) for index in ORDER[: given.graphs]]
                rows[-1][method] = "{:.2f} / {:.2f} / {:.1f}".format(*np.mean(runs, axis=0))
    show("Right space / dimension MAP / mean dimension", rows)
