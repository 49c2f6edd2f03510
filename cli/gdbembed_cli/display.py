"""Each command's document as text for people."""

from typing import Any

from gdbembed.runtime.errors import amount
from gdbembed.runtime.spans import in_words
from gdbembed.workflows.verdict import record_rows
from gdbembed_cli.figures import figure, quality
from gdbembed_cli.text import Document, cell, facts, table

UNDIRECTED = "This embedding knows no direction: an answer holds for both ways round."


def model_name(model: Document) -> str:
    return model["name"] + "".join(f", {key} {model[key]}" for key in ("dim", "d_bin", "k") if key in model)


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
            **{_edge_set(row): f"{row['edges']:,}" for row in document["edge_sets"] if row["src_type"] or row["rel"]},
            **{label: f"{document[key]:,}" for key, label in left_out.items() if key in document},
            **{kind.replace("_", " "): f"{count:,}" for kind, count in document.get("odd_values", {}).items()},
            "cyclicity": f"{document['cyclicity']:.3f} of edges, {document['cyclic_nodes']:.3f} of nodes",
            "transitivity": f"{document['transitivity']:.3f}"
            + ("" if document["transitivity_exact"] else " (sampled)"),
            "reciprocity": f"{document['reciprocity']:.3f}",
            "memory to train": "{}, or {} with the edges on disk; {} is free".format(
                *(amount(document[f"memory_bytes{kind}"]) for kind in ("", "_spilled", "_free"))
            ),
        }
    )


def _edge_set(row: Document) -> str:
    arrow = "→" if row["rel"] is None else f"-{cell(row['rel'])}→"
    return f"  {cell(row['src_type'])} {arrow} {cell(row['dst_type'])}" if row["src_type"] else f"  {cell(row['rel'])}"


def outcome(document: Document) -> None:
    version = f"version {document['version']} of {document['name']}"
    if document["outcome"] != "published":
        print(f"{document['outcome'].capitalize()}: {version} stays. {document.get('reason', '')}".rstrip())
        if document.get("repaired"):
            print(f"It was written again, since {document['repaired']}.")
        return
    print(f"Published {version} in {document['seconds']:.1f} s.")
    facts(
        {
            "model": model_name(document["model"]),
            **_relations(list(document["relations"])),
            **quality(document),
            **remarks(document),
        }
    )
    direction(document)
    print(document["verdict"])


def _relations(names: list[str]) -> Document:
    return {"relations": _some(names, 8)} if len(names) > 1 else {}


def remarks(document: Document) -> Document:
    change = "{start} start; edges +{edges_added:,} -{edges_removed:,}, nodes +{nodes_added:,} -{nodes_removed:,}"
    found = {"refreshed": change.format(**document["change"])} if document.get("change") else {}
    if altered := (document.get("change") or {}).get("edges_altered"):
        found["refreshed"] += f"; {altered:,} edges have another time or weight, or happened again"
    return found | {key: document[key] for key in ("advice", "unreadable") if document.get(key)}


def selection(document: Document) -> None:
    parts = {
        "nll": "-log p(y|z)",
        "nll_error": "±",
        "edge_normaliser": "log C_y",
        "prior": "-log p(z)",
        "prior_normaliser": "log C_z",
    }
    parts |= {"code_length": "DNML", "aic": "AIC", "bic": "BIC", "mismatch": "mismatch"}
    rows = [
        {key: row[key] for key in ("space", "dim", "d_bin", "curvature")}
        | {label: None if row[key] is None or row["dropped"] else f"{row[key]:,.0f}" for key, label in parts.items()}
        | {
            "AUC": row["auc"],
            "MRR": row["mrr"],
            "": "dropped" if row["dropped"] else "chosen" if i == 0 else "tie" if row["tied"] else "",
        }
        for i, row in enumerate(document["candidates"])
    ]
    table([{key: value for key, value in row.items() if any(other[key] is not None for other in rows)} for row in rows])
    print(
        f"\nCode lengths are in nats, with variances of at least {document['sigma_min']}. A tie is with the best held-out score."
    )
    print(document["reason"])
    if interval := document["chosen"]["curvature_interval"]:
        sampled = "{median:.3g}, with a 95% interval from {low:.3g} to {high:.3g}, on {nodes:,} nodes".format(
            **interval
        )
        print(f"The fit's curvature is {document['chosen']['curvature']:.3g}. Sampling the points gives {sampled}.")
    if document["outcome"] == "published":
        outcome(document)


def direction(document: Document) -> None:
    if not document["directed"]:
        print(UNDIRECTED)


def score(document: Document) -> None:
    facts({key: document[key] for key in ("energy", "probability")})
    if "dimensions" in document:
        print()
        table(document["dimensions"])
    direction(document)


