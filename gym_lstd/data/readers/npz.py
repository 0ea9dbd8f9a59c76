"""Logged data in a .npz: saved `Transitions`, or a user's own arrays under the usual names."""

from pathlib import Path
from typing import Any

from gym_lstd import storage
from gym_lstd.checks import as_flags
from gym_lstd.errors import FileFormatError, InvalidInputError
from gym_lstd.storage.archive import open_archive, read_array
from gym_lstd.transitions import Transitions

_NAMES = {
    "observations": ("observations", "observation", "obs", "states", "state"),
    "actions": ("actions", "action", "acts"),
    "rewards": ("rewards", "reward", "rews"),
    "next_observations": ("next_observations", "next_observation", "next_obs", "next_states", "next_state"),
    "terminated": ("terminated", "terminations", "terminateds", "terminals", "terminal"),
    "truncated": ("truncated", "truncations", "truncateds", "timeouts", "timeout"),
    "dones": ("dones", "done"),
    "durations": ("durations",),
    "starts": ("starts", "episode_starts"),
}
_REQUIRED = ("observations", "actions", "rewards", "next_observations", "terminated")


def read_npz(path: Path) -> Transitions:
    if storage.is_saved(path):
        saved = storage.read(path)
        if not isinstance(saved.content, Transitions):
            raise FileFormatError(
                f"{path} holds a saved {type(saved.content).__name__}, not logged data. Pass Transitions."
            )
        return saved.content

    columns, members = _read_columns(path)
    dones = columns.pop("dones", None)
    if dones is not None and "terminated" not in columns and "truncated" not in columns:
        raise InvalidInputError(
            f"{path} has only 'dones', which does not tell terminal states from time limits. Save "
            "'terminated' and 'truncated'; if no episode met a time limit, rename it 'terminated'."
        )
    if dones is not None:
        known, other = ("terminated", "truncated") if "terminated" in columns else ("truncated", "terminated")
        n = dones.size
        columns.setdefault(other, as_flags(dones, "dones", n) & ~as_flags(columns[known], known, n))
    if missing := [name for name in _REQUIRED if name not in columns]:
        raise FileFormatError(
            f"{path} lacks {', '.join(missing)}; it holds {', '.join(members[:12]) or 'nothing'}. "
            f"Save one row per step under the names {', '.join(_REQUIRED)} and truncated."
        )
    return Transitions(**columns)


def _read_columns(path: Path) -> tuple[dict[str, Any], list[str]]:
    """The arrays that have a known name, under ours, and the names of all."""
    columns = {}
    with open_archive(path) as archive:
        members = [member.removesuffix(".npy") for member in archive.namelist()]
        for column, names in _NAMES.items():
            found = [member for member in members if member.lower() in names]
            if len(found) > 1 and column not in found:
                raise FileFormatError(f"{path} has both {' and '.join(found)}. Name the right one {column}.")
            if found:
                try:
                    columns[column] = read_array(archive, column if column in found else found[0])
                except ValueError as error:
                    raise FileFormatError(
                        f"Cannot read {found[0]} in {path} ({error}). Save it as an array of numbers, or, "
                        "for Dict and Tuple observations, build Transitions and call its save."
                    ) from error
    return columns, members
