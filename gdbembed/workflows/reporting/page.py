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


def report(db: Database, path: str | os.PathLike[str], name: str = NAME) -> None:
    """Write one HTML page that needs no other file and no network."""
    if not os.fspath(path).lower().endswith((".html", ".htm")):
        raise InputError(f"The report is an HTML page, so its name must end in .html, unlike {path}.")
    manifest, embedding = db.current(name), db.load(name)
    template = jinja2.Environment(autoescape=True).from_string((files(__package__) / "page.html").read_text("utf-8"))
    page = template.render(
        name=name,
        manifest=manifest,
        graph=inspect(embedding.graph),
        figures=_figures(embedding),
        suggestions=db.suggest(k=15, name=name) if "suggested" in embedding.columns else [],
        cycles=db.cyclic_components(name=name) if embedding.graph.directed else None,
        drift=_drift(embedding, db.load_previous(name)),
    )
    with replacing(path) as file:
        file.write(page.encode())


def _figures(embedding: Embedding) -> list[tuple[str, str, str]]:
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
    if "auc" in metrics:
        methods = {"embedding": metrics, **{key: metrics[key] for key in ("suggestions",) if key in metrics}}
        note = f"On {metrics['held_out_edges']:,} edges that the measured model never saw."
        found.append(("Quality", note, picture(plots.quality, methods | evaluate(embedding)["baselines"])))
    if record.curve:
        found.append(("Training", "From the last cold start.", picture(plots.curve, record.curve)))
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


def _drift(now: Embedding, before: Embedding | None) -> dict[str, Any] | None:
    if before is None:
        return None
    change = Change(before.graph, now.graph)
    return change.summary() | {"picture": picture(plots.drift, now, before, change.before)}
