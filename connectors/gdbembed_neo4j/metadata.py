"""Reading what the metadata node and the archives hold."""

import json
from typing import Any

from gdbembed.database import Version, parse_manifest
from gdbembed.errors import GdbembedError
from gdbembed_neo4j.names import META, PART
from gdbembed_neo4j.server import Server

FIND_META = f"MATCH (m:{META} {{name: $name}})"


def metadata(server: Server, name: str) -> dict[str, Any]:
    return server.value(f"{FIND_META} RETURN properties(m)", name=name) or {}


def load(server: Server, name: str, previous: bool) -> Version | None:
    """A version from its archive: one Arrow stream, cut into parts that lie on nodes of their own."""
    import pyarrow as pa

    for _ in range(3):
        found = metadata(server, name).get("previous" if previous else "current")
        if not found:
            return None
        text, archive, count = found
        parts = server.read(
            f"MATCH (p:{PART} {{archive: $archive}}) WITH p ORDER BY p.index RETURN p.data AS data", archive=archive
        )
        if len(parts) == int(count):
            return Version(
                parse_manifest(text, name), pa.ipc.open_stream(b"".join(part["data"] for part in parts)).read_all()
            )
    raise GdbembedError(f"Parts of the stored copy of {name!r} are missing. Train it again.")


def stored_queries(server: Server, name: str) -> dict[str, list[str]]:
    """Each query whole and as a subquery. They are stored so that asking one needs no formula."""
    queries: dict[str, list[str]] = json.loads(server.value(f"{FIND_META} RETURN m.queries", name=name))
    return queries
