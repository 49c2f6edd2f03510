"""What surrounds every stored query: the mark that it is ours, its way to the user's edges, and a check of its data.

A name inside a macro is looked up in the caller's database, and a TEMP table wins over any other. So each query first
checks that the tables it finds are those that it was written with.

EXPORT DATABASE writes macros before views, each in the order of their names, and IMPORT DATABASE fails as a whole if
one names something that is not there yet, or no longer. So whatever reads a view or the user's objects first asks DuckDB
whether it can, each time that it is bound.
"""

from collections.abc import Iterator, Mapping, Sequence

from gdbembed.storage.manifest import Manifest
from gdbembed.storage.queries import OPTIONS, QUERIES, TYPE_ARGUMENTS
from gdbembed_duckdb import reading
from gdbembed_duckdb.catalog import MARK, TABLES, check_name, failure, literal, quote
from gdbembed_duckdb.source import DuckDBSource


def failing(error: str, columns: Mapping[str, str]) -> str:
    """A query with columns of these types, which raises the error whichever of them are selected or filtered on."""
    return f"SELECT {', '.join(f'{error}::{kind} AS {name}' for name, kind in columns.items())} WHERE {error}::BOOLEAN"


class Frame:
    def __init__(self, name: str, manifest: Manifest[DuckDBSource], tables: Sequence[str]) -> None:
        """`tables` are the names of the user's objects that the graph reads."""
        self.name = name
        self.source = manifest.source
        self.tables = tables
        self.options = [option for option in OPTIONS if manifest.relations or option != "rel"]
        self.check = f"{quote(check_name(name))}({literal(manifest.id)})"

    def statements(self, bodies: Mapping[str, str]) -> Iterator[str]:
        """Those that create the views and macros. A body reads the graph as `gdbembed_edges` and `gdbembed_listed`."""
        live = self._live()
        views = {
            part: self._if_found(f"SELECT * FROM {self.name}_{part}", columns) for part, (_, columns) in live.items()
        }
        yield f"CREATE MACRO {quote(check_name(self.name))}(expected) AS ({self._marked(self._checking())})"
        for suffix, text in bodies.items():
            body = self._marked(text, {part: view for part, view in views.items() if f"gdbembed_{part}" in text})
            query = QUERIES.get(suffix)
            if not (query and query.arguments):
                yield f"CREATE VIEW {self.name}_{suffix} AS {body}"
                continue
            types = [f"{TYPE_ARGUMENTS[end]} := NULL" for end in query.arguments if end in TYPE_ARGUMENTS]
            options = [f"{option} := {literal(OPTIONS[option])}" for option in query.options if option in self.options]
            macro = f"CREATE MACRO {self.name}_{suffix}({', '.join([*query.arguments, *options, *types])}) AS"
            yield f"{macro} CASE WHEN {self.check} THEN ({body}) END" if query.single else f"{macro} TABLE {body}"
        # These come last, since DuckDB refuses to create a macro whose parameter is named like a column within a view.
        for part, (select, columns) in live.items():
            yield f"CREATE VIEW {self.name}_{part} AS {self._marked(f'SELECT * FROM {self._if_found(select, columns)}')}"

    def _marked(self, body: str, relations: Mapping[str, str] = {}) -> str:
        named = [f"gdbembed_{part} AS NOT MATERIALIZED (SELECT * FROM {found})" for part, found in relations.items()]
        return f"WITH {', '.join([f'gdbembed_owner AS (SELECT {literal(MARK + self.name)})', *named])} SELECT * FROM ({body})"

    def _live(self) -> dict[str, tuple[str, dict[str, str]]]:
        """The views of the user's graph: each one's query, and the types of its columns."""
        key = self.source.key_type
        columns = {"src": key, "dst": key, "src_type": "VARCHAR", "dst_type": "VARCHAR"}
        columns |= {"rel": "VARCHAR"} if self.source.rel_column else {}
        live = {"edges": (reading.live_edges(self.source), columns)}
        if self.source.nodes:
            live["listed"] = reading.node_select(self.source), {"key": key, "type": "VARCHAR"}
        return live

    def _if_found(self, select: str, columns: Mapping[str, str]) -> str:
        """A relation that can be named even where what it reads cannot, and is an error to read there.

        The search runs in the caller's database. If that has no such embedding, this one is attached, and is simply read.
        """

        def is_missing(query: str) -> str:
            return f"starts_with(json_serialize_plan({literal(f'DESCRIBE {query}')}), '{{\"error\":true')"

        what = repr(self.source.edges) if self.source.edges else "its query"
        gone = failure(
            f"The graph of {self.name!r} cannot be read from {what}. If that was renamed or altered, run `gdbembed train` "
            "with its new graph options. If the embedding is in an attached database, USE that first."
        )
        condition = f"{is_missing(select)} AND NOT {is_missing(f'{self.name}_meta')}"
        return f"query(CASE WHEN {condition} THEN {literal(failing(gone, columns))} ELSE {literal(select)} END)"

    def _checking(self) -> str:
        """True, or an error. A copy of the file has the same id, so there the text of the call has to tell."""
        meta = f"{self.name}_meta"
        names = sorted({*map(str.lower, self.tables), *(f"{self.name}_{part}" for part in (*TABLES, *self._live()))})
        catalog = (
            "SELECT t.database_name, t.table_name, t.sql FROM duckdb_tables() t UNION ALL "
            "SELECT v.database_name, v.view_name, NULL FROM duckdb_views() v WHERE NOT v.internal"
        )
        is_home = f"c.table_name = '{meta}' AND contains(c.sql, expected)"
        call = literal(rf'"?\s*\.\s*("?\w+"?\s*\.\s*)?"?{self.name}_\w+"?\s*\(')
        is_called = f"regexp_matches(current_query(), '(?i)\\b' || regexp_escape(c.database_name) || {call})"
        found = (
            f"SELECT min(c.database_name) FILTER (WHERE {is_home}) AS home, "
            f"min(CASE WHEN {is_home} AND c.database_name <> current_database() THEN "
            f"CASE WHEN {is_called} THEN c.database_name END END) AS called, "
            f"min(c.table_name) FILTER (WHERE c.database_name = 'temp' AND lower(c.table_name) IN ({', '.join(map(literal, names))})) "
            f"AS hiding FROM ({catalog}) c"
        )
        elsewhere = failure(
            "This query belongs to the embedding in another database than the one in use. Run USE ",
            "coalesce(f.called, f.home)",
            " first.",
        )
        hidden = failure(
            "The TEMP table or view ", "f.hiding", " hides the one that this query reads. Drop or rename it."
        )
        stale = failure(f"This query no longer fits what is stored for {self.name!r}. Run `gdbembed refresh`.")
        return (
            f"SELECT CASE WHEN f.hiding IS NOT NULL THEN {hidden} WHEN f.home IS NULL THEN {stale} "
            f"WHEN f.called IS NOT NULL OR NOT EXISTS (FROM {meta} m WHERE m.id = expected) THEN {elsewhere} "
            f"ELSE true END FROM ({found}) f"
        )
