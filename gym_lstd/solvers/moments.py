"""Sums over transitions from which A, b and the standardisation follow. They merge by addition."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from gym_lstd.checks import FloatArray, IntArray, Matrix, is_sparse
from gym_lstd.solvers.rows import Factors, Rows, rows_of, scale_rows

CHUNK_ROWS = 2048
CHUNK_PRODUCTS = 10**10  # about half a second, after which Ctrl-C is heard


@dataclass(frozen=True, eq=False)
class Moments:
    """Weighted sums of products of the `Factors`, about a `shift` that keeps large means from cancelling.

    A field's name lists its factors: `z_d0` is `z.T @ d0`, and `xx` is the sum of squares of `x`.
    """

    shift: FloatArray
    weight: float
    z_d: Matrix
    z_d0: FloatArray
    z_r: FloatArray
    z0_d: FloatArray
    z0_d0: float
    z0_r: float
    x: FloatArray
    xx: FloatArray
    d: FloatArray
    dd: FloatArray
    d_d0: FloatArray
    d0: float
    d0_d0: float
    rr: float

    @classmethod
    def of(cls, factors: Factors, shift: FloatArray, z_d: Matrix) -> "Moments":
        """The sums over these rows, given their product `z_d`."""
        f, dtype = factors, factors.x.dtype
        weights, z0 = f.weights, f.z0
        z_d0, z_r = _floats(np.array([f.d0, f.rewards], dtype=dtype) @ f.z)
        z0_d, d, d_d0 = _floats(np.array([z0, weights, weights * f.d0], dtype=dtype) @ f.d)
        return cls(
            shift=_floats(shift),
            weight=weights.sum(),
            z_d=z_d,
            z_d0=z_d0,
            z_r=z_r,
            z0_d=z0_d,
            z0_d0=float(z0 @ f.d0),
            z0_r=float(z0 @ f.rewards),
            x=_floats(weights.astype(dtype) @ f.x),
            xx=_squares(f.x, weights),
            d=d,
            dd=_squares(f.d, weights),
            d_d0=d_d0,
            d0=float(weights @ f.d0),
            d0_d0=float(weights @ f.d0**2),
            rr=float(weights @ f.rewards**2),
        )

    def about(self, shift: FloatArray) -> "Moments":
        """The same sums about another shift."""
        step = shift - self.shift
        if not step.any():
            return self
        z0_d = self.z0_d - self.z0_d0 * step
        return replace(
            self,
            shift=shift,
            z_d=self.z_d - np.outer(self.z_d0, step) - np.outer(step, z0_d),
            z_d0=self.z_d0 - self.z0_d0 * step,
            z_r=self.z_r - self.z0_r * step,
            z0_d=z0_d,
            x=self.x - self.weight * step,
            xx=self.xx - 2 * step * self.x + self.weight * step**2,
            d=self.d - self.d0 * step,
            dd=self.dd - 2 * step * self.d_d0 + self.d0_d0 * step**2,
            d_d0=self.d_d0 - self.d0_d0 * step,
        )


_SUMS = [field.name for field in fields(Moments) if field.name != "shift"]


def total(parts: Sequence[Moments]) -> Moments:
    """The sum of some moments, about the first's shift; about none if any is sparse, so that it stays so."""
    shift = next((part.shift for part in parts if is_sparse(part.z_d)), parts[0].shift)
    parts = [part if part.shift is shift else part.about(shift) for part in parts]
    if len(parts) == 1:
        return parts[0]
    sums = {name: getattr(parts[0], name) + getattr(parts[1], name) for name in _SUMS}
    for part in parts[2:]:
        for name in _SUMS:
            sums[name] += getattr(part, name)
    return Moments(shift, **sums)


def accumulate(rows: Rows, run: range, shift: FloatArray) -> Moments:
    """The moments of a run of rows, in chunks so that memory does not grow with its length."""
    size = _chunk_rows(len(shift))
    size = 64 * CHUNK_ROWS if is_sparse(rows.phi) else size
    sums: list[Moments] = []
    for start in range(0, len(run), size):
        factors = rows.factors(run[start : start + size], shift)
        sums = [total([*sums, Moments.of(factors, shift, _floats(factors.z.T @ factors.d))])]
    return sums[0]


def with_swapped_successors(sums: Moments, old: Rows, new: Rows, index: IntArray) -> Moments:
    """The moments once the rows `index`, dense and without traces, have the successors of `new`."""
    size = _chunk_rows(len(sums.shift))
    for start in range(0, len(index), size):
        rows = index[start : start + size]
        some = old.take(rows)
        f = some.factors(range(len(rows)), sums.shift)
        step = scale_rows(np.subtract(some.next_phi, new.next_phi[rows], dtype=f.d.dtype), some.discounts)
        total_step, step_d0 = _floats(np.array([f.weights, f.weights * f.d0], dtype=step.dtype) @ step)
        sums = replace(
            sums,
            z_d=sums.z_d + f.z.T @ step,
            z0_d=sums.z0_d + total_step,
            d=sums.d + total_step,
            d_d0=sums.d_d0 + step_d0,
            dd=sums.dd + _squares(f.d + step, f.weights) - _squares(f.d, f.weights),
        )
    return sums


def with_rewards(sums: Moments, rows: Rows, index: IntArray) -> Moments:
    """The moments of the rows `index`, dense and without traces, with the rewards that they now have."""
    weighted = rows.weights[index] * rows.rewards[index]
    z_r = weighted @ rows_of(rows.phi, index) - weighted.sum() * sums.shift
    return replace(sums, z_r=z_r, z0_r=float(weighted.sum()), rr=float(weighted @ rows.rewards[index]))


def _chunk_rows(n_features: int) -> int:
    return min(CHUNK_ROWS, CHUNK_PRODUCTS // n_features**2 + 1)


def _floats(array: Matrix) -> Matrix:
    return array.astype(np.float64, copy=False)


def _squares(matrix: Matrix, weights: FloatArray) -> Matrix:
    if is_sparse(matrix):
        return _floats(weights @ matrix.multiply(matrix))
    if (weights == 1).all():
        return _floats(np.einsum("ij,ij->j", matrix, matrix))
    return _floats(np.einsum("i,ij,ij->j", weights, matrix, matrix))
