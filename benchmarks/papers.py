"""Our figures beside those of the box paper (Zhang et al. 2022). It goes on from where it was stopped."""

import numpy as np

import gdbembed
from benchmarks.common import Saved, arguments, labelled_energies, load, new_state, show, table_of, timed
from gdbembed import generators, models
from gdbembed.evaluation.metrics import auc, average_precision
from gdbembed.graph.pairs import sample_edges
from gdbembed.reconstruction import reconstruction
from gdbembed.sampling.non_edges import corrupt
from gdbembed.sampling.split import RandomSplitter, are_spare

SEEDS = (0, 1, 2)
DIRECTED = [name for name in models.NAMES if not models.create(name).symmetric]
SPLITS = {
    "google": ("google.train", "google.test"),
    "epinions": ("epinions.train", "epinions.test_rebuilt"),
    "cora": ("cora.train", "cora.test"),
    "twitter": ("twitter.train_rebuilt", "twitter.test_rebuilt"),
}
DREAM = ("dream5_insilico", "dream5_ecoli", "dream5_scerevisiae")
# Corrupted negatives keep an end of a real edge. That task takes whichever of these does best on held-out training edges.
PRESETS = [
    {},
    *({"hub_discount": 0, "negative_weight": weight, "reverse_weight": 0} for weight in (16, 2)),
    *({"learning_rate": 3, "negative_weight": weight} for weight in (2, 0.5)),
]
PAPER = {  # Tables 1, 2 (24 parameters) and 3 (CORA, uniform); for vbc-box, its better variant
    "cycle": {"vector": 0.676, "lorentzian": 0.671, "cones": 0.635, "gumbel-box": 0.648, "t-box": 0.685,
              "gbc-box": 0.957, "vbc-box": 0.973},
    "tree": {"vector": 0.992, "lorentzian": 0.935, "cones": 0.834, "gumbel-box": 0.830, "t-box": 0.957, "gbc-box": 0.961, "vbc-box": 0.994},
    "cora": {"vector": 78.9, "gumbel-box": 93.9, "t-box": 87.3, "gbc-box": 92.7, "vbc-box": 94.1},
}  # fmt: skip


def chorded_cycle(nodes, share):
    chords = np.random.default_rng(0).integers(nodes, size=(2, round(share * nodes)))
    return generators.cycle(nodes).plus(*chords[:, chords[0] != chords[1]])


def reconstructed(generator, shape, model, params, **settings):
    graph = (chorded_cycle if generator == "chorded_cycle" else getattr(generators, generator))(*shape)
    embedding = gdbembed.train(graph, model, params=params, holdout=0, suggestions=0, reach=False, **settings)
    return reconstruction(embedding.scorer, graph)["f1"]


def predicted(data, name, model="vbc-box", seed=0, **settings):
    """AUC on each of a graph's tests. Only nodes that the training edges touch can be scored, and the rest rank last."""
    (training, test), whole = SPLITS[name], load(data, name)
    graph = load(data, training)
    embedding = gdbembed.train(graph, model, params=128, seed=seed, suggestions=0, reach=False, **settings)
    found = {"uniform": auc(*labelled_energies(embedding, data, test))}
    table = table_of(data, test)
    edges = np.stack([whole.nodes.find(table[end]) for end in ("src", "dst")])[:, table["label"].to_numpy() == 1]
    others = corrupt(whole, edges[:, (edges >= 0).all(axis=0)], np.random.default_rng(seed))
    found["corrupted"] = auc(
        labelled_energies(embedding, data, test)[0], embedding.energy(*map(whole.keys.take, others))
    )
    if name == "cora":
        found["reversed"] = auc(*labelled_energies(embedding, data, "cora.test_rev100"))
    if name == "google":
        seen = set(zip(*table_of(data, training).to_pydict().values()))
        unseen = np.array([pair not in seen for pair in zip(table["src"].to_pylist(), table["dst"].to_pylist())])
        found["unseen"] = auc(*labelled_energies(embedding, data, test, lambda _: unseen))
    return {key: 100 * value for key, value in found.items()}


def validated(data, name, **settings):
    """AUC against corrupted negatives, within the training edges."""
    graph = load(data, SPLITS[name][0])
    split = RandomSplitter(0.1).split(graph)
    run = new_state(split.training, model="vbc-box", params=128, **settings)
    for _ in range(15):
        run.epoch(15)
    return auc(*map(run.scorer(graph), (split.validation, corrupt(graph, split.validation, np.random.default_rng(0)))))


def dream(data, name, model="vbc-box", seed=0):
    """The median AP over five sets of four corrupted negatives an edge, on 15% of edges that leave each end another."""
    graph, random = load(data, name), np.random.default_rng(seed)
    order, held = sample_edges(graph, graph.num_edges, random), np.empty((2, 0), np.int64)
    for edge in order.T:
        wider = np.column_stack([held, edge])
        if held.shape[1] < 0.15 * graph.num_edges and are_spare(graph, wider).all():
            held = wider
    scorer = gdbembed.train(graph.without(*held), model, params=100, seed=seed).scorer
    return 100 * float(
        np.median([average_precision(scorer(held), scorer(corrupt(graph, np.tile(held, 4), random))) for _ in range(5)])
    )


