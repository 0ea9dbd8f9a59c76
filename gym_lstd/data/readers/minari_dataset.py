"""Reading a Minari dataset. Nothing is ever downloaded, and its environment is never made."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gym_lstd import spaces, text
from gym_lstd.data.stepping import held_masks
from gym_lstd.errors import FileFormatError, GymLSTDError, InvalidInputError, MissingExtraError
from gym_lstd.progress import progress_bar
from gym_lstd.spaces import Space
from gym_lstd.transitions import Transitions, infos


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
    observation_space = text.with_bytes(dataset.observation_space)
    for space in (observation_space, dataset.action_space):
        spaces.leaf_spaces(space)  # refuses graphs and sequences before anything is read
    episodes, extras = [], []
    with progress_bar("reading episodes", len(dataset), None) as bar:
        for episode in dataset:  # unlike its storage, the dataset honours filters
            if n_steps := len(episode.rewards):
                episodes.append(_columns(episode, observation_space))
                extras.append(_of_steps(episode.infos or {}, n_steps))
            bar.update(1)
    if not episodes:
        raise InvalidInputError(
            "The Minari dataset has no steps. Pass one with episodes, or loosen its filter."
        )
    shared = [name for name in episodes[0] if all(name in episode for episode in episodes)]
    return Transitions(
        **spaces.concatenate([{name: episode[name] for name in shared} for episode in episodes]),
        extras=infos.joined(extras, [len(episode["rewards"]) for episode in episodes]),
        observation_space=observation_space,
        action_space=dataset.action_space,
    )


def _of_steps(stored: Mapping[str, Any], n_steps: int) -> infos.Infos:
    """An episode's infos, less that of its reset. What has no row for each step is left out."""
    found: infos.Infos = {}
    for key, values in stored.items():
        if isinstance(values, Mapping):
            found[key] = _of_steps(values, n_steps)
        elif isinstance(values, list | np.ndarray) and len(values) - n_steps in (0, 1):
            found[key] = infos.as_column(values[-n_steps:])
    return found


def _masks(episode: Any) -> dict[str, Any]:
    """The legal actions, if the infos or the observations give them for every state."""
    masks = held_masks(episode.infos or {}, episode.observations)
    if masks is None or len(masks) != len(episode.rewards) + 1:
        return {}
    flags = np.reshape(masks, (len(masks), -1)) != 0
    return {"masks": flags[:-1], "next_masks": flags[1:] | (np.reshape(episode.terminations, (-1, 1)) != 0)}


def _columns(episode: Any, observation_space: Space) -> dict[str, Any]:
    observations = text.encoded(observation_space, episode.observations)
    step = np.arange(len(episode.rewards))
    terminated, truncated = (np.ravel(flags) != 0 for flags in (episode.terminations, episode.truncations))
    return {
        "observations": spaces.take(observations, slice(-1)),
        "actions": episode.actions,
        "rewards": episode.rewards,
        "next_observations": spaces.take(observations, slice(1, None)),
        "terminated": terminated,
        "truncated": truncated | ((step == step[-1]) & ~terminated),
        "starts": step == 0,
    } | _masks(episode)
