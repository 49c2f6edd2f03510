"""The memory that training needs, and the refusal of a job that cannot fit."""

from pathlib import Path

import psutil

from gdbembed import models
from gdbembed.errors import InputError, amount
from gdbembed.graph import Graph
from gdbembed.kernels.layout import Layout
from gdbembed.models._base import Model
from gdbembed.settings import Settings

PROGRAM = 300 * 2**20


def training_bytes(graph: Graph, model: Model, settings: Settings) -> int:
    """The peak of a whole `train` command, write-back included."""
    per_node = 4 * Layout(model).row + 4 * model.width * (2 + len(model.fields())) + 100 + 40 * settings.suggestions
    return PROGRAM + 2 * graph.keys.nbytes + per_node * graph.num_nodes + 45 * len(graph.indices)


def room() -> int:
    """The bytes that this process may hold in all, under the machine's memory and any container's limit."""
    own = psutil.Process().memory_info().rss
    files = [Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")]
    limits = [int(text) for file in files if file.exists() and (text := file.read_text().strip()).isdecimal()]
    return min([own + psutil.virtual_memory().available + psutil.swap_memory().free, *limits])


def check(graph: Graph, model: Model, settings: Settings) -> None:
    if (needed := training_bytes(graph, model, settings)) > (have := room()):
        smaller = (
            dim
            for dim in range(model.dim, 1, -1)
            if training_bytes(graph, models.create(model.name, dim), settings) <= have
        )
        fix = (
            f"It would fit with --dim {dim}"
            if (dim := next(smaller, None))
            else "Embed a part of the graph, or use a larger machine"
        )
        raise InputError(f"This job needs about {amount(needed)} of memory, and {amount(have)} is free. {fix}.")
