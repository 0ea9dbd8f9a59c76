"""Follows LASSO-TD's fixed point by principal pivoting while lambda and b move along a line.

The active features I have `(b - A theta)_I = lam * signs`. Between pivots theta is linear in the distance
moved. A pivot adds a feature whose residual has reached lambda, or drops one whose coefficient has reached
zero, and updates the inverse of `A[I, I]` by rank one. Each pivot element is a ratio of principal minors,
so one that is not positive proves that A is not a P-matrix.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import njit

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.errors import SolverError
from gym_lstd.solvers.operators import Operator

_ARRIVED, _PAUSED, _NEEDS_COLUMN, _BROKEN = range(4)
_PIVOTS_PER_SLICE = 64
_COLUMNS_PER_FETCH = 40


class PMatrixError(SolverError):
    """LASSO-TD's path ends at `lam`, because A is not a P-matrix."""

    def __init__(self, lam: float) -> None:
        super().__init__(lam)
        self.lam = lam

    def __str__(self) -> str:
        return (
            f"LASSO-TD's path breaks at lam={self.lam:.6g}: A has a principal minor that is not positive, so "
            "it is not a P-matrix, and the fixed point may be missing or not unique. This is common "
            "off-policy. Pass a larger lam, or use DantzigLSTD, which needs no such condition."
        )


