"""`select` on the DNML paper's tasks, and `auto` against each box model. It goes on from where it was stopped."""

import numpy as np

import gdbembed
from benchmarks.common import Saved, arguments, load, show, timed
from gdbembed import generators
from gdbembed.evaluation.metrics import auc
from gdbembed.sampling.non_edges import uniform_negatives
from gdbembed.selection.candidates import ordered
from gdbembed.selection.measures import conciseness, dimension_map

CRITERIA = ("default", "dnml", "aic", "bic")
DIMS = (2, 4, 8, 16, 32)
SEED = 7000  # no graph of these seeds was looked at while the selector was built
ORDER = sorted(range(12), key=lambda index: 5 * index % 12)  # so that the first few settings are spread out
REAL = ("ca_astroph", "ca_hepph", "airport", "wordnet_mammal_closure", "wordnet_solid_closure")


def recovered(space, nodes, index):
    """For each criterion, whether its winner has the true space, and the reciprocal rank of the true dimension there."""
    setting = generators.latent_settings(space)[index]
    graph = generators.latent(nodes, **setting, seed=SEED + index)
    selection = gdbembed.select(graph, dims=DIMS, information=True, drop=False)
    own, found = [c for c in selection.candidates if c.model.name == space], {}
    for criterion in CRITERIA:
        ranked = [c.model.dim for c in ordered(own, criterion)]
        found[criterion] = [
            ordered(selection.candidates, criterion)[0].model.name == space,
            dimension_map(ranked, 8),
        ]
    return found


def synthetic(given, saved):
    rows = []
    for nodes in given.sizes:
        for space in generators.LATENT:
            runs = [saved(recovered, space, nodes, index) for index in ORDER[: given.graphs]]
            means = {criterion: np.mean([run[criterion] for run in runs], axis=0) for criterion in CRITERIA}
            rows.append(
                {
                    "graphs": f"{space[0].upper()}-8",
                    "n": nodes,
                    **{name: f"{a:.2f} / {b:.2f}" for name, (a, b) in means.items()},
                }
            )
    show(f"Right space / dimension MAP, {given.graphs} graphs each", rows)


def sampled(nodes, index):
    setting = generators.latent_settings("hyperbolic")[index]
    selection = gdbembed.select(
        generators.latent(nodes, **setting, seed=SEED + 100 + index), spaces=["hyperbolic"], dims=[8]
    )
    return {"true": setting["curvature"], "fitted": selection.chosen.curvature, **selection.curvature_interval}


def curvature(given, saved):
    runs = [saved(sampled, nodes, index) for nodes in given.sizes if nodes >= 800 for index in ORDER[: given.graphs]]
    row = {
        f"{kind} K is off by": np.exp(np.median([abs(np.log(abs(run[kind] / run["true"]))) for run in runs]))
        for kind in ("fitted", "median")
    }
    row["the interval covers it"] = f"{sum(run['low'] <= run['true'] <= run['high'] for run in runs)} of {len(runs)}"
    row["its ends differ by"] = np.median([run["low"] / run["high"] for run in runs])
    show("Curvature of H-8 at the true dimension, as factors", [row])


def concise(data, name):
    """On the half of the held-out edges that the selector never looks at."""
    selection = gdbembed.select(
        load(data, name, directed=False), dims=[*range(2, 17), 32, 64], information=True, drop=False
    )
    trials, found = selection.trials, {}
    tests = trials.split.test, uniform_negatives(trials.job.graph, 20_000, np.random.default_rng(1))
    aucs = {c: auc(*map(trials.spaces.scorer(c), tests)) for c in selection.candidates}
    for criterion in CRITERIA:
        chosen = ordered(selection.candidates, criterion)[0].model
        own = {c.model.dim: value for c, value in aucs.items() if c.model.name == chosen.name}
        found[criterion] = [
            f"{chosen.name[0].upper()}{chosen.dim}",
            *(conciseness(chosen.dim, own, max(aucs.values()), most) for most in (0.05, 0.1)),
        ]
    return found


def real(given, saved):
    runs = {name: saved(concise, given.data, name) for name in REAL}
    rows = [
        {"graph": name, **{c: "{} {:.2f} / {:.2f}".format(*run[c]) for c in CRITERIA}} for name, run in runs.items()
    ]
    means = {c: "{:.3f} / {:.3f}".format(*np.mean([run[c][1:] for run in runs.values()], axis=0)) for c in CRITERIA}
    show("Choice, and conciseness at 0.05 / 0.10", [*rows, {"graph": "mean", **means}])


def speed(given, saved):
    graphs = {
        "800 nodes": generators.latent(800, -1, 5.5, 5.5, seed=SEED),
        "ca_astroph": load(given.data, "ca_astroph", directed=False),
    }
    rows = []
    for name, graph in graphs.items():
        seconds, (summary, _) = timed(
            lambda graph=graph: ((selection := gdbembed.select(graph)).summary(), selection.best)
        )
        rows.append({"graph": name, "seconds": seconds, "chosen": "{space} {dim}".format(**summary["chosen"])})
    show("select, with the curvature's interval and the winner's embedding", rows)


def automatic(data, name):
    graph = load(data, name)
    (seconds, auto), (one, vbc) = (
        timed(lambda: gdbembed.train(graph)),
        timed(lambda: gdbembed.train(graph, "vbc-box", params=128)),
    )
    others = [
        gdbembed.train(graph, model, params=128, suggestions=0, reach=False) for model in ("gbc-box", "gumbel-box")
    ]
    best = max(embedding.metrics["mrr"] for embedding in (vbc, *others))
    return {
        "chosen": f"{auto.model.name} {auto.model.dim}",
        "MRR": auto.metrics["mrr"],
        "best MRR": best,
        "time against one vbc-box": round(seconds / one, 1),
    }


def auto(given, saved):
    names = "cora", "google", "debian_depends", "flight_routes", "wikispeedia"
    show("train --model auto", [{"graph": name, **saved(automatic, given.data, name)} for name in names])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (synthetic, curvature, real, speed, auto)}
    parser = arguments(__doc__, parts)
    parser.add_argument("--sizes", type=int, nargs="+", default=[400, 800, 1600, 3200])
    parser.add_argument("--graphs", type=int, default=12, help="how many of each family's twelve settings")
    given = parser.parse_args()
    for part in given.parts or parts:
        parts[part](given, Saved("selection"))
