"""Episodes as SB3's Monitor counts them, which is how `evaluate_policy` does.

Wrappers outside a Monitor may clip or scale the rewards, or end an episode at each lost life.
"""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

from gym_lstd.data.stepping import Environment, Info, SingleEnv, layers


def game_ender(env: Environment) -> Callable[[], None]:
    """A function after which a reset starts a new game, where SB3's EpisodicLifeEnv would play on."""
    counting_lives = [layer for layer in layers(env) if "was_real_done" in vars(layer)]

    def end_games() -> None:
        for layer in counting_lives:
            layer.was_real_done = True

    return end_games


def as_monitored(env: SingleEnv) -> SingleEnv:
    """`env` with the rewards and endings that its outermost Monitor sees."""
    for layer in layers(env):
        if "stable_baselines3.common.monitor" in (kind.__module__ for kind in type(layer).__mro__):
            return env if layer is env else _WholeGames(env, layer)
    return env


class _WholeGames(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: SingleEnv, monitor: Any) -> None:
        super().__init__(env)
        self._monitor = monitor
        self._counts_lives = any("was_real_done" in vars(layer) for layer in layers(env))
        self._paid = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self._paid = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        rewards = self._monitor.rewards
        observation, _, terminated, truncated, info = self.env.step(action)
        if terminated and self._counts_lives and not (truncated or self._monitor.needs_reset):
            following, following_info = self.env.reset()
            # The steps that this reset takes can end the game, and then the Monitor starts a new list.
            if self._monitor.rewards is rewards:
                observation, info, terminated = following, following_info, False
        reward, self._paid = sum(rewards[self._paid :]), len(rewards)
        return observation, reward, terminated, truncated, info
