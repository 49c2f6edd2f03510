"""Whole commands against those of an earlier checkout, in turn on one machine: `git worktree add ../released ad605e1`."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet

from benchmarks.commands import in_duckdb, in_neo4j
from benchmarks.common import arguments, show, table_of, timed
from benchmarks.scale import MILLION, MODEL, power_law_file
from tests.support.graphs import community_edges


class Checkout:
    """Each has a folder of its own for compiled kernels."""

    def __init__(self, root, kernels):
        path = os.pathsep.join(str(root.resolve() / part) for part in ("", "cli", "connectors"))
        self.environment = {"PYTHONPATH": path, "NUMBA_CACHE_DIR": str(kernels)}

    def output(self, *words):
        command = [sys.executable, "-P", "-m", "gdbembed_cli", *map(str, words)]
        return subprocess.run(
            command, env=os.environ | self.environment, check=True, capture_output=True
        ).stdout.decode()

    def seconds(self, *words):
        return timed(lambda: self.output(*words))[0]


def first_demo(checkout, folder):
    yield "a first demo", checkout.seconds("demo", folder / "first.duckdb")
    yield "a second demo", checkout.seconds("demo", folder / "second.duckdb")


def night(checkout, folder, opened, edges):
    """Train on all but 0.5% of the edges, and refresh with those."""
    is_late = np.arange(len(edges)) % 200 == 0
    for name, rows in (("most", ~is_late), ("rest", is_late)):
        pyarrow.parquet.write_table(edges.select(["src", "dst"]).filter(rows), folder / f"{name}.parquet")
    with opened(folder) as (address, client):
        yield "import", checkout.seconds("import", folder / "most.parquet", address)
        yield "train", checkout.seconds("train", address)
        checkout.seconds("import", folder / "rest.parquet", address, "--append")
        yield "refresh", checkout.seconds("refresh", address)
        yield "rollback, which is one write-back", checkout.seconds("rollback", address)
        text = checkout.output("queries", address, "successors")
        sources = edges["src"].take(np.random.default_rng(0).integers(len(edges), size=9)).to_pylist()
        with client() as run:
            times = [timed(partial(run, text, {"node": node, "k": 10}))[0] for node in sources]
        yield "successors", float(np.mean(times[1:]))  # the first is planned too


def suggestions(checkout, folder):
    path = power_law_file(folder, 10 * MILLION)
    result = json.loads(checkout.output("train", path, *MODEL, "--no-reach", "--epochs", 1, "--json"))
    yield "suggestions", result["stages"]["suggest"]


if __name__ == "__main__":
    databases = {"duckdb": in_duckdb, "neo4j": in_neo4j}
    parser = arguments(__doc__, [*databases, "suggestions"])
    parser.add_argument("--released", type=Path, required=True, help="the earlier checkout")
    parser.add_argument(
        "--graphs", nargs="+", default=["wikispeedia", "debian_depends", "gowalla.train", "metamath_proofs"]
    )
    given = parser.parse_args()
    rows = {}

    def compare(title, work, *more):
        for side, checkout in checkouts.items():
            with tempfile.TemporaryDirectory() as folder:
                for step, took in work(checkout, Path(folder), *more):
                    print(title, step, side, round(took, 2), file=sys.stderr)
                    rows.setdefault(f"{title}: {step}", {})[side] = took

    with tempfile.TemporaryDirectory() as kernels:
        roots = {"released": given.released, "now": Path(__file__).parents[1]}
        checkouts = {side: Checkout(root, Path(kernels, side)) for side, root in roots.items()}
        compare("duckdb", first_demo)
        small = pyarrow.table(list(map(list, zip(*community_edges(1000)))), ["src", "dst"])
        compare("duckdb, compiling the rest", night, in_duckdb, small)
        for part in given.parts or [*databases, "suggestions"]:
            if part == "suggestions":
                compare("10 million edges", suggestions)
            for graph in given.graphs if part in databases else ():
                compare(f"{part}, {graph}", night, databases[part], table_of(given.data, graph))
    show("Seconds", [{"": step, **row, "ratio": row["released"] / row["now"]} for step, row in rows.items()])
