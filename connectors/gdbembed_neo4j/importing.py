"""An edge list into Neo4j, as relationships between nodes that a constraint keeps unique."""

from itertools import accumulate

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from gdbembed.graph.io.columns import original_names
from gdbembed.graph.io.ends import check_ends
from gdbembed.graph.nodes import key_array
from gdbembed.graph.numbering import check_relations
from gdbembed.graph.source import GraphOptions
from gdbembed.runtime.errors import ExistsError, InputError
from gdbembed_neo4j.batches import in_batches
from gdbembed_neo4j.lease import Lease
from gdbembed_neo4j.names import IMPORT_KEY, IMPORT_LABEL, OUR_LABELS, SUGGESTED, import_constraint, label, quote
from gdbembed_neo4j.server import Server

BATCH = 20_000  # of deletions
LINKED = 50_000  # edges in a transaction. Twice as many gain no speed, and 20,000 take a quarter longer
IMPORT_TYPE = "EDGE"
VALUES = "time", "weight"  # the properties that an import writes


def load_edges(server: Server, edges: pa.Table, into: str | None, mode: str, types: GraphOptions) -> GraphOptions:
    server.check_version()
    labels = types.get("src_type", IMPORT_LABEL), types.get("dst_type", IMPORT_LABEL)
    values = [name for name in VALUES if name in edges.column_names]
    columns = {end: key_array(edges[end]) for end in ("src", "dst")} | {"rel": _type_of_each(edges, into)}
    whole = pa.table(columns | {name: edges[name] for name in values})
    whole = whole.filter(pc.field("src").is_valid() & pc.field("dst").is_valid())
    whole = whole.sort_by([("rel", "ascending"), ("src", "ascending")])  # so that a batch writes to few pages
    counts = dict(count.values() for count in pc.value_counts(whole["rel"]).to_pylist())
    names = list(counts) or [into or IMPORT_TYPE]
    if not types:
        _check_ends(whole, original_names(edges))
    _check_target(server, names, labels, mode, values)
    if mode == "append":
        _check_values(server, names, values)
    ends = whole["src"], whole["dst"]
    if labels[0] == labels[1] and ends[0].type != ends[1].type:
        ends = ends[0].cast(pa.large_string()), ends[1].cast(pa.large_string())
    src, dst = (
        _as_stored(server, keys, name, names if mode == "replace" else None) for keys, name in zip(ends, labels)
    )
    for name in sorted(set(labels)):
        unique = f"FOR (n{label(name)}) REQUIRE n.{IMPORT_KEY} IS UNIQUE"
        server.run(f"CREATE CONSTRAINT {quote(import_constraint(name))} IF NOT EXISTS {unique}")
    with Lease(server, f"the import into {names[0]}") as lease:
        if mode == "replace":
            _remove(lease, names, labels)
        rows = pa.table({"src": src, "dst": dst} | {name: whole[name] for name in values})
        for (type, count), end in zip(counts.items(), accumulate(counts.values())):
            _link(lease, type, labels, rows[end - count : end])
    return {"rel": names, "label": sorted(set(labels)), "key": [IMPORT_KEY]} | {name: name for name in values}


def _type_of_each(edges: pa.Table, into: str | None) -> pa.Array:
    if "rel" not in edges.column_names:
        return pa.repeat(into or IMPORT_TYPE, len(edges))
    if into:
        raise InputError("With --rel-column, each row names its own relationship type. Leave out --rel.")
    types = edges["rel"].cast(pa.string()).combine_chunks()
    check_relations(len(distinct := pc.unique(types)))
    if "" in distinct.to_pylist():
        raise InputError("Some rows name no relation. Nothing was added.")
    return types


def _link(lease: Lease, type: str, labels: tuple[str, str], rows: pa.Table) -> None:
    """A batch finds each of its nodes once, and its edges name them by their place in a list."""
    ends, values = rows.column_names[:2], rows.column_names[2:]
    merges = (
        f"CALL () {{ UNWIND range(0, size(${end}_keys) - 1) AS i MERGE (n{label(name)} {{{IMPORT_KEY}: ${end}_keys[i]}}) "
        f"WITH n ORDER BY i RETURN collect(n) AS {end}_nodes }}"
        for end, name in zip(ends, labels)
    )
    properties = ", ".join(f"{name}: ${name}[i]" for name in values)
    link = (
        f"{' '.join(merges)} UNWIND range(0, size($src) - 1) AS i WITH i, src_nodes[$src[i]] AS a, dst_nodes[$dst[i]] AS b "
        f"CREATE (a)-[:{quote(type)} {{{properties}}}]->(b)"
    )

    def send(batch: slice) -> None:
        parameters = rows[batch].select(values).to_pydict()
        for end in ends:
            keys = rows[batch][end].combine_chunks().dictionary_encode()
            parameters |= {end: keys.indices.to_pylist(), f"{end}_keys": keys.dictionary.to_pylist()}
        lease.write(link, **parameters)

    in_batches(len(rows), LINKED, send, sessions=1)


