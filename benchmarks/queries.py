"""Suggestions against free heuristics, learned and exact reachability, and back edges."""

import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from scipy.sparse.csgraph import breadth_first_order

import gdbembed
from benchmarks.common import Saved, arguments, load, median_seconds, show, table_of, timed
from gdbembed.evaluation import baselines
from gdbembed.evaluation.evaluator import Evaluator
from gdbembed.evaluation.metrics import standard_error
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import sample_edges
from gdbembed.reconstruction import reconstruction
from gdbembed.runtime.lists import unpack, unpack_pairs

GRAPHS = ("cora", "google", "epinions", "debian_depends", "flight_routes", "wikispeedia", "metamath_proofs")
# One search for each distinct source, shared by its pairs.
RECURSIVE = """WITH RECURSIVE r(src, node) AS (SELECT DISTINCT src, src FROM pairs
UNION SELECT r.src, e.dst FROM r JOIN edges e ON e.src = r.node)
SELECT count(*) FROM pairs p SEMI JOIN r ON r.src = p.src AND r.node = p.dst"""


def page_rank(graph, sources):
    """Personalised, with a restart of 0.15, for 15 steps."""
    step = graph.adjacency(np.float32).multiply(baselines.even_shares(graph)[:, None]).T.tocsr()
    home = np.zeros((graph.num_nodes, len(sources)), np.float32)
    home[sources, np.arange(len(sources))] = 1
    mass = home
    for _ in range(15):
        mass = 0.15 * home + 0.85 * (step @ mass)
    return mass.T


def suggested(data, name):
    """MRR@10, its standard error and Hits@10 of each method, on up to 1,000 of a random tenth of the edges."""
    whole = load(data, name)
    held = sample_edges(whole, whole.num_edges // 10, np.random.default_rng(99))
    graph = whole.without(*held)
    evaluator = Evaluator(whole, held[:, graph.has_edges[held].all(axis=0)], 0)
    embedding = gdbembed.train(
        graph, "vbc-box", suggestions=24, reach=False
    )  # spare ones, since other held-out edges are filtered
    number, (src, dst) = np.cumsum(graph.has_edges) - 1, evaluator.ranked
    starts, targets = unpack(embedding.columns["suggested"])
    ranks, known = {"suggestions": []}, baselines.Baselines(graph)
    for u, v in zip(src, dst):
        listed = np.flatnonzero(graph.has_edges)[targets[starts[number[u]] : starts[number[u] + 1]]]
        listed = listed[(listed == v) | ~np.isin(listed, whole.neighbours(u))].tolist()
        ranks["suggestions"].append(listed.index(v) + 1 if v in listed else np.inf)

    def embedded(u):
        row = np.full(whole.num_nodes, np.inf)
        row[graph.has_edges] = next(embedding.scorer.rows(number[[u]]))[1][0]
        return -row

    rows = {method: map(lambda u, method=method: known.row(method, u), src) for method in baselines.NAMES}
    rows |= {
        "embedding": map(embedded, src),
        "page_rank": page_rank(graph, src),
        "undirected_page_rank": page_rank(known.around, src),
    }
    for method, scores in rows.items():
        ranks[method] = [
            evaluator.rank(u, v, np.where(np.arange(len(row)) == u, np.nan, -row))
            for u, v, row in zip(src, dst, scores)
        ]
    reciprocal = {method: (np.array(found) <= 10) / np.array(found) for method, found in ranks.items()}
    return {
        method: [values.mean(), standard_error(values), np.mean(values > 0)] for method, values in reciprocal.items()
    }


def suggestions(data, saved):
    rows, gains = [], []
    for name in GRAPHS:
        found = saved(suggested, data, name)
        ours, alone = found["suggestions"], found["embedding"]
        free = {method: figures for method, figures in found.items() if method not in ("suggestions", "embedding")}
        best, hits = max(free, key=lambda method: free[method][0]), max(figures[2] for figures in free.values())
        gains.append((ours[0] / free[best][0], ours[2] / hits))
        row = {
            "suggestions": f"{ours[0]:.3f} ± {ours[1]:.3f} / {ours[2]:.3f}",
            "embedding alone": f"{alone[0]:.3f} / {alone[2]:.3f}",
        }
        rows.append({"graph": name, **row, "best heuristic": f"{free[best][0]:.3f} / {hits:.3f} ({best})"})
    show("MRR@10 / Hits@10", rows)
    print("\nGeometric mean of the gain over the best heuristic:", np.exp(np.log(gains).mean(axis=0)).round(2))


def cost(data, saved):
    rows = [
        {"graph": name, **gdbembed.train(load(data, name), "vbc-box").record.seconds}
        for name in ("debian_depends", "twitter")
    ]
    show("Seconds of each stage", rows)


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
    parts = {part.__name__: part for part in (suggestions, learned, back_edges, cost, exact)}
    given = arguments(__doc__, parts).parse_args()
    for part in given.parts or parts:
        parts[part](given.data, Saved("queries"))
