"""Observations and actions as matrices, and as the inputs of a network."""

import math
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.features import Flatten
from gym_lstd.models.soap import Singles
from gym_lstd.spaces import Batch, BatchLike, Space

_MOST_INDICATORS = 256
_FARTHEST = 1e4  # in standard deviations; keeps single precision finite


def as_matrix(batch: BatchLike) -> FloatArray:
    """One column for each number in an item. A discrete entry stays one column."""
    if isinstance(batch, dict | tuple):
        return np.hstack([as_matrix(array) for array in spaces.leaves(batch)])
    matrix = np.array(batch, dtype=np.float64)
    return matrix.reshape(len(matrix), math.prod(matrix.shape[1:]))


def like(matrix: FloatArray, example: Batch) -> Batch:
    """The inverse of `as_matrix`, with the layout and types of `example`."""
    if isinstance(example, np.ndarray):
        return matrix.reshape(len(matrix), *example.shape[1:]).astype(example.dtype)
    widths = [math.prod(array.shape[1:]) for array in spaces.leaves(example)]
    blocks = iter(np.split(matrix, np.cumsum(widths)[:-1], axis=1))
    return spaces.map_batch(lambda array: np.asarray(like(next(blocks), array)), example)


def limits(space: Space) -> tuple[FloatArray, FloatArray, BoolArray]:
    """The least and greatest value of each column, and whether it is a discrete entry."""
    parts = []
    for _, leaf in spaces.leaf_spaces(space):
        if isinstance(leaf, Box):
            parts.append([leaf.low.ravel(), leaf.high.ravel(), np.zeros(leaf.low.size)])
        else:
            first, count = (side.ravel() for side in spaces.discrete_range(leaf))
            parts.append([first, first + count - 1, np.ones(len(first))])
    low, high, discrete = np.hstack(parts, dtype=np.float64)
    return low, high, discrete > 0


def columns_of(coordinates: Flatten) -> IntArray:
    """The columns of `as_matrix` that some coordinates read."""
    low, high, discrete = limits(coordinates.space)
    widths = np.ones(len(low), np.int64)
    widths[discrete] += (high[discrete] - low[discrete]).astype(np.int64)
    owners = np.arange(len(low)).repeat(widths)
    return np.unique(owners if coordinates.columns is None else owners[list(coordinates.columns)])


@dataclass(frozen=True, eq=False)
class Encoder:
    """Chosen columns in standard units, then an indicator for each common value of the discrete ones.

    Attributes:
        owners, values: the column that each indicator reads, and the value that turns it on.
    """

    columns: IntArray
    centre: FloatArray
    scale: FloatArray
    owners: IntArray
    values: FloatArray

    @classmethod
    def of(cls, matrix: FloatArray, discrete: BoolArray, columns: IntArray | None = None) -> "Encoder":
        columns = np.arange(matrix.shape[1]) if columns is None else columns
        chosen = matrix[:, columns]
        # A column that is rarely anything but one value would otherwise be huge when it is.
        scale = np.maximum(chosen.std(axis=0), np.ptp(chosen, axis=0) / 20)
        owners, values = [], []
        for column in columns[discrete[columns]]:
            seen, counts = np.unique(matrix[:, column], return_counts=True)
            common = (
                seen[np.argsort(-counts, kind="stable")[:_MOST_INDICATORS]] if len(seen) > 2 else seen[:0]
            )
            owners += [column] * len(common)
            values += list(common)
        scale = np.where(np.ptp(chosen, axis=0) > 0, scale, 1)
        return cls(columns, chosen.mean(axis=0), scale, np.array(owners, np.int64), np.array(values))

    @classmethod
    def of_pairs(
        cls, matrix: FloatArray, observation_space: Space, action_space: Space, columns: IntArray
    ) -> "Encoder":
        """For observations beside their actions: these columns of the first, and all of the second."""
        states, actions = (limits(space)[2] for space in (observation_space, action_space))
        return cls.of(
            matrix, np.append(states, actions), np.append(columns, len(states) + np.arange(len(actions)))
        )

    @property
    def width(self) -> int:
        return len(self.columns) + len(self.owners)

    def __call__(self, matrix: FloatArray) -> Singles:
        count = len(self.columns)
        inputs = np.empty((len(matrix), self.width), np.float32)
        standard = (matrix.take(self.columns, axis=1) - self.centre) / self.scale
        inputs[:, :count] = np.minimum(np.maximum(standard, -_FARTHEST), _FARTHEST)
        if len(self.owners):
            inputs[:, count:] = matrix.take(self.owners, axis=1) == self.values
        return inputs
