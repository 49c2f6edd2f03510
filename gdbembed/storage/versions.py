"""An embedding's versions: publishing, loading, rolling back and removing them."""

import json
import re
import uuid
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, fields, replace
from datetime import UTC, datetime
from itertools import islice
from typing import TYPE_CHECKING, Any

from gdbembed.graph.source import Source
from gdbembed.policy import MOST_VERSIONS, Policy, Rejection
from gdbembed.runtime.errors import DamagedError, InputError, LockedError
from gdbembed.storage.connector import Connector, Earlier
from gdbembed.storage.manifest import Manifest, Version, VersionSummary
from gdbembed.storage.queries import NAME, REVISION
from gdbembed.storage.reader import Reader

if TYPE_CHECKING:
    from gdbembed.embedding import Embedding

KEPT_SUMMARIES = 20  # of versions, and of rejections


class Versions(Reader):
    """The codec is imported where it is used, since it needs NumPy and SymPy, and a query does not."""

    def __init__(self, connector: Connector[Any]) -> None:
        super().__init__(connector)
        self._written: set[str] = set()  # the ids of the versions that this object wrote, and the names that it dropped

    def lock(self, name: str = NAME) -> AbstractContextManager[None]:
        """Keep other writers of this embedding out, where the database needs that. It may be entered again."""
        return self.connector.lock(name)

    def check_writable(self, source: Source, name: str = NAME) -> None:
        """Raise now what `publish` would raise after training."""
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,62}", name):
            raise InputError(f"The name {name!r} will not do: use up to 63 of a-z, 0-9 and _, beginning with a letter.")
        with self.connector.session():
            self.connector.check_writable(name, source)

    def publish(self, embedding: "Embedding", name: str = NAME, **policy: Any) -> int:
        """Write an embedding back, and return its version number. Readers see the old version or the new one.

        Keywords change the stored `Policy`.
        """
        from gdbembed.storage.codec import to_version

        if not isinstance(embedding.graph.source, self.connector.source_type):
            raise InputError(
                "This embedding's graph was not read from a database of this kind, or has been altered since. "
                "Train on `db.read()`."
            )
        version = to_version(embedding)
        seen = embedding.graph.seen
        with self.lock(name):
            self.check_writable(version.manifest.source, name)
            current = self.manifest(name)
            if seen is not None and self._is_overtaken(name, current, seen):
                raise LockedError(f"Another run changed {name!r} after this one read the graph. Nothing was written.")
            manifest = _following(current, version.manifest, policy)
            self._store(name, Version(manifest, version.nodes), current, range(len(manifest.kept)), seen)
        return manifest.version

    def _is_overtaken(self, name: str, current: Manifest[Any] | None, seen: set[str]) -> bool:
        if current is None:
            return name in seen and name not in self._written
        return current.id not in seen | self._written

    def _store(
        self,
        name: str,
        version: Version[Any],
        replaces: Manifest[Any] | None,
        earlier: Earlier,
        seen: set[str] | None = None,
    ) -> None:
        """Write with today's queries, and a new id."""
        manifest = replace(version.manifest, id=uuid.uuid4().hex, queries=REVISION)
        self._written.add(manifest.id)
        if seen is not None:
            seen.add(manifest.id)
        self.connector.write(name, Version(manifest, version.nodes), replaces, earlier)

    def _current_version(self, name: str) -> Version[Any]:
        version = self.connector.load(name, back=0)
        if version and version.is_whole:
            return version
        self.current(name)
        raise DamagedError(f"A part of the stored copy of {name!r} was removed. `gdbembed refresh` trains it again.")

    def _earlier_versions(self, name: str, manifest: Manifest[Any], most: int = MOST_VERSIONS) -> list[Version[Any]]:
        """Those that are whole, latest first."""
        stored = (self.connector.load(name, back) for back in range(1, 1 + len(manifest.kept)))
        return list(islice((version for version in stored if version and version.is_whole), most))

    def load(self, name: str = NAME) -> "Embedding":
        """The published embedding, with the graph as it was then."""
        from gdbembed.storage.codec import from_version

        return from_version(self._current_version(name))

    def load_previous(self, name: str = NAME) -> "Embedding | None":
        """The version that `rollback` would restore."""
        from gdbembed.storage.codec import from_version

        earlier = self._earlier_versions(name, self.current(name), most=1)
        return from_version(earlier[0]) if earlier else None

    def rollback(self, name: str = NAME) -> int:
        """Restore the previous version, queries included, and return its number. The current one is discarded."""
        self.current(name)
        with self.lock(name):
            current = self.current(name)
            if not (earlier := self._earlier_versions(name, current)):
                raise InputError(f"{name!r} has no previous version. {current.policy.keep_versions} are kept at most.")
            restored, *earlier = earlier
            self.check_writable(restored.manifest.source, name)
            manifest = replace(
                _keeping(restored.manifest, earlier),
                versions=current.versions,
                policy=current.policy,
                rejected=current.rejected,
                rolled_back=[*current.rolled_back, *filter(None, [current.graph.fingerprint])],
            )
            self._store(name, Version(manifest, restored.nodes), current, earlier)
        return manifest.version

    def damage(self, name: str = NAME) -> str | None:
        """In words, what others have removed or altered of the published version. Ask only if the graph is unchanged."""
        manifest = self.current(name)
        return None if manifest.is_outdated else self.connector.damage(name, manifest)

    def rewrite(self, name: str = NAME, source: Source | None = None) -> None:
        """Write the published version again from its stored copy, with today's queries, which read `source` if given."""
        with self.lock(name):
            current = self._current_version(name)
            earlier = self._earlier_versions(name, current.manifest)
            manifest = replace(_keeping(current.manifest, earlier), source=source or current.manifest.source)
            self.check_writable(manifest.source, name)
            self._store(name, Version(manifest, current.nodes), current.manifest, earlier)

    def erase(self, name: str = NAME) -> int:
        """Remove the nodes that have left the graph from every stored version. Return how many rows went."""
        from gdbembed.storage.erasing import without_departed

        with self.lock(name):
            stored = self._current_version(name)
            earlier = self._earlier_versions(name, stored.manifest)
            graph = self.read(name=name)
            current = without_departed(stored, graph)
            if current is None:
                raise InputError(f"Every node of {name!r} has left the graph. `gdbembed drop` removes it whole.")
            left = [rest for version in earlier if (rest := without_departed(version, graph))]
            erased = _rows(stored, *earlier) - _rows(current, *left)
            if erased:
                self.check_writable(current.manifest.source, name)
                self._store(name, Version(_keeping(current.manifest, left), current.nodes), stored.manifest, left)
        return erased

    def set_policy(self, name: str = NAME, **changes: Any) -> None:
        """Change the stored `Policy`. Fewer versions are kept from the next one on."""
        with self.lock(name):
            stored = self.current(name).policy
            if (policy := stored.with_changes(**changes)) != stored:
                self._amend(name, policy=asdict(policy))

    def note_rejection(self, reason: str, name: str = NAME) -> None:
        """Record, for `status`, that a refresh kept the current version."""
        with self.lock(name):
            current = self.current(name)
            rejected, new = list(current.rejected), Rejection(_now(), reason, current.version)
            if rejected and (rejected[-1].reason, rejected[-1].version) == (reason, current.version):
                new = replace(new, runs=rejected.pop().runs + 1)
            self._amend(name, rejected=list(map(asdict, [*rejected, new][-KEPT_SUMMARIES:])))

    def _amend(self, name: str, **changes: Any) -> None:
        """In the manifest's own format, which is that of its rows."""
        text = self.connector.manifests()[name]
        self.connector.amend(name, text, json.dumps(json.loads(text) | changes))

    def drop(self, name: str = NAME) -> None:
        """Remove an embedding and its versions, and nothing else."""
        self.manifest(name)  # refuses a newer format
        with self.lock(name):
            if not self.connector.drop(name):
                raise self._missing(name)
        self._written.add(name)


