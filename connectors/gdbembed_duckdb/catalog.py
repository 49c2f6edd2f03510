"""Names in a DuckDB database: quoting them, finding them, and knowing which are ours."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import duckdb
from duckdb import DuckDBPyConnection

from gdbembed.policy import MOST_VERSIONS
from gdbembed.runtime.errors import InputError, not_found
from gdbembed.storage.connector import slot
from gdbembed.storage.queries import QUERIES

MARK = "gdbembed: "  # with the name after it, in the comment and the definition of every object of an embedding
VERSION_TABLES = ("store", *map(slot, range(1, MOST_VERSIONS)))  # by steps back from the current version
RELATION_TABLE = "store_relations"  # of the current version, if it has several
COPIES = "copy_edges", "copy_nodes"  # of a graph that is in another file
TABLES = ("meta", RELATION_TABLE, *COPIES, *VERSION_TABLES)
VIEWS = ("nodes", "edges", "listed")
RETIRED = ("key",)  # written by 0.2.0
FAILURE = "gdbembed says: "  # begins the message of an error that our own SQL raises
IMPORTED = "Loaded by gdbembed import"
ORIGINALLY = "In the imported file: "  # begins the comment on a column that had another name there
IMPORTED_COLUMNS = {  # and the comment on each
    name: f"Each edge's {what}, loaded by gdbembed import"
    for name, what in (("rel", "relation"), ("time", "time"), ("weight", "weight"))
}
INTEGERS = {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER"}  # those within int64


def check_name(name: str) -> str:
    """The macro that every query calls first. Where the embedding's database is attached and not in use, DuckDB cannot
    find it, and then the error is all in its name. The space sorts it before the macros that call it.
    """
    return f"{name} needs USE of its database"


def object_names(name: str) -> set[str]:
    """Those that an embedding may have, in lower case."""
    return {check_name(name).lower(), *(f"{name}_{suffix}" for suffix in (*TABLES, *VIEWS, *RETIRED, *QUERIES))}


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: Any) -> str:
    """A value as SQL. Binding parameters would import pandas, which takes longer than most queries."""
    if value is None:
        return "NULL"
    if isinstance(value, list):  # of keys, which may be of several kinds
        return f"[{', '.join(literal(None if item is None else str(item)) for item in value)}]::VARCHAR[]"
    if type(value) in (int, bool):
        return str(value)
    if isinstance(value, float):
        return f"'{value}'::DOUBLE"
    return "'" + str(value).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def failure(*parts: str) -> str:
    """SQL that raises an error for the user. The parts are text and SQL in turn."""
    message = " || ".join(part if i % 2 else literal(part) for i, part in enumerate((FAILURE + parts[0], *parts[1:])))
    return f"error({message})"


class Entry(NamedTuple):
    kind: str  # TABLE, VIEW or MACRO
    schema: str
    name: str
    comment: str
    definition: str
    here: bool  # in the current schema
    temporary: bool

    @property
    def owner(self) -> str | None:
        """The embedding that this belongs to. One that the user has renamed is theirs now."""
        found = re.fullmatch(rf"{MARK}(\w+)", self.comment) or re.search(rf"'{MARK}(\w+)'", self.definition)
        return found[1] if found and self.name.lower() in object_names(found[1]) else None

    @property
    def label(self) -> str:
        return self.name if self.here else f"{self.schema}.{self.name}"

    @property
    def sql(self) -> str:
        return quote(self.name) if self.here else f"{quote(self.schema)}.{quote(self.name)}"


def entries(connection: DuckDBPyConnection, macros: bool = False) -> list[Entry]:
    """The tables and views of the current database and the connection's temporary ones; on request, macros too."""
    listed = [("'TABLE'", "table_name", "sql", "duckdb_tables()"), ("'VIEW'", "view_name", "sql", "duckdb_views()")]
    if macros:
        kind = "CASE function_type WHEN 'macro' THEN 'MACRO' ELSE 'MACRO TABLE' END"
        listed.append((kind, "function_name", "macro_definition", "duckdb_functions()"))
    selects = (
        f"SELECT {kind}, schema_name, {name}, coalesce(comment, ''), coalesce({definition}, ''), "
        f"schema_name = current_schema(), database_name = 'temp' FROM {catalog} "
        "WHERE NOT internal AND database_name IN (current_database(), 'temp')"
        for kind, name, definition, catalog in listed
    )
    found = map(Entry._make, connection.execute(" UNION ALL ".join(selects)).fetchall())
    return sorted(found, key=lambda entry: (entry.schema, entry.name))


def find_table(connection: DuckDBPyConnection, name: str) -> Entry:
    tables = entries(connection)
    (own,) = connection.execute("SELECT current_database()").fetchall()[0]
    for table in sorted(tables, key=lambda table: (not table.here, not table.temporary)):
        spellings = [
            table.name,
            f"{table.schema}.{table.name}",
            f"{own}.{table.label}",
            f"{own}.{table.schema}.{table.name}",
        ]
        if name.lower() not in map(str.lower, spellings):
            continue
        if not table.here and table.schema.lower() == own.lower():
            raise InputError(
                f"The schema {table.schema!r} has the name of its database, so DuckDB finds {table.label!r} ambiguous. "
                "Rename the file, and give --edges again."
            )
        return table
    others = connection.execute("SELECT database_name FROM duckdb_databases() WHERE NOT internal").fetchall()
    if home := next(
        (other for (other,) in others if other != own and name.lower().startswith(f"{other.lower()}.")), None
    ):
        raise InputError(
            f"{name!r} is in the attached database {home!r}, and an embedding lives beside its edges. Run USE {home} first."
        )
    raise not_found("table or view", name, [table.label for table in tables if not table.owner])


def columns(connection: DuckDBPyConnection, relation: str) -> dict[str, str]:
    """The type of each column of a table or a bracketed query."""
    return {row[0]: row[1] for row in connection.execute(f"DESCRIBE SELECT * FROM {relation}").fetchall()}


def column_comments(connection: DuckDBPyConnection, table: Entry) -> dict[str, str]:
    found = connection.execute(
        "SELECT column_name, comment FROM duckdb_columns() WHERE database_name = current_database() AND schema_name = "
        f"{literal(table.schema)} AND table_name = {literal(table.name)} AND comment IS NOT NULL"
    )
    return dict(found.fetchall())


def find_column(present: dict[str, str], name: str, where: str) -> str:
    for column, kind in present.items():
        if column.lower() == name.lower():
            if kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "UNION")):
                raise InputError(
                    f"The column {column!r} is a {kind}, and must hold single values. Use --query to make one."
                )
            return column
    raise not_found("column", name, present, where)


@contextmanager
def registered(connection: DuckDBPyConnection, table: Any) -> Iterator[str]:
    connection.register("gdbembed_incoming", table)
    try:
        yield "gdbembed_incoming"
    finally:
        with suppress(duckdb.Error):  # a failed transaction takes the view with it
            connection.unregister("gdbembed_incoming")
