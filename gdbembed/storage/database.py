"""The connector protocol, and everything that is the same in every database.

A connector subclasses `Database`, fills in its abstract methods, and registers under the entry-point group
`gdbembed.connectors`. Nothing here imports training code until it is needed.
"""

import json
import os
import re
import uuid
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any, ClassVar, Final, Literal, Self

from gdbembed.runtime.errors import DamagedError, InputError, LockedError, listing, not_found
from gdbembed.storage.live_queries import Live
from gdbembed.storage.migration import FORMAT, upgrade_manifest, upgrade_nodes
from gdbembed.storage.queries import REVISION
from gdbembed.storage.stored_queries import NAME, Manifest

if TYPE_CHECKING:
    import pyarrow as pa

    from gdbembed.embedding import Embedding
    from gdbembed.graph.graph import Graph


KEPT_SUMMARIES = 20
Source = dict[str, Any]


@dataclass(frozen=True)
class Version:
    """One embedding as it is stored: a JSON document, and a row for each node, in the order of their numbers."""

    manifest: Manifest
    nodes: "pa.Table"

    @property
    def is_whole(self) -> bool:
        return bool(len(self.nodes) == self.manifest["graph"]["nodes"])


REPLACED: Final = "replaced"
Previous = Version | Literal["replaced"] | None  # what a write leaves as the previous version


def connect(target: Any, **options: Any) -> "Database":
    """Open a DuckDB file or a Neo4j URI, or wrap an open DuckDB connection or Neo4j driver, which then stays open."""
    if isinstance(target, str | os.PathLike):
        scheme = re.match(r"([a-zA-Z][a-zA-Z0-9]+)(\+\w+)?:/", os.fspath(target))
        kind = scheme[1].lower() if scheme else "duckdb"
    else:
        kind = type(target).__module__.partition(".")[0].lstrip("_")
    connectors = entry_points(group="gdbembed.connectors")
    if kind not in connectors.names:
        raise not_found("connector for", kind, sorted(connectors.names))
    database: Database = connectors[kind].load()(target, **options)
    return database


def parse_manifest(text: str, name: str) -> Manifest:
    manifest: Manifest = json.loads(text)
    if manifest["format"] > FORMAT:
        raise InputError(
            f"The embedding {name!r} is stored in format {manifest['format']}, and this gdbembed reads up to format "
            f"{FORMAT}. Upgrade gdbembed."
        )
    return upgrade_manifest(manifest, name)


def parse_version(text: str, nodes: "pa.Table", name: str) -> Version:
    return Version(parse_manifest(text, name), upgrade_nodes(nodes, json.loads(text)["format"]))


def is_outdated(manifest: Manifest) -> bool:
    """Whether an earlier release wrote a version's queries."""
    return bool(manifest.get("queries", 1) < REVISION)


def _id_of(manifest: Manifest, name: str) -> str:
    return str(manifest.get("id", f"{name} {manifest['version']}"))  # 0.2.0 stored none