def _following(current: Manifest[Any] | None, new: Manifest[Any], changes: dict[str, Any]) -> Manifest[Any]:
    """A new version's manifest, with its place in the history."""
    now = _now()
    earlier = current.versions if current else []
    policy = (current.policy if current else Policy()).with_changes(**changes)
    kept = [current.version, *current.kept][: policy.keep_versions - 1] if current else []
    new = replace(
        new,
        version=1 + max((summary.version for summary in earlier), default=0),
        previous=kept[0] if kept else None,
        kept=kept,
        policy=policy,
        rejected=current.rejected if current else [],
        published=now,
        measured=current.measured if current and new.metrics.get("carried_forward") else now,
    )
    summary = VersionSummary(**{part.name: getattr(new, part.name) for part in fields(VersionSummary)})
    summary = replace(summary, metrics=_overall(summary.metrics))
    return replace(new, versions=[*earlier, summary][-KEPT_SUMMARIES:])


def _overall(metrics: dict[str, Any]) -> dict[str, Any]:
    """Without the figures of each relation."""
    parts = {name: _overall(part) if isinstance(part, dict) else part for name, part in metrics.items()}
    return {name: part for name, part in parts.items() if name != "relations"}


def _keeping(manifest: Manifest[Any], earlier: Sequence[Version[Any]]) -> Manifest[Any]:
    kept = [version.manifest.version for version in earlier]
    return replace(manifest, previous=kept[0] if kept else None, kept=kept)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _rows(*versions: Version[Any]) -> int:
    return sum(len(version.nodes) for version in versions)
