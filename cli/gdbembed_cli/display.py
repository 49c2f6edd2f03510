"""Documents as text for people. Users' text is printed as it is, but for control characters."""

from collections.abc import Mapping, Sequence
from typing import Any

from gdbembed.errors import amount

Document = dict[str, Any]
UNDIRECTED = "This embedding knows no direction: an answer holds for both ways round."
MEASURES = {"auc": "AUC", "ap": "AP", "mrr": "MRR", "hits_at_10": "Hits@10"}


def cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4f}" if 1e-3 <= abs(value) < 1e5 or not value else f"{value:.2e}"
    if isinstance(value, list):
        return ", ".join(map(cell, value))
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(value))


def table(rows: Sequence[Mapping[str, Any]], empty: str = "Nothing found.") -> None:
    if not rows:
        print(empty)
        return
    columns = [[name, *(cell(row.get(name)) for row in rows)] for name in rows[0]]
    padded = [[text.ljust(max(map(len, column))) for text in column] for column in columns]
    for line in zip(*padded):
        print("  ".join(line).rstrip())


def facts(pairs: Mapping[str, Any]) -> None:
    width = max(map(len, pairs))
    for name, value in pairs.items():
        print(f"{name.ljust(width)}  {cell(value)}")


def model_name(model: Document) -> str:
    return model["name"] + "".join(f", {key} {model[key]}" for key in ("dim", "d_bin", "k") if key in model)


def quality(metrics: Document) -> str:
    if "auc" not in metrics:
        return "not measured: no edges were held out"
    figures = ", ".join(f"{label} {metrics[key]:.4f}" for key, label in MEASURES.items())
    return f"{figures}, on {metrics['held_out_edges']:,} held-out edges"


def message(document: Document) -> None:
    print(document["message"])


def inspection(document: Document) -> None:
    left_out = {"duplicates": "duplicates", "loops": "loops", "null_ends": "NULL ends", "unknown_ends": "unknown ends"}
    types = ", ".join(f"{count:,} {name}" for name, count in document["types"].items())
    facts(
        {
            "nodes": f"{document['nodes']:,}" + (f" ({types})" if types else ""),
            "nodes without edges": f"{document['isolated']:,}",
            "edges": f"{document['edges']:,} {'directed' if document['directed'] else 'undirected'}",
            **{label: f"{document[key]:,}" for key, label in left_out.items() if key in document},
            "cyclicity": f"{document['cyclicity']:.3f} of edges, {document['cyclic_nodes']:.3f} of nodes",
            "transitivity": f"{document['transitivity']:.3f}"
            + ("" if document["transitivity_exact"] else " (sampled)"),
            "reciprocity": f"{document['reciprocity']:.3f}",
            "memory to train": amount(document["memory_bytes"]),
        }
    )


def outcome(document: Document) -> None:
    print(f"Published version {document['version']} of {document['name']} in {document['seconds']:.1f} s.")
    facts({"model": model_name(document["model"]), "quality": quality(document["metrics"])})
    direction(document)


def direction(document: Document) -> None:
    if not document["directed"]:
        print(UNDIRECTED)


def evaluation(document: Document) -> None:
    if "pairs" in document:
        unknown = f"{document['unknown_pairs']:,}, ranked last"
        facts(
            {
                "AUC": document["auc"],
                "AP": document["ap"],
                "pairs": f"{document['pairs']:,}",
                "with an unknown node": unknown,
            }
        )
        return
    model = document["model"]
    methods = {"embedding": model, **document["baselines"]}
    table(
        [{"method": name, **{label: row.get(key) for key, label in MEASURES.items()}} for name, row in methods.items()]
    )
    print(
        f"On {model['held_out_edges']:,} edges that the measured model never saw, {model['ranked_edges']:,} of them ranked."
    )


def score(document: Document) -> None:
    facts({key: document[key] for key in ("energy", "probability")})
    direction(document)


def results(document: Document) -> None:
    table(document["results"])
    direction(document)


def queries(document: Document) -> None:
    texts, comment = document["queries"], {"sql": "--", "cypher": "//"}[document["language"]]
    print("\n\n".join(f"{comment} {name}\n{text}" if len(texts) > 1 else text for name, text in texts.items()))


def status(document: Document) -> None:
    graph = document["graph"]
    facts(
        {
            "embedding": f"{document['name']}, version {document['version']}, published {document['published']}",
            "model": model_name(document["model"]) + f" ({document['numbers']} numbers a node)",
            **({} if document["curvature"] is None else {"curvature": document["curvature"]}),
            "graph": f"{graph['nodes']:,} nodes, {graph['edges']:,} edges",
            "quality": quality(document["metrics"]),
            "other embeddings": [name for name in document["embeddings"] if name != document["name"]] or None,
        }
    )
    direction(document)


def demo(document: Document) -> None:
    outcome(document)
    for example in document["examples"]:
        print(f"\n{example['question']}\n$ {example['command']}")
        if example.get("query"):
            print(f"> {example['query']}")
        table(example["results"])
