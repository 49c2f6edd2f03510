"""An edge list into Neo4j, as relationships between nodes that a constraint keeps unique."""

import pyarrow as pa
import pyarrow.compute as pc

from gdbembed.database import Source, log
from gdbembed.errors import ExistsError, InputError
from gdbembed.graph import key_array
from gdbembed_neo4j.batches import in_batches
from gdbembed_neo4j.names import IMPORT_CONSTRAINT, IMPORT_KEY, IMPORT_LABEL, SUGGESTED, quote
from gdbembed_neo4j.server import Server

BATCH = 20_000
NODE = f"{IMPORT_LABEL} {{{IMPORT_KEY}: %s}}"


def load_edges(server: Server, edges: pa.Table, into: str, mode: str) -> Source:
    rel, whole = quote(into), edges.select(["src", "dst"]).drop_null()
    src, dst = key_array(whole["src"]), key_array(whole["dst"])
    if into.startswith(SUGGESTED):
        raise InputError(f"{into!r} is a part of an embedding. Choose another relationship type with --rel.")
    if mode == "create" and server.value(f"MATCH ()-[:{rel}]->() RETURN count(*)"):
        raise ExistsError(f"The type {into!r} exists already. Give --append or --replace, or another with --rel.")
    example = server.read(f"MATCH (n:{IMPORT_LABEL}) RETURN n.{IMPORT_KEY} AS key LIMIT 1")
    if example and IMPORT_CONSTRAINT not in server.value("SHOW CONSTRAINTS YIELD name RETURN collect(name)"):
        raise InputError(
            f"Import writes nodes with the label {IMPORT_LABEL}, and this database has its own. Nothing was added."
        )
    if mode == "replace":
        kept = f"MATCH (n:{IMPORT_LABEL})-[r]-() WHERE type(r) <> $into RETURN n.{IMPORT_KEY} AS key LIMIT 1"
        example = server.read(kept, into=into)
    if src.type != dst.type or (example and isinstance(example[0]["key"], str)):
        src, dst = src.cast(pa.large_string()), dst.cast(pa.large_string())
    elif example and src.type != pa.int64():
        raise InputError(f"The {IMPORT_LABEL} nodes have integer keys, and this file has text ones. Nothing was added.")
    if len(whole) < len(edges):
        log.info(f"Left out {len(edges) - len(whole):,} rows with a NULL end, which Neo4j cannot hold")

    server.run(
        f"CREATE CONSTRAINT {IMPORT_CONSTRAINT} IF NOT EXISTS FOR (n:{IMPORT_LABEL}) REQUIRE n.{IMPORT_KEY} IS UNIQUE"
    )
    if mode == "replace":
        bare = f"MATCH (n:{IMPORT_LABEL}) WHERE NOT (n)--() AND all(key IN keys(n) WHERE key = '{IMPORT_KEY}')"
        for doomed in (f"MATCH ()-[n:{rel}]->()", bare):
            while server.run(f"{doomed} WITH n LIMIT {BATCH} DELETE n RETURN count(*) AS n")[0]["n"]:
                pass
    keys = pc.unique(pa.chunked_array([src, dst]))
    in_batches(
        len(keys),
        BATCH,
        lambda rows: server.run(f"UNWIND $keys AS key MERGE (:{NODE % 'key'})", keys=keys[rows].to_pylist()),
    )
    link = f"UNWIND range(0, size($src) - 1) AS i MATCH (a:{NODE % '$src[i]'}) MATCH (b:{NODE % '$dst[i]'}) CREATE (a)-[:{rel}]->(b)"
    in_batches(
        len(src), BATCH, lambda rows: server.run(link, src=src[rows].to_pylist(), dst=dst[rows].to_pylist()), sessions=1
    )
    return {"rel": [into], "label": [IMPORT_LABEL], "key": [IMPORT_KEY]}
