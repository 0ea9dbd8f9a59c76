"""The numbers in an observation, each under its name."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces as gym_spaces
from numpy.typing import NDArray

from gym_lstd import spaces
from gym_lstd.checks import FloatArray
from gym_lstd.errors import InvalidInputError
from gym_lstd.spaces import Batch, Space

MAX_COORDINATES = 2048  # in one array of an observation
_SMALLEST_IMAGE = 256


@dataclass(frozen=True)
class Coordinate:
    """One number of an observation: `index` counts through all its arrays, and `entry` through one."""

    name: str
    index: int
    array: int
    entry: int
    discrete: bool


@dataclass(frozen=True)
class Layout:
    """The coordinates of a space that a person can read, and a sentence for each array that is left out."""

    space: Space
    coordinates: tuple[Coordinate, ...]
    notes: tuple[str, ...]

    @classmethod
    def of(cls, space: Space, names: Sequence[str] | None) -> "Layout":
        parts = spaces.leaf_spaces(space)
        sizes = [int(np.prod(part.shape or ())) for _, part in parts]
        if names is not None and len(names) != sum(sizes):
            raise InvalidInputError(
                f"names has {len(names)} entries, but an observation has {sum(sizes)} coordinates. "
                "Pass one name for each."
            )
        coordinates, notes = [], []
        for array, ((label, part), size) in enumerate(zip(parts, sizes, strict=True)):
            shape, first = part.shape or (), sum(sizes[:array])
            if len(shape) > 1 and size >= _SMALLEST_IMAGE and (len(shape) > 2 or part.dtype == np.uint8):
                notes.append(f"{label} is left out: it is an image, and single pixels explain nothing.")
            elif size > MAX_COORDINATES:
                notes.append(f"{label} is left out: it has over {MAX_COORDINATES:,} coordinates.")
            else:
                own = _entry_names(label, shape) if names is None else names[first : first + size]
                discrete = not isinstance(part, gym_spaces.Box)
                coordinates += [Coordinate(name, first + i, array, i, discrete) for i, name in enumerate(own)]
        return cls(space, tuple(coordinates), tuple(notes))

    def clean(self, observations: object) -> Batch:
        """Observations as a batch. Whole numbers that a space inferred from a log lacks are let through."""
        return spaces.as_batch(observations, _as_boxes(self.space))

    def table(self, batches: Sequence[Batch], coordinates: Sequence[Coordinate]) -> FloatArray:
        """The rows of all the batches, with a column for each of the coordinates, which are in order."""
        arrays = [list(_arrays(batch, self.space)) for batch in batches]
        blocks = []
        for array in sorted({coordinate.array for coordinate in coordinates}):
            entries = np.array([coordinate.entry for coordinate in coordinates if coordinate.array == array])
            blocks.append(
                np.concatenate([own[array].reshape(len(own[array]), -1)[:, entries] for own in arrays])
            )
        return np.concatenate(blocks, axis=1, dtype=np.float64)


def _entry_names(label: str, shape: tuple[int, ...]) -> list[str]:
    label = re.sub(r"^obs\['(.+?)'\]", r"\1", label)  # a Dict's key is a name already
    if np.prod(shape) == 1:
        return [label]
    return [f"{label}[{', '.join(map(str, place))}]" for place in np.ndindex(shape)]


def _arrays(batch: Batch, space: Space) -> Iterator[NDArray[np.generic]]:
    """The arrays of a batch in the order of the space, whatever the order of its own keys."""
    if isinstance(space, gym_spaces.Dict) and isinstance(batch, dict):
        for key, part in space.items():
            yield from _arrays(batch[key], part)
    elif isinstance(space, gym_spaces.Tuple) and isinstance(batch, tuple):
        for arrays, part in zip(batch, space, strict=True):
            yield from _arrays(arrays, part)
    else:
        yield np.asarray(batch)


def _as_boxes(space: Space) -> Space:
    if isinstance(space, gym_spaces.Dict):
        return gym_spaces.Dict([(key, _as_boxes(part)) for key, part in space.items()])
    if isinstance(space, gym_spaces.Tuple):
        return gym_spaces.Tuple([_as_boxes(part) for part in space])
    return space if isinstance(space, gym_spaces.Box) else gym_spaces.Box(-np.inf, np.inf, space.shape or ())
