"""Environments that are known by id, and so can be made as often as needed."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, parse_env_id

from gym_lstd.data.stepping import Environment
from gym_lstd.errors import InvalidInputError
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
    """

    spec: EnvSpec
    observation_space: Space
    action_space: Space
    frame_stack: "FrameStack | None" = None
    wrappers: tuple[Wrap, ...] = ()

    def make(self, n_envs: int) -> Environment:
        env: Environment
        if n_envs == 1:
            env = _wrapped(gym.make(self.spec, disable_env_checker=True), self.wrappers)
        else:
            env = gym.make_vec(self.spec, n_envs, wrappers=self.wrappers)
        return self.frame_stack.wrap(env) if self.frame_stack else env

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
            env = gym.make(env_id, **kwargs)
        with closing(env):
            spec, wrapped = _spec_that_remakes(env), _wrapped(env, wrappers)
    except (gym.error.Error, ImportError, AttributeError, TypeError) as error:
        message = without_secrets(_why_not_made(env_id, error), kwargs)
        # The original quotes every keyword argument, and a traceback would show it.
        raise InvalidInputError(message) from (None if kwargs else error)
    if wrappers or spec.additional_wrappers:  # a native vector environment takes none
        spec = replace(spec, vector_entry_point=None)
    return EnvRecipe(spec, wrapped.observation_space, wrapped.action_space, wrappers=wrappers)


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
