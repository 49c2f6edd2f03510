"""What earlier releases stored. `format_1.duckdb.gz` is from commit e01ed17 under DuckDB 1.5: two versions of vbc-box."""

import gzip
from pathlib import Path

import pytest

import gdbembed
from tests.connectors.test_duckdb_files import restored


def test_a_duckdb_file_in_format_1_answers_refreshes_and_rolls_back(duckdb_store):
    Path(duckdb_store.address).write_bytes(gzip.decompress((Path(__file__).parent / "format_1.duckdb.gz").read_bytes()))
    with gdbembed.connect(duckdb_store.address) as db:

        def energies():
            return [db.score("n3", "n5")["energy"], db.load().energy(["n3"], ["n5"])[0]]

        assert energies() == pytest.approx([3.125635] * 2, 1e-5)
        assert db.load_previous().energy(["n3"], ["n5"])[0] == pytest.approx(1.638774, 1e-5)
        assert db.suggest("n3") and db.reaches("n3", "n5") and gdbembed.evaluate(db.load())["baselines"]
        assert gdbembed.refresh(db)["outcome"] == "unchanged"
        duckdb_store.run("INSERT INTO edges VALUES ('n3', 'new')")
        assert gdbembed.refresh(db)["change"]["start"] == "warm"
        assert db.rollback() == 2 and energies() == pytest.approx([3.125635] * 2, 1e-5)


@pytest.mark.parametrize("command", ["refresh", "rejected refresh", "train"])
def test_the_next_run_rewrites_the_macros_of_an_earlier_release(duckdb_store, cli, tmp_path, command):
    at = duckdb_store.address
    Path(at).write_bytes(gzip.decompress((Path(__file__).parent / "format_1.duckdb.gz").read_bytes()))
    assert "repair due" in cli("status", at, "--no-check", text=True)
    before = cli("suggest", at, "n3"), cli("score", at, "n3", "n5")
    if command == "refresh":
        assert cli("refresh", at).items() >= {"outcome": "unchanged", "version": 2}.items()
        assert (cli("suggest", at, "n3"), cli("score", at, "n3", "n5")) == before
    elif command == "train":
        cli("train", at)
    else:
        duckdb_store.run("DELETE FROM edges WHERE rowid % 2 = 0")
        cli("refresh", at, status=3)
    assert cli("status", at)["repair"] is None
    copy = restored(duckdb_store, tmp_path)
    assert cli("rollback", copy.address)["version"] == (2 if command == "train" else 1)
    cli("drop", copy.address, "--yes")
    assert [len(part) for part in copy.everything()] == [1, 0, 1]
