"""The quality of a trained embedding, beside baselines or on a file of pairs."""

import os
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gdbembed.embedding import Embedding
from gdbembed.evaluation import baselines, time_baselines
from gdbembed.evaluation.evaluator import Evaluator, summary
from gdbembed.evaluation.metrics import pair_summary
from gdbembed.evaluation.relations import RelationEvaluator, by_relation
from gdbembed.graph.pairs import Pairs, are_absent, no_pairs
from gdbembed.graph.triples import Triples, are_edges, from_triples
from gdbembed.runtime.errors import InputError
from gdbembed.runtime.lists import places_in
from gdbembed.sampling.periods import Period
from gdbembed.sampling.split import RandomSplitter, Split
from gdbembed.suggestions.relational.stored import stored_lists
from gdbembed.workflows.verdict import verdict


def evaluate(embedding: Embedding, pairs: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """The figures measured at training, beside baselines on the same edges; or those on a file of pairs."""
    embedding.check_trained()
    if pairs is not None:
        return _on_file(embedding, pairs)
    metrics = embedding.metrics
    if not metrics:
        raise InputError(
            "This embedding was trained with --holdout 0. Give --pairs, or train with --holdout 0.1."
            if not embedding.settings.holdout
            else "This graph has too few edges that can be hidden and leave both of their ends an edge. Give --pairs."
        )
    result = {"model": metrics, "baselines": embedding.record.baselines or {}}
    if embedding.record.is_forecast and embedding.record.baselines is None:
        result["baselines"] = _of_the_last_period(embedding)
    elif split := embedding.split:
        if "new_edges" in metrics:
            result["new_edges"] = {"model": metrics["new_edges"], "baselines": _baselines(embedding, [split])}
        elif embedding.record.baselines is None:
            result["baselines"] = _baselines(embedding, _folds(embedding, split))
    elif "new_edges" in metrics:
        result["new_edges"] = {"model": metrics["new_edges"], "baselines": {}}
    return result | {"verdict": verdict(metrics, result["baselines"])}


def _of_the_last_period(embedding: Embedding) -> dict[str, dict[str, Any]]:
    """The baselines that training left out. The stored rows give the period again."""
    after, until = (embedding.metrics["period"][end] for end in ("after", "until"))
    if embedding.graph.is_relational or embedding.settings.repeats:
        return {}
    period = Period.of(embedding.present, after, until, itemgetter("time"), predicted=())
    if not period.is_measurable:  # after `erase`, or a refresh that changed the times
        return {}
    evaluator = Evaluator(period.as_test(), embedding.settings.seed)
    return baselines.figures([evaluator], more=time_baselines.methods(period.past, until - after))


def _folds(embedding: Embedding, first: Split) -> list[Split]:
    """Only the first is stored. The seed gives the others."""
    if embedding.metrics.get("folds", 1) == 1:
        return [first]
    splitter = RandomSplitter(embedding.settings.holdout, embedding.settings.seed)
    return splitter.folds(first.graph, first if first.validation.size else None)[: embedding.metrics["folds"]]


def _baselines(embedding: Embedding, folds: list[Split]) -> dict[str, dict[str, Any]]:
    evaluators = [Evaluator(fold, embedding.settings.seed) for fold in folds if fold.test.size]  # `erase` can empty one
    return baselines.figures(evaluators) if evaluators else {}


def _on_file(embedding: Embedding, path: str | os.PathLike[str]) -> dict[str, Any]:
    """With a column `label`, AUC and AP. A file of edges alone is ranked."""
    from gdbembed.graph.io.edgelist import read_edges

    is_relational = embedding.graph.is_relational
    table = read_edges(path, rel="rel" if is_relational else None, optional=["label"])
    source = embedding.graph.source
    types = source.end_types() if source else (None, None)
    pairs = np.stack([embedding.graph.nodes.find(table[end], kind) for end, kind in zip(("src", "dst"), types)])
    if is_relational:
        relations = pc.index_in(table["rel"].cast(pa.string()), pa.array(embedding.graph.relations))
        pairs = np.vstack([pairs, relations.fill_null(-1)])
    is_known = (pairs >= 0).all(axis=0)
    if not is_known.any():
        raise InputError(
            f"No pair in {path} has both ends{' and its relation' * is_relational} in the embedding, whose keys look like "
            f"{embedding.graph.keys[0]}."
        )
    counts = {"pairs": len(table), "unknown_pairs": int((~is_known).sum())}
    if "label" not in table.column_names:
        return (_ranked_with_relations if is_relational else _ranked)(embedding, pairs, path) | counts
    is_edge = _labels(table["label"], path)
    energy = np.full(len(table), np.nan)
    energy[is_known] = (embedding.relation_scorer if is_relational else embedding.scorer)(pairs[:, is_known])
    return pair_summary(energy[is_edge], energy[~is_edge]) | counts


def _labels(column: pa.ChunkedArray, path: str | os.PathLike[str]) -> np.ndarray:
    label = pc.utf8_lower(pc.utf8_trim_whitespace(column.cast(pa.string())))
    edge, other = (
        pc.is_in(label, pa.array(names)).to_numpy() for names in (["1", "1.0", "true"], ["0", "0.0", "false"])
    )
    if not (edge | other).all():
        raise InputError(f"A label must be 1 or 0, and {path} has {label[int(np.argmin(edge | other))].as_py()!r}.")
    if not (edge.any() and other.any()):
        raise InputError(f"{path} needs both edges (label 1) and non-edges (label 0), or no column of labels.")
    return np.asarray(edge)


def _ranked(embedding: Embedding, pairs: Pairs, path: str | os.PathLike[str]) -> dict[str, Any]:
    """The published model, its stored suggestions and the baselines, on those edges that training did not have."""
    graph = embedding.present
    is_possible = (pairs >= 0).all(axis=0) & (pairs[0] != pairs[1]) & graph.joined[tuple(graph.nodes.type_ids[pairs])]
    is_trained = ~are_absent(graph, pairs) & (pairs[0] != pairs[1])
    edges = np.unique(pairs[:, is_possible & ~is_trained], axis=1).astype(np.int64)
    if not edges.size:
        raise _nothing_new(path)
    evaluator = Evaluator(Split(graph.plus(*edges), graph, no_pairs(), edges), embedding.settings.seed)
    if not evaluator.negatives.size:
        raise InputError(f"With the edges of {path}, every pair is an edge, so there is nothing to rank them against.")
    model = summary([evaluator.of_model(embedding.scorer)])
    if "suggested" in embedding.columns:
        model["suggestions"] = summary([evaluator.of_lists(places_in(embedding.columns["suggested"], evaluator.edges))])
    return {"model": model, "baselines": baselines.figures([evaluator]), "trained_pairs": int(is_trained.sum())}


def _nothing_new(path: str | os.PathLike[str]) -> InputError:
    return InputError(f"{path} has no new edge between known nodes. Edges that were trained on measure nothing.")


def _ranked_with_relations(embedding: Embedding, triples: Triples, path: str | os.PathLike[str]) -> dict[str, Any]:
    """The same, with each edge ranked for both of its ends."""
    graph, relations = embedding.graph, embedding.relation_scorer.relations
    triples = triples[:, (triples >= 0).all(axis=0)]
    is_trained = are_edges(graph, triples)
    edges = np.unique(triples[:, ~is_trained & relations.are_possible(triples)], axis=1)
    if not edges.size:
        raise _nothing_new(path)
    whole = from_triples(graph.nodes, np.hstack([relations.triples, edges]), graph.relations, graph.directed)
    evaluator = RelationEvaluator(Split(whole, graph, edges[:, :0], edges), embedding.settings.seed)
    model = by_relation([evaluator], [evaluator.of_model(embedding.relation_scorer)])
    if "suggested" in embedding.columns:
        model["suggestions"] = by_relation(
            [evaluator], [evaluator.of_lists(stored_lists(embedding.columns, evaluator.queries))]
        )
    return {"model": model, "baselines": {}, "trained_pairs": int(is_trained.sum())}
