"""Names for people, beside the keys in a query's rows."""

from collections.abc import Sequence
from typing import Any

from gdbembed.storage.queries import NAME, Row
from gdbembed.storage.reader import Reader

# The columns that hold a key or a list of keys, each with the column of their types.
KEYS = {"node": "type", "src": "src_type", "dst": "dst_type", "via": None, "path": "types", "members": None}


class Naming(Reader):
    def with_names(self, rows: Sequence[Row], name: str = NAME, display: str | None = None) -> list[Row]:
        """The rows with `src_name` after `src`, and so on for every key, from this column of the nodes or the stored one.

        A name is None where the node has none, or where the row does not say which of several nodes it means.
        """
        source = self.current(name).source
        source = self.with_node_columns(source, {"display": display}) if display else source
        keys = {str(key) for row in rows for column in KEYS for key in _listed(row.get(column))}
        if not (source.display and keys):
            return list(rows)
        names: dict[str, dict[str | None, str | None]] = {}
        for key, type, text in self.connector.display_names(name, source, sorted(keys), is_stored=not display):
            names.setdefault(str(key), {})[type] = text

        def name_of(key: Any, type: str | None) -> str | None:
            known = names.get(str(key), {})
            return next(iter(known.values())) if len(known) == 1 and type is None else known.get(type)

        def named(row: Row, column: str) -> Row:
            value, types = row[column], row.get(KEYS.get(column) or "")
            if column not in KEYS or value is None:
                return {column: value}
            if isinstance(value, list):
                return {column: value, f"{column}_names": list(map(name_of, value, types or [None] * len(value)))}
            return {column: value, f"{column}_name": name_of(value, types)}

        return [dict(item for column in row for item in named(row, column).items()) for row in rows]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
