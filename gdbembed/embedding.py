"""A trained embedding, and what it answers in Python."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gdbembed import node_columns
from gdbembed.engines.layout import Layout
from gdbembed.graph.graph import Graph
from gdbembed.graph.nodes import Nodes, key_array
from gdbembed.graph.numbering import MAX_RELATIONS
from gdbembed.models.core.base import Model
from gdbembed.models.core.probability import probability
from gdbembed.record import TrainingRecord
from gdbembed.runtime import spill
from gdbembed.runtime.errors import InputError, listing, not_found
from gdbembed.runtime.lists import pack_rows, unpack_pairs
from gdbembed.settings import Settings

if TYPE_CHECKING:
    from gdbembed.engines.engine import Engine
    from gdbembed.engines.relation_scorer import RelationScorer
    from gdbembed.engines.scorer import Scorer
    from gdbembed.models.core.module import EnergyModule
    from gdbembed.sampling.split import Split
    from gdbembed.suggestions.asking import Asking

Row = dict[str, Any]


@dataclass(eq=False, repr=False)
class Embedding:
    """`graph` holds the nodes that had an edge, text or features, and `values` their parameters by name, a row for each."""

    model: Model
    graph: Graph
    values: dict[str, Any]
    calibration: dict[str, Any]  # with relations, each constant is a list
    settings: Settings
    record: TrainingRecord
    offsets: np.ndarray | None = None  # as a `Scorer` or a `RelationScorer` has them
    columns: dict[str, pa.Array] = field(default_factory=dict)  # more about each node; see `node_columns`
    all_nodes: Nodes | None = None  # those of the graph given to `train`, with the ones that had no edge
    device: str = "cpu"

    def __repr__(self) -> str:
        return f"Embedding({self.model!r}, {self.graph!r})"

    @property
    def metrics(self) -> dict[str, Any]:
        return self.record.metrics

    @property
    def flipped(self) -> bool:
        """Whether the target of an edge is the container."""
        return self.record.hyperparameters.flipped

    def check_trained(self) -> None:
        if not self.settings.has_model:
            raise InputError(
                "This embedding has no model, and only knows paths and cycles. Train it with --model auto."
            )

    def with_record(self, **changes: Any) -> "Embedding":
        return replace(self, record=replace(self.record, **changes))

    def with_nodes(self, nodes: Nodes, values: Mapping[str, np.ndarray] | None = None) -> "Embedding":
        """The embedding of other nodes, with no training. Those that it has keep their rows, and the edges among them.

        The rest have no edge. `values` has their parameters by name, a row for each in order; without it they are NaN.
        """
        if nodes.types != self.graph.nodes.types:
            raise InputError(
                f"The embedding's node types are {listing(self.graph.nodes.types)}, not {listing(nodes.types)}."
            )
        origin = self.graph.nodes.numbers_of(nodes)
        moved = self._values_at(origin, values)
        graph = self.graph.with_nodes(nodes).joining(self.graph.joined)
        columns = node_columns.take(self.columns, origin, MAX_RELATIONS if self.graph.is_relational else 1)
        return replace(
            self, graph=graph, values=moved, offsets=self._offsets_in(graph), columns=columns, all_nodes=None
        )

    def _offsets_in(self, part: Graph) -> np.ndarray | None:
        """A part of a relational graph may lack some of its edge sets."""
        if self.offsets is None or not self.model.relations:
            return self.offsets
        from gdbembed.graph.triples import Relations

        kept = set(map(tuple, Relations(part).edge_sets.tolist()))
        return self.offsets[[tuple(edge_set) in kept for edge_set in self.relation_scorer.relations.edge_sets.tolist()]]

    def _values_at(self, origin: np.ndarray, new: Mapping[str, np.ndarray] | None = None) -> dict[str, Any]:
        """The values with the rows of these node numbers. Where a number is −1, the row is the next of `new`, or NaN."""
        moved = dict(self.values)
        for name in Layout(self.model).fields:
            moved[name] = self.values[name][origin]
            moved[name][origin < 0] = np.nan if new is None else new[name]
        return moved

    @property
    def split(self) -> "Split | None":
        """The edges that were held out to measure this version, if any were. Of several folds, the first."""
        from gdbembed.sampling.split import Split

        if "test" not in self.columns:
            return None
        return Split.of(self.present, *(unpack_pairs(self.columns[name]) for name in ("validation", "test")))

    @property
    def directed(self) -> bool:
        """Whether answers tell u → v from v → u. They cannot for an undirected graph or a symmetric model."""
        return self.graph.directed and not self.model.symmetric

    @cached_property
    def _engine(self) -> "Engine":
        from gdbembed.engines.devices import engine_for

        self.check_trained()
        layout = Layout(self.model)
        return engine_for(layout, layout.pack(self.values, self.graph.num_nodes), self.device)

    @cached_property
    def scorer(self) -> "Scorer":
        """For a graph with one relation."""
        from gdbembed.engines.scorer import Scorer

        if self.model.relations:
            raise InputError("This embedding has several relations. Take one's from `relation_scorer.of`.")
        return Scorer(self._engine, self.flipped, self.present, self.offsets)

    @cached_property
    def relation_scorer(self) -> "RelationScorer":
        from gdbembed.engines.relation_scorer import RelationScorer
        from gdbembed.graph.triples import Relations

        return RelationScorer(self._engine, self.flipped, Relations(self.graph), self.offsets)

    @cached_property
    def present(self) -> Graph:
        """The edges that count as present, and the types that pairs may join."""
        graph = self.graph if self.directed else self.graph.undirected()
        return graph.joining_all() if self.settings.target == "reach" else graph

    @cached_property
    def _scorer_along(self) -> Callable[[int], "Scorer"]:
        """By a label of `Steps`. A plain graph has only 0, and 1 for incoming edges."""
        if self.model.relations:
            return self.relation_scorer.along
        return cache(lambda incoming: self.scorer.reversed() if incoming else self.scorer)

    def _predicted_or(self, rel: str | None) -> np.ndarray:
        predicted = self.settings.predicted(self.graph.relations)
        return np.array(predicted) if rel is None and predicted else self.relation_numbers(rel)

    def relation_numbers(self, rel: str | Sequence[str] | None) -> np.ndarray:
        """Of one name or several. None stands for the only relation."""
        known = self.graph.relation_names
        if rel is None and self.model.relations:
            raise InputError(f"This embedding has the relations {listing(known)}. Name one, as rel.")
        if rel is None:
            return np.array([0])
        names = key_array([rel] if isinstance(rel, str | int) else rel).cast(pa.string())
        numbers = pc.index_in(names, pa.array(known, pa.string()))
        if numbers.null_count:
            raise not_found("relation", names.filter(numbers.is_null())[0].as_py(), known)
        return np.asarray(numbers)

    def _for_pairs(self, answer: Callable[["Scorer", np.ndarray], np.ndarray], edges: tuple[Any, ...]) -> np.ndarray:
        """NaN for a pair with an unknown node."""
        from gdbembed.graph.triples import grouped

        src, dst, rel, src_type, dst_type = edges
        ends = self.graph.nodes.find(src, src_type), self.graph.nodes.find(dst, dst_type)
        relations = self.relation_numbers(rel)
        if len(ends[0]) != len(ends[1]):
            raise InputError(f"src has {len(ends[0])} keys and dst has {len(ends[1])}.")
        if len(relations) not in (1, len(ends[0])):
            raise InputError(f"src has {len(ends[0])} keys and rel has {len(relations)}.")
        pairs = np.stack(ends)
        known = np.flatnonzero((pairs >= 0).all(axis=0))
        answers = np.full(pairs.shape[1], np.nan)
        for relation, places in grouped(np.broadcast_to(relations, answers.shape)[known]):
            answers[known[places]] = answer(self._scorer_along(2 * relation), pairs[:, known[places]])
        return answers

    def energy(
        self, src: Any, dst: Any, *, rel: Any = None, src_type: str | None = None, dst_type: str | None = None
    ) -> np.ndarray:
        """The energy of each pair of keys; lower is likelier. NaN for a node that had no edge.

        `rel` is one relation for all the pairs, or one for each.
        """
        return self._for_pairs(lambda scorer, pairs: scorer.energy(pairs), (src, dst, rel, src_type, dst_type))

    def probability(
        self, src: Any, dst: Any, *, rel: Any = None, src_type: str | None = None, dst_type: str | None = None
    ) -> np.ndarray:
        """The chance that each pair is an edge: 0 between types that no edge joins, NaN for a node that had no edge."""

        def chance(scorer: "Scorer", pairs: np.ndarray) -> np.ndarray:
            possible = scorer.graph.joined[tuple(self.graph.nodes.type_ids[pairs])]
            return probability(self.calibration_of(scorer.relation), scorer(pairs)) * possible

        return self._for_pairs(chance, (src, dst, rel, src_type, dst_type))

    def successors(self, node: Any, k: int = 10, *, rel: str | None = None, node_type: str | None = None) -> list[Row]:
        """The k likeliest absent edges from a node, best first, each with the chance that it is a missing one."""
        return self._top(self._number_of(node, node_type, k), k, 2 * self._predicted_or(rel))

    def predecessors(
        self, node: Any, k: int = 10, *, rel: str | None = None, node_type: str | None = None
    ) -> list[Row]:
        """The k likeliest absent edges into a node, best first."""
        return self._top(self._number_of(node, node_type, k), k, 2 * self._predicted_or(rel) + 1)

    def _number_of(self, node: Any, node_type: str | None, k: int) -> int:
        (number,) = self.graph.nodes.find([node], node_type)
        if number < 0 or k < 1:
            raise InputError(f"No node {node!r} in the embedding." if number < 0 else f"k must be at least 1, not {k}.")
        return int(number)

    def _top(self, number: int, k: int, labels: np.ndarray) -> list[Row]:
        absent = self.settings.target == "edges"
        lists = [self._scorer_along(label).top(number, k, absent) for label in labels.tolist()]
        found = np.concatenate([nodes for nodes, _ in lists])
        chances = [probability(self.calibration_of(label // 2), own, absent) for label, (_, own) in zip(labels, lists)]
        chance = np.concatenate([np.minimum.accumulate(own) for own in chances])  # so that rounding reorders no list
        best = np.argsort(-chance, kind="stable")[:k]
        return self._rows(found[best], np.repeat(labels, list(map(len, chances)))[best], {"probability": chance[best]})

    def calibration_of(self, relation: int) -> dict[str, float]:
        return {name: value[relation] if self.model.relations else value for name, value in self.calibration.items()}

    def suggest(
        self, node: Any, k: int = 10, *, rel: str | None = None, incoming: bool = False, node_type: str | None = None
    ) -> list[Row]:
        """A node's k likeliest missing edges, by all the evidence. With relations, each row has a `reason`."""
        number = self._number_of(node, node_type, k)
        if self.graph.content and "suggested" in self.columns and self.graph.is_cold[number]:
            return self._stored(number, 2 * self._predicted_or(rel) + (incoming and self.directed), k)
        found = (self._asking_incoming if incoming else self._asking).suggest(
            number, (2 * self._predicted_or(rel) + incoming).tolist(), k
        )
        return self._rows(found.nodes, found.labels, found.columns)

    def _stored(self, number: int, labels: np.ndarray, k: int) -> list[Row]:
        """For a node with no edge, whose text is not kept."""
        suffix = "_in" if labels[0] % 2 and not self.model.relations else ""
        nodes, confidence = (
            self.columns[name + suffix][number].values.to_numpy() for name in ("suggested", "confidence")
        )
        own = (
            self.columns["suggested_label"][number].values.to_numpy()
            if self.model.relations
            else labels.repeat(len(nodes))
        )
        places = np.flatnonzero(np.isin(own, labels))[:k]
        return self._rows(nodes[places], own[places], {"confidence": confidence[places]})

    @cached_property
    def _asking(self) -> "Asking":
        from gdbembed.suggestions.asking import PlainAsking, RelationAsking

        if not self.record.ranker:
            raise InputError("This embedding has no ranker of suggestions. Train it again, with suggestions.")
        if self.model.relations:
            return RelationAsking(self.record.ranker, self.relation_scorer)
        return PlainAsking(self.record.ranker, self.present, self.settings.seed, self.settings.suggestions)

    @cached_property
    def _asking_incoming(self) -> "Asking":
        from gdbembed.suggestions.asking import PlainAsking

        if self.model.relations or not self.directed:
            return self._asking
        if not self.record.incoming_ranker:
            raise InputError("This embedding has no ranker of incoming suggestions. Train it again, with suggestions.")
        graph = self.present.reversed(with_values=True)
        return PlainAsking(self.record.incoming_ranker, graph, self.settings.seed, self.settings.suggestions)

    def _rows(self, numbers: np.ndarray, labels: np.ndarray, columns: Mapping[str, Any]) -> list[Row]:
        named = {"rel": pa.array(self.graph.relations).take(labels // 2)} if self.model.relations else {}
        return pa.table({**self._identity(numbers), **named, **columns}).to_pylist()

    def _identity(self, numbers: np.ndarray) -> dict[str, pa.Array]:
        nodes = self.graph.nodes
        return {"node": nodes.keys.take(numbers)} | ({"type": nodes.type_names(numbers)} if nodes.types else {})

    @cached_property
    def module(self) -> "EnergyModule":
        """A copy as a `torch.nn.Module`, with nodes numbered as in the graph given to `train` and its `EdgeLoader`."""
        from gdbembed.models.core.module import EnergyModule

        values = self.values
        if self.all_nodes and self.all_nodes is not self.graph.nodes:
            values = self._values_at(self.graph.nodes.numbers_of(self.all_nodes))
        return EnergyModule(self.model, values, self.flipped)

    def vector_columns(self) -> dict[str, pa.Array]:
        """The parameters of each node, with hard codes as bytes."""
        hard = [f.name for f in self.model.fields() if f.binary and not self.settings.soft_codes]
        vectors = {f.name: self.values[f.name] for f in self.model.fields()}
        mapped = self.graph.mapped or any(map(spill.is_mapped, vectors.values()))
        return {
            name: pack_rows(rows, np.uint8 if name in hard else np.float32, mapped) for name, rows in vectors.items()
        }

    def to_arrow(self) -> pa.Table:
        """A row for each node: `node`, `type` if the graph has types, the model's vectors, and the `vector` of `similar`."""
        shape = self.graph.num_nodes, self.model.width
        fillers = {name: pack_rows(np.full(shape, value), np.uint8) for name, value in self.model.fillers().items()}
        vector = {"vector": self.columns["vector"]} if "vector" in self.columns else {}
        return pa.table(self._identity(np.arange(self.graph.num_nodes)) | self.vector_columns() | fillers | vector)
