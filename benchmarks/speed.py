"""Speed on the CPU and in DuckDB. Each ratio's two sides are measured one after the other."""

import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import torch

import gdbembed
from benchmarks import plain_torch
from benchmarks.common import arguments, edge_rate, load, median_seconds, new_state, show, table_of, timed
from gdbembed import models
from gdbembed.engines.eager import EagerEngine

VBC = ["--model", "vbc-box", "--params", "128"]


def command(*words):
    subprocess.run([Path(sys.executable).with_name("gdbembed"), *map(str, words)], check=True, capture_output=True)


def step(data):
    graph = load(data, "google.train")
    plain, fused = plain_torch.edges_a_second(graph), edge_rate(new_state(graph, model="vbc-box", params=128), 9)
    with tempfile.TemporaryDirectory() as folder:
        command("import", data / "google.train.parquet", file := Path(folder, "google.duckdb"))
        whole = median_seconds(lambda: command("train", file, *VBC), 1)
    rows = [
        {"google.train": "plain PyTorch step, edges/s", "value": plain},
        {"google.train": "fused step, edges/s", "value": fused, "against plain": f"{fused / plain:.0f}x"},
        {
            "google.train": "the whole train command, s",
            "value": whole,
            "against plain": f"{whole * plain / graph.num_edges:.2f} epochs",
        },
    ]
    show("Training", rows)


def every_model(data):
    graph, rows = load(data, "google.train"), []
    for name in models.NAMES:
        run = new_state(graph, model=name, params=128)
        fused = edge_rate(run, 3)
        # The eager step's rate does not depend on the number of edges, so it takes a fifth of them, in the same batches.
        sample = run.graph.without(
            *np.stack([run.graph.sources, run.graph.indices])[:, np.arange(len(run.graph.indices)) % 5 > 0]
        )
        discounts, run.engine = run.engine.discounts, EagerEngine(run.layout, run.engine.state, "cpu")
        run.engine.attach(sample, 0, discounts)
        run.engine.batch = 1024
        eager = len(sample.indices) / timed(run.epoch)[0]
        rows.append({"model": name, "fused, edges/s": fused, "eager, edges/s": eager, "ratio": round(fused / eager)})
    show("Each model's step on google.train, 128 parameters per node", rows)


def gensim(data):
    from gensim.models.poincare import PoincareModel

    table = table_of(data, "wordnet_noun_closure")
    theirs = PoincareModel(list(zip(*table.to_pydict().values())), size=10, negative=10, burn_in=0)
    rates = {
        size: len(table) / timed(lambda size=size: theirs.train(1, batch_size=size, print_every=10**9))[0]
        for size in (100,)
    }
    run = new_state(load(data, "wordnet_noun_closure"), model="hyperbolic", dim=10, negatives=10)
    ours = edge_rate(run, 3)
    rows = [
        {"": f"gensim, batches of {size}", "edges/s": rate, "ours is faster by": ours / rate}
        for size, rate in rates.items()
    ]
    show("Hyperbolic, d = 10, 10 negatives, WordNet noun closure", [{"": "gdbembed", "edges/s": ours}, *rows])


def sql(data):
    with tempfile.TemporaryDirectory() as folder:
        command("import", data / "debian_depends.parquet", file := Path(folder, "debian.duckdb"))
        command("train", file, *VBC, "--epochs", 12)
        starts = {"--help": ["--help"], "status": ["status", file], "score": ["score", file, "curl", "libc6"]}
        rows = [
            {"": name, "seconds": median_seconds(lambda words=words: command(*words))} for name, words in starts.items()
        ]
        with gdbembed.connect(file) as db:
            embedding = db.load()
        pairs = np.random.default_rng(0).integers(embedding.graph.num_nodes, size=(2, 2000))
        keys = [embedding.graph.keys.take(end).to_pylist() for end in pairs]
        with duckdb.connect(file, read_only=True) as connection:
            top = [
                lambda key=key: connection.execute("FROM embedding_successors(?, 10)", [key]).fetchall()
                for key in keys[0][:8]
            ]
            rows.append(
                {
                    "": "embedding_successors(node, 10), slowest of 8 nodes",
                    "seconds": max(median_seconds(ask, 3) for ask in top),
                }
            )
            scoring = (
                "SELECT embedding_energy(s, d) FROM (SELECT unnest(?) s, unnest(?) d, unnest(range(2000)) i) ORDER BY i"
            )
            found = np.ravel(connection.execute(scoring, keys).fetchall())
    exact = embedding.module.double()(torch.from_numpy(pairs)).detach().numpy()
    show("debian_depends in DuckDB", rows)
    print(f"\nLargest difference between SQL and float64 PyTorch: {np.abs(found - exact).max():.1e}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (step, every_model, gensim, sql)}
    given = arguments(__doc__, parts).parse_args()
    for part in given.parts or parts:
        parts[part](given.data)
