"""Names in a DuckDB database: quoting them, finding them, and knowing which are ours."""

from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from gdbembed.errors import InputError, not_found

MARK = "gdbembed: "  # begins the comment on every object that belongs to an embedding; the name follows
IMPORTED = "Loaded by gdbembed import"
INTEGERS = {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER"}  # those within int64


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: Any) -> str:
    """A value as SQL. Binding parameters would import pandas, which takes longer than most queries."""
    if value is None:
        return "NULL"
    if type(value) is int:
        return str(value)
    if isinstance(value, float):
        return f"'{value}'::DOUBLE"
    return "'" + str(value).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


class Entry(NamedTuple):
    kind: str  # TABLE, VIEW or MACRO
    schema: str
    name: str
    comment: str
    here: bool  # in the current schema

    @property
    def owner(self) -> str | None:
        return self.comment.removeprefix(MARK) if self.comment.startswith(MARK) else None

    @property
    def label(self) -> str:
        return self.name if self.here else f"{self.schema}.{self.name}"

    @property
    def sql(self) -> str:
        return quote(self.name) if self.here else f"{quote(self.schema)}.{quote(self.name)}"


def entries(connection: DuckDBPyConnection, macros: bool = False) -> list[Entry]:
    """The tables and views of the current database and the connection's temporary ones; on request, macros too."""
    listed = [("'TABLE'", "table_name", "duckdb_tables()"), ("'VIEW'", "view_name", "duckdb_views()")]
    if macros:
        listed.append(("if(function_type = 'macro', 'MACRO', 'MACRO TABLE')", "function_name", "duckdb_functions()"))
    selects = (
        f"SELECT {kind}, schema_name, {name}, coalesce(comment, ''), schema_name = current_schema() FROM {catalog} "
        "WHERE NOT internal AND database_name IN (current_database(), 'temp')"
        for kind, name, catalog in listed
    )
    return [Entry(*row) for row in connection.execute(" UNION ".join(selects) + " ORDER BY 2, 3").fetchall()]


def find_table(connection: DuckDBPyConnection, name: str) -> Entry:
    tables = entries(connection)
    for table in sorted(tables, key=lambda table: not table.here):
        if name.lower() in (table.name.lower(), f"{table.schema}.{table.name}".lower()):
            return table
    raise not_found("table or view", name, [table.label for table in tables if not table.owner])


def columns(connection: DuckDBPyConnection, relation: str) -> dict[str, str]:
    """The type of each column of a table or a bracketed query."""
    return {row[0]: row[1] for row in connection.execute(f"DESCRIBE SELECT * FROM {relation}").fetchall()}


def find_column(present: dict[str, str], name: str, where: str) -> str:
    for column, kind in present.items():
        if column.lower() == name.lower():
            if kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "UNION")):
                raise InputError(
                    f"The column {column!r} is a {kind}, and a key must be one value. Use --query to make one."
                )
            return column
    raise not_found("column", name, present, where)
