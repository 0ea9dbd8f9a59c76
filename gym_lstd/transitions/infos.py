"""The infos of many steps, as one array for each key."""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from gym_lstd.checks import BoolArray
from gym_lstd.spaces import Array

Info: TypeAlias = dict[str, Any]
Infos: TypeAlias = dict[str, "Array | Infos"]
"""By key, an array with a row for each step. A nested info stays nested."""

LARGEST_KEPT = 1024  # numbers in one step's value; a picture at every step would fill the memory
_MUTABLE = (np.ndarray, list, set, dict)
_PLAIN = frozenset([bool, int, float, str, type(None), *np.sctypeDict.values()])
_NUMBERS = (int, float, np.bool_, np.number)


class PartlyReported(np.ma.MaskedArray[Any, Any]):
    """The values of a key that only some steps report. The other steps are masked, and add nothing."""

    def sum(self, *arguments: Any, **options: Any) -> Any:
        return self.filled(0).sum(*arguments, **options)  # NumPy's own sum of no values is undefined


def copied(info: Info, largest: float = np.inf) -> Info:
    """An info that later steps cannot change, less any arrays of more than `largest` numbers."""
    info = dict(info)
    if _PLAIN.issuperset(map(type, info.values())):
        return info
    for key, value in [entry for entry in info.items() if isinstance(entry[1], _MUTABLE)]:
        if isinstance(value, np.ndarray) and value.size > largest:
            del info[key]
        else:
            info[key] = copied(value, largest) if isinstance(value, dict) else copy(value)
    return info


def stacked(infos: Sequence[Info]) -> Infos:
    """The infos of an episode's steps. A value of None counts as not reported."""
    columns: Infos = {}
    for key in dict.fromkeys(chain.from_iterable(infos)):
        values = [info.get(key) for info in infos]
        present = [value for value in values if value is not None]
        if present and all(isinstance(value, dict) for value in present):
            columns[key] = stacked([value or {} for value in values])
        elif len(present) == len(values):
            columns[key] = as_column(values)
        elif present:
            columns[key] = _spread(as_column(present), np.array([value is not None for value in values]))
    return columns


def joined(parts: Sequence[Infos], lengths: Sequence[int]) -> Infos:
    """The infos of episodes of these lengths, one after another."""
    columns: Infos = {}
    for key in dict.fromkeys(chain.from_iterable(parts)):
        pieces = [part.get(key) for part in parts]
        arrays = [piece for piece in pieces if isinstance(piece, np.ndarray)]
        if not arrays:
            columns[key] = joined([piece if isinstance(piece, dict) else {} for piece in pieces], lengths)
            continue
        reported = np.repeat([isinstance(piece, np.ndarray) for piece in pieces], lengths)
        if any(isinstance(array, PartlyReported) for array in arrays):
            known = [~np.ma.getmaskarray(array).reshape(len(array), -1).any(axis=1) for array in arrays]
            reported[reported.copy()] = np.concatenate(known)
            arrays = [np.asarray(array)[rows] for array, rows in zip(arrays, known, strict=True)]
        alike = len({array.shape[1:] for array in arrays}) == 1
        column = np.concatenate(arrays) if alike else as_column(list(chain(*arrays)))
        columns[key] = column if reported.all() else _spread(column, reported)
    return columns


def flat(infos: Infos) -> dict[str, Array]:
    """With each nested key after that of its parent and a dot."""
    return {
        f"{key}{inner}": column
        for key, part in infos.items()
        for inner, column in (
            [(f".{name}", one) for name, one in flat(part).items()]
            if isinstance(part, dict)
            else [("", part)]
        )
    }


def numbers_of(info: Info) -> Info:
    """The numbers, flags and arrays of those in an info or in `Infos`, however deeply they are nested."""
    kept = {key: numbers_of(value) if isinstance(value, dict) else value for key, value in info.items()}
    return {str(key): value for key, value in kept.items() if isinstance(value, dict) or _is_numeric(value)}


def other_keys(info: Info) -> Iterator[str]:
    """The keys that `numbers_of` leaves out."""
    for key, value in info.items():
        if isinstance(value, dict):
            yield from (f"{key}.{inner}" for inner in other_keys(value))
        elif not _is_numeric(value):
            yield str(key)


def _is_numeric(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_numeric, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    return value is None or isinstance(value, int | float)


def as_column(values: Sequence[object] | Array) -> Array:
    """Numbers and arrays of one shape as such, and all else as objects."""
    if isinstance(values[0], (*_NUMBERS, np.ndarray, list, tuple)):
        try:
            if (column := np.array(values)).dtype.kind in "biuf":
                return column
        except ValueError:  # their shapes differ
            pass
    return np.fromiter(values, dtype=object, count=len(values))


def _spread(values: Array, reported: BoolArray) -> PartlyReported:
    column = PartlyReported(np.zeros((len(reported), *values.shape[1:]), values.dtype), mask=True)
    column[reported] = values
    return column
