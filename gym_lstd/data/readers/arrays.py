"""Arrays under names, as in a dict, a .npz or a line that holds a batch of steps, as one table."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gym_lstd import spaces
from gym_lstd.checks import IntArray, as_flags
from gym_lstd.data.readers import cells
from gym_lstd.data.readers.roles import Roles, role_of
from gym_lstd.data.readers.table import Origin, Table
from gym_lstd.errors import FileFormatError, InvalidInputError
from gym_lstd.storage.archive import open_archive, read_array
from gym_lstd.transitions.layout import changes

Arrays = dict[str, NDArray[np.generic]]

_ESSENTIAL = ("observation", "action", "reward", "next_observation")


def read_npz(path: Path, given: Roles) -> Table:
    arrays: dict[str, object] = {}
    with open_archive(path) as archive:
        for name in (member.removesuffix(".npy") for member in archive.namelist()):
            try:
                arrays[name] = read_array(archive, name)
            except ValueError as error:
                if role_of(name, given) or "allow_pickle" not in str(error):
                    raise FileFormatError(
                        f"Cannot read {name} in {path} ({error}). Save it as an array of numbers, or, for "
                        "Dict and Tuple observations, build Transitions and call its save."
                    ) from error
    return from_arrays(arrays, given, str(path))


def from_arrays(source: Mapping[str, object], given: Roles, name: str = "the arrays") -> Table:
    """Arrays of other lengths than the rewards' are left out, unless they have a role."""
    arrays: Arrays = {}
    stated = {}
    for key, values in source.items():
        role = role_of(key, given)
        if role in _ESSENTIAL and _is_composite(values):
            batch = spaces.as_batch(values, None, key)
            if role != "next_observation":
                stated[f"{role}_space"] = spaces.infer_space(batch)
            parts = spaces.leaf_spaces(spaces.infer_space(batch), key)
            arrays |= dict(zip((part for part, _ in parts), spaces.leaves(batch), strict=True))
        elif (array := _as_array(values, key, required=role is not None)) is not None:
            arrays[str(key)] = array
    reward = next((key for key in arrays if role_of(key, given) == "reward"), None)
    if reward:
        arrays = _with_steps_as_rows(arrays, reward, given)
    n = len(arrays[reward]) if reward else max(map(len, arrays.values()), default=0)
    arrays = _with_final_observations_apart(_with_episodes_from_indices(arrays, n), n, given)
    for key, array in arrays.items():
        if len(array) != n and reward and role_of(key, given):
            raise InvalidInputError(
                f"In {name}, {key} has shape {array.shape} and {reward} has {n:,} rows. "
                "Give one row per step."
            )
    columns = {key: array for key, array in arrays.items() if len(array) == n}
    shapes = {key: array.shape[1:] for key, array in columns.items() if array.ndim > 2}
    data = pa.table({key: _as_arrow(array) for key, array in columns.items()})
    return Table(data, (Origin(name),), shapes=shapes, stated=stated)


def split_by_episode(source: Mapping[str, object], given: Roles) -> list[dict[str, object]] | None:
    """Lists of episodes of different lengths, as one dict of arrays for each. None for any other layout."""
    rewards = next((values for key, values in source.items() if role_of(key, given) == "reward"), None)
    if (
        not isinstance(rewards, list)
        or not rewards
        or not np.iterable(rewards[0])
        or len(set(map(len, rewards))) == 1
    ):
        return None
    lists = {
        key: values
        for key, values in source.items()
        if isinstance(values, list) and len(values) == len(rewards)
    }
    return [{key: values[index] for key, values in lists.items()} for index in range(len(rewards))]


def _is_composite(values: object) -> bool:
    first = values[0] if isinstance(values, list | tuple) and values else None
    is_tuple_of_batches = (
        isinstance(values, tuple) and isinstance(first, np.ndarray) and len(values) < len(first)
    )
    return isinstance(values, Mapping) or isinstance(first, Mapping) or is_tuple_of_batches


def _as_array(values: object, name: str, required: bool) -> NDArray[np.generic] | None:
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            items = pa.array(array.tolist(), from_pandas=True)
            array = np.array(array.tolist()) if cells.is_list(items.type) else array
    except (ValueError, TypeError) as error:
        if not required:
            return None
        raise InvalidInputError(
            f"{name} is not a rectangular array ({error}). Join the episodes end to end, a row a step."
        ) from error
    return array if array.ndim and array.size else None


def _as_arrow(array: NDArray[np.generic]) -> pa.Array:
    flat = pa.array(
        array.astype(array.dtype.newbyteorder("="), copy=False).ravel(), from_pandas=array.dtype == object
    )
    return flat if array.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, array[0].size)


