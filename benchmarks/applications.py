"""What applications ask for: nodes with no edge, baskets, similar nodes and odd edges; and how long the queries take."""

import re
import tempfile
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, diags_array, hstack
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

import gdbembed
from benchmarks.commands import in_duckdb, in_neo4j
from benchmarks.common import arguments, labelled_energies, load, median_seconds, show, table_of
from benchmarks.forecasts import divided
from gdbembed import Graph
from gdbembed.evaluation.metrics import auc
from gdbembed.graph.triples import places_of
from gdbembed.runtime.largest import best_of_rows
from gdbembed.runtime.lists import places_in
from gdbembed.suggestions import oddness, similarity

QUICK = {"model": "vbc-box", "params": 32, "epochs": 2}  # where the figure does not depend on the model


def cold(data, random):
    edges, nodes = table_of(data, "debian_depends"), table_of(data, "debian_depends.nodes")
    hidden = pa.array(random.choice(np.unique(edges["src"].to_numpy()), 1000, replace=False))
    leaves, enters = (pc.is_in(edges[end], hidden).to_numpy() for end in ("src", "dst"))
    kept, test = edges.filter(~(leaves | enters)), edges.filter(leaves & ~enters)
    text = {"name": nodes["key"], "description": nodes["description"]}
    graph = Graph.from_edges(kept["src"], kept["dst"], nodes=nodes["key"]).with_content(nodes, text, {})
    embedding = gdbembed.train(graph, **QUICK)
    graph = embedding.graph
    pairs = np.stack([graph.nodes.find(test[end]) for end in ("src", "dst")])
    rows = nodes.take(graph.nodes.places_in(nodes)).to_pylist()
    words = csr_array(TfidfVectorizer().fit_transform(f"{row['key']} {row['description'] or ''}" for row in rows))
    sources, which = np.unique(pairs[0], return_inverse=True)
    alike = best_of_rows(csr_array((words[sources] @ words.T) * (graph.out_degree > 0)), 20)
    votes = best_of_rows(alike @ graph.adjacency(np.float32), 10).toarray()
    found = {
        "gdbembed": np.mean(places_in(embedding.columns["suggested"], pairs) <= 10),
        "as it reports": embedding.metrics["cold"]["hits_at_10"],
        "TF-IDF neighbours": np.mean(votes[which, pairs[1]] > 0),
        "popularity": np.isin(pairs[1], np.argsort(-graph.in_degree)[:10]).mean(),
    }
    show("Hits@10 for 1,000 nodes of debian_depends that have lost every edge", [found])


def citeseer(data, random):
    edges, nodes, test = (table_of(data, f"citeseer_deal.{part}") for part in ("train", "nodes", "test"))
    lists = nodes["features"].combine_chunks()
    words = csr_array((np.ones(len(lists.flatten())), lists.flatten().to_numpy(), lists.offsets.to_numpy()))
    graph = Graph.from_edges(edges["src"], edges["dst"], directed=False, nodes=nodes["key"], features=words.toarray())
    weighed = csr_array(TfidfTransformer().fit_transform(words))
    cosines = (weighed[test["src"].to_numpy()] * weighed[test["dst"].to_numpy()]).sum(axis=1)
    is_edge = test["label"].to_numpy() == 1
    ours = auc(*labelled_energies(gdbembed.train(graph), data, "citeseer_deal.test"))
    show("AUC on citeseer_deal", [{"gdbembed": ours, "TF-IDF cosine": auc(-cosines[is_edge], -cosines[~is_edge])}])


def baskets(data, random):
    past, future = divided(data, "online_retail", "test")
    with duckdb.connect() as connection:
        connection.from_arrow(past).create("orders")
        db, found = gdbembed.connect(connection), {}
        graph = db.read(edges="orders", src_type="customer", dst_type="product", time="time")
        later = (
            future.group_by(["src", "time"], use_threads=False)
            .aggregate([("dst", "distinct")])["dst_distinct"]
            .to_pylist()
        )
        numbers = [graph.nodes.find(items, "product") for items in later]
        numbers = [random.permutation(items[items >= 0]) for items in numbers if (items >= 0).sum() > 3]
        bought = normalize(graph.adjacency(np.float32), axis=0)
        cosines = (bought.T @ bought).toarray()

        def by_item_knn(given):
            scores = cosines[given].sum(axis=0)
            scores[given] = 0
            return np.argsort(-scores)[:10]

        def by_gdbembed(given):
            return graph.nodes.find([row["dst"] for row in db.suggestions_from(graph.keys.take(given))], "product")

        def precision(guess):
            return np.mean([np.isin(guess(items[:3]), items[3:]).mean() for items in numbers[::3]])

        for name, time in (("gdbembed", "time"), ("without times", False)):
            db.publish(
                gdbembed.train(db.read(edges="orders", src_type="customer", dst_type="product", time=time), **QUICK)
            )
            found[name] = precision(by_gdbembed)
    show("Precision@10 for the rest of a basket, given three items", [found | {"item-kNN": precision(by_item_knn)}])


