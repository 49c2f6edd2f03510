"""The memory that training needs, and the refusal of a job that cannot fit.

The figures follow the arrays that each stage holds; `python -m benchmarks.scale` compares them with real peaks.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gdbembed import models, spill
from gdbembed.builder import check_size
from gdbembed.errors import InputError, amount
from gdbembed.graph import Graph
from gdbembed.kernels.layout import Layout
from gdbembed.models._base import Model
from gdbembed.ranks import Ranks
from gdbembed.settings import Settings

PROGRAM, TORCH = 330 * 2**20, 250 * 2**20


class Size(NamedTuple):
    nodes: int  # that have an edge
    edges: int
    directed: bool = True
    key_bytes: float = 8  # for each node

    @staticmethod
    def of(graph: Graph) -> "Size":
        nodes = int(np.count_nonzero(graph.has_edges))
        return Size(nodes, graph.num_edges, graph.directed, graph.keys.nbytes / max(graph.num_nodes, 1))


def training_bytes(size: Size, model: Model, settings: Settings, spilled: bool = False, ranks: int = 1) -> int:
    """The peak of a whole `train` command, write-back included; with several ranks, that of rank 0."""
    nodes, given = size.nodes, size.edges * (1 if size.directed else 2)
    seen = 2 * size.edges if model.symmetric else given
    row, width = 4 * Layout(model).row, 4 * model.width
    table, whole, kept = row * nodes / ranks, nodes * (ranks == 1), not spilled
    graphs = 3 * (4 * seen * kept + 16 * nodes)
    stages = [
        110 * nodes + 12 * given * kept,
        graphs + max(24 * size.edges * kept, 8 * size.edges * kept + 2 * width * whole),
        graphs + table + 30 * nodes + max(8 * seen * kept / ranks**2, width * whole),
        4 * given * kept + table + width * len(model.fields()) * whole + 80 * nodes,
    ]
    if settings.suggestions:
        stages.append(graphs + table + 16 * seen + (200 + 24 * settings.suggestions) * nodes)
    if settings.reach:
        stages.append(table + 50 * given + 150 * nodes)
    return int(PROGRAM + TORCH * (ranks > 1) + size.key_bytes * nodes + max(stages))


def must_spill(size: Size, model: Model, settings: Settings, ranks: Ranks | None = None, sharded: bool = True) -> bool:
    """Whether the job fits only with its edges in files. If it cannot fit even so, the error says what would."""
    have, count = spill.room() // (ranks.local_count if ranks else 1), ranks.count if ranks and sharded else 1
    if (needed := training_bytes(size, model, settings, True, count)) <= have:
        return training_bytes(size, model, settings, False, count) > have
    raise InputError(
        f"This job needs about {amount(needed)} of memory even with its edges on disk, and {amount(have)} is free. "
        f"{_remedy(size, model, settings, have, count)}."
    )


def check_ahead(model: Model, settings: Settings, ranks: Ranks | None, nodes: int, rows: int) -> None:
    """Refuse what is too large however many of its rows are duplicates."""
    check_size(rows, "edges")
    try:
        must_spill(Size(nodes, nodes // 2), model, settings, ranks)
    except InputError:
        must_spill(Size(nodes, rows), model, settings, ranks)  # whose advice holds even if none are


def _remedy(size: Size, model: Model, settings: Settings, have: int, ranks: int) -> str:
    def fits(model: Model, settings: Settings, ranks: int = ranks) -> bool:
        return training_bytes(size, model, settings, True, ranks) <= have

    bare = replace(settings, reach=False, suggestions=0)
    flags = ["--no-suggestions"] * bool(settings.suggestions) + ["--no-reach"] * settings.reach
    ways = [" ".join(flags)] if flags and fits(model, bare) else []
    for less, words in ((settings, []), (bare, flags)):
        smaller = (models.create(model.name, dim) for dim in range(model.dim - 1, 1, -1))
        if found := next((one for one in smaller if fits(one, less)), None):
            ways.append(" ".join([f"--model {model.name} --dim {found.dim}", *words]))
            break
    for less, words in ((settings, []), (bare, flags)):
        if count := next((count for count in range(ranks + 1, 65) if fits(model, less, count)), None):
            ways.append(" ".join([f"torchrun on {count} such machines", *(["and", *words] if words else [])]))
            break
    return (
        f"It would fit with {', or with '.join(ways)}" if ways else "Embed a part of the graph, or use a larger machine"
    )
