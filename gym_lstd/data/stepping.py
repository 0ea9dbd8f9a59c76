"""What the loop needs to know of an environment, single or vector."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium.vector import SyncVectorEnv, VectorEnv

from gym_lstd.checks import BoolArray
from gym_lstd.spaces import Item, Space
from gym_lstd.transitions.infos import Info

SingleEnv: TypeAlias = gym.Env[Any, Any]
Vector: TypeAlias = VectorEnv[Any, Any, Any]
Environment: TypeAlias = SingleEnv | Vector
Advance: TypeAlias = Callable[[int], object]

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


def members_have(env: Vector, name: str) -> bool:
    """Whether all members have this attribute, and are within reach."""
    call = getattr(env.unwrapped, "call", None)
    return bool(call and all(call("has_wrapper_attr", name)))


def call_members(env: Vector, name: str) -> list[Any] | None:
    """Each member's attribute or the result of its method, or None unless `members_have` it."""
    return list(env.unwrapped.call(name)) if members_have(env, name) else None  # type: ignore[attr-defined]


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


def held_masks(*holders: object) -> Any:
    """What the first of these infos or Dict observations holds as its legal actions, or None."""
    for holder in holders:
        for key in _MASK_KEYS:
            if isinstance(holder, dict) and key in holder:
                return holder[key]
    return None


def mask_in(info: Info, observation: Item) -> BoolArray | None:
    """The legal actions that an info, or else a Dict observation, gives."""
    return None if (flags := held_masks(info, observation)) is None else as_mask(flags)


def as_mask(flags: Any) -> BoolArray:
    """One row of flags. Those of a MultiDiscrete space may come as a row for each part."""
    if isinstance(flags, tuple | list) and np.ndim(flags[0]):
        flags = np.concatenate(flags)
    return np.array(flags, dtype=np.bool_).ravel()
