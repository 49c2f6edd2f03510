"""What every connector must do. Nothing here knows which database it is running on."""

import numpy as np
import pyarrow.parquet
import pytest
import torch

import gdbembed
from gdbembed import InputError, LockedError, models
from gdbembed.graph import numbering
from tests.support.databases import EDGES, client, embed, flags, nodes_of
from tests.support.graphs import community_edges, graph_of, shopping_edges


@pytest.mark.cypher
@pytest.mark.parametrize("model", [*models.NAMES, "free-codes"])
def test_every_model_answers_as_the_float64_module_does(store, db, model):
    settings = {"model": "vbc-box", "dim": 2, "d_bin": 2, "soft_codes": True, "code_penalty": 0}
    if model in models.NAMES:
        settings = {"model": model, "orientation": ("source", "target")[models.NAMES.index(model) % 2]}
    embedding = embed(db, store.load(EDGES), **settings)
    module = embedding.module.double()
    reference = module(torch.cartesian_prod(torch.arange(60), torch.arange(60)).T).detach().numpy().reshape(60, 60)
    for src, dst in [*EDGES[:3], (40, 7), (7, 40), (5, 5)]:
        assert client(store, db, "energy", src=src, dst=dst) == [
            {"energy": pytest.approx(reference[src, dst], 1e-4, 1e-4)}
        ]
    assert db.score(9, 11)["probability"] == pytest.approx(embedding.probability([9], [11])[0], 1e-4)
    present = set(EDGES) | ({edge[::-1] for edge in EDGES} if embedding.model.symmetric else set())
    for incoming in (False, True):
        energy = {
            n: reference[(n, 20) if incoming else (20, n)]
            for n in range(60)
            if n != 20 and ((n, 20) if incoming else (20, n)) not in present
        }
        rows = db.predict(20, 7, incoming=incoming)
        assert [energy[n] for n in nodes_of(rows)] == pytest.approx(sorted(energy.values())[:7], 1e-4, 1e-4)
        local = (embedding.predecessors if incoming else embedding.successors)(20, 7)
        assert [row["probability"] for row in rows] == pytest.approx([row["probability"] for row in local], 1e-3)
    assert db.published()["directed"] != embedding.model.symmetric


def test_the_result_is_that_of_the_clean_graph_in_memory(store, db):
    messy = [*EDGES[::-1], *EDGES[:5], (3, 3), (77, 77)]
    embedding = embed(db, store.load(messy, isolated=[99]))
    clean = gdbembed.train(graph_of(EDGES), "vbc-box", dim=6, epochs=8, device="cpu")
    assert (embedding.graph.ignored["duplicates"], embedding.graph.ignored["loops"]) == (5, 2)
    stored = store.vectors()
    assert sorted(stored) == list(range(60))
    for field in ("lo", "hi", "code"):
        assert np.array_equal([stored[node][field] for node in range(60)], clean.values[field])
        assert np.array_equal(db.load().values[field], clean.values[field])
    assert db.load().metrics == clean.metrics


@pytest.mark.cypher
def test_a_node_without_an_embedding_gives_null(store, db):
    embed(db, store.load(EDGES, isolated=[99]))
    store.add_edges([(100, 1)])
    for node in (99, 100, 12345):
        assert client(store, db, "energy", src=node, dst=1) == [{"energy": None}]
        assert client(store, db, "probability", src=1, dst=node) == [{"probability": None}]
        assert client(store, db, "successors", node=node, k=3) == []
    with pytest.raises(InputError, match=r"No node '123'.*include .*'12'"):
        db.score("123", 1)


