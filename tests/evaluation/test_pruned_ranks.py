"""Ranking skips the nodes that a bound rules out, and gives what the whole rows give."""

from dataclasses import replace

import numpy as np
import pytest

import gdbembed
from gdbembed.evaluation.evaluator import model_ranks, rank_in_row
from tests.support.graphs import communities


@pytest.mark.parametrize("model", ["vbc-box", "gbc-box", "t-box", "vector"])
def test_ranks_are_those_of_whole_rows(model):
    graph = communities(300)
    scorer = gdbembed.train(graph, model, dim=8, epochs=4, holdout=0, suggestions=0, reach=False).scorer
    pairs = np.array([np.arange(200), (np.arange(200) + np.random.default_rng(0).integers(1, 40, 200))])
    for one in (scorer, scorer.reversed(), replace(scorer, offsets=np.array([[-3.0]]))):
        ((_, rows),) = one.rows(pairs[0])
        whole = [rank_in_row(row, *pair, graph) for row, pair in zip(rows, pairs.T)]
        assert model_ranks(one, pairs, graph).tolist() == whole
