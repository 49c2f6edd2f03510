"""The quality of a trained embedding, beside baselines or on a file of pairs."""

import os
from functools import partial
from typing import Any

import numpy as np

from gdbembed.embedding import Embedding
from gdbembed.evaluation import baselines
from gdbembed.evaluation.evaluator import Evaluator
from gdbembed.evaluation.metrics import auc, average_precision
from gdbembed.runtime.errors import InputError


def evaluate(embedding: Embedding, pairs: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """The figures measured at training, beside baselines on the same edges; or AUC and AP on a file of pairs."""
    if pairs is not None:
        return _on_file(embedding, pairs)
    if "reach_f1" in embedding.metrics:
        return {"model": embedding.metrics, "baselines": {}}
    if "auc" not in embedding.metrics:
        raise InputError(
            "This embedding was trained with no held-out edges. Give --pairs, or train with --holdout 0.1."
        )
    result: dict[str, Any] = {"model": embedding.metrics, "baselines": {}}
    if split := embedding.split:
        evaluator = Evaluator(split.graph, split.test, embedding.settings.seed)
        evaluate_baseline = partial(evaluator.evaluate_baseline, baselines.Baselines(split.training))
        result["baselines"] = {name: evaluate_baseline(name) for name in baselines.NAMES}
    return result


def _on_file(embedding: Embedding, path: str | os.PathLike[str]) -> dict[str, Any]:
    import pyarrow as pa
    import pyarrow.compute as pc

    from gdbembed.graph.io.edgelist import read_edges

    table = read_edges(path, extra=["label"])
    source = embedding.graph.source
    label = pc.utf8_lower(pc.utf8_trim_whitespace(table["label"].cast(pa.string())))
    edge, other = (
        pc.is_in(label, pa.array(names)).to_numpy() for names in (["1", "1.0", "true"], ["0", "0.0", "false"])
    )
    if not (edge | other).all():
        raise InputError(f"A label must be 1 or 0, and {path} has {label[int(np.argmin(edge | other))].as_py()!r}.")
    if not (edge.any() and other.any()):
        raise InputError(f"{path} needs both edges (label 1) and non-edges (label 0).")
    src_type, dst_type = source.end_types() if source else (None, None)
    energy = embedding.energy(table["src"], table["dst"], src_type=src_type, dst_type=dst_type)
    if np.isnan(energy).all():
        raise InputError(
            f"No pair in {path} has both ends in the embedding, whose keys look like {embedding.graph.keys[0]}."
        )
    figures = {"auc": auc(energy[edge], energy[other]), "ap": average_precision(energy[edge], energy[other])}
    return figures | {"pairs": len(table), "unknown_pairs": int(np.isnan(energy).sum())}
