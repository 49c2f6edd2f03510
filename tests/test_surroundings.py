"""The command where schedulers run it: with no home, an old encoding, or a full disk."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gdbembed


def run(*arguments, stdout=subprocess.PIPE, **environment):
    command = [sys.executable, "-P", "-m", "gdbembed_cli", *map(str, arguments)]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, env=os.environ | environment)


@pytest.fixture
def ring(duckdb_store):
    duckdb_store.load([("é", "東"), ("東", "c"), ("c", "é")], names=("edges", "src", "dst"))
    return duckdb_store.address


def test_training_needs_no_writable_home_or_package(ring, tmp_path):
    # Tests may run as root, who can write anywhere but below a file.
    package = shutil.copytree(
        Path(gdbembed.__file__).parent, tmp_path / "gdbembed", ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in [package, *filter(Path.is_dir, package.rglob("*"))]:
        (folder / "__pycache__").touch()
    nowhere = {"HOME": f"{ring}/home", "XDG_CACHE_HOME": f"{ring}/cache", "NUMBA_CACHE_DIR": ""}
    options = "--model", "vbc-box", "--dim", 2, "--epochs", 2, "--no-suggestions", "--no-reach", "--json"
    saving = {"GDBEMBED_CHECKPOINTS": "", "GDBEMBED_CHECKPOINT_SECONDS": "0"}
    result = run("train", ring, *options, PYTHONPATH=str(tmp_path), **nowhere, **saving)
    assert json.loads(result.stdout)["outcome"] == "published" and b"No checkpoint" not in result.stderr
