"""The report's plots. Each draws on the axes that it is given, and is a picture, so users' text in it cannot run."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle

from gdbembed.embedding import Embedding
from gdbembed.evaluation.evaluator import spaced
from gdbembed.evaluation.relations import corrupted
from gdbembed.graph.change import Change
from gdbembed.graph.pairs import sample_edges
from gdbembed.graph.triples import RELATION, all_triples, grouped
from gdbembed.models.core.probability import probability
from gdbembed.sampling.non_edges import uniform_negatives

STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
NAMED, DOTS = 14, 4000


def picture(draw: Callable[..., None], *arguments: Any, size: tuple[float, float] = (5.4, 3.4)) -> str:
    """A plot as a data URL."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # of glyphs that the font lacks
        figure = Figure(figsize=size, layout="constrained")
        file = io.BytesIO()
        draw(figure.subplots(), *arguments)
        figure.savefig(file, format="png", dpi=160)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def curve(axes: Axes, points: list[dict[str, float]]) -> None:
    epochs = [point["epoch"] for point in points]
    axes.plot(epochs, [point["loss"] for point in points])
    axes.set(xlabel="epoch")
    axes.set_ylabel("loss of an edge", color="C0")
    for measure in points[0].keys() & {"auc", "mrr"}:
        other = axes.twinx()
        other.plot(epochs, [point[measure] for point in points], color="C1")
        other.set_ylabel(f"held-out {measure.upper()}", color="C1")


def quality(axes: Axes, methods: dict[str, dict[str, float]]) -> None:
    rows = np.arange(len(methods))
    for shift, (measure, label) in zip(
        (-0.27, 0, 0.27), {"hits_at_10": "Hits@10", "mrr_at_10": "MRR@10", "auc": "AUC"}.items()
    ):
        values, errors = (
            [figures.get(name, np.nan) for figures in methods.values()] for name in (measure, f"{measure}_error")
        )
        bars = axes.barh(rows + shift, values, 0.26, xerr=errors, error_kw={"linewidth": 0.6}, label=label)
        axes.bar_label(bars, fmt="%.2f", fontsize=5.5, padding=2)
    axes.set(yticks=rows, yticklabels=list(methods), xlim=(0, 1.1), ylim=(len(rows) - 0.5, -0.5))
    axes.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))


def reliability(axes: Axes, bins: list[dict[str, float]]) -> None:
    promised, found = (np.log10([max(point[key], 1e-9) for point in bins]) for key in ("predicted", "observed"))
    axes.axline((0, 0), slope=1, color="0.7", linewidth=1)
    axes.plot(promised, found, "o-")
    axes.set(xlabel="predicted probability, log10", ylabel="share that are edges, log10")


def code_lengths(axes: Axes, candidates: list[dict[str, Any]]) -> None:
    fitted = sorted((row for row in candidates if not row["dropped"]), key=lambda row: row["params_per_node"])
    for space in sorted({row["space"] for row in fitted}):
        axes.plot(
            *zip(*((row["params_per_node"], row["code_length"] / 1000) for row in fitted if row["space"] == space)),
            "o-",
            label=space,
        )
    axes.plot(
        candidates[0]["params_per_node"], candidates[0]["code_length"] / 1000, "k*", markersize=13, label="chosen"
    )
    axes.set(xlabel="parameters per node", ylabel="code length, thousands of nats")
    axes.legend()


def _hubs(embedding: Embedding) -> tuple[np.ndarray, list[str]]:
    graph = embedding.graph
    hubs = np.argsort(-(graph.in_degree + graph.out_degree), kind="stable")[:NAMED]
    return hubs, [str(key)[:28] for key in graph.keys.take(hubs).to_pylist()]


