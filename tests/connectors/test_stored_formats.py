"""What earlier releases stored. `format_1.duckdb.gz` is from commit e01ed17 under DuckDB 1.5: two versions of vbc-box."""

import gzip
from pathlib import Path

import pytest

import gdbembed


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
