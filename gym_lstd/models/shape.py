"""What all logged observations have in common. Imagined ones are held to it, or their errors would add up."""

import numpy as np

from gym_lstd.checks import FloatArray, IntArray

_PILE = 5  # arrivals at one extreme value that show a wall there
_ROWS_FOR_FORMULAS = 3000
_MOST_LEVELS, _ROWS_PER_LEVEL, _ROWS_FOR_LEVELS = 128, 4, 20_000
_MOST_FOR_FORMULAS = 24
_CLOSE_TO_LEVEL, _CLOSE_TO_STEP = 0.01, 0.1


class Shape:
    """Bounds, whole numbers, pairs that are a cosine and a sine, and columns that others determine."""

    def __init__(
        self, now: FloatArray, later: FloatArray, low: FloatArray, high: FloatArray, *, formulas: bool = True
    ) -> None:
        matrix = np.vstack([now, later])
        least, most = matrix.min(axis=0), matrix.max(axis=0)
        self.whole = np.flatnonzero((matrix == matrix.round()).all(axis=0))
        # Where there is no wall, a draw may pass the data by as much again, though not change its sign.
        low, high = np.where(least >= 0, low.clip(0), low), np.where(most <= 0, high.clip(max=0), high)
        floor, ceiling = (((later == end) & (now != end)).sum(axis=0) >= _PILE for end in (least, most))
        self._low = np.where(floor, least, np.maximum(2 * least - most, np.minimum(low, least)))
        self._high = np.where(ceiling, most, np.minimum(2 * most - least, np.maximum(high, most)))

        small = np.setdiff1d(np.flatnonzero((least > -1.001) & (most < 1.001)), self.whole)
        squares = matrix[:: 1 + len(matrix) // 50, small] ** 2
        circles = (np.abs(squares[:, :, np.newaxis] + squares[:, np.newaxis] - 1) < 1e-5).all(axis=0)
        self._cosines, self._sines = small[np.array(np.nonzero(np.triu(circles, 1)))]

        self._formulas: list[tuple[int, FloatArray]] = []
        self._centre, self._scale = matrix.mean(axis=0), np.where(most > least, matrix.std(axis=0), 1)
        if formulas and 1 < matrix.shape[1] <= _MOST_FOR_FORMULAS:
            steps = (later - now).std(axis=0) / self._scale
            free = np.setdiff1d(np.flatnonzero(steps > 1e-6), [*self.whole, *self._cosines, *self._sines])
            self._find_formulas(matrix[:: 1 + len(matrix) // _ROWS_FOR_FORMULAS], free, steps)

    def _standard(self, matrix: FloatArray) -> FloatArray:
        return np.column_stack([(matrix - self._centre) / self._scale, np.ones(len(matrix))])

    def _find_formulas(self, matrix: FloatArray, candidates: IntArray, steps: FloatArray) -> None:
        """Columns that are a quadratic of the others, as a fingertip's place is of its joints' sines."""
        points = self._standard(matrix)
        first, second = np.triu_indices(points.shape[1])
        terms, half = points[:, first] * points[:, second], len(points) // 2
        gram = terms[:half].T @ terms[:half] + 1e-7 * half * np.eye(len(first))
        usable = np.ones(len(first), np.bool_)
        for column in candidates[::-1].tolist():
            others = usable & (first != column) & (second != column)
            coef = np.zeros(len(first))
            coef[others] = np.linalg.solve(
                gram[np.ix_(others, others)], (points[:half, column] @ terms[:half])[others]
            )
            error = np.sqrt(np.mean((terms[half:] @ coef - points[half:, column]) ** 2))
            if error < min(_CLOSE_TO_LEVEL, _CLOSE_TO_STEP * steps[column]):
                form = np.zeros((points.shape[1], points.shape[1]))
                form[first, second], usable = coef, others
                self._formulas.insert(0, (column, form))  # one found earlier may read this column

    def impose(self, matrix: FloatArray) -> FloatArray:
        """Rows near these that have this shape."""
        if len(self._cosines):
            cosines, sines = matrix[:, self._cosines], matrix[:, self._sines]
            radii = np.sqrt(cosines**2 + sines**2) + 1e-30
            matrix[:, self._cosines], matrix[:, self._sines] = cosines / radii, sines / radii
        if len(self.whole):
            matrix[:, self.whole] = matrix[:, self.whole].round()
        for column, form in self._formulas:
            points = self._standard(matrix)
            matrix[:, column] = self._centre[column] + self._scale[column] * np.vecdot(points @ form, points)
        return self.within_bounds(matrix)

    def within_bounds(self, matrix: FloatArray) -> FloatArray:
        return np.asarray(np.minimum(np.maximum(matrix, self._low), self._high))


class Levels:
    """Columns that take only a few values, such as prices. A fit may tell those apart exactly."""

    def __init__(self, columns: FloatArray) -> None:
        seen = [np.unique(column) for column in columns[:, :_ROWS_FOR_LEVELS]]
        most = min(_MOST_LEVELS, columns.shape[1] / _ROWS_PER_LEVEL)
        self._levels = {
            place: np.unique(columns[place])
            for place, levels in enumerate(seen)
            if 1 < len(levels) <= most and (levels != levels.round()).any()
        }

    def round(self, columns: FloatArray, whole: IntArray, rng: np.random.Generator) -> None:
        """To a neighbouring level or whole number: at random to keep the mean, unless one is very near."""
        shifts = rng.random((len(whole) + len(self._levels), columns.shape[1])).clip(0.02, 0.98)
        columns[whole] = np.floor(columns[whole] + shifts[: len(whole)])
        for (place, levels), shift in zip(self._levels.items(), shifts[len(whole) :], strict=True):
            places = np.interp(columns[place], levels, np.arange(len(levels))) + shift
            beyond = (columns[place] < 1.5 * levels[0] - levels[1] / 2) | (
                columns[place] > 1.5 * levels[-1] - levels[-2] / 2
            )
            columns[place] = np.where(beyond, columns[place], levels[places.astype(np.int64)])
