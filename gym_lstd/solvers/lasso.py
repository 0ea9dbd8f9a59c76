"""The estimators that are a lasso on some design matrix. A lasso is LASSO-TD with `A = X.T @ X`."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from scipy.linalg import blas

from gym_lstd.checks import FloatArray
from gym_lstd.errors import SolverError
from gym_lstd.solvers.complementarity import fixed_points, is_stationary
from gym_lstd.solvers.estimator import Estimator
from gym_lstd.solvers.linear import (
    is_wide,
    least_norm,
    least_squares_form,
    minimum_norm_solution,
    shifted_cholesky,
)
from gym_lstd.solvers.operators import Operator, Product
from gym_lstd.solvers.problem import Problem
from gym_lstd.solvers.results import Fit, Solution

_FIRST_STEPS = 160


@dataclass(frozen=True, eq=False)
class LassoEstimator(Estimator):
    """Minimise `|X theta - y|^2 / 2 + lam |theta|_1`, where a subclass supplies X and y."""

    @abstractmethod
    def design(self, problem: Problem) -> tuple[FloatArray, FloatArray]:
        """X and y."""

    def unpenalized_solution(self, problem: Problem) -> FloatArray:
        return least_norm(*self.design(problem))

    def lam_max(self, problem: Problem) -> float:
        X, y = self.design(problem)
        return float(np.abs(y @ X).max())

    def solve_path(self, problem: Problem, lams: FloatArray, start: Fit | None = None) -> Iterator[Solution]:
        yield from map(Solution, _lasso_solutions(*self.design(problem), lams[lams > 0]))
        if lams[-1] == 0:
            yield from repeat(Solution(self.unpenalized_solution(problem)), int(np.sum(lams == 0)))


@dataclass(frozen=True, eq=False)
class L1LSTD(LassoEstimator):
    """Minimise `|A theta - b|_2^2 + lam |theta|_1` (Pires, 2011)."""

    def lam_max(self, problem: Problem) -> float:
        return float(2 * np.abs(problem.A.T @ problem.b).max())

    def unpenalized_solution(self, problem: Problem) -> FloatArray:
        return minimum_norm_solution(problem)

    def design(self, problem: Problem) -> tuple[FloatArray, FloatArray]:
        if not is_wide(problem):
            X, y = least_squares_form(problem)
            return np.sqrt(2) * X, np.sqrt(2) * y
        z, d, r = problem.factors()
        # z may lack full rank. A ridge at the level of rounding lets Cholesky through, and changes nothing.
        gram = z @ z.T
        root = shifted_cholesky(gram, 1e-14 * gram.trace())
        X = blas.dtrmm(np.sqrt(2), root, d.T, side=1, trans_a=True, overwrite_b=True).T
        return X, np.sqrt(2) * blas.dtrmv(root, r)


def _lasso_solutions(X: FloatArray, y: FloatArray, lams: FloatArray) -> Iterator[FloatArray]:
    """Yield the solution at each decreasing positive lambda."""
    solved = 0
    with suppress(SolverError, np.linalg.LinAlgError):
        for theta in fixed_points(Operator.of(Product(X, X, np.ones(len(y)))), y @ X, lams):
            solved += 1
            yield theta
    # scikit-learn's LARS is slower and loses its way among duplicates, but goes further among near copies.
    yield from _lars_solutions(X, y, lams[solved:])


def _lars_solutions(X: FloatArray, y: FloatArray, lams: FloatArray) -> Iterator[FloatArray]:
    """Points on scikit-learn's path, each checked."""
    lam_max = float(np.abs(y @ X).max())
    knots, corners, steps, ended = np.array([lam_max]), np.zeros((X.shape[1], 1)), _FIRST_STEPS, False
    for lam in lams:
        # LARS cannot be resumed, so it runs again for longer when a reader goes past its last knot.
        while knots[-1] > lam * (1 + 1e-9) and not ended:
            knots, corners = _lars(X, y, lams[-1], lam_max, steps)
            ended, steps = len(knots) <= steps, 4 * steps
        theta = _interpolate(knots, corners, lam)
        if not is_stationary(theta, (y - X @ theta) @ X, lam, lam_max):
            raise SolverError(
                "The lasso is too ill-conditioned at so small a lam. Pass a larger one, or use DantzigLSTD."
            )
        yield theta


def _lars(
    X: FloatArray, y: FloatArray, lam: float, lam_max: float, steps: int
) -> tuple[FloatArray, FloatArray]:
    from sklearn.linear_model import lars_path

    # scikit-learn's tolerances are absolute, so the design is scaled to keep well clear of them.
    n, x_unit = len(y), np.linalg.norm(X, axis=0).max() / 1e3
    lam_unit = lam_max / 1e9
    y_unit = lam_unit / (n * x_unit)
    with warnings.catch_warnings(action="ignore"):
        alphas, _, corners = lars_path(
            X / x_unit, y / y_unit, method="lasso", alpha_min=lam / lam_unit, max_iter=steps
        )
    return alphas * lam_unit, corners * (y_unit / x_unit)


def _interpolate(knots: FloatArray, corners: FloatArray, lam: float) -> FloatArray:
    position = float(np.interp(-lam, -knots, np.arange(len(knots))))
    before, share = int(position), position % 1
    # LARS leaves rounding error in a coefficient that it has just dropped.
    pair = corners[:, before : before + 2]
    pair = np.where(np.abs(pair) > 1e-14 * np.abs(pair).max(), pair, 0)
    return np.asarray((1 - share) * pair[:, 0] + share * pair[:, -1])
