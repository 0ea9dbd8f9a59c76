"""Making an environment fit to be played from seeds, and putting it back as it was."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType

import gymnasium as gym
import numpy as np

from gym_lstd.checks import is_a
from gym_lstd.data.stepping import Environment, call_members, layers
from gym_lstd.errors import UnsupportedError
from gym_lstd.policies.randomness import Generator, as_controls, stream_seed

FRESH_COUNT = 100  # statistics of fewer observations are those of a new wrapper
_LEARNS = "update_running_mean"
_FIRST_STREAM = 1000  # past those of the process and the policy


@contextmanager
def borrowed(env: Environment) -> Iterator[Callable[[int], None]]:
    """Let an environment be reset at will and show one state one way.

    It yields a function to call before each seeded reset, which seeds the generators that `reset` does not.
    """
    # SB3's Monitor can be set to refuse a reset in the middle of an episode.
    strict = [layer for layer in layers(env) if vars(layer).get("allow_early_resets") is False]
    for monitor in strict:
        monitor.allow_early_resets = True
    try:
        with _frozen_statistics(env), _own_generators(env) as reseed:
            yield reseed
    finally:
        for monitor in strict:
            monitor.allow_early_resets, monitor.needs_reset = False, True


@contextmanager
def _own_generators(env: Environment) -> Iterator[Callable[[int], None]]:
    """Those of the environment and its parts. Seeded in `__init__`, they would repeat in each copy."""
    holders = {id(layer): layer for layer in layers(env)}
    for layer in list(holders.values()):
        holders |= {id(part): part for part in vars(layer).values() if _may_hold_generators(part)}
    found: list[tuple[dict[str, object], str, object, Generator]] = [
        (vars(holder), name, value, controls)
        for holder in holders.values()
        for name, value in vars(holder).items()
        if (controls := as_controls(value))
    ]
    states = [controls.get_state() for *_, controls in found]

    def reseed(seed: int) -> None:
        for place, (attributes, name, value, controls) in enumerate(found, _FIRST_STREAM):
            if attributes.get(name) is value:  # or else `reset` makes it anew, as it does `np_random`
                controls.seed(stream_seed(seed, place))

    try:
        yield reseed
    finally:
        for (*_, controls), state in zip(found, states, strict=True):
            controls.set_state(state)


def _may_hold_generators(part: object) -> bool:
    return hasattr(part, "__dict__") and not isinstance(part, type | ModuleType | gym.Space)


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


def require_fitted_statistics(env: Environment) -> None:
    """Refuse a NormalizeObservation that has seen too little, unless its statistics were set by hand."""
    found = [layer.obs_rms for layer in layers(env) if is_a(layer, "gymnasium", "NormalizeObservation")]
    if isinstance(env, gym.vector.VectorEnv) and not found:
        found = call_members(env, "obs_rms") or []
    for moments in found:
        is_set_by_hand = moments.count < 1 and (np.any(moments.mean) or np.any(moments.var != 1))
        if moments.count < FRESH_COUNT and not is_set_by_hand:
            raise UnsupportedError(
                f"The environment's NormalizeObservation has seen {int(moments.count)} observations, so the "
                "policy would not be shown what it saw in training. Pass the environment that it was trained "
                "on, or copy those statistics: env.set_wrapper_attr('obs_rms', trained_statistics)."
            )
