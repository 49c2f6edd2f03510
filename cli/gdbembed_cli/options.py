"""Options that several commands share. Each group is a function; a command takes it through a parameter of its name."""

from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

from gdbembed.models import NAMES
from gdbembed.storage.database import Database, connect
from gdbembed.storage.queries import NAME

Text = str | None


def graph_option(help: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=help, rich_help_panel="Graph", show_default=False, **more)


def setting(help: str, *names: str) -> Any:
    return Option(*names, help=help, rich_help_panel="Training", show_default=False)


def gate_option(help: str) -> Any:
    return Option(help=help, rich_help_panel="The gate of refresh; stored for later runs", show_default=False)


Db = Annotated[str, Argument(help="A DuckDB file, or a Neo4j URI such as neo4j://localhost:7687.", metavar="DB")]
Name = Annotated[str, Option(help="Which of the database's embeddings.")]
DatabaseName = Annotated[Text, Option(help="The Neo4j database, if not the default one.", show_default=False)]
Wait = Annotated[float, Option(help="Seconds to wait for another process's lock.", envvar="GDBEMBED_WAIT", min=0)]
Into = Annotated[
    Text, Option(help="DuckDB: only read DB, and publish to this file, which later commands take.", show_default=False)
]
Src = Annotated[str, Argument(help="The source's key.")]
Dst = Annotated[str, Argument(help="The target's key.")]
Node = Annotated[str, Argument(help="A node's key.")]
NodeType = Annotated[Text, Option("--type", help="The node's type, where its key is ambiguous.", show_default=False)]
SrcType = Annotated[Text, Option(help="The source's type, where its key is ambiguous.", show_default=False)]
DstType = Annotated[Text, Option(help="The target's type, where its key is ambiguous.", show_default=False)]
Rel = Annotated[Text, Option(help="One relation, where the graph has several.", show_default=False)]
Incoming = Annotated[bool, Option("--incoming", help="Edges into the node, not out of it.")]
Among = Annotated[
    Text,
    Option(
        help="Only the nodes in this table or view, by its column node; in Neo4j, those with this label.",
        show_default=False,
    ),
]
Display = Annotated[Text, Option(help="A column or property of the nodes to show beside each key.", show_default=False)]
Count = Annotated[int, Option("-k", help="How many to list.", min=1)]


class Place(NamedTuple):
    """An open database, and the name of an embedding in it."""

    db: Database
    name: str


def place(db: Db, name: Name = NAME, database: DatabaseName = None, wait: Wait = 15) -> Place:
    return Place(connect(db, database=database, wait=wait), name)


def destination(db: Db, name: Name = NAME, database: DatabaseName = None, wait: Wait = 15, into: Into = None) -> Place:
    return Place(connect(db, database=database, wait=wait, **({"into": into} if into else {})), name)


def source(
    edges: Annotated[Text, graph_option("DuckDB: the table or view of edges.")] = None,
    src: Annotated[Text, graph_option("DuckDB: the column of sources.")] = None,
    dst: Annotated[Text, graph_option("DuckDB: the column of targets.")] = None,
    nodes: Annotated[Text, graph_option("DuckDB: a table of nodes. Edges to any others are left out.")] = None,
    src_type: Annotated[
        Text, graph_option("DuckDB: the type of every source, if the ends are different things.")
    ] = None,
    dst_type: Annotated[Text, graph_option("DuckDB: the type of every target.")] = None,
    same_type: Annotated[
        bool | None, graph_option("DuckDB: both ends are one kind of thing, where they seem not to be.", "--same-type")
    ] = None,
    rel_column: Annotated[Text, graph_option("DuckDB: the column that names each edge's relation.")] = None,
    rel: Annotated[
        list[str] | None, graph_option("A relation to read, which in Neo4j is a type. Repeatable. Default: all.")
    ] = None,
    merge_relations: Annotated[
        bool | None, graph_option("Treat all relations as one.", "--merge-relations/--no-merge-relations")
    ] = None,
    time: Annotated[
        Text, graph_option("The column or property with each edge's date, timestamp or number. Default: a sole date.")
    ] = None,
    no_time: Annotated[bool | None, graph_option("Predict missing edges, not the next ones.", "--no-time")] = None,
    weight: Annotated[
        Text, graph_option("The column or property with each edge's strength. 0 is no edge, and less is against one.")
    ] = None,
    no_weight: Annotated[bool | None, graph_option("Read no stored or imported weight.", "--no-weight")] = None,
    text: Annotated[list[str] | None, graph_option("A column or property of the nodes with text. Repeatable.")] = None,
    features: Annotated[
        list[str] | None, graph_option("One with a list of numbers, such as an embedding. Repeatable.")
    ] = None,
    no_content: Annotated[bool | None, graph_option("Read no stored text or features.", "--no-content")] = None,
    display: Annotated[Text, graph_option("One that later commands show beside each key.")] = None,
    label: Annotated[
        list[str] | None, graph_option("Neo4j: a label; repeatable. DuckDB: the column of node types.")
    ] = None,
    key: Annotated[
        list[str] | None, graph_option("The nodes' key column or property, or LABEL.PROPERTY for each label.")
    ] = None,
    query: Annotated[Text, graph_option("SQL or Cypher that gives src and dst.")] = None,
    undirected: Annotated[bool | None, graph_option("Ignore direction.", "--undirected/--directed")] = None,
) -> dict[str, Any]:
    return locals()


