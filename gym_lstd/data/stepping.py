"""What the loops need to know of an environment, single or vector, and how they borrow a user's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium.vector import SyncVectorEnv, VectorEnv

from gym_lstd.checks import BoolArray
from gym_lstd.spaces import Item, Space

SingleEnv: TypeAlias = gym.Env[Any, Any]
Vector: TypeAlias = VectorEnv[Any, Any, Any]
Environment: TypeAlias = SingleEnv | Vector
Info: TypeAlias = dict[str, Any]
Advance: TypeAlias = Callable[[int], object]

_LEARNS = "update_running_mean"
_MASK_KEYS = ("action_mask", "action_masks")


def spaces_of(env: Environment) -> tuple[Space, Space]:
    """The spaces of one observation and one action."""
    if isinstance(env, VectorEnv):
        return env.single_observation_space, env.single_action_space
    return env.observation_space, env.action_space


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31 - 2**20))  # room for a vector environment's seed + i


def layers(env: Any) -> Iterator[Any]:
    """An environment, all that it wraps, and the members of a synchronous vector."""
    yield env
    attributes = vars(env)
    for inner in attributes.get("envs") or filter(None, [attributes.get("env")]):
        yield from layers(inner)


def single_members(env: Environment) -> list[SingleEnv] | None:
    """The single environments that `env` is made of, if stepping them apart gives the same episodes."""
    if isinstance(env, gym.Env):
        return [env]
    if type(env) is SyncVectorEnv:
        return list(env.envs)
    take_apart = getattr(env, "single_members", None)
    return take_apart() if take_apart else None


def call_members(env: Vector, name: str, *arguments: object) -> list[Any] | None:
    """Each member's attribute or the result of its method, or None if they lack it or are out of reach."""
    call = getattr(env.unwrapped, "call", None)
    return list(call(name, *arguments)) if call and all(call("has_wrapper_attr", name)) else None


def time_limit_of(env: Environment) -> int | None:
    """The steps after which every episode is truncated, if the environment says."""
    if isinstance(env, VectorEnv):
        of_members = set(call_members(env, "_max_episode_steps") or [])
        if of_members:
            return of_members.pop() if len(of_members) == 1 else None
        spec = env.unwrapped.spec
        limit: int | None = getattr(env.unwrapped, "max_episode_steps", None)
        return limit or (spec.max_episode_steps if spec else None)
    limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, gym.wrappers.TimeLimit)]
    return min(limits, default=None)


def reports_duration(env: Environment) -> bool:
    """Whether actions may last several steps, counted in `info["duration"]`."""
    return bool(env.metadata.get("reports_duration"))


def mask_in(info: Info, observation: Item = None) -> BoolArray | None:
    """The legal actions that an info, or else a Dict observation, gives."""
    for holder in (info, observation):
        for key in _MASK_KEYS if isinstance(holder, dict) else ():
            if key in holder:
                return as_mask(holder[key])
    return None


def as_mask(flags: Any) -> BoolArray:
    """One row of flags. Those of a MultiDiscrete space may come as a row for each part."""
    if isinstance(flags, tuple | list) and np.ndim(flags[0]):
        flags = np.concatenate(flags)
    return np.array(flags, dtype=np.bool_).ravel()


@contextmanager
def borrowed(env: Environment) -> Iterator[None]:
    """Make an environment fit to be reset at will and to show one state one way, and then put it back."""
    # SB3's Monitor can be set to refuse a reset in the middle of an episode.
    strict = [layer for layer in layers(env) if vars(layer).get("allow_early_resets") is False]
    for monitor in strict:
        monitor.allow_early_resets = True
    try:
        with _frozen_statistics(env):
            yield
    finally:
        for monitor in strict:
            monitor.allow_early_resets, monitor.needs_reset = False, True


@contextmanager
def _frozen_statistics(env: Environment) -> Iterator[None]:
    """Stop normalising wrappers from learning, or one state would get drifting observations."""
    learning = [layer for layer in layers(env) if vars(layer).get("_update_running_mean")]
    remote = env.unwrapped if isinstance(env.unwrapped, gym.vector.AsyncVectorEnv) else None
    if remote and not all(remote.call("has_wrapper_attr", _LEARNS)):
        remote = None
    remote_settings = remote.get_attr(_LEARNS) if remote else ()
    for layer in learning:
        layer.update_running_mean = False
    if remote:
        remote.set_attr(_LEARNS, False)
    try:
        yield
    finally:
        for layer in learning:
            layer.update_running_mean = True
        if remote:
            remote.set_attr(_LEARNS, remote_settings)
