"""The check, made before any work, that a command's output files can be written and destroy nothing."""

import json
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from typer import BadParameter

from gym_lstd.errors import InvalidInputError

_START_BYTES = 4096
_LONGEST_HEADER = 1_000_000


@dataclass(frozen=True)
class FileKind:
    """What a command writes, and how to tell that a file which is already there is such a thing."""

    name: str
    matches: Callable[[Path], bool]


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START_BYTES)


def _saved_as(*kinds: str) -> Callable[[Path], bool]:
    def matches(path: Path) -> bool:
        from gym_lstd.storage.archive import HEADER

        with zipfile.ZipFile(path) as archive:
            return json.loads(archive.read(HEADER))["content"]["kind"] in kinds

    return matches


def _is_log(path: Path) -> bool:
    """Saved transitions, or a table with the columns that they are saved under."""
    from gym_lstd.transitions.tabular import table_suffix

    if (suffix := table_suffix(path)) is None:
        return _saved_as("transitions")(path)
    import pyarrow.parquet

    if suffix == ".parquet":
        return b"gym_lstd" in (pyarrow.parquet.read_schema(path).metadata or {})
    with pyarrow.input_stream(path) as stream:
        header = stream.read(_LONGEST_HEADER).partition(b"\n")[0]
    return header.startswith(b'"episode"') and b'"ending"' in header


def _is_report(path: Path) -> bool:
    return _start(path).startswith(b"<!DOCTYPE html>") and b"<th>gym-lstd</th>" in path.read_bytes()


def _is_prior(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return "n_go_features.npy" in archive.namelist()


def _is_reproduced(path: Path) -> bool:
    """A figure or table is known by the numbers that are written beside it."""
    return b"LSTD" in _start(path.with_suffix(".json"))


VALUE = FileKind("a saved value function", _saved_as("value_function"))
RESULT = FileKind("a saved result", _saved_as("evaluation"))
TRANSITIONS = FileKind("saved transitions", _is_log)
POLICY = FileKind("a saved LSPI policy", _saved_as("lspi_policy"))
REPORT = FileKind("a gym-lstd report", _is_report)
GIF = FileKind("a GIF", lambda path: _start(path).startswith(b"GIF8"))
PRIOR = FileKind("a Go prior", _is_prior)
REPRODUCED = FileKind("from an earlier reproduction", _is_reproduced)


def require_outputs(
    outputs: Iterable[tuple[Path | None, FileKind]], *, inputs: Iterable[Path | str | None] = (), force: bool
) -> None:
    """Refuse a file that cannot be written or that the command reads, and unforced, one of another kind."""
    from gym_lstd import storage

    # A model or buffer may be named without its suffix.
    taken = {
        Path(f"{name}{end}").expanduser().resolve() for name in inputs if name for end in ("", ".zip", ".pkl")
    }
    for output, kind in outputs:
        if output is None:
            continue
        if (target := storage.require_writable(output)) in taken:
            raise BadParameter(f"{output} is also an input or another output. Write to a different file.")
        taken.add(target)
        if not (force or _is_replaceable(target, kind)):
            raise InvalidInputError(
                f"{output} exists and is not {kind.name}. Name another file, or replace it with --force."
            )


def _is_replaceable(path: Path, kind: FileKind) -> bool:
    try:
        return not path.exists() or path.stat().st_size == 0 or kind.matches(path)
    except (OSError, KeyError, TypeError, ValueError, zipfile.BadZipFile):
        return False
