"""Making a model heed its strong and recent edges: a few more epochs, on a sample in which those are likelier."""

from dataclasses import replace

import numpy as np

from gdbembed.engines.layout import State
from gdbembed.graph import csr
from gdbembed.graph.graph import Graph
from gdbembed.graph.strength import strengths
from gdbembed.graph.triples import all_triples, from_triples
from gdbembed.record import Emphasis
from gdbembed.runtime import spill
from gdbembed.sampling.split import Split
from gdbembed.training.loop import TrainLoop
from gdbembed.training.state import TrainState

EPOCHS = 4  # at most, and for each of them the model must have had as many
RATE = 0.5  # the share of the learning rate, so that the other edges are not forgotten
SAMPLED = 0.5  # about the most of the edges that the sample has
HALF_LIVES = 4, 1, 0.25  # in periods
POWERS = 0.5, 1.0  # of a weight


def choose(loop: TrainLoop, state: TrainState, split: Split, unit: float | None) -> tuple[Emphasis | None, TrainState]:
    """By the validation error of a model that was trained on the split: first the half-life, if there is a `unit` of
    time, and then the power. The state is the one with that emphasis.
    """
    assert split.training.table
    validator = loop.validator(split)
    best: tuple[float, Emphasis | None, TrainState] = validator(state.scorer(split.graph))["error"], None, state

    def consider(emphasis: Emphasis) -> bool:
        nonlocal best
        tried = emphasised(loop, state, split.training, emphasis)
        if is_better := (error := validator(tried.scorer(split.graph))["error"]) < best[0]:
            tried.engine.host_state()  # gathers it from any ranks, before those serve the next
            best = error, emphasis, tried
        return is_better

    for half_life in (unit * life for life in HALF_LIVES) if unit else (None,):
        if not consider(Emphasis(half_life)) and best[1]:
            break
    for power in POWERS if "weight" in split.training.table.attributes else ():
        if not consider(replace(best[1] or Emphasis(), power=power)):
            break
    return best[1:]


def on_fold(
    loop: TrainLoop, state: TrainState, fold: Split, chosen: Emphasis | None
) -> tuple[Emphasis | None, TrainState]:
    """For edges that are held out at random. A fold with validation edges chooses, and the others take its choice."""
    if fold.validation.size and fold.training.has_strengths:
        return choose(loop, state, fold, unit=None)
    return chosen, emphasised(loop, state, fold.training, chosen)


def emphasised(loop: TrainLoop, state: TrainState, graph: Graph, emphasis: Emphasis | None) -> TrainState:
    """`state` was trained on the graph, and stays as it is."""
    if not emphasis:
        return state
    hyperparameters = replace(loop.hyperparameters, learning_rate=RATE * loop.hyperparameters.learning_rate)
    copy = State(*map(_aligned_copy, vars(state.engine.host_state()).values()))
    epochs = int(np.clip(state.epochs_done // EPOCHS, 1, EPOCHS))
    del state  # with its sampler, unless the caller has it
    further = TrainLoop(loop.job, loop.model, hyperparameters, init=lambda: copy)
    return further.run("Weighing edges", graph, epochs, training_edges=_sample(graph, emphasis, loop.job.settings.seed))


def _aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = spill.aligned(*array.shape, mapped=spill.is_mapped(array))
    copy[:] = array
    return copy


def _sample(graph: Graph, emphasis: Emphasis, seed: int) -> Graph:
    """An edge's chance is in proportion to the log of its strength, so that no one pair decides."""
    strength = strengths(graph, emphasis.half_life, emphasis.power)
    np.log1p(strength, out=strength)
    scale = SAMPLED / strength.mean(dtype=np.float64)
    random = np.random.default_rng([seed, 24])
    if graph.is_relational:
        triples = all_triples(graph)[:, random.random(len(strength)) < scale * strength]
        return from_triples(graph.nodes, triples, graph.relations)
    kept = (
        csr.pack(src, dst)[random.random(len(src)) < scale * strength[span]]
        for (src, dst), span in zip(graph.blocks(), spill.spans(len(strength)))
    )
    indptr, indices = csr.from_sorted(graph.num_nodes, kept, len(strength), graph.mapped)
    return replace(graph, indptr=indptr, indices=indices, table=None)