def results(document: Document) -> None:
    rows = document["results"]
    columns = [{name: value for name, value in row.items() if name != "reason"} for row in rows]
    table(columns, below=[row["reason"] for row in rows if "reason" in row])
    if "note" in document:
        print(document["note"])
    if "written" in document:
        print(f"Wrote {document['written']:,} relationships.")
    direction(document)


def rows(document: Document) -> None:
    table(document["results"])


def _with_names(row: Document, column: str) -> list[str]:
    names = row.get(f"{column}_names") or [None] * len(row[column])
    return [cell(key) + (f" ({cell(name)})" if name else "") for key, name in zip(row[column], names)]


def path(document: Document) -> None:
    print(" → ".join(_with_names(document, "path")) if document["path"] else "no path")


def components(document: Document) -> None:
    table(document["results"], "The graph is acyclic.")


def reaches(document: Document) -> None:
    print(f"{'Yes' if document['reaches'] else 'No'}, in the graph as published at {document['published']}.")
    print("Now: ", end="")
    path(document)


def cycles(document: Document) -> None:
    if "components" in document:
        print(f"{document['nodes_on_cycles']:,} nodes lie on a cycle, in {document['components']:,} components.")
        listed = [row | {"members": _some(_with_names(row, "members"))} for row in document["results"]]
        table([{key: row[key] for key in row if key != "members_names"} for row in listed], "The graph is acyclic.")
    elif "node" in document:
        within = f" of at most {document['max_length']} edges" if document["max_length"] else ""
        table(list(map(_cycle, document["results"])), f"No cycle{within} found.")
    else:
        table(document["results"], "The graph is acyclic.")
    if document["found"] > len(document["results"]):
        print(f"These are the first {len(document['results'])} of {document['found']:,}; -k shows more.")
    if not document.get("complete", True):
        print(
            "The search stopped early, so there may be others. A lower --max-length or higher --min-probability narrows it."
        )


def _some(members: list[Any], most: int = 5) -> str:
    return cell(members[:most]) + (f" and {len(members) - most:,} more (see --json)" if len(members) > most else "")


def _cycle(row: Document) -> Document:
    names = [f"-{cell(name)}" for name in row.get("rel", [])] or [""] * len(row["predicted"])
    steps = zip(_with_names(row, "path")[1:], row["predicted"], names)
    hops = (f" {name}{'-?→' if guessed else '→'} {cell(node)}" for node, guessed, name in steps)
    return {
        "probability": row["probability"],
        "cycle (-?→ is a predicted edge)": _with_names(row, "path")[0] + "".join(hops),
    }


def queries(document: Document) -> None:
    texts, comment = document["queries"], {"sql": "--", "cypher": "//"}[document["language"]]
    print("\n\n".join(f"{comment} {name}\n{text}" if len(texts) > 1 else text for name, text in texts.items()))


def status(document: Document) -> None:
    graph = document["graph"]
    facts(
        {
            "embedding": f"{document['name']}, version {document['version']}, published {document['published']}",
            "model": model_name(document["model"]) + f" ({document['params_per_node']} parameters per node)",
            **({} if document["curvature"] is None else {"curvature": document["curvature"]}),
            "graph": f"{graph['nodes']:,} nodes, {graph['edges']:,} edges",
            **_relations([relation["name"] for relation in document["relations"]]),
            **{name: document["source"][name] for name in ("time", "weight") if document["source"][name]},
            "changed since": document["changed"],
            **({"repair due": f"{document['repair']}; run `gdbembed refresh`"} if document["repair"] else {}),
            "quality": document["verdict"],
            **quality(document),
            **remarks(document),
            "gate": ", ".join(f"{name.replace('_', '-')} {value}" for name, value in document["policy"].items()),
            "other embeddings": [name for name in document["embeddings"] if name != document["name"]] or None,
        }
    )
    direction(document)
    print()
    states = dict.fromkeys(document["kept"], "kept") | {
        document["version"]: "current",
        document["previous"]: "previous",
    }
    table([_version(version, states.get(version["version"], "")) for version in reversed(document["versions"])])
    if document["track_record"]:
        print("\nHow each version's suggestions did on the edges that the next refresh found:")
        table(record_rows(document["track_record"]))
    if document["rejected"]:
        print()
        table(
            [
                {"rejected": run["at"], "runs": run["runs"], "version kept": run["version"], "reason": run["reason"]}
                for run in reversed(document["rejected"])
            ]
        )


def _version(version: Document, state: str) -> Document:
    return {
        "version": f"{version['version']} {state}",
        "age": in_words(version["age_seconds"]),
        "model": model_name(version["model"]),
        "edges": f"{version['graph']['edges']:,}",
        "AUC": figure(version["metrics"], "auc"),
        "seconds": ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in version["seconds"].items()),
    }


def demo(document: Document) -> None:
    outcome(document)
    for example in document["examples"]:
        print(f"\n{example['question']}\n$ {example['command']}")
        if example.get("query"):
            print(f"> {example['query']}")
        table(example["results"])
