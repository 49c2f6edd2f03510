"""Knowledge graphs: filtered MRR over heads and tails, with defaults and only the training file."""

import itertools
import json
import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np

import gdbembed
from benchmarks.common import Saved, arguments, measured, median_seconds, new_state, show, table_of, timed
from gdbembed import Graph
from gdbembed.evaluation.metrics import rank_among, standard_error
from gdbembed.graph.steps import Steps, both_ways
from gdbembed.graph.triples import all_triples, grouped
from gdbembed.suggestions.relational.stored import stored_lists

GRAPHS = ("wn18rr", "fb15k237", "codex_m")
LISTED = 100  # suggestions that are asked for, beside the other right answers. An answer beyond them counts as a miss


def task(data, name, part, most):
    """The training graph; the queries and answers of at most so many edges of a part; and every right answer."""
    tables = {split: table_of(data, f"{name}.{split}") for split in ("train", "valid", "test")}
    graph = Graph.from_edges(tables["train"]["src"], tables["train"]["dst"], rel=tables["train"]["rel"])
    number = {relation: at for at, relation in enumerate(graph.relations)}
    triples = {
        split: np.stack(
            [*(graph.nodes.find(table[end]) for end in ("src", "dst")), [number[r] for r in table["rel"].to_pylist()]]
        )
        for split, table in tables.items()
    }
    known = defaultdict(list)
    queries, answers = both_ways(np.hstack([triples["valid"], triples["test"]]))
    for node, label, answer in zip(*queries.tolist(), answers.tolist()):
        known[node, label] += [answer] if answer >= 0 else []
    some = np.random.default_rng(0).permutation(triples[part].shape[1])[:most]
    return graph, *both_ways(triples[part][:, some]), known


def by_energies(rows_of, graph, queries, answers, known):
    """Reciprocal ranks, from a function that gives the energies of some nodes' edges of a label. An unknown node is a miss."""
    found, steps = np.zeros(len(answers)), Steps.of(all_triples(graph), graph.num_nodes)
    asked = np.flatnonzero((queries[0] >= 0) & (answers >= 0))
    for label, places in grouped(queries[1, asked]):
        for at, row in zip(asked[places], rows_of(queries[0, asked[places]], label)):
            node, energy = queries[0, at], row[answers[at]]
            row[steps.ends_of(node, label)] = row[known[node, label]] = np.nan
            found[at] = 1 / rank_among(energy, row)
    return found


def by_the_model(embedding, *asked):
    def rows_of(nodes, label):
        return (row for _, block in embedding.relation_scorer.along(label).rows(nodes) for row in block)

    return by_energies(rows_of, embedding.graph, *asked)


def by_stored_lists(embedding, queries, answers, known):
    found = np.zeros(len(answers))
    asked = np.flatnonzero((queries[0] >= 0) & (answers >= 0))
    for at, stored in zip(asked, stored_lists(embedding.columns, queries[:, asked]).tolist()):
        listed = [node for node in stored if node == answers[at] or node not in known[tuple(queries[:, at].tolist())]]
        found[at] = 1 / (1 + listed.index(answers[at])) if answers[at] in listed else 0
    return found


def by_suggestions(embedding, queries, answers, known):
    found = np.zeros(len(answers))
    keys = embedding.graph.keys.to_pylist()
    for at in np.flatnonzero((queries[0] >= 0) & (answers >= 0)):
        node, label = queries[:, at].tolist()
        others = {keys[other] for other in known[node, label] if other != answers[at]}
        rows = embedding.suggest(
            keys[node], LISTED + len(others), rel=embedding.graph.relations[label // 2], incoming=label % 2
        )
        listed = [row["node"] for row in rows if row["node"] not in others]
        found[at] = 1 / (1 + listed.index(keys[answers[at]])) if keys[answers[at]] in listed else 0
    return found


def one(data, name, model, part, most):
    graph, *asked = task(data, name, part, most)
    seconds, embedding = timed(lambda: gdbembed.train(graph, model, suggestions=10 * (model == "auto")))
    row = {"graph": name, "model": embedding.model.name, "seconds": seconds, "epochs": embedding.record.epochs}
    for method, rank in {"alone": by_the_model, **({"suggestions": by_suggestions} if model == "auto" else {})}.items():
        found = rank(embedding, *asked)
        row[method] = f"{found.mean():.3f} ± {standard_error(found.reshape(2, -1).mean(axis=0)):.3f}"
    if model == "auto":
        tails = asked[0][1] % 2 == 0
        row["MRR@10 of tails, kept by stored lists"] = (
            by_stored_lists(embedding, *asked)[tails].sum() / found[tails & (found >= 0.1)].sum()
        )
        row["stored for each edge"] = len(embedding.columns["suggested"].flatten()) / graph.num_edges
    return row


def step(data):
    """The fused step at 128 parameters and as many candidates, on a graph with its relations and with them merged."""
    graph, rows = task(data, "codex_m", "valid", 1)[0], []
    for model, negatives in itertools.product(("vector", "gumbel-box"), (32, 512)):
        rates = {}
        for name, edges in (("merged", replace(graph, table=None)), ("with relations", graph)):
            run = new_state(edges, model=model, params=128, negatives=negatives)
            rates[name] = run.edges_per_epoch / median_seconds(run.epoch, 3)
        rows.append(
            {"model": model, "negatives": negatives, **rates, "ratio": rates["with relations"] / rates["merged"]}
        )
    show("Edges a second", rows)


def in_a_process(data, name, model, part, most):
    run = measured(
        [sys.executable, "-m", "benchmarks.relations", data, name, "--one", model, "--part", part, "--most", most]
    )
    return json.loads(run.output) | {"peak GB": run.resident / 1e9}


if __name__ == "__main__":
    parser = arguments(__doc__, (*GRAPHS, "step"))
    parser.add_argument("--part", choices=["valid", "test"], default="test", help="tune on valid")
    parser.add_argument("--most", type=int, default=2000, help="edges of that part, drawn at random")
    parser.add_argument("--models", nargs="+", default=["auto", "gumbel-box"])
    parser.add_argument("--one", metavar="MODEL", help="print one model's figures")
    given = parser.parse_args()
    if given.one:
        print(json.dumps(one(given.data, given.parts[0], given.one, given.part, given.most)))
    else:
        saved, parts = Saved("relations"), given.parts or (*GRAPHS, "step")
        cases = itertools.product(given.models, [name for name in GRAPHS if name in parts])
        show(
            "Filtered MRR",
            [saved(in_a_process, given.data, name, model, given.part, given.most) for model, name in cases],
        )
        if "step" in parts:
            step(given.data)
