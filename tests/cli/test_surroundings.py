"""The command where schedulers run it: with no home, an old encoding, or a full disk."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import gdbembed
from gdbembed.engines.cpu_loops import train_bucket
from gdbembed.runtime.jit import cores
from gdbembed.workflows import head_start
from tests.support.graphs import community_edges


def run(*arguments, stdout=subprocess.PIPE, **environment):
    command = [sys.executable, "-P", "-m", "gdbembed_cli", *map(str, arguments)]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, env=os.environ | environment)


@pytest.fixture
def ring(duckdb_store):
    duckdb_store.load([("é", "東"), ("東", "c"), ("c", "é")], names=("edges", "src", "dst"))
    return duckdb_store.address


@pytest.fixture
def nowhere(ring, tmp_path):
    """An environment with no writable home or package."""
    # Tests may run as root, who can write anywhere but below a file.
    package = shutil.copytree(
        Path(gdbembed.__file__).parent, tmp_path / "gdbembed", ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in [package, *filter(Path.is_dir, package.rglob("*"))]:
        (folder / "__pycache__").touch()
    caches = {"HOME": f"{ring}/home", "XDG_CACHE_HOME": f"{ring}/cache", "NUMBA_CACHE_DIR": ""}
    return caches | {"PYTHONPATH": str(tmp_path)}


def test_training_needs_no_writable_home_or_package(ring, nowhere):
    options = "--model", "vbc-box", "--dim", 2, "--epochs", 2, "--no-suggestions", "--no-reach", "--json"
    saving = {"GDBEMBED_CHECKPOINTS": "", "GDBEMBED_CHECKPOINT_SECONDS": "0"}
    result = run("train", ring, *options, **nowhere, **saving)
    assert json.loads(result.stdout)["outcome"] == "published" and b"No checkpoint" not in result.stderr


def test_output_survives_an_encoding_that_lacks_its_characters(ring, cli):
    cli("train", ring, "--model", "vbc-box", "--dim", 2, "--epochs", 1)
    result = run("reaches", ring, "é", "c", PYTHONIOENCODING="cp1252")
    assert result.returncode == 0 and r"é \u2192 \u6771 \u2192 c" in result.stdout.decode("cp1252")
    assert b"--max-gamma" in run("train", "--help", PYTHONIOENCODING="cp1252").stdout


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_to_a_full_disk_gets_one_line(ring, cli, unbuffered):
    cli("train", ring, "--model", "vbc-box", "--dim", 2, "--epochs", 1)
    for arguments in (["--help"], ["status", ring], ["queries", ring, "--json"]):
        with open("/dev/full", "w") as full:
            result = run(*arguments, stdout=full, PYTHONUNBUFFERED=unbuffered)
        assert (result.returncode, result.stderr) == (1, b"Error: Cannot write the output: No space left on device.\n")


def test_after_compile_training_compiles_nothing(duckdb_store, tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    folder = Path(json.loads(run("compile", "--json", **cache).stdout)["folder"])
    kernels = set(folder.iterdir())
    edges = [(f"n{src}", f"n{dst}") for src, dst in community_edges(1500)]
    duckdb_store.load(edges, names=("edges", "src", "dst"))
    assert run("train", duckdb_store.address, **cache).returncode == 0
    assert kernels and set(folder.iterdir()) == kernels


def test_compile_refuses_if_it_cannot_keep_the_kernels(ring, nowhere):
    for environment in ({"NUMBA_CACHE_DIR": f"{ring}/cache"}, nowhere):
        result = run("compile", **environment)
        assert result.returncode == 2 and b"is not writable" in result.stderr


@pytest.mark.skipif(cores() < 2, reason="needs a second core")
def test_only_a_first_run_on_several_threads_starts_a_second_process_and_ends_it(tmp_path, monkeypatch):
    def others():
        return [one for one in psutil.Process().children() if head_start.__name__ in one.cmdline()]

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    with head_start.head_start(threads=1):
        assert not others()
    with pytest.raises(KeyboardInterrupt), head_start.head_start(threads=None):
        (other,) = others()
        raise KeyboardInterrupt
    assert not other.is_running()
    (tmp_path / "gdbembed").mkdir(exist_ok=True)
    (tmp_path / f"gdbembed/{train_bucket.__module__}.{train_bucket.__name__}-0").touch()
    with head_start.head_start(threads=None):
        assert not others()


def test_the_second_process_runs_to_its_end():
    assert subprocess.run([sys.executable, "-P", "-m", head_start.__name__]).returncode == 0