def _with_steps_as_rows(arrays: Arrays, reward: str, given: Roles) -> Arrays:
    """Arrays of shape (steps, environments, ...) or (episodes, steps, ...), with those two axes as one."""
    shape = arrays[reward].shape[:2]
    seen = next((array for key, array in arrays.items() if role_of(key, given) == "observation"), None)
    if len(shape) < 2 or shape[1] == 1 or seen is None or seen.ndim < 2:
        return arrays
    if seen.shape[:2] == shape:
        moves = [np.abs(np.diff(seen[:200, :200].astype(float), axis=axis)).mean() for axis in (0, 1)]
        if max(moves) < 1.1 * min(moves):
            raise InvalidInputError(
                f"{reward} has shape {shape}, and the observations do not show which axis is time. Reshape "
                "the arrays to one row per step, one episode after another."
            )
        time_first = moves[0] < moves[1]
    else:
        time_first = seen.shape[0] != shape[0]
    rows = {
        key: array.swapaxes(0, 1) if time_first else array for key, array in arrays.items() if array.ndim > 1
    }
    rows = {key: array.reshape(-1, *array.shape[2:]) for key, array in rows.items()}
    count, length = shape[::-1] if time_first else shape
    return rows | {"env_index": np.repeat(np.arange(count), length)}


def _with_episodes_from_indices(arrays: Arrays, n: int) -> Arrays:
    """The imitation library's `indices` say where to split. Its `terminal` is also true at a time-out."""
    cuts = arrays.get("indices")
    if cuts is None or len(cuts) >= n or len(arrays.get("obs", ())) != n + len(cuts) + 1:
        return arrays
    episodes = np.searchsorted(cuts, np.arange(n), side="right")
    arrays = {key: array for key, array in arrays.items() if key != "indices"} | {"episode": episodes}
    if (finished := arrays.pop("terminal", None)) is not None:
        arrays["done"] = finished[episodes].astype(np.bool_) & np.roll(changes(episodes), -1)
    return arrays


def _with_final_observations_apart(arrays: Arrays, n: int, given: Roles) -> Arrays:
    """Observations with one more than there are steps in each episode, as two arrays with one per step."""
    longer = [key for key, array in arrays.items() if role_of(key, given) == "observation" and len(array) > n]
    if not longer:
        return arrays
    begins = _episode_beginnings({key: array for key, array in arrays.items() if len(array) == n}, n, given)
    for key in longer:
        seen = arrays[key]
        surplus = len(seen) - n
        fitting = next((rows for rows in begins if len(rows) == surplus), None)
        if fitting is not None:
            places = np.arange(n) + np.searchsorted(fitting, np.arange(n), side="right") - 1
            arrays = arrays | {key: seen[places], f"next_{key}": seen[places + 1]}
    return arrays


def _episode_beginnings(arrays: Arrays, n: int, given: Roles) -> list[IntArray]:
    """The first rows of the runs, by each thing that could mark them."""
    found, ended = [np.zeros(1, np.int64)], np.zeros(n, np.bool_)
    for key, array in arrays.items():
        role = role_of(key, given)
        if role in ("episode", "environment"):
            found.append(np.flatnonzero(changes(array.ravel())))
        elif role == "start":
            found.append(np.flatnonzero(array))
        elif role in ("terminated", "truncated", "done"):
            ended |= as_flags(array, key, n)
    return [*found, np.flatnonzero(np.append(True, ended[:-1]))]


def with_batches_spread(table: Table, given: Roles) -> Table:
    """A table whose rows each hold lists of steps, as RLlib writes, with one row per step."""
    reward = next((name for name in table.names if role_of(name, given) == "reward"), None)
    if reward is None or not cells.is_list(table.data[reward].type):
        return table
    lengths = pc.list_value_length(table.data[reward]).fill_null(0).to_numpy()
    if lengths.max(initial=0) <= 1:
        return table
    lines = np.repeat(np.arange(len(table)), lengths)
    columns = {}
    for name, column in zip(table.names, table.data.columns, strict=True):
        role = role_of(name, given)
        if cells.is_list(column.type):
            surplus = set(pc.list_value_length(column).fill_null(0).to_numpy() - lengths)
            items, places = pc.list_flatten(column), np.arange(len(lines)) + lines
            if surplus == {0}:
                columns[name] = items
            elif surplus == {1} and role == "observation":
                columns |= {name: items.take(places), f"next_{name}": items.take(places + 1)}
            elif role:
                table.refuse(name, 0, f"has lists of other lengths than {reward!r}. Give one item per step.")
        elif role in ("terminated", "truncated", "done"):
            columns[name] = pa.array(table.flags(name)[lines] & np.roll(changes(lines), -1))
        else:
            columns[name] = column.take(lines)
    if not any(role_of(name, given) == "episode" for name in columns):
        columns["episode"] = pa.array(lines + table.places[0])
    return Table(pa.table(columns), (Origin(f"the steps in {table.name}"),))
