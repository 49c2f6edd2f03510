"""The commands. Each parses its arguments, makes a library call, and returns a document."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import gdbembed
from gdbembed import jobs
from gdbembed.database import NAME
from gdbembed.errors import InputError
from gdbembed_cli import display, options, progress
from gdbembed_cli.app import command, start
from gdbembed_cli.display import Document
from gdbembed_cli.options import Count, DatabaseName, Db, Dst, DstType, Node, NodeType, Place, Src, SrcType, Text, Wait

Options = dict[str, Any]
Output = Annotated[Path, Option("-o", "--output", help="The file to write.", dir_okay=False, show_default=False)]


def answer(place: Place, **document: Any) -> Document:
    return {"directed": place.db.published(place.name)["directed"], **document}


@command(display.demo)
def demo(db: Db = "demo.duckdb", *, database: DatabaseName = None, hardware: Options) -> Document:
    """Embed the imports between Python's standard-library modules, and show queries with their answers."""
    from gdbembed.demo import run_demo

    with options.place(db, NAME, database).db as opened, progress.shown() as show:
        return run_demo(opened, show, **hardware)


@command(display.message, "import")
def import_(
    file: Annotated[Path, Argument(help="CSV, TSV, SNAP or KONECT text, gzipped or not, or Parquet.")],
    db: Db,
    edges: Annotated[
        Text, Option("--edges", "--rel", help="The table (edges) or relationship type (EDGE) to load into.")
    ] = None,
    src: Annotated[Text, Option(help="The file's column of sources: a name, or a position from 1.")] = None,
    dst: Annotated[Text, Option(help="The file's column of targets.")] = None,
    header: Annotated[bool | None, Option(help="Whether the first row holds names, where that is unclear.")] = None,
    append: Annotated[bool, Option("--append", help="Add to what is there.")] = False,
    replace: Annotated[bool, Option("--replace", help="Replace what is there.")] = False,
    database: DatabaseName = None,
    wait: Wait = 15,
) -> Document:
    """Load an edge list.

    Example: gdbembed import routes.dat flights.duckdb --src 3 --dst 5
    """
    from gdbembed.edgelist import read_edges

    table = read_edges(file, src, dst, header=header)
    with options.place(db, NAME, database, wait).db as opened:
        source = opened.import_edges(table, edges, append=append, replace=replace)
    return {"rows": len(table), "source": source, "message": f"Imported {len(table):,} rows."}


@command(display.inspection)
def inspect(place: Place, source: Options, size: Options) -> Document:
    """Count nodes, edges, duplicates and loops; measure cycles, transitivity and the memory that training needs."""
    return gdbembed.inspect(place.db.read(name=place.name, **source), **size)


@command(display.outcome)
def train(
    place: Place,
    source: Options,
    size: Options,
    settings: Options,
    hardware: Options,
    reset: Annotated[bool, Option("--reset", help="Forget the stored training settings.")] = False,
) -> Document:
    """Read the graph, train from a cold start, and write the embedding back. Stored options fill in those not given.

    Example: gdbembed train shop.duckdb --edges orders --src user_id --dst product_id --src-type user --dst-type product
    """
    with progress.shown() as show:
        return jobs.train(place.db, place.name, source, size | settings, reset=reset, progress=show, **hardware)


@command(display.evaluation)
def evaluate(
    place: Place,
    pairs: Annotated[Path | None, Option(help="A file with the columns src, dst and label (1 or 0).")] = None,
) -> Document:
    """Show quality on edges that the measured model never saw, beside free baselines; or on a file of pairs."""
    return gdbembed.evaluate(place.db.load(place.name), pairs)


@command(display.score)
def score(place: Place, src: Src, dst: Dst, src_type: SrcType = None, dst_type: DstType = None) -> Document:
    """Give the energy and the probability of one edge."""
    return answer(place, src=src, dst=dst, **place.db.score(src, dst, place.name, src_type=src_type, dst_type=dst_type))


@command(display.results)
def predict(
    place: Place,
    node: Node,
    k: Count = 10,
    incoming: Annotated[bool, Option("--incoming", help="Edges into the node, not out of it.")] = False,
    node_type: NodeType = None,
) -> Document:
    """List the model's likeliest absent edges of a node, computed in the database.

    Example: gdbembed predict demo.duckdb json -k 5
    """
    return answer(
        place, node=node, results=place.db.predict(node, k, place.name, incoming=incoming, node_type=node_type)
    )


@command(display.queries)
def queries(
    place: Place,
    query: Annotated[Text, Argument(help="One query, such as energy or successors. Default: all.")] = None,
    subquery: Annotated[bool, Option("--subquery", help="As a block to put inside your own query.")] = False,
) -> Document:
    """Print the SQL or Cypher behind each question, ready to paste."""
    return {
        "language": place.db.language,
        "queries": place.db.queries([query] if query else [], place.name, subquery=subquery),
    }


@command(display.status)
def status(place: Place) -> Document:
    """Show what is published, and how good it is."""
    return jobs.status(place.db, place.name)


@command(display.message)
def drop(place: Place, yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False) -> Document:
    """Remove one embedding and its versions. The graph and other embeddings stay."""
    if not yes:
        place.db.published(place.name)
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


def run() -> None:
    start()
