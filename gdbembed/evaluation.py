"""Quality on edges that the measured model never saw."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from gdbembed import baselines
from gdbembed.calibration import calibrate, probability
from gdbembed.errors import InputError
from gdbembed.graph import Graph
from gdbembed.jit import parallel
from gdbembed.metrics import auc, average_precision, pair_wins, rank_among, rank_summary, standard_error
from gdbembed.scorer import Scorer, rule_out
from gdbembed.split import Pairs, Split, uniform_negatives

if TYPE_CHECKING:
    from gdbembed.embedding import Embedding

RANKED_PAIRS = 30_000_000  # about how many energies ranking may take


class Exam:
    """Held-out edges, as many uniform non-edges, and an evenly spaced share of the edges to rank."""

    def __init__(self, graph: Graph, edges: Pairs, seed: int) -> None:
        self.graph, self.edges = graph, edges[:, np.lexsort(edges[::-1])]
        self.negatives = uniform_negatives(graph, edges.shape[1], np.random.default_rng([seed, 3]))
        count = min(int(np.clip(RANKED_PAIRS // graph.num_nodes, 100, 1000)), edges.shape[1])
        self.ranked = self.edges[:, np.linspace(0, edges.shape[1] - 1, count).round().astype(int)]

    def rank(self, source: int, target: int, row: np.ndarray) -> float:
        """A target's rank in its source's row of energies, among the nodes that the source has no edge to."""
        energy = row[target]
        row[self.graph.neighbours(source)] = np.nan
        return rank_among(energy, row)

    def grade(self, energy: Callable[[Pairs], np.ndarray], ranks: Iterable[float]) -> dict[str, float]:
        positive, negative, ranked = energy(self.edges), energy(self.negatives), np.fromiter(ranks, float)
        error = np.hypot(standard_error(pair_wins(positive, negative)), standard_error(pair_wins(negative, positive)))
        return {
            "auc": auc(positive, negative),
            "ap": average_precision(positive, negative),
            **rank_summary(ranked),
            "auc_error": float(error),
            "mrr_error": standard_error(1 / ranked),
        }

    def model_ranks(self, scorer: Scorer) -> np.ndarray:
        rows = (row for _, block in scorer.rows(self.ranked[0]) for row in block)
        return np.fromiter(map(self.rank, self.ranked[0], self.ranked[1], rows), float)

    def grade_model(self, scorer: Scorer) -> dict[str, Any]:
        counts = {"held_out_edges": self.edges.shape[1], "ranked_edges": self.ranked.shape[1]}
        return self.grade(scorer, self.model_ranks(scorer)) | counts

    def grade_baseline(self, known: baselines.Baselines, name: str) -> dict[str, float]:
        def rank(pair: np.ndarray) -> float:
            return self.rank(pair[0], pair[1], rule_out(self.graph, pair[:1], -known.row(name, pair[0])[None])[0])

        return self.grade(lambda pairs: -known.pairs(name, pairs), parallel(rank, self.ranked.T))


def grade_reach(scorer: Scorer, seed: int) -> tuple[dict[str, Any], dict[str, float]]:
    """F1 against the exact closure, which is what was trained on, and the calibration; from a sample of whole rows."""
    upward, random = scorer if scorer.flipped else scorer.reversed(), np.random.default_rng([seed, 12])
    graph, energies = upward.graph, ([], [])  # type: ignore[var-annotated]
    matrix, sources = (
        graph.adjacency(np.float64),
        random.permutation(graph.num_nodes)[: max(RANKED_PAIRS // graph.num_nodes, 100)],
    )
    for source in sources:
        row, reached = upward.engine.sweep(np.array([source]), "uv"[upward.flipped])[0], np.zeros(graph.num_nodes, bool)
        reached[breadth_first_order(matrix, source, return_predecessors=False)] = True
        energies[1].append(row[~reached])
        reached[source] = False
        energies[0].append(row[reached])
    positive, negative = (np.concatenate(parts).astype(np.float64) for parts in energies)
    if not len(positive):  # a few edges among very many nodes
        positive = scorer(np.stack([scorer.graph.sources, scorer.graph.indices]))
    fitted = calibrate(positive, negative, len(positive) / (len(positive) + len(negative)))
    right, wrong = (
        int((probability(fitted, values[values <= positive.max()]) > 0.5).sum()) for values in (positive, negative)
    )
    return {"reach_f1": 2 * right / (right + wrong + len(positive)), "sampled_nodes": len(sources)}, fitted


def evaluate(embedding: "Embedding", pairs: str | os.PathLike[str] | None = None) -> dict[str, Any]:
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
    if split := Split.from_columns(embedding.scorer.graph, embedding.columns):
        exam = Exam(split.graph, split.measuring, embedding.settings.seed)
        grade = partial(exam.grade_baseline, baselines.Baselines(split.training))
        result["baselines"] = {name: grade(name) for name in baselines.NAMES}
    return result


def _on_file(embedding: "Embedding", path: str | os.PathLike[str]) -> dict[str, Any]:
    import pyarrow as pa
    import pyarrow.compute as pc

    from gdbembed.edgelist import read_edges

    table, source = read_edges(path, extra=["label"]), embedding.graph.source
    label = pc.utf8_lower(pc.utf8_trim_whitespace(table["label"].cast(pa.string())))
    edge, other = (
        pc.is_in(label, pa.array(names)).to_numpy() for names in (["1", "1.0", "true"], ["0", "0.0", "false"])
    )
    if not (edge | other).all():
        raise InputError(f"A label must be 1 or 0, and {path} has {label[int(np.argmin(edge | other))].as_py()!r}.")
    if not (edge.any() and other.any()):
        raise InputError(f"{path} needs both edges (label 1) and non-edges (label 0).")
    energy = embedding.energy(
        table["src"], table["dst"], src_type=source.get("src_type"), dst_type=source.get("dst_type")
    )
    if np.isnan(energy).all():
        raise InputError(
            f"No pair in {path} has both ends in the embedding, whose keys look like {embedding.graph.keys[0]}."
        )
    figures = {"auc": auc(energy[edge], energy[other]), "ap": average_precision(energy[edge], energy[other])}
    return figures | {"pairs": len(table), "unknown_pairs": int(np.isnan(energy).sum())}
