"""Re-embedding with the stored settings, and the gate that keeps a bad version out."""

import math
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from gdbembed.runtime.errors import DamagedError, MissingError
from gdbembed.runtime.progress import Progress, Stopwatch, silent
from gdbembed.settings import Settings
from gdbembed.storage.database import Database, is_outdated
from gdbembed.storage.stored_queries import NAME, Manifest
from gdbembed.workflows import jobs
from gdbembed.workflows.unpublished import Unpublished

if TYPE_CHECKING:
    from gdbembed.embedding import Embedding
    from gdbembed.graph.graph import Graph
    from gdbembed.training.trainer import Trainer

COLLAPSED = 0.7  # a graph with less than this share of its edges or nodes looks like a half-finished load
CLEARLY_WORSE = 0.02  # of AUC, beyond three standard errors
FAR = 0.35  # the share of edges changed since the last cold start that calls for another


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
            kept, how = result.load(), (device, threads, progress, seconds)
            embedding, objection = (kept, None) if kept else _train(db, name, manifest, graph, *how)
        if objection and not force:
            if is_outdated(manifest):
                db.rewrite(name)
            reason = f"{objection}. Give --force to publish it anyway."
            return jobs.outcome("rejected", name, manifest, began) | {"reason": reason}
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


def _train(db: Database, name: str, manifest: Manifest, graph: "Graph", *how: Any) -> tuple["Embedding", str | None]:
    """`how` is the rest of a `Trainer`'s arguments."""
    from gdbembed import models
    from gdbembed.training import memory
    from gdbembed.training.trainer import Trainer

    model, settings = models.create(**manifest["model"]), Settings(**manifest["settings"])
    memory.check_refresh(memory.Size.of(graph), model, settings)
    trainer = Trainer(graph, settings, *how)
    try:
        last = db.load(name)
    except DamagedError:
        return trainer.cold(model), None
    return renew(trainer, last)


def _collapse(manifest: Manifest, counts: dict[str, int]) -> str | None:
    shrunk = (what for what, count in counts.items() if count < COLLAPSED * manifest["graph"][what])
    return next(
        (f"The graph has {counts[what]:,} {what}, and had {manifest['graph'][what]:,}" for what in shrunk), None
    )


def renew(trainer: "Trainer", last: "Embedding") -> tuple["Embedding", str | None]:
    """The next embedding, of the same model, and any objection to it."""
    from gdbembed.graph.change import Change
    from gdbembed.training.warm import Warm

    change = Change(last.graph, trainer.graph)
    drift, advice = last.record.get("change", {}).get("drift", 0) + change.share, last.record.get("advice")
    warm = (
        change.share > 0
        and drift < FAR
        and last.record["recipe"]["goal"] == "predict"
        and not last.record["recipe"]["built"]
    )
    if warm:
        embedding, loss = Warm(trainer, last, change).run()
    else:
        embedding, advice = _cold(trainer, last, choose_again=drift >= FAR)
        old, new = last.metrics, embedding.metrics
        measured = "auc" in old and "auc" in new
        loss = old["auc"] - new["auc"] - 3 * math.hypot(old["auc_error"], new["auc_error"]) if measured else 0.0
    embedding.record |= {
        "change": change.summary() | {"start": "warm" if warm else "cold", "drift": drift * warm},
        "advice": advice,
    }
    return embedding, f"The new version's AUC is lower by at least {loss:.3f}" if loss > CLEARLY_WORSE else None


def _cold(trainer: "Trainer", last: "Embedding", choose_again: bool) -> tuple["Embedding", str | None]:
    """After a far drift, the dimension is chosen again, unless the user fixed it; and other models are looked at."""
    from gdbembed.selection.candidates import ties
    from gdbembed.selection.selector import BOXES, SPACES, Selector

    settings, model = last.settings, last.model
    if not (
        choose_again
        and settings.target == "edges"
        and settings.holdout
        and model.name in SPACES + BOXES
        and not settings.options
    ):
        return trainer.cold(model), last.record.get("advice")
    selection = Selector(trainer, SPACES if model.symmetric else BOXES).choose()
    best = selection.chosen
    own = Selector(trainer, [model.name]).choose() if best.model.name != model.name else None
    chosen, score = own.chosen if own else best, "auc" if model.symmetric else "mrr"
    better = own and best.scores and not ties(chosen, best, score)
    advice = (
        f"{best.model.name} would now predict better: run `gdbembed train --model {best.model.name}`"
        if better
        else None
    )
    return own.best if own else selection.best, advice
