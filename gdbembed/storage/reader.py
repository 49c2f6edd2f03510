"""Reading a database's graph and its manifests, which all else that `Database` does builds on."""

import json
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from gdbembed.graph.source import NODE_OPTIONS, GraphOptions, Source
from gdbembed.runtime.errors import InputError, listing, not_found
from gdbembed.storage.connector import Connector
from gdbembed.storage.manifest import Manifest, parse_manifest
from gdbembed.storage.migration import id_of
from gdbembed.storage.queries import NAME

if TYPE_CHECKING:
    from gdbembed.graph.graph import Graph


class Reader:
    def __init__(self, connector: Connector[Any]) -> None:
        self.connector = connector
        # A command asks several times, and with many relations a manifest has megabytes.
        self._parse = lru_cache(maxsize=1)(partial(parse_manifest, source_type=connector.source_type))

    def read(self, *, name: str = NAME, **options: Any) -> "Graph":
        """Read a graph. With no options it is the one that the embedding was trained on, or else the obvious one."""
        return self.read_source(self.source(name=name, **options))

    def read_source(self, source: Source) -> "Graph":
        published = self.connector.manifests()
        seen = {*published, *(id_of(json.loads(text), name) for name, text in published.items())}
        return replace(self._read(source), seen=seen)

    def _read(self, source: Source) -> "Graph":
        graph = self.connector.read(source)
        if not source.content:
            return graph
        rows = self.connector.read_content(source)
        columns = {name: rows[str(place)] for place, name in enumerate(source.content)}
        text, features = ({name: columns[name] for name in names} for names in (source.text, source.features))
        return graph.with_content(rows, text, features)

    def source(self, *, name: str = NAME, **options: Any) -> Source:
        """What `read` would read."""
        options = {option: value for option, value in options.items() if value not in (None, (), [])}
        switches = {switch: options.pop(switch, None) for switch in ("undirected", "merge_relations")}
        values, of_nodes = _value_options(options), _node_options(options)
        accepted = self.connector.source_type.OPTIONS
        if unknown := sorted(options.keys() - set(accepted)):
            raise InputError(f"{listing(unknown)} does not apply to this database, which takes {listing(accepted)}.")
        with self.connector.session():
            manifest = None if options else self.manifest(name)
            stored = manifest.source if manifest else None
            if stored:
                options = stored.options() | {"time": False, "weight": False} | stored.values
            source: Source = self.connector.resolve(options | values, stored)
            source = self.with_node_columns(source, (stored.of_nodes if stored else {}) | of_nodes)
        for switch, given in switches.items():  # these alone leave the other stored options as they are
            switches[switch] = bool(stored and getattr(stored, switch) if given is None else given)
        return replace(source, **switches)

    def with_node_columns(self, source: Source, options: GraphOptions) -> Source:
        found: GraphOptions = {}
        for option, given in options.items():
            names = [given] if isinstance(given, str) else given or []
            names = list(dict.fromkeys(self.connector.node_column(source, name) for name in names))
            found[option] = next(iter(names), None) if option == "display" else names
        source = replace(source, **found)
        if both := sorted(set(source.text) & set(source.features)):
            raise InputError(f"Give {listing(both)} as --text or as --features, not both.")
        return source

    def changed(self, name: str = NAME) -> bool:
        """Whether the graph differs from the one that was embedded."""
        manifest = self.current(name)
        if not manifest.source.content and self.connector.is_surely_unchanged(manifest.source):
            return False
        return self._read(self.source(name=name)).fingerprint != manifest.graph.fingerprint

    def embeddings(self) -> list[str]:
        return sorted(self.connector.manifests())

    def manifest(self, name: str = NAME) -> Manifest[Any] | None:
        """That of the published version, if there is one."""
        text = self.connector.manifests().get(name)
        return None if text is None else self._parse(text, name)

    def current(self, name: str = NAME) -> Manifest[Any]:
        """The same, or an error that says which embeddings there are."""
        if manifest := self.manifest(name):
            return manifest
        raise self._missing(name)

    def published(self, name: str = NAME) -> dict[str, Any]:
        """The same, as a plain document."""
        return self.current(name).to_dict()

    def _missing(self, name: str) -> InputError:
        if others := self.embeddings():
            return not_found("embedding", name, others)
        return InputError("This database has no embedding yet. Run `gdbembed train` on it first.")


def _value_options(options: GraphOptions) -> GraphOptions:
    """Take `time` and `weight` out of the options, which on their own leave the stored ones. False stands for none."""
    found: GraphOptions = {name: options.pop(name) for name in ("time", "weight") if name in options}
    for name in ("time", "weight"):
        if options.pop(f"no_{name}", False):
            if found.get(name):
                raise InputError(f"Give --{name} or --no-{name}, not both.")
            found[name] = False
        if name in found and found[name] is not False and not (isinstance(found[name], str) and found[name]):
            raise InputError(f"--{name} must name a column or a property, not {found[name]!r}.")
    return found


def _node_options(options: GraphOptions) -> GraphOptions:
    """Take out those that name columns of the nodes, which on their own leave the stored ones too."""
    found = {name: options.pop(name) for name in NODE_OPTIONS if name in options}
    if options.pop("no_content", False):
        if found.get("text") or found.get("features"):
            raise InputError("Give --text and --features, or --no-content, not both.")
        found |= {"text": False, "features": False}
    return found
