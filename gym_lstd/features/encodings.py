"""Maps that read a Gymnasium space: its raw coordinates, or one indicator per state."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from gym_lstd import spaces
from gym_lstd.checks import FloatArray, IntArray, Matrix
from gym_lstd.errors import InvalidInputError
from gym_lstd.features.base import FeatureMap, as_points, dense, indicator_matrix, require_few_enough
from gym_lstd.spaces import BatchLike, Space


def _entry_names(name: str, space: Space) -> list[str]:
    return [f"{name}[{i}]" for i in range(math.prod(space.shape))] if space.shape else [name]


def _ranges(space: Space) -> list[range]:
    starts, counts = spaces.discrete_range(space)
    return [range(start, start + count) for start, count in zip(starts.flat, counts.flat, strict=True)]


def _offsets(array: IntArray, space: Space) -> IntArray:
    """Discrete values counted from 0, one column per entry."""
    starts = spaces.discrete_range(space)[0]
    return np.asarray(array - starts).reshape(-1, starts.size)


@dataclass(eq=False, repr=False)
class Flatten(FeatureMap):
    """An observation's numbers as they are, with each discrete entry spread into indicators.

    Args:
        columns: keep only these of the resulting columns.
        labels: a name for each entry of an observation, in place of `obs[0]` and so on.
    """

    space: Space
    columns: Sequence[int] | None = None
    labels: Sequence[str] | None = None

    def __call__(self, observations: BatchLike) -> FloatArray:
        arrays = spaces.leaves(spaces.as_batch(observations, self.space))
        blocks = []
        for array, (_, leaf) in zip(arrays, spaces.leaf_spaces(self.space), strict=True):
            if isinstance(leaf, Box):
                blocks.append(array.reshape(-1, math.prod(leaf.shape)))
            else:
                edges = np.cumsum([0, *map(len, _ranges(leaf))])
                blocks.append(dense(indicator_matrix(_offsets(array, leaf) + edges[:-1], edges[-1])))
        matrix = np.hstack(blocks, dtype=np.float64)
        return matrix if self.columns is None else matrix[:, list(self.columns)]

    @property
    def names(self) -> list[str]:
        names, labels = [], iter(self.labels or ())
        for name, leaf in spaces.leaf_spaces(self.space):
            entries = [next(labels, entry) for entry in _entry_names(name, leaf)]
            if isinstance(leaf, Box):
                names += entries
            else:
                for entry, values in zip(entries, _ranges(leaf), strict=True):
                    names += [f"{entry}={value}" for value in values]
        return names if self.columns is None else [names[column] for column in self.columns]


@dataclass(eq=False, repr=False)
class OneHot(FeatureMap):
    """One sparse indicator per state of a discrete space, or of a Tuple or Dict of discrete spaces."""

    space: Space

    def __post_init__(self) -> None:
        if not spaces.is_discrete(self.space):
            raise InvalidInputError(
                f"OneHot needs a discrete space, not {self.space}. Use RBF or TileCoding."
            )
        require_few_enough(count_states(self.space))

    def __call__(self, observations: BatchLike) -> Matrix:
        return indicator_matrix(self.indices(observations)[:, np.newaxis], count_states(self.space))

    def indices(self, observations: BatchLike) -> IntArray:
        """The column of each observation."""
        arrays = spaces.leaves(spaces.as_batch(observations, self.space))
        parts = [leaf for _, leaf in spaces.leaf_spaces(self.space)]
        offsets = np.hstack([_offsets(array, leaf) for array, leaf in zip(arrays, parts, strict=True)])
        sizes = [len(values) for leaf in parts for values in _ranges(leaf)]
        return np.asarray(np.ravel_multi_index(tuple(offsets.T), sizes))

    @property
    def names(self) -> list[str]:
        ranges = [values for _, leaf in spaces.leaf_spaces(self.space) for values in _ranges(leaf)]
        return [f"obs={','.join(map(str, state))}" for state in itertools.product(*ranges)]


@dataclass(eq=False, repr=False)
class Identity(FeatureMap):
    """A matrix as it is, under these column names."""

    columns: Sequence[str]

    def __call__(self, observations: BatchLike) -> FloatArray:
        return as_points(observations, len(self.columns))

    @property
    def names(self) -> list[str]:
        return list(self.columns)


@dataclass(eq=False, repr=False)
class Lookup(FeatureMap):
    """One sparse indicator per row of `states`. Any other observation has none."""

    states: FloatArray

    def __call__(self, observations: BatchLike) -> Matrix:
        return indicator_matrix(self.indices(observations)[:, np.newaxis], len(self.states) + 1)[:, :-1]

    def indices(self, observations: BatchLike) -> IntArray:
        """The column of each observation, or the number of columns if it has none."""
        count, points = len(self.states), as_points(observations, self.states.shape[1])
        labels = spaces.label_rows(np.vstack([self.states, points]))
        columns = np.full(labels.max() + 1, count)
        columns[labels[:count]] = np.arange(count)
        return columns[labels[count:]]

    @property
    def names(self) -> list[str]:
        return [f"obs={','.join(f'{x:g}' for x in state)}" for state in self.states]


def count_states(space: Space) -> int:
    """The size of a discrete space."""
    return math.prod(len(values) for _, leaf in spaces.leaf_spaces(space) for values in _ranges(leaf))
