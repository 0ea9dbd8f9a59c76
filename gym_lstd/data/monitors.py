"""Episodes as an environment's own monitor counts them, which is how `evaluate_policy` and CleanRL do.

Wrappers outside a monitor may clip or scale the rewards, or end an episode at each lost life.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from gym_lstd.checks import is_a
from gym_lstd.data.episodes import Episode
from gym_lstd.data.stepping import Environment, SingleEnv, Vector, call_members, layers, members_have
from gym_lstd.transitions.infos import Info

_ROUNDING = 1e-5  # a Monitor rounds its total, and a VecEnv's rewards may be float32


def game_ender(env: Environment) -> Callable[[], None]:
    """A function after which a reset starts a new game, where SB3's EpisodicLifeEnv would play on."""
    counting_lives = [layer for layer in layers(env) if "was_real_done" in vars(layer)]

    def end_games() -> None:
        for layer in counting_lives:
            layer.was_real_done = True

    return end_games


def is_monitor(layer: object) -> bool:
    return is_a(layer, "stable_baselines3", "Monitor", "VecMonitor") or is_a(
        layer, "gymnasium", "RecordEpisodeStatistics"
    )


def _point_of_record(wrappers: Sequence[Any]) -> Any:
    """Of wrappers from the outside in, the one that is given the rewards that count; None if there is none.

    It is the outermost monitor. But normalised rewards have no unit, so only what lies beneath those counts.
    """
    scalers = [i for i, layer in enumerate(wrappers) if is_a(layer, "gymnasium", "NormalizeReward")]
    beneath = wrappers[scalers[-1] :] if scalers else wrappers
    return next(filter(is_monitor, beneath), beneath[0] if scalers else None)


@contextmanager
def as_monitored(env: SingleEnv) -> Iterator[SingleEnv]:
    """`env` with the rewards and endings that its monitor sees."""
    point = _point_of_record(list(layers(env)))
    if point is None or (point is env and is_monitor(point)):
        yield env
        return
    point.env = tap = _Tap(point.env)
    try:
        yield _WholeGames(env, tap)
    finally:
        point.env = tap.env


class _Tap(gym.Wrapper[Any, Any, Any, Any]):
    """Keeps the rewards that pass through it since the last reset."""

    def __init__(self, env: SingleEnv) -> None:
        super().__init__(env)
        self.rewards: list[float] = []
        self.is_over = False

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self.rewards, self.is_over = [], False
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Info]:
        _, reward, terminated, truncated, _ = outcome = self.env.step(action)
        self.rewards.append(float(reward))
        self.is_over = terminated or truncated
        return outcome


class _WholeGames(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: SingleEnv, tap: _Tap) -> None:
        super().__init__(env)
        self._tap = tap
        self._counts_lives = any("was_real_done" in vars(layer) for layer in layers(env))
        self._paid = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self._paid = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        rewards = self._tap.rewards
        observation, _, terminated, truncated, info = self.env.step(action)
        if terminated and self._counts_lives and not (truncated or self._tap.is_over):
            following, following_info = self.env.reset()
            if self._tap.rewards is rewards:
                observation, info, terminated = following, following_info, False
            else:  # the steps that this reset took have ended the game
                info = info | {"episode": {"r": sum(rewards), "l": len(rewards)}}
        reward, self._paid = sum(rewards[self._paid :]), len(rewards)
        return observation, reward, terminated, truncated, info


class RewardTap:
    """The last rewards that a vector environment's monitor was given."""

    rewards: np.typing.ArrayLike


def _vector_wrappers(env: Any) -> Iterator[Any]:
    """From the outside in, and on through the wrappers of a Stable-Baselines3 VecEnv."""
    while env is not None:
        yield env
        env = _wrapped_by(env)


def _wrapped_by(env: Any) -> Any:
    return next((vars(env)[name] for name in ("env", "vec_env", "venv") if name in vars(env)), None)


@contextmanager
def tapped(env: Vector) -> Iterator[RewardTap | None]:
    """A tap beneath the monitor among a vector environment's wrappers; None if there is no such monitor."""
    if (point := _point_of_record(list(_vector_wrappers(env)))) is None:
        yield None
        return
    inner, tap = _wrapped_by(point), RewardTap()
    name = "step_wait" if "venv" in vars(point) else "step"
    step = getattr(inner, name)

    def tapped_step(*actions: object) -> object:
        outcome = step(*actions)
        tap.rewards = np.array(outcome[1])
        return outcome

    with _replaced(inner, {name: tapped_step}):
        yield tap


def totals_of(episode: Episode) -> Mapping[str, Any] | None:
    """The return "r" and the length "l" that a monitor gave for this episode, if one did."""
    totals = episode.info.get("episode")
    return totals if isinstance(totals, Mapping) and {"r", "l"} <= set(totals) else None


def totals_so_far(env: Vector, member: int) -> Info:
    """The info that a member's monitor would give if its episode ended now; empty if it has no monitor."""
    if members_have(env, "needs_reset") and (paid := call_members(env, "rewards")):
        return {"episode": {"r": sum(paid[member]), "l": len(paid[member])}}
    if members_have(env, "return_queue"):
        paid, taken = (call_members(env, name) or [] for name in ("episode_returns", "episode_lengths"))
        return {"episode": {"r": paid[member], "l": taken[member]}}
    return {}


def with_monitored_total(episode: Episode) -> Episode:
    """The episode with the return that a monitor out of our reach gave, which shows no single rewards."""
    totals, paid = totals_of(episode), episode.total_reward
    if totals is None or np.isclose(total := float(totals["r"]), paid, rtol=_ROUNDING, atol=_ROUNDING):
        return episode
    rewards = episode.rewards * (total / paid if total * paid > 0 else 1)
    rewards[-1] += total - rewards.sum()
    return replace(episode, rewards=rewards)


@contextmanager
def unrecorded(env: Environment) -> Iterator[None]:
    """Keep the episodes played inside out of the files and the lists of the environment's monitors."""
    with ExitStack() as exits:
        reached = {id(layer): layer for wrapper in _vector_wrappers(env) for layer in layers(wrapper)}
        for monitor in filter(is_monitor, reached.values()):
            kept = {
                name: copy(value)
                for name, value in vars(monitor).items()
                if isinstance(value, list | deque) or name in ("total_steps", "episode_count")
            }
            exits.enter_context(_replaced(monitor, kept | {"results_writer": None}))
        if mute_workers := getattr(env.unwrapped, "unrecorded_in_workers", None):
            exits.enter_context(mute_workers())
        yield


@contextmanager
def _replaced(holder: object, attributes: Mapping[str, object]) -> Iterator[None]:
    own = vars(holder)
    before = {name: own[name] for name in attributes if name in own}
    own.update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            del own[name]
        own.update(before)
