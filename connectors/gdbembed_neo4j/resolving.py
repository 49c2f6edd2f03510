"""Graph options for Neo4j: checking them, and filling in those that have one sensible reading."""

import re
from collections.abc import Sequence

import neo4j

from gdbembed.database import Source, log
from gdbembed.errors import InputError, listing, not_found
from gdbembed_neo4j.names import ANY, META, OUR_LABELS, SUGGESTED, is_theirs, label, quote, relationship, user_edges
from gdbembed_neo4j.server import Server


def resolve(server: Server, options: Source) -> Source:
    """The options, with `rel`, `label` and `key` as lists, and `keys` as the key property of each label."""
    source: Source = {
        option: [value] if isinstance(value, str) and option != "query" else value for option, value in options.items()
    }
    if "query" in source:
        if "rel" in source:
            raise InputError("Give --rel or --query, not both.")
        source["query"] = source["query"].strip().rstrip(";")
        _check_query(server, source)
    else:
        source["rel"] = _types(server, source.get("rel"))
    labels = [
        name for name in server.value("CALL db.labels() YIELD label RETURN collect(label)") if name not in OUR_LABELS
    ]
    for name in source.get("label", []):
        if name not in (*labels, ANY):
            raise not_found("label", name, labels)
    unique = unique_keys(server)
    source["label"] = sorted(set(source.get("label") or _labels(server, source, labels, unique)))
    source["keys"] = {
        name: _key(server, name, source.get("key", []), source["label"], unique) for name in source["label"]
    }
    source["key"] = [f"{name}.{key}" for name, key in source["keys"].items()]
    if not ({"label", "key"} <= options.keys() and options.keys() & {"rel", "query"}):
        log.info(
            f"Reading {', '.join(source.get('rel', ['the query']))} between nodes keyed by {', '.join(source['key'])}"
        )
    return source


def _explain(transaction: neo4j.Transaction, query: str) -> tuple[Sequence[str], str | None]:
    result = transaction.run(f"EXPLAIN {query}")
    return result.keys(), result.consume().query_type


def _check_query(server: Server, source: Source) -> None:
    columns, kind = server.transact(lambda transaction: _explain(transaction, source["query"]))
    written = f"MATCH (m:{META}) WHERE m.suggested RETURN m.name"
    if re.search(r"--|-\s*\[[^]:]*]|:\s*[!%]", source["query"]) and (name := server.value(written)):
        raise InputError(
            f"--query must name its relationship types, or it would read the suggestions of {name!r} as edges."
        )
    if kind != "r":
        raise InputError("--query must only read.")
    if not {"src", "dst"} <= set(columns):
        raise InputError(f"--query must return two nodes as src and dst. It returns {listing(columns)}.")


def _types(server: Server, given: Sequence[str] | None) -> list[str]:
    present = server.value("CALL db.relationshipTypes() YIELD relationshipType AS t RETURN collect(t)")
    present = [name for name in present if not name.startswith(SUGGESTED)]
    for name in given or []:
        if name not in present:
            raise not_found("relationship type", name, present)
    if not given and len(present) != 1:
        raise InputError(f"Say which relationships are the edges, with --rel. Available: {listing(present)}.")
    return sorted(set(given or present))


def unique_keys(server: Server) -> dict[str, list[str]]:
    """The properties that a constraint makes unique, by label."""
    found: dict[str, list[str]] = {}
    for row in server.read("SHOW CONSTRAINTS YIELD type, entityType, labelsOrTypes, properties"):
        if (
            row["entityType"] == "NODE"
            and len(row["properties"] or []) == 1
            and row["type"].endswith(("UNIQUENESS", "KEY"))
        ):
            found.setdefault(row["labelsOrTypes"][0], []).append(row["properties"][0])
    return found


def _labels(server: Server, source: Source, labels: list[str], unique: dict[str, list[str]]) -> list[str]:
    """The labels that the edges' ends carry, where that leaves no doubt about any node's type."""
    keyed = {
        name for name in labels if name in unique or any(key.startswith(f"{name}.") for key in source.get("key", []))
    }
    if "rel" in source:
        edge = f"-[{relationship(source['rel'])}]->"
        touching = [name for name in labels if _has_ends(server, name, source["rel"])]
        if len(touching) == 1 and _covers(server, touching[0], source["rel"]):
            return touching  # known from the count store, without a scan
        edges = f"MATCH (src){edge}(dst)"
    else:
        edges = user_edges(source)
    sets = server.value(
        f"{edges} UNWIND [src, dst] AS n WITH n WHERE {is_theirs('n')} RETURN collect(DISTINCT labels(n))"
    )
    if not sets or not all(sets):
        return [ANY]
    ours = [(keyed & set(found)) or set(found) for found in sets]
    chosen = {next(iter(found)) for found in ours if len(found) == 1} or set.intersection(*ours)
    if any(len(chosen & found) != 1 for found in ours):
        raise InputError(
            f"Say which labels are the nodes, with --label. The edges join {listing(sorted(set.union(*ours)))}."
        )
    return list(chosen)


def _counts(server: Server, name: str, types: Sequence[str]) -> list[int]:
    patterns = [f"({label(name)})-[:{quote(t)}]->()" for t in types] + [
        f"()-[:{quote(t)}]->({label(name)})" for t in types
    ]
    return [row["n"] for row in server.read(" UNION ALL ".join(f"MATCH {p} RETURN count(*) AS n" for p in patterns))]


def _has_ends(server: Server, name: str, types: Sequence[str]) -> bool:
    return "\\u" not in name.lower() and any(_counts(server, name, types))


def _covers(server: Server, name: str, types: Sequence[str]) -> bool:
    return _counts(server, name, types) == _counts(server, ANY, types)


def _key(server: Server, name: str, given: Sequence[str], labels: list[str], unique: dict[str, list[str]]) -> str:
    own = [key.removeprefix(f"{name}.") for key in given if key.startswith(f"{name}.")]
    general = [key for key in given if not any(key.startswith(f"{other}.") for other in labels)]
    candidates = own or general or unique.get(name, [])
    if len(set(candidates)) == 1:
        return candidates[0]
    options = listing(candidates or properties(server, name))
    raise InputError(
        f"Name the key of {name or 'the'} nodes with --key PROPERTY or --key LABEL.PROPERTY. Candidates: {options}."
    )


def properties(server: Server, name: str) -> list[str]:
    sample = f"MATCH (n{label(name)}) WHERE {is_theirs('n')} WITH n LIMIT 1000 UNWIND keys(n) AS key RETURN collect(DISTINCT key)"
    return sorted(server.value(sample))
