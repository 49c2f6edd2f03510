"""Every command and every stored query, with default settings, in both databases, on tiny graphs and large ones."""

import os
import re
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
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

SLOW = 3  # seconds for one relation, beyond which a query is not timed for all of them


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


def query_seconds(address, client, cases):
    """The median over some arguments, each after a run that warms up. A query of over a second gets only the first."""
    with gdbembed.connect(address) as db:
        texts = db.queries()
    usual = {"k": 10, "max_length": 4, "min_probability": 0.1, "incoming": False}

    def median(text, **changed):
        names = set(re.findall(r"\$(\w+)", text))
        given = [{name: (case | usual | changed)[name] for name in names} for case in cases]
        first = median_seconds(partial(run, text, given[0]), 1)
        others = given[1:] if names and first < 1 else []
        return float(np.median([first, *(median_seconds(partial(run, text, some), 1) for some in others)]))

    with client() as run:
        for query, text in texts.items():
            yield f"query {query}", (took := median(text))
            if "$rel" in text and not QUERIES[query].single and took < SLOW:
                yield f"query {query}, any relation", median(text, rel=None)


def seconds(opened, edges):
    """Each step's name and time."""
    ends = edges.take(np.random.default_rng(0).integers(len(edges), size=8))
    cases = [
        edge | {"node": edge["src"], "nodes": [edge["dst"]], "dst": dst}
        for edge, dst in zip(ends.to_pylist(), ends["dst"].to_pylist()[::-1])
    ]
    src, dst, more = cases[0]["src"], cases[0]["dst"], edges.take(np.arange(0, len(edges), 200))
    rel, column = (("--rel", cases[0]["rel"]), ("--rel-column", "rel")) if "rel" in cases[0] else ((), ())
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
        yield run("import", *column, files=[folder / "most.parquet"])
        yield from map(
            run,
            (
                "inspect",
                "train",
                "status",
                "refresh",
                "evaluate",
                "queries",
                "suggest",
                "cycles",
                "anomalies",
                "components",
            ),
        )
        for command in ("predict", "suggest", "shortcuts", "cycles"):
            yield f"{command} NODE", run(command, src, *rel)[1]
        yield from (run("similar", src), run("suggestions-from", cases[0]["nodes"][0], *rel))
        yield from (
            run(command, src, dst, *rel) for command in ("score", *["score --explain"] * (not rel), "reaches", "path")
        )
        yield from (
            run(command, "-o", folder / file) for command, file in (("report", "r.html"), ("export", "e.parquet"))
        )
        yield from query_seconds(address, client, cases)
        run("import --append", *column, files=[folder / "rest.parquet"])
        yield "refresh, 0.5% new edges", run("refresh")[1]
        yield from map(run, ("rollback", *["select --dry-run"] * (not rel), "drop --yes"))


if __name__ == "__main__":
    databases = {"duckdb": in_duckdb, "neo4j": in_neo4j}
    parser = arguments(__doc__, databases)
    parser.add_argument("--graphs", nargs="+", default=["tiny", "metamath_proofs", "movies", "codex_m.train"])
    given = parser.parse_args()
    tiny = pa.table(list(map(list, zip(*community_edges()))), ["src", "dst"])
    columns = {}
    for database in given.parts or databases:
        for graph in given.graphs:
            edges = tiny if graph == "tiny" else table_of(given.data, graph)
            for step, took in seconds(databases[database], edges):
                print(database, graph, step, round(took, 3), file=sys.stderr)
                columns.setdefault(step, {})[f"{database}, {graph}"] = took
    show("Seconds", [{"": step} | row for step, row in columns.items()])
