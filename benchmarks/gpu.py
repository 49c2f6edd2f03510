"""The GPU tests, and then speed and quality on the card. It needs neither database."""

import subprocess
import sys

import torch

import gdbembed
from benchmarks import plain_torch
from benchmarks.common import arguments, edge_rate, labelled_energies, load, new_state, show, timed
from gdbembed import generators
from gdbembed.evaluation.metrics import auc

VBC = {"model": "vbc-box", "params": 128, "suggestions": 0, "reach": False}


def tests(data):
    subprocess.run([sys.executable, "-m", "pytest", "-q", "tests/engines/test_gpu.py"], check=True)


def speed(data):
    graph = generators.power_law(1_000_000, 10_000_000).compact()
    fused = edge_rate(new_state(graph, "cuda", **VBC))
    rows = [{"step": "fused", "edges/s": fused}]
    for name, compiled, batches in (
        ("eager PyTorch", False, (4096, 16_384, 65_536)),
        ("torch.compile", True, (65_536,)),
    ):
        rate, batch = max((plain_torch.edges_a_second(graph, b, 10, "cuda", True, compiled), b) for b in batches)
        rows.append(
            {"step": f"{name}, sparse update, batch {batch:,}", "edges/s": rate, "fused is faster by": fused / rate}
        )
    run = new_state(graph, "cpu", **VBC)
    rows.append(
        {
            "step": "fused, on this machine's CPU",
            "edges/s": (rate := edge_rate(run, 1)),
            "fused is faster by": fused / rate,
        }
    )
    show(f"{graph}, on {torch.cuda.get_device_name()}", rows)


def epinions(data):
    graph, rows = load(data, "epinions.train"), []
    for epochs in (2, 8, 16):  # the first only compiles
        setting_up, run = timed(lambda: new_state(graph, "cuda", **VBC))
        training, _ = timed(lambda run=run, epochs=epochs: [run.epoch(epochs) for _ in range(epochs)])
        embedding = gdbembed.train(graph, **VBC, epochs=epochs, device="cuda")
        score = auc(*labelled_energies(embedding, data, "epinions.test_rebuilt"))
        rows.append(
            {"epochs": epochs, "init and upload, s": setting_up, "epochs, s": training, "test AUC": 100 * score}
        )
    show("The Epinions split", rows[1:])


def quality(data):
    def held_out(graph, device, epochs, **settings):
        return 100 * gdbembed.train(graph, **(VBC | settings), epochs=epochs, device=device).metrics["auc"]

    runs = {"CPU, 16 epochs": ("cpu", 16), "GPU, 16": ("cuda", 16), "GPU, 32": ("cuda", 32)}
    graphs = {name: load(data, name) for name in ("google.train", "cora.train", "epinions.train", "flight_routes")}
    longer = runs | {"GPU, 128": ("cuda", 128), "CPU, 128": ("cpu", 128)}
    show(
        "Held-out AUC",
        [{"graph": name, **{c: held_out(g, *run) for c, run in longer.items()}} for name, g in graphs.items()],
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tests, speed, epinions, quality)}
    given = arguments(__doc__, parts).parse_args()
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA card.")
    for part in given.parts or parts:
        parts[part](given.data)
