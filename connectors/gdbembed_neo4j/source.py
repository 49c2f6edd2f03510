"""A graph in Neo4j."""

from dataclasses import dataclass, field
from typing import Any

from gdbembed.graph.source import Source


@dataclass(frozen=True, kw_only=True)
class Neo4jSource(Source):
    """The edges are the relationships of the types in `rel`, or the rows of a `query`."""

    OPTIONS = ("rel", "label", "key", "query")

    kind: str = "neo4j"
    rel: list[str] = field(default_factory=list)
    rel_inferred: bool = False  # then they are all that there were, and a new type joins the graph
    query: str | None = None
    keys: dict[str, str]  # each label's key property. A node with several of these labels is of the first
    labels_inferred: bool = False  # then they say where to look first, and do not limit the graph
    integer_keys: list[str] = field(default_factory=list)  # the labels whose keys were integers when they were read

    @property
    def has_any_type(self) -> bool:
        """Whether patterns take every type but ours. An only type is named, which is quicker."""
        return self.rel_inferred and len(self.rel) > 1

    @property
    def label(self) -> list[str]:
        return list(self.keys)

    @property
    def key(self) -> list[str]:
        return [f"{label}.{key}" for label, key in self.keys.items()]

    @classmethod
    def from_format_1(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """It merged several types, and what it stored keeps that meaning."""
        return {"merge_relations": len(stored.get("rel") or ()) > 1} | stored
