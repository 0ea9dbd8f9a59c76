"""`--replay`: the worst episodes as GIFs."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import gymnasium as gym

from gym_lstd.errors import InvalidInputError, UnsupportedError

if TYPE_CHECKING:
    from gym_lstd.data.recipe import EnvRecipe
    from gym_lstd.explanations import BadEpisode
    from gym_lstd.sb3.zoo import ZooRun


def replay_files(folder: Path | None, count: int) -> list[Path]:
    return [folder / f"worst_{place}.gif" for place in range(1, count + 1)] if folder else []


@dataclass(frozen=True)
class Camera:
    """An environment that is known to draw itself, and the files to film it into."""

    recipe: "EnvRecipe"
    files: Sequence[Path]

    @classmethod
    def of(
        cls, env_id: str, env_kwargs: Mapping[str, object], zoo: "ZooRun | None", files: Sequence[Path]
    ) -> "Camera":
        from gym_lstd.data.recipe import make_recipe

        with closing(make_recipe(env_id, env_kwargs, zoo).make(1)) as env:
            if "rgb_array" not in env.metadata.get("render_modes", ()):
                raise UnsupportedError(
                    f"{env_id} has no render mode 'rgb_array', so it cannot be filmed. Leave out --replay; "
                    "--explain gives the seeds of the worst episodes."
                )
        try:
            files[0].parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InvalidInputError(
                f"Cannot make the folder {files[0].parent} ({error.strerror}). Pass another to --replay."
            ) from error
        return cls(make_recipe(env_id, {**env_kwargs, "render_mode": "rgb_array"}, zoo), files)

    def film(self, episodes: Sequence["BadEpisode"]) -> Sequence[Path]:
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # or pygame complains where there is no screen
        with closing(self.recipe.make(1)) as env:
            assert isinstance(env, gym.Env)
            for episode, file in zip(episodes, self.files, strict=False):
                episode.replay(env, file)
        return self.files[: len(episodes)]
