"""Warm starts against cold ones, as a graph changes by 1% of its edges again and again."""

import numpy as np

import gdbembed
from benchmarks.common import arguments, load, show
from gdbembed.evaluation.metrics import auc
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import sample_edges
from gdbembed.sampling.non_edges import uniform_negatives
from gdbembed.training.job import Job
from gdbembed.workflows.renew import renew


def history(whole, changes):
    """Graphs that each gain 0.5% of the edges and lose as many; and edges, and non-edges, that none of them has."""
    random = np.random.default_rng(0)
    edges, step = sample_edges(whole, whole.num_edges, random), whole.num_edges // 200
    test, edges = edges[:, : 6 * step], edges[:, 6 * step :]
    graphs = [
        Graph.from_numbers(whole.nodes, *edges[:, turn * step : edges.shape[1] - (changes - turn) * step])
        for turn in range(changes + 1)
    ]
    return graphs, test, uniform_negatives(whole, 50_000, random)


def quality(embedding, whole, *tests):
    """AUC on the pairs whose ends both have an embedding."""
    energies = [embedding.energy(*map(whole.keys.take, pairs)) for pairs in tests]
    return 100 * auc(*(energy[~np.isnan(energy)] for energy in energies))


def compare(data, name, changes):
    whole = load(data, name)
    graphs, *tests = history(whole, changes)
    first = warm = gdbembed.train(graphs[0], "vbc-box", suggestions=0, reach=False)
    for turn, graph in enumerate(graphs[1:], 1):
        warm = renew(Job.create(graph, first.settings), warm)
        if turn in (1, changes):
            cold = gdbembed.train(graph, "vbc-box", suggestions=0, reach=False)
            row = {"graph": name, "refreshes": turn, "start": warm.record.change["start"]}
            row |= {f"{kind} AUC": round(quality(e, whole, *tests), 2) for kind, e in (("warm", warm), ("cold", cold))}
            row |= {f"{kind}, s": sum(e.record.seconds.values()) for kind, e in (("warm", warm), ("cold", cold))}
            if turn == 1:
                difference = graph.adjacency() != graphs[0].adjacency()
                untouched = np.flatnonzero((difference.sum(axis=0) + difference.sum(axis=1) == 0) & graph.has_edges)
                tops = [
                    [{r["node"] for r in e.successors(key)} for e in (first, warm)]
                    for key in whole.keys.take(untouched[:: len(untouched) // 200]).to_pylist()
                ]
                row["of the top 10, kept"] = float(np.mean([len(old & new) for old, new in tops]))
            yield row


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--changes", type=int, default=30)
    given = parser.parse_args()
    show(
        "vbc-box, 32 dimensions",
        [row for name in ("debian_depends", "epinions") for row in compare(given.data, name, given.changes)],
    )
