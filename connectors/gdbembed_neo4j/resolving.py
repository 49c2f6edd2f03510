"""Graph options for Neo4j: checking them, and filling in those that have one sensible reading."""

import re
from collections.abc import Sequence
from dataclasses import replace

import neo4j

from gdbembed.graph.source import GraphOptions
from gdbembed.runtime.errors import InputError, MissingError, listing, not_found
from gdbembed.runtime.progress import log
from gdbembed.storage.wrapping import TOKEN
from gdbembed_neo4j.names import (
    ANY,
    META,
    OUR_LABELS,
    SUGGESTED,
    counted_types,
    is_theirs,
    label,
    quote,
    relationship,
    user_edges,
)
from gdbembed_neo4j.server import Server
from gdbembed_neo4j.source import Neo4jSource
from gdbembed_neo4j.values import with_values

QUERY_OPTIONS = r"(?i)^\s*CYPHER(\s+\d+)?(\s+\w+\s*=\s*\w+)*\s"  # which a subquery cannot have
USUAL_KEYS = "id", "{}id", "{}_id", "uuid", "key", "name", "title"  # with the label in place of the braces


def resolve(server: Server, options: GraphOptions, stored: Neo4jSource | None) -> Neo4jSource:
    rel, given_labels, given_keys = (_as_list(options.get(option, [])) for option in ("rel", "label", "key"))
    columns: Sequence[str] = ()
    if "query" in options:
        if rel:
            raise InputError("Give --rel or --query, not both.")
        edges = Neo4jSource(query=re.sub(QUERY_OPTIONS, "", options["query"]).strip().rstrip(";"), keys={})
        columns = _checked_columns(server, edges)
    else:
        every_type = stored.rel_inferred if stored else not rel
        types = _types(server, [] if every_type else rel, may_lack_some=bool(stored and not stored.merge_relations))
        edges = Neo4jSource(rel=types, rel_inferred=every_type, keys={})

    labels = server.value("CALL db.labels() YIELD label RETURN collect(label)")
    labels = [name for name in labels if name not in OUR_LABELS]
    unique = unique_keys(server)
    inferred = stored.labels_inferred if stored else not given_labels
    if stored and inferred:
        keys = _grown(server, edges, stored.keys, labels, unique)
    else:
        for name in given_labels:
            if name not in (*labels, ANY):
                raise not_found("label", name, labels)
        chosen = sorted(set(given_labels or _labels(server, edges, labels, _keyed(labels, given_keys, unique))))
        keys = {name: _key(server, name, given_keys, chosen, unique) for name in chosen}
    source = replace(edges, keys=keys, labels_inferred=inferred)
    if not (given_labels and given_keys and (rel or source.query)):
        what = ", ".join(source.rel) if len(source.rel) <= 12 else f"{len(source.rel):,} relationship types"
        log.info(f"Reading {what or 'the query'} between nodes keyed by {', '.join(source.key)}")
    return with_values(server, source, options, columns, is_stored=stored is not None)


