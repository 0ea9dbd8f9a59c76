"""From the policy and the source that users pass to a pair of the library's own types that fit each other.

Stable-Baselines3's objects are recognised by the names of their classes, so that it is not imported for those
who do not use it.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, TypeAlias, cast

from gymnasium.envs.registration import EnvSpec

from gym_lstd import storage, text
from gym_lstd.checks import is_a
from gym_lstd.data.buffer import ReplayBuffer
from gym_lstd.data.probe import settle
from gym_lstd.data.recipe import EnvRecipe
from gym_lstd.data.sources import Source, open_source, source_spaces
from gym_lstd.data.stepping import SingleEnv
from gym_lstd.data.targets import as_target, may_name_columns
from gym_lstd.errors import InvalidInputError
from gym_lstd.policies import FunctionPolicy, Policy, PolicyLike, PredictPolicy, RandomPolicy
from gym_lstd.spaces import Space
from gym_lstd.transitions import Transitions

__all__ = [
    "EnvRecipe",
    "Source",
    "SourceLike",
    "StatisticsLike",
    "resolve",
    "resolve_in_spaces",
    "source_spaces",
]


class HasSpaces(Protocol):
    """A Stable-Baselines3 VecEnv or replay buffer, or a Minari dataset."""

    @property
    def observation_space(self) -> object: ...

    @property
    def action_space(self) -> object: ...


SourceLike: TypeAlias = (
    Source
    | Callable[..., SingleEnv]
    | ReplayBuffer
    | HasSpaces
    | str
    | PathLike[str]
    | Iterable[object]
    | None
)
"""What users pass as a source. A string is an id or a path, and an iterable is a table or several logs."""

StatisticsLike: TypeAlias = HasSpaces | str | PathLike[str] | bool | None
"""A VecNormalize or its file. False says that the model takes raw observations."""


def resolve(
    policy: PolicyLike,
    source: SourceLike,
    *,
    deterministic: bool = False,
    vec_normalize: StatisticsLike = None,
    env_kwargs: Mapping[str, object] | None = None,
) -> tuple[Policy, Source]:
    """A policy and a source that fit each other. No policy means acting at random.

    The source gives raw rewards and raw observations, stacked if the model or VecEnv stacks frames, and
    the policy takes those. Resolving the pair again returns it unchanged.
    """
    if vec_normalize not in (None, False) and (policy is None or isinstance(policy, Policy)):
        raise InvalidInputError("vec_normalize has no model to apply to. Pass the model too, or drop it.")
    if may_name_columns(policy) and source is not None and not _is_sb3(source, "VecEnv"):
        source, env_kwargs = open_source(source, dict(env_kwargs or {})), None
        policy = as_target(policy, source)
    if isinstance(policy, str | PathLike):
        policy = _open_policy(policy)
    if inspect.ismethod(policy) and policy.__name__ == "predict":
        policy = cast(PolicyLike, policy.__self__)
    zoo = vars(policy)["zoo"] if is_a(policy, "gym_lstd", "SavedModel") else None
    if _is_sb3(source, "VecEnv") and not env_kwargs:
        return _resolve_sb3(policy, source, deterministic, vec_normalize)
    source = open_source(source, dict(env_kwargs or {}), zoo)
    if _is_sb3_model(policy) or vec_normalize not in (None, False):
        return _resolve_sb3(policy, source, deterministic, vec_normalize)
    return _as_policy(as_target(policy, source), *source_spaces(source), deterministic), source


def resolve_in_spaces(
    policy: PolicyLike,
    observation_space: Space,
    action_space: Space,
    deterministic: bool,
    vec_normalize: StatisticsLike,
) -> Policy:
    """The policy alone, where only the spaces of its source are known."""
    never_made = EnvRecipe(EnvSpec("Unknown-v0"), observation_space, action_space)
    return resolve(policy, never_made, deterministic=deterministic, vec_normalize=vec_normalize)[0]


def _open_policy(path: storage.FilePath) -> Any:
    """A saved LSPI policy, or else an SB3 model."""
    if Path(path).suffix != ".npz" and not storage.is_saved(path):
        from gym_lstd.sb3 import SavedModel

        return SavedModel(path)
    saved = storage.read(path)
    if saved.kind != "lspi_policy":
        raise InvalidInputError(
            f"{path} holds a saved {type(saved.content).__name__}, not a policy. Pass a model or a saved "
            "LSPI policy, and logged data as the source."
        )
    if saved.own:
        raise InvalidInputError(f"{path} needs code of your own. Open it with gym_lstd.load, and pass that.")
    return saved.content


def _is_sb3(value: object, *names: str) -> bool:
    return is_a(value, "stable_baselines3", *names)


def _is_sb3_model(policy: object) -> bool:
    return _is_sb3(policy, "BaseAlgorithm", "BasePolicy") or is_a(policy, "gym_lstd", "SavedModel")


def _as_policy(policy: Any, observation_space: Space, action_space: Space, deterministic: bool) -> Policy:
    if policy is None:
        return RandomPolicy(action_space)
    if isinstance(policy, Policy):
        return policy
    shown = partial(text.decoded, observation_space) if text.holds_bytes(observation_space) else None
    if hasattr(policy, "predict"):
        return PredictPolicy(policy, action_space, deterministic, shown)
    if callable(policy):
        return FunctionPolicy(policy, action_space, shown)
    raise InvalidInputError(
        f"A {type(policy).__name__} is not a policy. Pass a Stable-Baselines3 model or its file, an object "
        "with a predict method, or a function of one observation."
    )


def _resolve_sb3(policy: Any, source: Any, deterministic: bool, vec_normalize: Any) -> tuple[Policy, Source]:
    """The same where the policy is an SB3 model, the source a VecEnv, or statistics are given."""
    from gym_lstd.sb3 import matching, preprocessing, provenance, vec_env

    shown, stacking, statistics = None, None, None
    if _is_sb3(source, "VecEnv"):
        wrappers = vec_env.Wrappers(source)
        shown, stacking, statistics = source.observation_space, wrappers.stacking(), wrappers.statistics()
        source = vec_env.SameStepEnv(wrappers.core)

    model = (
        matching.Model(policy, deterministic, vec_normalize, statistics) if _is_sb3_model(policy) else None
    )
    if model:
        statistics = model.statistics
    elif vec_normalize is not None:
        statistics = provenance.given_statistics(vec_normalize)

    frame, action_space = source_spaces(source)
    if isinstance(source, Transitions):
        source = model.in_own_spaces(source) if model else source
    elif stacking := stacking or (model.stacking(frame) if model else None):
        stack = matching.frame_stack(stacking, frame, statistics)
        source = source.stacked(stack) if isinstance(source, EnvRecipe) else stack.wrap(source)

    if model:
        actor = model.policy(*source_spaces(source))
        settle(model.doubt(source_spaces(source)[0]), actor, source)
        return actor, source
    own = _as_policy(policy, frame, action_space, deterministic)
    if policy is None or own is policy:
        return own, source
    raw = source_spaces(source)[0]
    as_shown = preprocessing.Preprocessing(raw, raw if shown is None else shown, statistics)
    return (preprocessing.PreprocessedPolicy(own, as_shown) if as_shown.alters else own), source
