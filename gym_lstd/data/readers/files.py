"""Which files a name means, and of what format they are."""

import glob
import re
from os import PathLike
from pathlib import Path

from gym_lstd.data.readers.minari_dataset import find_minari_folder
from gym_lstd.errors import FileFormatError

_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab"], "csv"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    ".npz": "npz",
}
_HEAD_BYTES = 4096
_COMPRESSIONS = (".gz", ".bz2", ".zst", ".lz4", ".xz", ".zip")
_UNREAD = (".xlsx", ".xls", ".ods", ".h5", ".hdf5", ".npy", ".pickle", ".pt", ".feather")


def locate(name: str | PathLike[str]) -> list[Path]:
    """A file, a Minari dataset's folder, or the logs in a folder or pattern, in natural order."""
    if folder := find_minari_folder(name):
        return [folder]
    path = Path(name).expanduser()
    # As in SB3, the suffix may be left out. No file without it is ever unpickled.
    pickled = path if path.suffix == ".pkl" else Path(f"{path}.pkl")
    if file := next((file for file in (path, pickled) if file.is_file()), None):
        return [file]
    if path.is_dir():
        inside = (file for file in path.rglob("*") if _suffix(file) in _FORMATS)
        found = [file for file in inside if not any(p[0] in "._" for p in file.relative_to(path).parts)]
    else:
        found = [Path(match) for match in glob.glob(str(path), recursive=True)]
    files = [file for file in found if file.is_file() and file.suffix != ".pkl"]
    return sorted(files, key=lambda file: [part.zfill(20) for part in re.split(r"(\d+)", str(file))])


def require_replay_buffer(path: Path) -> None:
    """Refuse, unopened, a pickle that is plainly something else. This catches mistakes, and not forgeries."""
    with path.open("rb") as file:
        if not re.search(b"stable_baselines3|buffer_size", file.read(_HEAD_BYTES)):
            raise FileFormatError(
                f"{path} is not a replay buffer from model.save_replay_buffer, and no other log is "
                "unpickled, since that can run code. If you trust it, open it yourself and pass its content."
            )


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _COMPRESSIONS


def _suffix(path: Path) -> str:
    return (path.with_suffix("") if is_compressed(path) else path).suffix.lower()


def format_of(path: Path) -> str:
    """One of csv, json, parquet and npz. A file with an unknown suffix is told by its first bytes."""
    if _suffix(path) in _UNREAD or (
        is_compressed(path) and _FORMATS.get(_suffix(path)) in ("npz", "parquet")
    ):
        raise FileFormatError(
            f"{path} is of a format that is not read. Open it yourself and pass the DataFrame or the dict of "
            "arrays, or save it as CSV or Parquet."
        )
    if _suffix(path) in _FORMATS:
        return _FORMATS[_suffix(path)]
    with path.open("rb") as file:
        return {b"PK": "npz", b"PA": "parquet", b'{"': "json"}.get(file.read(2), "csv")
