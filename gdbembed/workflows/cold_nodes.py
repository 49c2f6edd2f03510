"""Giving an embedding the nodes that have no edge yet, but text or features."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from gdbembed.embedding import Embedding
from gdbembed.graph.change import Change, RelationChange
from gdbembed.graph.graph import Graph
from gdbembed.graph.triples import all_triples, from_triples
from gdbembed.runtime.lists import pack, pack_rows, unpack_rows
from gdbembed.suggestions.cold import ColdSuggester, Entries
from gdbembed.suggestions.merging import merged
from gdbembed.suggestions.similarity import unit
from gdbembed.training.job import Job
from gdbembed.training.relational_warm import RelationWarmStart
from gdbembed.training.warm import WarmStart
from gdbembed.workflows.suggest import suggesting

GUESSED = 48  # of its suggestions on either side, at most, which a node is trained on as if they were edges
LEAST_SHARE = 0.05  # of its surest one's confidence, that those need where edges have a direction
EPOCHS = 20
PULL = 0.3  # of the way to its surest guesses, that a point then goes: training takes all of them for equally sure


def with_cold_nodes(job: Job, embedding: Embedding) -> Embedding:
    """The other nodes keep their parameters."""
    assert job.whole
    whole = job.whole.joining(job.graph.joined)
    seen, count = whole if embedding.directed else whole.undirected(), job.settings.suggestions
    cold, figures, parts = np.flatnonzero(whole.is_cold), {}, []
    with suggesting(job, "Reading text and features"):
        for side, name in enumerate(("cold", "cold_incoming")[: 1 + seen.directed]):
            suggester = ColdSuggester(seen, side, job.predicted, job.settings.seed, job.threads)
            figures[name] = suggester.teach()
            parts.append(suggester.suggest(cold, max(count, GUESSED)))
    entries = Entries(*map(np.concatenate, zip(*parts)))
    if job.timeline:  # they are chances of an edge at any time, and a horizon has only its share of the edges
        share = min(job.settings.holdout * job.timeline.horizon / job.timeline.unit, 1)
        entries = entries._replace(confidence=share * entries.confidence)
    with job.seconds("train"):
        values = _placed(job, embedding, whole, entries) if len(cold) else None
    wider = embedding.with_nodes(whole.nodes, values)
    columns = wider.columns | _of_content(whole, wider.columns)
    columns |= merged(columns, seen, seen.directed, entries, count) if count else {}
    metrics = embedding.metrics | {name: own for name, own in figures.items() if own and embedding.metrics}
    wider = replace(wider, graph=whole, columns=columns, all_nodes=job.all_nodes)
    return wider.with_record(metrics=metrics, seconds=dict(job.seconds))


def _placed(job: Job, embedding: Embedding, whole: Graph, entries: Entries) -> dict[str, np.ndarray]:
    """The parameters of the cold nodes."""
    surest = np.zeros(whole.num_nodes)
    np.maximum.at(surest, entries.node, entries.confidence)
    node, other, label, _ = (
        part[entries.confidence >= embedding.directed * LEAST_SHARE * surest[entries.node]] for part in entries
    )
    pairs = np.where(label % 2, [other, node], [node, other])
    if whole.is_relational:
        triples = np.hstack([all_triples(whole), np.vstack([pairs, label // 2])])
        graph = from_triples(whole.nodes, triples, whole.relations, whole.directed)
    else:
        graph = whole.plus(*pairs)
    local, change = replace(job, graph=graph, ranks=None), Change.between(embedding.graph, graph)
    warm = (
        RelationWarmStart(local, embedding, change)
        if isinstance(change, RelationChange)
        else WarmStart(local, embedding, change)
    )
    state = warm.train_only(whole.is_cold, "Placing nodes with no edge", EPOCHS)
    trained = state.engine.host_state()
    if embedding.model.symmetric and not whole.is_relational:
        _pull(trained.table, entries)
    values = state.layout.unpack(trained)
    return {name: values[name][whole.is_cold] for name in state.layout.fields}


def _pull(points: np.ndarray, entries: Entries) -> None:
    says = csr_array((entries.confidence.astype(float) ** 2, (entries.node, entries.other)), (len(points),) * 2)
    moved = np.unique(entries.node)
    means = says[moved] @ points / says[moved].sum(axis=1)[:, None]
    points[moved] += PULL * (means - points[moved])


def _of_content(whole: Graph, columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
    """Which nodes are alike; and for a cold node, the mean `vector` of those."""
    assert whole.content
    alike = whole.content.alike
    found = {"alike": pack(alike.indptr.astype(np.int64), alike.indices.astype(np.int32))}
    found["alike_weight"] = pack(alike.indptr.astype(np.int64), alike.data)
    if "vector" in columns:
        vectors, cold = unpack_rows(columns["vector"]), np.flatnonzero(whole.is_cold)
        vectors[cold] = unit(alike[cold] @ (vectors * whole.has_edges[:, None]) + 1e-6 * vectors[cold])
        found["vector"] = pack_rows(vectors, np.float32)
    return found
