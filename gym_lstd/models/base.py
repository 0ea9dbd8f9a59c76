"""What a model of one step is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.policies import Policy
from gym_lstd.spaces import Batch


@dataclass(frozen=True, eq=False)
class Outcome:
    """One drawn step for each row.

    Attributes:
        rewards: drawn together with the next observations.
        mean_rewards: the same with their own noise left out, which is better for averages.
    """

    next_observations: Batch
    rewards: FloatArray
    mean_rewards: FloatArray
    terminated: BoolArray
    durations: FloatArray


class Model(ABC):
    """An environment's step as a log shows it. It acts on batches, in the environment's own units."""

    @abstractmethod
    def __call__(self, observations: Batch, actions: Batch, rng: np.random.Generator) -> Outcome:
        """Draw what follows each action."""

    @abstractmethod
    def novelty(self, observations: Batch, actions: Batch) -> FloatArray:
        """How unlike the log each pair is: at most 1 for nearly all logged pairs, and more beyond them."""

    @abstractmethod
    def imitate(self, observations: Batch, rng: np.random.Generator) -> Batch:
        """Draw actions like those that the log takes in these states."""

    @abstractmethod
    def masks(self, observations: Batch) -> BoolArray | None:
        """The actions allowed in each state, or None if the log has no masks."""


class Imitation(Policy):
    """The logger, as a model has learnt it."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> Batch:
        return self.model.imitate(observations, rng)
