"""Names in Cypher: quoting the user's, and spelling ours."""

from gdbembed.runtime.errors import InputError
from gdbembed.storage.wrapping import indent
from gdbembed_neo4j.source import Neo4jSource

META, PART, LOCK = OUR_LABELS = "_Gdbembed", "_GdbembedPart", "_GdbembedLock"
MARKER = "gdbembed"  # the suffix of a property that holds a node's number, and shows that we wrote the others
OWN_KEY, OWN_TYPE = "gdbembed_key", "gdbembed_type"  # whose the values are, which a clone's key does not match
ID_LISTS = {  # beside lists of keys
    "suggestions": "gdbembed_suggestion_ids",
    "suggestions_in": "gdbembed_suggestion_in_ids",
    "companions": "gdbembed_companion_ids",
    "back_edges": "gdbembed_back_edge_ids",
}
# Suffixes on the metadata node, which all begin with the first. A relation's number follows the last.
RELATIONS, PREDICTED, RELATION_VALUES = "relations", "relations_predicted", "relations_values_"
SUGGESTED = "GDBEMBED_SUGGESTS_"  # begins the type of the relationships that are written on request
IMPORT_LABEL, IMPORT_KEY, IMPORT_CONSTRAINT = "Node", "id", "gdbembed_import"
FAILURE = "gdbembed: "  # begins the message of an error that our own Cypher raises
ANY = ""  # in place of a label, for nodes that have none


def quote(name: str) -> str:
    if "\\u" in name.lower() or "\0" in name:
        raise InputError(f"The name {name!r} cannot be quoted safely in Cypher, which decodes \\u even in backticks.")
    return "`" + name.replace("`", "``") + "`"


def string(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def prefix(name: str, staged: bool) -> str:
    return f"_gdbembed_{name}_" if staged else f"{name}_"


def import_constraint(label: str) -> str:
    return IMPORT_CONSTRAINT if label == IMPORT_LABEL else f"{IMPORT_CONSTRAINT}_{label}"


def label(name: str) -> str:
    return f":{quote(name)}" if name != ANY else ""


def relationship(source: Neo4jSource, name: str = "", only_edges: bool = False) -> str:
    """What stands within the brackets of a pattern for one of the graph's relationships. With `only_edges`, it leaves
    out those that their weight makes no edge.
    """
    link = name or "link"
    conditions = [is_users(link)] if source.has_any_type else []
    conditions += [is_positive(f"{link}.{quote(source.weight)}")] if source.weight and only_edges else []
    types = "" if source.has_any_type else f":{' | '.join(map(quote, source.rel))}"
    return f"{link}{types} WHERE {' AND '.join(conditions)}" if conditions else name + types


def is_positive(weight: str) -> str:
    """NULL and NaN count as 1."""
    return f"NOT coalesce(toFloatOrNull({weight}) <= 0, false)"


def is_users(relationship: str) -> str:
    return f"NOT type({relationship}) STARTS WITH '{SUGGESTED}'"


def counted_types(source: Neo4jSource) -> list[str]:
    """For counts that the server keeps, which take one type or all. All are ours too."""
    return [""] if source.has_any_type else [f":{quote(type)}" for type in source.rel]


def is_theirs(node: str) -> str:
    return f"NOT {node}:{'|'.join(OUR_LABELS)}"


def has_type(node: str, source: Neo4jSource, name: str) -> str:
    """Whether a node is of a type. One with several of the graph's labels is of the first."""
    earlier = source.label[: source.label.index(name)]
    return " AND ".join(
        [node + label(name) if name != ANY else is_theirs(node), *(f"NOT {node}{label(e)}" for e in earlier)]
    )


def key_property(source: Neo4jSource, name: str) -> str:
    return quote(source.keys[name])


def user_edges(source: Neo4jSource) -> str:
    """A clause that binds `src` and `dst` to the ends of every edge of a graph that a query defines."""
    assert source.query is not None
    return f"CALL () {{\n{indent(source.query)}\n}}"
