"""A partition of points into cells that hold equally many."""

import numpy as np
from numba import njit

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.models.soap import Singles

_JITTER = 1e-3  # breaks ties, so that equal points fill several cells and a query may reach any of them


class Cells:
    """A balanced k-d tree, in which finding a cell costs the same in any number of dimensions.

    Attributes:
        members: the points of each cell, (cells, at least `size`). A few points may belong to none.
    """

    def __init__(self, points: Singles, size: int, rng: np.random.Generator) -> None:
        depth = int(np.log2(max(len(points) / size, 1)))
        self.members = rng.permutation(len(points))[: len(points) >> depth << depth][np.newaxis]
        shifts = _JITTER * rng.random(len(points))
        axes, cuts = [np.zeros(1, np.int64)], [np.zeros(1)]  # the root is node 1
        for _ in range(depth):
            widest = points[self.members[:, :64]].var(axis=1).argmax(axis=1)
            values = points[self.members, widest[:, np.newaxis]] + shifts[self.members]
            middle = np.median(values, axis=1, keepdims=True)
            order = np.argsort(values > middle, axis=1, kind="stable")
            self.members = np.take_along_axis(self.members, order, axis=1).reshape(2 * len(values), -1)
            axes.append(widest)
            cuts.append(middle.ravel())
        self._axes, self._cuts = np.concatenate(axes), np.concatenate(cuts)

    def of(self, points: Singles, rng: np.random.Generator) -> IntArray:
        """The cell of each point."""
        return _descend(points, rng.random(len(points)), self._axes, self._cuts)

    def draw(self, cells: IntArray, rng: np.random.Generator) -> IntArray:
        """A random member of each of these cells."""
        places = (rng.random(len(cells)) * self.members.shape[1]).astype(np.int64)
        return np.asarray(self.members[cells, places])


@njit(cache=True)
def _descend(points: Singles, shifts: FloatArray, axes: IntArray, cuts: FloatArray) -> IntArray:
    cells = np.empty(len(points), np.int64)
    for row in range(len(points)):
        node = 1
        while node < len(axes):
            node = 2 * node + (points[row, axes[node]] + _JITTER * shifts[row] > cuts[node])
        cells[row] = node - len(axes)
    return cells
