"""The estimators that penalise the projected Bellman residual: l1-PBR, l2,1-LSTD and l2,2-LSTD.

LSTD nests two problems: project the Bellman image `R + gamma Phi' theta` onto the features, then bring
`Phi theta` close to that projection. Here the first may have an l2 penalty, and the second has l1 or l2.
"""

import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from gym_lstd.checks import FloatArray
from gym_lstd.errors import InvalidInputError
from gym_lstd.solvers.estimator import Estimator
from gym_lstd.solvers.lasso import LassoEstimator
from gym_lstd.solvers.linear import (
    RANK_TOLERANCE,
    is_wide,
    least_norm,
    least_squares_form,
    ridge_multipliers,
    shifted_cholesky,
)
from gym_lstd.solvers.problem import Problem
from gym_lstd.solvers.results import Fit, Solution

_SAFE_RIDGE = 1e-8  # as a share of a Gram matrix's trace; from here a solve with it keeps eight digits

# A fit asks for its problem's design twice, and each costs a factorisation.
_DESIGNS: WeakKeyDictionary[Problem, tuple[float, tuple[FloatArray, FloatArray]]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class L1PBR(LassoEstimator):
    """Minimise `|Pi (Phi theta - R - gamma Phi' theta)|^2 / 2n + lam |theta|_1` (Geist and Scherrer, 2011).

    `Pi` projects onto the features. With more features than rows it is the identity, and this becomes
    Bellman residual minimisation, which is biased where transitions are random: prefer `L21LSTD` there.
    """

    def design(self, problem: Problem) -> tuple[FloatArray, FloatArray]:
        return projected_residual(problem, 0.0)


@dataclass(frozen=True, eq=False)
class _RidgeProjection(Estimator):
    projection_lam: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.projection_lam, numbers.Real) and 0 <= self.projection_lam < np.inf):
            raise InvalidInputError(f"projection_lam is {self.projection_lam!r}. Pass a number from 0 up.")

    def design(self, problem: Problem) -> tuple[FloatArray, FloatArray]:
        return projected_residual(problem, self.projection_lam)


@dataclass(frozen=True, eq=False)
class L21LSTD(_RidgeProjection, LassoEstimator):
    """Minimise `|Phi theta - Phi omega|^2 / 2n + lam |theta|_1` (Hoffman et al., 2011).

    omega minimises `|R + gamma Phi' theta - Phi omega|^2 / 2n + projection_lam |omega|^2 / 2`.
    """


@dataclass(frozen=True, eq=False)
class L22LSTD(_RidgeProjection):
    """Minimise `|Phi theta - Phi omega|^2 / 2n + lam |theta|^2 / 2` (Farahmand et al., 2008).

    omega minimises `|R + gamma Phi' theta - Phi omega|^2 / 2n + projection_lam |omega|^2 / 2`.
    """

    def lam_max(self, problem: Problem) -> float:
        X, y = self.design(problem)
        pull = y @ X
        return float(10 * np.sum((X @ pull) ** 2) / (pull @ pull)) if pull.any() else 0.0

    def solve_path(self, problem: Problem, lams: FloatArray, start: Fit | None = None) -> Iterator[Solution]:
        X, y = self.design(problem)
        gram = X @ X.T
        easy = lams > _SAFE_RIDGE * gram.trace()
        if easy.any():
            yield from map(Solution, ridge_multipliers(gram, y, lams[easy]) @ X)
        if easy.all():
            return
        left, singular, right = linalg.svd(X, full_matrices=False)
        pull = singular * (y @ left)
        for lam in lams[~easy]:
            yield Solution((pull / (singular**2 + lam)) @ right if lam else least_norm(X, y))


def projected_residual(problem: Problem, ridge: float) -> tuple[FloatArray, FloatArray]:
    """X and y, of at most min(n, p) rows, with `|X theta - y|^2 = |Phi (theta - omega)|^2 / n`.

    With M the Gram matrix, `theta - omega = (M + ridge)^-1 ((A + ridge) theta - b)`.
    """
    known = _DESIGNS.get(problem)
    if known is None or known[0] != ridge:
        known = _DESIGNS[problem] = ridge, _projected_residual(problem, ridge)
    return known[1]


def _projected_residual(problem: Problem, ridge: float) -> tuple[FloatArray, FloatArray]:
    if is_wide(problem):
        z, d, r = problem.factors()
        x = _standardised_features(problem, z)
        if not problem.rows.trace and (design := _without_eigenvectors(x, d, r, ridge, problem.intercept)):
            return design
        variances, mixtures = _principal(x @ x.T)
        axes = (mixtures / np.sqrt(variances)).T @ x
        rotated = (axes @ (z if problem.rows.trace else x).T) @ d
    else:
        A, _ = least_squares_form(problem)
        variances, columns = _principal(problem.gram.toarray())
        axes = columns.T
        rotated = axes @ A
    if not len(variances):
        return np.zeros((1, problem.n_features)), np.zeros(1)
    gains = np.sqrt(variances) / (variances + ridge)
    return gains[:, None] * (rotated + ridge * axes), gains * (axes @ problem.b)


def _without_eigenvectors(
    x: FloatArray, d: FloatArray, r: FloatArray, ridge: float, centred: bool
) -> tuple[FloatArray, FloatArray] | None:
    """The design where `A = x.T @ d`, unless a ridge near zero leaves it to the rank of `K = x @ x.T`.

    It is `X = d + ridge (K + ridge)^-1 (x - d)` and `y = r - ridge (K + ridge)^-1 r`. If it is found, x and d
    are overwritten.
    """
    if not ridge:
        rough = x.astype(np.float32)  # enough to prove a full rank, in half the time
        return (d, r) if lapack.spstrf((rough @ rough.T).T, overwrite_a=True)[2] == len(x) - centred else None
    gram = x @ x.T
    if ridge < _SAFE_RIDGE * gram.trace():
        return None
    inverse = lapack.dpotri(shifted_cholesky(gram, ridge), overwrite_c=True)[0]
    x -= d
    X = blas.dsymm(ridge, inverse, x.T, beta=1.0, c=d.T, side=1, overwrite_c=True).T
    return X, r - blas.dsymv(ridge, inverse, r)


def _principal(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The eigenvalues of a Gram matrix that stand above rounding error, and their eigenvectors."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > RANK_TOLERANCE * values[-1]
    return values[kept], vectors[:, kept]


def _standardised_features(problem: Problem, z: FloatArray) -> FloatArray:
    """The factor x of the Gram matrix, `M = x.T @ x`. Without traces it is z, centred in place."""
    weights = problem.rows.weights[problem.row_numbers]
    roots = np.sqrt(weights / weights.sum())
    x = problem.rows.phi[problem.row_numbers] * roots[:, None] * problem.scale if problem.rows.trace else z
    if problem.intercept:
        x = blas.dger(-1.0, roots @ x, roots, a=x.T, overwrite_a=True).T
    return np.asarray(x)
