"""The file itself: a zip of one JSON header and NumPy arrays, so also an ordinary .npz."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_lstd import spaces
from gym_lstd.checks import FloatArray
from gym_lstd.errors import FileFormatError, InvalidInputError
from gym_lstd.storage.files import FilePath, as_path, replacing
from gym_lstd.storage.kinds import FORMAT, ROOTS, VERSION
from gym_lstd.storage.records import Decoder, Encoder, OwnCode

HEADER = "gym_lstd.json"
_TABLES = {".csv", ".tsv", ".json", ".jsonl", ".parquet"}
_CHECKED_EXAMPLES = 16
_CHECK_TOLERANCE = 1e-3  # a network's float32 output varies from one machine to another


@dataclass(frozen=True, eq=False)
class Saved:
    """What a file holds. Its `own` places must be filled before `content` can predict."""

    kind: str
    content: Any
    own: list[OwnCode]
    check: FloatArray | None

    def predicts_as_saved(self) -> bool:
        now = _predictions(self.kind, self.content)
        if now is None or self.check is None:
            return now is self.check
        slack = _CHECK_TOLERANCE * np.abs(self.check[np.isfinite(self.check)]).max(initial=0)
        return now.shape == self.check.shape and np.allclose(now, self.check, rtol=0, atol=slack)


def _predictions(kind: str, content: Any) -> FloatArray | None:
    if kind == "evaluation":
        content = content.fitted
    if getattr(content, "examples", None) is None:
        return None
    predict = content.q_values if kind == "lspi_policy" else content
    return np.asarray(predict(spaces.take(content.examples, slice(_CHECKED_EXAMPLES))))


def save(content: Any, path: FilePath) -> None:
    """Write a result or transitions to exactly `path`, whole or not at all."""
    encoder = Encoder()
    record = encoder.encode(content)
    check = encoder.encode(_predictions(record["kind"], content), ("check",))
    header = {"format": FORMAT, "version": VERSION, "content": record, "check": check}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), json.dumps(header, allow_nan=False))
        for name, array in encoder.arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


@contextmanager
def reporting_damage(path: FilePath) -> Iterator[None]:
    """Blame the file for whatever goes wrong in the block, since damage can surface as nearly any error."""
    try:
        yield
    except (FileFormatError, MemoryError):
        raise
    except Exception as error:
        raise FileFormatError(
            f"{path} is damaged or of another kind ({type(error).__name__}: {error}). Copy or save it again."
        ) from error


@contextmanager
def open_archive(path: FilePath) -> Iterator[zipfile.ZipFile]:
    try:
        file = as_path(path).open("rb")
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    with file, reporting_damage(path), zipfile.ZipFile(file) as archive:
        yield archive


def read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        # The checksum is tested only at the end of a member.
        if member.read(1):
            raise ValueError(f"{name} is longer than its shape says")
    return array


def is_saved(path: FilePath) -> bool:
    """Whether `path` is a file of this format, going by its list of members."""
    try:
        with open_archive(path) as archive:
            return HEADER in archive.namelist()
    except (FileFormatError, InvalidInputError):
        return False


def read(path: FilePath) -> Saved:
    if as_path(path).is_file() and set(as_path(path).suffixes) & _TABLES and not is_saved(path):
        raise FileFormatError(f"{path} is a table, and not a saved result. Open it with gym_lstd.read_log.")
    with open_archive(path) as archive:
        if HEADER not in archive.namelist():
            raise FileFormatError(
                f"{path} was not saved by gym_lstd. Pass a file from a save method. A Stable-Baselines3 "
                "model or a .npz of your own goes straight to evaluate."
            )
        header = json.loads(archive.read(HEADER))
        if header["version"] > VERSION:
            raise FileFormatError(
                f"{path} has format version {header['version']}, and this release reads up to {VERSION}. "
                "Upgrade gym_lstd."
            )
        kind = header["content"]["kind"]
        if header["format"] != FORMAT or kind not in ROOTS:
            raise ValueError(f"its header says {header['format']!r} and {kind!r}")
        decoder = Decoder(cache(partial(read_array, archive)), header["version"])
        return Saved(kind, decoder.decode(header["content"]), decoder.own, decoder.decode(header["check"]))
