"""The commands. Each parses its arguments, makes a library call, and returns a document."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import gdbembed
from gdbembed.runtime.errors import InputError
from gdbembed.runtime.progress import Progress, log
from gdbembed.runtime.ranks import launched
from gdbembed.storage.queries import NAME
from gdbembed.workflows import jobs
from gdbembed_cli import display, figures, options, progress, questions  # noqa: F401 (the last registers its commands)
from gdbembed_cli.app import command, start
from gdbembed_cli.options import (
    DatabaseName,
    Db,
    Display,
    Place,
    Text,
    Wait,
)
from gdbembed_cli.text import Document

Options = dict[str, Any]
Output = Annotated[Path, Option("-o", "--output", help="The file to write.", dir_okay=False, show_default=False)]


@contextmanager
def _training(hardware: Options) -> Iterator[Progress]:
    from gdbembed.workflows.head_start import head_start  # which imports Numba

    with head_start(hardware.get("threads")), progress.shown() as show:
        yield show


@command(display.demo)
def demo(db: Db = "demo.duckdb", *, database: DatabaseName = None, hardware: Options) -> Document:
    """Embed the imports between Python's standard-library modules, and show queries with their answers."""
    from gdbembed.workflows.demo import run_demo

    with options.place(db, NAME, database).db as opened, _training(hardware) as show:
        return run_demo(opened, show, **hardware)


@command(display.message, "import")
def import_(
    file: Annotated[
        Path, Argument(help="CSV, TSV, SNAP, KONECT, NetworkX or Matrix Market text, gzipped or not, or Parquet.")
    ],
    db: Db,
    edges: Annotated[
        Text, Option("--edges", "--rel", help="The table (edges) or relationship type (EDGE) to load into.")
    ] = None,
    src: Annotated[Text, Option(help="The file's column of sources: a name, or a position from 1.")] = None,
    dst: Annotated[Text, Option(help="The file's column of targets.")] = None,
    rel_column: Annotated[Text, Option(help="The file's column of relations. In Neo4j they become the types.")] = None,
    time: Annotated[Text, Option(help="The file's column of dates, timestamps or numbers.")] = None,
    time_format: Annotated[
        Text, Option(help="dmy, mdy, ymd or a pattern such as %Y%m%d, where that is unclear.")
    ] = None,
    weight: Annotated[Text, Option(help="The file's column of weights.")] = None,
    header: Annotated[bool | None, Option(help="Whether the first row holds names, where that is unclear.")] = None,
    delimiter: Annotated[Text, Option(help="What separates the columns, where that is unclear.")] = None,
    encoding: Annotated[str, Option(help="The text's encoding, such as cp1252 or utf-16.")] = "utf-8",
    src_type: Annotated[Text, Option(help="Neo4j: the sources' label, if the ends are different things.")] = None,
    dst_type: Annotated[Text, Option(help="Neo4j: the targets' label.")] = None,
    same_type: Annotated[
        bool, Option("--same-type", help="Neo4j: both ends are one kind of thing, where they seem not to be.")
    ] = False,
    append: Annotated[bool, Option("--append", help="Add to what is there.")] = False,
    replace: Annotated[bool, Option("--replace", help="Replace what is there.")] = False,
    database: DatabaseName = None,
    wait: Wait = 15,
) -> Document:
    """Load an edge list.

    Example: gdbembed import routes.dat flights.duckdb --src 3 --dst 5

    Example: gdbembed import triples.tsv facts.duckdb --rel-column 2 --no-header
    """
    from gdbembed.graph.io.edgelist import read_edges

    columns: Options = {"rel": rel_column, "time": time, "time_format": time_format, "weight": weight}
    table = read_edges(file, src, dst, **columns, header=header, delimiter=delimiter, encoding=encoding)
    with options.place(db, NAME, database, wait).db as opened:
        types: Options = {"src_type": src_type, "dst_type": dst_type, "same_type": same_type}
        if opened.connector.language == "sql" and any(types.values()):
            raise InputError("A DuckDB table holds no types. Give --src-type and --dst-type, or --same-type, to train.")
        source = opened.import_edges(table, edges, append=append, replace=replace, **types)
    null_ends = len(table) - len(table.select(["src", "dst"]).drop_null())
    nulls = f" {null_ends:,} of them have a NULL end, and so are no edges." if null_ends else ""
    message = f"Imported {len(table):,} rows.{nulls}"
    return {"rows": len(table), "null_ends": null_ends, "source": source, "message": message}


@command(display.inspection)
def inspect(place: Place, source: Options, size: Options, extras: Options) -> Document:
    """Count nodes, edges, duplicates and loops; measure cycles, transitivity and the memory that training needs."""
    return gdbembed.inspect(place.db.read(name=place.name, **source), **size, **extras)


@command(display.outcome)
def train(
    destination: Place,
    source: Options,
    size: Options,
    settings: Options,
    extras: Options,
    policy: Options,
    hardware: Options,
    reset: Annotated[bool, Option("--reset", help="Forget the stored training settings.")] = False,
) -> Document:
    """Read the graph, train from a cold start, and write the embedding back. Stored options fill in those not given.

    Example: gdbembed train shop.duckdb --edges orders --src user_id --dst product_id --src-type user --dst-type product

    Example: torchrun --nproc-per-node 4 --no-python gdbembed train web.duckdb --model vbc-box --params 32
    """
    with launched() as ranks, _training(hardware) as show:
        chosen = size | settings | extras
        return jobs.train(
            destination.db,
            destination.name,
            source,
            chosen,
            reset=reset,
            policy=policy,
            progress=show,
            ranks=ranks,
            **hardware,
        )