class Homotopy:
    """The fixed point `theta` for this `b` and `lam`, which the caller vouches for at the start."""

    def __init__(self, A: Operator, b: FloatArray, lam: float, theta: FloatArray) -> None:
        self.A, self.b, self.lam, self.theta = A, b, lam, theta.copy()
        p, support = len(b), np.flatnonzero(theta)
        self._size = len(support)
        self._active, self._signs = np.zeros(p, np.int64), np.sign(theta)
        self._active[: self._size] = support
        self._slots, self._columns, self._n_columns = np.full(p, -1), np.empty((0, p)), 0
        self._inverse = np.empty((0, 0))
        self._fetch(support)
        self._invert()
        self.residual = b - A @ theta

    def move(self, b: FloatArray, lam: float) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Go to the fixed point for `b` and `lam`, yielding the lambdas and thetas of the knots passed."""
        stalls = 0
        while True:
            capacity = min(self._size + _PIVOTS_PER_SLICE, len(b))
            if capacity > len(self._inverse):
                self._inverse = np.pad(self._inverse, (0, min(2 * capacity, len(b)) - len(self._inverse)))
            shares, thetas = np.empty(_PIVOTS_PER_SLICE), np.empty((_PIVOTS_PER_SLICE, len(b)))
            b_step, lam_step = b - self.b, lam - self.lam
            status, self._size, share, count, wanted = _pivot(
                (self._columns, self._slots),
                (self._inverse, self._active, self._signs, self._size),
                (self.theta, self.residual, self.lam),
                (b_step, lam_step),
                (shares, thetas),
            )
            lams = self.lam + shares[:count] * lam_step
            self.b, self.lam = b - (1 - share) * b_step, lam - (1 - share) * lam_step
            yield lams, thetas[:count]
            stalls = stalls + count if share < 1e-12 else 0
            if status == _BROKEN or stalls > 10 * len(b) + _PIVOTS_PER_SLICE:
                raise PMatrixError(self.lam)
            if status == _NEEDS_COLUMN:
                # Those nearest to entering come too, since one product for many columns is much faster.
                missing = np.flatnonzero(self._slots < 0)
                nearest = missing[np.argsort(-np.abs(self.residual[missing]))[:_COLUMNS_PER_FETCH]]
                self._fetch(np.union1d(nearest, [wanted]))
                continue
            self._refine()
            if status == _ARRIVED:
                return

    def _fetch(self, features: IntArray) -> None:
        used, needed = self._n_columns, self._n_columns + len(features)
        if needed > len(self._columns):
            grown = np.empty((min(4 * needed, len(self.b)), len(self.b)))
            grown[:used] = self._columns[:used]
            self._columns = grown
        self._columns[used:needed] = self.A.T.rows(features)
        self._slots[features], self._n_columns = np.arange(used, needed), needed

    def _invert(self) -> None:
        active = self._active[: self._size]
        self._inverse = np.linalg.inv(self._columns[np.ix_(self._slots[active], active)].T)

    def _refine(self) -> None:
        """Remove the rounding error that the pivots have gathered."""
        active = self._active[: self._size]
        self.residual = self.b - self.theta[active] @ self._columns[self._slots[active]]
        drift = self.residual[active] - self.lam * self._signs[active]
        if np.abs(drift).max(initial=0) > 1e-9 * self.lam + 1e-13 * np.abs(self.b).max():
            self._invert()
            correction = self._inverse @ drift
            self.theta[active] += correction
            self.residual -= correction @ self._columns[self._slots[active]]


@njit(cache=True, fastmath={"reassoc", "contract"}, nogil=True)
def _pivot(cache: Any, basis: Any, point: Any, step: Any, knots: Any) -> tuple[int, int, float, int, int]:
    """Returns the status, the active size, the share of the step made, the knots written and a feature."""
    columns, slots = cache
    inverse, active, signs, size = basis
    theta, residual, lam = point
    b_step, lam_step = step
    shares, thetas = knots
    p, done = len(theta), 0.0
    slowest = 1e-9 * (abs(lam_step) + np.abs(b_step).max())  # a duplicate feature nears lambda at rate zero
    target = np.empty(size)
    for i in range(size):
        target[i] = b_step[active[i]] - lam_step * signs[active[i]]
    direction = np.empty(len(inverse))
    direction[:size] = _times(inverse, target)
    for count in range(len(shares)):
        drift = _less_columns(b_step, columns, slots[active[:size]], direction)
        distance, feature, side = 1.0 - done, -1, 0.0
        for j in range(p):
            if signs[j] == 0:
                for sign in (1.0, -1.0):
                    rate, room = sign * drift[j] - lam_step, max(lam - sign * residual[j], 0.0)
                    if rate > slowest and room < distance * rate:
                        distance, feature, side = room / rate, j, sign
        position = -1
        for i in range(size):
            j = active[i]
            rate, room = -signs[j] * direction[i], max(signs[j] * theta[j], 0.0)
            if room < distance * rate:
                distance, feature, position = room / rate, j, i

        for i in range(size):
            theta[active[i]] += distance * direction[i]
        residual += distance * drift
        lam += distance * lam_step
        done += distance
        if feature >= 0 and slots[feature] < 0:
            return _NEEDS_COLUMN, size, done, count, feature
        if position >= 0:
            theta[feature] = 0.0
        shares[count] = done
        for j in range(p):
            thetas[count, j] = theta[j]
        if feature < 0:
            return _ARRIVED, size, 1.0, count + 1, feature

        if position >= 0:
            if not _drop(inverse, active, direction, size, position):
                return _BROKEN, size, done, count + 1, feature
            size -= 1
        else:
            shortfall = drift[feature] - side * lam_step
            if not _add(inverse, active, direction, size, feature, shortfall, columns, slots):
                return _BROKEN, size, done, count + 1, feature
            size += 1
        signs[feature] = 0.0 if position >= 0 else side
    return _PAUSED, size, done, len(shares), -1


@njit(cache=True, fastmath=True)
def _times(inverse: FloatArray, vector: FloatArray) -> FloatArray:
    product = np.empty(len(vector))
    for i in range(len(vector)):
        total = 0.0
        for j in range(len(vector)):
            total += inverse[i, j] * vector[j]
        product[i] = total
    return product


@njit(cache=True, fastmath=True)
def _less_columns(start: FloatArray, columns: FloatArray, slots: IntArray, weights: FloatArray) -> FloatArray:
    result = start.copy()
    whole = len(slots) - len(slots) % 4
    for i in range(0, whole, 4):  # four at a time, to read and write `result` less often
        a, b, c, d = columns[slots[i]], columns[slots[i + 1]], columns[slots[i + 2]], columns[slots[i + 3]]
        wa, wb, wc, wd = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for j in range(len(result)):
            result[j] -= wa * a[j] + wb * b[j] + wc * c[j] + wd * d[j]
    for i in range(whole, len(slots)):
        a, wa = columns[slots[i]], weights[i]
        for j in range(len(result)):
            result[j] -= wa * a[j]
    return result


@njit(cache=True, fastmath=True)
def _add(
    inverse: FloatArray,
    active: IntArray,
    direction: FloatArray,
    size: int,
    feature: int,
    shortfall: float,
    columns: FloatArray,
    slots: IntArray,
) -> bool:
    """Border the inverse with a feature, unless the pivot element is not positive."""
    column = columns[slots[feature]]
    entering = column[active[:size]]
    down, across, pivot = np.empty(size), np.zeros(size), column[feature]
    for i in range(size):
        entry, total = columns[slots[active[i]], feature], 0.0
        for j in range(size):
            total += inverse[i, j] * entering[j]
            across[j] += entry * inverse[i, j]
        down[i] = total
        pivot -= entry * total
    if pivot <= 1e-13 * abs(column[feature]):
        return False
    for i in range(size):
        factor = down[i] / pivot
        for j in range(size):
            inverse[i, j] += factor * across[j]
        inverse[i, size], inverse[size, i] = -factor, -across[i] / pivot
        direction[i] -= factor * shortfall
    inverse[size, size], direction[size], active[size] = 1 / pivot, shortfall / pivot, feature
    return True


@njit(cache=True, fastmath=True)
def _drop(inverse: FloatArray, active: IntArray, direction: FloatArray, size: int, position: int) -> bool:
    """Replace a feature of the inverse by the last one, unless the pivot element is not positive."""
    pivot, last = inverse[position, position], size - 1
    if pivot <= 0:
        return False
    across, speed = inverse[position, :size].copy(), direction[position]
    for i in range(size):
        factor = inverse[i, position] / pivot
        for j in range(size):
            inverse[i, j] -= factor * across[j]
        direction[i] -= factor * speed
        inverse[i, position] = inverse[i, last]
    for j in range(last):
        inverse[position, j] = inverse[last, j]
    direction[position], active[position] = direction[last], active[last]
    return True
