"""A first run spends most of its time compiling, on one core. A second process compiles its later kernels meanwhile.

The two share nothing but the kernels' folder, so the run goes on as usual whatever becomes of that process.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from gdbembed.runtime import spill
from gdbembed.runtime.jit import cores
from gdbembed.runtime.kernel_cache import folders, writable_folder

LEAST_MEMORY = 2 * 2**30  # bytes. The second process takes about a fifth of that


@contextmanager
def head_start(threads: int | None) -> Iterator[None]:
    """For a command, since it may change the environment."""
    has_trained = any(any(folder.glob("*.train_bucket-*")) for folder in folders())
    if has_trained or min(threads or cores(), cores()) < 2 or spill.room() < LEAST_MEMORY:
        yield
        return
    with TemporaryDirectory(prefix="gdbembed-") as scratch:
        if not writable_folder():
            os.environ["NUMBA_CACHE_DIR"] = scratch
        command, environment = [sys.executable, "-P", "-m", __name__], os.environ | {"GDBEMBED_CHECKPOINTS": scratch}
        with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as other:
            try:
                yield
            finally:
                other.kill()


def _compile_later_kernels() -> None:
    """Those of suggestions come last, since a run that names its model begins with them."""
    from gdbembed.graph.graph import Graph
    from gdbembed.settings import Settings
    from gdbembed.training.job import Job
    from gdbembed.workflows.compile import small_graph
    from gdbembed.workflows.lookups import lookups
    from gdbembed.workflows.train import train

    edges = small_graph()
    graph = Graph.from_edges(edges["src"], edges["dst"])
    train(graph, "vbc-box", dim=2, epochs=2, suggestions=0, device="cpu", threads=1)
    lookups(Job.create(graph, Settings(), device="cpu", threads=1), graph)
    train(graph, "vbc-box", dim=2, epochs=2, device="cpu", threads=1)


if __name__ == "__main__":
    _compile_later_kernels()