def _as_list(value: str | Sequence[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def _keyed(labels: Sequence[str], keys: Sequence[str], unique: dict[str, list[str]]) -> set[str]:
    """The labels whose key the user or a constraint names."""
    return {name for name in labels if any(key.startswith(f"{name}.") for key in keys)} | unique.keys()


def _explain(transaction: neo4j.Transaction, query: str) -> tuple[Sequence[str], str | None]:
    result = transaction.run(f"EXPLAIN {query}")
    return result.keys(), result.consume().query_type


def may_read_any_type(query: str) -> bool:
    """Whether a query may meet the relationships that we write, unless each of its patterns names other types."""
    if SUGGESTED in query:
        return True
    without_text = re.sub(
        TOKEN, lambda token: token[0] if len(token[0]) == 1 else " " if token[0][0] == "/" else "x", query
    )
    bare = re.sub(r"\s", "", re.sub(r"(?i)\sWHERE\b", "{", without_text))
    named = r"\[\w*:\w+(\|:?\w+)*[]*{]"
    patterns = (found[1] for found in re.finditer(r"\)<?-(?=(\[.*|-.*))", bare))
    return any(not re.match(named, pattern) for pattern in patterns) or bool(re.search(r"(?i)CALL\w+\.", bare))


def _checked_columns(server: Server, source: Neo4jSource) -> Sequence[str]:
    """Those of a query that can define a graph."""
    query = str(source.query)
    columns, kind = server.transact(lambda transaction: _explain(transaction, query))
    written = f"MATCH (m:{META}) WHERE m.suggested RETURN m.name"
    if may_read_any_type(query) and (name := server.value(written)):
        raise InputError(
            f"--query must name its relationship types, or it would read the suggestions of {name!r} as edges. Those "
            f"go with the next version of {name!r}."
        )
    if kind != "r":
        raise InputError("--query must only read.")
    if not {"src", "dst"} <= set(columns):
        raise InputError(f"--query must return two nodes as src and dst. It returns {listing(columns)}.")
    ends = f"{user_edges(source)} WITH src, dst WHERE src IS NOT NULL AND dst IS NOT NULL"
    try:
        example = server.value(f"{ends} RETURN [valueType(src), valueType(dst)] LIMIT 1")
    except InputError as error:
        if unnamed := [column for column in columns if not column.isidentifier()]:
            raise InputError(f"In --query, leave out {listing(unnamed)}, or give each a name with AS.") from error
        raise
    if wrong := [kind.removesuffix(" NOT NULL") for kind in example or [] if not kind.startswith("NODE")]:
        raise InputError(
            f"--query must return the nodes themselves as src and dst, and gives a {wrong[0]}. Name their key with --key."
        )
    return columns


def _types(server: Server, given: Sequence[str], may_lack_some: bool) -> list[str]:
    """All if none is given. A stored relation may have no edge for a while."""
    present = server.value("CALL db.relationshipTypes() YIELD relationshipType AS t RETURN collect(t)")
    present = [name for name in present if not name.startswith(SUGGESTED)]
    missing = [name for name in given if name not in present]
    if missing and not (may_lack_some and len(missing) < len(given)):
        raise not_found("relationship type", missing[0], present)
    if not present:
        raise MissingError("This database has no relationships. Load some, with `gdbembed import` if you like.")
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


def _labels(server: Server, source: Neo4jSource, labels: list[str], keyed: set[str]) -> list[str]:
    """The labels that the edges' ends carry, where that leaves no doubt about any node's type."""
    if source.rel:
        edge = f"-[{relationship(source)}]->"
        touching = [name for name in labels if _has_ends(server, name, source)]
        if len(touching) == 1 and _covers(server, touching[0], source):
            return touching  # known from the count store, without a scan
        edges = f"MATCH (src){edge}(dst)"
    else:
        edges = f"{user_edges(source)} WITH src, dst"
    ends = f"{edges} UNWIND [src, dst] AS n WITH n WHERE {is_theirs('n')}"
    return _one_label_each(server, ends, keyed) or [ANY]


def _grown(
    server: Server, source: Neo4jSource, earlier: dict[str, str], labels: list[str], unique: dict[str, list[str]]
) -> dict[str, str]:
    """The key of each label of a graph whose labels were inferred: those from before, and any that have joined it."""
    kept = {name: key for name, key in earlier.items() if name in (*labels, ANY)}
    if ANY in kept or (len(kept) == 1 and source.rel and _covers(server, next(iter(kept)), source)):
        return kept
    unlisted = " AND ".join([is_theirs("n"), *(f"NOT n{label(name)}" for name in kept)])
    if source.rel:
        ends = f"MATCH (n) WHERE {unlisted} AND EXISTS {{ (n)-[{relationship(source)}]-() }}"
    else:
        ends = f"{user_edges(source)} WITH src, dst UNWIND [src, dst] AS n WITH n WHERE {unlisted}"
    for name in _one_label_each(server, ends, {*earlier, *unique}):
        usual = sorted(set(earlier.values()) & set(properties(server, name)))
        kept[name] = _key(server, name, usual if len(usual) == 1 else [], [name], unique)
    return {ANY: kept[ANY]} if ANY in kept else dict(sorted((kept or earlier).items()))


def _one_label_each(server: Server, ends: str, keyed: set[str]) -> list[str]:
    """Labels of which each node `n` of these clauses has exactly one; ANY if some have none."""
    sets = server.value(f"{ends} RETURN collect(DISTINCT labels(n))")
    if not sets or not all(sets):
        return [ANY] if sets else []
    ours = [(keyed & set(found)) or set(found) for found in sets]
    chosen = {next(iter(found)) for found in ours if len(found) == 1} or set.intersection(*ours)
    if any(len(chosen & found) != 1 for found in ours):
        raise InputError(
            f"Say which labels are the nodes, with --label. The edges join {listing(sorted(set.union(*ours)))}."
        )
    return list(chosen)


def _counts(server: Server, name: str, source: Neo4jSource) -> list[int]:
    patterns = [
        end.format(label(name), type)
        for type in counted_types(source)
        for end in ("({0})-[{1}]->()", "()-[{1}]->({0})")
    ]
    return [row["n"] for row in server.read(" UNION ALL ".join(f"MATCH {p} RETURN count(*) AS n" for p in patterns))]


def _has_ends(server: Server, name: str, source: Neo4jSource) -> bool:
    return "\\u" not in name.lower() and any(_counts(server, name, source))


def _covers(server: Server, name: str, source: Neo4jSource) -> bool:
    return _counts(server, name, source) == _counts(server, ANY, source)


def _key(server: Server, name: str, given: Sequence[str], labels: list[str], unique: dict[str, list[str]]) -> str:
    own = [key.removeprefix(f"{name}.") for key in given if key.startswith(f"{name}.")]
    general = [key for key in given if not any(key.startswith(f"{other}.") for other in labels)]
    candidates = own or general or unique.get(name) or _inherited_keys(server, name, unique) or _usual_key(server, name)
    if len(set(candidates)) == 1:
        return candidates[0]
    options = listing(candidates or properties(server, name))
    raise InputError(
        f"Name the key of {name or 'the'} nodes with --key PROPERTY or --key LABEL.PROPERTY. Candidates: {options}."
    )


def _inherited_keys(server: Server, name: str, unique: dict[str, list[str]]) -> list[str]:
    """Those of another label that every node of this one has too, as each Director is a Person."""
    lacking = f"MATCH (n{label(name)}) WHERE {is_theirs('n')} AND NOT $other IN labels(n) RETURN true LIMIT 1"
    return [key for other, keys in unique.items() if not server.value(lacking, other=other) for key in keys]


def _usual_key(server: Server, name: str) -> list[str]:
    """The first usual name under which a sample of the nodes have distinct values. Reading checks it on all of them."""
    present = {key.lower(): key for key in properties(server, name)}
    for key in filter(None, (present.get(usual.format(name.lower())) for usual in USUAL_KEYS)):
        if server.value(f"{_sample(name)} RETURN count(DISTINCT n.{quote(key)}) = count(*)"):
            return [key]
    return []


def _sample(name: str) -> str:
    return f"MATCH (n{label(name)}) WHERE {is_theirs('n')} WITH n LIMIT 1000"


def properties(server: Server, name: str) -> list[str]:
    return sorted(server.value(f"{_sample(name)} UNWIND keys(n) AS key RETURN collect(DISTINCT key)"))
