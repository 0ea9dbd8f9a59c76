"""The parts of a policy that was learned in a model. They need nothing but NumPy to act."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import FloatArray
from gym_lstd.features import FeatureMap
from gym_lstd.models.columns import Encoder, as_matrix
from gym_lstd.models.soap import Singles
from gym_lstd.spaces import BatchLike, Space


@dataclass(eq=False, repr=False)
class HiddenUnits(FeatureMap):
    """The last hidden layer of a `Perceptron`, whose last unit is constant.

    Attributes:
        layers: all of the perceptron's but the output layer.
    """

    encoder: Encoder
    layers: list[Singles]

    def __call__(self, observations: BatchLike) -> FloatArray:
        inputs = self.encoder(as_matrix(observations))
        signal = np.ones((len(inputs), inputs.shape[1] + 1))
        signal[:, :-1] = inputs
        for layer in self.layers:
            sums = signal @ layer
            signal = 0.5 * sums * (1 + sums / np.sqrt(1 + sums * sums))
            signal[:, -1] = 1
        return signal

    @property
    def names(self) -> list[str]:
        return [*(f"learned[{unit}]" for unit in range(self.layers[-1].shape[1] - 1)), "constant"]


@dataclass(frozen=True, eq=False)
class Steering:
    """Action values that fall off as a parabola from the best action, which so needs no search.

    This is the normalised advantage of Gu et al. (2016), with one curvature for all states.

    Attributes:
        weights: (features, action dimensions). They give the best action in half ranges from the middle.
        low, high: the range of each action dimension.
        curvature: the value lost at a distance of one half range.
    """

    weights: FloatArray
    low: FloatArray
    high: FloatArray
    curvature: float

    def best(self, phi: FloatArray) -> FloatArray:
        """Shape (n, action dimensions)."""
        return np.asarray(self.low + (self.high - self.low) * ((phi @ self.weights).clip(-1, 1) + 1) / 2)

    def losses(self, phi: FloatArray, actions: FloatArray) -> FloatArray:
        """How far each of `actions` falls short of the best, shape (n, actions)."""
        halves = np.where(self.high > self.low, (self.high - self.low) / 2, 1)
        gaps = (self.best(phi)[:, np.newaxis] - actions.reshape(len(actions), -1)) / halves
        return np.asarray(self.curvature * np.vecdot(gaps, gaps))


def entry_names(space: Space, names: Sequence[str] | None) -> list[str]:
    """A name for each column of `as_matrix`: those of a log, if it has any."""
    plain = [
        f"{name}[{index}]" if leaf.shape else name
        for name, leaf in spaces.leaf_spaces(space)
        for index in range(math.prod(leaf.shape or ()))
    ]
    return list(names or plain)