@pytest.mark.parametrize(
    "odd",
    [["007", "7", "7.0", "o'neil", 'say "hi"', " é ", "a\\b", "$src", "--"], [2**53, 2**53 + 1, -(2**63), 2**63 - 1]],
)
def test_keys_keep_their_type_and_spelling(store, db, odd, tmp_path):
    keys = [*odd, *map(type(odd[0]), range(100, 160 - len(odd)))]
    embedding = embed(db, store.load([(keys[a], keys[b]) for a, b in EDGES]))
    assert sorted(store.vectors()) == sorted(keys)
    for key in odd:
        assert db.score(str(key), keys[30])["energy"] == pytest.approx(embedding.energy([key], [keys[30]])[0], 1e-4)
    assert set(nodes_of(db.predict(keys[30], 100))) >= set(odd[2:])
    db.export(tmp_path / "out.parquet")
    assert sorted(pyarrow.parquet.read_table(tmp_path / "out.parquet")["node"].to_pylist()) == sorted(keys)


@pytest.mark.cypher
def test_names_never_run_as_query_text(store, db):
    options = store.load(EDGES, names=('x"; DROP TABLE y; --`]->() {0} $k', "select `me' {}", 'from "a" `b`'))
    embed(db, options)
    assert len(db.predict(3, 4)) == 4
    for name in ("a b", "x`y", 'x"y', "a\\u0060", ""):
        with pytest.raises(InputError, match="will not do"):
            db.publish(db.load(), name)


@pytest.mark.cypher
def test_types_keep_nodes_apart_and_predictions_between_joined_types(store, db):
    edges = shopping_edges()
    embedding = embed(db, store.load(edges, types=("User", "Product")))
    assert embedding.graph.num_nodes == 70
    rows = db.predict(7, 100, node_type="User")
    assert {(row["type"], row["node"]) for row in rows} == {("Product", p) for p in range(30) if (7, p) not in edges}
    assert {row["type"] for row in db.predict(7, 5, incoming=True, node_type="Product")} == {"User"}
    assert db.predict(7, 5, node_type="Product") == []
    assert db.predict(35, 3) == db.predict(35, 3, node_type="User")
    assert db.score(35, 36)["probability"] == 0
    expected = embedding.energy([7], [7], src_type="User", dst_type="Product")[0]
    assert client(store, db, "energy", src=7, dst=7, src_type="User", dst_type="Product") == [
        {"energy": pytest.approx(expected, 1e-4)}
    ]
    with pytest.raises(InputError, match="Give its type"):
        db.predict(7)
    with pytest.raises(Exception, match="several"):
        client(store, db, "energy", src=7, dst=35, src_type=None, dst_type=None)


