"""Whether an edge list's two columns name different things, so that customer 7 must not become product 7."""

import math
import re
from collections.abc import Collection

from duckdb import DuckDBPyConnection

from gdbembed.runtime.errors import InputError

# Two words for people, such as employee and manager, can be roles of one kind of node. A thing is never a person.
PEOPLE = {
    "actor", "author", "buyer", "client", "customer", "director", "doctor", "editor", "employee", "guest", "listener",
    "member", "patient", "person", "player", "reader", "reviewer", "seller", "shopper", "student", "subscriber",
    "supplier", "teacher", "user", "vendor", "viewer", "visitor",
}  # fmt: skip
THINGS = {
    "album", "article", "artist", "book", "brand", "business", "category", "company", "course", "disease", "drug",
    "event", "film", "game", "genre", "group", "hotel", "item", "job", "keyword", "location", "movie", "order", "page",
    "paper", "place", "playlist", "post", "product", "project", "question", "recipe", "repo", "restaurant", "shop",
    "skill", "sku", "song", "store", "tag", "team", "topic", "track", "venue", "video",
}  # fmt: skip
FILLERS = {"id", "ids", "key", "no", "nr", "num", "number", "code", "name", "uuid", "fk", "idx", "index"}
SHARED_STEM = 5  # letters, as in follower and followee
FEWEST_LOOPS = 3  # a stray self-loop or two is no evidence
SAME_RANGE = 0.9  # the share of their span that two columns of one counter have in common, at least


def check_ends(
    connection: DuckDBPyConnection,
    pairs: str,
    names: tuple[str, str],
    kinds: tuple[str, str],
    tables: Collection[str] = (),
    by_graph: bool = True,
) -> None:
    """Refuse to merge the ends of the query `pairs`, with columns src and dst, where they seem to be different things.

    `names` and `kinds` are the columns' own names and types, and `tables` the names of the tables beside them.
    """
    nouns = _nouns(names[0]), _nouns(names[1])
    if any(a[:SHARED_STEM] == b[:SHARED_STEM] for a in nouns[0] for b in nouns[1]):
        return
    if (reason := _by_columns(nouns, kinds, tables)) is not None:
        shared = connection.execute(f"SELECT min(src) FROM ({pairs}) WHERE src IN (SELECT dst FROM ({pairs}))")
        example = shared.fetchall()[0][0]
    elif by_graph and (example := _chance_loop(connection, pairs, any(map(_is_text, kinds)))) is not None:
        reason = "their numbers span different ranges, and meet no more often than by chance"
    if reason and example is not None:
        raise InputError(
            f"{names[0]} and {names[1]} seem to be different things ({reason}), yet the key {example} is in both and "
            "would become one node. Name the two with --src-type and --dst-type, or give --same-type if they are one kind."
        )


def _nouns(name: str) -> set[str]:
    """The words of a name such as customer_id, CustomerID or customers, in the singular."""
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)} - FILLERS
    return set(map(_singular, words))


def _singular(word: str) -> str:
    stems = word, word.removesuffix("id"), word.removesuffix("es"), re.sub("ies$", "y", word)
    return next((stem for stem in stems if stem in PEOPLE | THINGS), word.removesuffix("s") or word)


def _by_columns(nouns: tuple[set[str], set[str]], kinds: tuple[str, str], tables: Collection[str]) -> str | None:
    if all(words & (PEOPLE | THINGS) for words in nouns) and any(words & THINGS for words in nouns):
        return "by their names"
    if all(words and words in map(_nouns, tables) for words in nouns):
        return "each has a table of its name"
    if _is_text(kinds[0]) != _is_text(kinds[1]):
        return f"one is {kinds[0]} and the other {kinds[1]}"
    return None


def _is_text(kind: str) -> bool:
    return kind.startswith(("VARCHAR", "ENUM"))


def _chance_loop(connection: DuckDBPyConnection, pairs: str, text: bool) -> int | None:
    """The key of a self-loop, if the columns look like two separate counters.

    Within one kind of node, self-loops and reciprocal edges are either ruled out or far commoner than chance.
    """
    if connection.execute(f"SELECT count(*) FROM ({pairs}) WHERE src = dst").fetchall()[0][0] < FEWEST_LOOPS:
        return None
    value = "trim({})" if text else "{}"  # on a bare column of a CSV file, DuckDB 2.0 makes try_cast a strict cast
    numbers = f"SELECT {', '.join(f'try_cast({value.format(end)} AS BIGINT) AS {end}' for end in ('src', 'dst'))} FROM ({pairs})"
    limits = connection.execute(f"SELECT min(src), min(dst), max(src), max(dst) FROM ({numbers})").fetchall()[0]
    lows, highs = limits[:2], limits[2:]
    if None in limits or min(highs) - max(lows) >= SAME_RANGE * (max(highs) - min(lows)):
        return None
    example, loops, reciprocal, expected = connection.execute(
        f"WITH e AS MATERIALIZED (SELECT DISTINCT * FROM ({numbers}) WHERE src IS NOT NULL AND dst IS NOT NULL) "
        "SELECT min(src) FILTER (WHERE src = dst), count(*) FILTER (WHERE src = dst), "
        "(SELECT count(*) FROM e a JOIN e b ON a.src = b.dst AND a.dst = b.src WHERE a.src < a.dst), "
        "(SELECT sum(o.n * i.n) FROM (SELECT src AS key, count(*)::DOUBLE AS n FROM e GROUP BY src) o "
        "JOIN (SELECT dst AS key, count(*) AS n FROM e GROUP BY dst) i USING (key)) / count(*) FROM e"
    ).fetchall()[0]
    return (
        example
        if loops >= FEWEST_LOOPS and _is_chance(loops, expected) and _is_chance(reciprocal, expected**2 / 2)
        else None
    )


def _is_chance(count: int, expected: float) -> bool:
    """Within three standard deviations and a factor of two, since degrees alone give only a rough expectation."""
    noise = 3 * math.sqrt(expected)
    return expected / 2 - noise <= count <= 2 * expected + noise
