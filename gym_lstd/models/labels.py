"""Entries that only name something, as against those that count something, such as stock."""

import numpy as np

from gym_lstd.checks import BoolArray, FloatArray

_DEGREE = 3
_MOST_ROWS, _MOST_LEVELS, _MOST_TESTS = 4000, 300, 12
_MOSTLY = 0.9
_CLEARLY = 5.0  # times what chance explains


def find_labels(causes: FloatArray, discrete: BoolArray, effects: FloatArray) -> BoolArray:
    """The discrete columns of `causes`, less those whose bearing on `effects` is nearly a cubic."""
    stride = 1 + len(causes) // _MOST_ROWS
    causes, effects, labels = causes[::stride], effects[::stride], discrete.copy()
    standard = (causes - causes.mean(axis=0)) / (causes.std(axis=0) + 1e-30)

    def unexplained(*terms: FloatArray) -> FloatArray:
        design = np.column_stack([np.ones(len(causes)), *terms])
        coef = np.linalg.solve(design.T @ design + 1e-8 * np.eye(design.shape[1]), design.T @ effects)
        return np.asarray(((effects - design @ coef) ** 2).sum(axis=0))

    for column in np.flatnonzero(discrete)[:_MOST_TESTS]:
        levels = np.unique(causes[:, column])
        if _DEGREE + 1 < len(levels) <= min(_MOST_LEVELS, len(causes) / 4):
            others = np.delete(standard, column, axis=1)
            without = unexplained(others)
            smooth = unexplained(others, standard[:, [column]] ** np.arange(1, _DEGREE + 1))
            free = unexplained(others, causes[:, [column]] == levels)
            chance = free * len(levels) / len(causes) + 1e-9 * (effects**2).sum(axis=0)
            rough = smooth - free - 2 * chance > (1 - _MOSTLY) * (without - free)
            labels[column] = rough.any() or not (without - free > _CLEARLY * chance).any()
    return labels


class Packing:
    """Makes one label of each run of indicator columns, so that a draw turns on exactly one of them.

    Attributes:
        firsts: for each packed column, the first of its own.
        owners: for each column, the packed one that holds it.
        merged: which packed columns stand for a run.
    """

    def __init__(self, matrix: FloatArray) -> None:
        binary, owners, column = np.asarray(np.isin(matrix, (0, 1)).all(axis=0)), [], 0
        while column < len(binary):
            stop, total = column + 1, matrix[:, column]
            while stop < len(binary) and binary[[column, stop]].all() and total.min() < total.max() <= 1:
                stop, total = stop + 1, total + matrix[:, stop]
            stop = stop if (total == 1).all() else column + 1
            owners += [column] * (stop - column)
            column = stop
        self.firsts, self.owners, sizes = np.unique(np.array(owners, np.int64), False, True, True)
        self.merged = sizes > 1
        self._inside = self.merged[self.owners]
        self._levels = np.where(self._inside, np.arange(len(owners)) - self.firsts[self.owners], 1)

    def pack(self, matrix: FloatArray) -> FloatArray:
        return np.add.reduceat(matrix * self._levels, self.firsts, axis=1) if self.merged.any() else matrix

    def unpack(self, packed: FloatArray) -> FloatArray:
        if not self.merged.any():
            return packed
        spread = packed[:, self.owners]
        return np.where(self._inside, spread == self._levels, spread)