def wordnet(data, seed):
    """As Nickel and Kiela score it: a node ranks its ancestors against all others, its descendants included."""
    graph = load(data, "wordnet_noun_closure")
    settings = {"dim": 10, "holdout": 0, "rank_targets": True, "seed": seed, "suggestions": 0, "reach": False}
    seconds, embedding = timed(lambda: gdbembed.train(graph, "hyperbolic", **settings))
    return {"map": reconstruction(embedding.scorer, graph)["map"], "seconds": seconds}


def spread(values, digits):
    return f"{np.mean(values):.{digits}f} ± {np.std(values):.{digits}f}"


def synthetic(data, saved):
    def f1(graphs, params, **settings):
        def mean(seed):
            return np.mean([saved(reconstructed, *graph, "vbc-box", params, seed=seed, **settings) for graph in graphs])

        return spread(list(map(mean, SEEDS)), 4)

    tasks = [
        ("cycle of 4,096", [("cycle", [4096])], 12, 0.973),
        ("with chords", [("chorded_cycle", [1024, 0.03])], 12, ""),
    ]
    trees, closures = ([("tree", [8192, branches, closure]) for branches in (2, 3, 5, 10)] for closure in (False, True))
    tasks += [("trees", trees, params, paper) for params, paper in ((12, 0.929), (24, 0.994), (48, 1.0))]
    rows = []
    for task, graphs, params, paper in tasks:
        row = {"task": task, "parameters": params, "learned": f1(graphs, params, init="smooth")}
        if task != "trees":
            row |= {
                f"soft codes, {init}": f1(graphs, params, init=init, soft_codes=True) for init in ("smooth", "random")
            }
        if params == 48:  # at 12 the usual split is this one
            row["learned, d_bin = d"] = f1(graphs, params, init="smooth", d_bin=params // 3)
        if task != "with chords":
            row["constructed"] = f1(graphs, params, init="constructed", epochs=10)
        rows.append(row | {"paper": paper})
    for params in (12, 24, 48):
        rows.append(
            {"task": "closures", "parameters": params, "constructed": f1(closures, params, epochs=10), "paper": 1.0}
        )
    show("Reconstruction by vbc-box", rows)


def links(data, saved):
    rows = []
    for name, paper in zip(SPLITS, ((99.5, 98.6), (98.0, 92.7), (94.1, 90.3), (99.9, 86.3))):
        best = max(PRESETS, key=lambda preset, name=name: saved(validated, data, name, **preset))
        presets = {"uniform": {}, "corrupted": best}
        runs = {
            task: [saved(predicted, data, name, seed=seed, **preset) for seed in SEEDS]
            for task, preset in presets.items()
        }
        for test in runs["uniform"][0]:
            row = {"graph": name, "negatives": test, "defaults": spread([run[test] for run in runs["uniform"]], 2)}
            if test == "corrupted":
                row["preset for the task"] = spread([run[test] for run in runs[test]], 2)
            if test == "uniform":
                row["soft codes, seed 0"] = f"{saved(predicted, data, name, soft_codes=True)[test]:.2f}"
            rows.append(row | {"paper": dict(zip(runs, paper)).get(test, "")})
    show("AUC of vbc-box, 128 parameters", rows)
    rows = [{"graph": name, "AP": spread([saved(dream, data, name, seed=seed) for seed in SEEDS], 1)} for name in DREAM]
    show("DREAM5, 100 parameters, our own split", [row | {"paper": ap} for row, ap in zip(rows, (68.8, 68.2, 59.7))])


def every_model(data, saved):
    rows = []
    for name in DIRECTED:
        ours = {
            "cycle": saved(reconstructed, "cycle", [4096], name, 12, epochs=300, init="smooth"),
            "tree": saved(reconstructed, "tree", [8192, 3, False], name, 24, epochs=300, init="smooth"),
            "cora": saved(predicted, data, "cora", name)["uniform"],
            "in silico": saved(dream, data, DREAM[0], name),
            **{
                f"cyclicity {share}": saved(reconstructed, "scale_free", [8192, share], name, 48, epochs=150)
                for share in (0.1, 0.4, 0.7)
            },
        }
        theirs = {task: f" ({figures[name]})" for task, figures in PAPER.items() if name in figures}
        rows.append(
            {
                "model": name,
                **{task: f"{value:.{1 if value > 1 else 3}f}{theirs.get(task, '')}" for task, value in ours.items()},
            }
        )
    show("Each directed model, with the paper's figure in brackets", rows)


def hierarchy(data, saved):
    runs = [saved(wordnet, data, seed) for seed in SEEDS]
    figures = {"MAP": spread([run["map"] for run in runs], 3), "seconds": max(run["seconds"] for run in runs)}
    show("WordNet noun closure, hyperbolic, d = 10", [figures | {"published": 0.851}])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (synthetic, links, every_model, hierarchy)}
    given = arguments(__doc__, parts).parse_args()
    for part in given.parts or parts:
        parts[part](given.data, Saved("papers"))
