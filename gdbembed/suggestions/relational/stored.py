"""The lists that are stored. Their number, and the work for each, have bounds that keep both linear in the edges."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from gdbembed.engines.cpu import CpuEngine
from gdbembed.engines.relation_scorer import RelationScorer
from gdbembed.evaluation.metrics import TOP
from gdbembed.graph.steps import Queries
from gdbembed.graph.triples import grouped
from gdbembed.runtime.blas import one_blas_thread
from gdbembed.runtime.jit import parallel
from gdbembed.runtime.lists import pack
from gdbembed.suggestions.relational.evidence import Evidence, Knowledge
from gdbembed.suggestions.relational.reasons import reasons_for
from gdbembed.suggestions.relational.suggester import Best, RelationSuggester
from gdbembed.suggestions.renewing import Renewal

PLAUSIBLE = 0.01  # of `Slots.lacks`. A second birthplace, or a film's spouse, is at about 0.002
LISTS_AN_EDGE, MORE_LISTS = 2, 300  # of each label, at most. With one, lists lose a tenth of their MRR
POOL = 1024  # nodes that the model chooses from for each label: those that lack most edges at that end
LEAST_CONFIDENCE, ALWAYS = 0.002, 3  # a suggestion below the first is stored only if it is among its list's first few
MOST_A_NODE = 2000  # the surest, so that a node's row stays within what a DuckDB backup can hold
BLOCK = 512  # nodes at a time, whose features then stay in the cache


@dataclass(frozen=True)
class Plan:
    """For one label."""

    label: int
    nodes: np.ndarray  # that get a list
    pool: np.ndarray


class Lister:
    def __init__(self, knowledge: Knowledge, suggester: RelationSuggester, scorer: RelationScorer) -> None:
        """Each thread scores a block of its own, on the CPU."""
        engine = CpuEngine(scorer.engine.layout, scorer.engine.host_state(), threads=1)
        self.evidence = Evidence(knowledge, suggester.book, replace(scorer, engine=engine))
        self.suggester = suggester
        self._lacks = lru_cache(maxsize=2)(self._find_lacks)

    def _find_lacks(self, label: int) -> np.ndarray:
        """−inf for a node of a type that has no such edge."""
        graph = self.evidence.along(label).graph
        return np.where(
            np.any(graph.joined, axis=1)[graph.nodes.type_ids], self.evidence.knowledge.slots.lacks(label), -np.inf
        )

    def plan(self, label: int) -> Plan:
        most = LISTS_AN_EDGE * int(self.evidence.knowledge.relations.sizes[label // 2]) + MORE_LISTS
        nodes = _highest(self._lacks(label), most, np.log(PLAUSIBLE))
        if (outlook := self.evidence.knowledge.outlook) and outlook.repeats:  # which a node that lacks none may do too
            nodes = np.union1d(nodes, np.flatnonzero(self.evidence.along(label).graph.out_degree))
        return Plan(label, nodes, _highest(self._lacks(label ^ 1), POOL, -np.inf))

    def best(self, plan: Plan, nodes: np.ndarray, count: int) -> Best:
        best = self.suggester.best(self.evidence, self.evidence.among(nodes, plan.label, plan.pool), count)
        return best.take((best.confidence >= LEAST_CONFIDENCE) | (best.rank <= ALWAYS))

    def lists_for(self, queries: Queries) -> np.ndarray:
        """What would be stored for each, padded with −1."""
        lists = np.full((queries.shape[1], TOP), -1)
        with one_blas_thread():
            for label, places in grouped(queries[1]):
                plan = self.plan(label)
                nodes, which = np.unique(queries[0, places], return_inverse=True)
                found = np.full((len(nodes), TOP), -1)
                for block in _blocks(np.intersect1d(nodes, plan.nodes)):
                    best = self.best(plan, block, TOP)
                    found[np.searchsorted(nodes, best.node), best.rank - 1] = best.other
                lists[places] = found[which]
        return lists

    def columns(
        self, labels: Sequence[int], count: int, threads: int | None, renewal: Renewal | None = None
    ) -> dict[str, pa.Array]:
        """Each node's suggestions of all the labels, surest first. With a `renewal`, most keep theirs."""

        def entries(task: tuple[Plan, np.ndarray]) -> dict[str, np.ndarray]:
            plan, nodes = task
            best = self.best(plan, nodes, count)
            reasons = reasons_for(self.evidence, plan.label, best.node, best.other, best.rule)
            return {
                "node": best.node.astype(np.int32),
                "suggested": best.other,
                "confidence": best.confidence.astype(np.float32),
                "suggested_label": np.full(len(best.node), plan.label, np.int16),
                "suggested_rank": best.rank.astype(np.int8),
                **{f"reason_{name}": part for name, part in reasons._asdict().items()},
            }

        plans = list(map(self.plan, labels))
        if renewal:
            plans = [replace(plan, nodes=plan.nodes[renewal.is_due[plan.nodes]]) for plan in plans]
        tasks = [(plan, block) for plan in plans for block in _blocks(plan.nodes)]
        with one_blas_thread():
            parts = [entries((plan, plan.nodes[:0])) for plan in plans[:2]]  # this compiles, before there are threads
            parts += parallel(entries, tasks, threads)
        parts += [renewal.kept_entries()] if renewal else []
        every = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
        return by_node(every.pop("node"), every, self.evidence.knowledge.relations.graph.num_nodes)


def stored_lists(columns: Mapping[str, pa.Array], queries: Queries) -> np.ndarray:
    """The first TOP of each query's list in the columns that `Lister` made, padded with −1."""
    lists = np.full((queries.shape[1], TOP), -1)
    for row, (node, label) in zip(lists, queries.T):
        nodes, labels = (columns[name][node].values.to_numpy() for name in ("suggested", "suggested_label"))
        own = nodes[labels == label][:TOP]
        row[: len(own)] = own
    return lists


def _highest(values: np.ndarray, most: int, above: float) -> np.ndarray:
    """Their places, ascending."""
    places = np.flatnonzero(values > above)
    return np.sort(places[np.argsort(-values[places], kind="stable")[:most]])


def _blocks(nodes: np.ndarray) -> Iterator[np.ndarray]:
    return (nodes[first : first + BLOCK] for first in range(0, len(nodes), BLOCK))


def by_node(node: np.ndarray, entries: dict[str, np.ndarray], nodes: int) -> dict[str, pa.Array]:
    order = np.lexsort([-entries["confidence"], node])
    sizes = np.bincount(node, minlength=nodes)
    order = order[np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes) < MOST_A_NODE]
    starts = np.append(0, np.cumsum(sizes.clip(max=MOST_A_NODE)))
    return {
        name: pack(starts * np.prod(part.shape[1:], dtype=int), part[order].ravel()) for name, part in entries.items()
    }
