"""Reading, writing and querying on a real Neo4j server with a 512 MB heap, each beside the usual way."""

import os
import threading

import neo4j
import numpy as np
import pyarrow as pa
import torch

import gdbembed
from benchmarks.common import arguments, median_seconds, show, table_of, timed
from benchmarks.queries import mixed_pairs
from tests.support.neo4j_server import Neo4jServer

FIELDS = ("lo", "hi", "code")
WRITE = "UNWIND $rows AS row MATCH (n:Node {id: row.id}) SET n.plain_lo = row.lo, n.plain_hi = row.hi, n.plain_code = row.code"
# The same energy as ours, with no pruning. Which end is the container is filled in.
PLAIN_TOP = """
MATCH (a:Node {{id: $node}}) MATCH (b:Node) WHERE b <> a AND NOT (a)-[:EDGE]->(b)
WITH b, {u}.embedding_lo AS ul, {u}.embedding_hi AS uh, {u}.embedding_code AS uc, {v}.embedding_lo AS vl, {v}.embedding_hi AS vh,
  {v}.embedding_code AS vc
WITH b, reduce(s = 0.0, i IN range(0, size(ul) - 1) | s + uc[i] * vc[i] * log(log(1 + exp(vh[i] - vl[i])) / log(1 + exp(
  CASE WHEN uh[i] < vh[i] THEN uh[i] ELSE vh[i] END - CASE WHEN ul[i] > vl[i] THEN ul[i] ELSE vl[i] END
  - $tau * log((1 + exp(-abs(uh[i] - vh[i]) / $tau)) * (1 + exp(-abs(ul[i] - vl[i]) / $tau))))))) AS energy
RETURN b.id AS node ORDER BY energy LIMIT $k"""


def rows_of(driver, text, **parameters):
    return driver.execute_query(text, parameters).records


def clear(driver, match, action):
    with driver.session() as session:
        session.run(f"{match} CALL (n) {{ {action} }} IN TRANSACTIONS OF 5000 ROWS").consume()


def compare(data, db, driver):
    source = db.import_edges(table_of(data, "debian_depends"))

    def plain_read():
        with driver.session() as session:
            return [tuple(record) for record in session.run("MATCH (a:Node)-[:EDGE]->(b:Node) RETURN a.id, b.id")]

    def plain_write():
        for batch in embedding.to_arrow().rename_columns(["id", *FIELDS]).to_batches(1000):
            columns = [
                batch["id"].to_pylist(),
                *(np.array(batch[f].flatten()).reshape(len(batch), -1).tolist() for f in FIELDS),
            ]
            rows_of(driver, WRITE, rows=[dict(zip(batch.schema.names, row)) for row in zip(*columns)])

    read = median_seconds(plain_read, 1), median_seconds(lambda: db.read(**source))
    embedding = gdbembed.train(db.read(**source), "vbc-box", dim=32, epochs=12, suggestions=0, reach=False)
    for turn in range(2):  # the first warms the server up
        plain = timed(plain_write)[0]
        clear(driver, "MATCH (n:Node)", "REMOVE n.plain_lo, n.plain_hi, n.plain_code")
        write = plain, timed(lambda: db.publish(embedding))[0]
        if not turn:
            db.drop()
    again = timed(lambda: db.publish(embedding))[0]

    queries, keys = (
        db.queries(),
        embedding.graph.keys.take(np.random.default_rng(0).integers(embedding.graph.num_nodes, size=8)),
    )
    plain_top, top = PLAIN_TOP.format(**dict(zip("uv", "ba" if embedding.flipped else "ab"))), np.zeros(2)
    for key in keys.to_pylist():
        given = {"node": key, "k": 10, "tau": embedding.model.tau}
        for i, text in enumerate((plain_top, queries["successors"])):
            top[i] += median_seconds(lambda text=text, given=given: rows_of(driver, text, **given), 1) / len(keys)
    pair = median_seconds(lambda: rows_of(driver, queries["energy"], src="curl", dst="libc6"), 200)
    found = [rows_of(driver, queries["energy"], src="curl", dst=key)[0][0] for key in keys.to_pylist()]
    numbers = torch.tensor(np.stack([embedding.graph.nodes.find(ends) for ends in (["curl"] * len(keys), keys)]))
    exact = embedding.module.double()(numbers).detach().numpy()
    pairs = {"read": read, "first write-back": write, "read and write": np.add(read, write), "exact top 10": top}
    rows = [
        {"": name, "usual way, s": float(a), "gdbembed, s": float(b), "ratio": round(a / b, 2)}
        for name, (a, b) in pairs.items()
    ]
    show(
        "debian_depends, vbc-box, 32 dimensions",
        [*rows, {"": "a later write-back", "gdbembed, s": again}, {"": "one pair", "gdbembed, s": pair}],
    )
    print(f"\nLargest difference between Cypher and float64 PyTorch: {np.abs(found - exact).max():.1e}")


