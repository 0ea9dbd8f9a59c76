"""LASSO-TD, by the LARS-TD path and as a linear complementarity problem with warm starts."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gym_lstd.checks import FloatArray
from gym_lstd.solvers.complementarity import fixed_points
from gym_lstd.solvers.estimator import Estimator
from gym_lstd.solvers.homotopy import Homotopy, PMatrixError
from gym_lstd.solvers.lstd import LSTD
from gym_lstd.solvers.problem import Problem
from gym_lstd.solvers.results import Fit, Solution

_LAST_KNOT = 1e-9  # as a share of the first; below it rounding decides which feature enters


@dataclass(frozen=True, eq=False)
class Knots:
    """The corners of a piecewise linear path, in the units of `phi`, one row each.

    `broken` is true if the path ended early, at `lams[-1]`, because A is not a P-matrix.
    """

    lams: FloatArray
    coefs: FloatArray
    intercepts: FloatArray
    broken: bool


@dataclass(frozen=True, eq=False)
class LassoTD(Estimator):
    """Find theta that minimises `|R + gamma Phi' theta - Phi omega|^2 / 2n + lam |omega|_1` over omega.

    Without a warm start this follows the LARS-TD path down from zero (Kolter and Ng, 2009). With one, it
    solves the linear complementarity problem (Johns et al., 2010) by pivoting from the given coefficients.
    Both need A to be a P-matrix, and raise `PMatrixError` on meeting proof that it is not.
    """

    def lam_max(self, problem: Problem) -> float:
        return float(np.abs(problem.b).max())

    def fit(self, problem: Problem, warm_start: Fit | None = None) -> Fit:
        if self.lam is not None:
            return super().fit(problem, warm_start)
        breaks: list[PMatrixError] = []

        def scores_until_break(_: Estimator, problem: Problem, lams: FloatArray) -> Iterator[float]:
            # The path of the whole problem runs alongside, so that the choice is one it can reach.
            try:
                for score, _fit in zip(self.criterion(self, problem, lams), self.iter_path(problem, lams)):  # noqa: B905
                    yield score
            except PMatrixError as error:
                breaks.append(error)

        fit = Estimator.fit(replace(self, criterion=scores_until_break), problem, warm_start)
        if breaks and fit.curve is not None and fit.lam == fit.curve.lams[-1]:
            warnings.warn(f"The search for lambda was cut short. {breaks[0]}", RuntimeWarning, stacklevel=2)
        return fit

    def solve_path(self, problem: Problem, lams: FloatArray, start: Fit | None = None) -> Iterator[Solution]:
        guess = None
        if start is not None:
            guess = np.divide(start.coef, problem.scale, out=0 * start.coef, where=problem.scale > 0)
        yield from map(Solution, fixed_points(problem.A, problem.b, lams[lams > 0], guess))
        if lams[-1] == 0:
            yield from LSTD().solve_path(problem, lams[lams == 0])

    def knots(self, problem: Problem) -> Knots:
        """The whole LARS-TD path, from zero down to `lam` if that is set, or else as far as it goes."""
        top, broken = self.lam_max(problem), False
        homotopy = Homotopy(problem.A, problem.b, top, 0 * problem.b)
        pieces = []
        try:
            for piece in homotopy.move(problem.b, min(max(self.lam or 0, _LAST_KNOT * top), top)):
                pieces.append(piece)
        except PMatrixError:
            broken = True
        lams, thetas = map(np.concatenate, zip(*pieces, strict=True))
        coefs, intercepts = zip(*map(problem.unscale, thetas), strict=True)
        return Knots(lams, np.array(coefs), np.array(intercepts), broken)
