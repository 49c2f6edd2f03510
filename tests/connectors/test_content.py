"""Nodes' text, features and display names, in each database."""

import numpy as np
import pytest

import gdbembed
from gdbembed import InputError
from tests.support.databases import client, embed, flags, nodes_of
from tests.support.topics import COLD, TOPICS, catalogue, topic

EDGES, NODES = catalogue()
pytestmark = pytest.mark.usefixtures("kept_open")


def test_nodes_with_no_edge_are_embedded_suggested_and_refreshed(store, db, cli, tmp_path):
    options = store.load_nodes(store.load(EDGES), **NODES)
    embed(db, options | {"text": "about", "display": "title"})
    manifest, new = db.current(), COLD[0]
    assert (manifest.graph.cold, manifest.graph.empty) == (len(COLD), {"about": 2})
    assert manifest.metrics["cold"]["hits_at_10"] > 0.5 and not db.changed()
    rows = db.suggest(new, 5)
    assert {topic(row["dst"]) for row in rows} == {topic(new)} and "text and features" in rows[0]["reason"]
    assert [row["dst"] for row in rows] == nodes_of(db.load().suggest(new, 5))
    assert new in [row["src"] for row in db.suggest(rows[0]["dst"], incoming=True)]
    assert {topic(node) for node in nodes_of(db.predict(new, 3) + db.similar(new, 3))} == {topic(new)}
    assert new in {row["src"] for row in client(store, db, "suggestions")} and not db.reaches(new, 0)

    assert topic(cli("suggestions-from", store.address, 8, 16)["results"][0]["dst"]) == topic(8)
    shown = cli("similar", store.address, new, "-k", 1)["results"][0]
    assert shown["node_name"] == f"<b>thing {shown['node']}"
    assert f"{EDGES[0][1]} (<b>thing" in cli("path", store.address, *EDGES[0], text=True)
    gdbembed.report(db, tmp_path / "page.html")
    assert "(&lt;b&gt;thing" in (tmp_path / "page.html").read_text()

    store.set_node_value("about", NODES["about"][1], new)
    assert db.changed() and gdbembed.refresh(db)["change"]["start"] == "warm"
    assert {topic(row["dst"]) for row in db.suggest(new, 5)} == {topic(1)} != {topic(new)}
    store.add_edges([(new, target) for source, target in EDGES if source == 2])
    assert {topic(row["dst"]) for row in db.suggest(new, 3)} == {topic(2)}
    store.add_edges([(COLD[3], db.suggest(COLD[3], 1)[0]["dst"])])
    arrivals = gdbembed.refresh(db)["arrivals"]
    assert arrivals["unknown_share"] == 0 and arrivals["hits_at_10"] * arrivals["edges"] == pytest.approx(1)
    assert cli("train", store.address, "--no-content", "--no-suggestions")["graph"]["cold"] == 0


def test_features_are_lists_of_one_length(store, db, cli):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(TOPICS, 8))[[topic(key) for key in NODES["id"]]] + random.normal(
        0, 0.2, (len(NODES["id"]), 8)
    )
    options = store.load_nodes(store.load(EDGES), **NODES, vector=vectors.tolist())
    alike = db.read(**options, features="vector").content.alike[[COLD[0]]]
    assert {topic(node) for node in alike.indices[alike.data > 0.9]} == {topic(COLD[0])}
    assert "lists of numbers" in cli("train", store.address, *flags(options), "--features", "about", status=2)
    assert "title" in cli("train", store.address, *flags(options), "--text", "titel", status=2)
    store.set_node_value("vector", [1.0, 2.0], 5)
    with pytest.raises(InputError, match="0 has 8 and 5 has 2"):
        db.read(**options, features="vector")


def test_with_relations_the_reason_names_the_text(duckdb_store):
    options = duckdb_store.load_rows(
        a=[a for a, _ in EDGES], b=[b for _, b in EDGES], kind=[f"TO_{b % 2}" for _, b in EDGES]
    )
    with gdbembed.connect(duckdb_store.address) as db:
        embed(db, duckdb_store.load_nodes(options, **NODES) | {"text": "about"}, model="vector", epochs=3)
        (row,) = db.suggest(COLD[1], 1)
        assert (topic(row["dst"]), row["rel"], row["rank"]) == (topic(COLD[1]), "TO_1", 1) and "text" in row["reason"]
