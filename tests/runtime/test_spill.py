import psutil
import pytest

from gdbembed import GdbembedError
from gdbembed.runtime import spill
from tests.support.graphs import communities


def test_a_folder_that_cannot_take_the_edges_is_named(tmp_path):
    (tmp_path / "spill").write_text("a file")
    with pytest.raises(GdbembedError, match=r"could not be spilled to .*spill.*GDBEMBED_SPILL"):
        communities().spilled()


@pytest.mark.skipif(not psutil.LINUX, reason="cgroups are Linux's")
@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/jobs/a", {"jobs/a/memory.max": "max", "jobs/memory.max": "5000"}),
        ("4:memory:/seen/from/outside", {"memory/memory.limit_in_bytes": "5000"}),
    ],
)
def test_the_tightest_cgroup_above_the_process_counts(line, files, tmp_path, monkeypatch):
    for name, text in {**files, "membership": f"1:cpu:/\n{line}\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(spill, "CGROUPS", tmp_path)
    monkeypatch.setattr(spill, "MEMBERSHIP", tmp_path / "membership")
    assert spill.room() == 5000
