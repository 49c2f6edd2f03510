"""An embedding and its graph as PyG's `FeatureStore` and `GraphStore`. What is put in them stays in memory."""

from copy import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import EdgeAttr, FeatureStore, GraphStore, TensorAttr

from gdbembed.embedding import Embedding
from gdbembed.graph.graph import Graph
from gdbembed.graph.pyg_data import NODE, edge_indices

RELATION = "to"  # where PyG needs a name, and the graph has none


def pyg_stores(embedding: Embedding) -> tuple["Features", "Edges"]:
    """The pair that PyG's loaders take. A typed graph has a group for each type, whose nodes are numbered from 0."""
    return Features(embedding), Edges(embedding.graph)


def _groups(graph: Graph) -> dict[str | None, slice]:
    return dict(
        zip(
            graph.nodes.types or [NODE if graph.relations else None],
            map(slice, graph.nodes.starts, graph.nodes.starts[1:]),
        )
    )


class Features(FeatureStore):
    """Each of the model's vectors by name, and `x`, which is all of them side by side. Only rows asked for are copied."""

    def __init__(self, embedding: Embedding) -> None:
        super().__init__()
        self._keys = {group: embedding.graph.keys[rows] for group, rows in _groups(embedding.graph).items()}
        self._parts: dict[tuple[str | None, str], list[Tensor]] = {}
        for group, rows in _groups(embedding.graph).items():
            vectors = {f.name: torch.from_numpy(embedding.values[f.name][rows]) for f in embedding.model.fields()}
            self._parts |= {(group, name): [vector] for name, vector in vectors.items()}
            self._parts[group, "x"] = list(vectors.values())

    def keys(self, group_name: str | None = None) -> Any:
        """The key of each node of a group, as an Arrow array."""
        return self._keys[group_name]

    def _get_tensor(self, attr: TensorAttr) -> Tensor | None:
        parts = self._parts.get((attr.group_name, attr.attr_name))
        index = ... if attr.index is None else attr.index
        if parts is None:
            return None
        return torch.cat([part[index] for part in parts], dim=-1) if len(parts) > 1 else parts[0][index].clone()

    def _get_tensor_size(self, attr: TensorAttr) -> tuple[int, ...] | None:
        whole = copy(attr)
        whole.index = attr.index if attr.is_set("index") else None
        parts = self._parts.get((attr.group_name, attr.attr_name))
        if parts is None or whole.index is not None:
            return None if (found := self._get_tensor(whole)) is None else tuple(found.shape)
        return (*parts[0].shape[:-1], sum(part.shape[-1] for part in parts))

    def _put_tensor(self, tensor: Tensor | np.ndarray, attr: TensorAttr) -> bool:
        tensor = torch.as_tensor(tensor)
        if attr.index is not None:  # into a copy, so that the embedding stays as it is
            whole = self._get_tensor(TensorAttr(attr.group_name, attr.attr_name, None))
            if whole is None:
                whole = tensor.new_zeros(len(self._keys[attr.group_name]), *tensor.shape[1:])
            whole[attr.index], tensor = tensor, whole
        self._parts[attr.group_name, attr.attr_name] = [tensor]
        return True

    def update_tensor(self, tensor: Tensor | np.ndarray, *args: Any, **kwargs: Any) -> bool:
        """PyG's own would remove the whole attribute first."""
        return bool(self.put_tensor(tensor, *args, **kwargs))

    def _remove_tensor(self, attr: TensorAttr) -> bool:
        return self._parts.pop((attr.group_name, attr.attr_name), None) is not None

    def get_all_tensor_attrs(self) -> list[TensorAttr]:
        return [TensorAttr(group, name) for group, name in self._parts]


class Edges(GraphStore):
    """The edges as COO, under (source's type, relation or "to", target's type); or None, with no types and no relations."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self._held: dict[tuple[Any, Any], tuple[EdgeAttr, Any]] = {}
        groups = _groups(graph)
        if graph.is_relational:
            for named, edge_index in edge_indices(graph.nodes, graph.rows, graph.relations):
                size = tuple(int(groups[end].stop - groups[end].start) for end in named[::2])
                self.put_edge_index(tuple(edge_index), named, "coo", size=size)
            return
        for edge_type in graph.edge_types:
            source, target = (edge_type.src_type, edge_type.dst_type) if graph.nodes.types else (*groups, *groups)
            block = graph.edge_set(edge_type).adjacency()[groups[source], groups[target]].tocoo()
            ends = tuple(torch.from_numpy(end.astype(np.int64)) for end in block.coords)
            name = None if source is None else (source, edge_type.rel or RELATION, target)
            self.put_edge_index(ends, name, "coo", size=block.shape)

    def _put_edge_index(self, edge_index: Any, edge_attr: EdgeAttr) -> bool:
        self._held[edge_attr.edge_type, edge_attr.layout] = edge_attr, edge_index
        return True

    def _get_edge_index(self, edge_attr: EdgeAttr) -> Any:
        return self._held.get((edge_attr.edge_type, edge_attr.layout), (None, None))[1]

    def _remove_edge_index(self, edge_attr: EdgeAttr) -> bool:
        return self._held.pop((edge_attr.edge_type, edge_attr.layout), None) is not None

    def get_all_edge_attrs(self) -> list[EdgeAttr]:
        return [copy(attr) for attr, _ in self._held.values()]
