"""Publishing into another file than the source."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pytest

import gdbembed
from gdbembed import InputError, LockedError
from tests.support.databases import EDGES, embed, flags
from tests.support.stores import DuckDBStore

SMALL = "--model", "vbc-box", "--dim", 4, "--epochs", 2, "--no-suggestions"


@contextmanager
def colleague(path, read_only, first="SELECT 1"):
    """Another process with the file open. It gives a function that runs a query there."""
    script = (
        f"import duckdb, sys; c = duckdb.connect(sys.argv[1], read_only={read_only})\n"
        "for line in sys.stdin: print(c.execute(line).fetchall(), flush=True)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def run(query):
            print(query, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        run(first)
        yield run


def test_open_connections_block_nothing_and_the_source_is_only_read(duckdb_store, cli, tmp_path):
    source, out = duckdb_store, DuckDBStore(tmp_path / "out.duckdb")
    options = source.load_nodes(source.load(EDGES), id=list(range(62)), key=[f"n{n}" for n in range(62)])
    before = Path(source.address).read_bytes()
    with colleague(source.address, read_only=True):
        cli("train", source.address, "--into", out.address, *flags(options), "--display", "key", *SMALL)
    assert Path(source.address).read_bytes() == before
    out.run("CREATE TABLE mine AS SELECT 7 AS n")

    count = "SELECT count(*) FROM embedding_edges"
    with colleague(source.address, False, "INSERT INTO links VALUES (5, 60)"), colleague(out.address, True) as reader:
        assert cli("refresh", out.address, "--wait", 0)["version"] == 2
        assert reader(count) == f"[({len(EDGES)},)]"
    assert out.run(f"SELECT ({count}) AS edges, n FROM mine") == [{"edges": len(EDGES) + 1, "n": 7}]
    assert cli("refresh", out.address)["outcome"] == "unchanged" and cli("rollback", out.address)["version"] == 1
    with colleague(out.address, read_only=False):
        assert "Another process" in cli("refresh", out.address, "--wait", 0, status=4)

    Path(source.address).unlink()
    assert cli("path", out.address, 5, 60) == {"path": [5, 60], "path_names": ["n5", "n60"]}
    assert len(cli("predict", out.address, 5)["results"]) == 10
    cli("drop", out.address, "--yes")
    assert out.run("SELECT table_name FROM duckdb_tables()") == [{"table_name": "mine"}]
    assert not list(tmp_path.glob(".out*")) and not list(tmp_path.glob("spill/*"))


def test_a_reader_in_this_process_does_not_hide_the_new_version(duckdb_store, tmp_path):
    options, out = duckdb_store.load(EDGES), tmp_path / "out.duckdb"
    with gdbembed.connect(duckdb_store.address, into=out) as db:
        embedding = embed(db, options, suggestions=0)
        with duckdb.connect(out, read_only=True):
            assert db.publish(embedding) == 2 == db.current().version
        with duckdb.connect(out), pytest.raises(LockedError, match="This process"):
            db.publish(embedding)
    with (
        pytest.raises(InputError, match="another file"),
        gdbembed.connect(duckdb_store.address, into=duckdb_store.address) as db,
    ):
        embed(db, options, suggestions=0)
