"""The queries that every connector answers inside its database."""

from typing import Any, NamedTuple

NAME = "embedding"  # unless the user gives another. It begins the name of every query
Row = dict[str, Any]


class Query(NamedTuple):
    arguments: tuple[str, ...]
    single: bool = False  # it gives one value, in a column named after it
    needs: str | None = None  # a stored column that training may leave out
    options: tuple[str, ...] = ("rel",)  # further arguments, which have defaults


class Variant(NamedTuple):
    """Of a query's text. Cypher has no optional parameters, so it needs one for each set of options."""

    subquery: bool = False
    among: bool = False
    incoming: bool = False


QUERIES = {
    "energy": Query(("src", "dst"), single=True),
    "probability": Query(("src", "dst"), single=True),
    "successors": Query(("node", "k"), options=("rel", "among")),
    "predecessors": Query(("node", "k"), options=("rel", "among")),
    "suggestions": Query((), needs="suggested", options=()),
    "suggestions_for": Query(("node", "k"), needs="suggested", options=("rel", "incoming", "among")),
    "suggestions_from": Query(("nodes", "k"), needs="companions", options=("rel", "among")),
    "best_suggestions": Query(("k",), needs="suggested"),
    "shortcuts": Query(("node", "k")),
    "similar": Query(("node", "k"), needs="vector", options=("among",)),
    "anomalies": Query(("k",), needs="oddness"),
    "reaches": Query(("src", "dst"), single=True, needs="hubs_out"),
    "closes_cycle": Query(("src", "dst"), single=True),
    "path": Query(("src", "dst"), single=True),
    "cycles": Query(("node", "max_length", "min_probability")),
    "back_edges": Query((), needs="back", options=()),
    "components": Query((), needs="back", options=()),
}
WITHOUT_A_MODEL = ("reaches", "closes_cycle", "path", "cycles", "back_edges", "components")  # those that answer even so
OPTIONS = {"rel": None, "incoming": False, "among": None}  # and their defaults
TYPE_ARGUMENTS = {
    "src": "src_type",
    "dst": "dst_type",
    "node": "node_type",
    "nodes": "node_type",
}  # optional, beside each key
LEFT_OUT = {
    "suggested": "suggestions. Train it without --no-suggestions, and with --target edges",
    **dict.fromkeys(
        ("suggested_in", "companions", "vector", "oddness"),
        "columns for this query. Train it again, without --no-suggestions and with --target edges",
    ),
    "hubs_out": "reachability labels. Train it without --no-reach; a graph too tangled to label has none",
    "back": "back edges or components. They need a directed graph, trained without --no-reach",
}
LIMITS = {"k": (1, 10**9), "max_length": (1, 20), "min_probability": (0, 1)}
USUAL_LENGTH = 4  # of the cycles that are listed where no max_length is given
REVISION = 4  # of the queries' text. A version that was stored with an earlier one is due to be written again
BEAM = 1000  # `cycles` follows this many paths of each length, and says so if there were more
