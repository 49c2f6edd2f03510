"""Whole commands against those of an earlier checkout, in turn on one machine: `git worktree add ../released ad605e1`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet

from benchmarks.commands import in_duckdb, in_neo4j
from benchmarks.common import arguments, show, table_of, timed
from tests.support.graphs import community_edges


class Checkout:
    """Each has a folder of its own for compiled kernels."""

    def __init__(self, root, kernels):
        path = os.pathsep.join(str(root.resolve() / part) for part in ("", "cli", "connectors"))
        self.environment = {"PYTHONPATH": path, "NUMBA_CACHE_DIR": str(kernels)}

    def seconds(self, *words):
        command = [sys.executable, "-P", "-m", "gdbembed_cli", *map(str, words)]
        environment = os.environ | self.environment
        return timed(lambda: subprocess.run(command, env=environment, check=True, capture_output=True))[0]


def first_demo(checkout, folder):
    yield "a first demo", checkout.seconds("demo", folder / "first.duckdb")
    yield "a second demo", checkout.seconds("demo", folder / "second.duckdb")


def night(checkout, folder, opened, edges):
    """Train on all but 0.5% of the edges, and refresh with those."""
    is_late = np.arange(len(edges)) % 200 == 0
    for name, rows in (("most", ~is_late), ("rest", is_late)):
        pyarrow.parquet.write_table(edges.select(["src", "dst"]).filter(rows), folder / f"{name}.parquet")
    with opened(folder) as (address, _):
        yield "import", checkout.seconds("import", folder / "most.parquet", address)
        yield "train", checkout.seconds("train", address)
        checkout.seconds("import", folder / "rest.parquet", address, "--append")
        yield "refresh", checkout.seconds("refresh", address)


if __name__ == "__main__":
    databases = {"duckdb": in_duckdb, "neo4j": in_neo4j}
    parser = arguments(__doc__, databases)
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
                    print(title, step, side, round(took, 1), file=sys.stderr)
                    rows.setdefault(f"{title}: {step}", {})[side] = took

    with tempfile.TemporaryDirectory() as kernels:
        roots = {"released": given.released, "now": Path(__file__).parents[1]}
        checkouts = {side: Checkout(root, Path(kernels, side)) for side, root in roots.items()}
        compare("duckdb", first_demo)
        small = pyarrow.table(list(map(list, zip(*community_edges(1000)))), ["src", "dst"])
        compare("duckdb, compiling the rest", night, in_duckdb, small)
        for database in given.parts or databases:
            for graph in given.graphs:
                compare(f"{database}, {graph}", night, databases[database], table_of(given.data, graph))
    show("Seconds", [{"": step, **row, "ratio": row["released"] / row["now"]} for step, row in rows.items()])
