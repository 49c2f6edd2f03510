"""What the tests of every database do: embed a graph, ask a query, and check what is stored."""

import re

import numpy as np
import pytest

import gdbembed
from tests.support.graphs import community_edges
from tests.support.stores import DuckDBStore

EDGES = community_edges(60)


def embed(db, options, name="embedding", **settings):
    embedding = gdbembed.train(
        db.read(**options), **{"model": "vbc-box", "dim": 6, "epochs": 8, "device": "cpu", **settings}
    )
    db.publish(embedding, name)
    return embedding


def client(store, db, query, **parameters):
    """Run a printed query with a plain client."""
    return store.run(db.queries([query])[query], **parameters)


def with_printed_queries(db, block):
    """A block of the manual, with each subquery in place of the comment that names it."""

    def printed(found):
        return db.queries([found[1]], subquery=True, **dict.fromkeys(re.findall(r"--(\w+)", found[2]), True))[found[1]]

    return re.sub(r"// \$ gdbembed queries DB (\w+) --subquery(.*)", printed, block)


def nodes_of(rows):
    return [row["node"] for row in rows]


def without_reasons(rows):
    return [{name: value for name, value in row.items() if name != "reason"} for row in rows]


def flags(options):
    """Graph options as command-line arguments."""
    listed = {name: value if isinstance(value, list) else [value] for name, value in options.items()}
    pairs = ((f"--{name.replace('_', '-')}", value) for name, values in listed.items() for value in values)
    return [part for pair in pairs for part in pair if part is not True]


def random_edges(seed, nodes=14, count=22):
    return sorted({(int(a), int(b)) for a, b in np.random.default_rng(seed).integers(nodes, size=(count, 2)) if a != b})


def through(cycles, node):
    """Each cycle that passes a node, from it and back."""
    return {(*cycle[(at := cycle.index(node)) :], *cycle[: at + 1]) for cycle in cycles if node in cycle}


def every_listed_key(store, db, nodes):
    """All keys in the answers of every query that lists nodes."""
    given = {"k": 500, "max_length": 3, "min_probability": 0}
    lists = ("successors", "predecessors", "suggestions_for", "similar", "shortcuts", "cycles")
    with store.kept_open():
        texts = db.queries()
        rows = [row for query in lists for node in nodes for row in store.run(texts[query], node=node, **given)]
        for query in ("suggestions", "best_suggestions", "suggestions_from", "anomalies", "back_edges", "components"):
            rows += store.run(texts[query], nodes=list(nodes), **given)
    return {key for row in rows for key in [*(row.get("path") or []), *map(row.get, ("node", "via", "src", "dst"))]}


def assert_whole(store, db):
    """The queries agree with the stored copy of whichever version is current, and the user's graph is as it was."""
    embedding = db.load()
    chances = [row["probability"] for row in client(store, db, "successors", node=9, k=500)]
    assert chances == pytest.approx([row["probability"] for row in embedding.successors(9, 500)], 1e-3)
    assert not db.changed()


def restored(store, tmp_path, how=""):
    store.run(f"EXPORT DATABASE '{tmp_path / 'backup'}' {how}")
    copy = DuckDBStore(tmp_path / "copy.duckdb")
    copy.run(f"IMPORT DATABASE '{tmp_path / 'backup'}'")
    return copy
