"""Small graphs with structure worth learning."""

import numpy as np
import pyarrow as pa
from hypothesis import strategies as st

from gdbembed import Graph
from gdbembed.graph.pairs import sample_edges
from gdbembed.runtime import spill


def community_edges(nodes=120, degree=6, seed=0, reach=8):
    """Nodes on a ring, each with edges to some of the next few, and a few to two hubs."""
    random = np.random.default_rng(seed)
    src = np.repeat(np.arange(nodes), degree)
    dst = np.where(
        random.random(len(src)) < 0.1,
        random.integers(2, size=len(src)),
        (src + random.integers(1, reach + 1, len(src))) % nodes,
    )
    return sorted({(int(a), int(b)) for a, b in zip(src, dst) if a != b})


def graph_of(edges, **options):
    return Graph.from_edges(*zip(*edges), **options)


def communities(*args, **options):
    return graph_of(community_edges(*args, **options))


def edge_set(graph):
    return set(zip(graph.sources.tolist(), graph.indices.tolist()))


def shopping_edges(seed=0):
    """Users 0 to 39 buy products 0 to 29, so the same keys name both."""
    random = np.random.default_rng(seed)
    return sorted({(user, int(user * 0.75 + random.integers(8)) % 30) for user in range(40) for _ in range(6)})


edge_lists = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), min_size=1, max_size=60)


def typed(edges):
    src, dst = zip(*edges)
    columns = {"src": src, "dst": dst, "src_type": ["user"] * len(src), "dst_type": ["product"] * len(src)}
    return Graph.from_batches([pa.record_batch(columns)])


def in_small_blocks(patch, size=7):
    spans = spill.spans
    patch.setattr(spill, "spans", lambda count, most=None: spans(count, size))


def noise(nodes, degree=4):
    """Random edges, which no init can guess: a model that holds them has learned them."""
    return Graph.from_edges(*np.random.default_rng(0).integers(nodes, size=(2, degree * nodes)))


def dense_ease(rows, penalty):
    """The scores of EASE, as its paper defines them."""
    inverse = np.linalg.inv(rows.T @ rows + penalty * np.eye(rows.shape[1]))
    return rows @ (np.eye(len(inverse)) - inverse / inverse.diagonal())


def with_a_tenth_hidden(whole, seed=1):
    """The rest of a graph, and the keys of the hidden edges between nodes that it still has."""
    hidden = sample_edges(whole, whole.num_edges // 10, np.random.default_rng(seed))
    graph = whole.without(*hidden)
    hidden = hidden[:, graph.has_edges[hidden].all(axis=0)]
    return graph.compact(), set(zip(*(whole.keys.take(end).to_pylist() for end in hidden)))


def suggested(embedding):
    """The confidence of each stored suggestion by its pair of keys, surest first."""
    keys = embedding.graph.keys.to_pylist()
    lists = zip(keys, *(embedding.columns[name].to_pylist() for name in ("suggested", "confidence")))
    rows = [((src, keys[dst]), confidence) for src, *listed in lists for dst, confidence in zip(*listed)]
    return dict(sorted(rows, key=lambda row: -row[1]))
