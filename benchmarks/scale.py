"""The `train` command on power-law graphs of 1 to 100 million edges in DuckDB: time by stage, and peak memory."""

import argparse
import json
import shutil
import sys
from pathlib import Path

import duckdb

from benchmarks.common import Saved, measured, show

MILLION = 10**6
LEAN = ["--no-suggestions", "--no-reach"]
VALUES = ["--time", "step", "--weight", "units"]
MODEL = ["--model", "vbc-box", "--params", "32"]


def power_law_file(folder, edges):
    """Ten edges a node, in random order, with ends drawn independently and degrees that follow a power law."""
    path, nodes = folder / f"power_law_{edges}.duckdb", edges // 10
    if not path.exists():
        ends = (
            f"floor({nodes} * (hash(2 * range + {end}) / 2 ** 64) ** 2)::BIGINT * 2654435761 % 2 ** 32"
            for end in (0, 1)
        )
        with duckdb.connect(path) as connection:
            columns = "({})::BIGINT AS src, ({})::BIGINT AS dst, range AS step, 1 + hash(range) % 5 AS units".format(
                *ends
            )
            connection.execute(f"CREATE TABLE edges AS SELECT {columns} FROM range({edges})")
    return path


def command(*arguments, cap=None):
    run = measured([sys.executable, "-m", "gdbembed_cli", *arguments, "--json"], cap)
    return run, json.loads(run.output)


def train(folder, edges, options, cap_gb=None):
    path = shutil.copy(power_law_file(folder, edges), folder / "trained.duckdb")
    run, result = command("train", path, *options, "--epochs", "2", cap=cap_gb and int(cap_gb * 1e9))
    row = {"edges": edges, "options": " ".join(options), "cap GB": cap_gb or "", "seconds": run.seconds}
    if "error" in result:
        return row | {"refusal": result["error"]}
    stages = result["stages"] | {"write": result["seconds"] - sum(result["stages"].values())}
    predicted = command("inspect", path, *options)[1]["memory_bytes_spilled" if cap_gb else "memory_bytes"]
    peak = run.private if cap_gb else run.resident
    return (
        row
        | {f"{stage} ns/edge": 1e9 * seconds / edges for stage, seconds in stages.items()}
        | {"peak GB": peak / 1e9, "predicted GB": predicted / 1e9, "AUC": result["metrics"]["auc"]}
    )


PARTS = {
    "growth": [(edges * MILLION, MODEL + LEAN) for edges in (1, 10, 100)],
    "extras": [(10 * MILLION, MODEL + extra) for extra in (LEAN, ["--no-reach"], ["--no-suggestions"])],
    "models": [
        (10 * MILLION, [*model, *LEAN])
        for model in (
            ["--params", "32"],
            ["--model", "hyperbolic", "--dim", "32"],
            ["--model", "gumbel-box", "--dim", "64"],
            ["--undirected", "--dim", "32"],
        )
    ],
    "time": [(3 * MILLION, MODEL + LEAN + values) for values in ([], VALUES)],
    "caps": [(100 * MILLION, MODEL + LEAN, 3), (100 * MILLION, MODEL, 6), (100 * MILLION, MODEL + LEAN, 4.8)],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the graphs, which take 4 GB")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    given, saved = parser.parse_args(), Saved("scale")
    train(given.folder, 100_000, MODEL)  # compiles the kernels
    for part in given.parts or PARTS:
        show(part, [saved(train, given.folder, *case) for case in PARTS[part]])
