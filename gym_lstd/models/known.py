"""A model whose reward or ending the user knows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, as_flags, as_vector
from gym_lstd.errors import InvalidInputError
from gym_lstd.models.base import Outcome, SmoothModel
from gym_lstd.spaces import Batch

StepFunction: TypeAlias = Callable[[Batch, Batch, Batch], ArrayLike]
"""From batches of observations, actions and next observations to one number for each step."""


@dataclass(frozen=True)
class Known:
    """What the user knows of a step. None is what is to be learnt."""

    reward: StepFunction | None = None
    ending: StepFunction | None = None

    def __post_init__(self) -> None:
        for name, function in vars(self).items():
            if function is not None and not callable(function):
                raise InvalidInputError(
                    f"known_{name} is {function!r:.60}. Pass a function of batches of observations, actions "
                    "and next observations."
                )

    def __bool__(self) -> bool:
        return bool(self.reward or self.ending)


class KnownModel(SmoothModel):
    """Another model, with what is known in place of what it learnt.

    Args:
        shown: takes the model's observations to those that the user's functions expect.
    """

    def __init__(self, model: SmoothModel, known: Known, shown: Callable[[Batch], Batch]) -> None:
        self._model, self._known, self._shown, self.relevant = model, known, shown, model.relevant

    def __call__(self, observations: Batch, actions: Batch, rng: np.random.Generator) -> Outcome:
        step, count = self._model(observations, actions, rng), spaces.batch_length(actions)
        given = self._shown(observations), actions, self._shown(step.next_observations)
        if self._known.ending:
            ended = as_flags(self._known.ending(*given), "The result of known_ending", count)
            step = replace(step, terminated=ended, end_chances=ended.astype(np.float64))
        if self._known.reward:
            paid = as_vector(self._known.reward(*given), "The result of known_reward", count)
            step = replace(step, rewards=paid, mean_rewards=paid, expected_rewards=paid)
        return step

    def mean_step(self, observations: Batch, actions: Batch) -> tuple[FloatArray, FloatArray]:
        return self._model.mean_step(observations, actions)

    def novelty(self, observations: Batch, actions: Batch) -> FloatArray:
        return self._model.novelty(observations, actions)

    def masks(self, observations: Batch) -> BoolArray | None:
        return self._model.masks(observations)
