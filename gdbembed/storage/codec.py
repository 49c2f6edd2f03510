"""From an `Embedding` to the `Version` that is stored, and back."""

from dataclasses import fields
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gdbembed import models
from gdbembed.embedding import Embedding
from gdbembed.graph.graph import Graph
from gdbembed.graph.nodes import Nodes, key_array
from gdbembed.record import TrainingRecord
from gdbembed.runtime.lists import pack, unpack, unpack_rows
from gdbembed.storage.manifest import GraphSummary, Manifest, Version


def graph_columns(graph: Graph) -> dict[str, pa.Array]:
    types = graph.nodes.type_names(np.arange(graph.num_nodes))
    return {"node": graph.keys, "type": types, "targets": pack(graph.indptr, graph.indices)}


def node_table(embedding: Embedding) -> pa.Table:
    return pa.table(graph_columns(embedding.graph) | embedding.vector_columns() | embedding.columns)


def to_version(embedding: Embedding) -> Version[Any]:
    graph, model = embedding.graph, embedding.model
    assert graph.source
    types = graph.nodes.types
    fixed = {name: float(np.float32(value)) for name, value in model.constants().items()}
    learned = {p.name: np.asarray(embedding.values[p.name]).tolist() for p in (*model.shared(), *model.scalars())}
    manifest = Manifest(
        **vars(embedding.record),
        source=graph.source,
        settings=embedding.settings,
        graph=GraphSummary(graph.num_nodes, graph.num_edges, graph.fingerprint, **graph.ignored),
        types=list(types),
        joined=[[types[src], types[dst]] for src, dst in np.argwhere(embedding.present.joined)] if types else [],
        offsets=_named_offsets(embedding.offsets, types),
        ambiguous=bool(types) and len(pc.unique(graph.keys)) < graph.num_nodes,
        model=model.describe(),
        params_per_node=model.params_per_node,
        curvature=model.curvature(embedding.values),
        flipped=embedding.flipped,
        directed=embedding.directed,
        constants=fixed | learned | embedding.calibration,
        columns=sorted(embedding.columns),
    )
    return Version(manifest, node_table(embedding))


def from_version(version: Version[Any]) -> Embedding:
    manifest = version.manifest
    model = models.create(**manifest.model)

    def column(name: str) -> pa.Array:
        return version.nodes[name].combine_chunks()

    values: dict[str, Any] = {
        f.name: unpack_rows(column(f.name)).astype(np.float32, copy=False) for f in model.fields()
    }
    values |= {p.name: manifest.constants[p.name] for p in (*model.shared(), *model.scalars())}
    of_the_model = {*values, *model.constants()}
    calibration: dict[str, Any] = {
        name: value for name, value in manifest.constants.items() if name not in of_the_model
    }
    return Embedding(
        model=model,
        graph=_graph_of(version),
        values=values,
        calibration=calibration,
        offsets=_offset_matrix(manifest),
        settings=manifest.settings,
        record=TrainingRecord(**{part.name: getattr(manifest, part.name) for part in fields(TrainingRecord)}),
        columns={name: column(name) for name in manifest.columns},
    )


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
    return Graph(nodes, indptr, indices, not manifest.source.undirected, manifest.graph.ignored, manifest.source)
