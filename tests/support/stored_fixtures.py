"""Databases as a release left them, with that release's answers.

To add a release's, install it with the oldest DuckDB that is supported, whose files all later ones read, and run
`python -m tests.support.stored_fixtures COMMIT`. This file uses only public names.
"""

import gzip
import json
import os
import sys
import tempfile
from pathlib import Path

import gdbembed
from tests.support.stores import DuckDBStore, Neo4jStore

FOLDER = Path(__file__).parents[1] / "connectors/fixtures"
NAMES = ("embedding", "points")
NODES = 150
EDGES = sorted({(a, (a + 1 + (7 * a + 5 * i) % 13) % NODES) for a in range(NODES) for i in range(9)} - {(0, 1)})
LATE = EDGES[::30]  # these came between the two versions
SAVED = ("energy", "closes_cycle", "suggestions_for")


def type_of(key):
    return "Tool" if key % 3 else "Team"


def add_nodes(store):
    """Return the graph options."""
    rows = [[key, type_of(key)] for key in range(NODES)]
    if isinstance(store, DuckDBStore):
        store.run("CREATE TABLE things (id INTEGER, kind VARCHAR); CREATE TABLE links (a INTEGER, b INTEGER)")
        store.run("INSERT INTO things SELECT unnest($ids), unnest($kinds)", **dict(zip(("ids", "kinds"), zip(*rows))))
        return {"edges": "links", "src": "a", "dst": "b", "nodes": "things", "key": "id", "label": "kind"}
    for label in ("Team", "Tool"):
        store.run(f"UNWIND $rows AS row WITH row WHERE row[1] = '{label}' CREATE (:{label} {{id: row[0]}})", rows=rows)
    return {"rel": "LINKS", "label": ["Team", "Tool"], "key": "id"}


def add_edges(store, edges):
    if isinstance(store, DuckDBStore):
        store.add_edges(edges)
    else:
        link = (
            "UNWIND $edges AS e WITH *, $ids[e[0]] AS i, $ids[e[1]] AS j MATCH (a), (b) WHERE id(a) = i AND id(b) = j"
        )
        ids = [row["i"] for row in store.run("MATCH (n:Team|Tool) RETURN id(n) AS i ORDER BY n.id")]
        store.run(f"{link} CREATE (a)-[:LINKS]->(b)", edges=edges, ids=ids)


def answers(db, name):
    """From the database's queries, and from the stored copy."""
    embedding = db.load(name)
    return {
        "score": db.score(3, 5, name),
        "predict": db.predict(3, 4, name),
        "suggest": db.suggest(4, 4, name),
        "reaches": db.reaches(3, 5, name),
        "successors": embedding.successors(3, 4),
        "metrics": {key: embedding.metrics[key] for key in ("auc", "suggestions")},
        "baselines": gdbembed.evaluate(embedding)["baselines"],
    }


def restore(store, commit):
    """Fill an empty store, and return the release's answers: by version and name."""
    if isinstance(store, DuckDBStore):
        Path(store.address).write_bytes(gzip.decompress((FOLDER / f"{commit}.duckdb.gz").read_bytes()))
        return _read(f"{commit}.duckdb.json.gz")["answers"]
    stored = _read(f"{commit}.neo4j.json.gz")
    for label, nodes in stored["nodes"].items():
        nodes = [node | {"data": bytes.fromhex(node["data"])} if "data" in node else node for node in nodes]
        store.run(f"UNWIND $nodes AS node CREATE (n:{label}) SET n = node", nodes=nodes)
    add_edges(store, EDGES)
    return stored["answers"]


def _read(name):
    return json.loads(gzip.decompress((FOLDER / name).read_bytes()))


def _write(store, commit):
    options = add_nodes(store)
    add_edges(store, sorted(set(EDGES) - set(LATE)))
    with gdbembed.connect(store.address) as db:
        db.publish(gdbembed.train(db.read(**options), dim=4))
        db.publish(gdbembed.train(db.read(**options, undirected=True), dim=2), "points")
        add_edges(store, LATE)
        assert [gdbembed.refresh(db, name)["version"] for name in NAMES] == [2, 2]
        stored = {"answers": {"2": {name: answers(db, name) for name in NAMES}}}
        if isinstance(store, DuckDBStore):
            kind = "duckdb"
            (FOLDER / f"{commit}.duckdb.gz").write_bytes(gzip.compress(Path(store.address).read_bytes()))
        else:
            kind = "neo4j"
            rows = store.run("MATCH (n) RETURN labels(n)[0] AS label, collect(properties(n)) AS nodes")
            stored["nodes"] = {row["label"]: row["nodes"] for row in rows}
        assert [db.rollback(name) for name in NAMES] == [1, 1]
        stored["answers"]["1"] = {name: answers(db, name) for name in NAMES}
    (FOLDER / f"{commit}.{kind}.json.gz").write_bytes(gzip.compress(json.dumps(stored, default=bytes.hex).encode()))


if __name__ == "__main__":
    from tests.support.neo4j_server import Neo4jServer

    with tempfile.TemporaryDirectory() as folder, Neo4jServer() as server:
        os.environ["NEO4J_USERNAME"], os.environ["NEO4J_PASSWORD"] = server.auth
        _write(DuckDBStore(Path(folder, "graph.duckdb")), sys.argv[1])
        _write(Neo4jStore(server.uri, server.auth), sys.argv[1])
