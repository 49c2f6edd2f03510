"""What imports what. The order of the packages is checked by `lint-imports`; see pyproject.toml."""

import subprocess
import sys

import grimp
import networkx as nx

from tests.support.databases import EDGES, embed

PACKAGES = ("gdbembed", "gdbembed_cli", "gdbembed_duckdb", "gdbembed_neo4j")


def imports_in(*packages):
    """Those inside functions and those for type checking count too."""
    graph = grimp.build_graph(*packages, cache_dir=None)
    return [(module, other) for module in graph.modules for other in graph.find_modules_directly_imported_by(module)]


def test_no_import_runs_in_a_cycle():
    assert list(nx.simple_cycles(nx.DiGraph(imports_in(*PACKAGES)))) == []


def test_no_test_imports_another():
    assert [pair for pair in imports_in("tests") if ".test_" in pair[1]] == []


def test_a_query_imports_nothing_that_training_needs(store, db):
    embed(db, store.load(EDGES))
    command = [sys.executable, "-X", "importtime", "-m", "gdbembed_cli", "score", store.address, "1", "2"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "gdbembed.storage.reader" in imported and not imported & {"torch", "numba", "sympy", "scipy"}
