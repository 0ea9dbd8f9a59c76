"""The two-state problem on which LASSO-TD fails off-policy (Geist et al., 2012, section 5.1)."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from gym_lstd.checks import FloatArray
from gym_lstd.errors import InvalidInputError
from gym_lstd.mdp import FiniteMDP, TablePolicy
from gym_lstd_envs.finite import RENDER_MODES, Action, checked_render_mode, draw_row, first_state


class TwoStateEnv(gymnasium.Env[Any, Any]):
    """Both states lead to the second, where each step costs 1.

    ## Action Space
    `Discrete(1)`: there is nothing to choose.

    ## Observation Space
    `Discrete(2)`: the state's index.

    ## Rewards
    0 for a step from state 0 and -1 for a step from state 1, so V = -(gamma, 1) / (1 - gamma).

    ## Starting State
    Uniform, or the index in `reset(options={"state": index})`.

    ## Episode End
    It never terminates. `TwoStateMDP-v0` is truncated after 20 steps.
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": 4}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = checked_render_mode(render_mode)
        self.observation_space = gymnasium.spaces.Discrete(2)
        self.action_space = gymnasium.spaces.Discrete(1)
        self.model = FiniteMDP([[[(1.0, 1, 0.0, False)]], [[(1.0, 1, -1.0, False)]]])
        self._state = 0

    @staticmethod
    def features(observations: ArrayLike) -> FloatArray:
        """The paper's single feature: 1 in the first state and 2 in the second."""
        return np.asarray(observations, dtype=np.float64).reshape(-1, 1) + 1

    def policy(self) -> TablePolicy:
        """The only policy."""
        return TablePolicy(np.ones((2, 1)))

    def true_values(self, observations: ArrayLike, gamma: float) -> FloatArray:
        """The exact value of each observation."""
        policy = self.policy()
        return self.model.values(policy, gamma)[policy.states(observations)]

    def stationary_distribution(self) -> FloatArray:
        """The long-run share of time in each state."""
        return self.model.stationary_distribution(self.policy())

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = first_state(options, 2, self.np_random)
        return self._state, {}

    def step(self, action: Action) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if action != 0:
            raise InvalidInputError(f"action is {action!r}. The only action is 0.")
        reward = float(self.model.rewards[self._state, 0])
        self._state = 1
        return self._state, reward, False, False, {}

    def render(self) -> Any:
        return draw_row(self.render_mode, self._state, self.model.rewards[:, 0])
