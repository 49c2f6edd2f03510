"""A job's suggestions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from gdbembed.graph.graph import Graph
from gdbembed.runtime import spill
from gdbembed.runtime.progress import Update
from gdbembed.sampling.split import RandomSplitter, Split
from gdbembed.suggestions.renewing import Renewal
from gdbembed.suggestions.suggester import Suggester, Suggestions
from gdbembed.suggestions.teaching import MASK, Taught, Teacher
from gdbembed.training.job import Job


def wants_suggestions(job: Job) -> bool:
    return bool(job.settings.suggestions) and job.settings.target == "edges" and job.settings.has_model


@contextmanager
def suggesting(job: Job, name: str) -> Iterator[Teacher]:
    spill.give_back()
    with job.seconds("suggest"):
        job.progress(Update(name, 0, 1, 0))
        yield Teacher(job.settings.suggestions, job.settings.seed, job.threads)
        job.progress(Update(name, 1, 1, 0))
    spill.give_back()


def teach(job: Job, graph: Graph, folds: Sequence[Split] = ()) -> Taught:
    """Where the model holds nothing out, the ranker still has folds of its own."""
    with suggesting(job, "Learning to suggest") as teacher:
        return teacher.teach(folds or own_folds(job, graph))


def own_folds(job: Job, graph: Graph) -> list[Split]:
    splitter = RandomSplitter(MASK, job.settings.seed)
    return splitter.folds(graph, splitter.split(graph))


def finish(job: Job, taught: Taught, graph: Graph) -> tuple[Suggester, Suggestions]:
    with suggesting(job, "Suggesting") as teacher:
        return teacher.finish(taught, graph)


def suggest(job: Job, suggester: Suggester, graph: Graph, sources: np.ndarray | None = None) -> Suggestions:
    with suggesting(job, "Suggesting"):
        return suggester.suggest(graph, job.settings.suggestions, job.settings.seed, job.threads, sources)


def suggest_again(
    job: Job, suggester: Suggester, graph: Graph, renewal: Renewal | None, suffix: str = ""
) -> Suggestions:
    """For every node. With a `renewal`, most keep their lists, from the columns with this suffix."""
    if not renewal or f"suggested{suffix}" not in renewal.columns:
        return suggest(job, suggester, graph)
    return renewal.completed(suggest(job, suggester, graph, renewal.sources(suffix, job.settings.suggestions)), suffix)


def columns_of(job: Job, suggestions: Suggestions | None) -> dict[str, pa.Array]:
    return suggestions.columns(job.settings.suggestions) if suggestions else {}
