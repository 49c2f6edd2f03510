"""Re-embedding with the stored settings, and the gate that keeps a bad version out."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from gdbembed.record import TrainingRecord
from gdbembed.runtime.errors import DamagedError, MissingError
from gdbembed.runtime.progress import Progress, Stopwatch, silent
from gdbembed.settings import Settings
from gdbembed.storage.database import Database, is_outdated
from gdbembed.storage.stored_queries import NAME, Manifest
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
    began, seconds = time.perf_counter(), Stopwatch()
    db.published(name)
    with db.lock(name):
        manifest = db.published(name)
        try:
            with seconds("read"):
                graph = jobs.read_for_writing(db, name, {})
        except MissingError as error:  # a table that is gone, or a type with no relationship left, is a collapse too
            return jobs.outcome("rejected", name, manifest, began) | {"reason": str(error)}
        if graph.fingerprint == manifest["graph"]["fingerprint"] and not force:
            with suppress(DamagedError):  # then only training mends it
                return _keep(db, name, manifest, graph, began)
        objection = _collapse(manifest, {"edges": graph.num_edges, "nodes": int(graph.has_edges.sum())})
        result = Unpublished(db, graph, ("refresh", force), name)
        if force or not objection:
            embedding, objection = result.load(), None
            if not embedding:
                renewal = _train(
                    db, name, manifest, graph, device=device, threads=threads, progress=progress, seconds=seconds
                )
                embedding, objection = renewal.embedding, renewal.objection
        if objection and not force:
            if is_outdated(manifest):
                db.rewrite(name)
            reason = f"{objection}. Give --force to publish it anyway."
            return jobs.outcome("rejected", name, manifest, began) | {"reason": reason}
        assert embedding
        result.publish(embedding)
    return jobs.outcome("published", name, db.published(name), began)


def _keep(db: Database, name: str, manifest: Manifest, graph: "Graph", began: float) -> dict[str, Any]:
    """The graph is as it was, so the version stays. It is written again if its queries or its values need that."""
    damage = db.damage(name)
    repaired = jobs.OUTDATED if is_outdated(manifest) else damage
    if not repaired and graph.source | {"checksum": None} != manifest["source"] | {"checksum": None}:
        repaired = "the graph is stored in another way now"
    if repaired:
        db.rewrite(name, graph.source)
    found = {"graph": manifest["graph"] | graph.ignored, "repaired": repaired}
    return jobs.outcome("repaired" if damage else "unchanged", name, manifest, began) | found


def _train(db: Database, name: str, manifest: Manifest, graph: "Graph", **resources: Any) -> "Renewal":
    """`resources` are keywords of `Job.create`."""
    from gdbembed import models
    from gdbembed.training import memory
    from gdbembed.training.job import Job
    from gdbembed.workflows.renew import Renewal, renew, train_like

    model, settings = models.create(**manifest["model"]), Settings(**manifest["settings"])
    memory.check_refresh(memory.Size.of(graph), model, settings)
    job = Job.create(graph, settings, **resources)
    try:
        last = db.load(name)
    except DamagedError:
        return Renewal(train_like(job, model, msgspec.convert(manifest, TrainingRecord, strict=False)))
    return renew(job, last)


def _collapse(manifest: Manifest, counts: dict[str, int]) -> str | None:
    shrunk = (what for what, count in counts.items() if count < COLLAPSED * manifest["graph"][what])
    return next(
        (f"The graph has {counts[what]:,} {what}, and had {manifest['graph'][what]:,}" for what in shrunk), None
    )