@command(display.selection)
def select(
    destination: Place,
    source: Options,
    extras: Options,
    hardware: Options,
    spaces: Annotated[
        list[str] | None, Option(help="Any of euclidean, hyperbolic, spherical, vbc-box, gbc-box, gumbel-box.")
    ] = None,
    dims: Annotated[list[str] | None, Option(help="The dimensions to try, such as 2,4,8.")] = None,
    family: Annotated[Text, Option(help="boxes, points or any. Default: by whether edges have a direction.")] = None,
    criterion: Annotated[str, Option(help="default, or one pure answer: dnml, aic, bic or heldout.")] = "default",
    information: Annotated[bool, Option("--aic-bic", help="Show AIC and BIC too, which takes a second fit.")] = False,
    keep_all: Annotated[bool, Option("--keep-all", help="Fit even the candidates that cannot win.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the choice, and write nothing.")] = False,
    seed: Annotated[int, Option(help="Fixes the result on the CPU.")] = 0,
    holdout: Annotated[float, Option(help="The share of edges held out.")] = 0.1,
) -> Document:
    """Choose space, dimension and curvature by DNML, show why, and write the winner back.

    Example: gdbembed select coauthors.duckdb --undirected --spaces hyperbolic,euclidean --dims 2,4,8
    """
    names, sizes = (
        [word for item in items or [] for word in item.replace(",", " ").split()] for items in (spaces, dims)
    )
    if not all(size.isdecimal() for size in sizes):
        raise InputError(f"--dims takes whole numbers, such as 2,4,8, and not {','.join(sizes)}.")
    search = {
        "spaces": names,
        "dims": list(map(int, sizes)),
        "criterion": criterion,
        "information": information,
        "drop": not keep_all,
    }
    with launched() as ranks, _training(hardware) as show:
        chosen = {"family": family, "seed": seed, "holdout": holdout, "progress": show, "ranks": ranks}
        return jobs.select(
            destination.db, destination.name, source, dry_run=dry_run, **search, **chosen, **extras, **hardware
        )


@command(figures.evaluation)
def evaluate(
    place: Place,
    pairs: Annotated[
        Path | None,
        Option(help="A file of edges to rank; or of src, dst and a label of 1 or 0. With relations, rel too."),
    ] = None,
) -> Document:
    """Show quality on edges that the measured model never saw, beside strong baselines; or on a file of pairs."""
    return gdbembed.evaluate(place.db.load(place.name), pairs)


@command(display.outcome)
def refresh(
    place: Place,
    policy: Options,
    hardware: Options,
    force: Annotated[bool, Option("--force", help="Retrain an unchanged graph, and pass the quality gate.")] = False,
) -> Document:
    """Re-embed with the stored settings, if the graph has changed: the command for a scheduler."""
    with progress.shown() as show:
        return gdbembed.refresh(place.db, place.name, force=force, progress=show, **hardware, **policy)


@command(display.status)
def status(
    place: Place, check: Annotated[bool, Option(help="Look at the graph, to tell whether it has changed.")] = True
) -> Document:
    """Show the versions, their age, quality and timings, any rejected runs, and whether the graph has changed."""
    return jobs.status(place.db, place.name, check)


@command(display.message)
def rollback(place: Place) -> Document:
    """Go back to the previous version, queries included."""
    version = place.db.rollback(place.name)
    return {"version": version, "message": f"{place.name} is at version {version} again."}


@command(display.message)
def erase(place: Place) -> Document:
    """Remove the nodes that have left the graph from every stored version, with no training."""
    rows = place.db.erase(place.name)
    return {"erased": rows, "message": f"Erased {rows:,} rows of departed nodes from the versions of {place.name}."}


@command(display.message)
def report(place: Place, output: Output, display: Display = None) -> Document:
    """Write a self-contained HTML page of plots."""
    gdbembed.report(place.db, output, place.name, display)
    return {"file": str(output), "message": f"Wrote {output}."}


@command(display.message)
def drop(place: Place, yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False) -> Document:
    """Remove one embedding and its versions. The graph and other embeddings stay."""
    if not yes:
        place.db.current(place.name)
        if not sys.stdin.isatty():
            raise InputError(f"Give --yes to remove {place.name!r} with nobody there to confirm.")
        typer.confirm(f"Remove {place.name!r} and its versions?", abort=True, err=True)
    place.db.drop(place.name)
    return {"dropped": place.name, "message": f"Removed {place.name}."}


@command(display.message)
def export(place: Place, output: Output) -> Document:
    """Write the embeddings to a Parquet file, a row for each node."""
    rows = place.db.export(output, place.name)
    return {"rows": rows, "file": str(output), "message": f"Wrote {rows:,} nodes to {output}."}


@command(display.message, "compile")
def compile_() -> Document:
    """Compile the CPU's kernels now, so that no later run has to. Run it when you build a container image."""
    from gdbembed.workflows.compile import compile_kernels

    log.setLevel(logging.WARNING)  # its notes would be about graphs that are not the user's
    with progress.shown() as show:
        folder = compile_kernels(show)
    return {"folder": str(folder), "message": f"The kernels are in {folder}."}


def run() -> None:
    start()
