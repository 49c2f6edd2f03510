"""Reading what the metadata node and the archives hold."""

import json
from collections import Counter
from typing import Any

from gdbembed.storage.connector import slot
from gdbembed.storage.manifest import Manifest, Version, parse_version
from gdbembed_neo4j import state
from gdbembed_neo4j.names import META, OWN_KEY, PART, has_type, key_property, label, prefix
from gdbembed_neo4j.server import Server
from gdbembed_neo4j.source import Neo4jSource

FIND_META = f"MATCH (m:{META} {{name: $name}})"


def metadata(server: Server, name: str) -> dict[str, Any]:
    return server.value(f"{FIND_META} RETURN properties(m)", name=name) or {}


def load(server: Server, name: str, back: int) -> Version[Neo4jSource] | None:
    """A version from its archive: one Arrow stream, cut into parts that lie on nodes of their own."""
    import pyarrow as pa

    for _ in range(3):
        found = metadata(server, name).get(slot(back))
        if not found:
            return None
        text, archive, count = found
        parts = server.read(
            f"MATCH (p:{PART} {{archive: $archive}}) WITH p ORDER BY p.index RETURN p.data AS data", archive=archive
        )
        if len(parts) == int(count):
            nodes = pa.ipc.open_stream(b"".join(part["data"] for part in parts)).read_all()
            return parse_version(text, nodes, name, Neo4jSource)
    return None


def damage(server: Server, name: str, manifest: Manifest[Neo4jSource]) -> str | None:
    """Whether each property is still on as many nodes as it was written to, and the archive is whole."""
    found = metadata(server, name)
    _, archive, parts = found["current"]
    if server.value(f"MATCH (p:{PART} {{archive: $archive}}) RETURN count(p)", archive=archive) != int(parts):
        return f"{PART} nodes were deleted"
    written = json.loads(found["counts"])
    names = prefix(name, bool(found["state"][state.STAGED]))
    counts = ", ".join(f"count(n.{names}{suffix}) AS {suffix}" for suffix in written)
    source = manifest.source
    present = Counter[str]()
    for type in source.label:
        own = f"count(CASE WHEN n.{names}{OWN_KEY} <> n.{key_property(source, type)} THEN 1 END) AS foreign"
        present.update(
            server.read(f"MATCH (n{label(type)}) WHERE {has_type('n', source, type)} RETURN {counts}, {own}")[0]
        )
    if present == Counter(written):
        return None
    return "its properties on some nodes were removed, overwritten or copied"


def stored_queries(server: Server, name: str) -> dict[str, list[str]]:
    """Each query's texts, as `Frame.texts` gives them. They are stored so that asking one needs no formula."""
    queries: dict[str, list[str]] = json.loads(server.value(f"{FIND_META} RETURN m.queries", name=name))
    return queries
