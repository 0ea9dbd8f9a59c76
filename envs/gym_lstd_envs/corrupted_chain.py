"""A chain whose position is hidden among Gaussian noise (Geist et al., 2012, section 5.2)."""

import math
import numbers
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from gym_lstd.checks import BoolArray, FloatArray, IntArray, as_count, as_flags
from gym_lstd.errors import InvalidInputError
from gym_lstd.mdp import FiniteMDP, TablePolicy
from gym_lstd.spaces import BatchLike
from gym_lstd_envs.finite import RENDER_MODES, Action, checked_render_mode, draw_row, first_state

LEFT, RIGHT = 0, 1
_NOISE_BOUND = 100.0  # finite, as Gymnasium prefers, and beyond any standard normal draw


class ChainPolicy(TablePolicy):
    """A table of action probabilities that reads the position from a chain observation."""

    def states(self, observations: BatchLike) -> IntArray:
        return super().states(np.asarray(observations)[..., 0] - 1)


class _Chain:
    """The rules and exact quantities that the single and the vector environment share."""

    def _configure(
        self, n_noise: int, length: int, success_probability: float, noise_correlation: float
    ) -> gymnasium.Space[Any]:
        self.n_noise = as_count(n_noise, "n_noise", 0, 10_000_000)
        self.length = as_count(length, "length", 2, 100_000)
        self.success_probability = _within(success_probability, "success_probability", 0, 1)
        self.noise_correlation = _within(noise_correlation, "noise_correlation", -1, 1)
        self._rewards = np.zeros(self.length)
        self._rewards[[0, -1]] = 1
        bounds = np.full(self.n_noise, _NOISE_BOUND)
        return gymnasium.spaces.Box(np.append(1, -bounds), np.append(self.length, bounds), dtype=np.float64)

    @cached_property
    def model(self) -> FiniteMDP:
        """The exact model. State i is position i + 1; the noise plays no part."""
        chances = ((True, self.success_probability), (False, 1 - self.success_probability))
        return FiniteMDP(
            [
                [
                    [(chance, self._move(state, action, ok), reward, False) for ok, chance in chances]
                    for action in (LEFT, RIGHT)
                ]
                for state, reward in enumerate(self._rewards)
            ]
        )

    def policy(self, alpha: float = 0.0, seed: int | None = None) -> ChainPolicy:
        """The paper's policy: towards the nearer end, but the other way with probability `alpha`."""
        alpha = _within(alpha, "alpha", 0, 1)
        left = np.where(np.arange(self.length) < self.length / 2, 1 - alpha, alpha)
        policy = ChainPolicy(np.column_stack([left, 1 - left]), seed)
        policy.description = "walking to the nearer end" + (f", erring at rate {alpha:g}" if alpha else "")
        return policy

    def true_values(self, observations: ArrayLike, gamma: float, alpha: float = 0.0) -> FloatArray:
        """The exact value of each observation under `policy(alpha)`."""
        policy = self.policy(alpha)
        return self.model.values(policy, gamma)[policy.states(observations)]

    def stationary_distribution(self, alpha: float = 0.0) -> FloatArray:
        """The long-run share of time in each state under `policy(alpha)`."""
        return self.model.stationary_distribution(self.policy(alpha))

    def _move(self, state: int, action: Action, succeeds: bool) -> int:
        return min(max(state + (1 if (action == RIGHT) == succeeds else -1), 0), self.length - 1)

    def _next_noise(self, noise: FloatArray, fresh: FloatArray) -> FloatArray:
        rho = self.noise_correlation
        return rho * noise + math.sqrt(1 - rho**2) * fresh if rho else fresh


