"""What queries read on the metadata node: one list of floats and, where there are several relations, some more."""

import json
import zlib
from typing import Any

from gdbembed.storage.manifest import Manifest
from gdbembed_neo4j.names import PREDICTED, RELATION_VALUES, RELATIONS
from gdbembed_neo4j.source import Neo4jSource

LAYOUT = 1  # of the list. Changing it makes every query that users have saved stale
SIGNATURE, STAMP, INTACT_FROM, STAGED, FLIPPED, WIDTH, HAS_BACK_EDGES, CONSTANTS = range(8)
HAS_HUBS, HAS_SUGGESTIONS, DIRECTED, LABELS, KEYS, EDGES = range(-6, 0)  # from the end
WITH_LOOKUPS = 2  # at HAS_SUGGESTIONS, where the version has vectors, companions and the like too
LOOPS, OWN_CONSTANTS = range(2)  # in a relation's values
# STAMP grows whenever readers are pointed at other names. What a reader began on under an earlier stamp than
# INTACT_FROM may have been overwritten since.


def signature(manifest: Manifest[Neo4jSource]) -> int:
    """A hash of all that is written into the text of a query of the model. The dimension is not, nor the orientation
    of a model without relations.
    """
    source = manifest.source
    graph = {
        "rel": _types(manifest),
        "query": source.query,
        "label": source.label,
        "keys": source.keys,
        "undirected": source.undirected,
    }
    names = sorted(manifest.constants)
    if manifest.is_relational:
        names += [*sorted(manifest.relations[0].constants), str(manifest.flipped)]
    return _hash([LAYOUT, manifest.model["name"], names, manifest.settings.target, graph])


def edge_signature(manifest: Manifest[Neo4jSource]) -> int:
    """A hash of which relationships are the graph. Labels that were inferred have no say in that."""
    source = manifest.source
    limits = None if source.labels_inferred else source.label
    return _hash([_types(manifest), source.query, source.undirected, limits])


def _types(manifest: Manifest[Neo4jSource]) -> Any:
    types = "any" if manifest.source.has_any_type else manifest.source.rel or None
    return {"relations": types} if manifest.is_relational else types


def key_signature(manifest: Manifest[Neo4jSource]) -> int:
    keys = manifest.source.keys
    return _hash(keys if len(distinct := list(set(keys.values()))) > 1 else distinct)


def label_signature(manifest: Manifest[Neo4jSource]) -> int:
    return _hash(manifest.source.label)


def _hash(value: Any) -> int:
    return zlib.crc32(json.dumps(value, sort_keys=True).encode())


def scalar_names(manifest: Manifest[Neo4jSource]) -> list[str]:
    return sorted(name for name, value in manifest.constants.items() if not isinstance(value, list))


def vector_names(manifest: Manifest[Neo4jSource]) -> list[str]:
    return sorted(name for name, value in manifest.constants.items() if isinstance(value, list))


def build(manifest: Manifest[Neo4jSource], width: int, stamp: float, intact_from: float, staged: bool) -> list[float]:
    """After the fixed places come the scalars, the matrix of joined types, the shared vectors, the relations' densities
    from the last to the first, the matrix of the types' offsets, and those from the end.
    """
    constants: dict[str, Any] = manifest.constants
    labels = manifest.source.label
    values: list[Any] = [
        signature(manifest),
        stamp,
        intact_from,
        staged,
        manifest.flipped,
        width,
        "back" in manifest.columns,
    ]
    values += [constants[name] for name in scalar_names(manifest)]
    values += [[a, b] in manifest.joined or not manifest.types for a in labels for b in labels]
    values += [value for name in vector_names(manifest) for value in constants[name]]
    values += reversed(manifest.densities)
    offsets = {(a, b): offset for a, b, offset in manifest.offsets}
    values += [offsets.get((a, b), 0) for a in labels for b in labels]
    values += [
        "hubs_out" in manifest.columns,
        sum(name in manifest.columns for name in ("suggested", "vector")),
        manifest.directed,
    ]
    values += [label_signature(manifest), key_signature(manifest), edge_signature(manifest)]
    return [float(value) for value in values]


def own_names(manifest: Manifest[Neo4jSource]) -> tuple[list[str], list[str]]:
    """Of each relation's scalars, and of its vectors."""
    constants = manifest.relations[0].constants
    vectors = sorted(name for name, value in constants.items() if isinstance(value, list))
    return sorted(constants.keys() - vectors), vectors


def of_relations(manifest: Manifest[Neo4jSource]) -> dict[str, list[Any]]:
    """By suffix: their names, which are predicted, and each one's values.

    After the fixed places, a relation has its scalars, its vectors, and each (source type, target type, offset).
    One list for all would be slow: once a query has read a long list, each other list takes the server as long to read.
    """
    if not manifest.is_relational:
        return {}
    scalars, vectors = own_names(manifest)
    places = {type: place for place, type in enumerate(manifest.source.label)}
    found: dict[str, list[Any]] = {
        RELATIONS: manifest.relation_names,
        PREDICTED: [relation.predicted for relation in manifest.relations],
    }
    for number, relation in enumerate(manifest.relations):
        constants: dict[str, Any] = relation.constants
        row = [relation.loops, *(constants[name] for name in scalars)]
        row += [value for name in vectors for value in constants[name]]
        row += [
            value
            for src, dst, offset in relation.joined
            for value in (places.get(src or "", 0), places.get(dst or "", 0), offset)
        ]
        found[f"{RELATION_VALUES}{number}"] = [float(value) for value in row]
    return found
