"""A graph over Bolt, as a few long lists of integers. The server holds one bounded page at a time.

Internal ids only join pages within one transaction, or find a node again whose key is then checked.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import neo4j
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gdbembed.graph.edge_table import Block
from gdbembed.graph.graph import Graph
from gdbembed.graph.nodes import Nodes
from gdbembed.graph.numbering import check_relations, check_size, crowded, used_relations
from gdbembed.graph.values import Values
from gdbembed.runtime import spill
from gdbembed.runtime.errors import InputError, listing
from gdbembed_neo4j.names import (
    SUGGESTED,
    counted_types,
    has_type,
    key_property,
    label,
    quote,
    relationship,
    user_edges,
)
from gdbembed_neo4j.source import Neo4jSource
from gdbembed_neo4j.values import as_column, as_sent, of_edge

INTEGERS_A_PAGE = 1_000_000
KEYS_A_PAGE = 100_000
ID_BITS = 40  # an edge travels as one integer: its source's place in the page, then its target's id


def collect(
    transaction: neo4j.Transaction, rows: str, values: str, count: int, **parameters: Any
) -> Iterator[list[Any]]:
    """Collect `values` over `rows`, which bind `n` and number about `count`, in as many passes as keep pages bounded."""
    passes = -(-count // INTEGERS_A_PAGE)
    share = " WITH * WHERE coalesce(id(n), 0) % $passes = $turn" if passes > 1 else ""
    for turn in range(passes):
        yield transaction.run(f"{rows}{share} RETURN {values}", parameters, passes=passes, turn=turn).values()[0]


def integers(pages: Iterator[list[Any]]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int64), *(np.fromiter(page, np.int64, len(page)) for (page,) in pages)])


def node_ids(transaction: neo4j.Transaction, name: str, condition: str) -> np.ndarray:
    (count,) = transaction.run(f"MATCH (n{label(name)}) RETURN count(n)").value()
    check_size(count, "nodes")
    return integers(collect(transaction, f"MATCH (n{label(name)}) WHERE {condition}", "collect(id(n))", count))


class Listed(NamedTuple):
    """The nodes of one type."""

    ids: np.ndarray
    keys: list[Any]


def list_nodes(transaction: neo4j.Transaction, source: Neo4jSource, name: str) -> Listed:
    """Keys come as they are, with false in place of one that is missing."""
    key = key_property(source, name)
    ids = []
    keys = []
    values = f"collect(id(n)), collect(coalesce(n.{key}, false))"
    (count,) = transaction.run(f"MATCH (n{label(name)}) RETURN count(n)").value()
    if count <= KEYS_A_PAGE:
        pages = [transaction.run(f"MATCH (n{label(name)}) WHERE {has_type('n', source, name)} RETURN {values}")]
    else:
        every = node_ids(transaction, name, has_type("n", source, name))
        seek = f"UNWIND $ids AS i MATCH (n) WHERE id(n) = i RETURN {values}"
        pages = (
            transaction.run(seek, ids=every[at : at + KEYS_A_PAGE].tolist()) for at in range(0, len(every), KEYS_A_PAGE)
        )  # type: ignore[assignment]
    for page in pages:
        some_ids, some_keys = page.values()[0]
        ids += some_ids
        keys += some_keys
    return Listed(np.array(ids, np.int64), keys)


def list_all(transaction: neo4j.Transaction, source: Neo4jSource) -> dict[str, Listed]:
    return {name: list_nodes(transaction, source, name) for name in source.label}


def _checked_keys(transaction: neo4j.Transaction, source: Neo4jSource, name: str, listed: Listed) -> pa.Array:
    what = f"{name or 'The'} nodes"
    kinds = set(map(type, listed.keys))
    key = repr(source.keys[name])
    if missing := [i for i, value in enumerate(listed.keys) if value is False] if bool in kinds else []:
        example = "MATCH (n) WHERE id(n) = $id RETURN elementId(n), keys(n)"
        element, present = transaction.run(example, id=int(listed.ids[missing[0]])).values()[0]
        raise InputError(
            f"{what}: {len(missing):,} of {len(listed.keys):,} have no key {key}, such as the one with elementId "
            f"{element}, which has {listing(sorted(present))}. Set it, or choose another with --key."
        )
    if len(kinds) > 1 or kinds - {int, str}:
        examples = {type(value): value for value in listed.keys}.values()
        raise InputError(
            f"{what}: the key {key} must be text on all or an integer on all, and there are {listing(examples)}."
        )
    keys = pa.array(listed.keys, pa.large_string() if str in kinds else pa.int64())
    counts = pc.value_counts(keys)
    if len(repeated := counts.filter(pc.greater(counts.field("counts"), 1))):
        value, copies = repeated[0].as_py().values()
        raise InputError(
            f"{what}: {len(repeated):,} values of the key {key} are repeated, such as {value!r} on {copies} nodes."
        )
    return keys


def _count_edges(transaction: neo4j.Transaction, source: Neo4jSource) -> int:
    def count(types: Iterable[str]) -> int:
        return sum(transaction.run(f"MATCH ()-[{type}]->() RETURN count(*)").value()[0] for type in types)

    total = count(counted_types(source))
    if source.has_any_type:
        present = transaction.run("CALL db.relationshipTypes()").value()
        total -= count(f":{quote(type)}" for type in present if type.startswith(SUGGESTED))
    check_size(total, "edges")
    return total


def _relations(source: Neo4jSource) -> list[str]:
    """The types that are told apart."""
    if source.merge_relations:
        return []
    check_relations(len(source.rel))
    return source.rel


def size(transaction: neo4j.Transaction, source: Neo4jSource) -> tuple[int, int] | None:
    """Distinct edges are counted at one node in 64. Nothing for a query, or for a graph that is read in one page."""
    if source.query or (edges := _count_edges(transaction, source)) <= INTEGERS_A_PAGE:
        return None
    linked = f"EXISTS {{ (n)-[{relationship(source)}]-() }}"
    counts = (
        f"MATCH (n{label(name)}) WHERE {has_type('n', source, name)} AND {linked} RETURN count(n)"
        for name in source.label
    )
    arrow = "-" if source.undirected else "->"
    identity = "far" if source.merge_relations else "far, type(link)"
    targets = f"COUNT {{ MATCH (n)-[{relationship(source, 'link')}]{arrow}(far) RETURN DISTINCT {identity} }}"
    (some,) = transaction.run(f"MATCH (n) WHERE id(n) % 64 = 0 RETURN sum({targets})").value()
    distinct = min(64 * some // (1 + source.undirected), edges)
    return sum(transaction.run(count).value()[0] for count in counts), distinct


class Page(NamedTuple):
    numbers: np.ndarray  # the ids of the edges' ends and, with several relations, a third row with each one's number
    values: list[pa.Array]  # in the order of `Source.values`


def _edges(transaction: neo4j.Transaction, source: Neo4jSource, ids: np.ndarray) -> Iterator[Page]:
    relations = _relations(source)
    numbers = {type: number for number, type in enumerate(relations)}
    of_type = ", collect(coalesce($numbers[type(link)], -1))" if len(relations) > 1 else ""
    held = {name: name if source.query else of_edge(source, column) for name, column in source.values.items()}
    of_values = "".join(f", collect({as_sent(value)})" for value in held.values())

    def pages(rows: str, ends: str, count: int, **parameters: Any) -> Iterator[Page]:
        for page in collect(transaction, rows, ends + of_type + of_values, count, numbers=numbers, **parameters):
            first_value = len(page) - len(held)
            integers = [np.fromiter(column, np.int64, len(column)) for column in page[:first_value]]
            yield Page(np.stack(integers), list(map(as_column, page[first_value:])))

    both_ends = "collect(coalesce(id(src), -1)), collect(coalesce(id(n), -1))"
    if source.query:
        renamed = "".join(f", {quote(column)} AS {name}" for name, column in source.values.items())
        rows = f"{user_edges(source)} WITH src, dst AS n{renamed}"
        yield from pages(rows, both_ends, transaction.run(f"{rows} RETURN count(*)").value()[0])
        return
    edge = f"-[{relationship(source, 'link')}]->"
    total = _count_edges(transaction, source)
    if total <= INTEGERS_A_PAGE:
        yield from pages(f"MATCH (src){edge}(n)", both_ends, total)
        return
    seek = "UNWIND range(0, size($ids) - 1) AS i WITH i, $ids[i] AS wanted MATCH (src) WHERE id(src) = wanted"
    degree = f"collect(COUNT {{ (src)-[{relationship(source)}]->() }})"
    for some in np.split(ids, range(KEYS_A_PAGE, len(ids), KEYS_A_PAGE)):
        degrees = integers(collect(transaction, seek, degree, 1, ids=some.tolist()))
        cuts = np.flatnonzero(np.diff(np.cumsum(degrees) // (INTEGERS_A_PAGE // 2))) + 1
        for page, counts in zip(np.split(some, cuts), np.split(degrees, cuts)):
            page = page[counts > 0]
            value = f"collect(i * {2**ID_BITS} + id(n))"
            for found in pages(f"{seek} MATCH (src){edge}(n)", value, int(counts.sum()), ids=page.tolist()):
                packed, *rest = found.numbers
                yield found._replace(numbers=np.stack([page[packed >> ID_BITS], packed & (2**ID_BITS - 1), *rest]))


def read(transaction: neo4j.Transaction, source: Neo4jSource) -> Graph:
    relations = tuple(_relations(source))
    listed = list_all(transaction, source)
    keys = {name: _checked_keys(transaction, source, name, found) for name, found in listed.items()}
    integer_keys = [name for name, found in keys.items() if found.type == pa.int64()]
    if len(integer_keys) < len(keys):
        keys = {name: found.cast(pa.large_string()) for name, found in keys.items()}
    orders = {name: pc.sort_indices(found).to_numpy() for name, found in keys.items()}
    ids = np.concatenate([listed[name].ids[order] for name, order in orders.items()])
    by_id = np.argsort(ids).astype(np.int32)
    blocks: list[Block] = []
    count = 0
    ignored = {"null_ends": 0, "unknown_ends": 0}
    known = np.append(ids[by_id], 2**ID_BITS)
    values = Values(source.values)
    for page in _edges(transaction, source, known[:-1]):
        pairs, relation = page.numbers[:2], page.numbers[2:].astype(np.int32)
        at = np.searchsorted(known[:-1], pairs)
        is_known = (known[at] == pairs).all(axis=0) & (relation >= 0).all(axis=0)  # a type may have come just now
        block = dict(zip(("src", "dst", "rel"), [*by_id[at[:, is_known]], *relation[:, is_known]]))
        block |= {name: values.read(name, column)[is_known] for name, column in zip(source.values, page.values)}
        count += len(block["src"])
        blocks.append({name: spill.copy(column, crowded(2 * count)) for name, column in block.items()})
        ignored["null_ends"] += (nulls := int((pairs < 0).any(axis=0).sum()))
        ignored["unknown_ends"] += pairs.shape[1] - len(block["src"]) - nulls
    if source.rel:  # pages of known sources never meet an edge from another
        ignored["unknown_ends"] = max(_count_edges(transaction, source) - count, 0)
    sorted_keys = pa.concat_arrays([keys[name].take(order) for name, order in orders.items()])
    nodes = Nodes(sorted_keys, np.cumsum([0, *map(len, orders.values())]), tuple(keys) if len(keys) > 1 else ())
    graph = _graph_of(nodes, blocks, relations, source)
    return replace(
        graph,
        ignored=graph.ignored | ignored,
        table=graph.table and values.describe(graph.table),
        source=replace(source, integer_keys=integer_keys),
    )


def _graph_of(nodes: Nodes, blocks: list[Block], relations: tuple[str, ...], source: Neo4jSource) -> Graph:
    count, directed, values = sum(len(block["src"]) for block in blocks), not source.undirected, list(source.values)
    if len(relations) > 1:
        relations, numbers = used_relations(relations, (block["rel"] for block in blocks))
    if len(relations) > 1:
        triples = (block | {"rel": numbers[block["rel"]]} for block in blocks)
        return Graph.from_blocks(nodes, triples, count, directed, ["rel", *values], relations)
    pairs = ({name: block[name] for name in ("src", "dst", *values)} for block in blocks)
    graph = Graph.from_blocks(nodes, pairs, count, directed, values)
    return replace(graph, only_relation=relations[0] if relations else None)
