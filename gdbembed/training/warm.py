"""A changed graph's embedding from the last one. Only the nodes that the change touches are trained; the rest stay."""

from dataclasses import replace
from typing import Any

import numpy as np

from gdbembed.embedding import Embedding
from gdbembed.engines.layout import Layout, State
from gdbembed.engines.scorer import Scorer
from gdbembed.evaluation.metrics import pair_wins, standard_error
from gdbembed.graph.change import Change
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import Pairs, are_absent, edges_where, sample_edges
from gdbembed.models.core.init import InitContext
from gdbembed.sampling.non_edges import uniform_negatives
from gdbembed.sampling.split import MOST_HELD_OUT, Split, are_spare
from gdbembed.suggestions.ranker import Ranker
from gdbembed.training.hyperparameters import Recipe
from gdbembed.training.state import Run
from gdbembed.training.trainer import Findings, Trainer

EPOCHS, RATE = 8, 0.5
REPLAYED = 12  # about how many of a touched node's old edges it trains on, beside its new ones
FEWEST_TO_MEASURE = 100
STILL = 1e30  # an Adagrad accumulator that leaves no step


class Warm:
    def __init__(self, trainer: Trainer, last: Embedding, change: Change) -> None:
        self.trainer, self.last, self.model = trainer, last, last.model
        self.graph, self.random = trainer.seen_by(last.model), np.random.default_rng([last.settings.seed, 11])
        # A symmetric model sees a directed graph without direction, and so another change.
        self.change = change if self.graph is change.new else Change(last.scorer.graph, self.graph)
        self.recipe = Recipe(
            **{key: value for key, value in last.record["recipe"].items() if key not in ("epochs", "built")}
        )

    def _start(self, graph: Graph) -> State:
        """KnownPairs nodes as they were. A new one starts at the mean of its placed neighbours, or cold if it has none."""
        layout, last, before = Layout(self.model), self.last, self.change.before
        state = layout.pack(
            {name: value[before] if name in layout.fields else value for name, value in last.values.items()},
            graph.num_nodes,
        )
        state.accumulator[:] = np.where(before >= 0, last.columns["history"].to_numpy()[before], 0)
        state.shared_accumulator[:] = STILL
        placed = before >= 0
        if not placed.all():
            around = graph.undirected().adjacency(np.float32)
            for _ in range(20):
                rows = np.flatnonzero(~placed)
                weights = around[rows].multiply((placed / np.sqrt(np.diff(around.indptr))).astype(np.float32)).tocsr()
                reached = weights.sum(axis=1) > 0
                state.table[rows[reached]] = (weights @ state.table)[reached] / weights.sum(axis=1)[reached, None]
                placed[rows[reached]] = True
            if not placed.all():
                oriented = graph.reversed() if self.recipe.flipped else graph
                cold = layout.init(InitContext(oriented, self.model.width, seed=last.settings.seed))
                state.table[~placed] = cold.table[~placed]
        return state

    def _train(self, stage: str, graph: Graph, added: Pairs) -> Run:
        touched = np.isin(np.arange(graph.num_nodes), np.hstack([added, self.change.removed]))
        chance = np.where(touched, REPLAYED / (graph.out_degree + graph.in_degree), 0).astype(np.float32)
        replayed = edges_where(graph, lambda edges: self.random.random(edges.shape[1]) < chance[edges].max(axis=0))
        src, dst = np.hstack([added, replayed])
        training_edges = Graph.from_numbers(graph.nodes, src, dst, graph.directed)
        state = self._start(graph)
        kept, state.accumulator[~touched] = state.accumulator[~touched], STILL
        trainer, recipe = self.trainer, replace(self.recipe, learning_rate=RATE * self.recipe.learning_rate)

        def begin(saved: State | None) -> Run:
            return Run(
                self.model,
                recipe,
                trainer.settings,
                graph,
                trainer.device,
                trainer.threads,
                saved or state,
                training_edges if training_edges.num_edges else graph,
            )

        fit = trainer.fitter(self.model, self.last.graph.fingerprint)
        run = fit(stage, begin, EPOCHS)[0]
        fit.checkpoints.clear()
        accumulator = run.engine.state.accumulator
        accumulator[np.flatnonzero(~touched)] = run.engine.from_host(kept)
        return run

    def _split(self) -> Split | None:
        """Half of the new edges, since the old model has seen all the others."""
        added = self.change.added
        added = added if self.graph.directed else added[:, added[0] < added[1]]
        held = added[:, self.random.permutation(added.shape[1])[: min(added.shape[1] // 2, MOST_HELD_OUT)]]
        held = held[:, are_spare(self.graph, held)]
        return (
            Split(self.graph, self.graph.without(*held), held[:, :0], held)
            if held.shape[1] >= FEWEST_TO_MEASURE
            else None
        )

    def _loss_against_last(self, scorer: Scorer, edges: Pairs) -> float:
        """By how much AUC the new model is surely worse than the last, on those of these edges that both can score."""
        before = self.change.before
        edges, negatives = (
            p[:, (before[p] >= 0).all(axis=0)] for p in (edges, uniform_negatives(self.graph, 20_000, self.random))
        )
        if not edges.size or not negatives.size:
            return 0.0
        gap = pair_wins(self.last.scorer(before[edges]), self.last.scorer(before[negatives])) - pair_wins(
            scorer(edges), scorer(negatives)
        )
        return float(gap.mean() - 3 * standard_error(gap))

    def run(self) -> tuple[Embedding, float]:
        """The new embedding, and its sure loss of AUC against the last one."""
        trainer, last, added, losses = self.trainer, self.last, self.change.added, []
        ranker = last.record.get("ranker")
        findings = Findings(
            last.metrics | {"carried_forward": True} if last.metrics else {},
            last.calibration,
            ranker and Ranker.from_json(ranker),
        )
        if split := self._split():
            with trainer.seconds("train"):
                scorer = self._train("Measuring", split.training, added[:, ~are_absent(split.training, added)]).scorer(
                    self.graph
                )
            findings = trainer.examine(scorer, split, findings)
            losses.append(self._loss_against_last(scorer, split.test))
            del scorer, split
        with trainer.seconds("train"):
            run = self._train("Training", self.graph, added)
        losses.append(self._loss_against_last(run.scorer(self.graph), sample_edges(self.graph, 20_000, self.random)))
        record: dict[str, Any] = {
            key: last.record[key] for key in ("recipe", "curve", "selection") if key in last.record
        }
        return trainer.finish(self.model, run.engine.host_state(), last.flipped, findings, record), max(losses)
