"""The properties of the nodes: text, features, and names for people."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gdbembed.runtime.errors import InputError, not_found
from gdbembed_neo4j.framing import forms
from gdbembed_neo4j.names import has_type, key_property, label, quote
from gdbembed_neo4j.patterns import Patterns
from gdbembed_neo4j.resolving import properties
from gdbembed_neo4j.server import Server
from gdbembed_neo4j.source import Neo4jSource

if TYPE_CHECKING:
    import pyarrow as pa


def find(server: Server, source: Neo4jSource, name: str) -> str:
    """Only some of the labels need have it."""
    if server.value(f"MATCH (n{Patterns(source).any_label()}) WHERE n.{quote(name)} IS NOT NULL RETURN true LIMIT 1"):
        return name
    raise not_found(
        "property", name, sorted({key for type in source.label for key in properties(server, type)}), "the nodes"
    )


def read(server: Server, source: Neo4jSource) -> "pa.Table":
    import pyarrow as pa

    values = ", ".join(f"n.{quote(name)} AS `{place}`" for place, name in enumerate(source.content))
    rows = []
    for type in source.label:
        nodes = f"MATCH (n{label(type)}) WHERE {has_type('n', source, type)}"
        rows += server.read(
            f"{nodes} RETURN toString(n.{key_property(source, type)}) AS key, $type AS type, {values}", type=type
        )
    columns = {name: [row[name] for row in rows] for name in ("key", "type")}
    for place, name in enumerate(source.content):
        given = [row[str(place)] for row in rows]
        try:
            columns[str(place)] = list(map(_as_text, given)) if name in source.text else pa.array(given)
        except pa.ArrowException as error:
            raise InputError(
                f"The features {name!r} must be lists of numbers on every node that has them: {error}"
            ) from error
    return pa.table(columns)


def _as_text(value: Any) -> str | None:
    return None if value is None else ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def names(server: Server, source: Neo4jSource, wanted: Sequence[Any]) -> list[Any]:
    assert source.display
    graph = Patterns(source)
    rows = server.read(
        f"WITH COLLECT {{ UNWIND $keys AS key UNWIND {forms('key')} AS k RETURN k }} AS keys UNWIND {graph.with_key('keys')} AS n "
        f"RETURN {graph.key('n')} AS key, {graph.type('n')} AS type, n.{quote(source.display)} AS name",
        keys=list(wanted),
    )
    return [(row["key"], row["type"], _as_text(row["name"])) for row in rows]
