"""Random histories of a user's edits and our commands. After each step, every answer is compared with NetworkX."""

import os
import random

import networkx as nx
import pytest

import gdbembed
from gdbembed import InputError
from gdbembed.workflows import jobs
from tests.support.databases import random_edges, through

SEEDS, STEPS, KEYS = int(os.environ.get("GDBEMBED_TEST_HISTORIES", 2)), 30, range(18)
pytestmark = pytest.mark.usefixtures("kept_open")


def proper(graph):
    """The graph that is embedded: without self-loops, and without the nodes that had no other edge."""
    return nx.DiGraph([edge for edge in graph.edges if edge[0] != edge[1]])


class History:
    def __init__(self, store, db, seed):
        self.store, self.db, self.random = store, db, random.Random(seed)
        self.now = nx.DiGraph(random_edges(seed))
        self.options = store.load(list(self.now.edges))
        self.options = store.query_options(0) if seed % 2 else self.options
        self.versions = []  # the graph of each stored version, the current one last
        self.touched = set()  # nodes whose values the user's edits may have taken along, until our next write
        self.train()

    # What the user does.

    def insert(self):
        edges = [tuple(self.random.choices(KEYS, k=2)) for _ in range(3)]
        edges += [(edges[0][0],) * 2] * (self.random.random() < 0.2)
        self.store.add_edges(edges)
        self.now.add_edges_from(edges)

    def delete_edges(self):
        if len(proper(self.now).edges) > 8:
            edges = self.random.sample(sorted(self.now.edges), 2)
            self.store.remove_edges(edges)
            self.now.remove_edges_from(edges)
            self.now.remove_nodes_from(list(nx.isolates(self.now)))

    def delete_node(self):
        if len(proper(self.now).edges) > 16:
            self.store.remove_node(node := self.some_node())
            self.now.remove_node(node)
            self.now.remove_nodes_from(list(nx.isolates(self.now)))
            self.touched.add(node)

    def rename(self):
        old, new = self.some_node(), self.random.choice([key for key in range(25) if key not in self.now])
        self.store.remove_node(new)
        self.store.rename_node(old, new)
        nx.relabel_nodes(self.now, {old: new}, copy=False)
        self.touched |= {old, new}

    def overwrite(self):
        self.store.overwrite_node(node := self.some_node())
        self.touched.add(node)

    def some_node(self):
        return self.random.choice(sorted(self.now))

    # What we do.

    def train(self):
        model = self.random.choice(["vbc-box", "gumbel-box", "euclidean"])
        jobs.train(self.db, source=self.options, settings={"model": model, "dim": 3, "epochs": 2}, device="cpu")
        self.wrote([*self.versions, proper(self.now)])

    def refresh(self):
        if not self.versions:
            self.train()
        same = self.is_as_published()
        outcome = gdbembed.refresh(self.db, device="cpu")["outcome"]
        assert outcome in (("unchanged", "repaired") if same else ("published", "rejected"))
        if outcome != "rejected":
            self.wrote(self.versions if same else [*self.versions, proper(self.now)])

    def rollback(self):
        if len(self.versions) < 2:
            with pytest.raises(InputError, match=r"no previous version|no embedding"):
                self.db.rollback()
        else:
            self.db.rollback()
            self.wrote(self.versions[:-1])

    def drop(self):
        if self.versions and self.random.random() < 0.5:
            self.db.drop()
            self.versions = []

    def wrote(self, versions):
        self.versions = versions[-3:]
        self.touched = set(self.versions[-1]) - set(self.now)  # there may have been no node to write to
        self.texts = self.db.queries()

    # What must hold.

    def is_as_published(self):
        return set(self.versions[-1].edges) == set(proper(self.now).edges)

    def ask(self, query, **given):
        return self.store.run(self.texts[query], k=100, **given)

    def check_exact_answers(self, nodes):
        now, then = self.now, self.versions[-1]
        assert self.db.changed() != self.is_as_published()
        for src, dst in zip(nodes, nodes[1:] + nodes[:1]):
            closes = src == dst or (src in now and dst in now and nx.has_path(now, dst, src))
            assert self.ask("closes_cycle", src=src, dst=dst) == [{"closes_cycle": closes}]
            (reaches,) = self.ask("reaches", src=src, dst=dst)[0].values()
            known = src in then and dst in then
            if known and not {src, dst} & self.touched:
                assert reaches == nx.has_path(then, src, dst)
            elif reaches is not None:  # one that a database lists without an edge reaches only itself
                alone = any(node not in proper(now) for node in (src, dst))
                assert (known and reaches == nx.has_path(then, src, dst)) or (alone and reaches == (src == dst))
            found = self.ask("cycles", node=src, max_length=5, min_probability=1)
            assert {tuple(row["path"]) for row in found if not any(row["predicted"])} == through(
                nx.simple_cycles(now, 5), src
            )
        cyclic = [part for part in nx.strongly_connected_components(now) if now.subgraph(part).size()]
        assert sorted(sorted(row["members"]) for row in self.db.cyclic_components(100)["results"]) == sorted(
            map(sorted, cyclic)
        )
        stored, live = (
            {(row["src"], row["dst"]) for row in rows} for rows in (self.ask("back_edges"), self.db.live_back_edges())
        )
        assert set(nx.selfloop_edges(now)) <= stored <= set(now.edges) >= live
        for back in [live, stored] if self.is_as_published() and not self.touched else [live]:
            assert nx.is_directed_acyclic_graph(nx.restricted_view(now, [], back))

    def check_lists(self, node):
        embedding = self.db.load()
        keys, now = embedding.graph.keys.to_pylist(), self.now if embedding.directed else self.now.to_undirected()
        assert keys == sorted(self.versions[-1])

        def assert_open(found, pairs):
            """The answer has those of the pairs that are no edge, between nodes that are still in the graph."""
            expected = {(a, b) for a, b in pairs if a != b and a in now and b in now and not now.has_edge(a, b)}
            assert {pair for pair in expected if not self.touched & set(pair)} <= set(found) <= expected

        guesses = [
            (keys[at], keys[b])
            for at, targets in enumerate(embedding.columns["suggested"].to_pylist())
            for b in targets
        ]
        assert_open([(row["src"], row["dst"]) for row in self.ask("suggestions")], guesses)
        own = [(node, row["dst"]) for row in self.ask("suggestions_for", node=node)]
        had_edges = node in keys and embedding.present.out_degree[keys.index(node)] > 0
        if had_edges and node not in self.touched:
            assert_open(own, [pair for pair in guesses if pair[0] == node])
        else:  # it may get more, from the edges that it has now
            assert_open(own, own)
        others = keys if node in keys else []
        assert_open([(node, row["node"]) for row in self.ask("successors", node=node)], [(node, b) for b in others])
        assert_open([(row["node"], node) for row in self.ask("predecessors", node=node)], [(a, node) for a in others])
        two_steps = [(node, b) for b in others if node in now and any(now.has_edge(middle, b) for middle in now[node])]
        assert_open([(node, row["node"]) for row in self.ask("shortcuts", node=node)], two_steps)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_answer_holds_and_the_users_data_stays_through_a_random_history(store, db, seed):
    history = History(store, db, seed)
    edits = [
        history.insert,
        history.insert,
        history.delete_edges,
        history.delete_node,
        history.rename,
        history.overwrite,
    ]
    commands = [history.train, history.refresh, history.refresh, history.rollback, history.drop]
    for step in history.random.choices(edits + commands, k=STEPS):
        print(step.__name__)
        before = store.users_own()
        step()
        assert step in edits or store.users_own() == before
        if history.versions:
            nodes = history.random.choices(sorted({*history.now, *history.versions[-1], 99}), k=3)
            with store.kept_open():
                history.check_exact_answers(nodes)
                history.check_lists(nodes[0])
