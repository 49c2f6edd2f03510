"""From an `Embedding` to the `Version` that is stored, and back."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from gdbembed.embedding import Embedding
from gdbembed.graph.content import Content, Likeness
from gdbembed.graph.graph import Graph
from gdbembed.graph.nodes import Nodes, key_array
from gdbembed.graph.numbering import MAX_RELATIONS
from gdbembed.graph.triples import Relations, from_triples, target_codes
from gdbembed.record import TrainingRecord
from gdbembed.runtime.lists import pack, unpack, unpack_rows
from gdbembed.storage.manifest import GraphSummary, Manifest, Relation, Version
from gdbembed.storage.stored_rows import row_columns, table_of

OF_VALUES = "has_dates", "odd_values"  # the fields that an `EdgeTable` and a `GraphSummary` share


def graph_columns(graph: Graph) -> dict[str, pa.Array]:
    types = graph.nodes.type_names(np.arange(graph.num_nodes))
    return {"node": graph.keys, "type": types, "targets": pack(graph.rows.indptr, target_codes(graph))} | row_columns(
        graph
    )


def node_table(embedding: Embedding) -> pa.Table:
    return pa.table(graph_columns(embedding.graph) | embedding.vector_columns() | embedding.columns)


def to_version(embedding: Embedding) -> Version[Any]:
    graph, model = embedding.graph, embedding.model
    assert graph.source
    types = graph.nodes.types
    fixed: dict[str, Any] = {name: float(np.float32(value)) for name, value in model.constants().items()}
    learned = {p.name: np.asarray(embedding.values[p.name]).tolist() for p in (*model.shared(), *model.scalars())}
    about_rows: dict[str, Any] = graph.ignored | {part: getattr(graph.table, part) for part in OF_VALUES if graph.table}
    if graph.content:
        about_rows |= {"content": graph.content.digest, "empty": graph.content.empty, "cold": int(graph.is_cold.sum())}
    manifest = Manifest(
        **vars(embedding.record),
        source=graph.source,
        settings=embedding.settings,
        graph=GraphSummary(graph.num_nodes, graph.num_edges, graph.fingerprint, **about_rows),
        types=list(types),
        joined=[[types[src], types[dst]] for src, dst in np.argwhere(embedding.present.joined)] if types else [],
        offsets=[] if model.relations else _named_offsets(embedding.offsets, types),
        relations=_relations_of(embedding, learned | embedding.calibration),
        ambiguous=bool(types) and len(pc.unique(graph.keys)) < graph.num_nodes,
        model=model.describe(),
        params_per_node=model.params_per_node,
        curvature=model.curvature(embedding.values),
        flipped=embedding.flipped,
        directed=embedding.directed,
        constants=fixed if model.relations else fixed | learned | embedding.calibration,
        columns=sorted(embedding.columns),
    )
    return Version(manifest, node_table(embedding))


def from_version(version: Version[Any]) -> Embedding:
    manifest = version.manifest
    model, graph = manifest.create_model(), _graph_of(version)
    constants: dict[str, Any] = dict(manifest.constants)
    for name in manifest.relations[0].constants if model.relations else ():
        constants[name] = [relation.constants[name] for relation in manifest.relations]

    def column(name: str) -> pa.Array:
        return version.nodes[name].combine_chunks()

    values: dict[str, Any] = {
        f.name: unpack_rows(column(f.name)).astype(np.float32, copy=False) for f in model.fields()
    }
    values |= {p.name: constants[p.name] for p in (*model.shared(), *model.scalars())}
    of_the_model = {*values, *model.constants()}
    calibration: dict[str, Any] = {name: value for name, value in constants.items() if name not in of_the_model}
    return Embedding(
        model=model,
        graph=graph,
        values=values,
        calibration=calibration,
        offsets=_offsets_of_edge_sets(manifest, graph) if model.relations else _offset_matrix(manifest),
        settings=manifest.settings,
        record=TrainingRecord(**{part.name: getattr(manifest, part.name) for part in fields(TrainingRecord)}),
        columns={name: column(name) for name in manifest.columns},
    )


def _relations_of(embedding: Embedding, constants: dict[str, Any]) -> list[Relation]:
    """Each constant has an entry for each relation, if there are several."""
    graph = embedding.graph
    if not graph.is_relational:
        return [Relation(name, graph.num_edges) for name in graph.relation_names]
    assert embedding.offsets is not None
    relations, types = Relations(graph), graph.nodes.types or (None,)
    predicted = embedding.settings.predicted(graph.relations)
    found = [
        Relation(
            name,
            edges=int(relations.sizes[number]),
            predicted=number in predicted,
            loops=bool(relations.has_loops[number]),
            constants={symbol: values[number] for symbol, values in constants.items()},
        )
        for number, name in enumerate(graph.relations)
    ]
    for (src, dst, number), offset in zip(relations.edge_sets.tolist(), embedding.offsets.tolist()):
        found[number].joined.append((types[src], types[dst], offset))
    return found


def _offsets_of_edge_sets(manifest: Manifest[Any], graph: Graph) -> np.ndarray:
    types = graph.nodes.types or (None,)
    offsets = {
        (src, dst, relation.name): offset for relation in manifest.relations for src, dst, offset in relation.joined
    }
    edge_sets = Relations(graph).edge_sets.tolist()
    return np.array([offsets[types[src], types[dst], graph.relations[relation]] for src, dst, relation in edge_sets])


def _named_offsets(offsets: np.ndarray | None, types: tuple[str, ...]) -> list[tuple[str, str, float]]:
    return [] if offsets is None else [(types[s], types[t], float(offsets[s, t])) for s, t in np.argwhere(offsets)]


def _offset_matrix(manifest: Manifest[Any]) -> np.ndarray | None:
    if not manifest.offsets:
        return None
    offsets = np.zeros((len(manifest.types),) * 2)
    for src, dst, offset in manifest.offsets:
        offsets[manifest.types.index(src), manifest.types.index(dst)] = offset
    return offsets


def _graph_of(version: Version[Any]) -> Graph:
    manifest, table = version.manifest, version.nodes
    sizes = [len(table)]
    if manifest.types:
        sizes = np.bincount(
            pc.index_in(table["type"], pa.array(manifest.types)), minlength=len(manifest.types)
        ).tolist()
    nodes = Nodes(key_array(table["node"]), np.cumsum([0, *sizes]), tuple(manifest.types))
    indptr, indices = unpack(table["targets"].combine_chunks())
    names, directed = tuple(manifest.relation_names), not manifest.source.undirected
    if manifest.is_relational:
        sources = np.repeat(np.arange(len(nodes)), np.diff(indptr))
        graph = from_triples(nodes, np.stack([sources, *np.divmod(indices, MAX_RELATIONS)]), names, directed)
    else:
        graph = Graph(nodes, indptr, indices, directed, only_relation=names[0] if names else None)
    if "row_dst" in table.column_names:
        of_values = {part: getattr(manifest.graph, part) for part in OF_VALUES}
        graph = replace(graph, table=replace(table_of(table, names), **of_values))
    content = _content_of(version, graph, manifest.graph.content) if manifest.graph.content else None
    return replace(graph, ignored=manifest.graph.ignored, source=manifest.source, content=content)


def _content_of(version: Version[Any], graph: Graph, digest: str) -> Content:
    """Only which nodes are alike is stored."""
    (starts, others), (_, weights) = (
        unpack(version.nodes[name].combine_chunks()) for name in ("alike", "alike_weight")
    )
    alike, is_given = (
        csr_array((weights, others, starts), (graph.num_nodes,) * 2),
        (np.diff(starts) > 0) | ~graph.has_edges,
    )
    return Content(lambda: Likeness(alike), np.arange(graph.num_nodes), is_given, digest, version.manifest.graph.empty)
