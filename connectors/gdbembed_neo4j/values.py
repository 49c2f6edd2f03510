"""The times and weights of edges in Neo4j: which property holds them, and how they travel."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from gdbembed.graph.io.columns import name_ignored, sole_time
from gdbembed.graph.source import GraphOptions
from gdbembed.runtime.errors import not_found
from gdbembed.runtime.progress import log
from gdbembed_neo4j.names import import_constraint, quote, relationship, user_edges
from gdbembed_neo4j.server import Server
from gdbembed_neo4j.source import Neo4jSource

if TYPE_CHECKING:
    import pyarrow as pa

DATED = "DATE NOT NULL | LOCAL DATETIME NOT NULL | ZONED DATETIME NOT NULL"
SAMPLE = 10_000  # edges that are looked at for their properties


def with_values(
    server: Server, source: Neo4jSource, options: GraphOptions, columns: Sequence[str], is_stored: bool
) -> Neo4jSource:
    """The source with its `time` and `weight`. `columns` are those of its query, if it has one."""
    others = [column for column in columns if column not in ("src", "dst")]
    found = {name: options[name] for name in ("time", "weight") if name in options}
    for name in filter(None, found.values()):
        if source.query and name not in others:
            raise not_found("column", name, others, "the query's result")
        if not source.query and not server.value(
            f"{_rows(source)} WITH * WHERE {of_edge(source, name)} IS NOT NULL RETURN true LIMIT 1"
        ):
            raise not_found("relationship property", name, sorted(_sampled(server, source, others)))
    if len(found) < 2:
        present = _sampled(server, source, others)
        imported = [name for name in ("time", "weight") if name in present and name not in found]
        if imported and _is_imported(server, source):
            log.info(f"Reading the imported {' and '.join(imported)} of each edge")
            found |= {name: name for name in imported}
        if "time" not in found:
            dates = sorted(name for name, is_dated in present.items() if is_dated)
            found["time"] = sole_time(dates, lambda name: _spread(server, source, name))
    if not is_stored:
        name_ignored([column for column in others if column not in found.values()])
    return replace(source, time=found["time"] or None, weight=found.get("weight") or None)


def _rows(source: Neo4jSource) -> str:
    return user_edges(source) if source.query else f"MATCH ()-[{relationship(source, 'link')}]->()"


def of_edge(source: Neo4jSource, name: str) -> str:
    """A column of the query, or a property of the relationship `link`."""
    return quote(name) if source.query else f"link.{quote(name)}"


def _sampled(server: Server, source: Neo4jSource, columns: Sequence[str]) -> dict[str, bool]:
    """The properties or columns that some edges of each type have, and whether each holds dates."""
    if source.query and not columns:
        return {}
    if source.query:
        own = ", ".join(f"{quote(column)}: {quote(column)}" for column in columns)
        rows = f"{user_edges(source)} WITH {{{own}}} AS link LIMIT {SAMPLE}"
    else:
        each = SAMPLE // len(source.rel) + 10
        some = (f"MATCH ()-[link:{quote(type)}]->() RETURN link LIMIT {each}" for type in source.rel[:50])
        rows = f"CALL () {{ {' UNION ALL '.join(some)} }}"
    found = server.read(f"{rows} UNWIND keys(link) AS name RETURN name, max(link[name] IS :: {DATED}) AS dated")
    return {row["name"]: row["dated"] for row in found}


def _spread(server: Server, source: Neo4jSource, name: str) -> tuple[int, float]:
    """See `sole_time`. Seconds are counted modulo a prime, so that the server holds few values."""
    past = f"CASE WHEN given IS :: {DATED} THEN CASE WHEN date(given) <= date() + duration('P1D') THEN given END END"
    when = f"{_rows(source)} WITH {of_edge(source, name)} AS given WITH {past} AS past"
    counts = f"count(DISTINCT {_microseconds('past')} / 1000000 % 10007), toFloat(count(past)) / count(*)"
    distinct, share = server.value(f"{when} RETURN [{counts}]")
    return distinct, share


def _is_imported(server: Server, source: Neo4jSource) -> bool:
    constraints = server.value("SHOW CONSTRAINTS YIELD name RETURN collect(name)")
    return not source.query and all(import_constraint(name) in constraints for name in source.label)


def _microseconds(value: str) -> str:
    """Since 1970. A date or a time with no zone is taken as UTC, whatever the server's own zone is."""
    moment = (
        f"CASE WHEN {value} IS :: DATE NOT NULL THEN datetime({{date: {value}, timezone: 'UTC'}}) "
        f"WHEN {value} IS NOT NULL THEN datetime({{datetime: {value}, timezone: 'UTC'}}) END"
    )
    seconds = "CASE WHEN abs(at.epochSeconds) < 2e11 THEN at.epochSeconds ELSE sign(at.epochSeconds) * 200000000000 END"
    return f"[at IN [{moment}] | {seconds} * 1000000 + at.microsecond][0]"


def as_sent(value: str) -> str:
    """A date as an integer, a number as a float, NULL as false, and anything else as text."""
    return (
        f"CASE WHEN {value} IS NULL THEN false WHEN {value} IS :: INTEGER | FLOAT THEN toFloat({value}) "
        f"WHEN {value} IS :: {DATED} THEN {_microseconds(value)} "
        f"ELSE coalesce(toStringOrNull({value}), valueType({value})) END"
    )


def as_column(sent: list[Any]) -> "pa.Array":
    """Values of several kinds become text, which is then read or refused as any other text is."""
    import pyarrow as pa
    import pyarrow.compute as pc

    kinds = {bool: pa.null(), int: pa.timestamp("us"), float: pa.float64(), str: pa.string()}
    present = set(map(type, sent)) - {bool}
    if len(present) > 1:
        parts = (as_column([value if type(value) is kind else False for value in sent]) for kind in present)
        return pc.coalesce(*(part.cast(pa.string()) for part in parts))
    return pa.array([None if value is False else value for value in sent], kinds[next(iter(present), bool)])
