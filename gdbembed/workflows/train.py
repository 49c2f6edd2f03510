"""`train`: embed a graph with the model that the settings name, or with the one that selection chooses."""

from typing import Any

from gdbembed.embedding import Embedding
from gdbembed.graph.graph import Graph
from gdbembed.models.core.base import Model
from gdbembed.runtime.errors import not_found
from gdbembed.runtime.progress import Progress, silent
from gdbembed.runtime.ranks import Ranks
from gdbembed.selection.search_space import model_with_content, named_model, relational_model
from gdbembed.selection.selector import Search
from gdbembed.settings import Settings
from gdbembed.training.job import Job
from gdbembed.workflows.pipeline import train_model
from gdbembed.workflows.postprocess import without_a_model
from gdbembed.workflows.relational import train_relational
from gdbembed.workflows.relational_temporal import train_relations_in_time
from gdbembed.workflows.select import Selection


def train(
    graph: Graph,
    model: str = "auto",
    *,
    device: str = "auto",
    threads: int | None = None,
    progress: Progress = silent,
    ranks: Ranks | None = None,
    **settings: Any,
) -> Embedding:
    """Embed a graph. The other keywords are those of `Settings`, and the model's own options, such as d_bin and k."""
    chosen = Settings.of(model=model, **settings)
    return run(Job.create(graph, chosen, device=device, threads=threads, ranks=ranks, progress=progress))


def run(job: Job) -> Embedding:
    for name in job.settings.predict:
        if name not in job.graph.relation_names:
            raise not_found("relation", name, job.graph.relation_names)
    return by_settings(job)


def by_settings(job: Job) -> Embedding:
    if not job.settings.has_model:
        return without_a_model(job)
    if job.graph.is_relational:
        return with_relations(job, relational_model(job.settings, len(job.graph.relations)))
    if model := named_model(job.settings) or model_with_content(job.settings, job.graph):
        return train_model(job, model)
    return Selection.of(job, Search()).best


def with_relations(job: Job, model: Model) -> Embedding:
    return train_relations_in_time(job, job.timeline, model) if job.timeline else train_relational(job, model)
