"""Which columns mean what, where the user has not said."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from gdbembed.runtime.errors import listing
from gdbembed.runtime.progress import log

if TYPE_CHECKING:
    import pyarrow as pa

USUAL = (("src", "dst"), ("source", "target"), ("from", "to"))
FEWEST_TIMES = 10  # distinct ones; fewer cannot make the periods that training needs, and are often dates of loading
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


def sole_time(dates: Sequence[str], spread: Callable[[str], tuple[int, float]]) -> str | None:
    """The only one of these columns or properties of dates, if it can say when the edges happened.

    `spread` gives about how many distinct past values one has, and the share of the edges that have a past value.
    """
    if len(dates) != 1:
        if dates:
            log.info(
                f"The edges have several dates, {listing(dates)}. To predict what comes next, name one with --time"
            )
        return None
    distinct, share = spread(dates[0])
    if distinct < FEWEST_TIMES or share < 0.5:
        cause = "most edges have no past value there" if share < 0.5 else "it has too few distinct values"
        log.info(f"{dates[0]!r} is not taken as the time of the edges, since {cause}. --time takes it anyway")
        return None
    log.info(f"{dates[0]!r} is taken as the time of each edge, so the next edges are predicted. --no-time ignores it")
    return dates[0]


def name_ignored(columns: Sequence[str]) -> None:
    if columns:
        log.warning(f"Ignored in the query's result: {listing(columns)}. --time and --weight can each name a column")
