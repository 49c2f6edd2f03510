"""What a database must supply. Everything else is in `Database`, and the same for all.

A connector subclasses `Connector`, and registers under the entry-point group `gdbembed.connectors`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from gdbembed.graph.source import GraphOptions, Source
from gdbembed.runtime.errors import InputError
from gdbembed.storage.manifest import Manifest, Version
from gdbembed.storage.queries import Row, Variant

if TYPE_CHECKING:
    import pyarrow as pa

    from gdbembed.graph.graph import Graph

Earlier = Sequence[Version[Any] | int]  # the versions to keep, latest first. A number names a stored one, as in `load`
ImportMode = Literal["create", "append", "replace"]


class Connector[S: Source](ABC):
    """`name` is always that of an embedding. The methods that are not abstract are optional."""

    language: ClassVar[str]
    source_type: type[S]

    # The user's graph.

    @abstractmethod
    def resolve(self, options: GraphOptions, stored: S | None) -> S:
        """Check the graph options, and fill in those that the database leaves one sensible reading for.

        They may have `time` and `weight` beside the source's `OPTIONS`, with False for none. `stored` is the
        embedding's source, if the options come from there and not from the user.
        """

    @abstractmethod
    def read(self, source: S) -> "Graph":
        """The graph, with its `source`."""

    def node_column(self, source: S, name: str) -> str:
        """A column or property of the nodes, as the database spells it. One that they lack is an error."""
        raise InputError("This database has no columns for its nodes.")

    def read_content(self, source: S) -> "pa.Table":
        """A row for each node with `key`, `type`, and the source's `content` as columns 0, 1 and so on."""
        raise NotImplementedError

    def display_names(
        self, name: str, source: S, keys: Sequence[Any], is_stored: bool
    ) -> list[tuple[Any, str | None, str | None]]:
        """The key, the type and the value of `display`, for each node that has one of these keys.

        `is_stored` says that the embedding was published with this `display`.
        """
        raise NotImplementedError

    def size(self, source: S) -> tuple[int, int] | None:
        """About how many nodes have an edge, and how many distinct edges there are, if that is quicker than reading them."""
        return None

    def is_surely_unchanged(self, source: S) -> bool:
        """Whether something cheaper than reading it shows that the graph is as it was when `source` was read."""
        return False

    def import_edges(self, edges: "pa.Table", into: str | None, mode: ImportMode, types: GraphOptions) -> GraphOptions:
        """Store `src` and `dst`, and return the options that read them. `types` may have `src_type`, `dst_type` or `same_type`."""
        raise InputError("This database cannot import edges.")

    def holds_only(self, edges: str) -> bool:
        """Whether the user has nothing here but, at most, what `import_edges` loaded into `edges`."""
        return False

    # Stored versions.

    @abstractmethod
    def manifests(self) -> dict[str, str]:
        """The JSON text of every published embedding's manifest, by name."""

    @abstractmethod
    def load(self, name: str, back: int) -> Version[S] | None:
        """The version so many steps before the current one."""

    @abstractmethod
    def check_writable(self, name: str, source: S) -> None:
        """Refuse a read-only database, or a name that something of the user's already has."""

    @abstractmethod
    def write(self, name: str, version: Version[S], replaces: Manifest[S] | None, earlier: Earlier) -> None:
        """Publish at one stroke, if `replaces` is still current."""

    @abstractmethod
    def amend(self, name: str, old: str, new: str) -> None:
        """Replace the text of the current manifest, if it is still `old`, and leave all else."""

    @abstractmethod
    def damage(self, name: str, manifest: Manifest[S]) -> str | None:
        """In words, what others have removed or altered of a version, given that its graph is unchanged."""

    @abstractmethod
    def drop(self, name: str) -> bool:
        """Remove all that was written under a name. False if there was nothing."""

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Keep other writers of this embedding out. It may be entered again."""
        yield

    def write_suggestions(self, name: str, manifest: Manifest[S]) -> int:
        """Store the suggestions as edges of a kind of their own, until the next version. Return how many."""
        raise InputError(f"Only Neo4j needs that. Here the suggestions are rows already, in {name}_suggestions.")

    # Queries.

    @contextmanager
    def session(self) -> Iterator[None]:
        """Surrounds several reads in quick succession, so that what is slow to open is opened once."""
        yield

    @abstractmethod
    def ask(self, name: str, manifest: Manifest[S], query: str, arguments: Mapping[str, Any]) -> list[Row]:
        """Run one of `QUERIES` inside the database. `among` is a list of keys, or the name of a table or a label."""

    @abstractmethod
    def query_text(self, name: str, manifest: Manifest[S], query: str, variant: Variant) -> str: ...

    @abstractmethod
    def types_of(self, name: str, manifest: Manifest[S], key: Any) -> list[str | None]:
        """The types under which a key has an embedding."""

    def keys_near(self, name: str, manifest: Manifest[S], key: Any) -> list[Any]:
        """A few embedded keys, for the message about one that is missing."""
        return []

    # Keys, which travel as int64 or text.

    def key_as_read(self, source: S, key: Any) -> Any:
        """A user's key as a graph that is read from `source` spells it."""
        return key

    def keys_as_stored(self, source: S, keys: "pa.ChunkedArray") -> "pa.ChunkedArray":
        """Keys in the type that the database holds them in."""
        return keys

    def close(self) -> None:  # noqa: B027 (optional)
        """Release what this object opened."""


def slot(back: int) -> str:
    """The name under which connectors store the version so many steps before the current one."""
    return ("current", "previous")[back] if back < 2 else f"previous_{back}"
