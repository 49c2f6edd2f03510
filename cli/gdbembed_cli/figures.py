"""Measured quality as text."""

from gdbembed.workflows.verdict import period_facts, relation_rows
from gdbembed_cli.text import Document, facts, table

MEASURES = {"auc": "AUC", "ap": "AP", "mrr": "MRR", "mrr_at_10": "MRR@10", "hits_at_10": "Hits@10"}


def figure(figures: Document, name: str) -> str | None:
    """With its standard error, which format 1 has only for some."""
    if name not in figures:
        return None
    error = figures.get(f"{name}_error")
    return f"{figures[name]:.3f}" + ("" if error is None else f" ± {max(error, 0.001):.3f}")


def _brief(metrics: Document) -> str:
    figures = ", ".join(f"{MEASURES[name]} {figure(metrics, name)}" for name in ("auc", "mrr"))
    folds = f" in {metrics['folds']} folds" if metrics.get("folds", 1) > 1 else ""
    return f"{figures}, on {metrics['held_out_edges']:,} edges{folds}"


def quality(document: Document) -> Document:
    """The model's own figures, by their kind."""
    metrics, found = document["metrics"], {}
    if "auc" in metrics:
        carried = f" (carried forward from {document['measured']})" if metrics.get("carried_forward") else ""
        found["on the last period" if "period" in metrics else "on hidden edges"] = _brief(metrics) + carried
    if "auc" in metrics.get("new_edges", {}):
        found["on new edges"] = _brief(metrics["new_edges"])
    found |= apart(metrics) | period_facts(metrics)
    if arrived := document.get("arrivals"):
        hits = figure(arrived, "hits_at_10")
        found["the version before"] = f"Hits@10 {hits} on the {arrived['edges']:,} edges that arrived since"
    if metrics.get("stored_both_ways") and "period" not in metrics:
        found["direction"] = "each edge is stored both ways, so both were hidden together; --undirected says so"
    return found


def apart(metrics: Document) -> Document:
    """The suggestions that are measured on their own."""
    kinds = {
        "incoming": "incoming suggestions",
        "cold": "from nodes with no edge",
        "cold_incoming": "to nodes with no edge",
    }
    return {kind: f"Hits@10 {figure(metrics[name], 'hits_at_10')}" for name, kind in kinds.items() if name in metrics}


def evaluation(document: Document) -> None:
    if "pairs" in document:
        _on_file(document)
        return
    if period := period_facts(document["model"]):
        facts(period)
        print()
    _methods(document, "new edges of the last period" if period else "hidden edges")
    if "new_edges" in document:
        _methods(document["new_edges"], "edges that came with the last refresh")
    if others := apart(document["model"]):
        facts(others)
        print()
    print(document["verdict"])


def _on_file(document: Document) -> None:
    counts = {"pairs": f"{document['pairs']:,}"}
    if "model" in document:
        _methods(document, "new edges of the file")
        counts["trained on"] = f"{document['trained_pairs']:,}, left out"
    figures = {MEASURES[name]: figure(document, name) for name in ("auc", "ap") if name in document}
    unknown = f"{document['unknown_pairs']:,}, {'ranked last' if figures else 'left out'}"
    facts(figures | counts | {"with an unknown node": unknown})


def _methods(document: Document, edges: str) -> None:
    model = document["model"]
    methods = {
        "embedding": model,
        **{name: model[name] for name in ("suggestions",) if name in model},
        **document["baselines"],
    }
    if "repeats" in model:
        lists = {name: row for name, row in methods.items() if name != "embedding"}
        if lists:
            _table(lists, "edges of the last period, repeats included")
        _table({"embedding": model}, edges)
    elif "auc" in model:
        apart = ", leaving out those whose reverse was in training" if "link_backs" in model else ""
        _table(methods, f"{edges}{apart}")
    if "link_backs" in model:
        _table(
            {name: row.get("link_backs", {}) for name, row in methods.items()}, f"{edges} whose reverse was in training"
        )
    if rows := relation_rows(model, document["baselines"]):
        print("Hits@10 for each relation, on all of its test edges:")
        table(rows)
        print()


def _table(methods: Document, edges: str) -> None:
    model = next(iter(methods.values()))
    print(
        f"On {model['held_out_edges']:,} {edges} (the model and baselines rank {model['ranked_edges']:,}), ± a standard error:"
    )
    table(
        [
            {"method": name, **{label: figure(row, key) for key, label in MEASURES.items()}}
            for name, row in methods.items()
        ]
    )
    print()
