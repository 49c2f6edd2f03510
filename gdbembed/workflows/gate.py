"""The gate that keeps a bad version out: first from the graph alone, and then from what was trained on it."""

import math
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from gdbembed.policy import Policy, Reference
from gdbembed.record import TrainingRecord

if TYPE_CHECKING:
    from gdbembed.embedding import Embedding
    from gdbembed.graph.change import Change
    from gdbembed.graph.graph import Graph

CLEAR = 3  # standard errors by which a figure must pass its limit
# Real graphs drift: of the edges that came next in a shop, a trust network and a message board, 51% to 64% looked random.
# So a change counts as noise only as far as it passes this share, and one that stays below pays off earlier noise.
USUAL_NOISE = 0.7
COMPARED = 20_000  # edges, and non-edges, on which a warm start is compared with the last version
REMEMBERED = 5000  # edges that the track record stands for at most, so that it follows a slow drift
Loss = tuple[float, float]  # by how much its AUC is lower, and the error of that


class Rejected(Exception):
    """Its text is the reason."""


@dataclass
class Gate:
    """Each check raises `Rejected`, or brings the reference up to date."""

    policy: Policy
    reference: Reference

    @staticmethod
    def after(last: TrainingRecord, nodes: int, edges: int, policy: Policy) -> "Gate":
        """The size is that of the last version's graph."""
        own = Reference(edges, nodes, last.metrics.get("auc"), last.metrics.get("auc_error", 0.0))
        gate = Gate(policy, Reference(**last.reference) if last.reference else own)
        if last.is_forecast and gate.reference.hits is None:
            listed = last.metrics.get("suggestions", last.metrics)
            gate.note_hits(listed["hits_at_10"], listed["held_out_edges"])
        return gate

    def note_hits(self, hits: float, edges: int) -> None:
        """Add to the track record."""
        before = self.reference
        mean = ((before.hits or 0) * before.scored + hits * edges) / (before.scored + edges)
        self.reference = replace(before, hits=mean, scored=min(before.scored + edges, REMEMBERED))

    def is_far_below_the_record(self, figures: dict[str, Any]) -> bool:
        at_best = figures["hits_at_10"] + CLEAR * figures["hits_at_10_error"]
        return bool(at_best < self.policy.min_hits * (self.reference.hits or 0))

    def check_size(self, graph: "Graph") -> None:
        size = {"edges": graph.num_edges, "nodes": int((graph.has_edges | graph.is_cold).sum())}
        for what, now in size.items():
            if now < self.policy.min_size * (most := getattr(self.reference, what)):
                raise Rejected(f"The graph has {now:,} {what}, and had {most:,}")
        self.reference = replace(
            self.reference,
            edges=max(size["edges"], self.reference.edges),
            nodes=max(size["nodes"], self.reference.nodes),
        )

    def check_edges(self, change: "Change", seed: int) -> None:
        from gdbembed.evaluation.noise import noise

        found = noise(change, seed)
        weight = found.tested / change.new.num_edges / (1 - USUAL_NOISE)  # so that wholly random edges count in full
        total = max(self.reference.noise + weight * (found.share - USUAL_NOISE), 0)
        error = math.hypot(self.reference.noise_error, weight * found.error) if total else 0.0
        if found.share > USUAL_NOISE and min(total, 1) > self.policy.max_noise and total > 2 * error:
            before = ", after others that did" if self.reference.noise > total / 4 else ""
            share = min(found.share, 1)
            raise Rejected(f"{share:.0%} of the {found.tested:,} new edges between known nodes look random{before}")
        self.reference = replace(self.reference, noise=total, noise_error=error)

    def without_figures(self) -> "Gate":
        """For a version whose figures are of another kind than those before it."""
        return Gate(self.policy, Reference(self.reference.edges, self.reference.nodes, None, 0.0))

    def check_quality(self, embedding: "Embedding", losses: list[Loss], last_metrics: dict[str, Any]) -> "Embedding":
        """The new embedding, with the reference for the next refresh. A warm start has `losses`."""
        if losses:
            self._check_warm(losses)
        elif embedding.record.is_forecast:
            self._check_backtest(embedding.metrics.get("suggestions", embedding.metrics))
        elif "auc" in embedding.metrics:
            self._check_cold(embedding.metrics, last_metrics)
        if embedding.record.is_forecast and (arrivals := embedding.record.arrivals):
            self.note_hits(arrivals["hits_at_10"], arrivals["edges"])
        return embedding.with_record(reference=asdict(self.reference))

    def _check_warm(self, losses: list[Loss]) -> None:
        """The last loss is on a sample of all edges, and so the one that adds up from version to version."""
        for lost, error in losses:
            self._check_auc(lost, error, "the last version's")
        lost, error = losses[-1]
        total = max(self.reference.auc_lost + lost, 0)
        self._check_auc(total, error, "the last cold start's")
        self.reference = replace(self.reference, auc_lost=total)

    def _check_backtest(self, figures: dict[str, Any]) -> None:
        """In place of the AUC, which differs between two periods by more than its limit."""
        if self.is_far_below_the_record(figures):
            raise Rejected(
                f"The new version finds {figures['hits_at_10']:.1%} of the last period's edges, and the track record is "
                f"{self.reference.hits:.1%}"
            )
        self.reference = replace(self.reference, auc_lost=0.0)

    def _check_cold(self, new: dict[str, Any], old: dict[str, Any]) -> None:
        reference = self.reference
        if "auc" in old:
            self._check_auc(
                old["auc"] - new["auc"], math.hypot(old["auc_error"], new["auc_error"]), "the last version's"
            )
        if reference.auc is not None:
            error = math.hypot(reference.auc_error, new["auc_error"])
            self._check_auc(reference.auc - new["auc"], error, "the last good cold start's")
        if reference.auc is None or new["auc"] >= reference.auc:
            reference = replace(reference, auc=new["auc"], auc_error=new["auc_error"])
        self.reference = replace(reference, auc_lost=0.0)

    def _check_auc(self, lost: float, error: float, than: str) -> None:
        if (surely := lost - CLEAR * error) > self.policy.max_auc_drop:
            raise Rejected(f"The new version's AUC is lower than {than} by at least {surely:.3f}")
