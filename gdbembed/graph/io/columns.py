"""The usual names for the two ends of an edge."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

USUAL = (("src", "dst"), ("source", "target"), ("from", "to"))
ORIGINAL_NAME = b"original_name"  # in the metadata of an imported column: what its file called it


def usual_ends(columns: Iterable[str]) -> tuple[str, str] | None:
    """The source and target among these columns, in their own spelling, if exactly one usual pair is there."""
    spelt = {column.strip().lower(): column for column in columns}
    found = [(spelt[src], spelt[dst]) for src, dst in USUAL if src in spelt and dst in spelt]
    return found[0] if len(found) == 1 else None


def original_names(edges: "pa.Table") -> tuple[str, str]:
    """What the file called the columns src and dst."""
    src, dst = ((edges.field(end).metadata or {}).get(ORIGINAL_NAME, end.encode()).decode() for end in ("src", "dst"))
    return src, dst
