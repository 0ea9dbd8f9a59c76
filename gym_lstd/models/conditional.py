"""The distribution of some columns given others: a perceptron, with noise borrowed from similar rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.models.cells import Cells
from gym_lstd.models.losses import Likelihood, split
from gym_lstd.models.perceptron import Perceptron, train
from gym_lstd.models.soap import Singles

_FEW_CLASSES, _MOST_CLASSES = 8, 256
_CELL = 24
_MOST_DONORS = 65_536
_MEDIAN_SQUARE = 0.455  # of a standard normal


@dataclass(frozen=True)
class Effort:
    """The size of a perceptron, and the most that is spent on training it."""

    hidden: tuple[int, ...]
    most_steps: int
    most_passes: int

    def steps(self, n_rows: int) -> int:
        return int(np.clip(self.most_passes * n_rows / 256, self.most_steps / 8, self.most_steps))


QUICK = Effort(hidden=(48, 48), most_steps=300, most_passes=16)
MODERATE = Effort(hidden=(64, 64), most_steps=800, most_passes=30)
THOROUGH = Effort(hidden=(80, 80, 80), most_steps=3800, most_passes=110)


@dataclass(frozen=True, eq=False)
class Targets:
    """What is to be predicted, one column each.

    Attributes:
        known: which entries were observed.
        origins: what each entry changed from, or zeros.
        labels: the columns whose values have no order.
    """

    values: FloatArray
    known: BoolArray
    origins: FloatArray
    labels: BoolArray


class Conditional:
    """Columns with few values, or few changes, get a chance for each. The others get a centre and a scale.

    A draw takes every column's quantile from one similar logged row, which keeps the shape of the noise
    and the ties between columns.
    """

    def __init__(
        self, inputs: Singles, targets: Targets, held_out: BoolArray, effort: Effort, rng: np.random.Generator
    ) -> None:
        self._sort_columns(targets)
        values = targets.values - targets.origins * self._relative
        known = targets.known[:, self._smooth]
        self._slopes = _ridge(inputs, values[:, self._smooth], known)
        left = np.where(known, values[:, self._smooth] - self._line(inputs), 0)
        self._unit = np.sqrt((left**2).sum(axis=0) / np.maximum(known.sum(axis=0), 1)) + 1e-30
        numbers = np.where(known, left / self._unit, np.nan).astype(np.float32)
        classes = np.empty((len(inputs), len(self._classed)), np.int64)
        for place, column in enumerate(self._classed):
            choices = self._choices[self._edges[place] : self._edges[place + 1]]
            nearest = np.searchsorted((choices[1:] + choices[:-1]) / 2, values[:, column])
            classes[:, place] = np.where(targets.known[:, column], self._edges[place] + nearest, -1)

        sizes = [inputs.shape[1], *effort.hidden, 2 * len(self._smooth) + len(self._choices)]
        self.network = Perceptron.random(sizes, rng)
        counts = np.bincount(classes[classes >= 0], minlength=len(self._choices))
        self.network.layers[-1][-1, 2 * len(self._smooth) :] = np.log(counts + 1e-3)

        loss = Likelihood(numbers, classes, self._edges)
        self.steps = train(self.network, inputs, loss, held_out, effort.steps(len(inputs)), rng)
        donors = rng.permutation(np.flatnonzero(targets.known.any(axis=1)))[:_MOST_DONORS]
        self._keep_noise(inputs[donors], numbers[donors], classes[donors], rng)

    def _sort_columns(self, targets: Targets) -> None:
        self._relative, found = np.zeros(len(targets.labels), np.bool_), {}
        for column, is_label in enumerate(targets.labels):
            values, origins = (a[targets.known[:, column], column] for a in (targets.values, targets.origins))
            levels, changes = (np.unique(each, return_counts=True) for each in (values, values - origins))
            relative = len(changes[0]) < len(levels[0])
            choices, counts = changes if relative else levels
            if 0 < len(choices) <= (_MOST_CLASSES if is_label else _FEW_CLASSES) and counts.mean() >= 4:
                self._relative[column], found[column] = relative, choices
            else:
                self._relative[column] = values.size and np.var(values - origins) < np.var(values)
        self._classed = np.array(list(found), np.int64)
        self._smooth = np.setdiff1d(np.arange(len(targets.labels)), self._classed)
        self._choices = np.concatenate([[], *found.values()])
        self._edges = np.cumsum([0, *map(len, found.values())])

    def _line(self, inputs: Singles) -> FloatArray:
        return np.asarray(inputs @ self._slopes[:-1] + self._slopes[-1])

    def _keep_noise(
        self, inputs: Singles, numbers: Singles, classes: IntArray, rng: np.random.Generator
    ) -> None:
        self._cells = Cells(inputs, _CELL, rng)
        centres, scales, chances = split(self.network(inputs), self._edges)
        members = self._cells.members
        noise = (numbers - centres) / scales
        for column in noise.T:
            unknown = np.isnan(column)
            column[unknown] = 0 if unknown.all() else rng.choice(column[~unknown], unknown.sum())
        self._largest = np.abs(noise * scales).max(axis=0)
        # A robust centre is not the mean where the noise is skewed. But much of a cell's mean is chance.
        errors, sizes = (noise * scales)[members], scales[members].sum(axis=1)
        overall = errors.sum(axis=(0, 1)) / sizes.sum(axis=0)
        local = errors.sum(axis=1) / sizes - overall
        chance = errors.var(axis=1) * members.shape[1] / sizes**2
        expected, found = _MEDIAN_SQUARE * np.median(chance, axis=0), np.median(local**2, axis=0)
        real = np.maximum(1 - expected / (found + 1e-30), 0)
        self._skew = overall + real * local
        noise[members] -= ((1 - real) * local)[:, np.newaxis]
        self._noise = noise

        # Ranks within a cell tie the columns together, and leave their chances to the network.
        rows = np.arange(len(inputs))[:, np.newaxis]
        upto = chances.cumsum(axis=1, dtype=np.float64)[rows, classes] - np.arange(classes.shape[1])
        jitter = rng.random(classes.shape)
        quantiles = np.where(classes >= 0, upto - jitter * chances[rows, classes], jitter)
        self._ranks = np.zeros(classes.shape)
        self._ranks[members] = quantiles[members].argsort(axis=1).argsort(axis=1)

    @cached_property
    def _worths(self) -> FloatArray:
        """Takes the chances of all classes to each column's mean."""
        owners = np.repeat(np.arange(len(self._classed)), np.diff(self._edges))
        return np.asarray(np.eye(len(self._classed))[owners] * self._choices[:, np.newaxis])

    def draw(
        self, inputs: Singles, origins: FloatArray, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        """A draw of every column for each row of inputs, and the mean of such draws."""
        centres, scales, chances = split(self.network(inputs), self._edges)
        cells = self._cells.of(inputs, rng)
        donors = self._cells.draw(cells, rng)
        draws = origins * self._relative
        means = draws.copy()
        if len(self._smooth):
            line = self._line(inputs)
            noise = np.minimum(np.maximum(scales * self._noise[donors], -self._largest), self._largest)
            draws[:, self._smooth] += line + self._unit * (centres + noise)
            means[:, self._smooth] += line + self._unit * (centres + scales * self._skew[cells])
        if len(self._classed):
            ranks = self._ranks[donors] + rng.random((len(donors), len(self._classed)))
            quantiles = ranks / self._cells.members.shape[1]
            draws[:, self._classed] += self._choices[_at_quantiles(chances, self._edges, quantiles)]
            means[:, self._classed] += chances @ self._worths
        return draws, means


def _ridge(inputs: Singles, targets: FloatArray, known: BoolArray) -> FloatArray:
    """Slopes, then an intercept, for each column, with a penalty by generalised cross-validation."""
    slopes = np.zeros((inputs.shape[1] + 1, targets.shape[1]))
    alike: dict[bytes, list[int]] = {}
    for column in np.flatnonzero(known.any(axis=0)).tolist():
        alike.setdefault(known[:, column].tobytes(), []).append(column)
    for columns in alike.values():
        rows = np.flatnonzero(known[:, columns[0]])
        rows = rows[:: 1 + len(rows) // _MOST_DONORS]
        x, y = inputs[rows].astype(np.float64), targets[rows][:, columns]
        x_mean, y_mean = x.mean(axis=0), y.mean(axis=0)
        x, y = x - x_mean, y - y_mean
        powers, axes = np.linalg.eigh(x.T @ x)
        along = axes.T @ (x.T @ y)
        inverses = 1 / (powers.clip(0) + len(x) * np.logspace(-6, 3, 19)[:, np.newaxis])
        errors = (y**2).sum(axis=0) - (inverses * (2 - powers * inverses)) @ along**2
        freedom = (len(x) - 1.4 * (powers * inverses).sum(axis=1, keepdims=True)).clip(1e-3)
        best = axes @ (inverses[(errors / freedom**2).argmin(axis=0)].T * along)
        slopes[:, columns] = np.vstack([best, y_mean - x_mean @ best])
    return slopes


@njit(cache=True)
def _at_quantiles(chances: Singles, edges: IntArray, quantiles: FloatArray) -> IntArray:
    chosen = np.empty(quantiles.shape, np.int64)
    for row in range(len(chances)):
        for place in range(len(edges) - 1):
            k, left = edges[place], quantiles[row, place]
            while k < edges[place + 1] - 1 and left >= chances[row, k]:
                left -= chances[row, k]
                k += 1
            chosen[row, place] = k
    return chosen
