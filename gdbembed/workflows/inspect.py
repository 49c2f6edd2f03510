"""What a graph is like, and what training it would need."""

from typing import Any

import numpy as np

from gdbembed.embedding import Embedding
from gdbembed.graph import cycles
from gdbembed.graph.graph import Graph
from gdbembed.graph.statistics import cyclicity, reciprocity, transitivity
from gdbembed.runtime import spill
from gdbembed.runtime.lists import unpack_pairs
from gdbembed.settings import Settings
from gdbembed.training.memory import Size, training_bytes
from gdbembed.training.trainer import model_for


def inspect(graph: Graph, **settings: Any) -> dict[str, Any]:
    """A graph's statistics, and the bytes of memory that training it with these settings needs."""

    size, model = Size.of(graph), model_for(chosen := Settings.of(**settings), graph.directed)
    (cyclic_edges, cyclic_nodes), (closed, exact) = cyclicity(graph), transitivity(graph)
    return {
        "nodes": graph.num_nodes,
        "edges": graph.num_edges,
        "directed": graph.directed,
        "types": dict(zip(graph.nodes.types, np.diff(graph.nodes.starts).tolist())),
        "isolated": int(graph.num_nodes - graph.has_edges.sum()),
        **graph.ignored,
        "cyclicity": cyclic_edges,
        "cyclic_nodes": cyclic_nodes,
        "transitivity": closed,
        "transitivity_exact": exact,
        "reciprocity": reciprocity(graph),
        "memory_bytes": training_bytes(size, model, chosen),
        "memory_bytes_free": spill.room(),
        "memory_bytes_spilled": training_bytes(size, model, chosen, spilled=True),
    }


def cyclic_components(embedding: Embedding, most: int = 10) -> dict[str, Any]:
    """The cyclic components of the graph that an embedding was trained on. A stored one only counts its self-loops."""
    back = embedding.columns.get("back")
    return cycles.summary(embedding.graph, None if back is None else unpack_pairs(back), most)
