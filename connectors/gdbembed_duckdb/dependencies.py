"""What a query reads, through views and macros, and whether all of that will be there for the next connection."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection

from gdbembed_duckdb.catalog import Entry, entries, literal, quote

FILE_READER = r"read_.*|.*_scan|parquet_.*|glob|st_read"
Tree = dict[str, Any]


@dataclass
class Dependencies:
    entries: set[Entry] = field(default_factory=set)  # tables, views and macros of this database
    passing: list[str] = field(default_factory=list)  # what only this connection has, in words
    relative_files: list[str] = field(default_factory=list)


def parse(connection: DuckDBPyConnection, query: str) -> Tree:
    tree: Tree = json.loads(connection.execute(f"SELECT json_serialize_sql({literal(query)})").fetchall()[0][0])
    return tree


def renamed_columns(connection: DuckDBPyConnection, query: str) -> dict[str, str]:
    """The original name of each column that a query gives another."""
    columns = (node for node in _nodes(parse(connection, query)) if node.get("class") == "COLUMN_REF" and node["alias"])
    return {node["alias"]: node["column_names"][-1] for node in columns}


def trace(connection: DuckDBPyConnection, query: str) -> Dependencies:
    tables = entries(connection)
    with_macros = cache(partial(entries, connection, macros=True))  # ten times as slow, and a plain table needs none
    found = Dependencies()
    functions = set()
    attached = (
        "SELECT lower(database_name) FROM duckdb_databases() WHERE NOT internal AND database_name <> current_database()"
    )
    others = {name for (name,) in connection.execute(attached).fetchall()}
    waiting = [query]

    def follow(name: str, qualifiers: list[str], kinds: tuple[str, ...]) -> bool:
        """Whether the catalog has the name."""
        known = with_macros() if "MACRO" in kinds else tables
        if database := others.intersection(map(str.lower, qualifiers)) - {entry.schema.lower() for entry in known}:
            found.passing.append(f"{name!r} in the attached database {database.pop()!r}")
            return True
        named = [entry for entry in known if entry.name.lower() == name.lower() and entry.kind in kinds]
        named = [entry for entry in named if entry.schema.lower() in map(str.lower, qualifiers)] or named
        for entry in named:
            if entry.temporary:
                found.passing.append(f"the TEMP or registered {entry.kind.lower()} {entry.name!r}")
            elif entry not in found.entries:
                found.entries.add(entry)
                waiting.extend(body_of(entry))
        return bool(named)

    while waiting:
        for node in _nodes(parse(connection, waiting.pop())):
            qualifiers = [part for part in map(node.get, ("catalog_name", "schema_name", "catalog", "schema")) if part]
            if node.get("type") == "BASE_TABLE":
                if not follow(node["table_name"], qualifiers, ("TABLE", "VIEW")) and "." in node["table_name"]:
                    found.relative_files += filter(_is_relative, [node["table_name"]])
            elif (name := node.get("function_name")) and not follow(name, qualifiers, ("MACRO", "MACRO TABLE")):
                functions.add(name.lower())
                if re.fullmatch(FILE_READER, name.lower()):
                    first = (node.get("arguments") or node.get("children") or [])[:1]
                    found.relative_files += filter(_is_relative, _strings(first))
    found.passing += [f"the function {name!r}" for name in _passing_functions(functions)]
    return found


def body_of(entry: Entry) -> list[str]:
    """The query that defines a view or a macro. A table has none, nor may a registered data frame."""
    if entry.kind == "VIEW":
        text = entry.definition.encode()
        starts = [at + 3 for at, _ in duckdb.tokenize(entry.definition) if text[at : at + 3] == b"AS "]
        return [text[at:].decode() for at in starts[:1]]
    return {"TABLE": [], "MACRO": [f"SELECT {entry.definition}"], "MACRO TABLE": [entry.definition]}[entry.kind]


def _nodes(tree: Any) -> Iterator[Tree]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for part in tree.values() if isinstance(tree, dict) else tree:
            yield from _nodes(part)


def _strings(tree: Any) -> Iterator[str]:
    """The constants in an expression, which DuckDB 2 and 1 spell differently."""
    for node in _nodes(tree):
        if node.get("class") == "CONSTANT":
            yield str(node["literal"].get("text") if "literal" in node else node["value"].get("value"))


def _is_relative(path: str) -> bool:
    return not (Path(path).is_absolute() or re.match(r"\w+://", path)) and any(Path().glob(path) if path else ())


def _passing_functions(names: set[str]) -> Iterator[str]:
    """Those that a new connection lacks, such as Python's, or that read this connection's variables."""
    if names:
        with duckdb.connect() as fresh:
            usual = {
                name for (name,) in fresh.execute("SELECT lower(function_name) FROM duckdb_functions()").fetchall()
            }
            for name in sorted(names - usual - {"unnest", "unlist"}):
                try:
                    fresh.execute(f"DESCRIBE SELECT {quote(name)}()")  # which loads an extension that has it
                except duckdb.CatalogException:
                    yield name
                except duckdb.Error:
                    continue
    yield from names & {"getvariable"}
