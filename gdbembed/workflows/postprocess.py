"""From trained parameters to an `Embedding`, with what the database's queries need beside the vectors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from gdbembed.embedding import Embedding
from gdbembed.engines.layout import Layout, State
from gdbembed.graph import reach
from gdbembed.graph.feedback_arc_set import back_edges
from gdbembed.graph.graph import Graph
from gdbembed.graph.traversal import components
from gdbembed.graph.triples import Relations
from gdbembed.models.core.absent import NoModel
from gdbembed.models.core.base import Model
from gdbembed.record import Hyperparameters, TrainingRecord
from gdbembed.runtime.lists import pack_pairs
from gdbembed.runtime.progress import log
from gdbembed.suggestions.renewing import Renewal
from gdbembed.training.job import Job
from gdbembed.workflows.cold_nodes import with_cold_nodes
from gdbembed.workflows.incoming import incoming
from gdbembed.workflows.lookups import lookups
from gdbembed.workflows.measure import EvalResult
from gdbembed.workflows.suggest import suggesting, wants_suggestions


def build_embedding(
    job: Job,
    model: Model,
    state: State,
    record: TrainingRecord,
    result: EvalResult,
    suggestions: Mapping[str, pa.Array],
    renewal: Renewal | None = None,
) -> Embedding:
    """`suggestions` are their columns, if there are any. A warm start may have a `renewal`."""
    values = Layout(model).unpack(state)
    flipped = record.hyperparameters.flipped
    columns = {"accumulator": pa.array(state.accumulator)}
    columns |= {name: pack_pairs(job.graph.num_nodes, pairs) for name, pairs in result.held_out.items()}
    columns |= suggestions
    metrics = result.metrics
    if wants_suggestions(job):
        seen = job.seen_by(model)
        if seen.directed and not seen.is_relational:
            found = incoming(job, record.incoming_ranker, renewal)
            record, metrics = replace(record, incoming_ranker=found.ranker), metrics | found.metrics
            columns |= found.columns
        with suggesting(job, "Comparing nodes and edges"):
            columns |= lookups(job, seen)
    if job.settings.reach:
        with job.seconds("reach"):
            graph = job.graph.bare()
            columns |= _reachability(graph) or {"component": pa.array(components(graph))}
            if job.graph.directed:
                columns["back"] = _back_edges(job, graph, model, values, flipped)
    embedding = Embedding(
        model=model,
        graph=job.graph,
        values=values,
        calibration=result.calibration,
        offsets=result.offsets,
        settings=job.settings,
        record=replace(record, metrics=metrics, baselines=result.baselines, seconds=dict(job.seconds)),
        columns=columns,
        all_nodes=job.all_nodes,
        device=job.device,
    )
    if job.whole:
        embedding = with_cold_nodes(job, embedding)
    if job.ranks:
        job.ranks.roll_call()
    return embedding


def without_a_model(job: Job) -> Embedding:
    """Only what the queries about paths and cycles need."""
    graph = job.graph
    model = NoModel().with_relations(len(graph.relations) if graph.is_relational else 0)
    unused = Hyperparameters(
        goal="reach",
        learning_rate=0,
        negative_weight=0,
        hub_discount=0,
        reverse_weight=0,
        saturation=0,
        nearby=0,
        decay=0,
    )
    record = TrainingRecord(hyperparameters=unused, init="smooth", epochs=0, curve=[])
    result = EvalResult({}, {}, offsets=np.zeros(len(Relations(graph).edge_sets)) if model.relations else None)
    return build_embedding(job, model, Layout(model).blank(graph.num_nodes), record, result, {})


def _reachability(graph: Graph) -> dict[str, pa.Array]:
    within = reach.within_relations(graph) if graph.is_relational else {}
    if within is not None and (labels := reach.label(graph)):
        return labels.columns() | within
    log.warning(f"Reachability labels would pass {reach.MOST_HUBS} hubs a node or the memory, so `reaches` is left out")
    return {}


def _back_edges(job: Job, graph: Graph, model: Model, values: dict[str, Any], flipped: bool) -> pa.Array:
    """The model's order of the nodes, if it has one, is a hint at which way edges should run."""
    order = model.generality(values)
    if order is not None and not flipped:
        order = -order
    return pack_pairs(graph.num_nodes, back_edges(graph, order, job.threads))
