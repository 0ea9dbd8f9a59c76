"""Transitions as rows of features: their checks, their folds, and the two factors of A."""

import numbers
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gym_lstd.checks import (
    FloatArray,
    IntArray,
    Matrix,
    as_flags,
    as_gamma,
    as_numbers,
    as_vector,
    require_finite,
)
from gym_lstd.errors import InvalidInputError

MatrixLike: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix
Layout: TypeAlias = Literal["C", "F"]
NEGLIGIBLE_DECAY = 1e-16


@dataclass(frozen=True, eq=False)
class Factors:
    """The terms of `A = z.T @ d` and `b = z.T @ rewards` for some rows, before any averaging.

    `x` is phi less the shift, `z` its weighted eligibility trace, and `d` is `x - discount * next_x`.
    `z0` and `d0` are the same for the constant feature.
    """

    x: Matrix
    z: Matrix
    d: Matrix
    z0: FloatArray
    d0: FloatArray
    rewards: FloatArray
    weights: FloatArray

    def take(self, run: range) -> "Factors":
        return Factors(*(part[run.start : run.stop] for part in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Rows:
    """Checked transitions. The feature matrices are the caller's own, in the caller's dtype."""

    phi: Matrix
    rewards: FloatArray
    next_phi: Matrix
    discounts: FloatArray
    weights: FloatArray
    episodes: IntArray | None
    trace: float

    @cached_property
    def order(self) -> IntArray:
        """Row numbers, with each episode's rows together and in time order."""
        if self.episodes is None:
            return np.arange(len(self.rewards))
        return np.argsort(self.episodes, kind="stable")

    @cached_property
    def _episode_starts(self) -> IntArray:
        """Positions in `order` at which an episode starts."""
        if self.episodes is None:
            return np.zeros(1, dtype=np.int64)
        return np.flatnonzero(np.diff(self.episodes[self.order], prepend=-1))

    def cut(self, n_folds: int) -> list[range]:
        """Runs of `order` of about equal length, cut between episodes wherever two meet nearby."""
        n = len(self.rewards)
        n_folds = min(n_folds, n)
        cuts = np.arange(n_folds + 1) * n // n_folds
        if self.episodes is not None:
            starts = self._episode_starts
            nearest = np.array([starts[np.abs(starts - cut).argmin()] for cut in cuts[1:-1]], dtype=np.int64)
            cuts[1:-1] = np.where(np.abs(nearest - cuts[1:-1]) < 0.4 * (n // n_folds), nearest, cuts[1:-1])
        return [range(start, stop) for start, stop in pairwise(cuts)]

    def take(self, index: IntArray) -> "Rows":
        """Some rows as lone transitions."""
        columns = (self.phi, self.rewards, self.next_phi, self.discounts)
        phi, rewards, next_phi, discounts = (column[index] for column in columns)
        return Rows(phi, rewards, next_phi, discounts, self.weights[index], None, 0.0)

    def factors(self, run: range, shift: FloatArray, layout: Layout = "C") -> Factors:
        """The factors of the rows `order[run]`; dense ones in the dtype of `shift`, and in this layout."""
        lead = self._lead_in(run.start)
        index = self.order[run.start - lead : run.stop]
        weights, discounts = self.weights[index], self.discounts[index]
        x, d = _shifted(self.phi, index, shift, layout), _shifted(self.next_phi, index, shift, layout)
        if sparse.issparse(x):
            d = x - scale_rows(d, discounts)
        else:
            d *= -discounts[:, None].astype(d.dtype)
            d += x
        z, z0 = scale_rows(x, weights), weights
        if self.trace and self.episodes is not None:
            decay = self.trace * discounts[:-1] * (np.diff(self.episodes[index]) == 0)
            z, z0 = _accumulate(z, decay), _accumulate(z0, decay)
            z = z if sparse.issparse(z) else np.asarray(z, dtype=shift.dtype, order=layout)
        factors = Factors(x, z, d, z0, 1 - discounts, self.rewards[index], weights)
        return factors.take(range(lead, len(index))) if lead else factors

    def _lead_in(self, position: int) -> int:
        """How many earlier rows still count in the trace at this position."""
        if not self.trace:
            return 0
        first = self._episode_starts[np.searchsorted(self._episode_starts, position, side="right") - 1]
        decay = np.cumprod(self.trace * self.discounts[self.order[first:position]][::-1])
        return int(np.count_nonzero(decay > NEGLIGIBLE_DECAY))


def scale_rows(matrix: Matrix, factors: FloatArray) -> Matrix:
    """`diag(factors) @ matrix`; the matrix itself if every factor is 1."""
    if (factors == 1).all():
        return matrix
    if sparse.issparse(matrix):
        return sparse.diags_array(factors) @ matrix
    return matrix * factors[:, None].astype(matrix.dtype)


def rows_of(matrix: Matrix, index: IntArray) -> Matrix:
    """`matrix[index]`, with no copy if the rows are consecutive."""
    return matrix[index[0] : index[-1] + 1] if (np.diff(index) == 1).all() else matrix[index]


def _shifted(matrix: Matrix, index: IntArray, shift: FloatArray, layout: Layout) -> Matrix:
    rows = rows_of(matrix, index)
    return rows if sparse.issparse(rows) else np.subtract(rows, shift, dtype=shift.dtype, order=layout)


def _accumulate(rows: Matrix, decay: FloatArray) -> Matrix:
    """Eligibility traces: `z[t + 1] = decay[t] * z[t] + rows[t + 1]`."""
    if rows.ndim == 2 and not sparse.issparse(rows) and rows.shape[1] > 64:
        traces = rows.copy()
        for t in np.flatnonzero(decay).tolist():
            traces[t + 1] += float(decay[t]) * traces[t]
        return traces
    # Each round doubles the number of steps that the sum reaches back.
    step = sparse.diags_array(decay, offsets=-1, shape=(len(decay) + 1,) * 2, format="csr")
    while step.count_nonzero():
        rows = rows + step @ rows
        step = step @ step
        step.data[step.data < NEGLIGIBLE_DECAY] = 0
    return rows


def as_matrix(values: MatrixLike, name: str) -> Matrix:
    """`values` as a 2-D array in its own dtype, or a sparse array of floats. A vector is one column."""
    if sparse.issparse(values):
        matrix = sparse.csr_array(values if np.ndim(values) == 2 else sparse.coo_array(values).reshape(-1, 1))
        as_numbers(matrix.data, name)
        return matrix.astype(np.float64, copy=False)
    array = as_numbers(values, name)
    if array.ndim not in (1, 2):
        raise InvalidInputError(f"{name} has shape {array.shape}. Pass a matrix, with one row per sample.")
    return array[:, None] if array.ndim == 1 else array


def require_finite_matrix(matrix: Matrix, name: str) -> None:
    with np.errstate(invalid="ignore"):
        require_finite(matrix @ np.zeros(matrix.shape[1], dtype=matrix.dtype), name)


def as_lam(lam: object) -> float:
    if isinstance(lam, bool) or not (isinstance(lam, numbers.Real) and 0 <= float(lam) < np.inf):
        raise InvalidInputError(f"lam is {lam!r}. Pass a finite number from 0 up.")
    return float(lam)


def as_feature_pair(phi: MatrixLike, next_phi: MatrixLike) -> tuple[Matrix, Matrix]:
    """Both matrices checked, and both sparse if either is, or if they are large and nearly all zeros."""
    phi, next_phi = as_matrix(phi, "phi"), as_matrix(next_phi, "next_phi")
    if phi.shape != next_phi.shape:
        raise InvalidInputError(
            f"phi has shape {phi.shape} and next_phi {next_phi.shape}. "
            "Pass the same features of each state and of its successor, one row per transition."
        )
    if 0 in phi.shape:
        raise InvalidInputError(f"phi has shape {phi.shape}. Pass at least one transition and one feature.")
    if sparse.issparse(phi) or sparse.issparse(next_phi) or _mostly_zero(phi):
        return sparse.csr_array(phi, dtype=np.float64), sparse.csr_array(next_phi, dtype=np.float64)
    return phi, next_phi


def _mostly_zero(matrix: Matrix) -> bool:
    n, p = matrix.shape
    return bool(256 < p <= n and np.mean(matrix[:: n // 64] != 0) < 0.02)


def as_discounts(
    gamma: float | None, discounts: ArrayLike | None, terminated: ArrayLike | None, n: int
) -> FloatArray:
    """The discount of each transition: zero after termination."""
    if discounts is None:
        each = np.full(n, as_gamma(gamma))
    elif gamma is not None:
        raise InvalidInputError("Both gamma and discounts are given. Pass one of them.")
    else:
        each = as_vector(discounts, "discounts", n)
        if each.min() < 0 or each.max() > 1:
            raise InvalidInputError(
                "discounts holds values outside [0, 1]. Pass gamma ** steps for each row."
            )
    return np.where(as_flags(terminated, "terminated", n), 0.0, each)


def as_sample_weight(values: ArrayLike | None, n: int) -> FloatArray:
    if values is None:
        return np.ones(n)
    weights = as_vector(values, "sample_weight", n)
    if weights.min() < 0 or not weights.any():
        raise InvalidInputError("sample_weight is negative or all zero. Pass weights from 0 up, not all 0.")
    return weights


def as_episodes(values: ArrayLike | None, n: int) -> IntArray | None:
    """Episode ids of any type, as numbers in order of first appearance."""
    if values is None:
        return None
    ids = np.asarray(values)
    if ids.shape not in ((n,), (n, 1)):
        raise InvalidInputError(f"episodes has shape {ids.shape}. Pass one episode id for each of {n} rows.")
    _, first, inverse = np.unique(ids.ravel(), return_index=True, return_inverse=True)
    return first[inverse]


def as_trace(trace: object, episodes: IntArray | None) -> float:
    if not isinstance(trace, numbers.Real) or not 0 <= float(trace) <= 1:
        raise InvalidInputError(f"trace is {trace!r}. Pass a decay from 0 to 1.")
    if trace and episodes is None:
        raise InvalidInputError("Traces restart with each episode. Pass episodes=, an id for each row.")
    return float(trace)
