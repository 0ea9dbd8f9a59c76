"""What a model of one step is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.spaces import Batch

NOVEL = 1.5
"""The novelty past which a model's answer counts as a guess."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """One drawn step for each row.

    Attributes:
        rewards: drawn together with the next observations.
        mean_rewards: the same with their own noise left out, which is better for averages.
        end_chances, expected_rewards: the mean of `terminated` and of `mean_rewards`, before the ending is
            drawn.
    """

    next_observations: Batch
    rewards: FloatArray
    mean_rewards: FloatArray
    terminated: BoolArray
    durations: FloatArray
    end_chances: FloatArray
    expected_rewards: FloatArray


class Model(ABC):
    """An environment's step as a log shows it. It acts on batches, in the environment's own units."""

    @abstractmethod
    def __call__(self, observations: Batch, actions: Batch, rng: np.random.Generator) -> Outcome:
        """Draw what follows each action."""

    @abstractmethod
    def novelty(self, observations: Batch, actions: Batch) -> FloatArray:
        """How unlike the log each pair is: at most 1 for nearly all logged pairs, and more beyond them."""

    @abstractmethod
    def masks(self, observations: Batch) -> BoolArray | None:
        """The actions allowed in each state, or None if the log has no masks."""


class SmoothModel(Model):
    """One that generalises between logged steps.

    Attributes:
        relevant: the columns of an observation's `as_matrix` that it takes to matter.
    """

    relevant: IntArray

    @abstractmethod
    def mean_step(self, observations: Batch, actions: Batch) -> tuple[FloatArray, FloatArray]:
        """The mean of each next observation, as a matrix, and of its reward, if the episode goes on."""
