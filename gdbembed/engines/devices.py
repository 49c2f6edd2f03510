"""Which engine serves a device. torch is imported only where something other than the CPU may be used."""

import os
import shutil
from functools import cache
from pathlib import Path

from gdbembed.engines.engine import Engine
from gdbembed.engines.layout import Layout, State
from gdbembed.runtime.errors import InputError
from gdbembed.runtime.files import can_create, folder
from gdbembed.runtime.progress import log


@cache
def resolve(device: str) -> str:
    """`auto` is `cuda` where there is a card, and `cpu` otherwise. Any other name is checked."""
    if device == "cpu" or (device == "auto" and not (os.path.exists("/dev/nvidiactl") or shutil.which("nvidia-smi"))):
        return "cpu"
    import torch

    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = "no CUDA card is available" if device.startswith("cuda") else str(error).splitlines()[0][:150]
        raise InputError(f"The device {device!r} cannot be used: {cause}. Use --device cpu or auto.") from error
    return device


@cache
def _has_triton(device: str) -> bool:
    if not device.startswith("cuda"):
        return False
    if not can_create(Path(os.environ.get("TRITON_HOME") or os.path.expanduser("~"), ".triton")):
        os.environ.setdefault("TRITON_CACHE_DIR", str(folder("triton")))
    try:
        import triton

        triton.runtime.driver.active.get_current_target()
    except Exception as error:  # not installed, as on Windows; or without the C compiler that its launcher needs
        log.warning(f"Triton is not usable ({error}), so the slower torch module runs on the card")
        return False
    return True


def engine_for(layout: Layout, state: State, device: str, threads: int | None = None) -> Engine:
    if device == "cpu":
        from gdbembed.engines.cpu import CpuEngine

        return CpuEngine(layout, state, threads)
    if _has_triton(device):
        from gdbembed.engines.gpu import GpuEngine

        return GpuEngine(layout, state, device)
    from gdbembed.engines.eager import EagerEngine

    return EagerEngine(layout, state, device)


def check_fit(layout: Layout, nodes: int, edges: int, device: str) -> None:
    """Refuse a model that cannot fit on its card."""
    if _has_triton(device):
        from gdbembed.engines.gpu import check_fit

        check_fit(layout, nodes, edges, device)