def _check_values(server: Server, types: list[str], given: list[str]) -> None:
    """Edges that were appended without a time would count as the oldest."""
    some = f"MATCH ()-[r:{_any_of(types)}]->() WITH r LIMIT 1000 UNWIND keys(r) AS name RETURN collect(DISTINCT name)"
    for name in sorted(set(server.value(some)) & set(VALUES) - set(given)):
        raise InputError(f"The edges there have a {name}. Name the file's column of those, with --{name}.")


def _check_ends(edges: pa.Table, names: tuple[str, str]) -> None:
    src, dst = ("BIGINT" if edges[end].type == pa.int64() else "VARCHAR" for end in ("src", "dst"))
    common = src if src == dst else "VARCHAR"
    with duckdb.connect() as connection:
        connection.register("edges", edges)
        check_ends(connection, f"SELECT src::{common} AS src, dst::{common} AS dst FROM edges", names, (src, dst))


def _check_target(server: Server, types: list[str], labels: tuple[str, str], mode: str, values: list[str]) -> None:
    """Refuse to mix with, or to replace, what the user made."""
    if any(type.startswith(SUGGESTED) for type in types) or set(labels) & set(OUR_LABELS):
        raise InputError("That name is a part of an embedding. Choose another relationship type or label.")
    edge = f"-[r:{_any_of(types)}]->"
    if mode == "create" and (there := server.value(f"MATCH (){edge}() RETURN type(r) LIMIT 1")):
        raise ExistsError(f"The type {there!r} exists already. Give --append or --replace, or another with --rel.")
    constraints = server.read("SHOW CONSTRAINTS YIELD name, labelsOrTypes")
    ours = {row["labelsOrTypes"][0] for row in constraints if row["name"] == import_constraint(row["labelsOrTypes"][0])}
    for name in set(labels) - ours:
        if server.value(f"MATCH (n{label(name)}) RETURN count(n)"):
            raise InputError(
                f"Import writes nodes with the label {name}, and this database has its own. Nothing was added."
            )
    imported = "any(name IN labels({}) WHERE name IN $ours)"
    theirs = f"any(key IN keys(r) WHERE NOT key IN $values) OR NOT {imported.format('a')} OR NOT {imported.format('b')}"
    find = f"MATCH (a){edge}(b) WHERE {theirs} RETURN type(r) LIMIT 1"
    if mode == "replace" and (there := server.value(find, ours=list(ours), values=values)):
        raise InputError(
            f"--replace would lose {there!r} relationships that have properties, or that join nodes of your own. "
            "Choose another type with --rel."
        )


def _any_of(types: list[str]) -> str:
    return " | ".join(map(quote, types))


def _as_stored(server: Server, keys: pa.ChunkedArray, name: str, replaced: list[str] | None) -> pa.ChunkedArray:
    """Keys in the type that the nodes of this label have, of those that will stay."""
    stays = "$replaced IS NULL OR EXISTS { (n)-[r]-() WHERE NOT type(r) IN $replaced }"
    example = server.value(f"MATCH (n{label(name)}) WHERE {stays} RETURN n.{IMPORT_KEY} LIMIT 1", replaced=replaced)
    if isinstance(example, int) and keys.type != pa.int64():
        raise InputError(f"The {name} nodes have integer keys, and this file has text ones. Nothing was added.")
    return keys.cast(pa.large_string()) if isinstance(example, str) else keys


def _remove(lease: Lease, types: list[str], labels: tuple[str, str]) -> None:
    """The relationships, and the nodes to which the user has added nothing."""
    bare = f"NOT (n)--() AND size(labels(n)) = 1 AND keys(n) = ['{IMPORT_KEY}']"
    for doomed in (f"MATCH ()-[n:{_any_of(types)}]->()", *(f"MATCH (n{label(name)}) WHERE {bare}" for name in labels)):
        while lease.write(f"{doomed} WITH n LIMIT {BATCH} DELETE n RETURN count(*) AS n")[0]["n"]:
            pass