def reader(data, db, driver):
    graph = db.read(**db.import_edges(table_of(data, "flight_routes")))
    versions, answers, seen = (
        [gdbembed.train(graph, "vbc-box", dim=32, epochs=2, seed=s, suggestions=0) for s in (0, 1)],
        [],
        [],
    )
    for version in versions:
        db.publish(version)
        answers.append(rows_of(driver, text := db.queries()["successors"], node="LHR", k=50))
    writer = threading.Thread(target=lambda: [db.publish(versions[turn % 2]) for turn in range(50)])
    writer.start()
    while writer.is_alive():
        seen.append(rows_of(driver, text, node="LHR", k=50) in answers)
    show(
        "A reader during 50 publications of flight_routes",
        [{"reads": len(seen), "mixed or missing": seen.count(False)}],
    )


def large(data, db, driver):
    hub = pa.table({"src": np.zeros(1_000_000, np.int64), "dst": np.arange(1, 1_000_001)})
    rows = []
    for name, edges in (
        ("metamath_proofs", table_of(data, "metamath_proofs")),
        ("a hub", hub[:100_000]),
        ("a hub", hub),
    ):
        source = db.import_edges(edges)
        reading, graph = timed(lambda source=source: db.read(**source))
        embedding = gdbembed.train(graph, "vbc-box", dim=32, epochs=1, holdout=0, suggestions=0, reach=False)
        writing = timed(lambda embedding=embedding: db.publish(embedding))[0]
        rows.append(
            {
                "graph": name,
                "nodes": f"{graph.num_nodes:,}",
                "edges": f"{graph.num_edges:,}",
                "read, s": reading,
                "write-back, s": writing,
            }
        )
        if edges is not hub:
            empty(driver)
    show("Large graphs", rows)


def reaches(data, db, driver):
    rows, find = [], "UNWIND $pairs AS pair MATCH (src:Node {id: pair[0]}) MATCH (dst:Node {id: pair[1]})"
    for name in ("cora", "debian_depends", "metamath_proofs"):
        empty(driver)
        graph = db.read(**db.import_edges(table_of(data, name)))
        db.publish(gdbembed.train(graph, "gumbel-box", dim=2, epochs=1, holdout=0.01, suggestions=0), name)
        pairs = list(map(list, zip(*mixed_pairs(graph).to_pydict().values())))
        ours = f"{find} {db.queries(['reaches'], name, subquery=True)['reaches']} WITH * WHERE reaches RETURN count(*)"
        texts = f"{find} MATCH shortestPath((src)-[:EDGE*]->(dst)) RETURN count(*)", ours
        assert [rows_of(driver, text, pairs=pairs)[0][0] for text in texts] == [5000, 5000]
        plain, ours = (
            median_seconds(lambda text=text, pairs=pairs: rows_of(driver, text, pairs=pairs), 3) for text in texts
        )
        rows.append({"graph": name, "shortestPath, s": plain, "reaches, s": ours, "ratio": round(plain / ours, 1)})
    show("10,000 pairs, half of them reachable", rows)


def empty(driver):
    clear(driver, "MATCH ()-[n]->()", "DELETE n")
    clear(driver, "MATCH (n)", "DELETE n")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (reader, compare, reaches, large)}
    given = arguments(__doc__, parts).parse_args()
    with (
        Neo4jServer() as server,
        neo4j.GraphDatabase.driver(server.uri, auth=server.auth, notifications_min_severity="OFF") as driver,
    ):
        os.environ["NEO4J_PASSWORD"] = server.auth[1]
        for i, part in enumerate(given.parts or parts):
            if i:
                empty(driver)
            with gdbembed.connect(server.uri) as db:
                parts[part](given.data, db, driver)
