"""Graphs with times: how the stored suggestions do on the rows that came after those of training."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import gdbembed
from benchmarks.common import Saved, arguments, show, table_of, timed
from gdbembed import Graph
from gdbembed.graph import csr
from gdbembed.graph.pairs import are_absent
from gdbembed.runtime.lists import unpack

GRAPHS = "collegemsg", "bitcoin_alpha", "jodie_wikipedia", "online_retail", "online_retail+repeats"
SHOP_CUT = np.datetime64("2011-10-10", "s").astype(float) - 1
TOP = 200  # suggestions whose confidence is checked


def divided(data, name, part):
    """The rows of training, and those after them. For `valid`, the same is done again within the first."""
    table = table_of(data, name)
    time = table["time"].to_numpy()
    time = (time.astype("datetime64[s]") if time.dtype.kind == "M" else time).astype(float)
    table = table.set_column(table.column_names.index("time"), "time", pa.array(time))
    if name == "online_retail":  # customers and products can share a number
        table = table.append_column("src_type", pa.repeat("customer", len(table)))
        table = table.append_column("dst_type", pa.repeat("product", len(table)))
        table = table.set_column(0, "src", table["src"].cast(pa.string()))
    cut = SHOP_CUT if name == "online_retail" else np.quantile(time, 0.85)
    if part == "valid":
        table, cut = table.filter(time <= cut), np.quantile(time[time <= cut], 0.85)
    return table.filter(pc.field("time") <= cut), table.filter(pc.field("time") > cut)


def pairs_of(graph, rows, repeats):
    """Packed. They are between known nodes and, without repeats, new."""
    rows = rows.filter(pc.field("weight") > 0) if "weight" in rows.column_names else rows
    kinds = ("customer", "product") if graph.nodes.types else (None, None)
    pairs = np.stack([graph.nodes.find(rows[end], kind) for end, kind in zip(("src", "dst"), kinds)])
    return np.unique(csr.pack(*pairs[:, (pairs >= 0).all(axis=0) & (repeats | are_absent(graph, pairs))]))


def one(data, name, part, model):
    name, _, repeats = name.partition("+")
    repeats = bool(repeats)
    past, future = divided(data, name, part)
    seconds, embedding = timed(lambda: gdbembed.train(Graph.from_batches(past.to_batches()), model, repeats=repeats))
    graph, metrics = embedding.graph, embedding.metrics
    starts, targets = unpack(embedding.columns["suggested"])
    suggested = csr.pack(np.repeat(np.arange(graph.num_nodes), np.diff(starts)), targets)
    new = pairs_of(graph, future, repeats)
    hits = np.isin(new, suggested)

    confidence = unpack(embedding.columns["confidence"])[1]
    surest = np.argsort(-confidence)[:TOP]
    soon = pairs_of(graph, future.filter(pc.field("time") <= metrics["period"]["until"] + metrics["horizon"]), repeats)
    plain = past.drop_columns([column for column in ("time", "weight") if column in past.column_names])
    plain_seconds, _ = timed(lambda: gdbembed.train(Graph.from_batches(plain.to_batches()), model))
    return {
        "graph": name + ", with repeats" * repeats,
        "Hits@10": hits.mean(),
        "Precision@10": hits.sum() / 10 / len(np.unique(new >> 32)),
        "reported over real": metrics["suggestions"]["hits_at_10"] / hits.mean(),
        "confidence of the top": float(confidence[surest].mean()),
        "came true": np.isin(suggested[surest], soon).mean(),
        "seconds": seconds,
        "without time and weight": plain_seconds,
    }


if __name__ == "__main__":
    parser = arguments(__doc__, GRAPHS)
    parser.add_argument("--part", choices=["valid", "test"], default="test", help="tune on valid")
    parser.add_argument("--model", default="auto")
    given, saved = parser.parse_args(), Saved("forecasts")
    one(given.data, GRAPHS[0], "valid", given.model)  # so that no timed run imports or compiles
    show("What came next", [saved(one, given.data, name, given.part, given.model) for name in given.parts or GRAPHS])
