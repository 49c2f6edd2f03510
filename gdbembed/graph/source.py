"""Where a graph was read from. Each connector has a subclass."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

GraphOptions = dict[str, Any]  # as a user gives them to `Database.read`: unchecked, and perhaps incomplete
NODE_OPTIONS = "text", "features", "display"  # which every database takes


@dataclass(frozen=True, kw_only=True)
class Source:
    """Graph options that are checked and complete, with what the connector found out about them. They are stored."""

    OPTIONS: ClassVar[tuple[str, ...]] = ()  # the fields that a user can give

    kind: str  # of database
    undirected: bool = False
    merge_relations: bool = False
    time: str | None = None  # a column or a property
    weight: str | None = None
    text: list[str] = field(default_factory=list)  # columns or properties of the nodes, as the next two are
    features: list[str] = field(default_factory=list)
    display: str | None = None
    # Of the rows, if that is quicker to take than reading them.
    checksum: str | None = field(default=None, compare=False)

    def options(self) -> GraphOptions:
        """Those that read this graph again."""
        return {option: value for option in self.OPTIONS if (value := getattr(self, option)) not in (None, [])}

    @property
    def values(self) -> dict[str, str]:
        """What `time` and `weight` name, where they name anything."""
        return {name: column for name, column in (("time", self.time), ("weight", self.weight)) if column}

    @property
    def of_nodes(self) -> GraphOptions:
        return {option: getattr(self, option) for option in NODE_OPTIONS}

    @property
    def content(self) -> list[str]:
        return [*self.text, *self.features]

    def end_types(self) -> tuple[str | None, str | None]:
        """The type that every source has, and every target, where the options say so."""
        return None, None

    @classmethod
    def from_format_1(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Today's fields, from those in a manifest of format 1."""
        return stored
