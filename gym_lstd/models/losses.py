"""What perceptrons are trained to minimise."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.special import expit

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.models.soap import Singles

_LEAST_LOG_SCALE, _MOST_LOG_SCALE = -6.0, 3.0
_HUBER = 4.0  # in local scales
_SCALE_PULL, _CLASS_PULL = 0.3, 2.0


@dataclass(frozen=True, eq=False)
class Squares:
    """Squared errors."""

    targets: Singles

    def total(self, outputs: Singles, rows: IntArray) -> float:
        return float(np.square(outputs - self.targets[rows]).sum())

    def gradient(self, outputs: Singles, rows: IntArray) -> Singles:
        return np.asarray(outputs - self.targets[rows])


@dataclass(frozen=True, eq=False)
class Logistic:
    """The weighted log loss of one logit."""

    flags: BoolArray
    weights: FloatArray

    def total(self, outputs: Singles, rows: IntArray) -> float:
        return float(self.weights[rows] @ (np.logaddexp(0, outputs[:, 0]) - self.flags[rows] * outputs[:, 0]))

    def gradient(self, outputs: Singles, rows: IntArray) -> Singles:
        return np.asarray(self.weights[rows] * (expit(outputs.T) - self.flags[rows]), np.float32).T


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The negative log-likelihood of outputs that `split` takes apart.

    Args:
        numbers: NaN where unknown.
        classes: the place of each row's classes among all the logits; -1 where unknown.
        edges: where each column's logits begin, and where the last end.
    """

    numbers: Singles
    classes: IntArray
    edges: IntArray

    def total(self, outputs: Singles, rows: IntArray) -> float:
        centres, scales, chances = split(outputs, self.edges)
        sizes, classes = np.abs(centres - self.numbers[rows]) / scales, self.classes[rows]
        taken = np.take_along_axis(chances, classes, axis=1)[classes >= 0]
        # A heavy tail, so that a few collisions do not decide when training stops.
        return float(np.nansum(np.log(scales) + 4 * np.log1p(sizes / 3)) - np.log(taken + 1e-6).sum())

    def gradient(self, outputs: Singles, rows: IntArray) -> Singles:
        """Rescaled so that no row counts for more because it is precise (Seitzer et al., 2022)."""
        return _pulls(
            outputs, *split(outputs, self.edges)[1:], self.numbers[rows], self.classes[rows], self.edges
        )


def split(outputs: Singles, edges: IntArray) -> tuple[Singles, Singles, Singles]:
    """The centre and scale of each number, and the chance of each class."""
    count = (outputs.shape[1] - edges[-1]) // 2
    log_scales = np.minimum(np.maximum(outputs[:, count : 2 * count], _LEAST_LOG_SCALE), _MOST_LOG_SCALE)
    return outputs[:, :count], np.exp(log_scales), _softmax(outputs[:, 2 * count :].copy(), edges)


@njit(cache=True, fastmath=True, error_model="numpy")
def _softmax(logits: Singles, edges: IntArray) -> Singles:
    for row in range(len(logits)):
        for place in range(len(edges) - 1):
            top, total = np.float32(-1e30), np.float32(0)
            for k in range(edges[place], edges[place + 1]):
                top = max(top, logits[row, k])
            for k in range(edges[place], edges[place + 1]):
                logits[row, k] = np.exp(max(logits[row, k] - top, np.float32(-25)))
                total += logits[row, k]
            for k in range(edges[place], edges[place + 1]):
                logits[row, k] /= total
    return logits


@njit(cache=True, error_model="numpy")
def _pulls(
    outputs: Singles, scales: Singles, chances: Singles, numbers: Singles, classes: IntArray, edges: IntArray
) -> Singles:
    count, gradient = numbers.shape[1], np.zeros_like(outputs)
    for row in range(len(outputs)):
        for column in range(count):
            size = (outputs[row, column] - numbers[row, column]) / scales[row, column]
            if not np.isnan(size):
                gradient[row, column] = min(max(size, -_HUBER), _HUBER)
                if outputs[row, count + column] > _LEAST_LOG_SCALE or abs(size) > 1:
                    gradient[row, count + column] = _SCALE_PULL * (1 - min(abs(size), 10))
        for place in range(len(edges) - 1):
            taken = classes[row, place]
            if taken >= 0:
                for k in range(edges[place], edges[place + 1]):
                    gradient[row, 2 * count + k] = _CLASS_PULL * (chances[row, k] - (k == taken))
    return gradient
