"""Embeddings for graphs in DuckDB and Neo4j. Names load on first use, so that a query imports no training code."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gdbembed.cycles import cyclic_components as cyclic_components
    from gdbembed.database import Database as Database
    from gdbembed.database import connect as connect
    from gdbembed.embedding import Embedding as Embedding
    from gdbembed.errors import DivergedError as DivergedError
    from gdbembed.errors import GdbembedError as GdbembedError
    from gdbembed.errors import InputError as InputError
    from gdbembed.errors import LockedError as LockedError
    from gdbembed.evaluation import evaluate as evaluate
    from gdbembed.explaining import explain as explain
    from gdbembed.graph import Graph as Graph
    from gdbembed.loader import EdgeLoader as EdgeLoader
    from gdbembed.pyg import pyg_stores as pyg_stores
    from gdbembed.ranks import launched as launched
    from gdbembed.refreshing import refresh as refresh
    from gdbembed.reporting.page import report as report
    from gdbembed.selection.selector import select as select
    from gdbembed.statistics import inspect as inspect
    from gdbembed.training import train as train

_HOMES = {
    "Database": "database",
    "DivergedError": "errors",
    "EdgeLoader": "loader",
    "Embedding": "embedding",
    "GdbembedError": "errors",
    "Graph": "graph",
    "InputError": "errors",
    "LockedError": "errors",
    "connect": "database",
    "cyclic_components": "cycles",
    "explain": "explaining",
    "report": "reporting.page",
    "evaluate": "evaluation",
    "inspect": "statistics",
    "launched": "ranks",
    "pyg_stores": "pyg",
    "refresh": "refreshing",
    "select": "selection.selector",
    "train": "training",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
