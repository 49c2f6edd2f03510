"""Compiled functions are kept between runs, and never outlive their source."""

import os
import subprocess
import sys

import pytest

CALLER = """
from gdbembed.runtime.jit import compiled
from package import callee, constants
from package.constants import FIRST

@compiled
def total(x):
    return callee.scaled(x) + FIRST + constants.SECOND
"""
CALLEE = "from gdbembed.runtime.jit import compiled\n@compiled\ndef scaled(x):\n    return {} * x"
RUN = "from package.caller import total; print(total(1), len(total.stats.cache_misses))"


@pytest.fixture
def run(tmp_path):
    """Write the package, and give a new process's result and how many functions it compiled."""

    def run(factor=2, first=10, second=100, before=""):
        (package := tmp_path / "package").mkdir(exist_ok=True)
        (package / "caller.py").write_text(CALLER)
        (package / "callee.py").write_text(CALLEE.format(factor))
        (package / "constants.py").write_text(f"FIRST, SECOND = {first}, {second}")
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        output = subprocess.check_output([sys.executable, "-Bc", before + RUN], cwd=tmp_path, env=environment)
        return tuple(map(int, output.split()))

    return run


def test_a_change_in_another_file_is_compiled(run):
    assert run() == (112, 1)
    assert run(factor=3) == (113, 1)
    assert run(first=20) == (122, 1)
    assert run(second=200) == (212, 1)


def test_each_kernel_has_the_same_key_in_every_process():
    script = """
import sys, gdbembed.workflows.renew
from gdbembed.runtime import jit, kernel_cache
values = [value for name, module in sorted(sys.modules.items()) if "gdbembed" in name for value in vars(module).values()]
print(*(kernel_cache._digest(value.py_func) for value in values if type(value) is type(jit.copy)))
"""
    first, second = (subprocess.check_output([sys.executable, "-c", script]).split() for _ in range(2))
    assert first == second and len(first) > 100


def test_a_read_only_folder_is_read_and_a_cut_file_is_replaced(run, tmp_path):
    assert run() == (112, 1)
    assert run(before="import os; os.access = lambda *_: False; ") == (112, 0)  # root could write anywhere
    (kernel,) = (tmp_path / "cache" / "gdbembed").iterdir()
    kernel.write_bytes(kernel.read_bytes()[:100])
    assert run() == (112, 1)
    assert run() == (112, 0)
