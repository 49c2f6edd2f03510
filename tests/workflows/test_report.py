import os
import shutil
import subprocess

import pytest

from tests.support.databases import flags
from tests.support.graphs import community_edges

HOSTILE = "<script>document.title='ran'</script>$\\frac$"


@pytest.mark.parametrize("model", ["auto", "hyperbolic"])
def test_a_node_named_like_a_script_stays_text_in_a_browser(duckdb_store, cli, tmp_path, model):
    at, page = duckdb_store.address, tmp_path / "report.html"
    edges = [tuple(HOSTILE if node == 0 else f"n{node}" for node in edge) for edge in community_edges(100)]
    cli("train", at, *flags(duckdb_store.load(edges)), "--model", model, "--dim", 4)
    duckdb_store.add_edges([("n5", "n50")])
    cli("refresh", at)
    cli("report", at, "-o", page)
    titles = ["Graph", "Quality", "Training", "Calibration", "Top suggestions", "Cycles", "Drift"]
    assert all(
        f"<h2>{title}" in page.read_text()
        for title in [*titles, *(["Boxes", "Code length"] if model == "auto" else ["Points"])]
    )
    assert "http:" not in page.read_text() and "https:" not in page.read_text()
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("install Chromium to check the report in a browser")
    quiet = (
        "--headless --disable-gpu --disable-quic --no-first-run "
        "--disable-background-networking --disable-component-update --disable-sync"
    )
    command = [
        browser,
        *quiet.split(),
        *["--no-sandbox"] * (os.geteuid() == 0),
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
    ]
    shown = subprocess.run([*command, page.as_uri()], capture_output=True, text=True, check=True, timeout=120).stdout
    assert "&lt;script&gt;document.title" in shown and "<script" not in shown and "<title>embedding, version 2" in shown
