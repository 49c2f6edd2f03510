"""One version of an embedding as it is stored: a JSON manifest, and a table with a row for each node."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec

from gdbembed.graph.source import Source
from gdbembed.policy import Policy, Rejection
from gdbembed.record import TrainingRecord
from gdbembed.runtime.errors import InputError
from gdbembed.settings import Settings
from gdbembed.storage.migration import FORMAT, upgrade_manifest, upgrade_nodes
from gdbembed.storage.queries import REVISION

if TYPE_CHECKING:
    import pyarrow as pa

    from gdbembed.models.core.base import Model


@dataclass(frozen=True)
class GraphSummary:
    nodes: int
    edges: int
    fingerprint: str | None  # None after `erase`, so that the next refresh finds the graph changed
    # The rows that reading left out:
    duplicates: int = 0
    loops: int = 0
    null_ends: int = 0
    unknown_ends: int = 0
    has_dates: bool = False  # its times are seconds since 1970
    odd_values: dict[str, int] = field(default_factory=dict)  # how many times and weights were of each odd kind
    content: str | None = None  # the hash of the nodes' text and features
    empty: dict[str, int] = field(default_factory=dict)  # how many nodes had nothing in each column of those
    cold: int = 0  # of the nodes, those that have only text or features

    @property
    def ignored(self) -> dict[str, int]:
        return {cause: getattr(self, cause) for cause in ("duplicates", "loops", "null_ends", "unknown_ends")}


@dataclass(frozen=True)
class Relation:
    """One of several. An only relation has just its name and its edges."""

    name: str
    edges: int
    predicted: bool = True
    loops: bool = False  # it may join a node to itself
    joined: list[tuple[str | None, str | None, float]] = field(default_factory=list)  # types, and their offset
    constants: dict[str, float | list[float]] = field(default_factory=dict)  # its own symbols c_NAME


@dataclass(frozen=True)
class VersionSummary:
    """What `status` shows of each version, even of one that is gone."""

    version: int
    published: str
    measured: str
    model: dict[str, Any]
    graph: GraphSummary
    metrics: dict[str, Any]
    seconds: dict[str, float]
    arrivals: dict[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class Manifest[S: Source](TrainingRecord):
    """The record of training, and all else about a version that is not a node's own."""

    source: S
    settings: Settings
    graph: GraphSummary
    types: list[str]  # of the nodes; empty if they have none
    joined: list[list[str]]  # the pairs of types that an edge may join
    offsets: list[tuple[str, str, float]] = field(default_factory=list)  # what some of those add to an energy
    relations: list[Relation] = field(default_factory=list)  # in the order of their names; empty if they have none
    ambiguous: bool  # some key names nodes of several types
    model: dict[str, Any]  # the arguments of `models.create`
    params_per_node: int
    curvature: float | None
    flipped: bool  # the target of an edge is the container
    directed: bool  # answers tell u → v from v → u
    constants: dict[str, float | list[float]]  # the formulas' symbols c_NAME: the model's own, and the calibration
    columns: list[str]  # those of `node_columns` that the table has

    # Publishing sets these.
    version: int = 0
    previous: int | None = None  # the version that `rollback` restores
    kept: list[int] = field(default_factory=list)  # that one and those before it that are stored, latest first
    policy: Policy = field(default_factory=Policy)
    rejected: list[Rejection] = field(default_factory=list)  # the latest last
    rolled_back: list[str] = field(default_factory=list)  # the hashes of the graphs of versions discarded since
    versions: list[VersionSummary] = field(default_factory=list)
    published: str = ""  # in ISO 8601
    measured: str = ""  # when `metrics` were taken, which a warm refresh may carry forward
    id: str = ""  # of the write, which tells it from any other in any database
    queries: int = REVISION
    format: int = FORMAT
    cut: list[str] = field(default_factory=list)  # the columns whose long lists the database holds in pieces

    @property
    def is_outdated(self) -> bool:
        """Whether an earlier release wrote the version and its queries."""
        return self.queries < REVISION

    @property
    def is_relational(self) -> bool:
        return len(self.relations) > 1

    @property
    def relation_names(self) -> list[str]:
        return [relation.name for relation in self.relations]

    @property
    def densities(self) -> list[float]:
        """Of each relation or of the only one, over all pairs of nodes."""
        sizes = [relation.edges for relation in self.relations] or [self.graph.edges]
        return [max(size, 1) * (1 + self.source.undirected) / self.graph.nodes**2 for size in sizes]

    @property
    def reached_types(self) -> list[str]:
        """A label, a space and a type, for each type that edges of that label lead to. See `graph.steps` for labels."""
        joined: Sequence[Sequence[Any]] = (
            [one.joined for one in self.relations] if self.is_relational else [self.joined]
        )
        return sorted(
            {
                f"{2 * at + side} {pair[1 - side]}"
                for at, pairs in enumerate(joined)
                for pair in pairs
                for side in (0, 1)
            }
        )

    def create_model(self) -> "Model":
        from gdbembed import models

        return models.create(**self.model).with_relations(len(self.relations) if self.is_relational else 0)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_json(self) -> str:
        return json.dumps(self.to_dict())


@dataclass(frozen=True)
class Version[S: Source]:
    manifest: Manifest[S]
    nodes: "pa.Table"  # in the order of their numbers

    @property
    def is_whole(self) -> bool:
        return len(self.nodes) == self.manifest.graph.nodes


def parse_manifest[S: Source](text: str, name: str, source_type: type[S]) -> Manifest[S]:
    """From JSON in today's format or an earlier one."""
    stored = json.loads(text)
    if stored["format"] > FORMAT:
        raise InputError(
            f"The embedding {name!r} is stored in format {stored['format']}, and this gdbembed reads up to format "
            f"{FORMAT}. Upgrade gdbembed."
        )
    typed: Any = Manifest[source_type]  # type: ignore[valid-type]
    manifest: Manifest[S] = msgspec.convert(upgrade_manifest(stored, name, source_type), typed, strict=False)
    return manifest


def parse_version[S: Source](text: str, nodes: "pa.Table", name: str, source_type: type[S]) -> Version[S]:
    return Version(parse_manifest(text, name, source_type), upgrade_nodes(nodes, json.loads(text)["format"]))
