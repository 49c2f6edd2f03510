"""A graph in DuckDB."""

from dataclasses import dataclass, field
from typing import Any

from gdbembed.graph.source import Source


@dataclass(frozen=True, kw_only=True)
class DuckDBSource(Source):
    """The edges are a table or view, `edges`, or the result of a `query`. The nodes may have a table too."""

    OPTIONS = (
        "edges",
        "src",
        "dst",
        "query",
        "nodes",
        "key",
        "label",
        "src_type",
        "dst_type",
        "same_type",
        "rel_column",
        "rel",
    )

    kind: str = "duckdb"
    edges: str | None = None
    query: str | None = None
    src: str
    dst: str
    src_type: str | None = None
    dst_type: str | None = None
    same_type: bool = False  # both ends are one kind of thing, whatever their columns suggest
    rel_column: str | None = None
    rel: list[str] = field(default_factory=list)  # the relations to keep, or none for all
    nodes: str | None = None
    key: str | None = None
    label: str | None = None

    origin: str | None = None  # the file that the graph is in, where the embedding is published into another
    edges_sql: str  # what follows FROM
    nodes_sql: str | None = None
    key_type: str  # the one that all keys are cast to
    collation: str | None = None

    def end_types(self) -> tuple[str | None, str | None]:
        return self.src_type, self.dst_type

    @classmethod
    def from_format_1(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """It merged two ends that had no types, and what it stored keeps that meaning."""
        renamed = {"edges_sql": stored["relation"], "nodes_sql": stored.get("node_relation")}
        return {"same_type": "src_type" not in stored} | stored | renamed
