"""`Database`, which is what users hold: the same methods over any `Connector`."""

import json
import os
import re
from dataclasses import asdict
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any, Self

from gdbembed.graph.source import GraphOptions
from gdbembed.runtime.errors import InputError, not_found
from gdbembed.storage.connector import ImportMode
from gdbembed.storage.live_queries import LiveQueries
from gdbembed.storage.naming import Naming
from gdbembed.storage.queries import NAME
from gdbembed.storage.versions import Versions

if TYPE_CHECKING:
    import pyarrow as pa


class Database(Versions, LiveQueries, Naming):
    """A user's database. Methods that take a `name` work on the embedding of that name."""

    def close(self) -> None:
        self.connector.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def import_edges(
        self,
        edges: "pa.Table",
        into: str | None = None,
        *,
        append: bool = False,
        replace: bool = False,
        src_type: str | None = None,
        dst_type: str | None = None,
        same_type: bool = False,
    ) -> GraphOptions:
        """Load the columns `src` and `dst` into a table or a relationship type, and return its graph options.

        A column `rel` names each edge's relation, and in Neo4j its type. `time` and `weight` are loaded too.
        """
        if append and replace:
            raise InputError("Give --append or --replace, not both.")
        if bool(src_type) != bool(dst_type) or (src_type and same_type):
            raise InputError("Give both --src-type and --dst-type, or --same-type, or none of them.")
        if "rel" in edges.column_names and edges["rel"].null_count:
            raise InputError(f"{edges['rel'].null_count:,} rows name no relation. Nothing was added.")
        given = {"src_type": src_type, "dst_type": dst_type, "same_type": same_type}
        mode: ImportMode = "append" if append else "replace" if replace else "create"
        return self.connector.import_edges(
            edges, into, mode, {option: value for option, value in given.items() if value}
        )

    def write_suggestions(self, name: str = NAME) -> int:
        """Store the suggestions as edges of a kind of their own, until the next version. Return how many."""
        with self.lock(name):
            manifest = self.current(name)
            self._check_stored(name, manifest, "suggestions")
            return self.connector.write_suggestions(name, manifest)

    def export(self, path: str | os.PathLike[str], name: str = NAME) -> int:
        """Write the published vectors as Parquet, with the constants in the file's metadata. Return the row count."""
        import pyarrow.parquet

        from gdbembed.runtime.files import replacing

        if not os.fspath(path).lower().endswith(".parquet"):
            raise InputError(f"The export is a Parquet file, so its name must end in .parquet, unlike {path}.")
        table = self.load(name).to_arrow()
        manifest = self.current(name)
        table = table.set_column(0, "node", self.connector.keys_as_stored(manifest.source, table["node"]))
        about = {
            key: getattr(manifest, key) for key in ("format", "version", "model", "flipped", "directed", "constants")
        }
        about |= {"relations": list(map(asdict, manifest.relations))} if manifest.is_relational else {}
        with replacing(path) as file:
            pyarrow.parquet.write_table(table.replace_schema_metadata({"gdbembed": json.dumps(about)}), file)
        return len(table)


def connect(target: Any, **options: Any) -> Database:
    """Open a DuckDB file or a Neo4j URI, or wrap an open DuckDB connection or Neo4j driver, which then stays open."""
    if isinstance(target, str | os.PathLike):
        scheme = re.match(r"([a-zA-Z][a-zA-Z0-9]+)(\+\w+)?:/", os.fspath(target))
        kind = scheme[1].lower() if scheme else "duckdb"
    else:
        kind = type(target).__module__.partition(".")[0].lstrip("_")
    connectors = entry_points(group="gdbembed.connectors")
    if kind not in connectors.names:
        raise not_found("connector for", kind, sorted(connectors.names))
    if options.get("into") and kind != "duckdb":
        raise InputError("--into is for DuckDB. In Neo4j an embedding lives on the nodes.")
    return Database(connectors[kind].load()(target, **options))
