"""gdbembed beside what a user might pick instead, on the same splits, each in a process of its own.

A contender yields (seconds of training so far, a scorer) as it goes. Scoring is off the clock, and so are imports.
"""

import json
import sys
import time
from functools import partial
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pyarrow.parquet

from benchmarks.common import Saved, arguments, measured, show, timed
from gdbembed.evaluation.metrics import auc, rank_among

NUMBERS, THREADS = 128, 2
BUDGET = 100  # seconds of training, after which a contender is stopped
RANKED = 300
CLOSE = {"auc": 0.1, "mrr": 0.01}  # within which a peer has reached its best
GRAPHS = ("cora", "google")


def ours(edges, nodes, lengths=(1, 2, 3, 4, 6, 8, 12, 16, 24)):
    """Each length is a whole `train` call from nothing, which trains twice and measures. The third value is the time
    of the published model's own training, init included, which is all that a peer's clock counts.
    """
    import gdbembed

    def train(**options):
        return gdbembed.train(gdbembed.Graph.from_edges(*edges), suggestions=0, reach=False, device="cpu", **options)

    train(model="vbc-box", epochs=1)  # loads the kernels
    for epochs in lengths:
        seconds, embedding = timed(partial(train, model="vbc-box", params=NUMBERS, epochs=epochs))
        yield seconds, embedding.energy, embedding.record.seconds["train"]
    seconds, embedding = timed(train)
    yield seconds, embedding.energy


def by_epochs(epoch, energy):
    seconds = 0
    while seconds < BUDGET:
        seconds += timed(epoch)[0]
        yield seconds, energy


