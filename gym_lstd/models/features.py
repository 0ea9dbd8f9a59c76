"""Features that a perceptron has learnt."""

from dataclasses import dataclass

import numpy as np

from gym_lstd.checks import FloatArray
from gym_lstd.features import FeatureMap
from gym_lstd.features.timed import split_clock
from gym_lstd.models.columns import Encoder, as_matrix
from gym_lstd.models.perceptron import Perceptron
from gym_lstd.models.soap import Singles
from gym_lstd.spaces import Batch, BatchLike, Space


@dataclass(eq=False, repr=False)
class LearnedFeatures(FeatureMap):
    """The output of a network that predicts returns, then the units of its last hidden layer.

    Args:
        horizon: the most steps that a state can have left, if there is a limit. The features then take pairs
            `(observations, steps_left)`.
    """

    encoder: Encoder
    layers: list[Singles]
    horizon: int | None

    def inputs(self, observations: BatchLike) -> Singles:
        """What the network reads."""
        if self.horizon is None:
            return self.encoder(as_matrix(observations))
        states, steps_left = split_clock(observations)
        inputs, left = self.encoder(as_matrix(states)), np.maximum(steps_left, 0)
        # The logarithm spreads out the last few steps, where a value changes fastest.
        clocks = 3 * np.column_stack([left / self.horizon, np.log1p(left) / np.log1p(self.horizon)]) - 2
        return np.hstack([inputs, clocks], dtype=np.float32)

    def __call__(self, observations: BatchLike) -> FloatArray:
        hidden = Perceptron(self.layers).hidden(self.inputs(observations))
        return np.hstack([hidden @ self.layers[-1], hidden[:, :-1]], dtype=np.float64)

    def combine(self, observations: Batch, coef: FloatArray) -> FloatArray:
        """The first `len(coef)` features times `coef`, without building their matrix."""
        head = coef[0] * self.layers[-1].astype(np.float64)
        head[: len(coef) - 1, 0] += coef[1:]
        network = Perceptron([*self.layers[:-1], head.astype(np.float32)])
        return network(self.inputs(observations))[:, 0].astype(np.float64)

    @property
    def names(self) -> list[str]:
        return ["predicted return", *(f"learned[{unit}]" for unit in range(len(self.layers[-1]) - 1))]


@dataclass(frozen=True, eq=False)
class LearnedAdvantage:
    """How much better an action is than the target's, as a network of pairs `(observations, actions)`."""

    features: LearnedFeatures
    unit: float
    action_space: Space

    def __call__(self, observations: Batch, actions: Batch) -> FloatArray:
        return self.unit * self.features.combine((observations, actions), np.ones(1))
