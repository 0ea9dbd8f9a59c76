"""`read_log`: any logged data as `Transitions`."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Literal, TypeAlias, overload

from gym_lstd import storage
from gym_lstd.checks import as_count, is_a
from gym_lstd.data.buffer import ReplayBuffer
from gym_lstd.data.readers.files import locate, require_replay_buffer
from gym_lstd.data.readers.minari_dataset import read_minari
from gym_lstd.data.readers.roles import Roles, as_roles
from gym_lstd.errors import FileFormatError, InvalidInputError
from gym_lstd.spaces import Space
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.fields import Arguments

Columns: TypeAlias = str | Sequence[str] | None

_LARGE_BYTES = 250_000_000


@overload
def read_log(source: object, *, stream: Literal[True], **keywords: object) -> Iterator[Transitions]: ...
@overload
def read_log(source: object, *, stream: Literal[False] = False, **keywords: object) -> Transitions: ...


def read_log(  # type: ignore[misc]
    source: object,
    *,
    time_limit: int | None = None,
    observation_space: Space | None = None,
    action_space: Space | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    stream: bool = False,
    **columns: Columns,
) -> Transitions | Iterator[Transitions]:
    """Logged steps as `Transitions`. Print the result to see which column took which role.

    Args:
        source: a DataFrame, an Arrow table or a dict of arrays; a CSV, TSV, JSON Lines, Parquet or .npz file;
            a folder, pattern or list of those; a replay buffer; or a Minari dataset.
        **columns: the column for a role, where its name is not a usual one. The roles are episode,
            environment, step (a count or a timestamp), observation, action, reward, next_observation,
            terminated, truncated, done, start, duration, action_probability, mask, cluster, date and ignore.
            One that takes several columns takes a list, or a pattern such as "sensor_*".
        time_limit: the steps after which an episode is cut off, if the log does not show it. With nothing
            else to mark episodes, each has this many rows, so 1 means a contextual bandit.
        observation_space, action_space: the whole spaces, if the log does not reach all of them.
        decimal, encoding: how a text file writes its decimal mark and its characters.
        stream: give an iterator of batches in whole episodes, for files too large to hold.
    """
    if decimal not in (None, ".", ","):
        raise InvalidInputError(f"decimal is {decimal!r}. Pass '.' or ','.")
    given = as_roles(columns)
    limit = None if time_limit is None else as_count(time_limit, "time_limit")
    stated = {"time_limit": limit, "observation_space": observation_space, "action_space": action_space}
    stated = {name: value for name, value in stated.items() if value is not None}
    parts = _read(source, given, stated, (encoding, decimal), stream)
    return parts if stream else Transitions.concatenate(list(parts))


def is_large(source: object) -> bool:
    """Whether a source is files that are better streamed than held."""
    paths = _paths(source)
    if not paths or any(path.is_dir() or path.suffix == ".pkl" for path in paths):
        return False
    if all(map(storage.is_saved, paths)):
        return len(paths) > 1 and sum(path.stat().st_size for path in paths) > _LARGE_BYTES
    from gym_lstd.data.readers.streaming import size_in_memory

    return size_in_memory(paths) > _LARGE_BYTES


def _paths(source: object) -> list[Path] | None:
    names = source if isinstance(source, list | tuple) else [source]
    if not names or not all(isinstance(name, str | PathLike) for name in names):
        return None
    found = [locate(name) for name in names if isinstance(name, str | PathLike)]
    if not all(found):
        raise InvalidInputError(
            f"There is no logged data at {names[found.index([])]}. Pass a CSV, JSON Lines, Parquet or "
            ".npz file, a folder of those, a replay buffer's .pkl, a Minari dataset or an environment id."
        )
    return [path for paths in found for path in paths]


def _read(
    source: object, given: Roles, stated: Arguments, text: tuple[str, str | None], stream: bool
) -> Iterator[Transitions]:
    paths = _paths(source)
    items = source if isinstance(source, list | tuple) and source else [source]
    if paths and not any(path.is_dir() or path.suffix == ".pkl" or storage.is_saved(path) for path in paths):
        yield from _read_tables(paths, given, stated, text, stream)
    elif all(isinstance(item, Mapping) or _is_frame(item) for item in items):
        yield from _read_tables(source, given, stated, text, stream=False)
    elif paths and len(paths) == 1:
        yield _restated(_read_whole(paths[0]), given, stated)
    elif isinstance(parts := paths or source, list | tuple | Iterator):
        for part in parts:
            yield from _read(part, given, stated, text, stream)
    else:
        yield _restated(_read_whole(source), given, stated)


def _is_frame(source: object) -> bool:
    return (
        (hasattr(source, "__arrow_c_stream__") and not is_a(source, "pandas", "Series"))
        or is_a(source, "pandas", "DataFrame")
        or is_a(source, "polars", "LazyFrame")
    )


def _read_tables(
    source: object, given: Roles, stated: Arguments, text: tuple[str, str | None], stream: bool
) -> Iterator[Transitions]:
    # Arrow is imported only by those who read a table.
    from gym_lstd.data.readers import assembly, guessing, streaming, tables, text_files

    options = text_files.TextOptions(*text)
    if isinstance(source, list) and isinstance(source[0], Path):
        if stream:
            yield from streaming.read_parts(source, given, options, stated)
            return
        table = tables.as_one(list(tables.from_files(source, given, options)), str(source[0]))
    else:
        table = tables.as_one(tables.from_memory(source, given), "The table")
    limit, stated = stated.get("time_limit"), table.stated | stated
    choice, line = guessing.choose(table, given, stated.get("time_limit"))
    del table
    log = assembly.assemble(line, choice, stated)
    del line
    tables.release_memory()
    if limit and log.steps.max() >= limit:
        raise InvalidInputError(
            f"time_limit is {limit:,}, but an episode has {log.steps.max() + 1:,} steps. Pass the real limit "
            "here, and a shorter horizon= to evaluate."
        )
    yield log


def _restated(log: Transitions, given: Roles, stated: Arguments) -> Transitions:
    if given:
        raise InvalidInputError(f"{next(iter(given))}= names a column, but this source is no table. Drop it.")
    return (log.replace(**stated) if stated else log).in_order()


def _read_whole(source: object) -> Transitions:
    """A source that says itself what its columns are."""
    if isinstance(source, Transitions):
        return source
    if isinstance(source, ReplayBuffer):
        return source.transitions()
    if is_a(source, "minari", "MinariDataset") or (isinstance(source, Path) and source.is_dir()):
        return read_minari(source)
    if isinstance(source, Path) and source.suffix != ".pkl":
        content = storage.read(source).content
        if not isinstance(content, Transitions):
            raise FileFormatError(
                f"{source} holds a saved {type(content).__name__}, not logged data. Pass Transitions."
            )
        return content
    if isinstance(source, Path):
        require_replay_buffer(source)
    if is_a(source, "stable_baselines3", "BaseBuffer") or isinstance(source, Path):
        from gym_lstd.data.readers.sb3_buffer import read_sb3_buffer

        return read_sb3_buffer(source)
    given = "No source was given" if source is None else f"A {type(source).__name__} gives no transitions"
    raise InvalidInputError(
        f"{given}. Pass an environment or its id, Transitions, a DataFrame, the path of a log, a replay "
        "buffer or a Minari dataset."
    )
