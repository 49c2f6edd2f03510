"""The nodes and edges of a graph as PyG's `Data` or `HeteroData`, and back."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from gdbembed.graph.edge_table import Block, Rows
from gdbembed.graph.nodes import Nodes
from gdbembed.graph.numbering import check_relations
from gdbembed.runtime.errors import InputError

NODE = "node"  # where PyG needs a type, and the graph has none


class Parts(NamedTuple):
    nodes: Nodes
    blocks: list[Block]
    relations: tuple[str, ...] = ()


def _ends(rows: Rows) -> np.ndarray:
    return np.stack([np.repeat(np.arange(len(rows.indptr) - 1), np.diff(rows.indptr)), rows.indices])


def edge_indices(nodes: Nodes, rows: Rows, relations: tuple[str, ...]) -> Iterator[tuple[tuple[str, str, str], Tensor]]:
    """Each edge set of a relational graph, with the nodes of each type numbered from 0."""
    types, ends = nodes.types or (NODE,), _ends(rows)
    shape = len(types), len(relations), len(types)
    edge_set_of = np.ravel_multi_index((nodes.type_ids[ends[0]], rows.relations, nodes.type_ids[ends[1]]), shape)
    edge_sets, counts = np.unique(edge_set_of, return_counts=True)
    within_types = (ends - nodes.starts[nodes.type_ids[ends]])[:, np.argsort(edge_set_of, kind="stable")]
    for edge_set, edge_index in zip(edge_sets, torch.from_numpy(within_types).split(counts.tolist(), dim=1)):
        src_type, relation, dst_type = np.unravel_index(edge_set, shape)
        yield (types[src_type], relations[relation], types[dst_type]), edge_index.contiguous()


def to_pyg(nodes: Nodes, rows: Rows, relations: tuple[str, ...], directed: bool) -> Data | HeteroData:
    if len(relations) > 1:
        data = HeteroData()
        for name, size in zip(nodes.types or (NODE,), nodes.sizes.tolist()):
            data[name].num_nodes = size
        for edge_type, edge_index in edge_indices(nodes, rows, relations):
            data[edge_type].edge_index = edge_index
    else:
        data = Data(edge_index=torch.from_numpy(_ends(rows)), num_nodes=len(nodes))
        if nodes.types:
            data.node_type = torch.from_numpy(nodes.type_ids.astype(np.int64))
    data.gdbembed_nodes = nodes
    data.gdbembed_directed = directed
    return data


def from_pyg(data: Data | HeteroData) -> Parts:
    """With the nodes that `to_pyg` left, if they still fit."""
    own = getattr(data, "gdbembed_nodes", None)
    if not isinstance(data, HeteroData):
        count = data.num_nodes
        if own is None or len(own) != count:
            own = Nodes(pa.array(np.arange(count)), np.array([0, count]))
        src, dst = _checked(data.edge_index, count, count)
        return Parts(own, [{"src": src, "dst": dst}])

    types = tuple(sorted(data.node_types))
    sizes = [data[name].num_nodes for name in types]
    if None in sizes:
        raise InputError(f"The node type {types[sizes.index(None)]!r} needs its num_nodes.")
    starts = np.cumsum([0, *sizes])
    if own is None or not np.array_equal(own.starts, starts):
        own = Nodes(pa.array(np.arange(starts[-1]) - np.repeat(starts[:-1], sizes)), starts, types)
    relations = tuple(sorted({relation for _, relation, _ in data.edge_types}))
    check_relations(len(relations))
    blocks = []
    for (src_type, relation, dst_type), edge_index in data.edge_index_dict.items():
        s, t = types.index(src_type), types.index(dst_type)
        src, dst = _checked(edge_index, sizes[s], sizes[t])
        blocks.append(
            {"src": src + starts[s], "dst": dst + starts[t], "rel": np.full(len(src), relations.index(relation))}
        )
    return Parts(own, blocks, relations)


def _checked(edge_index: Tensor, sources: int, targets: int) -> tuple[np.ndarray, np.ndarray]:
    src, dst = edge_index.cpu().numpy()
    for ends, count in ((src, sources), (dst, targets)):
        if len(ends) and not 0 <= ends.min() <= ends.max() < count:
            raise InputError(f"edge_index names a node outside 0 to {count - 1}.")
    return src, dst