def pykeen(edges, nodes, rate=0.05, margin=3.0, negatives=4):
    import torch
    from pykeen.losses import NSSALoss
    from pykeen.models import RotatE
    from pykeen.training import SLCWATrainingLoop
    from pykeen.triples import CoreTriplesFactory

    def triples(src, dst):
        return torch.from_numpy(np.stack([src, np.zeros_like(src), dst], axis=1))

    factory = CoreTriplesFactory.create(triples(*edges), nodes, 1)
    model = RotatE(triples_factory=factory, embedding_dim=NUMBERS // 2, loss=NSSALoss(margin=margin), random_seed=0)
    loop = SLCWATrainingLoop(
        model=model,
        triples_factory=factory,
        optimizer=torch.optim.Adam(model.parameters(), lr=rate),
        negative_sampler_kwargs={"num_negs_per_pos": negatives},
    )
    counter = iter(range(1, 10**6))

    def epoch():
        number = next(counter)
        loop.train(factory, number, batch_size=2048, continue_training=number > 1, use_tqdm=False, pin_memory=False)

    yield from by_epochs(epoch, lambda src, dst: -model.predict_hrt(triples(src, dst)).detach().numpy()[:, 0])


def pyg(edges, nodes, name, rate, **options):
    """As in PyG's own example: its loader and loss, with one negative an edge."""
    import torch
    import torch_geometric.nn

    torch.manual_seed(0)
    model = getattr(torch_geometric.nn, name)(nodes, 1, NUMBERS // (1 if name == "TransE" else 2), **options)
    src, dst = torch.from_numpy(edges)
    loader = model.loader(src, torch.zeros_like(src), dst, batch_size=4096, shuffle=True)
    optimizer = torch.optim.Adam(model.parameters(), lr=rate)

    def epoch():
        for batch in loader:
            optimizer.zero_grad()
            model.loss(*batch).backward()
            optimizer.step()

    @torch.no_grad()
    def energy(src, dst):
        return -model(*map(torch.from_numpy, (src, np.zeros_like(src), dst))).numpy()

    yield from by_epochs(epoch, energy)


def poincare(edges, nodes, rate=0.05, size=50):
    from gensim.models.poincare import PoincareModel

    seconds, model = timed(lambda: PoincareModel(edges.T.tolist(), size, alpha=rate, burn_in=1, dtype=np.float64))
    row = np.array([model.kv.key_to_index.get(node, 0) for node in range(nodes)])

    def energy(src, dst):
        u, v = model.kv.vectors[row[src]], model.kv.vectors[row[dst]]
        return ((u - v) ** 2).sum(1) / (1 - (u**2).sum(1)) / (1 - (v**2).sum(1))

    for more, scorer in by_epochs(partial(model.train, 1, batch_size=100), energy):
        yield seconds + more, scorer


def node2vec(edges, nodes, lengths=((1, 20), (2, 20), (5, 20), (5, 40), (10, 40), (10, 80)), window=10):
    """Walks without direction. A pair is scored by logistic regression on the product of its vectors, as in the paper."""
    sys.modules["nptyping"] = MagicMock()  # which fails under NumPy 2, and gives PecanPy only type annotations
    from pecanpy import pecanpy
    from scipy.sparse import csr_array
    from sklearn.linear_model import LogisticRegression

    matrix = csr_array((np.ones(2 * edges.shape[1], np.float32), np.hstack([edges, edges[::-1]])), (nodes, nodes))
    walker = pecanpy.FirstOrderUnweighted(workers=THREADS, random_state=0)
    walker.indptr, walker.indices = matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32)
    walker.data = np.ones_like(matrix.data)
    walker.set_node_ids(None, implicit_ids=True, num_nodes=nodes)
    walker.embed(dim=4, num_walks=1, walk_length=2)  # compiles what can be kept
    for walks, length in lengths:
        began = time.perf_counter()
        vectors = walker.embed(NUMBERS, walks, length, window)
        seconds, random = time.perf_counter() - began, np.random.default_rng(0)
        pairs = np.hstack([random.permutation(edges, axis=1)[:, :20_000], random.integers(nodes, size=(2, 20_000))])
        rule = LogisticRegression(max_iter=200).fit(vectors[pairs[0]] * vectors[pairs[1]], np.arange(40_000) < 20_000)
        unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        yield seconds, lambda src, dst, v=vectors, rule=rule: -rule.decision_function(v[src] * v[dst])
        yield seconds, lambda src, dst, unit=unit: -(unit[src] * unit[dst]).sum(1)  # or by cosine, if that is better


CONTENDERS = {
    "gdbembed": ours,
    "PyKEEN RotatE": pykeen,
    "PyG TransE": partial(pyg, name="TransE", rate=0.03, p_norm=2.0),
    "PyG RotatE": partial(pyg, name="RotatE", rate=0.03),
    "gensim Poincaré": poincare,
    "PecanPy node2vec": node2vec,
}


def split(data, graph):
    """The training edges, the test edges that are not among them, and the test non-edges. Keys number the nodes."""
    training, test = (pyarrow.parquet.read_table(data / f"{graph}.{part}.parquet") for part in ("train", "test"))
    edges, pairs = (np.stack([table["src"], table["dst"]], dtype=np.int64) for table in (training, test))
    fresh = ~np.isin(pairs[0] << 32 | pairs[1], edges[0] << 32 | edges[1]) & (pairs[0] != pairs[1])
    label = test["label"].to_numpy() == 1
    return edges[:, edges[0] != edges[1]], pairs[:, fresh & label], pairs[:, ~label]


def curve(contender, edges, positive, negative):
    """AUC at every step. A peer's filtered MRR is dear, so it is taken whenever the time has grown by half, and at the end."""
    nodes, every = max(part.max() for part in (edges, positive, negative)) + 1, np.hstack([edges, positive])
    ranked, points, last = np.random.default_rng(0).permutation(positive, axis=1)[:, :RANKED].T, [], 0.0

    def energies(energy, pairs):
        return np.concatenate([energy(*some) for some in np.array_split(pairs, 1 + pairs.shape[1] // 2048, axis=1)])

    def mrr(energy):
        ranks = []
        for src, dst in ranked:
            row = energies(energy, np.stack([np.full(nodes, src), np.arange(nodes)])).astype(float)
            own, row[every[1, every[0] == src]], row[src] = row[dst], np.nan, np.nan
            ranks.append(np.inf if np.isnan(own) else rank_among(own, row))
        return float(np.mean(1 / np.array(ranks)))

    for seconds, energy, *alone in contender(edges, int(nodes)):
        points.append({"seconds": seconds, "auc": 100 * auc(energies(energy, positive), energies(energy, negative))})
        points[-1]["training"] = alone[0] if alone else seconds
        if contender is ours or seconds == last or seconds > 1.5 * last:
            points[-1]["mrr"], last = mrr(energy), seconds
    points[-1]["mrr"] = points[-1].get("mrr") or mrr(energy)
    return points


def contest(data, graph, name):
    run = measured([sys.executable, "-m", "benchmarks.peers", data, "--one", graph, name])
    return {"points": json.loads(run.output.splitlines()[-1]), "bytes": run.resident}


def first_at(result, measure, least, clock="seconds"):
    return min((point[clock] for point in result["points"] if point.get(measure, 0) >= least), default=np.inf)


def summary(name, result, own):
    """A peer's best at any time, and ours at the end."""
    row = {"": name, "peak MB": result["bytes"] / 1e6}
    for measure, close in CLOSE.items():
        if result is own:
            row |= {measure: own["points"][-1][measure], f"seconds to {measure}": own["points"][-1]["seconds"]}
        else:
            best = max(point.get(measure, 0) for point in result["points"])
            theirs = first_at(result, measure, best - close)
            ratios = (theirs / first_at(own, measure, best, clock) for clock in ("seconds", "training"))
            row |= {measure: best, f"seconds to {measure}": theirs}
            row[f"{measure} ratio: whole call, training alone"] = "{:.1f}, {:.1f}".format(*ratios)
    return row


if __name__ == "__main__":
    parser = arguments(__doc__, GRAPHS)
    parser.add_argument("--one", nargs=2, metavar=("GRAPH", "CONTENDER"), help="print one contender's curve")
    given, saved = parser.parse_args(), Saved("peers")
    if given.one:
        print(json.dumps(curve(CONTENDERS[given.one[1]], *split(Path(given.data), given.one[0]))))
    for graph in [] if given.one else given.parts or GRAPHS:
        results = {name: saved(contest, given.data, graph, name) for name in CONTENDERS}
        show(graph, [summary(name, result, results["gdbembed"]) for name, result in results.items()])
