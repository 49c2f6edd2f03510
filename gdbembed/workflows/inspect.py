"""What a graph is like, and what training it would need."""

from typing import Any

from gdbembed.embedding import Embedding
from gdbembed.graph import cycles
from gdbembed.graph.graph import Graph
from gdbembed.graph.statistics import cyclicity, reciprocity, transitivity
from gdbembed.runtime import spill
from gdbembed.runtime.lists import unpack_pairs
from gdbembed.selection.search_space import largest_model, relational_model
from gdbembed.settings import Settings
from gdbembed.training.memory import Size, training_bytes


def inspect(graph: Graph, **settings: Any) -> dict[str, Any]:
    """A graph's statistics, and the bytes of memory that training it with these settings needs."""
    chosen = Settings.of(**settings)
    size = Size.of(graph)
    model = largest_model(chosen, graph.directed)
    if graph.is_relational and chosen.target == "edges":
        model = relational_model(chosen, len(graph.relations))
    cyclic_edges, cyclic_nodes = cyclicity(graph)
    closed, exact = transitivity(graph)
    return {
        "nodes": graph.num_nodes,
        "edges": graph.num_edges,
        "directed": graph.directed,
        "types": dict(zip(graph.nodes.types, graph.nodes.sizes.tolist())),
        "edge_sets": _edge_sets(graph),
        "isolated": int((~graph.has_edges).sum()),
        **graph.ignored,
        **({"odd_values": graph.table.odd_values} if graph.table and graph.has_strengths else {}),
        "cyclicity": cyclic_edges,
        "cyclic_nodes": cyclic_nodes,
        "transitivity": closed,
        "transitivity_exact": exact,
        "reciprocity": reciprocity(graph),
        "memory_bytes": training_bytes(size, model, chosen),
        "memory_bytes_free": spill.room(),
        "memory_bytes_spilled": training_bytes(size, model, chosen, spilled=True),
    }


def _edge_sets(graph: Graph) -> list[dict[str, Any]]:
    """A row for each (source type, relation, target type), with its number of edges."""
    return [{**edge_type._asdict(), "edges": count} for edge_type, count in graph.edge_counts.items()]


def cyclic_components(embedding: Embedding, most: int = 10) -> dict[str, Any]:
    """The cyclic components of the graph that an embedding was trained on. A stored one only counts its self-loops."""
    back = embedding.columns.get("back")
    return cycles.summary(embedding.graph, None if back is None else unpack_pairs(back), most)
