"""Compiled loops over a graph's edges, and over the other pairs within blocks of its nodes. Each pair comes once."""

from typing import NamedTuple

import numpy as np

from gdbembed.runtime.jit import compiled, vectorised
from gdbembed.selection.pair_terms import BY_CHORD2, BY_CURVATURE, CHANCE, CHORD2, DISTANCE, LANES, fill, new_table

EDGES_AT_ONCE = 256
BINS_A_UNIT, FURTHEST = 256, 60  # of a histogram of distances


class Links(NamedTuple):
    """An undirected graph, as compiled code takes it."""

    indptr: np.ndarray
    indices: np.ndarray
    ends: np.ndarray  # of each edge, once, as two columns
    types: np.ndarray  # of each node
    joined: np.ndarray  # whether two types may have an edge


class Placed(NamedTuple):
    """Points as `geometry` describes them, in float32."""

    place: np.ndarray
    weight: np.ndarray
    curvature: float
    gamma: float


class Slopes(NamedTuple):
    """Sums of the negative log-likelihood's derivatives."""

    by_place: np.ndarray
    by_log_weight: np.ndarray
    by_scalars: np.ndarray  # K at fixed chords, and γ


@vectorised
def add_edge_slopes(links: Links, points: Placed, slopes: Slopes) -> None:
    table = new_table(EDGES_AT_ONCE)
    place, by_place = points.place, slopes.by_place
    for first in range(0, len(links.ends), EDGES_AT_ONCE):
        ends = links.ends[first : first + EDGES_AT_ONCE]
        _measure_edges(ends, points, table)
        by_curvature = by_gamma = 0.0
        for edge in range(len(ends)):
            u, v = ends[edge, 0], ends[edge, 1]
            by_distance = np.float32(1) - table[CHANCE, edge]
            by_chord2 = by_distance * table[BY_CHORD2, edge]
            pull = np.float32(2) * by_chord2 * points.weight[u] * points.weight[v]
            for d in range(place.shape[1]):
                by_place[u, d] += pull * (place[u, d] - place[v, d])
            for d in range(place.shape[1]):
                by_place[v, d] += pull * (place[v, d] - place[u, d])
            slopes.by_log_weight[u] += by_chord2 * table[CHORD2, edge]
            slopes.by_log_weight[v] += by_chord2 * table[CHORD2, edge]
            by_curvature += by_distance * table[BY_CURVATURE, edge]
            by_gamma -= by_distance
        slopes.by_scalars[0] += by_curvature
        slopes.by_scalars[1] += by_gamma


@vectorised
def add_other_slopes(links: Links, points: Placed, blocks: np.ndarray, share: float, slopes: Slopes) -> None:
    """Each pair counts `share` times."""
    size, dim = blocks.shape[1], points.place.shape[1]
    seats = _seats(blocks, len(points.weight))
    table = new_table(size)
    counted, pull = np.zeros(size + LANES, np.float32), np.zeros(size + LANES, np.float32)
    for block in range(len(blocks)):
        members = blocks[block]
        place, weight = columns(points, members)
        by_place, by_log_weight = np.zeros_like(place), np.zeros_like(weight)
        for i in range(size):
            width = measure_row(place, weight, i, points, table)
            _mark_others(links, members, i, seats, block * size, counted)
            own = by_curvature = by_gamma = np.float32(0)
            twice = np.float32(2) * weight[i]
            for j in range(width):
                by_distance = -counted[j] * table[CHANCE, j]
                by_chord2 = by_distance * table[BY_CHORD2, j]
                pull[j] = by_chord2 * twice * weight[j]
                by_log_weight[j] += by_chord2 * table[CHORD2, j]
                own += by_chord2 * table[CHORD2, j]
                by_curvature += by_distance * table[BY_CURVATURE, j]
                by_gamma -= by_distance
            by_log_weight[i] += own
            slopes.by_scalars[0] += share * by_curvature
            slopes.by_scalars[1] += share * by_gamma
            for d in range(dim):
                here, own = place[d, i], np.float32(0)
                for j in range(width):
                    moved = pull[j] * (here - place[d, j])
                    by_place[d, j] -= moved
                    own += moved
                by_place[d, i] += own
        for i in range(size):
            slopes.by_log_weight[members[i]] += share * by_log_weight[i]
            for d in range(dim):
                slopes.by_place[members[i], d] += share * by_place[d, i]


