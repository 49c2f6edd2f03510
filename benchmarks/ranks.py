"""Training on several single-threaded ranks beside one: quality, speed, memory and traffic."""

import json
import threading
import time

import psutil

import gdbembed
from benchmarks.common import arguments, labelled_energies, load, show
from gdbembed import generators
from gdbembed.engines.layout import Layout
from gdbembed.evaluation.metrics import auc
from tests.support.launcher import finished, torchrun

LEAN = {"params": 128, "suggestions": 0, "reach": False, "device": "cpu", "threads": 1}


def timed_training(graph, ranks, **options):
    """The embedding, and the whole call's seconds, its last model's edges a second, and the bytes sent in an epoch."""
    marks, began = [], time.perf_counter()

    def mark(update):
        if update.stage == "Training":
            marks.append((time.perf_counter(), update.work, psutil.net_io_counters(pernic=True)["lo"].bytes_sent))

    embedding = gdbembed.train(graph, "vbc-box", ranks=ranks, progress=mark, **LEAN, **options)
    seconds, edges, sent = (last - first for first, last in zip(marks[1], marks[-1]))
    row = {"seconds": time.perf_counter() - began, "edges/s": edges / seconds}
    return embedding, row | {"MB sent an epoch": sent / (len(marks) - 2) / 1e6}


def quality(data, ranks):
    tests = {"cora": "cora.test", "google": "google.test", "epinions": "epinions.test_rebuilt"}
    for name, test in tests.items():
        embedding, row = timed_training(load(data, f"{name}.train"), ranks)
        yield {"graph": name, "test AUC": 100 * auc(*labelled_energies(embedding, data, test))} | row


class Peak(threading.Thread):
    """The most private memory, beyond what the process had when this began."""

    def run(self):
        self.most, process = 0, psutil.Process()
        first = (used := process.memory_info()).rss - used.shared
        while not time.sleep(0.01):
            self.most = max(self.most, (used := process.memory_info()).rss - used.shared - first)


PEAK = Peak(daemon=True)


def watch(ranks):
    return PEAK.most if PEAK.is_alive() else PEAK.start()


def large(data, ranks):
    graph = generators.power_law(10**6, 10**7)
    look = (lambda: ranks.call(watch)) if ranks else lambda: [watch(None)]
    look()
    embedding, row = timed_training(graph, ranks, epochs=3)
    table = 4 * Layout(embedding.model).row * graph.num_nodes
    first, *others = (peak / table for peak in look())
    yield {"graph": "power law"} | row | {"memory / table, rank 0": first, "others": max(others, default="")}


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quality, large)}
    parser = arguments(__doc__, parts)
    parser.add_argument("--job", action="store_true", help="be one job's rank")
    given = parser.parse_args()
    if given.job:
        with gdbembed.launched() as launched:
            gdbembed.train(
                generators.power_law(2000, 20_000), "vbc-box", epochs=1, ranks=launched, **LEAN
            )  # loads it all
            print(json.dumps([row for part in given.parts for row in parts[part](given.data, launched)]))
    for part in [] if given.job else given.parts or parts:
        jobs = {
            count: finished(torchrun(count, "-m", "benchmarks.ranks", given.data, part, "--job"))[0]
            for count in (1, 2, 4)
        }
        show(part, [{"ranks": count} | row for count, output in jobs.items() for row in json.loads(output)])
