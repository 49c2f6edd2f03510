"""The commands that ask a published embedding something."""

from typing import Annotated, Any

from typer import Argument, Option

import gdbembed
from gdbembed_cli import display as shown
from gdbembed_cli.app import command
from gdbembed_cli.options import (
    Among,
    Count,
    Display,
    Dst,
    DstType,
    Incoming,
    Node,
    NodeType,
    Place,
    Rel,
    Src,
    SrcType,
    Text,
)
from gdbembed_cli.text import Document


def answer(place: Place, **document: Any) -> Document:
    return {"directed": place.db.current(place.name).directed, **document}


def named(place: Place, rows: list[Document], column: str | None) -> list[Document]:
    return place.db.with_names(rows, place.name, column)


@command(shown.score)
def score(
    place: Place,
    src: Src,
    dst: Dst,
    rel: Rel = None,
    explain: Annotated[
        bool, Option("--explain", help="Show which dimensions the codes select, and which decide.")
    ] = False,
    src_type: SrcType = None,
    dst_type: DstType = None,
) -> Document:
    """Give the energy and the probability of one edge."""
    document = answer(
        place, src=src, dst=dst, **place.db.score(src, dst, place.name, rel=rel, src_type=src_type, dst_type=dst_type)
    )
    if explain:
        document["dimensions"] = gdbembed.explain(place.db.load(place.name), src, dst, src_type, dst_type, rel=rel)
    return document


@command(shown.results)
def predict(
    place: Place,
    node: Node,
    k: Count = 10,
    rel: Rel = None,
    incoming: Incoming = False,
    among: Among = None,
    node_type: NodeType = None,
    display: Display = None,
) -> Document:
    """List the model's likeliest absent edges of a node, with the chance that each is a missing one.

    Example: gdbembed predict demo.duckdb json -k 5
    """
    rows = place.db.predict(node, k, place.name, rel=rel, incoming=incoming, among=among, node_type=node_type)
    return answer(place, node=node, results=named(place, rows, display))


@command(shown.results)
def suggest(
    place: Place,
    node: Annotated[Text, Argument(help="A node's key. Default: the whole graph.")] = None,
    k: Count = 10,
    rel: Rel = None,
    incoming: Incoming = False,
    among: Among = None,
    node_type: NodeType = None,
    display: Display = None,
    write: Annotated[
        bool, Option("--write", help="Neo4j: store them all as relationships too, until the next version.")
    ] = False,
) -> Document:
    """List the stored best guesses at missing edges, of one node or of the whole graph.

    Example: gdbembed suggest bolt://localhost:7687 "Cloud Atlas" --rel DIRECTED --incoming
    """
    rows = place.db.suggest(node, k, place.name, rel=rel, incoming=incoming, among=among, node_type=node_type)
    found = answer(place, results=named(place, rows, display))
    manifest, is_stored = place.db.current(place.name), node is not None and among is None
    if is_stored and manifest.is_relational:
        if len(found["results"]) < k:
            found["note"] = (
                "Only plausible edges are stored, and --incoming has the other direction. `predict` ranks them all."
            )
    elif is_stored and len(rows) < k and k > (stored := manifest.settings.suggestions):
        found["note"] = (
            f"Only {stored} are stored for each node. `predict` lists more, or train with --suggestions-per-node."
        )
    return found | ({"written": place.db.write_suggestions(place.name)} if write else {})


@command(shown.results, "suggestions-from")
def suggestions_from(
    place: Place,
    nodes: Annotated[list[str], Argument(help="The keys of the nodes that the source has edges to.")],
    k: Count = 10,
    rel: Rel = None,
    among: Among = None,
    node_type: NodeType = None,
    display: Display = None,
) -> Document:
    """List guesses for a source that is not in the graph, such as a basket or an anonymous visitor.

    Example: gdbembed suggestions-from shop.duckdb 85123A 71053 --among in_stock
    """
    rows = place.db.suggestions_from(nodes, k, place.name, rel=rel, among=among, node_type=node_type)
    return answer(place, results=named(place, rows, display))


@command(shown.rows)
def similar(
    place: Place, node: Node, k: Count = 10, among: Among = None, node_type: NodeType = None, display: Display = None
) -> Document:
    """List the nodes of the same type that link most as this one does."""
    rows = place.db.similar(node, k, place.name, among=among, node_type=node_type)
    return {"node": node, "results": named(place, rows, display)}


