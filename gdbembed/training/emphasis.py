"""Making a model heed its strong and recent edges: a few more epochs, on a sample in which those are likelier."""

from dataclasses import replace

import numpy as np

from gdbembed.engines.layout import State
from gdbembed.evaluation.validator import Validator
from gdbembed.graph import csr
from gdbembed.graph.graph import Graph
from gdbembed.graph.strength import strengths
from gdbembed.record import Emphasis
from gdbembed.runtime import spill
from gdbembed.sampling.split import Split
from gdbembed.training.loop import TrainLoop
from gdbembed.training.state import TrainState

EPOCHS, RATE = 4, 0.5  # at this share of the learning rate, so that the other edges are not forgotten
SAMPLED = 0.5  # about the most of the edges that the sample has
HALF_LIVES = 4, 1, 0.25  # in periods
POWERS = 0.5, 1.0  # of a weight


def choose(loop: TrainLoop, state: TrainState, split: Split, unit: float) -> Emphasis | None:
    """By the validation error of a model that was trained on the split: first the half-life, and then the power."""
    validator = Validator(split, loop.job.settings.seed)

    def error(emphasis: Emphasis | None) -> float:
        return validator(emphasised(loop, state, split.training, emphasis).scorer(split.graph))["error"]

    errors = {option: error(option) for option in (None, Emphasis(), *(Emphasis(unit * life) for life in HALF_LIVES))}
    assert split.training.table
    if "weight" in split.training.table.attributes:
        best = min(errors, key=errors.__getitem__) or Emphasis()
        errors |= {option: error(option) for option in (replace(best, power=power) for power in POWERS)}
    return min(errors, key=errors.__getitem__)


def emphasised(loop: TrainLoop, state: TrainState, graph: Graph, emphasis: Emphasis | None) -> TrainState:
    """`state` was trained on the graph, and stays as it is."""
    if not emphasis:
        return state
    hyperparameters = replace(loop.hyperparameters, learning_rate=RATE * loop.hyperparameters.learning_rate)
    trained = vars(state.engine.host_state()).values()
    further = TrainLoop(loop.job, loop.model, hyperparameters, init=lambda: State(*map(_aligned_copy, trained)))
    return further.run("Weighing edges", graph, EPOCHS, training_edges=_sample(graph, emphasis, loop.job.settings.seed))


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
    kept = (
        csr.pack(src, dst)[random.random(len(src)) < scale * strength[span]]
        for (src, dst), span in zip(graph.blocks(), spill.spans(len(strength)))
    )
    indptr, indices = csr.from_sorted(graph.num_nodes, kept, len(strength), graph.mapped)
    return replace(graph, indptr=indptr, indices=indices, table=None)
