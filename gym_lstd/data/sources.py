"""From the sources that users pass to the library's own types.

Other packages' objects are recognised by the names of their classes, so that none is imported for those who
do not use it.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

import gymnasium as gym
from gymnasium.vector import VectorEnv

from gym_lstd.checks import is_a
from gym_lstd.data.readers.files import locate
from gym_lstd.data.readers.log import is_large, read_log
from gym_lstd.data.recipe import EnvRecipe, from_function, make_recipe
from gym_lstd.data.stepping import Environment, spaces_of
from gym_lstd.data.text import with_text_as_bytes
from gym_lstd.errors import InvalidInputError
from gym_lstd.spaces import Space
from gym_lstd.transitions import Ending, Transitions

if TYPE_CHECKING:
    from gym_lstd.sb3.zoo import ZooRun

__all__ = ["Source", "is_log", "makes_env", "open_source", "open_stream", "source_spaces"]

Source: TypeAlias = EnvRecipe | Environment | Transitions

_FEWEST_STREAM_ROWS = 25_000
_MOST_ROWS_AT_ONCE = 2_500_000


def open_source(
    source: object, env_kwargs: dict[str, object] | None = None, zoo: "ZooRun | None" = None
) -> Source:
    """The recipe for an id or a function, an environment as it is, or a whole log with its rows in order."""
    if source is None and zoo:
        source = zoo.env_id
    is_id = _is_env_id(source)
    if zoo and (is_id or isinstance(source, gym.Env | VectorEnv)):
        zoo.require_no_vec_wrappers()
    if is_id:
        return with_text_as_bytes(make_recipe(str(source), env_kwargs or {}, zoo))
    if makes_env(source):
        return with_text_as_bytes(from_function(source, env_kwargs or {}))
    if env_kwargs:
        raise InvalidInputError(
            "env_kwargs applies to an environment id, or a function that makes one. Pass that, or drop it."
        )
    if isinstance(source, EnvRecipe | gym.Env):
        return with_text_as_bytes(source)
    if isinstance(source, VectorEnv):
        return source
    return read_log(source)


def is_log(source: object) -> bool:
    """Whether a source is logged data, and not an environment or its id."""
    is_env = isinstance(source, EnvRecipe | gym.Env | VectorEnv) or is_a(
        source, "stable_baselines3", "VecEnv"
    )
    return not (source is None or is_env or _is_env_id(source) or makes_env(source))


def makes_env(source: object) -> TypeGuard[Callable[..., object]]:
    return callable(source) and not isinstance(source, gym.Env | VectorEnv)


def _is_env_id(source: object) -> bool:
    if not isinstance(source, str):
        return False
    if source in gym.registry:
        return True
    path = Path(source)
    has_suffix = path.suffix[1:].isalnum() and ":" not in source  # as "package.module:Env-v0" has not
    return not (locate(source) or has_suffix or path.exists() or path.is_absolute() or "*" in source)


def open_stream(source: object) -> Iterator[Transitions] | None:
    """An iterator of logs, or a log too large to work on at once, as batches of whole episodes in order.

    None for any other source, which `open_source` takes. That joins a list of logs into one.
    """
    if isinstance(source, Iterator):
        return in_whole_episodes(map(read_log, source))
    if isinstance(source, Transitions) and len(source) > _MOST_ROWS_AT_ONCE:
        log, size = source.in_order(), _MOST_ROWS_AT_ONCE // 10
        return in_whole_episodes(log[start : start + size] for start in range(0, len(log), size))
    if not _is_env_id(source) and is_large(source):
        return in_whole_episodes(read_log(source, stream=True))
    return None


def in_whole_episodes(batches: Iterable[Transitions]) -> Iterator[Transitions]:
    """The same rows, with small batches joined, and each unfinished episode held back for its rest."""
    waiting: list[Transitions] = []
    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) < _FEWEST_STREAM_ROWS:
            continue
        whole, waiting = Transitions.concatenate(waiting), []
        if whole.endings[-1] == Ending.STOPPED and not whole.truncated[-1] and whole.n_episodes > 1:
            is_open = whole.episodes == whole.episodes[-1]
            whole, waiting = whole[~is_open], [whole[is_open]]
        yield whole
    if waiting:
        yield Transitions.concatenate(waiting)


def source_spaces(source: Source) -> tuple[Space, Space]:
    if isinstance(source, EnvRecipe | Transitions):
        return source.observation_space, source.action_space
    return spaces_of(source)
