"""The memory that training needs, and the refusal of a job that cannot fit.

The figures follow the arrays that each stage holds; `python -m benchmarks.scale` compares them with real peaks.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gdbembed import models
from gdbembed.engines.layout import Layout
from gdbembed.graph.graph import Graph
from gdbembed.models.core.base import Model
from gdbembed.runtime import spill
from gdbembed.runtime.errors import InputError, amount
from gdbembed.runtime.jit import cores
from gdbembed.runtime.ranks import Ranks
from gdbembed.settings import Settings

PROGRAM, TORCH, SCIKIT_LEARN = 410 * 2**20, 450 * 2**20, 45 * 2**20  # what the libraries take once imported
LINEAR_MODELS = 280 * 2**20  # at most, for the evidence of suggestions or for the baselines
NON_EDGES = 130 * 2**20  # at most, for those that calibration samples
TRIPLE, STEPS = 200, 60  # bytes for each edge of a relational graph: in its tables and splits, and for following paths
LESSONS = 400 * 2**20  # at most, for the ranker of such a graph
LISTS = 1100  # bytes for each of its edges: up to ten suggestions with their reasons, while they are sorted
ROW, HISTORY = 40, 120  # bytes for a row with a time or a weight, with its copies; and for a node's sums of those
LOOKUPS_A_NODE, LOOKUPS_AN_EDGE = 2400, 90  # bytes for the vectors, companions and odd edges, while they are made
COLD_LESSON, COLD_LESSONS = (
    30_000,
    480 * 2**20,
)  # bytes for each node that teaches the ranker of cold nodes, and at most
ALIKE = 1000  # bytes for a node's list of those with like text or features
RULES, LONGEST_TEXT = 10, 200  # bytes for each edge and each byte of its source's text, of which so many count
ROW_GROUP = 122_880  # rows that each of DuckDB's threads holds, more than once, while it writes
MOST_NODES, MOST_EDGES = 100_000, 3_000_000  # beyond these, fitting every candidate of points takes too long
MARGIN, RESERVE = 0.85, 256 * 2**20  # a remedy aims at this share of the free memory, less what threads will reserve


class Size(NamedTuple):
    nodes: int  # that have an edge, or text or features
    edges: int
    directed: bool = True
    key_bytes: float = 8  # for each node
    rows: int = 0  # that have a time or a weight
    text: int = 0  # bytes, of all nodes
    features: int = 0  # likewise

    @staticmethod
    def of(graph: Graph) -> "Size":
        nodes = int(np.count_nonzero(graph.has_edges | graph.is_cold))
        rows = graph.table.size if graph.table and graph.has_strengths else 0
        content = (graph.content.text_bytes, graph.content.feature_bytes) if graph.content else ()
        return Size(nodes, graph.num_edges, graph.directed, graph.keys.nbytes / max(graph.num_nodes, 1), rows, *content)


def compared(size: Size) -> Size:
    """At most how much of a graph spaces of points are compared on: all of it, or a sample of a fifth of the limits."""
    if size.nodes <= MOST_NODES and size.edges <= MOST_EDGES:
        return size
    return size._replace(nodes=min(size.nodes, MOST_NODES // 5), edges=min(size.edges, MOST_EDGES // 5))


def fits_at_once(size: Size, threads: int) -> int:
    """How many candidates of points are fitted side by side: no more than take a quarter of the memory."""
    return int(np.clip(spill.room() / 4 // _fit_bytes(size), 1, min(threads, 18)))


def _fit_bytes(size: Size) -> int:
    """Above zero even for a size that was estimated from a sample with no node in it."""
    return 7_000 * max(compared(size).nodes, 1) + 100 * compared(size).edges


def training_bytes(size: Size, model: Model, settings: Settings, spilled: bool = False, ranks: int = 1) -> int:
    """The peak of a whole `train` command, write-back included; with several ranks, that of rank 0."""
    nodes = size.nodes
    given = size.edges * (1 if size.directed else 2)  # entries of the graph's sparse rows
    seen = 2 * size.edges if model.symmetric else given
    kept = 0 if spilled else 1  # multiplies whatever is as long as the edges
    whole = nodes if ranks == 1 and not spilled else 0  # rows of the arrays that are otherwise in files
    vector = 4 * model.width
    table = 4 * Layout(model).row * nodes / ranks
    buffered = min(nodes, ROW_GROUP * (cores() + 1))
    graphs = 3 * (4 * seen * kept + 16 * nodes)  # as given, less the held-out edges, and reversed
    stages = {
        "read": 190 * nodes + 10 * given * kept,
        "init": graphs + max(24 * size.edges * kept, 8 * size.edges * kept + 2 * vector * whole),
        "train": graphs + table + 30 * nodes + max(8 * seen * kept / ranks**2, vector * whole, 50 * nodes),
        "measure": graphs + table + min(1000 * seen, NON_EDGES),
        "write": 4 * given * kept + table + vector * len(model.fields()) * (0.8 * whole + 2.2 * buffered) + 80 * nodes,
    }
    if model.relations:  # whose triples are never in files
        stages["train"] += TRIPLE * given
        if settings.suggestions:
            stages["suggest"] = stages["train"] + SCIKIT_LEARN + STEPS * given + max(LESSONS, LISTS * given)
    elif settings.suggestions:
        linear_models = SCIKIT_LEARN + min(1500 * (nodes + seen), LINEAR_MODELS)
        stages["suggest"] = graphs + linear_models + 24 * seen + (60 + 24 * max(settings.suggestions, 10)) * nodes
    if settings.suggestions:
        lookups = (LOOKUPS_A_NODE * nodes + LOOKUPS_AN_EDGE * seen) * (1 + bool(model.relations))
        stages["look up"] = graphs + table + SCIKIT_LEARN + lookups
    if size.text or size.features:
        rules = int(RULES * min(size.text / nodes, LONGEST_TEXT) * seen)
        lessons = min(COLD_LESSON * nodes, COLD_LESSONS)
        stages["cold"] = stages.get("look up", graphs + table + SCIKIT_LEARN) + lessons + ALIKE * nodes + rules
    if size.rows and "suggest" in stages:  # with relations, each end of an edge may have sums of its own
        stages["suggest"] += HISTORY * (nodes + 2 * given * bool(model.relations))
    if settings.reach:
        stages["reach"] = table + 38 * given + 150 * nodes
    if settings.model == "auto" and model.symmetric:
        stages["select"] = graphs + fits_at_once(size, cores()) * _fit_bytes(size)
    program = PROGRAM + (TORCH if ranks > 1 else 0)
    rows = ROW * size.rows * kept * (seen / max(given, 1))
    content = 2 * size.features + 8 * size.text  # as read and centred; as Python's strings and as weighed terms
    return int(program + size.key_bytes * nodes + rows + content + max(stages.values()))


def must_spill(
    size: Size, model: Model, settings: Settings, ranks: Ranks | None = None, sharded: bool = True, held: int = 0
) -> bool:
    """Whether the job fits only with its edges in files. If it cannot fit even so, the error says what would.

    `held` is the bytes of edges that stay in memory after a spill, since the caller has them.
    """
    have = spill.room() // (ranks.local_count if ranks else 1)
    shards = ranks.count if ranks and sharded else 1
    if training_bytes(size, model, settings, spilled=False, ranks=shards) <= have:
        return False
    needed = held + training_bytes(size, model, settings, spilled=True, ranks=shards)
    if needed <= have:
        return True
    raise InputError(
        f"This job needs about {amount(needed)} of memory even with its edges on disk, and {amount(have)} is free. "
        f"{_remedy(size, model, settings, have - held, shards)}."
    )


def check_refresh(size: Size, model: Model, settings: Settings) -> None:
    """A refresh holds the last version beside the new one."""
    last = (12 * Layout(model).row + 100) * size.nodes + 8 * size.edges * (1 if size.directed else 2) + ROW * size.rows
    if (needed := training_bytes(size, model, replace(settings, model=model.name)) + last) > (have := spill.room()):
        raise InputError(
            f"A refresh needs about {amount(needed)} of memory, and {amount(have)} is free. `gdbembed train` takes the "
            f"same stored settings and needs {amount(last)} less."
        )


def _remedy(size: Size, model: Model, settings: Settings, have: int, ranks: int) -> str:
    def fits(model: Model, settings: Settings, ranks: int = ranks) -> bool:
        return training_bytes(size, model, settings, True, ranks) <= MARGIN * have - RESERVE

    def remedies(less: Settings, flags: list[str]) -> Iterator[str]:
        named = replace(less, model=model.name)
        smaller = (models.create(model.name, dim).with_relations(model.relations) for dim in range(model.dim, 1, -1))
        if flags and fits(model, less):
            yield " ".join(flags)
        elif found := next((one for one in smaller if fits(one, named)), None):
            yield " ".join([f"--model {model.name} --dim {found.dim}", *flags])
        if not fits(model, less) and (count := next((n for n in range(ranks + 1, 65) if fits(model, named, n)), None)):
            yield f"torchrun on {count} such machines" + (f" and {' '.join(flags)}" if flags else "")

    flags = [flag for flag, on in (("--no-suggestions", settings.suggestions), ("--no-reach", settings.reach)) if on]
    ways = list(remedies(settings, []))
    if flags:
        ways += remedies(replace(settings, reach=False, suggestions=0), flags)
    return (
        f"It would fit with {', or with '.join(ways[:3])}" if ways else "Free that much, or embed a part of the graph"
    )
