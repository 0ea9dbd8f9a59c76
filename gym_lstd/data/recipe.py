"""Environments that are known by an id or a function, and so can be made as often as needed."""

import re
import warnings
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, parse_env_id
from gymnasium.wrappers import TimeLimit

from gym_lstd.data.stepping import Environment, SingleEnv, time_limit_of
from gym_lstd.errors import InvalidInputError
from gym_lstd.policies import seeded_global_random
from gym_lstd.redaction import without_secrets
from gym_lstd.spaces import Space

if TYPE_CHECKING:
    from gym_lstd.sb3.frame_stack import FrameStack
    from gym_lstd.sb3.zoo import ZooRun

Wrap = Callable[[gym.Env[Any, Any]], gym.Wrapper[Any, Any, Any, Any]]

_ATARI_MARKS = ("ALE/", "NoFrameskip-")


@dataclass(frozen=True)
class EnvRecipe:
    """A picklable way to make an environment afresh. The spaces are those of what `make` returns.

    `wrappers` go outside the time limit, and may read it: one of rl-zoo3's shows the policy the time left.
    `inner_limit` is a time limit that the entry point itself sets, and that cannot be lifted.
    """

    spec: EnvSpec
    observation_space: Space
    action_space: Space
    frame_stack: "FrameStack | None" = None
    wrappers: tuple[Wrap, ...] = ()
    inner_limit: int | None = None

    @property
    def time_limit(self) -> int | None:
        return min(filter(None, [self.spec.max_episode_steps, self.inner_limit]), default=None)

    @property
    def can_outrun(self) -> bool:
        """Whether episodes can be played past the time limit."""
        return not (self.wrappers or self.inner_limit)

    def make(self, n_envs: int) -> Environment:
        env: Environment
        if n_envs == 1:
            env = _wrapped(gym.make(self.spec, disable_env_checker=True), self.wrappers)
        else:
            env = gym.make_vec(self.spec, n_envs, wrappers=self.wrappers)
        return self.frame_stack.wrap(env) if self.frame_stack else env

    def wrapped(self, wrap: Wrap, observation_space: Space) -> "EnvRecipe":
        """With a wrapper that only changes the observations, inside any others."""
        spec = replace(
            self.spec, entry_point=partial(_made, self.spec, wrap), kwargs={}, vector_entry_point=None
        )
        return replace(self, spec=spec, observation_space=observation_space)

    def stacked(self, frame_stack: "FrameStack") -> "EnvRecipe":
        return replace(
            self, observation_space=frame_stack.space(self.observation_space), frame_stack=frame_stack
        )


def make_recipe(env_id: str, env_kwargs: Mapping[str, object], zoo: "ZooRun | None") -> EnvRecipe:
    """The recipe for an id, with the keyword arguments and wrappers of an rl-zoo3 run if there is one."""
    kwargs: dict[str, Any] = dict(env_kwargs)
    if zoo and _unversioned(env_id) == _unversioned(zoo.env_id):
        kwargs = {**zoo.env_kwargs(), **kwargs}
    wrappers = zoo.env_wrappers() if zoo else ()
    try:
        for package in zoo.packages if zoo else ():
            import_module(package)
        if env_id not in gym.registry and any(mark in env_id for mark in _ATARI_MARKS):
            import_module("ale_py")
        with warnings.catch_warnings():
            # An older version is what an older model needs, and a retired one gets an error below.
            warnings.filterwarnings("ignore", ".*is out of date")
            with seeded_global_random(np.random.default_rng(0)):
                env = gym.make(env_id, **kwargs)
        with closing(env):
            spec, wrapped = _spec_that_remakes(env), _wrapped(env, wrappers)
    except (gym.error.Error, ImportError, AttributeError, TypeError) as error:
        message = without_secrets(_why_not_made(env_id, error), kwargs)
        # The original quotes every keyword argument, and a traceback would show it.
        raise InvalidInputError(message) from (None if kwargs else error)
    if wrappers or spec.additional_wrappers:  # a native vector environment takes none
        spec = replace(spec, vector_entry_point=None)
    inner_limit = time_limit_of(env.env if isinstance(env, TimeLimit) and spec.max_episode_steps else env)
    return EnvRecipe(spec, wrapped.observation_space, wrapped.action_space, None, wrappers, inner_limit)


