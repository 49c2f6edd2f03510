"""What the benchmarks share: data, timing, tables, and results that survive an interruption."""

import argparse
import json
import os
import resource
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow.parquet

from gdbembed import Graph
from gdbembed.selection.search_space import named_model
from gdbembed.settings import Settings
from gdbembed.training import hyperparameters
from gdbembed.training.job import Job
from gdbembed.training.state import TrainState

RESULTS = Path(__file__).parent / "results"


def arguments(description, parts=()):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of Parquet graphs; see docs/benchmarks.md")
    if parts:
        parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    return parser


def table_of(data, name):
    return pyarrow.parquet.read_table(data / f"{name}.parquet")


def load(data, name, **options):
    table = table_of(data, name)
    return Graph.from_edges(table["src"], table["dst"], **options).compact()


def labelled_energies(embedding, data, name, keep=None):
    """The energies of a test file's edges and of its non-edges. Those of unknown nodes are NaN, and rank last."""
    table = table_of(data, name)
    energy, edge = embedding.energy(table["src"], table["dst"]), table["label"].to_numpy() == 1
    return energy[edge if keep is None else edge & keep(table)], energy[~edge]


def timed(work):
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def median_seconds(work, repeats=5):
    """After one run that warms up."""
    work()
    return float(np.median([timed(work)[0] for _ in range(repeats)]))


class Measured(NamedTuple):
    seconds: float
    resident: int  # the most bytes that the process, or any one child, held
    private: int  # the same, less pages of files, which the system can take back; sampled
    output: str


def measured(arguments, cap=None):
    """Run a program, with at most `cap` bytes of private memory as under `ulimit -d`."""
    with tempfile.TemporaryFile("w+") as output:
        began, private = time.perf_counter(), 0
        limit = cap and partial(resource.setrlimit, resource.RLIMIT_DATA, (cap, cap))
        process = psutil.Popen(list(map(str, arguments)), stdout=output, preexec_fn=limit)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            with suppress(psutil.NoSuchProcess):
                used = process.memory_info()
                private = max(private, used.rss - used.shared)
            time.sleep(0.01)
        output.seek(0)
        return Measured(time.perf_counter() - began, 1024 * ended[2].ru_maxrss, private, output.read())


def new_state(graph, device="cpu", threads=None, **given):
    """A model at its init, with the settings that `train` would use."""
    job = Job.create(graph, Settings.of(**given), device=device, threads=threads)
    model = named_model(job.settings).with_relations(len(graph.relations) * graph.is_relational)
    graph = graph.undirected() if model.symmetric else graph
    return TrainState(job, model, hyperparameters.choose(model, graph, job.settings), graph)


def edge_rate(run, epochs=5):
    return len(run.graph.indices) / median_seconds(run.epoch, epochs)


def show(title, rows):
    """A Markdown table."""

    def cell(value):
        return (f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}") if isinstance(value, float) else str(value)

    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names), *([cell(row.get(name, "")) for name in names] for row in rows)]
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


class Saved:
    """Results by name, in benchmarks/results. Delete a file there to measure again."""

    def __init__(self, name):
        RESULTS.mkdir(exist_ok=True)
        self.path = RESULTS / f"{name}.jsonl"
        self.known = dict(map(json.loads, self.path.read_text().splitlines())) if self.path.exists() else {}

    def __call__(self, work, *arguments, **options):
        key = json.dumps([work.__name__, *(a for a in arguments if not isinstance(a, Path)), options], sort_keys=True)
        if key not in self.known:
            self.known[key] = work(*arguments, **options)
            with self.path.open("a") as file:
                print(json.dumps([key, self.known[key]]), file=file)
        return self.known[key]
