"""Learned and exact reachability, and back edges."""

import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from scipy.sparse.csgraph import breadth_first_order

import gdbembed
from benchmarks.common import Saved, arguments, load, median_seconds, show, table_of, timed
from gdbembed.graph.graph import Graph
from gdbembed.reconstruction import reconstruction
from gdbembed.runtime.lists import unpack_pairs

# One search for each distinct source, shared by its pairs.
RECURSIVE = """WITH RECURSIVE r(src, node) AS (SELECT DISTINCT src, src FROM pairs
UNION SELECT r.src, e.dst FROM r JOIN edges e ON e.src = r.node)
SELECT count(*) FROM pairs p SEMI JOIN r ON r.src = p.src AND r.node = p.dst"""


def closure_of(graph):
    matrix = graph.adjacency(np.float64)
    reached = [
        breadth_first_order(matrix, node, return_predecessors=False)[1:].copy() for node in range(graph.num_nodes)
    ]
    return Graph.from_numbers(
        graph.nodes, np.repeat(np.arange(graph.num_nodes), list(map(len, reached))), np.concatenate(reached)
    )


def reach_f1(data, name):
    graph = load(data, name)
    return reconstruction(gdbembed.train(graph, target="reach", params=64).scorer, closure_of(graph))["f1"]


def learned(data, saved):
    show(
        "--target reach, 64 parameters, all pairs",
        [{"graph": n, "F1": saved(reach_f1, data, n)} for n in ("wordnet_noun", "gene_ontology")],
    )


def mixed_pairs(graph, count=10_000):
    """Keys of pairs, half of them reachable."""
    random, matrix, halves = np.random.default_rng(0), graph.adjacency(np.float64), ([], [])
    while len(halves[0]) < count // 2:
        u, other = random.integers(graph.num_nodes, size=2)
        reached = breadth_first_order(matrix, u, return_predecessors=False)
        if len(reached) > 1 and other not in reached:
            halves[0].append((u, random.choice(reached[1:])))
            halves[1].append((u, other))
    return pa.table([graph.keys.take(end) for end in np.vstack(halves).T], ["src", "dst"])


def exact(data, saved):
    rows = []
    for name in ("cora", "debian_depends", "metamath_proofs"):
        with tempfile.TemporaryDirectory() as folder, duckdb.connect(Path(folder, "graph.duckdb")) as connection:
            db = gdbembed.connect(connection)
            graph = db.read(**db.import_edges(table_of(data, name)))
            db.publish(gdbembed.train(graph, "gumbel-box", dim=4, epochs=1))
            connection.from_arrow(mixed_pairs(graph)).create("pairs")
            ask = "SELECT count(*) FROM pairs WHERE embedding_reaches(src, dst)"
            ours, (plain, count) = (
                median_seconds(lambda ask=ask: connection.execute(ask).fetchall()),
                timed(lambda: connection.execute(RECURSIVE).fetchall()),
            )
            assert count == connection.execute(ask).fetchall() == [(5000,)]
            lookup = median_seconds(
                lambda graph=graph: connection.execute(
                    "FROM embedding_suggestions WHERE src = ?", [graph.keys[999].as_py()]
                ).fetchall()
            )
        rows.append(
            {
                "graph": name,
                "recursive CTE, s": plain,
                "reaches, s": ours,
                "ratio": round(plain / ours),
                "one node's suggestions, s": lookup,
            }
        )
    show("10,000 pairs in DuckDB", rows)


def back_edges(data, saved):
    import igraph

    rows = []
    for name in ("cora", "google", "epinions", "debian_depends", "flight_routes", "wikispeedia"):
        graph = load(data, name)
        back = unpack_pairs(gdbembed.train(graph, "vbc-box", epochs=8, holdout=0.01, suggestions=0).columns["back"])
        theirs, rest = (
            igraph.Graph(np.stack([g.sources, g.indices], 1).tolist(), directed=True)
            for g in (graph, graph.without(*back))
        )
        assert rest.is_dag()
        rows.append(
            {
                "graph": name,
                "back edges": back.shape[1],
                "Eades-Lin-Smyth": len(theirs.feedback_arc_set(method="eades")),
            }
        )
    show("Edges whose removal leaves no cycle", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (learned, back_edges, exact)}
    given = arguments(__doc__, parts).parse_args()
    for part in given.parts or parts:
        parts[part](given.data, Saved("queries"))
