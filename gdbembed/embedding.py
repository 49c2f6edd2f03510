"""A trained embedding, and what it answers in Python."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from gdbembed import node_columns
from gdbembed.engines.layout import Layout
from gdbembed.graph.graph import Graph
from gdbembed.graph.nodes import Nodes
from gdbembed.models.core.base import Model
from gdbembed.models.core.probability import probability
from gdbembed.record import TrainingRecord
from gdbembed.runtime import spill
from gdbembed.runtime.errors import InputError, listing
from gdbembed.runtime.lists import pack_rows, unpack_pairs
from gdbembed.settings import Settings

if TYPE_CHECKING:
    from gdbembed.engines.scorer import Scorer
    from gdbembed.models.core.module import EnergyModule
    from gdbembed.sampling.split import Split


@dataclass(eq=False, repr=False)
class Embedding:
    """`graph` holds the nodes that had an edge, and `values` their parameters by name, a row for each."""

    model: Model
    graph: Graph
    values: dict[str, Any]
    calibration: dict[str, float]
    settings: Settings
    record: TrainingRecord
    offsets: np.ndarray | None = None  # as a `Scorer` has them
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
        return replace(self, graph=graph, values=moved, columns=node_columns.take(self.columns, origin), all_nodes=None)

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
    def scorer(self) -> "Scorer":
        from gdbembed.engines.devices import engine_for
        from gdbembed.engines.scorer import Scorer

        layout = Layout(self.model)
        engine = engine_for(layout, layout.pack(self.values, self.graph.num_nodes), self.device)
        return Scorer(engine, self.flipped, self.present, self.offsets)

    @cached_property
    def present(self) -> Graph:
        """The edges that count as present, and the types that pairs may join."""
        graph = self.graph if self.directed else self.graph.undirected()
        return graph.joining_all() if self.settings.target == "reach" else graph

    @cached_property
    def _incoming_scorer(self) -> "Scorer":
        return self.scorer.reversed()

    def _pairs(self, src: Any, dst: Any, src_type: str | None, dst_type: str | None) -> np.ndarray:
        ends = self.graph.nodes.find(src, src_type), self.graph.nodes.find(dst, dst_type)
        if len(ends[0]) != len(ends[1]):
            raise InputError(f"src has {len(ends[0])} keys and dst has {len(ends[1])}.")
        return np.stack(ends)

    def energy(self, src: Any, dst: Any, *, src_type: str | None = None, dst_type: str | None = None) -> np.ndarray:
        """The energy of each pair of keys; lower is likelier. NaN for a node that had no edge."""
        return _of_known(self.scorer.energy, self._pairs(src, dst, src_type, dst_type))

    def probability(
        self, src: Any, dst: Any, *, src_type: str | None = None, dst_type: str | None = None
    ) -> np.ndarray:
        """The chance that each pair is an edge: 0 between types that no edge joins, NaN for a node that had no edge."""
        pairs = self._pairs(src, dst, src_type, dst_type)
        possible = self.present.joined[tuple(self.graph.nodes.type_ids[pairs])]
        return probability(self.calibration, _of_known(self.scorer, pairs)) * possible

    def successors(self, node: Any, k: int = 10, *, node_type: str | None = None) -> list[dict[str, Any]]:
        """The k likeliest absent edges from a node, best first, each with the chance that it is a missing one."""
        return self._top(self.scorer, node, k, node_type)

    def predecessors(self, node: Any, k: int = 10, *, node_type: str | None = None) -> list[dict[str, Any]]:
        """The k likeliest absent edges into a node, best first."""
        return self._top(self._incoming_scorer, node, k, node_type)

    def _top(self, scorer: "Scorer", node: Any, k: int, node_type: str | None) -> list[dict[str, Any]]:
        (number,) = self.graph.nodes.find([node], node_type)
        if number < 0 or k < 1:
            raise InputError(f"No node {node!r} in the embedding." if number < 0 else f"k must be at least 1, not {k}.")
        absent = self.settings.target == "edges"
        found, energy = scorer.top(number, k, absent)
        chance = probability(self.calibration, energy, absent)
        return pa.table({**self._identity(found), "probability": chance}).to_pylist()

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
        """A row for each node: `node`, `type` if the graph has types, and the model's vectors."""
        shape = self.graph.num_nodes, self.model.width
        fillers = {name: pack_rows(np.full(shape, value), np.uint8) for name, value in self.model.fillers().items()}
        return pa.table(self._identity(np.arange(self.graph.num_nodes)) | self.vector_columns() | fillers)


def _of_known(score: Callable[[np.ndarray], np.ndarray], pairs: np.ndarray) -> np.ndarray:
    """NaN for a pair with an unknown node."""
    scores = np.full(pairs.shape[1], np.nan)
    known = (pairs >= 0).all(axis=0)
    if known.any():
        scores[known] = score(pairs[:, known])
    return scores
