"""Features that a perceptron has learnt."""

from dataclasses import dataclass

import numpy as np

from gym_lstd.checks import FloatArray
from gym_lstd.features import FeatureMap
from gym_lstd.models.columns import Encoder, as_matrix
from gym_lstd.models.perceptron import Perceptron
from gym_lstd.models.soap import Singles
from gym_lstd.spaces import Batch
from gym_lstd.storage.schema import stored


@stored("learned_features", "encoder layers horizon timed n_units")
@dataclass(eq=False, repr=False)
class LearnedFeatures(FeatureMap):
    """The output of a network that predicts returns, then the units of its last hidden layer.

    Args:
        horizon: the most steps that a state can have left, if the network reads that number.
        timed: take pairs `(observations, steps_left)`. Otherwise every state has the whole horizon left.
        n_units: how many hidden units to give.
    """

    encoder: Encoder
    layers: list[Singles]
    horizon: int | None
    timed: bool
    n_units: int

    def inputs(self, observations: Batch) -> Singles:
        """What the network reads."""
        states, steps_left = observations if self.timed else (observations, self.horizon)
        inputs = self.encoder(as_matrix(states))
        if self.horizon is None:
            return inputs
        left = np.broadcast_to(np.maximum(steps_left, 0), len(inputs))
        # The logarithm spreads out the last few steps, where a value changes fastest.
        clocks = 3 * np.column_stack([left / self.horizon, np.log1p(left) / np.log1p(self.horizon)]) - 2
        return np.hstack([inputs, clocks], dtype=np.float32)

    def __call__(self, observations: Batch) -> FloatArray:
        hidden = Perceptron(self.layers).hidden(self.inputs(observations))
        return np.hstack([hidden @ self.layers[-1], hidden[:, : self.n_units]], dtype=np.float64)

    @property
    def names(self) -> list[str]:
        return ["predicted return", *(f"learned[{unit}]" for unit in range(self.n_units))]
