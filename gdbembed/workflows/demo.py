"""A real graph that every machine has: the imports between the modules of Python's standard library."""

import ast
import re
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from gdbembed.graph.graph import Graph
from gdbembed.graph.source import GraphOptions
from gdbembed.runtime.errors import ExistsError, InputError
from gdbembed.runtime.progress import Progress
from gdbembed.storage.database import Database
from gdbembed.storage.queries import NAME
from gdbembed.workflows import jobs

LEFT_OUT = {"test", "tests", "idlelib", "turtledemo", "lib2to3", "pydoc_data", "encodings"}
INTO = "imports"
EXAMPLES: list[tuple[str, str, str, dict[str, Any]]] = [
    ("What might tarfile import next?", "predict DB tarfile -k 5", "successors", {"node": "tarfile", "k": 5}),
    (
        "Which modules might come to import socket?",
        "predict DB socket -k 5 --incoming",
        "predecessors",
        {"node": "socket", "k": 5},
    ),
    ("How likely is it that shutil imports os?", "score DB shutil os", "probability", {"src": "shutil", "dst": "os"}),
    ("And the other way round?", "score DB os shutil", "probability", {"src": "os", "dst": "shutil"}),
    (
        "What is asyncio.tasks most likely missing?",
        "suggest DB asyncio.tasks -k 3",
        "suggestions_for",
        {"node": "asyncio.tasks", "k": 3},
    ),
    ("Does json pull in re, however indirectly?", "reaches DB json re", "reaches", {"src": "json", "dst": "re"}),
]


def _imports(node: ast.AST, package: list[str]) -> Iterator[tuple[str, ...]]:
    """For each import, the names that it may mean, best first."""
    if isinstance(node, ast.Import):
        yield from ((alias.name,) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        above = package[: len(package) - node.level + 1] if node.level else []
        module = ".".join([*above, *filter(None, [node.module])])
        yield from ((f"{module}.{alias.name}", module) for alias in node.names)
    else:
        for part in ("body", "orelse", "handlers", "finalbody"):
            for child in getattr(node, part, []):
                yield from _imports(child, package)


def standard_library() -> pa.Table:
    """`src` imports `dst`."""
    root = Path(sysconfig.get_path("stdlib"))
    files = {}
    for top in sorted(sys.stdlib_module_names - LEFT_OUT):
        for path in [*root.glob(f"{top}.py"), *(root / top).rglob("*.py")]:
            parts = path.relative_to(root).with_suffix("").parts
            if not LEFT_OUT.intersection(parts):
                files[".".join(parts).removesuffix(".__init__")] = path, list(parts[:-1])
    known = files.keys() | sys.stdlib_module_names
    edges = {
        (module, target)
        for module, (path, package) in files.items()
        for names in _imports(ast.parse(path.read_bytes()), package)
        if (target := next((name for name in names if name in known), module)) != module
    }
    return pa.table(list(map(list, zip(*sorted(edges)))), ["src", "dst"])


def _load(db: Database) -> GraphOptions:
    """The demo's graph, in a database that is empty or holds just that graph already."""
    refusal = InputError("This database holds other data. Give the demo a new file or an empty database.")
    if not db.connector.holds_only(INTO):
        raise refusal
    edges = standard_library()
    try:
        return db.import_edges(edges, INTO)
    except ExistsError:
        source = db.import_edges(edges[:0], INTO, append=True)
        if db.read(**source).fingerprint != Graph.from_edges(edges["src"], edges["dst"]).fingerprint:
            raise refusal from None
        return source


def run_demo(db: Database, progress: Progress, device: str = "auto", threads: int | None = None) -> dict[str, Any]:
    """Load the graph, embed it, and ask some questions."""
    source = _load(db)
    settings = {"model": "vbc-box"}
    document = jobs.train(db, NAME, source, settings, reset=True, device=device, threads=threads, progress=progress)
    examples = [
        {
            "question": question,
            "command": f"gdbembed {command}",
            "query": _filled(db.queries([query])[query], arguments),
            "results": db.ask(query, **arguments),
        }
        for question, command, query, arguments in EXAMPLES
    ]
    return document | {"examples": examples}


def _filled(query: str, arguments: dict[str, Any]) -> str | None:
    """A one-line query with its arguments in place. A longer one is left to the command `queries`."""
    return None if "\n" in query else re.sub(r"\$(\w+)", lambda found: repr(arguments[found[1]]), query)
