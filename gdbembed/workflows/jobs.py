"""Whole jobs on a database, as the commands run them."""

import time
from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from gdbembed.graph.source import GraphOptions
from gdbembed.policy import Policy
from gdbembed.runtime.errors import InputError
from gdbembed.runtime.progress import Progress, Stopwatch, log, silent
from gdbembed.runtime.ranks import Ranks
from gdbembed.settings import Settings
from gdbembed.storage.database import Database
from gdbembed.storage.manifest import Manifest
from gdbembed.storage.queries import NAME
from gdbembed.workflows.unpublished import Unpublished
from gdbembed.workflows.verdict import track_record, verdict_on

if TYPE_CHECKING:
    from gdbembed.graph.graph import Graph

OUTDATED = "an earlier release wrote its stored queries"
FOR_QUERIES = "constants", "curve", "ranker", "incoming_ranker"  # parts of a manifest that `status` leaves out
LEFT_OUT = {
    "duplicates": "duplicate edges",
    "loops": "self-loops",
    "null_ends": "edges with a NULL end",
    "unknown_ends": "edges to unknown nodes",
}
TREATED = {
    "null_times": "no time, so they count as the oldest",
    "future_times": "a time in the future, so they count as the oldest",
    "null_weights": "NULL or NaN as their weight, so they weigh 1",
    "zero_weights": "a weight of 0, so they are no edges",
    "negative_weights": "a negative weight, so they are no edges and count against their pairs",
}


def train(
    db: Database,
    name: str = NAME,
    source: GraphOptions | None = None,
    settings: dict[str, Any] | None = None,
    *,
    reset: bool = False,
    policy: dict[str, Any] | None = None,
    device: str = "auto",
    threads: int | None = None,
    progress: Progress = silent,
    ranks: Ranks | None = None,
) -> dict[str, Any]:
    """Read, train from a cold start, and publish. Stored settings fill in those not given, unless `reset`."""
    from gdbembed.engines import devices
    from gdbembed.selection.search_space import largest_model
    from gdbembed.training import memory
    from gdbembed.training.job import Job
    from gdbembed.workflows.train import run

    began = time.perf_counter()
    seconds = Stopwatch()
    is_timeless = bool(source and (source.get("no_time") or source.get("time") is False))
    chosen = _with_stored(settings or {}, None if reset else db.manifest(name), is_timeless)
    largest_model(chosen, directed=True)  # these three refuse wrong options before the read
    Policy().with_changes(**policy or {})
    devices.resolve(device)

    def check(nodes: int, edges: int, directed: bool) -> None:
        memory.must_spill(memory.Size(nodes, edges, directed), largest_model(chosen, directed), chosen, ranks)

    with db.lock(name):
        with seconds("read"):
            graph = read_for_writing(db, name, source or {}, check)
        job = Job.create(graph, chosen, device=device, threads=threads, ranks=ranks, progress=progress, seconds=seconds)
        del graph
        job = job.with_room_for(largest_model(chosen, job.graph.directed), frees_edges=True)
        result = Unpublished(db, job.whole or job.graph, ("train", chosen), name)
        result.publish(result.load() or run(job), **policy or {})
    return outcome("published", name, db.current(name), began)


def select(
    db: Database, name: str = NAME, source: GraphOptions | None = None, *, dry_run: bool = False, **options: Any
) -> dict[str, Any]:
    """Read, compare candidates and, unless `dry_run`, publish the winner. `options` are those of `gdbembed.select`."""
    from gdbembed.workflows.select import select

    began = time.perf_counter()
    if dry_run:
        return {"outcome": "dry run", **select(db.read(name=name, **source or {}), **options).summary()}
    with db.lock(name):
        graph = read_for_writing(db, name, source or {})
        asked = sorted(item for item in options.items() if item[0] not in ("progress", "ranks", "threads"))
        result = Unpublished(db, graph, ("select", asked), name)
        if not (embedding := result.load()):
            selection = select(graph, **options)
            embedding = selection.best.with_record(selection=selection.summary())
        result.publish(embedding)
    return (embedding.record.selection or {}) | outcome("published", name, db.current(name), began)


