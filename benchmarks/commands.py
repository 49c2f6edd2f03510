"""Every command and every stored query, with default settings, in both databases, on a tiny graph and a large one."""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import duckdb
import neo4j
import numpy as np
import pyarrow as pa
import pyarrow.parquet

import gdbembed
from benchmarks.common import arguments, measured, median_seconds, show, table_of
from gdbembed.storage.queries import QUERIES
from tests.support.graphs import community_edges
from tests.support.neo4j_server import Neo4jServer


@contextmanager
def in_duckdb(folder):
    """An address, and a plain client that is opened for queries."""

    @contextmanager
    def client():
        with duckdb.connect(folder / "graph.duckdb", read_only=True) as connection:
            yield lambda text, given: connection.execute(text, given or None).fetchall()

    yield folder / "graph.duckdb", client


@contextmanager
def in_neo4j(folder):
    @contextmanager
    def client():
        with neo4j.GraphDatabase.driver(server.uri, auth=server.auth, notifications_min_severity="OFF") as driver:
            yield lambda text, given: driver.execute_query(text, given).records

    with Neo4jServer() as server:
        os.environ["NEO4J_PASSWORD"] = server.auth[1]
        yield server.uri, client


def query_seconds(address, client, pairs):
    """The median over pairs of nodes, each after a run that warms up."""
    with gdbembed.connect(address) as db:
        texts = db.queries()
    with client() as run:
        for query, text in texts.items():
            values = [
                {"src": a, "dst": b, "node": a, "k": 10, "max_length": 4, "min_probability": 0.1} for a, b in pairs
            ]
            given = [{name: some[name] for name in QUERIES[query].arguments} for some in values]
            each = [
                median_seconds(lambda text=text, some=some: run(text, some), 1)
                for some in given[: 8 if given[0] else 1]
            ]
            yield f"query {query}", float(np.median(each))


def seconds(opened, edges):
    """Each step's name and time."""
    ends = edges.take(np.random.default_rng(0).integers(len(edges), size=8))
    pairs = list(zip(ends["src"].to_pylist(), ends["dst"].to_pylist()[::-1]))
    (src, dst), more = pairs[0], edges.take(np.arange(0, len(edges), 200))
    with tempfile.TemporaryDirectory() as name, opened(folder := Path(name)) as (address, client):

        def run(command, *rest, files=()):
            done = measured(
                [
                    sys.executable,
                    "-m",
                    "gdbembed_cli",
                    *command.split()[:1],
                    *files,
                    address,
                    *rest,
                    *command.split()[1:],
                ]
            )
            assert done.output, command
            return command, done.seconds

        pyarrow.parquet.write_table(edges.filter(np.arange(len(edges)) % 200 > 0), folder / "most.parquet")
        pyarrow.parquet.write_table(more, folder / "rest.parquet")
        yield run("import", files=[folder / "most.parquet"])
        yield from map(run, ("inspect", "train", "status", "refresh", "evaluate", "queries", "suggest", "cycles"))
        for command in ("predict", "suggest", "shortcuts", "cycles"):
            yield f"{command} NODE", run(command, src)[1]
        yield from (run(command, src, dst) for command in ("score", "score --explain", "reaches"))
        yield from (
            run(command, "-o", folder / file) for command, file in (("report", "r.html"), ("export", "e.parquet"))
        )
        yield from query_seconds(address, client, pairs)
        run("import --append", files=[folder / "rest.parquet"])
        yield "refresh, 0.5% new edges", run("refresh")[1]
        yield from map(run, ("rollback", "select --dry-run", "drop --yes"))


if __name__ == "__main__":
    databases = {"duckdb": in_duckdb, "neo4j": in_neo4j}
    given = arguments(__doc__, databases).parse_args()
    tiny = pa.table(list(map(list, zip(*community_edges()))), ["src", "dst"])
    columns = {}
    for database in given.parts or databases:
        for graph, edges in (("tiny", tiny), ("metamath_proofs", table_of(given.data, "metamath_proofs"))):
            for step, took in seconds(databases[database], edges):
                print(database, graph, step, round(took, 3), file=sys.stderr)
                columns.setdefault(step, {})[f"{database}, {graph}"] = took
    show("Seconds", [{"": step} | row for step, row in columns.items()])
