"""The linear programme, its bases, and the checks that every answer must pass."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from gym_lstd.checks import FloatArray, IntArray, as_numbers
from gym_lstd.errors import InvalidInputError
from gym_lstd.solvers.operators import Operator
from gym_lstd.solvers.results import Certificate, Solution

MAX_VIOLATION = 1e-9
MAX_GAP = 2e-7
# A is known to a few units of rounding, which large coefficients or multipliers magnify. Up to a point.
ROUNDING = 1e-15
MAX_RESIDUAL_NOISE = 1e-7
MAX_PRICE_NOISE = 1e-3
NEGLIGIBLE_ENTRY = 1e-13


@dataclass(frozen=True, eq=False)
class Basis:
    """A vertex: the tight rows with the signs of their residuals, and as many columns with their signs."""

    rows: IntArray
    row_signs: FloatArray
    columns: IntArray
    column_signs: FloatArray


EMPTY_BASIS = Basis(np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.int64), np.zeros(0))


@dataclass(frozen=True, eq=False)
class Point:
    """Coefficients and multipliers, and what follows from them in every row and column."""

    theta: FloatArray
    dual: FloatArray
    residual: FloatArray  # b - A theta
    prices: FloatArray  # A.T dual
    column_excess: FloatArray  # how far each price passes its weight, as a share of it
    residual_noise: float  # the rounding error to expect in a residual
    price_noise: float

    def row_excess(self, bounds: FloatArray) -> FloatArray:
        return np.abs(self.residual) - bounds


@dataclass(frozen=True, eq=False)
class Ray:
    """Multipliers that show a working set to be infeasible."""

    dual: FloatArray


class Programme:
    """Minimise `weights @ |theta|` subject to `|b - A theta| <= lam * widths`.

    Its dual maximises `b @ y - lam * widths @ |y|` subject to `|A.T y| <= weights`. The attributes hold an
    equivalent programme in which A, b and the least weight are of order one, so that tolerances can be
    absolute. Points are in those units, and `bounds` stands for `lam * widths`.
    """

    def __init__(self, A: Operator, b: FloatArray, weights: FloatArray, widths: FloatArray) -> None:
        rows, columns = A.row_units, A.column_units
        size = float(np.abs(b / rows).max()) or 1.0
        weights = weights / columns
        usual = (weights > 0) & (weights < np.inf)
        self._weight_unit = float(weights[usual].min()) if usual.any() else 1.0
        self._size, self._rows, self._columns = size, rows, columns
        self.A = replace(A, row_scale=A.row_scale / rows, column_scale=A.column_scale / columns)
        self.b, self.widths = b / rows / size, widths / rows / size
        self.weights = weights / self._weight_unit
        self.price_units: FloatArray = np.where(usual, self.weights, 1.0)

    def origin(self) -> Point:
        m, p = self.A.shape
        return Point(
            np.zeros(p), np.zeros(m), self.b, np.zeros(p), -self.weights / self.price_units, 0.0, 0.0
        )

    def point(self, theta: FloatArray, dual: FloatArray) -> Point:
        residual, prices = self.b - self.A @ theta, self.A.T @ dual
        excess = (np.abs(prices) - self.weights) / self.price_units
        residual_noise = min(ROUNDING * np.abs(theta).sum(), MAX_RESIDUAL_NOISE)
        cap = MAX_PRICE_NOISE * self.price_units[theta != 0].max(initial=1.0)
        return Point(
            theta, dual, residual, prices, excess, residual_noise, min(ROUNDING * np.abs(dual).sum(), cap)
        )

    def certify(self, point: Point, bounds: FloatArray, solver: str, basis: Basis) -> Solution | None:
        """`point` in the caller's units with the proof that it is optimal, or None if it is not."""
        violation, excess = float(point.row_excess(bounds).max(initial=0)), point.column_excess
        if not violation <= MAX_VIOLATION + point.residual_noise:
            return None
        if not (excess <= MAX_GAP + point.price_noise / self.price_units).all():
            return None
        used = point.theta.nonzero()
        sizes = np.abs(point.theta[used])
        objective = float(self.weights[used] @ sizes)
        gap = objective - float(self.b @ point.dual - bounds @ np.abs(point.dual))
        if not gap <= MAX_GAP * (self.price_units[used] @ sizes) + point.price_noise * (sizes.sum() + 10):
            return None
        certificate = Certificate(
            objective=objective * self._size * self._weight_unit,
            dual=point.dual / self._rows * self._weight_unit,
            violation=violation,
            dual_violation=float(excess.max(initial=0)),
            gap=gap / objective if objective else 0.0,
            solver=solver,
        )
        residual = float(np.abs(point.residual * self._rows).max() * self._size)
        return Solution(point.theta / self._columns * self._size, certificate, basis, residual)

    def ray_excess(self, ray: Ray) -> FloatArray:
        """Positive for each column that escapes the ray. If none does, the ray holds for all of A."""
        prices = np.abs(self.A.T @ ray.dual) / np.abs(ray.dual).sum()
        return np.where(self.weights < np.inf, prices - NEGLIGIBLE_ENTRY, -np.inf)

    def ray_bound(self, ray: Ray) -> float:
        """The lambda below which nothing is feasible, given a ray with `A.T y = 0` (Farkas's lemma)."""
        sizes = np.abs(ray.dual)
        if sizes[self.widths > 0].sum() <= NEGLIGIBLE_ENTRY * sizes.sum():
            return np.inf
        return float(abs(self.b @ ray.dual) / (self.widths @ sizes))


def as_weights(values: ArrayLike | None, p: int) -> FloatArray:
    """A new array of weights from 0 to infinity; None means all 1."""
    if values is None:
        return np.ones(p)
    weights = as_numbers(values, "weights").astype(np.float64).ravel()
    if len(weights) != p or not (weights >= 0).all():
        raise InvalidInputError(f"weights must be {p} numbers from 0 up. Pass one for each feature.")
    return weights