def size(
    model: Annotated[
        Text, setting(f"auto (the default), {', '.join(NAMES)}; or none, to publish only paths and cycles.")
    ] = None,
    family: Annotated[
        Text, setting("Where auto looks: boxes, points or any. Default: by whether edges have a direction.")
    ] = None,
    dim: Annotated[int | None, setting("The dimension.")] = None,
    params: Annotated[int | None, setting("The dimension as a budget of parameters per node.")] = None,
    d_bin: Annotated[int | None, setting("Binary-code boxes: how many entries of a code are learned.")] = None,
    codes: Annotated[int | None, setting("gbc-box: the number of global codes.", "--k", "--codes")] = None,
) -> dict[str, Any]:
    return {"model": model, "family": family, "dim": dim, "params": params, "d_bin": d_bin, "k": codes}


def settings(
    target: Annotated[Text, setting("edges (the default), or reach: learn which nodes a path joins.")] = None,
    predict: Annotated[
        list[str] | None,
        setting("A relation to suggest and measure; the others are evidence. Repeatable. Default: all."),
    ] = None,
    horizon: Annotated[
        Text, setting("With times: how far ahead a confidence looks, such as 30d. Default: the last period.")
    ] = None,
    repeats: Annotated[
        bool | None, setting("With times: suggest existing edges too, if they may recur.", "--repeats/--no-repeats")
    ] = None,
    init: Annotated[Text, setting("How parameters begin: auto (the default), random, smooth or constructed.")] = None,
    seed: Annotated[int | None, setting("Fixes the result on the CPU. Default: 0.")] = None,
    epochs: Annotated[int | None, setting("Run exactly this many epochs, with no early stop.")] = None,
    holdout: Annotated[
        float | None, setting("The share of edges held out; 0 trains for reconstruction. Default: 0.1.")
    ] = None,
    rank_targets: Annotated[
        bool | None,
        setting("With --holdout 0: put each node's targets first in its list.", "--rank-targets/--no-rank-targets"),
    ] = None,
    negatives: Annotated[
        int | None,
        setting("Negatives scored for each edge. Default: 32, up to 256 under --holdout 0, or 512 with relations."),
    ] = None,
    learning_rate: Annotated[float | None, setting("Default: the model's own.", "--learning-rate", "--lr")] = None,
    adversarial: Annotated[float | None, setting("The power of a negative's odds in its weight. Default: 1.")] = None,
    negative_weight: Annotated[float | None, setting("The weight of all an edge's negatives together.")] = None,
    hub_discount: Annotated[float | None, setting("A node's negatives weigh its degree to minus this power.")] = None,
    reverse_weight: Annotated[
        float | None, setting("The weight of reversed edges as negatives. Default: by reciprocity.")
    ] = None,
    orientation: Annotated[Text, setting("Which end of an edge is the container: auto, source or target.")] = None,
    code_penalty: Annotated[float | None, setting("The cost of turning a code's entry off.")] = None,
    soft_codes: Annotated[bool | None, setting("Leave codes in [0, 1].", "--soft-codes/--hard-codes")] = None,
    tau: Annotated[float | None, setting("Boxes: the temperature of intersections.")] = None,
    nu: Annotated[float | None, setting("Boxes: the temperature of volumes.")] = None,
    max_gamma: Annotated[float | None, setting("Points: the upper limit of γ. Default: 10.")] = None,
) -> dict[str, Any]:
    predict = predict or None
    return locals()


def extras(
    suggestions: Annotated[
        bool | None, setting("Store each node's best guesses. Default: on.", "--suggestions/--no-suggestions")
    ] = None,
    suggestions_per_node: Annotated[int | None, setting("How many. Default: 10.")] = None,
    reach: Annotated[
        bool | None, setting("Store reachability labels and back edges. Default: on.", "--reach/--no-reach")
    ] = None,
) -> dict[str, Any]:
    return {
        "suggestions": suggestions if suggestions is False or suggestions_per_node is None else suggestions_per_node,
        "reach": reach,
    }


def policy(
    min_size: Annotated[
        float | None, gate_option("The least share of its edges and nodes that the graph must keep. Default: 0.7.")
    ] = None,
    max_auc_drop: Annotated[float | None, gate_option("The most AUC that may be lost. Default: 0.02.")] = None,
    max_noise: Annotated[
        float | None, gate_option("The most new edges that may look random, as a share of the graph. Default: 0.08.")
    ] = None,
    min_hits: Annotated[
        float | None, gate_option("With times: the least share of the track record's Hits@10. Default: 0.33.")
    ] = None,
    keep_versions: Annotated[int | None, gate_option("How many versions to store, from 1 to 10. Default: 3.")] = None,
) -> dict[str, Any]:
    return locals()


def hardware(
    device: Annotated[str, Option(help="auto, cpu, cuda, or another torch device such as mps.")] = "auto",
    threads: Annotated[int | None, Option(help="CPU threads. Default: every core.", min=1, show_default=False)] = None,
) -> dict[str, Any]:
    return locals()


GROUPS = {group.__name__: group for group in (place, destination, source, size, settings, extras, policy, hardware)}
