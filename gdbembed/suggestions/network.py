"""A multilayer perceptron with one output, a log-odds, and Adam to fit it.

It is plain NumPy because scikit-learn's takes two to three times as long, and a second to import.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.special import expit

Network = Sequence[np.ndarray]  # its layers, (inputs + 1, outputs) each: the weights, and then the bias
MEAN_DECAY, SQUARE_DECAY, EPSILON = 0.9, 0.999, 1e-8  # Adam's usual constants


def forward(network: Network, values: np.ndarray) -> np.ndarray:
    """The log-odds of each column of features."""
    for depth, layer in enumerate(network):
        values = layer[:-1].T @ (np.maximum(values, 0, out=values) if depth else values)
        values += layer[-1, :, None]
    return values[0]


class Learner:
    """The layers are views of one vector, so that a step of Adam is a few calls of NumPy."""

    def __init__(self, widths: Sequence[int], penalty: float, random: np.random.Generator) -> None:
        """`widths` are of the input and the hidden layers. The loss is a batch's mean, plus `penalty` · ½‖weights‖²."""
        shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise([*widths, 1])]
        self.values, self.layers = _views(shapes)
        self.gradient, self._gradients = _views(shapes)
        self._penalty, penalties = _views(shapes)
        for layer, of_layer in zip(self.layers, penalties):
            limit = np.sqrt(6 / (sum(layer.shape) - 1))  # Glorot's
            layer[:] = random.uniform(-limit, limit, layer.shape)
            of_layer[:-1] = penalty

    def learn(self, features: np.ndarray, labels: np.ndarray, batch: int, rate: float) -> None:
        """One pass over the rows, in order, with Adam's moments from zero."""
        mean, square = np.zeros_like(self.values), np.zeros_like(self.values)
        for step, first in enumerate(range(0, len(labels), batch), 1):
            self.differentiate(features[first : first + batch], labels[first : first + batch])
            mean += (1 - MEAN_DECAY) * (self.gradient - mean)
            square += (1 - SQUARE_DECAY) * (self.gradient**2 - square)
            unbiased = rate * (1 - SQUARE_DECAY**step) ** 0.5 / (1 - MEAN_DECAY**step)
            self.values -= unbiased * mean / (np.sqrt(square) + EPSILON)

    def differentiate(self, features: np.ndarray, labels: np.ndarray) -> None:
        """Fill `gradient` for one batch."""
        inputs = [features]
        for layer in self.layers[:-1]:
            inputs.append(np.maximum(inputs[-1] @ layer[:-1] + layer[-1], 0))
        last = self.layers[-1]
        error = (expit(inputs[-1] @ last[:-1] + last[-1]) - labels[:, None]) / len(labels)
        for depth in reversed(range(len(self.layers))):
            np.matmul(inputs[depth].T, error, out=self._gradients[depth][:-1])
            error.sum(axis=0, out=self._gradients[depth][-1])
            if depth:
                error = (error @ self.layers[depth][:-1].T) * (inputs[depth] > 0)
        self.gradient += self._penalty * self.values


def _views(shapes: Sequence[tuple[int, int]]) -> tuple[np.ndarray, list[np.ndarray]]:
    """A vector of zeros, and its parts in these shapes."""
    ends = np.cumsum([rows * columns for rows, columns in shapes])
    whole = np.zeros(ends[-1], np.float32)
    return whole, [part.reshape(shape) for part, shape in zip(np.split(whole, ends[:-1]), shapes)]
