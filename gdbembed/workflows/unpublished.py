"""A trained version that could not be written. It waits beside the checkpoints, so that the next run only publishes."""

import hashlib
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from gdbembed.runtime.errors import GdbembedError, HeldError, LockedError
from gdbembed.runtime.files import folder, replacing
from gdbembed.runtime.progress import log
from gdbembed.storage.database import Database
from gdbembed.storage.manifest import parse_version
from gdbembed.storage.queries import NAME

if TYPE_CHECKING:
    from gdbembed.embedding import Embedding
    from gdbembed.graph.graph import Graph

OF_THE_GRAPH = ["node", "type", "targets"]  # the next run reads these again, so the file holds no key


class Unpublished:
    """The result of one job: the same `job` on the same graph, while the same version is current."""

    def __init__(self, db: Database, graph: "Graph", job: object, name: str = NAME) -> None:
        self.db = db
        self.graph = graph
        self.name = name
        current = db.manifest(name)
        about = name, current and current.id, graph.fingerprint, job
        self.path = folder("checkpoints") / f"gdbembed-{hashlib.sha256(repr(about).encode()).hexdigest()[:32]}.parquet"

    def load(self) -> "Embedding | None":
        if not self.path.exists():
            return None
        import pyarrow as pa
        import pyarrow.parquet

        from gdbembed.storage.codec import from_version, graph_columns

        graph = self.graph.with_cold()
        with suppress(Exception):  # whatever is wrong with the file, training makes the version again
            table = pyarrow.parquet.read_table(self.path, page_checksum_verification=True)
            nodes = pa.table(graph_columns(graph) | {column: table[column] for column in table.column_names})
            embedding = from_version(
                parse_version(table.schema.metadata[b"manifest"], nodes, self.name, self.db.connector.source_type)
            )
            embedding.graph = graph
            log.info("Publishing the version that an earlier run trained and could not write")
            return embedding
        return None

    def publish(self, embedding: "Embedding", **policy: Any) -> None:
        try:
            self.db.publish(embedding, self.name, **policy)
        except GdbembedError as error:
            overtaken = type(error) is LockedError
            if isinstance(error, HeldError):
                error.status = 1  # no other run will do the work, so a scheduler must not take this for a skip
            if not overtaken and self._save(embedding):
                error.args = (f"{error} The trained version is kept, so the next run only has to publish it.",)
            raise
        with suppress(OSError):
            self.path.unlink()

    def _save(self, embedding: "Embedding") -> bool:
        import pyarrow.parquet

        from gdbembed.storage.codec import to_version

        version = to_version(embedding)
        own = [name for name in version.nodes.column_names if name not in OF_THE_GRAPH and not name.startswith("row_")]
        table = version.nodes.select(own).replace_schema_metadata({"manifest": version.manifest.to_json()})
        with suppress(OSError):
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(self.path) as file:
                pyarrow.parquet.write_table(table, file, write_page_checksum=True)
            return True
        return False
