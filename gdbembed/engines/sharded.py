"""The engine for several ranks. Each holds its share of the table, and trains it with its own device's fused step.

Rank 0 also has the whole table in a file, which it brings up to date when something is to be scored or saved.
"""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import distributed

from gdbembed.engines.cpu import CpuEngine
from gdbembed.engines.devices import check_fit, engine_for
from gdbembed.engines.engine import Engine, Epoch
from gdbembed.engines.layout import RATE, Layout, State
from gdbembed.engines.partition import Partition, schedule
from gdbembed.graph.edge_table import Rows
from gdbembed.graph.graph import Graph
from gdbembed.models.core.base import Model
from gdbembed.runtime import spill
from gdbembed.runtime.random import scramble
from gdbembed.runtime.ranks import Ranks


class Shard:
    """One rank's share: two parts, whose rows alternate in its table."""

    def __init__(self, ranks: Ranks, model: Model, partition: Partition, device: str, threads: int | None) -> None:
        self.rank = ranks.rank
        self.ranks = ranks.count
        self.partition = partition
        self.turns = schedule(ranks.count)  # the two parts that each rank holds in each turn
        self.turn = 0
        self.layout = Layout(model)
        self.device = ranks.device(device)
        rows = 2 * len(partition.members)
        check_fit(self.layout, rows, 0, self.device)
        self.engine = engine_for(self.layout, self.layout.blank(rows), self.device, ranks.threads(threads))
        self.buckets: dict[int, tuple[Engine, int]] = {}  # by turn: an engine on the same state, and its edges
        self.home: Engine | None = None  # on rank 0, the whole table

    def attach(self, rows: Rows, seed: int, discounts: np.ndarray, whole: Rows | None) -> None:
        """`whole` has all the edges, if only some are trained on."""
        for turn, pair in enumerate(self.turns[:, self.rank]):
            training_edges, known = self.partition.bucket(rows, pair, turn)
            known = self.partition.bucket(whole, pair, turn)[1] if whole else known
            if count := len(training_edges.rows.indices):
                own = int(scramble(seed, turn << 20 | self.rank)) % 2**31
                engine = copy.copy(self.engine)
                engine.attach(
                    training_edges, own, spill.copy(discounts[self.partition.nodes(pair)[0]], mapped=True), known
                )
                self.buckets[turn] = engine, count

    def _rows_of(self, rank: int, wanted: np.ndarray | None, padding: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Blocks of a rank's rows, with their nodes. Those come in order, so that the file is passed through once."""
        nodes, is_real = self.partition.nodes(self.turns[self.turn, rank])
        chosen = np.ones_like(is_real) if padding else is_real
        rows = np.flatnonzero(chosen if wanted is None else chosen & np.isin(nodes, wanted))
        rows = rows[np.argsort(nodes[rows])]
        return ((rows[span], nodes[rows[span]]) for span in self.layout.blocks(len(rows)))

    def scatter(self) -> None:
        """Copy every row from rank 0's file to its shard."""
        if not self.home:
            for rows, _ in self._rows_of(self.rank, None, padding=True):
                _put(self.engine, rows, self._receive(len(rows), sender=0))
            return
        for rank in range(self.ranks):
            for rows, nodes in self._rows_of(rank, None, padding=True):
                if rank:
                    distributed.send(torch.from_numpy(_take(self.home, nodes)), rank)
                else:
                    _put(self.engine, rows, _take(self.home, nodes))

    def gather(self, wanted: np.ndarray | None) -> None:
        """Copy the rows of these nodes, or of all, from the shards to rank 0's file."""
        if not self.home:
            for rows, _ in self._rows_of(self.rank, wanted, padding=False):
                distributed.send(torch.from_numpy(_take(self.engine, rows)), 0)
            return
        for rank in range(self.ranks):
            for rows, nodes in self._rows_of(rank, wanted, padding=False):
                _put(self.home, nodes, self._receive(len(rows), sender=rank) if rank else _take(self.engine, rows))

    def _receive(self, rows: int, sender: int) -> np.ndarray:
        block = np.empty((rows, self.layout.row + 1), np.float32)
        distributed.recv(torch.from_numpy(block), sender)
        return block

    def _move_to(self, turn: int) -> None:
        """Pass one part on and take another in its place, a block at a time."""
        while self.turn != turn:
            before = self.turns[self.turn]
            self.turn += 1 if turn > self.turn else -1
            after = self.turns[self.turn]
            slot = int(np.argmax(before[self.rank] != after[self.rank]))
            receiver = int(np.argwhere(after == before[self.rank, slot])[0, 0])
            sender = int(np.argwhere(before == after[self.rank, slot])[0, 0])
            table, accumulator = (
                torch.as_tensor(a)[slot::2] for a in (self.engine.state.table, self.engine.state.accumulator)
            )
            for block in (*(table[span] for span in self.layout.blocks(len(table))), accumulator):
                leaving = block.contiguous()
                coming = block.new_empty(block.shape)
                both = [(distributed.isend, leaving, receiver), (distributed.irecv, coming, sender)]
                for request in distributed.batch_isend_irecv([distributed.P2POp(*one) for one in both]):
                    request.wait()
                block.copy_(coming)

    def run(self, epoch: Epoch) -> float:
        """Every other epoch takes the turns backward, and so begins where the last one ended."""
        shared, accumulator = map(torch.as_tensor, (self.engine.state.shared, self.engine.state.shared_accumulator))
        loss = 0.0
        for turn in range(len(self.turns))[:: -1 if epoch.number % 2 else 1]:
            self._move_to(turn)
            before = torch.stack([shared, accumulator])
            if turn in self.buckets:
                engine, edges = self.buckets[turn]
                loss += engine.run(epoch) * edges
            if epoch.shared_rules[RATE].any():  # each rank moved a copy of its own
                distributed.all_reduce(moved := (torch.stack([shared, accumulator]) - before) / self.ranks)
                shared[:], accumulator[:] = before + moved
        return loss

    def each(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.engine.each(function, *arguments)[0]

    def set_shared(self, shared: np.ndarray, accumulator: np.ndarray) -> None:
        self.engine.state.shared[:], self.engine.state.shared_accumulator[:] = map(
            self.engine.from_host, (shared, accumulator)
        )


def _take(engine: Engine, rows: np.ndarray) -> np.ndarray:
    """Rows of the table, each followed by its accumulator."""
    return np.column_stack([engine.to_host(engine.state.table[rows]), engine.to_host(engine.state.accumulator[rows])])


def _put(engine: Engine, rows: np.ndarray, block: np.ndarray) -> None:
    engine.state.table[rows] = engine.from_host(block[:, :-1])
    engine.state.accumulator[rows] = engine.from_host(block[:, -1])


def _begin(ranks: Ranks, *arguments: Any) -> None:
    ranks.held = None  # first, so that there are never two
    ranks.held = Shard(ranks, *arguments)


def _on_shard(ranks: Ranks, method: Callable[..., Any], *arguments: Any) -> Any:
    return method(ranks.held, *arguments)


class ShardedEngine(CpuEngine):
    """Rank 0's side. Its own `state` is the file, and the ranks serve the engine that was attached last."""

    def __init__(self, layout: Layout, state: State, device: str, threads: int | None, ranks: Ranks) -> None:
        super().__init__(layout, state, threads)
        self.device = device
        self.ranks = ranks
        self.stale = False

    def _all(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self.ranks.call(_on_shard, method, *arguments)

    def attach(self, graph: Graph, seed: int, discounts: np.ndarray, known: Graph | None = None) -> None:
        whole = None if known is graph else known
        partition = Partition.deal(whole or graph, 2 * self.ranks.count, seed)
        self.edges = len(graph.rows.indices)
        self.ranks.call(_begin, self.layout.model, partition, self.device, self.threads)
        self.ranks.held.home = Engine(self.layout, self.state)
        self._all(Shard.attach, graph.rows, seed, discounts, whole and whole.rows)
        self._all(Shard.set_shared, self.state.shared, self.state.shared_accumulator)
        self._all(Shard.scatter)

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        self.stale = True
        return self._all(Shard.each, function, *arguments)

    def run(self, epoch: Epoch) -> float:
        self.stale = True
        return float(sum(self._all(Shard.run, epoch))) / self.edges

    def _collect(self, wanted: np.ndarray | None = None) -> None:
        if self.stale:
            self._all(Shard.gather, wanted)
            own = self.ranks.held.engine
            self.state.shared[:] = own.to_host(own.state.shared)
            self.state.shared_accumulator[:] = own.to_host(own.state.shared_accumulator)
            self.stale = wanted is not None

    def energy(self, u: np.ndarray, v: np.ndarray, relation: int = 0) -> np.ndarray:
        self._collect(np.append(u, v) if 2 * len(u) < len(self.state.table) else None)
        return super().energy(u, v, relation)

    def _sweep(self, *arguments: Any, **keywords: Any) -> np.ndarray:
        self._collect()
        return super()._sweep(*arguments, **keywords)

    def host_state(self) -> State:
        self._collect()
        return self.state