@pytest.mark.cypher
def test_each_pair_of_types_has_its_own_base_rate(store, db):
    edges = [("User", user, "Product", 100 + product) for user, product in shopping_edges()]
    embed(db, store.load_typed([*edges, ("User", 0, "User", 20), ("User", 1, "User", 30)]))
    embedding = db.load()
    assert [offset[:2] for offset in db.current().offsets] == [("User", "User")]
    assert sum(embedding.successors(user, 1)[0]["type"] == "User" for user in range(40)) < 3
    for incoming, listed in ((False, embedding.successors), (True, embedding.predecessors)):
        for k in (3, 100):
            expected = [row | {"probability": pytest.approx(row["probability"], 1e-4)} for row in listed(7, k)]
            assert db.predict(7, k, incoming=incoming) == expected
    expected = {"energy": embedding.energy([7], [8])[0], "probability": embedding.probability([7], [8])[0]}
    assert {name: db.score(7, 8)[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert expected["energy"] == pytest.approx(sum(row["energy"] for row in gdbembed.explain(embedding, 7, 8)), 1e-4)


@pytest.mark.cypher
def test_predictions_read_the_edges_live_through_the_users_query(store, db):
    store.load(EDGES)
    embedding = embed(db, store.query_options(10))
    assert embedding.graph.num_edges == sum(src >= 10 for src, _ in EDGES)
    before = nodes_of(db.predict(20, 6))
    store.add_edges([(20, before[0])])
    assert nodes_of(db.predict(20, 5)) == before[1:]
    assert 20 not in nodes_of(db.predict(before[0], 60, incoming=True))
    assert db.read().num_edges == embedding.graph.num_edges + 1


def test_a_short_list_is_the_head_of_a_long_one(store, db):
    embed(db, store.load(community_edges(400)))
    for node in (0, 200):
        assert db.predict(node, 15) == db.predict(node, 5000)[:15]


def test_an_undirected_graph_is_the_same_however_it_is_stored(store, db):
    results = []
    for edges in (EDGES, [edge[::-1] for edge in EDGES] + EDGES[::2]):
        results.append(embed(db, store.load(edges) | {"undirected": True}).values["lo"])
    assert np.array_equal(*results)
    neighbours = {n for edge in EDGES if 20 in edge for n in edge}
    assert set(nodes_of(db.predict(20, 100))) == set(range(60)) - neighbours


def test_another_shape_leaves_nothing_of_the_old_and_drop_nothing_at_all(store, db):
    options = store.load(EDGES)
    before = store.everything()
    embed(db, options, "other")
    embed(db, options)
    store.remove_edges([edge for edge in EDGES if 59 in edge])
    embed(db, {}, model="euclidean", dim=3)
    assert {node: list(vectors) for node, vectors in store.vectors().items()} == {node: ["point"] for node in range(59)}
    assert db.published()["version"] == 2
    db.drop()
    assert db.embeddings() == ["other"] and len(store.vectors("other")) == 60
    db.drop("other")
    store.add_edges([edge for edge in EDGES if 59 in edge])
    assert db.read(**options).num_edges == len(EDGES)
    assert store.everything()[0] == before[0] and len(store.everything()[1]) == len(before[1])


def test_drop_restores_the_database(store, db):
    options = store.load(EDGES)
    before = store.everything()
    embed(db, options), embed(db, options)
    db.drop()
    assert store.everything() == before


def test_a_name_of_the_users_is_refused_before_training(store, cli):
    options = store.load(EDGES)
    store.take_name("embedding")
    before = store.everything()
    error = cli("train", store.address, *flags(options), status=2)
    assert "already ha" in error and "Measuring" not in error
    cli("drop", store.address, "--yes", status=2)
    assert store.everything() == before


def test_a_run_that_another_overtook_does_not_publish(store, db):
    options = store.load(EDGES)
    late = gdbembed.train(db.read(**options), "vbc-box", dim=2, epochs=1)
    with gdbembed.connect(store.address) as other:
        embed(other, options)
    fresh = gdbembed.train(db.read(), "vbc-box", dim=3, epochs=1)  # a second read does not disarm the guard
    with gdbembed.connect(store.address) as third:
        for publisher in (db, third):
            with pytest.raises(LockedError):
                publisher.publish(late)
        assert db.published()["model"]["dim"] == 6
        assert (third.publish(fresh), db.publish(fresh)) == (2, 3)
        third.drop()
    with pytest.raises(LockedError):
        db.publish(fresh)


def test_an_altered_graph_is_not_taken_for_the_stored_one(store, db):
    graph = db.read(**store.load(EDGES))
    for other in (graph.reversed(), graph.undirected(), graph.without(graph.sources[:1], graph.indices[:1])):
        with pytest.raises(InputError, match="has been altered"):
            db.publish(gdbembed.train(other, "vbc-box", dim=2, epochs=1))
    assert db.embeddings() == []


def test_a_newer_stored_format_is_refused_by_name(store, db, monkeypatch):
    embed(db, store.load(EDGES))
    monkeypatch.setattr("gdbembed.storage.manifest.FORMAT", 1)
    for call in (db.load, db.drop, db.read, lambda: db.score(1, 2)):
        with pytest.raises(InputError, match="stored in format 2"):
            call()


def test_the_commands_from_import_to_drop(store, cli, tmp_path):
    file, at = tmp_path / "edges.csv", store.address
    file.write_text("source,target\n" + "".join(f"n{a},n{b}\n" for a, b in EDGES))
    assert cli("import", file, at)["rows"] == len(EDGES)
    assert "--append" in cli("import", file, at, status=2)
    assert "no embedding yet" in cli("score", at, "n1", "n2", status=2)
    cli("import", file, at, "--append")
    assert cli("inspect", at)["duplicates"] == len(EDGES)
    cli("import", file, at, "--replace")
    assert cli("inspect", at).items() >= {"nodes": 60, "edges": len(EDGES), "duplicates": 0}.items()
    trained = cli("train", at, "--model", "gbc-box", "--dim", 8, "--holdout", 0.2)
    assert (trained["outcome"], trained["version"]) == ("published", 1) and trained["metrics"]["auc"] > 0.6
    again = cli("train", at)
    assert (again["version"], again["model"], again["metrics"]) == (2, trained["model"], trained["metrics"])
    evaluation = cli("evaluate", at)
    assert evaluation["model"] == trained["metrics"] and evaluation["baselines"]["adamic_adar"]["auc"] > 0.7
    (tmp_path / "pairs.csv").write_text("src,dst,label\nn10,n11,1\nn10,n40,0\nn10,nobody,0\n")
    on_file = cli("evaluate", at, "--pairs", tmp_path / "pairs.csv")
    assert on_file.pop("auc_error") > 0.3 < on_file.pop("ap_error")
    assert on_file == {"auc": 1, "ap": 1, "pairs": 3, "unknown_pairs": 1}
    assert cli("score", at, "n10", "n11")["probability"] > cli("score", at, "n10", "n40")["probability"]
    assert len(cli("predict", at, "n10", "-k", 3)["results"]) == 3
    assert (
        store.run(cli("queries", at, "energy", text=True), src="n10", dst="n11")[0]["energy"]
        == cli("score", at, "n10", "n11")["energy"]
    )
    for command in (["status"], ["inspect"], ["evaluate"], ["predict", "n1"], ["score", "n1", "n2"], ["queries"]):
        assert cli(command[0], at, *command[1:], text=True).strip()
    assert cli("export", at, "-o", tmp_path / "out.parquet")["rows"] == 60
    assert "'embedding'" in cli("status", at, "--name", "embeding", status=2)
    assert "other data" in cli("demo", at, status=2)
    assert "--yes" in cli("drop", at, status=2)
    cli("drop", at, "--yes")
    assert cli("inspect", at)["edges"] == len(EDGES)


def test_the_demo_runs_and_runs_again(store, cli):
    assert cli("demo", store.address)["metrics"]["auc"] > 0.85
    assert "probability" in cli("demo", store.address, text=True)


def test_the_demo_never_replaces_a_graph_that_has_its_name(store, db, cli):
    source = db.import_edges(pyarrow.table({"src": ["mine"], "dst": ["yours"]}), "imports")
    assert "other data" in cli("demo", store.address, status=2)
    assert db.read(**source).keys.to_pylist() == ["mine", "yours"]


@pytest.mark.parametrize("size", [3, 6])
def test_a_small_ring_trains_without_direction(store, cli, size):
    options = flags(store.load([(n, n % size + 1) for n in range(1, size + 1)]))
    assert cli("train", store.address, *options, "--undirected")["graph"]["edges"] == size


def test_a_database_tells_about_how_large_a_graph_is(store, db, monkeypatch):
    monkeypatch.setattr("gdbembed_neo4j.reading.INTEGERS_A_PAGE", 100)
    edges = [(n, (n + step) % 3000) for n in range(3000) for step in range(1, 6)]
    options = store.load([*edges, *edges, *(edge[::-1] for edge in edges)], isolated=[-1])
    assert db.connector.size(db.source(**options)) == pytest.approx((3000, 30_000), rel=0.3)
    assert db.connector.size(db.source(**options, undirected=True)) == pytest.approx((3000, 15_000), rel=0.3)
    monkeypatch.setattr(numbering, "MAX_COUNT", 44_999)
    with pytest.raises(InputError, match="more than 44,999 edges"):
        db.connector.size(db.source(**options))
