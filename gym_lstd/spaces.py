"""Batches of observations or actions.

A batch is an array with one row per item. For a Tuple or Dict space it is a tuple or dict of batches,
as in Gymnasium's vector environments.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from gym_lstd.checks import BoolArray, IntArray, as_numbers, require_finite
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.text import TextBytes

Array: TypeAlias = NDArray[Any]
"""An array whose dtype is that of its space."""
Batch: TypeAlias = Array | tuple["Batch", ...] | dict[str, "Batch"]
Item: TypeAlias = Array | np.generic | int | float | tuple["Item", ...] | dict[str, "Item"]
"""One observation or action, as a single environment gives or takes it."""
BatchLike: TypeAlias = Batch | ArrayLike | Mapping[str, object] | Sequence[object]
"""A batch as users hold it: an array, a DataFrame, a list of items, or a dict or tuple of such."""
Space: TypeAlias = spaces.Space[Any]
Layout = TypeVar("Layout", bound=Batch)
"""A batch whose layout of arrays, tuples and dicts is kept."""

_ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def map_batch(function: Callable[..., Array], batch: Layout, *others: Layout) -> Layout:
    """Apply `function` to each array of a batch, and to the same array of the other batches."""
    mapped: Layout = map_parts(function, batch, *others)
    return mapped


def map_parts(function: Callable[..., object], nest: Any, *others: Any) -> Any:
    """The same for anything laid out as a batch is, such as its spaces or a setting for each array."""
    if isinstance(nest, dict):
        return {key: map_parts(function, part, *(o[key] for o in others)) for key, part in nest.items()}
    if isinstance(nest, tuple):
        return tuple(map_parts(function, *parts) for parts in zip(nest, *others, strict=True))
    return function(nest, *others)


def leaves(batch: Batch) -> list[Array]:
    """The arrays of a batch, in order."""
    if isinstance(batch, np.ndarray):
        return [batch]
    found: list[Array] = []
    map_parts(found.append, batch)
    return found


def leaf_spaces(space: Space, name: str = "obs") -> list[tuple[str, Space]]:
    """The array spaces within `space`, named, in the order of `leaves(as_batch(..., space))`."""
    if isinstance(space, spaces.Dict):
        return [leaf for key, part in space.items() for leaf in leaf_spaces(part, f"{name}[{key!r}]")]
    if isinstance(space, spaces.Tuple):
        return [leaf for i, part in enumerate(space) for leaf in leaf_spaces(part, f"{name}[{i}]")]
    if not isinstance(space, _ARRAY_SPACES):
        raise UnsupportedError(
            f"{type(space).__name__} spaces have no fixed-size numeric form. Wrap the environment so "
            "that it uses Box, Discrete, MultiDiscrete, MultiBinary, or a Tuple or Dict of those."
        )
    return [(name, space)]


def batch_of_one(item: Item) -> Batch:
    batch: Batch = map_parts(lambda part: np.asarray(part)[np.newaxis], item)
    return batch


def batch_length(batch: Batch) -> int:
    return len(leaves(batch)[0])


def item_size(batch: Batch) -> int:
    """How many numbers each item holds."""
    return sum(array[0].size for array in leaves(batch))


def take(batch: Layout, rows: object) -> Layout:
    taken: Layout = batch[rows] if isinstance(batch, np.ndarray) else map_parts(itemgetter(rows), batch)  # type: ignore[call-overload]
    return taken


def copy_of(batch: Layout, rows: object) -> Layout:
    """`take`, but never a view."""
    part = take(batch, rows)
    return cast(Layout, part.copy()) if isinstance(part, np.ndarray) else map_batch(np.copy, part)


def concatenate(batches: Sequence[Layout]) -> Layout:
    return map_batch(lambda *arrays: np.concatenate(arrays), *batches)


def iterate(batch: Batch) -> Iterator[Item]:
    """The items of a batch, as a single environment would give them."""
    if isinstance(batch, dict):
        return (
            dict(zip(batch, parts, strict=True)) for parts in zip(*map(iterate, batch.values()), strict=True)
        )
    if isinstance(batch, tuple):
        return zip(*map(iterate, batch), strict=True)
    items: Iterator[Item] = iter(batch.tolist() if batch.ndim == 1 else batch)
    return items


def equal_rows(batch: Batch, other: Batch) -> BoolArray:
    same = map_batch(lambda a, b: (a == b).all(axis=tuple(range(1, a.ndim))), batch, other)
    return np.asarray(np.all(leaves(same), axis=0))


def label_rows(batch: Batch) -> IntArray:
    """A number per item, from 0, that equal items share."""
    rows = np.hstack([array.reshape(len(array), -1) for array in leaves(batch)]) + 0  # adding 0 clears -0.0
    keys = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    return np.unique(keys, return_inverse=True)[1]


def empty_batch(space: Space, *shape: int) -> Batch:
    """Uninitialised room for items of `space`, with leading axes `shape`."""
    if isinstance(space, spaces.Dict):
        return {key: empty_batch(part, *shape) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(empty_batch(part, *shape) for part in space)
    leaf_spaces(space)
    return np.empty((*shape, *(space.shape or ())), dtype=space.dtype)


def with_room(batch: Layout, n: int) -> Layout:
    """A copy of `batch`, followed by uninitialised rows up to `n`."""

    def longer(array: Array) -> Array:
        room = np.empty((n, *array.shape[1:]), array.dtype)
        room[: len(array)] = array
        return room

    return map_batch(longer, batch)


def row_writer(batch: Batch) -> Callable[[Any, Batch | Item], object]:
    """A function `write(rows, values)` that copies values into `batch`."""
    if isinstance(batch, np.ndarray):
        return batch.__setitem__
    writers = [
        (key, row_writer(part))
        for key, part in (batch.items() if isinstance(batch, dict) else enumerate(batch))
    ]

    def write(rows: Any, values: Any) -> None:
        for key, write_part in writers:
            write_part(rows, values[key])

    return write


def as_batch(values: object, space: Space | None, name: str = "observations") -> Batch:
    """`values` as a finite batch for `space`. A list of items, a DataFrame or one item is accepted.

    Without a space the layout comes from the values: a tuple or dict is a container of batches.
    """
    if isinstance(values, list) and values and isinstance(values[0], Mapping):
        values = {key: [item[key] for item in values] for key in values[0]}
    if isinstance(space, spaces.Dict) or (space is None and isinstance(values, Mapping)):
        return _as_dict_batch(values, space, name)
    if isinstance(space, spaces.Tuple) or (space is None and isinstance(values, tuple)):
        return _as_tuple_batch(values, space, name)
    array = space.encoded(values) if isinstance(space, TextBytes) else as_numbers(values, name)
    require_finite(array, name)
    if space is not None:
        return _fit_to_space(array, space, name)
    if array.ndim == 0:
        raise InvalidInputError(f"{name} is a single number. Pass one row per transition.")
    return array


def _as_dict_batch(values: Any, space: spaces.Dict | None, name: str) -> Batch:
    parts = dict.fromkeys(values) if space is None else space.spaces
    if not hasattr(values, "keys") or any(key not in values for key in parts):
        raise InvalidInputError(f"{name} must have the keys {list(parts)}. Pass a dict of arrays.")
    batch = {key: as_batch(values[key], part, f"{name}[{key!r}]") for key, part in parts.items()}
    return _with_equal_lengths(batch, name)


def _as_tuple_batch(values: Any, space: "spaces.Tuple[Any] | None", name: str) -> Batch:
    if not isinstance(values, tuple):
        rows = values if isinstance(values, list) else np.atleast_2d(as_numbers(values, name))
        values = tuple(map(list, zip(*rows, strict=False))) if np.iterable(rows[0]) else tuple(rows)
    parts = [None] * len(values) if space is None else space.spaces
    if len(values) != len(parts):
        raise InvalidInputError(f"{name} has {len(values)} parts. Pass {len(parts)}, as in {space}.")
    batch = tuple(as_batch(values[i], part, f"{name}[{i}]") for i, part in enumerate(parts))
    return _with_equal_lengths(batch, name)


def _with_equal_lengths(batch: Batch, name: str) -> Batch:
    lengths = {len(array) for array in leaves(batch)}
    if len(lengths) != 1:
        raise InvalidInputError(f"The parts of {name} have lengths {sorted(lengths)}. Make them equal.")
    return batch


def _fit_to_space(array: Array, space: Space, name: str) -> Array:
    leaf_spaces(space)
    shape = space.shape or ()
    if array.shape == shape:
        array = array[np.newaxis]
    elif array.size == 0 or (np.prod(shape) == 1 and array.ndim > 0 and array.size == len(array)):
        array = array.reshape(-1, *shape)
    if array.shape[1:] != shape:
        raise InvalidInputError(
            f"{name} has shape {array.shape}, but each item must have shape {shape}. Pass one item per row."
        )
    if isinstance(space, spaces.Box):
        return array
    start, count = discrete_range(space)
    whole = array.astype(np.int64, copy=False)
    wrong = (whole != array) | (whole < start) | (whole >= start + count)
    if wrong.any():
        raise InvalidInputError(
            f"{name} holds {array[wrong][0]}, which is not in {space}. Pass items of that space; if it was "
            "inferred from logged data, give Transitions the whole observation_space and action_space."
        )
    return whole


def discrete_range(space: Space) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The first value and the number of values in each position of a discrete array space."""
    if isinstance(space, spaces.Discrete):
        return np.asarray(space.start, dtype=np.int64), np.asarray(space.n, dtype=np.int64)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start.astype(np.int64), space.nvec.astype(np.int64)
    zeros = np.zeros(space.shape or (), dtype=np.int64)
    return zeros, zeros + 2


def is_discrete(space: Space) -> bool:
    return not any(isinstance(leaf, spaces.Box) for _, leaf in leaf_spaces(space))


def infer_space(batch: Batch) -> Space:
    """The plainest space that holds a batch: Discrete for one integer per row, else an unbounded Box."""
    if isinstance(batch, dict):
        return spaces.Dict([(key, infer_space(part)) for key, part in batch.items()])
    if isinstance(batch, tuple):
        return spaces.Tuple([infer_space(part) for part in batch])
    if batch.dtype.kind != "f" and batch.size == len(batch):
        start = min(int(batch.min()), 0)
        return spaces.Discrete(int(batch.max()) - start + 1, start=start)
    if batch.dtype == np.uint8:
        return spaces.Box(0, 255, batch.shape[1:], np.uint8)
    dtype = np.float32 if batch.dtype == np.float32 else np.float64
    return spaces.Box(-np.inf, np.inf, batch.shape[1:], dtype)
