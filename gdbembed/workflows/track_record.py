"""How a version's stored suggestions did on the edges that really arrived after it."""

from typing import Any

import numpy as np

from gdbembed.embedding import Embedding
from gdbembed.evaluation.evaluator import spaced
from gdbembed.evaluation.metrics import TOP, error_of_share
from gdbembed.graph.change import Change
from gdbembed.graph.steps import both_ways
from gdbembed.graph.strength import last_time, rows_by_edge
from gdbembed.graph.triples import RELATION, are_edges, edges_of, turned
from gdbembed.runtime.lists import places_in, unpack
from gdbembed.suggestions.relational.stored import stored_lists

MOST_SCORED = 10_000  # edges, which leave a standard error under 0.005
SUREST = 200  # suggestions whose confidence is checked


def arrivals(last: Embedding, change: Change) -> dict[str, Any] | None:
    """None if there is nothing to score. docs/time.md says what each figure is."""
    if "suggested" not in last.columns or last.graph.is_relational != change.new.is_relational:
        return None
    edges = _arrived(last, change)
    is_known = (edges >= 0).all(axis=0)
    known = edges[:, is_known]
    if not last.settings.repeats:  # a model with no direction has the reverse of an edge already
        known = known[:, ~are_edges(last.present, known)]
    if not known.size:
        return None
    is_hit = _are_listed(last, spaced(known, MOST_SCORED))
    ways = 1 if change.new.directed else 2
    found = {
        "edges": max(known.shape[1] // ways, 1),
        "unknown_share": float(1 - is_known.mean()),
        "hits_at_10": float(is_hit.mean()),
        "hits_at_10_error": error_of_share(is_hit) * (2 if last.graph.is_relational else ways) ** 0.5,
        "reported_hits_at_10": last.metrics.get("suggestions", {}).get("hits_at_10"),
        **_of_the_surest(last, known if last.directed else np.hstack([known, turned(known)])),
    }
    if last.record.is_forecast and last.graph.has_times and change.new.has_times:
        found["horizons"] = max(last_time(change.new) - last_time(last.graph), 0) / last.metrics["horizon"]
    return found


def _arrived(last: Embedding, change: Change) -> np.ndarray:
    """The edges that its suggestions were meant to find, in its own numbers."""
    edges, graph = change.added, change.new
    if last.settings.repeats and last.graph.has_times and graph.has_times:
        since = last_time(last.graph)
        places = np.concatenate([places[rows["time"] > since] for places, rows in rows_by_edge(graph)])
        edges = np.unique(np.hstack([edges, edges_of(graph, np.unique(places))]), axis=1)
    if graph.is_relational:
        edges = edges[:, np.isin(edges[RELATION], last.settings.predicted(graph.relations))]
    return change.in_old_numbers(edges)


def _are_listed(last: Embedding, edges: np.ndarray) -> np.ndarray:
    """With relations, each edge is asked about from both of its ends."""
    if last.graph.is_relational:
        queries, answers = both_ways(edges)
        return (stored_lists(last.columns, queries) == answers[:, None]).any(axis=1)
    return places_in(last.columns["suggested"], edges) <= TOP


def _of_the_surest(last: Embedding, edges: np.ndarray) -> dict[str, float]:
    starts, targets = unpack(last.columns["suggested"])
    confidence = unpack(last.columns["confidence"])[1]
    labels = unpack(last.columns["suggested_label"])[1] if last.graph.is_relational else np.zeros(len(targets), np.int8)
    outgoing = np.flatnonzero(labels % 2 == 0)
    if not len(outgoing):
        return {}
    places = outgoing[np.argpartition(-confidence[outgoing], min(SUREST, len(outgoing)) - 1)[:SUREST]]
    surest = np.stack([np.searchsorted(starts, places, side="right") - 1, targets[places], labels[places] // 2])
    arrived = set(map(tuple, edges[:, np.isin(edges[0], surest[0])].T.tolist()))
    came_true = [tuple(edge) in arrived for edge in surest[: len(edges)].T.tolist()]
    return {"confidence": float(confidence[places].mean()), "came_true": float(np.mean(came_true))}