@command(shown.rows)
def anomalies(place: Place, k: Count = 10, rel: Rel = None, display: Display = None) -> Document:
    """List the existing edges that fit worst, those added since training included."""
    return {"results": named(place, place.db.anomalies(k, place.name, rel=rel), display)}


@command(shown.results)
def shortcuts(
    place: Place, node: Node, k: Count = 10, rel: Rel = None, node_type: NodeType = None, display: Display = None
) -> Document:
    """List the likeliest absent edges that a two-step path from a node implies."""
    rows = place.db.shortcuts(node, k, place.name, rel=rel, node_type=node_type)
    return answer(place, node=node, results=named(place, rows, display))


@command(shown.path)
def path(
    place: Place,
    src: Src,
    dst: Dst,
    rel: Rel = None,
    src_type: SrcType = None,
    dst_type: DstType = None,
    display: Display = None,
) -> Document:
    """Show a shortest path, in the graph as it is now."""
    found = place.db.path(src, dst, place.name, rel=rel, src_type=src_type, dst_type=dst_type)
    return named(place, [{"path": found}], display)[0]


@command(shown.components)
def components(place: Place, display: Display = None) -> Document:
    """List every member of every cyclic component of the published graph, the largest first."""
    return {"results": named(place, place.db.components(place.name), display)}


@command(shown.reaches)
def reaches(
    place: Place,
    src: Src,
    dst: Dst,
    rel: Rel = None,
    src_type: SrcType = None,
    dst_type: DstType = None,
    display: Display = None,
) -> Document:
    """Say exactly whether a path existed in the published graph, and show one in the graph as it is now."""
    asked = {"rel": rel, "src_type": src_type, "dst_type": dst_type}
    found = {
        "reaches": place.db.reaches(src, dst, place.name, **asked),
        "published": place.db.current(place.name).published,
    }
    return found | named(place, [{"path": place.db.live_path(src, dst, place.name, **asked)}], display)[0]


@command(shown.cycles)
def cycles(
    place: Place,
    node: Annotated[Text, Argument(help="A node's key. Default: summarise the cyclic components.")] = None,
    k: Annotated[int | None, Option("-k", help="How many to list. Default: 20, or every back edge.", min=1)] = None,
    max_length: Annotated[
        int | None,
        Option(help="The most edges on a cycle, up to 20. Default: 4, or any number if that finds no observed one."),
    ] = None,
    min_probability: Annotated[
        float, Option(help="The least probability of a cycle; 1 keeps to observed edges.")
    ] = 0.1,
    back_edges: Annotated[
        bool, Option("--back-edges", help="List the edges without which the graph is acyclic.")
    ] = False,
    rel: Rel = None,
    node_type: NodeType = None,
    display: Display = None,
) -> Document:
    """List the cycles through a node, over observed and predicted edges, likeliest first."""
    if back_edges:
        found = place.db.live_back_edges(place.name, rel=rel)
        return {"results": named(place, found[:k], display), "found": len(found)}
    if node is None:
        summary = place.db.cyclic_components(k or 20, place.name, rel=rel)
        return summary | {"found": summary["components"], "results": named(place, summary["results"], display)}
    rows = place.db.cycles(node, max_length, min_probability, place.name, rel=rel, node_type=node_type)
    found = [row for row in rows if row["path"]]
    complete = all(row["complete"] for row in rows)
    return {
        "node": node,
        "results": named(place, found[: k or 20], display),
        "found": len(found),
        "complete": complete,
        "max_length": max_length,
    }


@command(shown.queries)
def queries(
    place: Place,
    query: Annotated[Text, Argument(help="One query, such as energy or successors. Default: all.")] = None,
    subquery: Annotated[bool, Option("--subquery", help="As a block to put inside your own query.")] = False,
    among: Annotated[bool, Option("--among", help="The form that takes its candidates from you.")] = False,
    incoming: Annotated[bool, Option("--incoming", help="The form of suggestions_for that lists sources.")] = False,
) -> Document:
    """Print the SQL or Cypher behind each question, ready to paste."""
    return {
        "language": place.db.connector.language,
        "queries": place.db.queries(
            [query] if query else [], place.name, subquery=subquery, among=among, incoming=incoming
        ),
    }
