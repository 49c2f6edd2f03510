"""Answers that need the whole embedding in Python: why an edge has its energy, and the graph's cyclic components."""

from typing import Any

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from gdbembed.embedding import Embedding
from gdbembed.errors import InputError
from gdbembed.formula import Program
from gdbembed.graph import Graph

FUNCTIONS: dict[str, Any] = {
    name: getattr(np, name) for name in ("exp", "log", "log1p", "sqrt", "fabs", "fmax", "fmin")
}
FUNCTIONS |= {"number": float, "above": lambda a, b, yes, no: np.where(a > b, yes, no)}


def explain(
    embedding: Embedding, src: Any, dst: Any, src_type: str | None = None, dst_type: str | None = None
) -> list[dict[str, Any]]:
    """For each dimension of a box model: whether the codes select it, and its part of the energy. Largest first."""
    model, nodes = embedding.model, embedding.graph.nodes
    if not model.formula.bounds:
        raise InputError(f"Only a box model's energy is a sum over dimensions, and this is {model.name}.")
    ends = nodes.find([src], src_type)[0], nodes.find([dst], dst_type)[0]
    if unknown := [key for key, number in zip((src, dst), ends) if number < 0]:
        raise InputError(f"No node {unknown[0]!r} in the embedding.")
    values = {
        f"{end}_{f.name}": embedding.values[f.name][node]
        for end, node in zip("vu" if embedding.flipped else "uv", ends)
        for f in model.fields()
    }
    values |= {
        f"c_{name}": value
        for name, value in (model.constants() | {p.name: embedding.values[p.name] for p in model.shared()}).items()
    }
    numbers = {name: np.asarray(value, np.float64) for name, value in values.items()}
    terms = np.stack(Program(model.formula.terms, FUNCTIONS)(FUNCTIONS, numbers.__getitem__))
    used = int(terms.sum(axis=1).argmin())  # of several global codes, the one that decides
    codes = (
        {"src_code": "v_code", "dst_code": "u_code"}
        if embedding.flipped
        else {"src_code": "u_code", "dst_code": "v_code"}
    )
    codes = {shown: name for shown, name in (codes | {"code": f"c_code{used}"}).items() if name in numbers}
    rows = [
        {
            "dimension": i + 1,
            **{shown: f"{numbers[name][i]:.3g}" for shown, name in codes.items()},
            "selected": all(numbers[name][i] > 0 for name in codes.values()),
            "energy": float(part),
            "share": float(part / max(terms[used].sum(), 1e-12)),
        }
        for i, part in enumerate(terms[used])
    ]
    return sorted(rows, key=lambda row: (-row["energy"], not row["selected"]))  # type: ignore[operator]


def cyclic_components(embedding: Embedding, most: int = 10) -> dict[str, Any]:
    """The published graph's strongly connected components of more than one node, largest first."""
    from gdbembed.traversal import components

    graph = embedding.graph
    if not graph.directed:
        raise InputError(
            "Cyclic components are a matter of directed graphs. Give a node to list the cycles through it."
        )
    component = components(graph)
    sizes, of_source = np.bincount(component), component[graph.sources]
    inner = np.bincount(of_source[of_source == component[graph.indices]], minlength=len(sizes))
    back = embedding.columns.get("back")
    backs = np.bincount(component[back.flatten()], minlength=len(sizes)) if back is not None else None
    rows = []
    for found in np.argsort(-sizes, kind="stable")[: min(most, int((sizes > 1).sum()))]:
        members = np.flatnonzero(component == found)
        hubs = members[np.argsort(-(graph.in_degree + graph.out_degree)[members], kind="stable")[:5]]
        counts = {
            "nodes": len(members),
            "edges": int(inner[found]),
            "back_edges": None if backs is None else int(backs[found]),
        }
        rows.append(counts | {"members": graph.keys.take(hubs).to_pylist()})
    return {"components": int((sizes > 1).sum()), "nodes_on_cycles": int(sizes[sizes > 1].sum()), "results": rows}


def shortest_path(graph: Graph, src: int, dst: int) -> list[Any] | None:
    """The keys along a shortest path between two node numbers, where −1 is a node that is gone."""
    if min(src, dst) < 0:
        return None
    before, path = breadth_first_order(graph.adjacency(np.float64), src)[1], [dst]
    while path[-1] != src and path[-1] >= 0:
        path.append(before[path[-1]])
    return graph.keys.take(path[::-1]).to_pylist() if path[-1] == src else None
