"""State-action features, written as a state's value plus an advantage.

Q(s, a) = V(s) + sum_k deviation_k(s, a) f_k(s). The deviations average zero over the target policy's actions,
so V is the target's value and needs no policy once it is fitted.
"""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box, Discrete

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.errors import InvalidInputError
from gym_lstd.features.base import FeatureMap
from gym_lstd.features.encodings import Flatten
from gym_lstd.policies import Policy
from gym_lstd.spaces import Batch, Space

N_DRAWS = 32
_LIKELY = 0.05


@dataclass(frozen=True)
class ActionMoments:
    """The mean and variance of a policy's flattened action in each state; probabilities if discrete."""

    mean: FloatArray
    variance: FloatArray
    draw: FloatArray  # one of its actions, where they are continuous
    sampled: bool = False

    @classmethod
    def of(
        cls,
        policy: Policy,
        space: Space,
        observations: Batch,
        rng: np.random.Generator,
        masks: BoolArray | None = None,
    ) -> "ActionMoments":
        flatten = Flatten(space)
        masks = masks if policy.needs_masks else None
        if (probabilities := policy.probabilities(observations, masks)) is not None:
            if probabilities.shape[1] != len(flatten.names):
                raise InvalidInputError(
                    f"The policy has {probabilities.shape[1]} actions and the data has {space}. "
                    "Give Transitions the environment's action_space."
                )
            return cls(probabilities, probabilities * (1 - probabilities), probabilities)
        choices, count = policy.choices(observations, masks), spaces.batch_length(observations)

        def draw() -> FloatArray:
            if choices is None:
                return flatten(policy.act(observations, rng, masks))
            return flatten(choices.actions(choices.noise(rng, count)))

        draws = [draw(), draw()]
        # Two equal draws prove a policy deterministic only if they cover many states.
        if len(draws[0]) < 1000 or not np.array_equal(draws[0], draws[1]):
            draws += [draw() for _ in range(N_DRAWS - 2)]
        shifts = np.array(draws) - draws[0]
        return cls(draws[0] + shifts.mean(axis=0), shifts.var(axis=0, ddof=1), draws[0], bool(shifts.any()))

    def likeness(self, space: Space, actions: Batch) -> FloatArray:
        """From 1 for actions that the policy might well take, down to 0 for those that it never would."""
        taken, continuous = Flatten(space)(actions), continuous_columns(space)
        chances = np.where(taken == 1, self.mean, 1)[:, ~continuous]
        squares = (taken - self.mean)[:, continuous] ** 2
        reach = (squares.mean(axis=0) + 4 * self.variance[:, continuous]).sum(axis=1)
        distances = squares.sum(axis=1) / np.where(reach > 0, reach, 1)
        return np.asarray((chances / _LIKELY).clip(0, 1).prod(axis=1) / (1 + distances))

    def deviations(self, space: Space, actions: Batch) -> FloatArray:
        """How these actions differ from the policy's: linearly, and quadratically where continuous."""
        linear = Flatten(space)(actions) - self.mean
        # A network's float32 output varies in its last bits with the size of the batch.
        linear[np.abs(linear) < 1e-5 * np.abs(self.mean).max(axis=0)] = 0
        if isinstance(space, Discrete):
            return linear[:, 1:]  # the columns sum to zero
        usual = self.variance * (1 + self.sampled / N_DRAWS)  # a sampled mean has a variance of its own
        return np.hstack([linear, (linear**2 - usual)[:, continuous_columns(space)]])


def continuous_columns(space: Space) -> BoolArray:
    """Which columns of `Flatten(space)` are continuous."""
    leaves = [leaf for _, leaf in spaces.leaf_spaces(space)]
    return np.repeat(
        [isinstance(leaf, Box) for leaf in leaves], [len(Flatten(leaf).names) for leaf in leaves]
    )


@dataclass(eq=False)
class Advantage:
    """The fitted f_k(s) = features(s) @ coef[:, k] + intercept[k]."""

    features: FeatureMap
    coef: FloatArray
    intercept: FloatArray
    action_space: Space

    def __call__(self, observations: Batch, actions: Batch, moments: ActionMoments) -> FloatArray:
        slopes = self.features(observations) @ self.coef + self.intercept
        return np.asarray((slopes * moments.deviations(self.action_space, actions)).sum(axis=1))
