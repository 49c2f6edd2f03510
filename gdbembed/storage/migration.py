"""What earlier releases stored, in today's format. It is upgraded as it is read, and so written by the next write."""

from typing import TYPE_CHECKING, Any

from gdbembed.graph.source import Source

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT = 2  # of what is stored; see docs/storage.md
COLUMNS_OF_FORMAT_1 = {"choosing": "validation", "measuring": "test", "history": "accumulator"}

Json = dict[str, Any]


def upgrade_manifest(stored: Json, name: str, source_type: type[Source]) -> Json:
    if stored["format"] == 1:
        return _from_format_1(stored, name) | {"source": source_type.from_format_1(stored["source"])}
    return stored


def id_of(stored: Json, name: str) -> str:
    """In any format. Format 1 has none, but never uses a version's number twice."""
    return str(stored.get("id") or f"{name} {stored['version']}")


def upgrade_nodes(nodes: "pa.Table", stored_format: int) -> "pa.Table":
    return nodes.rename_columns(_renamed(nodes.column_names)) if stored_format == 1 else nodes


def _renamed(columns: list[str]) -> list[str]:
    return [COLUMNS_OF_FORMAT_1.get(column, column) for column in columns]


def _from_format_1(old: Json, name: str) -> Json:
    new = {key: value for key, value in old.items() if key not in ("recipe", "numbers")}
    recipe = dict(old["recipe"])
    recipe["decay"] = recipe.pop("memory")
    epochs = recipe.pop("epochs")  # 0 if the points of selection were published as they were
    constructed = recipe.pop("built")
    new |= {
        "format": 2,
        "id": id_of(old, name),
        "queries": 1,  # so the next refresh writes the version again, in this format
        "hyperparameters": recipe,
        "init": "constructed" if constructed else "smooth" if epochs else "dnml",
        "epochs": epochs,
        "ranker": None,  # it read other features, so the next refresh teaches a new one
        "kept": [old["previous"]] if old.get("previous") else [],
        "params_per_node": old["numbers"],
        "columns": sorted(_renamed(old["columns"])),
    }
    if old["settings"]["negatives"] == 32:  # which was the default, and now stands for a choice
        new["settings"] = old["settings"] | {"negatives": None}
    if selection := old.get("selection"):
        rows = {"chosen": _candidate(selection["chosen"]), "candidates": list(map(_candidate, selection["candidates"]))}
        new["selection"] = selection | rows
    return new


def _candidate(row: Json) -> Json:
    return {"params_per_node" if key == "numbers" else key: value for key, value in row.items()}