class Database(Live):
    """A user's database. Methods that take a `name` work on the embedding of that name."""

    language: ClassVar[str]
    graph_options: ClassVar[tuple[str, ...]]

    def __init__(self) -> None:
        self._written: set[str] = set()  # the ids of the versions that this object wrote, and the names that it dropped

    # What a connector supplies.

    @abstractmethod
    def _resolve(self, options: Source, stored: Source | None) -> Source:
        """Check the graph options, and fill in those that the database leaves one sensible reading for.

        `stored` is the embedding's source, if the options come from there and not from the user.
        """

    @abstractmethod
    def _read(self, source: Source) -> "Graph": ...

    @abstractmethod
    def _manifests(self) -> dict[str, str]:
        """The JSON text of every published embedding's manifest, by name."""

    @abstractmethod
    def _load(self, name: str, previous: bool) -> Version | None: ...

    @abstractmethod
    def _write(self, name: str, version: Version, replaces: Manifest | None, previous: Previous) -> None:
        """Publish at one stroke, if `replaces` is still current."""

    @abstractmethod
    def _damage(self, name: str, manifest: Manifest) -> str | None:
        """In words, what others have removed or altered of a version, given that its graph is unchanged."""

    @abstractmethod
    def _check_writable(self, name: str, source: Source) -> None:
        """Refuse a read-only database, or a name that something of the user's already has."""

    @abstractmethod
    def _drop(self, name: str) -> bool:
        """Remove all that was written under a name. False if there was nothing."""

    @abstractmethod
    def _import(self, edges: "pa.Table", into: str | None, mode: str, types: Source) -> Source:
        """Store `src` and `dst`, and return the graph options that read them. `mode`: create, append or replace.

        `types` has `src_type` and `dst_type`, or `same_type`, or nothing.
        """

    @abstractmethod
    def holds_only(self, edges: str) -> bool:
        """Whether the user has nothing here but, at most, what `import_edges` loaded into `edges`."""

    def _own_keys(self, keys: "pa.ChunkedArray", manifest: Manifest) -> "pa.ChunkedArray":
        """Keys, which travel as int64 or text, in the type that the database holds them in."""
        return keys

    def _surely_same(self, source: Source) -> bool:
        """Whether something cheaper than reading it shows that the graph is as it was when `source` was read."""
        return False

    def size(self, source: Source) -> tuple[int, int] | None:
        """About how many nodes have an edge, and how many distinct edges there are, if that is quicker than reading them."""
        return None

    def close(self) -> None:
        """Release what this object opened."""

    @contextmanager
    def lock(self, name: str = NAME) -> Iterator[None]:
        """Keep other writers of this embedding out, where the database needs that. It may be entered again."""
        yield

    # What users call.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def read(self, *, name: str = NAME, **options: Any) -> "Graph":
        """Read a graph. With no options it is the one that the embedding was trained on, or else the obvious one."""
        return self.read_source(self.source(name=name, **options))

    def read_source(self, source: Source) -> "Graph":
        published = self._manifests()
        seen = {*published, *(_id_of(json.loads(text), name) for name, text in published.items())}
        graph = self._read(source)
        return replace(graph, source=source | graph.source, seen=seen)

    def source(self, *, name: str = NAME, **options: Any) -> Source:
        """The graph options that `read` would use, checked and complete."""
        options = {option: value for option, value in options.items() if value not in (None, (), [])}
        undirected = options.pop("undirected", None)
        if unknown := sorted(options.keys() - set(self.graph_options)):
            raise InputError(
                f"{listing(unknown)} does not apply to this database, which takes {listing(self.graph_options)}."
            )
        manifest = None if options else self.manifest(name)
        stored = manifest and manifest["source"]
        if stored:
            options = {option: stored[option] for option in self.graph_options if option in stored}
            undirected = stored["undirected"] if undirected is None else undirected
        return self._resolve(options, stored) | {"undirected": bool(undirected)}

    def embeddings(self) -> list[str]:
        return sorted(self._manifests())

    def manifest(self, name: str = NAME) -> Manifest | None:
        """What is stored about the published version, if there is one."""
        text = self._manifests().get(name)
        return None if text is None else parse_manifest(text, name)

    def published(self, name: str = NAME) -> Manifest:
        if manifest := self.manifest(name):
            return manifest
        raise self._missing(name)

    def _missing(self, name: str) -> InputError:
        if others := self.embeddings():
            return not_found("embedding", name, others)
        return InputError("This database has no embedding yet. Run `gdbembed train` on it first.")

    def check_writable(self, source: Source, name: str = NAME) -> None:
        """Raise now what `publish` would raise after training."""
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,62}", name):
            raise InputError(f"The name {name!r} will not do: use up to 63 of a-z, 0-9 and _, beginning with a letter.")
        self._check_writable(name, source)

    def publish(self, embedding: "Embedding", name: str = NAME) -> int:
        """Write an embedding back, and return its version number. Readers see the old version or the new one."""
        version = embedding.to_version()
        source = version.manifest["source"]
        if not source.keys() & set(self.graph_options):
            raise InputError(
                "This embedding's graph was not read from a database of this kind, or has been altered since. "
                "Train on `db.read()`."
            )
        with self.lock(name):
            self.check_writable(source, name)
            current, seen = self.manifest(name), embedding.graph.seen
            if seen is not None and self._is_overtaken(name, current, seen):
                raise LockedError(f"Another run changed {name!r} after this one read the graph. Nothing was written.")
            earlier = current["versions"] if current else []
            number = 1 + max((summary["version"] for summary in earlier), default=0)
            now = datetime.now(UTC).isoformat(timespec="seconds")
            manifest: Manifest = version.manifest | {
                "format": FORMAT,
                "version": number,
                "published": now,
                "previous": current and current["version"],
            }
            carried = manifest["metrics"].get("carried_forward") and current
            manifest["measured"] = current["measured"] if current and carried else now  # when `metrics` were taken
            summary = {
                key: manifest[key]
                for key in ("version", "published", "measured", "model", "graph", "metrics", "seconds")
            }
            manifest["versions"] = [*earlier, summary][-KEPT_SUMMARIES:]
            self._store(name, Version(manifest, version.nodes), current, REPLACED, seen)
        return number

    def _is_overtaken(self, name: str, current: Manifest | None, seen: set[str]) -> bool:
        if current is None:
            return name in seen and name not in self._written
        return _id_of(current, name) not in seen | self._written

    def _store(
        self, name: str, version: Version, replaces: Manifest | None, previous: Previous, seen: set[str] | None = None
    ) -> None:
        """Write with today's queries, and with an id that tells this write from any other, in any database."""
        manifest: Manifest = version.manifest | {"id": uuid.uuid4().hex, "queries": REVISION}
        for ids in (self._written, set() if seen is None else seen):
            ids.add(manifest["id"])
        self._write(name, Version(manifest, version.nodes), replaces, previous)

    def _current(self, name: str) -> Version:
        version = self._load(name, previous=False)
        if version and version.is_whole:
            return version
        self.published(name)
        raise DamagedError(f"A part of the stored copy of {name!r} was removed. `gdbembed refresh` trains it again.")

    def _previous(self, name: str) -> Version | None:
        version = self._load(name, previous=True)
        return version if version and version.is_whole else None

    def load(self, name: str = NAME) -> "Embedding":
        """The published embedding, with the graph as it was then."""
        from gdbembed.embedding import Embedding

        return Embedding.from_version(self._current(name))

    def load_previous(self, name: str = NAME) -> "Embedding | None":
        """The version that `rollback` would restore."""
        from gdbembed.embedding import Embedding

        version = self._previous(name)
        return Embedding.from_version(version) if version else None

    def rollback(self, name: str = NAME) -> int:
        """Restore the previous version, queries included, and return its number. The current one is discarded."""
        self.published(name)
        with self.lock(name):
            current, previous = self.published(name), self._previous(name)
            if previous is None:
                raise InputError(f"{name!r} has no previous version. One is kept, so there is one step back.")
            self.check_writable(previous.manifest["source"], name)
            manifest: Manifest = previous.manifest | {"versions": current["versions"], "previous": None}
            self._store(name, Version(manifest, previous.nodes), current, None)
        return int(manifest["version"])

    def damage(self, name: str = NAME) -> str | None:
        """In words, what others have removed or altered of the published version. Ask only if the graph is unchanged."""
        manifest = self.published(name)
        return None if is_outdated(manifest) else self._damage(name, manifest)

    def rewrite(self, name: str = NAME, source: Source | None = None) -> None:
        """Write the published version again from its stored copy, with today's queries, which read `source` if given."""
        with self.lock(name):
            current = self._current(name)
            manifest = current.manifest | {"source": source or current.manifest["source"]}
            self.check_writable(manifest["source"], name)
            self._store(name, Version(manifest, current.nodes), current.manifest, self._previous(name))

    def changed(self, name: str = NAME) -> bool:
        """Whether the graph differs from the one that was embedded."""
        manifest = self.published(name)
        return (
            not self._surely_same(manifest["source"])
            and self._read(self.source(name=name)).fingerprint != manifest["graph"]["fingerprint"]
        )

    def erase(self, name: str = NAME) -> int:
        """Remove the nodes that have left the graph from the current and the previous version. Return how many rows went."""
        from gdbembed.storage.erasing import without_departed

        with self.lock(name):
            before, graph = [self._current(name), self._previous(name)], self.read(name=name)
            current, previous = (version and without_departed(version, graph) for version in before)
            assert before[0] and current
            if not len(current.nodes):
                raise InputError(f"Every node of {name!r} has left the graph. `gdbembed drop` removes it whole.")
            erased = sum(
                len(old.nodes) - len(new.nodes) for old, new in zip(before, (current, previous)) if old and new
            )
            if not (previous and len(previous.nodes)):
                current, previous = Version(current.manifest | {"previous": None}, current.nodes), None
            if erased:
                self.check_writable(current.manifest["source"], name)
                self._store(name, current, before[0].manifest, previous)
        return erased

    def write_suggestions(self, name: str = NAME) -> int:
        """Store the suggestions as edges of a kind of their own, until the next version. Return how many."""
        raise InputError(f"Only Neo4j needs that. Here the suggestions are rows already, in {name}_suggestions.")

    def export(self, path: str | os.PathLike[str], name: str = NAME) -> int:
        """Write the published vectors as Parquet, with the manifest in the file's metadata. Return the row count."""
        import pyarrow.parquet

        from gdbembed.runtime.files import replacing

        if not os.fspath(path).lower().endswith(".parquet"):
            raise InputError(f"The export is a Parquet file, so its name must end in .parquet, unlike {path}.")
        embedding, manifest = self.load(name), self.published(name)
        table = embedding.to_arrow()
        table = table.set_column(0, "node", self._own_keys(table["node"], manifest))
        about = {key: manifest[key] for key in ("format", "version", "model", "flipped", "directed", "constants")}
        with replacing(path) as file:
            pyarrow.parquet.write_table(table.replace_schema_metadata({"gdbembed": json.dumps(about)}), file)
        return len(table)

    def drop(self, name: str = NAME) -> None:
        """Remove an embedding and its versions, and nothing else."""
        self.manifest(name)  # refuses a newer format
        with self.lock(name):
            if not self._drop(name):
                raise self._missing(name)
        self._written.add(name)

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
    ) -> Source:
        """Load the columns `src` and `dst` into a table or a relationship type, and return its graph options."""
        if append and replace:
            raise InputError("Give --append or --replace, not both.")
        if bool(src_type) != bool(dst_type) or (src_type and same_type):
            raise InputError("Give both --src-type and --dst-type, or --same-type, or none of them.")
        given = {"src_type": src_type, "dst_type": dst_type, "same_type": same_type}
        types = {option: value for option, value in given.items() if value}
        return self._import(edges, into, "append" if append else "replace" if replace else "create", types)
