"""Re-embedding with the stored settings, and the gate that keeps a bad version out."""

import time
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from gdbembed.runtime.errors import DamagedError, MissingError
from gdbembed.runtime.progress import Progress, Stopwatch, silent
from gdbembed.storage.database import Database
from gdbembed.storage.manifest import Manifest
from gdbembed.storage.queries import NAME
from gdbembed.workflows import jobs
from gdbembed.workflows.unpublished import Unpublished

if TYPE_CHECKING:
    from gdbembed.graph.graph import Graph
    from gdbembed.workflows.renew import Renewal

COLLAPSED = 0.7  # a graph with less than this share of its edges or nodes looks like a half-finished load


def refresh(
    db: Database,
    name: str = NAME,
    *,
    force: bool = False,
    device: str = "auto",
    threads: int | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """The `outcome` is published, unchanged, repaired or rejected.

    `force` retrains an unchanged graph, and passes the gate.
    """
    began = time.perf_counter()
    seconds = Stopwatch()
    db.current(name)
    with db.lock(name):
        manifest = db.current(name)
        try:
            with seconds("read"):
                graph = jobs.read_for_writing(db, name, {})
        except MissingError as error:  # a table that is gone, or a type with no relationship left, is a collapse too
            return jobs.outcome("rejected", name, manifest, began) | {"reason": str(error)}
        if graph.fingerprint == manifest.graph.fingerprint and not force:
            with suppress(DamagedError):  # then only training mends it
                return _keep(db, name, manifest, graph, began)
        objection = _collapse(manifest, graph)
        if force or not objection:
            result = Unpublished(db, graph, ("refresh", force), name)
            embedding = result.load()
            if not embedding:
                renewal = _train(
                    db, name, manifest, graph, device=device, threads=threads, progress=progress, seconds=seconds
                )
                embedding, objection = renewal.embedding, renewal.objection
            if force or not objection:
                result.publish(embedding)
                return jobs.outcome("published", name, db.current(name), began)
        if manifest.is_outdated:
            db.rewrite(name)
    reason = f"{objection}. Give --force to publish it anyway."
    return jobs.outcome("rejected", name, manifest, began) | {"reason": reason}


def _keep(db: Database, name: str, manifest: Manifest[Any], graph: "Graph", began: float) -> dict[str, Any]:
    """The graph is as it was, so the version stays. It is written again if its queries or its values need that."""
    damage = db.damage(name)
    repaired = jobs.OUTDATED if manifest.is_outdated else damage
    if not repaired and graph.source != manifest.source:
        repaired = "the graph is stored in another way now"
    if repaired:
        db.rewrite(name, graph.source)
    found = {"graph": asdict(manifest.graph) | graph.ignored, "repaired": repaired}
    return jobs.outcome("repaired" if damage else "unchanged", name, manifest, began) | found


def _train(db: Database, name: str, manifest: Manifest[Any], graph: "Graph", **resources: Any) -> "Renewal":
    """`resources` are keywords of `Job.create`."""
    from gdbembed import models
    from gdbembed.training import memory
    from gdbembed.training.job import Job
    from gdbembed.workflows.renew import Renewal, renew, train_like

    model = models.create(**manifest.model)
    settings = manifest.settings
    memory.check_refresh(memory.Size.of(graph), model, settings)
    job = Job.create(graph, settings, **resources)
    try:
        last = db.load(name)
    except DamagedError:
        return Renewal(train_like(job, model, manifest))
    return renew(job, last)


def _collapse(manifest: Manifest[Any], graph: "Graph") -> str | None:
    counts = {
        "edges": (graph.num_edges, manifest.graph.edges),
        "nodes": (int(graph.has_edges.sum()), manifest.graph.nodes),
    }
    for what, (now, before) in counts.items():
        if now < COLLAPSED * before:
            return f"The graph has {now:,} {what}, and had {before:,}"
    return None
