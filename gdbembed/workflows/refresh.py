"""Re-embedding with the stored settings."""

import time
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from gdbembed.runtime.errors import DamagedError, GdbembedError, MissingError, listing
from gdbembed.runtime.progress import Progress, Stopwatch, log, silent
from gdbembed.storage.database import Database
from gdbembed.storage.manifest import Manifest
from gdbembed.storage.queries import NAME
from gdbembed.workflows import jobs
from gdbembed.workflows.gate import Gate, Rejected
from gdbembed.workflows.unpublished import Unpublished

if TYPE_CHECKING:
    from gdbembed.embedding import Embedding
    from gdbembed.graph.graph import Graph


def refresh(
    db: Database,
    name: str = NAME,
    *,
    force: bool = False,
    device: str = "auto",
    threads: int | None = None,
    progress: Progress = silent,
    **policy: Any,
) -> dict[str, Any]:
    """The `outcome` is published, unchanged, repaired or rejected.

    `force` retrains an unchanged graph, and passes the gate. Other keywords change the stored `Policy`.
    """
    began = time.perf_counter()
    seconds = Stopwatch()
    db.current(name)
    with db.lock(name):
        db.set_policy(name, **policy)
        manifest = db.current(name)
        try:
            with seconds("read"):
                graph = jobs.read_for_writing(db, name, {})
        except MissingError as error:  # a table that is gone, or a type with no relationship left, is a collapse too
            return _reject(db, name, str(error), began)
        if manifest.settings.predict and not manifest.settings.predicted(graph.relation_names):
            return _reject(db, name, f"No edge of {listing(manifest.settings.predict)} is left to predict.", began)
        if graph.fingerprint == manifest.graph.fingerprint and not force:
            with suppress(DamagedError):  # then only training mends it
                return _keep(db, name, manifest, graph, began)
        try:
            gate = None if force else _gate(manifest, graph)
            result = Unpublished(db, graph, ("refresh", force, manifest.policy), name)
            resources = {"device": device, "threads": threads, "progress": progress, "seconds": seconds}
            result.publish(result.load() or _train(db, name, manifest, graph, gate, **resources))
        except Rejected as objection:
            if manifest.is_outdated:
                db.rewrite(name)
            return _reject(db, name, f"{objection}. Give --force to publish it anyway.", began)
        return jobs.outcome("published", name, db.current(name), began)


def _gate(manifest: Manifest[Any], graph: "Graph") -> Gate:
    """After the checks that need neither the last version nor training."""
    if graph.fingerprint in manifest.rolled_back:
        raise Rejected("The version of this graph was rolled back, and the graph has not changed since")
    gate = Gate.after(manifest, manifest.graph.nodes, manifest.graph.edges, manifest.policy)
    gate.check_size(graph)
    return gate


def _reject(db: Database, name: str, reason: str, began: float) -> dict[str, Any]:
    try:
        db.note_rejection(reason, name)
    except GdbembedError as error:  # the outcome matters more than its record
        log.warning(f"`status` will not show this run. {error}")
    return jobs.outcome("rejected", name, db.current(name), began) | {"reason": reason}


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


def _train(
    db: Database, name: str, manifest: Manifest[Any], graph: "Graph", gate: Gate | None, **resources: Any
) -> "Embedding":
    """`resources` are keywords of `Job.create`."""
    from gdbembed.training import memory
    from gdbembed.training.job import Job
    from gdbembed.workflows.postprocess import without_a_model
    from gdbembed.workflows.renew import renew, train_like

    model = manifest.create_model()
    settings = manifest.settings
    memory.check_refresh(memory.Size.of(graph), model, settings)
    job = Job.create(graph, settings, **resources)
    if not settings.has_model:
        embedding = without_a_model(job)
        return gate.check_quality(embedding, [], {}) if gate else embedding
    try:
        last = db.load(name)
    except DamagedError:
        embedding = train_like(job, model, manifest)
        return gate.check_quality(embedding, [], manifest.metrics) if gate else embedding
    return renew(job, last, gate)
