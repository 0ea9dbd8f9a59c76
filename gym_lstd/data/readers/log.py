"""`read_log`: any logged data as `Transitions`."""

from os import PathLike
from pathlib import Path

from gym_lstd.data.buffer import ReplayBuffer
from gym_lstd.data.readers.minari_dataset import find_minari_folder, read_minari
from gym_lstd.data.readers.npz import read_npz
from gym_lstd.errors import InvalidInputError
from gym_lstd.transitions import Transitions


def is_a(value: object, package: str, *names: str) -> bool:
    """Whether `value` is of one of these classes of a package, which need not be installed."""
    return any(
        cls.__name__ in names and cls.__module__.partition(".")[0] == package for cls in type(value).__mro__
    )


def locate_log(name: str | PathLike[str]) -> Path | None:
    if folder := find_minari_folder(name):
        return folder
    path = Path(name).expanduser()
    # As in SB3, the suffix may be left out. No file without it is ever unpickled.
    pickled = path if path.suffix == ".pkl" else Path(f"{path}.pkl")
    return next((file for file in (pickled, path) if file.is_file()), None)


def read_log(source: object) -> Transitions:
    """Logged data as `Transitions`, with its rows in order."""
    if isinstance(source, list | tuple):
        return Transitions.concatenate([read_log(part) for part in source])
    if isinstance(source, str | PathLike):
        if not (path := locate_log(source)):
            raise InvalidInputError(
                f"There is no logged data at {source}. Pass a .npz, a replay buffer's .pkl, a Minari "
                "dataset's folder or id, or an environment id."
            )
        source = path
    if isinstance(source, Transitions):
        return source.in_order()
    if isinstance(source, ReplayBuffer):
        return source.transitions()
    if is_a(source, "minari", "MinariDataset") or (isinstance(source, Path) and source.is_dir()):
        return read_minari(source)
    if isinstance(source, Path) and source.suffix != ".pkl":
        return read_npz(source).in_order()
    if is_a(source, "stable_baselines3", "BaseBuffer") or isinstance(source, Path):
        from gym_lstd.data.readers.sb3_buffer import read_sb3_buffer

        return read_sb3_buffer(source)
    given = "No source was given" if source is None else f"A {type(source).__name__} gives no transitions"
    raise InvalidInputError(
        f"{given}. Pass an environment id, an environment, Transitions, a replay buffer or a Minari dataset."
    )
