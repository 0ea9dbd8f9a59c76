"""Environments whose observations hold text."""

from typing import Any

import gymnasium as gym

from gym_lstd import text
from gym_lstd.data.recipe import EnvRecipe
from gym_lstd.data.stepping import SingleEnv


class _TextAsBytes(gym.ObservationWrapper[Any, Any, Any]):
    def __init__(self, env: SingleEnv) -> None:
        super().__init__(env)
        self.observation_space = text.with_bytes(env.observation_space)

    def observation(self, observation: object) -> object:
        return text.encoded(self.observation_space, observation)


def with_text_as_bytes(source: EnvRecipe | SingleEnv) -> EnvRecipe | SingleEnv:
    """The source as it is, unless its observations hold text."""
    space = text.with_bytes(source.observation_space)
    if text.holds_bytes(source.observation_space) or not text.holds_bytes(space):
        return source
    return source.wrapped(_TextAsBytes, space) if isinstance(source, EnvRecipe) else _TextAsBytes(source)