def from_function(make: Callable[..., object], env_kwargs: Mapping[str, object]) -> EnvRecipe | SingleEnv:
    """The recipe for what a function makes; or the environment itself, if it gives the same one each time."""
    with seeded_global_random(np.random.default_rng(0)):
        env = make(**env_kwargs)
        if not isinstance(env, gym.Env):
            raise InvalidInputError(
                f"The function passed as the source made a {type(env).__name__}. Make it return one "
                "gymnasium.Env, or pass a vector environment itself."
            )
        again = make(**env_kwargs)
    assert isinstance(again, gym.Env)
    if again.unwrapped is env.unwrapped:
        return again
    with closing(env), closing(again):
        # An outermost time limit is taken off and put on again as that of an id is, so that it can be lifted.
        limit, inner = (env._max_episode_steps, env.env) if isinstance(env, TimeLimit) else (None, env)
        name = (
            env.unwrapped.spec.id if env.unwrapped.spec else re.sub(r"\W", "_", type(env.unwrapped).__name__)
        )
        entry_point = _Maker(partial(make, **env_kwargs), without_limit=limit is not None)
        spec = EnvSpec(name, entry_point, max_episode_steps=limit, order_enforce=False)
        return EnvRecipe(spec, env.observation_space, env.action_space, inner_limit=time_limit_of(inner))


@dataclass(frozen=True)
class _Maker:
    make: Callable[[], Any]
    without_limit: bool

    def __call__(self, **_: object) -> SingleEnv:
        env: SingleEnv = self.make().env if self.without_limit else self.make()
        return env

    def __deepcopy__(self, _: object) -> "_Maker":
        return self  # Gymnasium copies specs freely, and what the function holds may not bear that


def _made(spec: EnvSpec, wrap: Wrap) -> SingleEnv:
    return wrap(gym.make(replace(spec, max_episode_steps=None), disable_env_checker=True))


def _wrapped(env: gym.Env[Any, Any], wrappers: tuple[Wrap, ...]) -> gym.Env[Any, Any]:
    for wrap in wrappers:
        env = wrap(env)
    return env


def _spec_that_remakes(env: gym.Env[Any, Any]) -> EnvSpec:
    """The registered spec, with the arguments and time limit of `env`.

    `env.spec` also lists the entry point's own wrappers. Gymnasium refuses it unless they come out with equal
    arguments each time, which lambdas and arrays do not.
    """
    bare = env.unwrapped.spec
    assert bare is not None
    registered = gym.registry[bare.id]
    return replace(
        registered, kwargs=bare.kwargs, max_episode_steps=(env.spec or registered).max_episode_steps
    )


def _unversioned(env_id: str) -> str:
    return env_id.rpartition(":")[2].rsplit("-v", 1)[0]


def _why_not_made(env_id: str, error: Exception) -> str:
    is_retired = isinstance(error, gym.error.DeprecatedEnv) or type(error) is ImportError
    # Older releases of Gymnasium still list the MuJoCo ids that need the abandoned mujoco_py.
    spec = gym.registry.get(env_id)
    is_retired |= bool(spec and ".mujoco." in str(spec.entry_point) and (spec.version or 0) < 4)
    if is_retired and (later := _later_versions(env_id)):
        return (
            f"Gymnasium no longer runs {env_id}. Its successor is {' or '.join(later)}; pass that as the "
            "environment. A later version may differ, and a policy may score differently in it."
        )
    return (
        f"Cannot make the environment {env_id!r}: {str(error).rstrip('.')}. Check the id, its keyword "
        "arguments and that its packages are installed. One from another package is written "
        "'module:EnvId'; a Minari dataset must be downloaded first."
    )


def _later_versions(env_id: str) -> list[str]:
    """The later versions of an id that still exist, nearest first."""
    namespace, name, version = parse_env_id(env_id.rpartition(":")[2])
    return [
        spec.id
        for spec in sorted(gym.registry.values(), key=lambda spec: spec.version or 0)
        if (spec.namespace, spec.name) == (namespace, name)
        and version is not None
        and (spec.version or 0) > version
        # Gymnasium keeps some retired ids registered, with a function of its own that raises.
        and getattr(spec.entry_point, "__module__", None) != "gymnasium.envs"
    ]
