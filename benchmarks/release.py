"""Whole commands against those of an earlier checkout: `git worktree add ../released ad605e1`.

A shared machine's speed drifts within minutes. So both sides start together, and take turns with all the cores.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet

from benchmarks.commands import in_duckdb, in_neo4j
from benchmarks.common import arguments, show, table_of, timed
from benchmarks.scale import MILLION, MODEL, power_law_file
from tests.support.graphs import community_edges

TURN = 2  # seconds, beside which refilling the caches costs little
DB = object()  # in a command, stands for each side's own database


class Checkout:
    """Each has a folder of its own for compiled kernels, and a database of its own."""

    def __init__(self, root, kernels):
        path = os.pathsep.join(str(root.resolve() / part) for part in ("", "cli", "connectors"))
        self.own = {"PYTHONPATH": path, "NUMBA_CACHE_DIR": str(kernels)}

    def open(self, stack, opened):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.address, self.client = stack.enter_context(opened(folder))
        self.environment = os.environ | self.own  # which by now has a new server's password

    def start(self, words, stdout):
        words = [str(self.address if word is DB else word) for word in words]
        command = [sys.executable, "-P", "-m", "gdbembed_cli", *words]
        return subprocess.Popen(
            command, env=self.environment, stdout=stdout, stderr=subprocess.DEVNULL, process_group=0
        )

    def output(self, *words):
        return self.start(words, subprocess.PIPE).communicate()[0].decode()


def in_turns(sides, *words):
    """The seconds for which each side's command ran."""
    processes, spent = {}, dict.fromkeys(sides, 0.0)
    while waiting := [side for side in sides if side not in processes or processes[side].poll() is None]:
        for side in waiting:
            began = time.perf_counter()
            process = processes[side] = processes.get(side) or side.start(words, subprocess.DEVNULL)
            with suppress(ProcessLookupError):  # it ended just as its turn did
                os.killpg(process.pid, signal.SIGCONT)
                try:
                    process.wait(TURN)
                except subprocess.TimeoutExpired:
                    os.killpg(process.pid, signal.SIGSTOP)
            spent[side] += time.perf_counter() - began
    assert not any(process.returncode for process in processes.values()), words
    return list(spent.values())


def demos(sides, folder):
    yield "a first demo", in_turns(sides, "demo", DB)
    for side in sides:
        side.address.unlink()
    yield "a second demo", in_turns(sides, "demo", DB)


def night(sides, folder, edges):
    """Train on all but 0.5% of the edges, and refresh with those."""
    is_late = np.arange(len(edges)) % 200 == 0
    for name, rows in (("most", ~is_late), ("rest", is_late)):
        pyarrow.parquet.write_table(edges.select(["src", "dst"]).filter(rows), folder / f"{name}.parquet")
    yield "import", in_turns(sides, "import", folder / "most.parquet", DB)
    yield "train", in_turns(sides, "train", DB)
    in_turns(sides, "import", folder / "rest.parquet", DB, "--append")
    yield "refresh", in_turns(sides, "refresh", DB)
    yield "rollback, which is one write-back", in_turns(sides, "rollback", DB)
    sources = edges["src"].take(np.random.default_rng(0).integers(len(edges), size=9)).to_pylist()
    texts = [side.output("queries", DB, "successors") for side in sides]
    with ExitStack() as stack:
        asking = [partial(stack.enter_context(side.client()), text) for side, text in zip(sides, texts)]
        times = [[timed(partial(ask, {"node": node, "k": 10}))[0] for ask in asking] for node in sources]
    yield "successors", np.mean(times[1:], axis=0).tolist()  # the first is planned too


def suggestions(sides, folder):
    """One side after the other, since each times this stage by its own clock."""
    for side in sides:
        side.address.write_bytes(power_law_file(folder, 10 * MILLION).read_bytes())
    words = "train", DB, *MODEL, "--no-reach", "--epochs", 1, "--json"
    yield "suggestions", [json.loads(side.output(*words))["stages"]["suggest"] for side in sides]


if __name__ == "__main__":
    databases = {"duckdb": in_duckdb, "neo4j": in_neo4j}
    parser = arguments(__doc__, parts := [*databases, "suggestions"])
    parser.add_argument("--released", type=Path, required=True, help="the earlier checkout")
    parser.add_argument(
        "--graphs", nargs="+", default=["wikispeedia", "debian_depends", "gowalla.train", "metamath_proofs"]
    )
    given = parser.parse_args()
    rows = []

    def compare(title, opened, work, *more):
        with ExitStack() as stack:
            for side in sides:
                side.open(stack, opened)
            for step, (released, now) in work(sides, Path(stack.enter_context(tempfile.TemporaryDirectory())), *more):
                rows.append({"": f"{title}: {step}", "released": released, "now": now, "ratio": released / now})
                print(rows[-1], file=sys.stderr)

    with tempfile.TemporaryDirectory() as kernels:
        sides = (
            Checkout(given.released, Path(kernels, "released")),
            Checkout(Path(__file__).parents[1], Path(kernels, "now")),
        )
        compare("duckdb", in_duckdb, demos)
        small = pyarrow.table(list(map(list, zip(*community_edges(1000)))), ["src", "dst"])
        compare("duckdb, compiling the rest", in_duckdb, night, small)
        for part in given.parts or parts:
            if part == "suggestions":
                compare("10 million edges", in_duckdb, suggestions)
            for graph in given.graphs if part in databases else ():
                compare(f"{part}, {graph}", databases[part], night, table_of(given.data, graph))
    show("Seconds", rows)
