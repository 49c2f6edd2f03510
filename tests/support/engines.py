"""Each engine, made from a layout and a state."""

import pytest
import torch

from gdbembed.engines.cpu import CpuEngine
from gdbembed.engines.eager import EagerEngine


def gpu_engine(layout, state):
    gpu = pytest.importorskip("gdbembed.engines.gpu", reason="Triton is not installed")
    return gpu.GpuEngine(layout, state, "cuda" if torch.cuda.is_available() else "cpu")


ENGINES = {"cpu": CpuEngine, "eager": lambda layout, state: EagerEngine(layout, state, "cpu"), "gpu": gpu_engine}
