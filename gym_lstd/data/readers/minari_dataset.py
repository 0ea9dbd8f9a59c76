"""Reading a Minari dataset. Nothing is ever downloaded, and its environment is never made."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from gym_lstd import spaces
from gym_lstd.errors import FileFormatError, GymLSTDError, InvalidInputError, MissingExtraError
from gym_lstd.progress import progress_bar
from gym_lstd.transitions import Transitions


def find_minari_folder(name: str | os.PathLike[str]) -> Path | None:
    """The data folder of a local dataset, from its id, its folder or that data folder itself."""
    root = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets"))
    candidates = (path.expanduser() for path in (Path(name, "data"), Path(name), root / name / "data"))
    return next((path for path in candidates if os.path.isfile(path / "metadata.json")), None)


def read_minari(dataset: object) -> Transitions:
    """The episodes of a dataset, or of its data folder, in order."""
    try:
        if isinstance(dataset, Path):
            from minari import MinariDataset

            return _read_episodes(MinariDataset(dataset))
        return _read_episodes(dataset)
    except GymLSTDError:
        raise
    except ImportError as error:
        raise MissingExtraError("minari", f"Reading this Minari dataset ({error})") from error
    except (OSError, KeyError, ValueError, AssertionError) as error:
        raise FileFormatError(
            f"Minari cannot read the dataset ({type(error).__name__}: {error}). Restore or download it "
            "again, or upgrade Minari if a newer release wrote it."
        ) from error


def _read_episodes(dataset: Any) -> Transitions:
    for space in (dataset.observation_space, dataset.action_space):
        spaces.leaf_spaces(space)  # refuses text and graphs before anything is read
    episodes = []
    with progress_bar("reading episodes", len(dataset), None) as bar:
        for episode in dataset:  # unlike its storage, the dataset honours filters
            if len(episode.rewards):
                episodes.append(_columns(episode))
            bar.update(1)
    if not episodes:
        raise InvalidInputError(
            "The Minari dataset has no steps. Pass one with episodes, or loosen its filter."
        )
    return Transitions(
        **spaces.concatenate(episodes),
        observation_space=dataset.observation_space,
        action_space=dataset.action_space,
    )


def _columns(episode: Any) -> dict[str, Any]:
    step = np.arange(len(episode.rewards))
    terminated, truncated = (np.ravel(flags) != 0 for flags in (episode.terminations, episode.truncations))
    return {
        "observations": spaces.take(episode.observations, slice(-1)),
        "actions": episode.actions,
        "rewards": episode.rewards,
        "next_observations": spaces.take(episode.observations, slice(1, None)),
        "terminated": terminated,
        "truncated": truncated | ((step == step[-1]) & ~terminated),
        "starts": step == 0,
    }
