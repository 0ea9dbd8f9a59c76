"""Solves with A in whichever form is cheapest: dense, sparse, or n x n when features outnumber rows."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from gym_lstd.checks import FloatArray, Matrix, is_sparse
from gym_lstd.errors import SolverError, UnsupportedError
from gym_lstd.solvers.operators import Operator, Product
from gym_lstd.solvers.problem import Problem

RANK_TOLERANCE = 1e-13  # singular values below this share of the largest are rounding error
MAX_DENSE_ENTRIES = 200_000_000
_SOLVES_PER_REDUCTION = 12  # a Hessenberg reduction costs about this many LU factorisations


def is_wide(problem: Problem) -> bool:
    """Whether A is held as two factors with fewer rows than features."""
    return isinstance(problem.A.core, Product) and problem.n_samples < problem.n_features


def require_dense_fits(rows: int, columns: int) -> None:
    """Refuse to form a matrix that would exhaust memory."""
    if rows * columns > MAX_DENSE_ENTRIES:
        raise UnsupportedError(
            f"This estimator needs a dense {rows:,} x {columns:,} matrix, past the limit of "
            f"{MAX_DENSE_ENTRIES:,} entries. Use DantzigLSTD, or fewer features."
        )


def least_squares_form(problem: Problem) -> tuple[FloatArray, FloatArray]:
    """Dense `(X, y)` with at most min(n, p) rows and `|X theta - y| = |A theta - b|` for every theta."""
    if is_wide(problem):
        z, d, r = problem.factors()
        triangle = np.linalg.qr(z.T, mode="r")
        return triangle @ d, triangle @ r
    require_dense_fits(*problem.A.shape)
    return problem.A.toarray(), problem.b


def shifted_cholesky(gram: FloatArray, ridge: float) -> FloatArray:
    """The factor of `gram + ridge I` in the upper triangle, written over `gram`."""
    gram[np.diag_indices_from(gram)] += ridge
    return np.asarray(lapack.dpotrf(gram.T, overwrite_a=True, clean=False)[0])


def ridge_multipliers(gram: FloatArray, target: FloatArray, ridges: FloatArray) -> FloatArray:
    """Solve `(gram + ridge I) x = target`, one row for each ridge, through one tridiagonal reduction."""
    if len(gram) == 1:
        return np.asarray(target / (gram[0] + ridges[:, None]))
    reflectors, diagonal, beside, sizes, _ = lapack.dsytrd(gram.T, lower=True, lwork=32 * len(gram))

    def rotate(columns: FloatArray, transpose: str) -> FloatArray:
        rest = lapack.dormqr("L", transpose, reflectors[1:, :-1], sizes, columns[1:], columns.shape[1])[0]
        return np.concatenate([columns[:1], rest])

    rotated = rotate(target[:, None], "T")
    return rotate(np.hstack([lapack.dptsv(diagonal + ridge, beside, rotated)[2] for ridge in ridges]), "N").T


def minimum_norm_solution(problem: Problem) -> FloatArray:
    """The shortest theta among those that minimise `|A theta - b|`."""
    if _is_sparse(problem.A):
        return _sparse_minimum_norm(problem.A, problem.b)
    return least_norm(*least_squares_form(problem))


def least_norm(matrix: FloatArray, target: FloatArray) -> FloatArray:
    """The same for a dense system."""
    if matrix.shape[0] == matrix.shape[1]:
        factors, pivots, singular = lapack.dgetrf(matrix)
        if not singular and lapack.dgecon(factors, np.linalg.norm(matrix, 1))[0] > 100 * RANK_TOLERANCE:
            return np.asarray(lapack.dgetrs(factors, pivots, target)[0])
    return np.asarray(linalg.lstsq(matrix, target, RANK_TOLERANCE, lapack_driver="gelsy")[0])


def shifted_solutions(problem: Problem, shifts: FloatArray) -> Iterator[FloatArray]:
    """Yield the solution of `(A + shift I) theta = b` for each positive shift."""
    if _is_sparse(problem.A):
        core, left, right = _sparse_terms(problem.A)
        for shift in shifts:
            yield _solve_updated(core + shift * sparse.eye_array(len(left)), left, right, problem.b)
    elif is_wide(problem):
        z, d, r = problem.factors()
        for multipliers in _dense_shifted(d @ z.T, r, shifts):
            yield multipliers @ z
    else:
        yield from _dense_shifted(*least_squares_form(problem), shifts)


def _dense_shifted(matrix: FloatArray, target: FloatArray, shifts: FloatArray) -> Iterator[FloatArray]:
    size = len(target)
    if len(shifts) <= _SOLVES_PER_REDUCTION:
        for shift in shifts:
            shifted = matrix.copy(order="F")
            shifted[np.diag_indices(size)] += shift
            *_, solution, singular = lapack.dgesv(shifted, target, overwrite_a=True)
            yield _regular(solution, singular, shift)
        return
    # One orthogonal reduction serves every shift, each of which then costs a banded solve in O(size^2).
    hessenberg, rotation = linalg.hessenberg(matrix, calc_q=True, check_finite=False)
    band, rotated = np.zeros((size + 2, size), order="F"), target @ rotation
    for column in range(size):
        entries = hessenberg[: column + 2, column]
        band[size - column : size - column + len(entries), column] = entries
    for shift in shifts:
        shifted = band.copy(order="F")
        shifted[size] += shift
        *_, solution, singular = lapack.dgbsv(1, size - 1, shifted, rotated, overwrite_ab=True)
        yield rotation @ _regular(solution, singular, shift)


def _regular(solution: FloatArray, singular: int, shift: float) -> FloatArray:
    if singular:
        raise SolverError(f"A + lam I is singular at lam={shift:.6g}, as can happen off-policy. Change lam.")
    return solution


def _is_sparse(A: Operator) -> bool:
    p = A.shape[0]
    return bool(is_sparse(A.core) and p > 300 and (A.core.nnz < 0.01 * p**2 or p > 6000))


def _sparse_terms(A: Operator) -> tuple[Matrix, FloatArray, FloatArray]:
    """A sparse matrix and two columns, with `A = core - left @ right.T`."""
    core = sparse.diags_array(A.row_scale) @ A.core @ sparse.diags_array(A.column_scale)
    return core, (A.row_scale * A.left)[:, None], (A.column_scale * A.right)[:, None]


def _solve_updated(core: Matrix, left: FloatArray, right: FloatArray, target: FloatArray) -> FloatArray:
    """Solve `(core - left @ right.T) x = target` by Woodbury's identity, which keeps the factors sparse."""
    try:
        solved = splu(sparse.csc_array(core)).solve(np.column_stack([target, left]))
        plain, bent = solved[:, 0], solved[:, 1:]
        return np.asarray(
            plain + bent @ np.linalg.solve(np.eye(left.shape[1]) - right.T @ bent, plain @ right)
        )
    except (RuntimeError, np.linalg.LinAlgError) as error:
        raise SolverError(
            "The system is singular at this lam, as can happen off-policy. Change lam."
        ) from error


def _sparse_minimum_norm(A: Operator, b: FloatArray) -> FloatArray:
    """Least squares with a vanishing penalty, through the augmented system, which does not square A."""
    core, left, right = _sparse_terms(A)
    tiny = 1e-10 * (abs(core).max() or 1.0) * sparse.eye_array(len(b))
    augmented = sparse.block_array([[tiny, core], [core.T, -tiny]])
    zero = np.zeros_like(left)
    lefts, rights = np.block([[left, zero], [zero, right]]), np.block([[zero, left], [right, zero]])
    return _solve_updated(augmented, lefts, rights, np.append(b, zero))[len(b) :]
