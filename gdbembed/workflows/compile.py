"""Compiling ahead of time, by embedding a small graph of each kind in a database of its own."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from gdbembed.runtime.errors import InputError
from gdbembed.runtime.kernel_cache import folders, writable_folder
from gdbembed.runtime.progress import Progress, Update
from gdbembed.storage.database import connect
from gdbembed.workflows import jobs
from gdbembed.workflows.refresh import refresh

NODES, EDGES, LATER = 400, 6000, 300  # enough to take the paths that a large graph takes; LATER come with a refresh
KINDS: list[tuple[list[str], dict[str, Any]]] = [  # further columns, and graph options
    ([], {}),
    ([], {"undirected": True}),
    (["rel"], {}),
    (["time", "weight"], {}),
    (["rel", "time", "weight"], {}),
]


def compile_kernels(progress: Progress) -> Path:
    """Return the folder that has them."""
    if not (folder := writable_folder()):
        raise InputError(f"The kernels cannot be kept, since {folders()[0]} is not writable.")
    for done, (columns, options) in enumerate(KINDS):
        progress(Update("Compiling", done, len(KINDS), 0))
        _embed(small_graph().select(["src", "dst", *columns]), options)
    progress(Update("Compiling", len(KINDS), len(KINDS), 0))
    return folder


def _embed(edges: pa.Table, options: dict[str, Any]) -> None:
    with TemporaryDirectory() as folder, connect(Path(folder, "graph.duckdb")) as db:
        source = db.import_edges(edges[:-LATER]) | options
        jobs.train(db, source=source, settings={"epochs": 2}, device="cpu")
        db.import_edges(edges[-LATER:], append=True)
        refresh(db, device="cpu")


def small_graph() -> pa.Table:
    """Nodes on a ring, with edges to some of the next few."""
    random = np.random.default_rng(0)
    src = random.integers(NODES, size=EDGES)
    step = random.integers(1, 40, EDGES)
    columns = {"rel": np.where(step < 20, "near", "far"), "time": np.arange(EDGES), "weight": 1.0 / step}
    return pa.table({"src": src, "dst": (src + step) % NODES} | columns)
