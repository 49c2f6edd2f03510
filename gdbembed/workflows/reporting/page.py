"""Gathering the report's sections."""

import os
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from gdbembed.embedding import Embedding
from gdbembed.graph.change import Change
from gdbembed.runtime.errors import InputError
from gdbembed.runtime.files import replacing
from gdbembed.storage.database import Database
from gdbembed.storage.queries import NAME
from gdbembed.workflows.evaluate import evaluate
from gdbembed.workflows.inspect import inspect
from gdbembed.workflows.reporting import plots
from gdbembed.workflows.reporting.plots import picture
from gdbembed.workflows.verdict import period_facts, record_rows, relation_rows, track_record, verdict


def report(db: Database, path: str | os.PathLike[str], name: str = NAME, display: str | None = None) -> None:
    """Write one HTML page that needs no other file and no network."""
    if not os.fspath(path).lower().endswith((".html", ".htm")):
        raise InputError(f"The report is an HTML page, so its name must end in .html, unlike {path}.")
    manifest, embedding = db.current(name), db.load(name)
    embedding.check_trained()
    quality = evaluate(embedding) if "auc" in embedding.metrics else {}
    cycles = db.cyclic_components(name=name) if embedding.graph.directed else None
    components = [row | {"members": row["members"][:5]} for row in cycles["results"]] if cycles else []
    template = jinja2.Environment(autoescape=True).from_string((files(__package__) / "page.html").read_text("utf-8"))
    page = template.render(
        name=name,
        manifest=manifest,
        graph=inspect(embedding.graph),
        verdict=verdict(manifest.metrics, quality.get("baselines")),
        figures=_figures(embedding, quality),
        relations=relation_rows(manifest.metrics, manifest.baselines),
        period=period_facts(manifest.metrics),
        record=record_rows(track_record(manifest)),
        suggestions=db.with_names(db.suggest(k=15, name=name), name, display)
        if "suggested" in embedding.columns
        else [],
        cycles=cycles and cycles | {"results": db.with_names(components, name, display)},
        drift=_drift(embedding, db.load_previous(name)),
    )
    with replacing(path) as file:
        file.write(page.encode())


def _figures(embedding: Embedding, quality: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Each one's title, note and picture."""
    record, metrics, model = embedding.record, embedding.metrics, embedding.model
    is_boxes = "lo" in embedding.values
    note = "The best-connected nodes are named; grey dots are others."
    found = [
        (
            "Boxes" if is_boxes else "Points",
            f"Two of {model.dim} dimensions. {note}",
            picture(plots.boxes if is_boxes else plots.points, embedding),
        )
    ]
    found += _quality_figures(quality) if quality else []
    if record.curve:
        rise = " The loss rises where the cool-down weighs negatives more." * (record.hyperparameters.sharpening > 1)
        found.append(("Training", f"From the last cold start.{rise}", picture(plots.curve, record.curve)))
    if metrics.get("reliability"):
        found.append(
            (
                "Calibration",
                "On held-out pairs, weighted to the graph's density.",
                picture(plots.reliability, metrics["reliability"]),
            )
        )
    if selection := record.selection:
        found.append(("Code length (DNML)", selection["reason"], picture(plots.code_lengths, selection["candidates"])))
    if codes := [embedding.values[p.name] for p in (*model.fields(), *model.shared()) if p.binary]:
        found.append(
            (
                "Codes",
                "A dimension counts for a pair only where the codes have it on.",
                picture(plots.codes, np.vstack(codes)),
            )
        )
    return found


def _quality_figures(quality: dict[str, Any]) -> list[tuple[str, str, str]]:
    model = quality["model"]
    methods = {
        **{name: model[name] for name in ("suggestions",) if name in model},
        "embedding": model,
        **quality["baselines"],
    }
    note = "On {:,} edges that the measured model never saw{}. Whiskers are standard errors."
    if "repeats" in model and "suggestions" in model:
        del methods["embedding"]  # which is measured on new edges alone
        about = note.format(model["suggestions"]["held_out_edges"], " at that time, repeats included")
        return [("Quality", about, picture(plots.quality, methods))]
    if "link_backs" not in model:
        return [("Quality", note.format(model["held_out_edges"], ""), picture(plots.quality, methods))]
    link_backs = {name: figures.get("link_backs", {}) for name, figures in methods.items()}
    return [
        ("Quality", note.format(model["held_out_edges"], " in either direction"), picture(plots.quality, methods)),
        (
            "Linking back",
            note.format(model["link_backs"]["held_out_edges"], ", but whose reverse it did"),
            picture(plots.quality, link_backs),
        ),
    ]


def _drift(now: Embedding, before: Embedding | None) -> dict[str, Any] | None:
    if before is None:
        return None
    change = Change.between(before.graph, now.graph)
    is_comparable = before.settings.has_model and before.graph.is_relational == now.graph.is_relational
    return change.summary() | {"picture": is_comparable and picture(plots.drift, now, before, change)}