def read_for_writing(
    db: Database, name: str, options: GraphOptions, check: Callable[[int, int, bool], None] | None = None
) -> "Graph":
    """`check` is given about how many nodes and edges there are and whether those are directed, ahead of the read."""
    source = db.source(name=name, **options)
    db.check_writable(source, name)
    if check and (size := db.connector.size(source)):
        check(*size, not source.undirected)
    graph = db.read_source(source)
    left_out = graph.ignored | ({"duplicates": 0} if graph.has_strengths else {})  # which are then evidence
    ignored = ", ".join(f"{count:,} {LEFT_OUT[kind]}" for kind, count in left_out.items() if count)
    log.info(f"{graph.num_nodes:,} nodes and {graph.num_edges:,} edges" + (ignored and f"; ignored {ignored}"))
    for kind, count in graph.table.odd_values.items() if graph.table else ():
        log.info(f"{count:,} rows of {source.time if 'time' in kind else source.weight!r} have {TREATED[kind]}")
    if graph.content:
        empty = "".join(f"; {count:,} have nothing in {name!r}" for name, count in graph.content.empty.items() if count)
        log.info(f"{int(graph.is_cold.sum()):,} nodes have no edge, and are known by their text or features{empty}")
    return graph


def _with_stored(given: dict[str, Any], manifest: Manifest[Any] | None, is_timeless: bool) -> Settings:
    given = {key: value for key, value in given.items() if value is not None}
    stored = asdict(manifest.settings) if manifest else {}
    stored |= stored.pop("options", {})
    outdated = {"horizon", "repeats"} if is_timeless else set()
    if given.keys() & {"dim", "params"}:
        outdated |= {"dim", "params", "d_bin"}
    if manifest and given.get("model", stored["model"]) != stored["model"]:
        outdated |= {"dim", "params", "learning_rate", "family", *manifest.settings.options}
    defaults = asdict(Settings())
    kept = {
        key: value for key, value in stored.items() if key not in outdated | given.keys() and value != defaults.get(key)
    }
    if kept:
        log.info(
            f"Stored settings: {', '.join(f'{key} {value}' for key, value in kept.items())} (--reset forgets them)"
        )
    return Settings.of(**kept, **given)


def outcome(what: str, name: str, manifest: Manifest[Any], began: float) -> dict[str, Any]:
    """The document that `train`, `select` and `refresh` give."""
    document = {
        "outcome": what,
        "name": name,
        "version": manifest.version,
        "model": manifest.model,
        "directed": manifest.directed,
        "graph": asdict(manifest.graph),
        **manifest.source.values,
        "relations": {relation.name: relation.edges for relation in manifest.relations},
        "metrics": manifest.metrics,
        "measured": manifest.measured,
        "verdict": verdict_on(manifest),
    }
    remarks = {part: getattr(manifest, part) for part in ("change", "arrivals", "advice") if what == "published"}
    remarks["choice"] = manifest.selection and manifest.selection["reason"]
    document |= {key: remark for key, remark in remarks.items() if remark}
    return document | {"seconds": time.perf_counter() - began, "stages": manifest.seconds}


def status(db: Database, name: str = NAME, check: bool = True) -> dict[str, Any]:
    """What is stored about an embedding, less the numbers that only queries need. `check` looks at the graph too."""
    manifest = db.current(name)
    stored = {key: value for key, value in manifest.to_dict().items() if key not in FOR_QUERIES}
    for relation in stored["relations"]:
        del relation["constants"]
    for version in (stored, *stored["versions"]):
        version["age_seconds"] = (datetime.now(UTC) - datetime.fromisoformat(version["published"])).total_seconds()
    try:
        changed = db.changed(name) if check else None
        damage = db.damage(name) if changed is False else None
    except InputError as error:
        changed, damage = True, None
        stored["unreadable"] = str(error)
    return {
        "name": name,
        **stored,
        "verdict": verdict_on(manifest),
        "track_record": track_record(manifest),
        "changed": bool(damage) or changed,
        "repair": OUTDATED if manifest.is_outdated else damage,
        "embeddings": db.embeddings(),
    }
