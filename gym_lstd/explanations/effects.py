"""What a value depends on, coordinate by coordinate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import FloatArray
from gym_lstd.explanations.coordinates import Coordinate, Layout
from gym_lstd.spaces import Batch, Space

_ROWS = 512
_FEWEST_ROWS = 32
_EVALUATIONS = 16_384
_CURVES = 6
_CURVE_ROWS = 96
_CURVE_POINTS = 17
_NEGLIGIBLE = 0.005


@dataclass(frozen=True, eq=False, repr=False)
class Dependence:
    """How a value changes with one coordinate, the `index`-th of the flattened observation.

    Attributes:
        share: its part of the effects of all coordinates, which sum to 1.
        grid, values: the mean value with the coordinate set to each point of the grid. Only the main
            coordinates have such a curve, and the others have None.
    """

    name: str
    index: int
    share: float
    discrete: bool
    grid: FloatArray | None
    values: FloatArray | None

    def __repr__(self) -> str:
        return f"{self.name} ({self.share:.0%})"


def dependence(
    value: Callable[[Batch], FloatArray],
    observations: Batch,
    *,
    names: Sequence[str] | None = None,
    space: Space | None = None,
) -> list[Dependence]:
    """The coordinates that a value depends on over these observations, the most important first.

    A coordinate's effect is the mean squared change in value when it is taken from another observation, which
    counts its interactions too. The curves show partial dependence. Both describe the fitted value, and
    coordinates that move together share the credit in whatever way the fit does.
    """
    layout = Layout.of(spaces.infer_space(observations) if space is None else space, names)
    if not layout.coordinates:
        return []
    rng, n = np.random.default_rng(0), spaces.batch_length(observations)
    n_rows = np.clip(_EVALUATIONS // len(layout.coordinates), _FEWEST_ROWS, _ROWS)
    batch = layout.clean(spaces.take(observations, rng.permutation(np.arange(max(n, n_rows)) % n)[:n_rows]))
    table, unchanged = layout.table([batch], layout.coordinates), value(batch)
    changes = [
        value(_replaced(batch, coordinate, np.roll(column, 1))) - unchanged
        for coordinate, column in zip(layout.coordinates, table.T, strict=True)
    ]
    effects = np.mean(np.square(changes), axis=1)
    if np.sqrt(effects.sum()) <= 1e-9 * np.abs(unchanged).max():
        return []
    shares = effects / effects.sum()
    order = [j for j in np.argsort(-shares, kind="stable") if shares[j] >= _NEGLIGIBLE * shares.max()]
    found = []
    for place, j in enumerate(order):
        coordinate, share = layout.coordinates[j], float(shares[j] / shares[order].sum())
        grid, values = _curve(value, batch, coordinate, table[:, j]) if place < _CURVES else (None, None)
        found.append(Dependence(coordinate.name, coordinate.index, share, coordinate.discrete, grid, values))
    return found


def _replaced(batch: Batch, coordinate: Coordinate, column: FloatArray) -> Batch:
    changed = spaces.map_batch(lambda array: array.copy(), batch)
    spaces.leaves(changed)[coordinate.array].reshape(len(column), -1)[:, coordinate.entry] = column
    return changed


def _curve(
    value: Callable[[Batch], FloatArray], batch: Batch, coordinate: Coordinate, column: FloatArray
) -> tuple[FloatArray, FloatArray]:
    # Points that were really seen keep a discrete coordinate valid, and the curve within the data.
    grid = np.unique(column)
    if len(grid) > _CURVE_POINTS:
        targets = np.linspace(np.quantile(column, 0.01), np.quantile(column, 0.99), _CURVE_POINTS)
        grid = np.unique(grid[np.abs(grid[:, np.newaxis] - targets).argmin(axis=0)])
    n_rows = min(_CURVE_ROWS, len(column))
    repeated = spaces.take(batch, np.tile(np.arange(n_rows), len(grid)))
    values = value(_replaced(repeated, coordinate, np.repeat(grid, n_rows)))
    return grid, values.reshape(len(grid), n_rows).mean(axis=1)