def _some(embedding: Embedding) -> slice:
    return slice(None, None, 1 + embedding.graph.num_nodes // DOTS)


def _dots(axes: Axes, places: np.ndarray, **style: Any) -> None:
    axes.scatter(places[0], places[1], linewidths=0, **style)


def _name(axes: Axes, places: np.ndarray, names: list[str]) -> None:
    """Labels stand in a column at the right, in the order of their points, so that none hides another."""
    for row, i in enumerate(np.argsort(-places[:, 1])):
        line = {"arrowstyle": "-", "color": f"C{i % 10}", "linewidth": 0.5, "relpos": (0, 0.5)}
        axes.annotate(
            names[i],
            places[i],
            (1.02, 0.97 - row / NAMED),
            textcoords="axes fraction",
            color=f"C{i % 10}",
            arrowprops=line,
        )


def boxes(axes: Axes, embedding: Embedding) -> None:
    hubs, names = _hubs(embedding)
    lo = embedding.values["lo"]
    hi = embedding.values["hi"]
    on = embedding.values["code"][hubs].min(axis=0) if "code" in embedding.values else 1
    dims = np.argsort(-(lo[hubs].std(axis=0) + hi[hubs].std(axis=0) + 1e-9) * on)[[0, min(1, lo.shape[1] - 1)]]
    _dots(axes, (lo[_some(embedding)] + hi[_some(embedding)])[:, dims].T / 2, s=4, color="0.75")
    for i, (low, high) in enumerate(zip(lo[hubs][:, dims], hi[hubs][:, dims])):
        axes.add_patch(Rectangle(low, *(high - low), fill=False, edgecolor=f"C{i % 10}"))  # type: ignore[misc]
    axes.autoscale_view()
    _name(axes, hi[hubs][:, dims], names)
    axes.set(xlabel=f"dimension {dims[0] + 1}", ylabel=f"dimension {dims[1] + 1}")


def points(axes: Axes, embedding: Embedding) -> None:
    """The two main directions. In the Poincaré ball each point keeps its norm, which is what shows its depth."""
    hubs, names = _hubs(embedding)
    point = embedding.values["point"]
    shown = np.pad(np.vstack([point[hubs], point[_some(embedding)]]), ((0, 0), (0, 1)))
    flat = shown @ np.linalg.eigh(shown.T @ shown)[1][:, -2:]
    if embedding.model.metric_factor(0.0) != embedding.model.metric_factor(0.5):
        flat *= (np.linalg.norm(shown, axis=1) / np.linalg.norm(flat, axis=1).clip(min=1e-9))[:, None]
        axes.add_patch(Circle((0, 0), 1, fill=False, edgecolor="0.4"))
    _dots(axes, flat[len(hubs) :].T, s=4, color="0.7")
    _dots(axes, flat[: len(hubs)].T, s=18, color=[f"C{i % 10}" for i in range(len(hubs))])
    _name(axes, flat[: len(hubs)], names)
    axes.set_aspect("equal")
    axes.axis("off")


def codes(axes: Axes, used: np.ndarray) -> None:
    axes.bar(np.arange(1, used.shape[1] + 1), used.mean(axis=0))
    axes.set(xlabel="dimension", ylabel="share of codes that have it on", ylim=(0, 1))


def drift(axes: Axes, now: Embedding, before: Embedding, change: Change) -> None:
    graph = now.graph
    random = np.random.default_rng(0)
    if graph.is_relational:
        edges = spaced(all_triples(graph), 1500)
        others, is_absent = corrupted(graph, edges, random)
        others = others[:, is_absent]
    else:
        others, edges = uniform_negatives(graph, 1500, random), sample_edges(graph, 1500, random)
    for name, pairs in (("other pairs", others), ("edges", edges)):
        pairs = pairs[:, (change.in_old_numbers(pairs) >= 0).all(axis=0)]
        chances = [_probability(before, change.in_old_numbers(pairs)), _probability(now, pairs)]
        _dots(axes, np.log10(np.clip(chances, 1e-12, 1)), s=5, alpha=0.5, label=name)
    axes.set(xlabel="probability before, log10", ylabel="probability now, log10")
    axes.legend(markerscale=2)


def _probability(embedding: Embedding, edges: np.ndarray) -> np.ndarray:
    if not embedding.graph.is_relational:
        return probability(embedding.calibration, embedding.scorer(edges))
    chances = embedding.relation_scorer(edges)
    for relation, places in grouped(edges[RELATION]):
        chances[places] = probability(embedding.calibration_of(relation), chances[places])
    return chances