@compiled
def edge_distances(links: Links, points: Placed) -> np.ndarray:
    table, found = new_table(EDGES_AT_ONCE), np.empty(len(links.ends))
    for first in range(0, len(links.ends), EDGES_AT_ONCE):
        ends = links.ends[first : first + EDGES_AT_ONCE]
        _measure_edges(ends, points, table)
        for edge in range(len(ends)):
            found[first + edge] = table[DISTANCE, edge]
    return found


@compiled
def other_distances(links: Links, points: Placed, blocks: np.ndarray) -> np.ndarray:
    """A histogram: for each bin, its number of pairs and the sum of their distances."""
    size = blocks.shape[1]
    seats = _seats(blocks, len(points.weight))
    table, counted = new_table(size), np.zeros(size + LANES, np.float32)
    bins = np.zeros((FURTHEST * BINS_A_UNIT + 1, 2))
    for block in range(len(blocks)):
        place, weight = columns(points, blocks[block])
        for i in range(size):
            measure_row(place, weight, i, points, table)
            _mark_others(links, blocks[block], i, seats, block * size, counted)
            for j in range(i):
                length = table[DISTANCE, j]
                which = int(length * BINS_A_UNIT) if length < FURTHEST else len(bins) - 1
                bins[which, 0] += counted[j]
                bins[which, 1] += counted[j] * length
    return bins


@compiled
def columns(points: Placed, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of some points as columns, and their weights, with room for a last vector."""
    place = np.zeros((points.place.shape[1], len(members) + LANES), np.float32)
    weight = np.zeros(len(members) + LANES, np.float32)
    for i in range(len(members)):
        weight[i] = points.weight[members[i]]
        for d in range(len(place)):
            place[d, i] = points.place[members[i], d]
    return place, weight


@vectorised
def measure_row(place: np.ndarray, weight: np.ndarray, i: int, points: Placed, table: np.ndarray) -> int:
    """Fill the table for column i against those before it, and a few more to make whole vectors. Returns how many."""
    width = (i + LANES - 1) // LANES * LANES
    for j in range(width):
        table[CHORD2, j] = 0
    for d in range(len(place)):
        here = place[d, i]
        for j in range(width):
            table[CHORD2, j] += (here - place[d, j]) * (here - place[d, j])
    own = weight[i]
    for j in range(width):
        table[CHORD2, j] *= own * weight[j]
    fill(table, width, points.curvature, points.gamma)
    return width


@vectorised
def _measure_edges(ends: np.ndarray, points: Placed, table: np.ndarray) -> None:
    place = points.place
    for edge in range(len(ends)):
        u, v = ends[edge, 0], ends[edge, 1]
        apart = np.float32(0)
        for d in range(place.shape[1]):
            apart += (place[u, d] - place[v, d]) * (place[u, d] - place[v, d])
        table[CHORD2, edge] = apart * points.weight[u] * points.weight[v]
    fill(table, len(ends), points.curvature, points.gamma)


@compiled
def _seats(blocks: np.ndarray, nodes: int) -> np.ndarray:
    """Where each node stands when the blocks are laid end to end, or −1."""
    seats = np.full(nodes, -1, np.int32)
    for seat, node in enumerate(blocks.flat):
        seats[node] = seat
    return seats


@compiled
def _mark_others(links: Links, members: np.ndarray, i: int, seats: np.ndarray, first: int, counted: np.ndarray) -> None:
    """1 for each member before the i-th that could have an edge with it and has none, and 0 for the rest."""
    node = members[i]
    for j in range(i):
        counted[j] = 1
    for j in range(i, i + LANES):
        counted[j] = 0
    if len(links.joined) > 1:
        for j in range(i):
            counted[j] = links.joined[links.types[node], links.types[members[j]]]
    for edge in range(links.indptr[node], links.indptr[node + 1]):
        seat = seats[links.indices[edge]] - first
        counted[min(np.uint64(seat), np.uint64(i))] = 0  # a seat outside the row wraps round to i
