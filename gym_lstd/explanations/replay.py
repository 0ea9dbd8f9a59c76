"""Playing a recorded episode again, and filming it."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, TypeAlias

import gymnasium as gym
import numpy as np

from gym_lstd.data.episodes import Episode
from gym_lstd.data.pool import Pool
from gym_lstd.data.recipe import make_recipe
from gym_lstd.data.replaying import replayed
from gym_lstd.data.stepping import SingleEnv
from gym_lstd.data.text import with_text_as_bytes
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.storage.files import FilePath, replacing, require_writable

if TYPE_CHECKING:
    from PIL.Image import Image

ReplaySource: TypeAlias = str | SingleEnv

_MAX_FRAMES = 300
_SHORTEST_FRAME_MS = 20  # browsers slow quicker GIFs down
_LAST_FRAME_MS = 1000


def replay(
    episode: Episode, source: ReplaySource, path: FilePath | None, env_kwargs: Mapping[str, object]
) -> Episode:
    """Reset with the episode's seed and take its actions, checking that the same rewards follow."""
    if episode.seed is None:
        raise UnsupportedError(
            "This episode has no seed of its own, as in a log or a vector environment, so it cannot be "
            "replayed. Evaluate on an environment id."
        )
    if path is not None:
        require_writable(path)
    with ExitStack() as stack:
        if isinstance(source, str):
            env = stack.enter_context(_made(source, env_kwargs, len(episode), filmed=path is not None))
        elif isinstance(source, gym.Env) and not env_kwargs:
            env = source
        else:
            raise InvalidInputError(
                "A replay needs one environment. Pass an id, with any env_kwargs, or a gymnasium.Env alone."
            )
        if path is not None and env.render_mode != "rgb_array":
            raise UnsupportedError(
                "The environment gives no pictures. Make it with render_mode='rgb_array' if it has that "
                "mode, or replay without a path."
            )
        stride = -(-len(episode) // _MAX_FRAMES)
        # Counting back from the end keeps the last frame, which shows the failure.
        filmed = range(0) if path is None else range(len(episode), -1, -stride)
        again, frames = _played(episode, episode.seed, env, filmed)
        milliseconds = 1000 * stride / (env.metadata.get("render_fps") or 30)
    if path is not None:
        durations = [max(milliseconds, _SHORTEST_FRAME_MS)] * (len(frames) - 1) + [_LAST_FRAME_MS]
        with replacing(path) as file:
            frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return replace(episode, info=again.info, infos=again.infos)


def _made(env_id: str, env_kwargs: Mapping[str, object], n_steps: int, filmed: bool) -> SingleEnv:
    spec = make_recipe(env_id, dict(env_kwargs), None).spec
    spec = replace(spec, max_episode_steps=max(n_steps, spec.max_episode_steps or 0))
    env = gym.make(spec)
    if filmed and "rgb_array" in env.metadata.get("render_modes", ()):
        env.close()
        return gym.make(spec, render_mode="rgb_array")
    return env


def _played(episode: Episode, seed: int, env: SingleEnv, filmed: range) -> tuple[Episode, list["Image"]]:
    frames, steps = [], count()

    def watch() -> None:
        if next(steps) in filmed:
            frames.append(_frame(env))

    with Pool(with_text_as_bytes(env), monitored=True) as pool:
        played = replayed(pool, episode, seed, len(episode), watch)
        played.raise_error()
        watch()
    again = played.episodes[0]
    same = np.isclose(again.rewards, episode.rewards[: len(again)], rtol=1e-4, atol=1e-6)
    if len(again) < len(episode) or not same.all():
        raise UnsupportedError(
            f"The replay leaves the recorded episode at step {np.append(same[:-1], False).argmin() + 1}. "
            "Pass the environment that was evaluated, with the same wrappers and env_kwargs. All its "
            "randomness must come from the seed given to reset."
        )
    return again, frames


def _frame(env: SingleEnv) -> "Image":
    from PIL import Image

    try:
        pixels = np.asarray(env.render(), dtype=np.uint8)
    except (gym.error.DependencyNotInstalled, ImportError) as error:
        raise UnsupportedError(f"The environment cannot draw itself: {error}") from error
    return Image.fromarray(pixels).quantize(method=Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