class CorruptedChainEnv(_Chain, gymnasium.Env[FloatArray, Any]):
    """Walk along a chain whose two ends pay, seeing the position and many irrelevant numbers.

    ## Action Space
    `Discrete(2)`: 0 is left and 1 is right. A failed move goes the other way; the ends are walls.

    ## Observation Space
    A `Box` of `1 + n_noise` floats: the position, from 1 to `length`, then standard normal noise.

    ## Rewards
    1 for a step taken from either end, and 0 otherwise.

    ## Starting State
    Uniform, or the index (position - 1) in `reset(options={"state": index})`.

    ## Episode End
    It never terminates. `CorruptedChain-v0` is truncated after 20 steps.

    ## Arguments
    `noise_correlation` makes each noise component an AR(1) process of unit variance.
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        n_noise: int = 800,
        length: int = 20,
        success_probability: float = 0.9,
        noise_correlation: float = 0.0,
        render_mode: str | None = None,
    ) -> None:
        self.observation_space = self._configure(n_noise, length, success_probability, noise_correlation)
        self.action_space = gymnasium.spaces.Discrete(2)
        self.render_mode = checked_render_mode(render_mode)
        self._state = 0
        self._noise: FloatArray = np.zeros(self.n_noise)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[FloatArray, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = first_state(options, self.length, self.np_random)
        self._noise = self.np_random.standard_normal(self.n_noise)
        return self._observe(), {}

    def step(self, action: Action) -> tuple[FloatArray, float, bool, bool, dict[str, Any]]:
        if action not in (LEFT, RIGHT):
            raise InvalidInputError(f"action is {action!r}. Pass 0 for left or 1 for right.")
        reward = float(self._rewards[self._state])
        self._state = self._move(self._state, action, self.np_random.random() < self.success_probability)
        self._noise = self._next_noise(self._noise, self.np_random.standard_normal(self.n_noise))
        return self._observe(), reward, False, False, {}

    def render(self) -> Any:
        return draw_row(self.render_mode, self._state, self._rewards)

    def _observe(self) -> FloatArray:
        return np.concatenate(([self._state + 1.0], self._noise))


class CorruptedChainVectorEnv(_Chain, VectorEnv[FloatArray, Any, Any]):
    """Many corrupted chains stepped as arrays, with next-step autoreset.

    `options["state"]` is one index for all chains or one for each; `options["reset_mask"]` restarts some.
    """

    metadata = {**CorruptedChainEnv.metadata, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int | None = 20,
        n_noise: int = 800,
        length: int = 20,
        success_probability: float = 0.9,
        noise_correlation: float = 0.0,
        render_mode: str | None = None,
    ) -> None:
        self.num_envs = as_count(num_envs, "num_envs")
        unlimited = max_episode_steps in (None, -1)
        self._time_limit = math.inf if unlimited else as_count(max_episode_steps, "max_episode_steps")
        space = self._configure(n_noise, length, success_probability, noise_correlation)
        self.single_observation_space = space
        self.single_action_space = gymnasium.spaces.Discrete(2)
        self.observation_space = batch_space(space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.render_mode = checked_render_mode(render_mode)
        self._states = np.zeros(self.num_envs, dtype=np.int64)
        self._elapsed = np.zeros(self.num_envs, dtype=np.int64)
        self._noise: FloatArray = np.zeros((self.num_envs, self.n_noise))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[FloatArray, dict[str, Any]]:
        super().reset(seed=seed)
        options = options or {}
        chosen = as_flags(options.get("reset_mask", np.ones(self.num_envs)), "reset_mask", self.num_envs)
        self._restart(chosen)
        if "state" in options:
            if np.shape(options["state"]) not in ((), (self.num_envs,)):
                raise InvalidInputError(f'options["state"] must be one index or {self.num_envs} of them.')
            wanted = np.broadcast_to(options["state"], self.num_envs)[chosen]
            self._states[chosen] = [first_state({"state": s}, self.length, self.np_random) for s in wanted]
        return self._observe(), {}

    def step(self, actions: ArrayLike) -> tuple[FloatArray, FloatArray, BoolArray, BoolArray, dict[str, Any]]:
        right = as_flags(actions, "actions", self.num_envs)
        ended = self._elapsed >= self._time_limit
        rewards = np.where(ended, 0, self._rewards[self._states])
        succeeds = self.np_random.random(self.num_envs) < self.success_probability
        self._states = (self._states + np.where(right == succeeds, 1, -1)).clip(0, self.length - 1)
        self._noise = self._next_noise(self._noise, self.np_random.standard_normal(self._noise.shape))
        self._elapsed += 1
        if ended.any():
            self._restart(ended)
        terminated = np.zeros(self.num_envs, dtype=np.bool_)
        return self._observe(), rewards, terminated, self._elapsed >= self._time_limit, {}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        return tuple(draw_row(self.render_mode, state, self._rewards) for state in self._states.tolist())

    def _restart(self, chosen: BoolArray) -> None:
        count = int(chosen.sum())
        self._states[chosen] = self.np_random.integers(self.length, size=count)
        self._noise[chosen] = self.np_random.standard_normal((count, self.n_noise))
        self._elapsed[chosen] = 0

    def _observe(self) -> FloatArray:
        return np.column_stack([self._states + 1.0, self._noise])


def _within(value: object, name: str, low: float, high: float) -> float:
    if not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        raise InvalidInputError(f"{name} is {value!r}. Pass a number from {low} to {high}.")
    return float(value)
