"""Compile every model's GPU kernels for an H100, with no card: each launch only builds its kernel."""

import sys
from types import SimpleNamespace

import numpy as np
import triton
from triton.backends.compiler import GPUTarget

from gdbembed.engines.engine import Epoch
from gdbembed.engines.gpu import GpuEngine
from gdbembed.sampling.negatives import Negatives
from tests.support.graphs import communities
from tests.support.reference import NODES, PAIRS, random_state
from tests.support.relations import graph_of_triples

built = []
card = {"get_current_target": lambda: GPUTarget("cuda", 90, 32), "get_current_device": int, "get_current_stream": int}
triton.runtime.driver.set_active(SimpleNamespace(**card))
triton.JITFunction.__getitem__ = lambda kernel, grid: (
    lambda *args, **options: built.append(kernel.warmup(*args, grid=grid, **options))
)

for name in sys.argv[1:]:
    layout, state = random_state(name, 21)
    engine = GpuEngine(layout, state, "cpu")
    engine.attach(communities(NODES, 1), 0, np.ones((NODES, 2), np.float32))
    engine.run(Epoch(0, *layout.rules(1, 0, False), Negatives(32, 1.0, 1.0, nearby=1, draws=1)))
    engine.energy(*PAIRS)
    engine.sweep(PAIRS[0], "u")
    if name in ("vector", "gbc-box", "hyperbolic"):  # with shared vectors, codes and scalars for each relation
        engine = GpuEngine(*random_state(name, 21, relations=2), "cpu")
        engine.attach(graph_of_triples([(0, "a", 1), (1, "b", 0)]), 0, None)
        engine.run(Epoch(0, *engine.layout.rules(1, 0, False), Negatives(32, 1.0, nearby=1, draws=2)))
    print(name, *sorted({kernel.name for kernel in built if kernel.asm["cubin"]}))
    built.clear()
