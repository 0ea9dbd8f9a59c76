"""How a policy chooses in each state of a batch: its actions as a function of noise."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gym_lstd.checks import FloatArray

Array: TypeAlias = NDArray[Any]


class Choices(ABC):
    """The distribution of the action in each of n states. Drawing from it does not run the policy again."""

    @abstractmethod
    def noise(self, rng: np.random.Generator, *shape: int) -> FloatArray:
        """Independent draws, with `shape` and then one axis for what a single action needs."""

    @abstractmethod
    def actions(self, noise: FloatArray | None = None) -> Array:
        """The actions for noise of shape (..., n, k), or with none the most likely ones."""

    @abstractmethod
    def joined(self, pieces: Sequence[Any]) -> "Choices":
        """The choices in the states of several pieces of this kind, in turn."""


@dataclass
class Gaussian(Choices):
    """`to_action(mean + deviation * noise)` for standard normal noise. Both broadcast to shape (n, d).

    `to_action` squashes or clips, and gives the environment's units.
    """

    mean: Array
    deviation: Array
    to_action: Callable[[Array], Array]

    def noise(self, rng: np.random.Generator, *shape: int) -> FloatArray:
        return rng.standard_normal((*shape, self.mean.shape[1]))

    def actions(self, noise: FloatArray | None = None) -> Array:
        return self.to_action(self.mean if noise is None else self.mean + self.deviation * noise)

    def joined(self, pieces: Sequence["Gaussian"]) -> "Gaussian":
        deviations = [np.broadcast_to(piece.deviation, piece.mean.shape) for piece in pieces]
        return Gaussian(np.vstack([piece.mean for piece in pieces]), np.vstack(deviations), self.to_action)


@dataclass
class Categorical(Choices):
    """The largest of `logits + noise` for Gumbel noise, which draws from their softmax.

    Attributes:
        sizes: for an action of several parts, how many logits each has.
    """

    logits: Array
    sizes: Array | None = None

    def noise(self, rng: np.random.Generator, *shape: int) -> FloatArray:
        return -np.log(rng.standard_exponential((*shape, self.logits.shape[1])))

    def actions(self, noise: FloatArray | None = None) -> Array:
        scores = self.logits if noise is None else self.logits + noise
        if self.sizes is None:
            return scores.argmax(axis=-1)  # type: ignore[no-any-return]
        parts = np.split(scores, self.sizes.cumsum()[:-1], axis=-1)
        return np.stack([part.argmax(axis=-1) for part in parts], axis=-1)

    def joined(self, pieces: Sequence["Categorical"]) -> "Categorical":
        return Categorical(np.vstack([piece.logits for piece in pieces]), self.sizes)

    def probabilities(self) -> FloatArray:
        """For an action of one part."""
        weights: FloatArray = np.exp(self.logits - self.logits.max(axis=1, keepdims=True), dtype=np.float64)
        weights /= weights.sum(axis=1, keepdims=True)
        return weights
