"""What goes with each node: the other targets of those who link to it, and the other sources of what it links to.

A database adds these lists up for a basket, or for a node that is newer than the model.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from gdbembed.graph.edge_table import UNDATED
from gdbembed.graph.graph import Graph
from gdbembed.graph.triples import all_edges
from gdbembed.runtime.jit import parallel
from gdbembed.runtime.largest import best_of_rows
from gdbembed.runtime.lists import pack

KEPT, KEPT_WITH_RELATIONS = 24, 96  # for each direction. Four times as many find no more of a basket's rest
LARGEST_GROUP = 200  # a larger one is thinned to about so many, since its cost is the square
BLOCK = 2**20  # pairs that are counted at a time
# Of the two nodes' degrees in a weight, where ½ each would make a cosine; and of that weight, which keeps many weak
# companions from outvoting a strong one.
OWN_POWER, OTHERS_POWER, SHARPNESS = 0.65, 0.35, 2.5
SHRINKAGE = 3  # added to a degree, so that one shared group is no perfect match
HALF_LIFE = 0.3  # of a basket, as a share of the span of all times
BESIDE_BASKETS = 0.15  # what all the edges of a source count for together, where each of its baskets counts for 1


class Members(NamedTuple):
    """An entry for each node in each group. A group is the edges of one node, or those of one node at one time."""

    group: np.ndarray
    node: np.ndarray
    relation: np.ndarray
    weight: np.ndarray


def columns(graph: Graph, predicted: Sequence[int], seed: int, threads: int | None) -> dict[str, pa.Array]:
    src, dst, *relation = all_edges(graph)
    rest = relation[0] if relation else np.zeros(len(src), np.int16), np.ones(len(src), np.float32)
    groups = [_with_baskets(graph, Members(src, dst, *rest)), Members(dst, src, *rest)][: 1 + graph.directed]
    random = np.random.default_rng([seed, 27])
    parts = []
    for incoming, members in enumerate(groups):
        nodes, others, relations, weights = _best(graph, _thinned(members, random), predicted or [0], threads)
        parts.append((nodes, others, (2 * relations + incoming).astype(np.int16), weights))
    nodes, *entries = map(np.concatenate, zip(*parts))
    del parts, groups, members, others, relations, weights
    order = np.argsort(nodes, kind="stable")
    starts = np.append(0, np.cumsum(np.bincount(nodes, minlength=graph.num_nodes)))
    names = "companions", "companion_label", "companion_weight"
    return {name: pack(starts, part[order]) for name, part in zip(names, entries)}


def _with_baskets(graph: Graph, by_source: Members) -> Members:
    """Where most rows share their source and time with another, as the lines of an order do."""
    if not (graph.table and graph.has_times):
        return by_source
    rows = np.concatenate([rows[rows["time"] > UNDATED] for rows in graph.table.edge_blocks()])
    rows = rows[np.lexsort([rows["time"], rows["src"]])]
    basket = np.cumsum((np.diff(rows["src"], prepend=-1) != 0) | (np.diff(rows["time"], prepend=UNDATED) != 0))
    if not len(rows) or 2 * basket[-1] > len(rows) or not (span := np.ptp(rows["time"])):
        return by_source
    weight = np.exp2((rows["time"] - rows["time"].max()) / (HALF_LIFE * span)).astype(np.float32)
    relation = rows["rel"] if graph.is_relational else np.zeros(len(rows), np.int16)
    baskets = Members(graph.num_nodes + basket, rows["dst"], relation, weight)
    return Members(*map(np.concatenate, zip(by_source._replace(weight=BESIDE_BASKETS * by_source.weight), baskets)))


def _thinned(members: Members, random: np.random.Generator) -> Members:
    sizes = np.bincount(members.group)[members.group]
    is_kept = random.random(len(sizes), np.float32) * sizes < LARGEST_GROUP
    return Members(*(part[is_kept] for part in members))


def _best(graph: Graph, members: Members, predicted: Sequence[int], threads: int | None) -> list[np.ndarray]:
    """Nodes, their companions with the relations of those, and the weights; by node, and then the heaviest first."""
    group, node, relation, weight = members
    is_wanted = np.isin(relation, predicted)
    items, item = np.unique(relation[is_wanted] * np.int64(graph.num_nodes) + node[is_wanted], return_inverse=True)
    relations, others = (part.astype(np.int32) for part in np.divmod(items, graph.num_nodes))
    groups = int(group.max(initial=0)) + 1
    own = csr_array((weight, (node, group)), (graph.num_nodes, groups))
    theirs = csr_array((np.ones(len(item), np.float32), (group[is_wanted], item)), (groups, len(items)))
    own_scale = (own.sum(axis=1) + SHRINKAGE) ** -OWN_POWER
    scale = (np.bincount(item, weight[is_wanted], len(items)) + SHRINKAGE).astype(np.float32) ** -OTHERS_POWER
    kept = KEPT_WITH_RELATIONS if graph.is_relational else KEPT

    def of_block(span: slice) -> tuple[np.ndarray, ...]:
        shared = own[span] @ theirs
        nodes = np.repeat(np.arange(span.start, span.stop, dtype=np.int32), np.diff(shared.indptr))
        shared.data *= scale[shared.indices] * (others[shared.indices] != nodes)
        best = best_of_rows(shared, kept).tocoo()
        nodes = (span.start + best.row).astype(np.int32)
        return nodes, others[best.col], relations[best.col], (best.data * own_scale[nodes]) ** np.float32(SHARPNESS)

    pairs = np.cumsum(np.bincount(node, np.diff(theirs.indptr)[group], graph.num_nodes))
    cuts = np.unique([0, *np.searchsorted(pairs, np.arange(BLOCK, pairs[-1], BLOCK)), graph.num_nodes])
    return list(map(np.concatenate, zip(*parallel(of_block, map(slice, cuts, cuts[1:]), threads))))