def similar(data, random):
    graph, nodes = load(data, "debian_depends"), table_of(data, "debian_depends.nodes")
    sections = nodes["section"].take(graph.nodes.places_in(nodes)).combine_chunks()
    labelled, sections = (
        np.flatnonzero(sections.is_valid()),
        np.asarray(sections.drop_null().dictionary_encode().indices),
    )
    asked = random.choice(np.arange(1, len(labelled), 2), 2000, replace=False)  # the others served for tuning

    def purity(vectors):
        vectors = normalize(vectors[labelled].astype(np.float32))
        cosines = vectors[asked] @ vectors.T + 1e-6 * random.random(len(vectors), np.float32)  # ties fall at random
        cosines[np.arange(len(asked)), asked] = -1
        return np.mean(sections[np.argpartition(-cosines, 10, axis=1)[:, :10]] == sections[asked, None])

    def svd(matrix):
        left, values, _ = randomized_svd(matrix, 64, random_state=0)
        return left * values

    edges, around = graph.adjacency(np.float32), graph.undirected().adjacency(np.float32)
    mean, steps = (
        diags_array(1 / around.sum(axis=1)) @ around,
        [random.choice([-1, 0, 0, 0, 0, 1], (graph.num_nodes, 256))],
    )
    for _ in range(3):
        steps.append(normalize(mean @ steps[-1]))
    found = {
        "gdbembed": purity(similarity.vectors(graph, seed=0)),
        "truncated SVD, the best of three": max(
            purity(svd(matrix)) for matrix in (edges, around, hstack([edges, edges.T]))
        ),
        "FastRP, 256 dimensions": purity(steps[2] + steps[3]),
    }
    show("The share of the 10 most similar packages that have the same section", [found])


def anomalies(data, random):
    rows = []
    for name in ("debian_depends", "gene_ontology", "cora", "wikispeedia"):
        graph = load(data, name)
        planted = random.integers(graph.num_nodes, size=(2, 300))
        graph = graph.plus(*planted[:, planted[0] != planted[1]])
        worst = np.argsort(-oddness.scores(graph, seed=0, threads=None))[:100]
        rows.append({"graph": name, "planted": int(np.isin(worst, places_of(graph, planted)).sum())})
    show("Of the top 100 anomalies, with 300 random edges planted", rows)


INDEX = (
    "CREATE VECTOR INDEX nearest FOR (n:Node) ON n.embedding_vector "
    "OPTIONS {indexConfig: {`vector.dimensions`: 64, `vector.similarity_function`: 'cosine'}}"
)
BY_INDEX = "MATCH (n:Node {id: $node}) CALL db.index.vector.queryNodes('nearest', $k + 1, n.embedding_vector) YIELD node RETURN node.id"


def speed(data, random):
    edges, columns = table_of(data, "debian_depends"), {}
    sources, targets = (np.unique(edges[end].to_numpy()) for end in ("src", "dst"))
    cases = [{"node": random.choice(sources), "nodes": random.choice(targets, 3).tolist(), "k": 10} for _ in range(9)]
    among = {size: random.choice(targets, size, replace=False).tolist() for size in (300, 3000)}
    for database, opened in (("DuckDB", in_duckdb), ("Neo4j", in_neo4j)):
        with tempfile.TemporaryDirectory() as folder, opened(Path(folder)) as (address, client):
            with gdbembed.connect(address) as db:
                db.publish(gdbembed.train(db.read(**db.import_edges(edges)), "gumbel-box", dim=64, epochs=2))
                texts = {
                    name: (text, {})
                    for name, text in db.queries(["suggestions_for", "suggestions_from", "similar"]).items()
                }
                (filtered,) = db.queries(["suggestions_for"], among=True).values()
            for size, keys in among.items():
                if database == "DuckDB":
                    with duckdb.connect(address) as connection:
                        connection.from_arrow(pa.table({"node": keys})).create(f"some_{size}")
                texts[f"suggestions_for, among {size:,}"] = (
                    filtered,
                    {"among": f"some_{size}" if database == "DuckDB" else keys},
                )
            with client() as run:
                if database == "Neo4j":
                    run(INDEX, {}), run("CALL db.awaitIndexes()", {})
                    texts["similar, by index"] = BY_INDEX, {}
                for name, (text, more) in texts.items():
                    given = [
                        {key: value for key, value in (case | more).items() if re.search(rf"\${key}\b", text)}
                        for case in cases
                    ]
                    took = np.median([median_seconds(partial(run, text, some), 3) for some in given])
                    columns.setdefault(name, {})[database] = 1000 * float(took)
    show("Milliseconds on debian_depends", [{"query": name} | row for name, row in columns.items()])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cold, citeseer, baskets, similar, anomalies, speed)}
    given = arguments(__doc__, parts).parse_args()
    for part in given.parts or parts:
        parts[part](given.data, np.random.default_rng(1))
