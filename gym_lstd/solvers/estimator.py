"""What every estimator shares: fitting, paths, folds and the choice of lambda."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import TypeAlias

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike

from gym_lstd.checks import FloatArray, as_vector
from gym_lstd.errors import InfeasibleError, InvalidInputError
from gym_lstd.progress import progress_bar
from gym_lstd.solvers.problem import Problem
from gym_lstd.solvers.results import Fit, Path, Solution
from gym_lstd.solvers.rows import as_lam
from gym_lstd.solvers.selection import J2, search

Criterion: TypeAlias = Callable[["Estimator", Problem, FloatArray], Iterable[float]]
"""Yields a score for each of some decreasing lambdas, lazily. The lowest score wins."""

# Shares of lam_max. A sparse truth gives a sharp optimum near the top; lower down the criterion is flat and
# each point is dear, so the steps widen from an eighth of a decade to a half.
GRID = 10.0 ** -np.concatenate([np.arange(0, 1.5, 1 / 8), np.arange(1.5, 3, 1 / 4), np.arange(3, 7.1, 1 / 2)])


@dataclass(frozen=True, eq=False)
class Estimator(ABC):
    """A regularised solver of a `Problem`. A subclass supplies `lam_max` and `solve_path`.

    Args:
        lam: the strength of regularisation; None chooses it from the data.
        criterion: what that choice minimises, such as `J2`, `J1` or a `CrossValidation` of your own.
        n_jobs: joblib workers for the folds.
    """

    lam: float | None = None
    _: KW_ONLY
    criterion: Criterion = J2
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        if self.lam is not None:
            as_lam(self.lam)
        if not callable(self.criterion):
            raise InvalidInputError(
                f"criterion is {self.criterion!r}. Pass gym_lstd.solvers.J1 or J2 itself."
            )

    @abstractmethod
    def lam_max(self, problem: Problem) -> float:
        """The top of the grid: where the solution becomes zero, or as good as zero."""

    @abstractmethod
    def solve_path(self, problem: Problem, lams: FloatArray, start: Fit | None = None) -> Iterator[Solution]:
        """Yield the solution at each of the decreasing `lams`, lazily. `start` is a hint, free to ignore."""

    def solve(self, problem: Problem, lam: float, start: Fit | None = None) -> Solution:
        """The solution that `fit` returns."""
        return next(self.solve_path(problem, np.array([lam]), start))

    def grid(self, problem: Problem) -> FloatArray:
        """The decreasing lambdas that a search may try."""
        top = self.lam_max(problem)
        return top * GRID if top else np.zeros(1)

    def fit(self, problem: Problem, warm_start: Fit | None = None) -> Fit:
        """Solve at `lam`, choosing it first if it is None. `warm_start` is a fit to a similar problem."""
        check_arguments(problem, warm_start)
        if self.lam is not None:
            return make_fit(problem, self.lam, self.solve(problem, self.lam, warm_start))
        lams = self.grid(problem)
        curve = search(lams, self.criterion(self, problem, lams))
        lam = curve.best_lam
        try:
            solution = self.solve(problem, lam, warm_start)
        except InfeasibleError as error:  # the folds could go lower than all the data can
            lam = error.min_lam
            solution = self.solve(problem, lam)
        return replace(make_fit(problem, lam, solution), curve=curve)

    def path(self, problem: Problem, lams: ArrayLike) -> Path:
        """A fit at each of `lams`, which may come in any order."""
        lams = _as_lams(lams)
        order = np.argsort(-lams, kind="stable")
        fits = {}
        with progress_bar("Solving the path", len(lams)) as bar:
            for position, fit in zip(order, self.iter_path(problem, lams[order]), strict=True):
                fits[position] = fit
                bar.update()
        return Path(tuple(fits[position] for position in range(len(lams))))

    def iter_path(self, problem: Problem, lams: ArrayLike, warm_start: Fit | None = None) -> Iterator[Fit]:
        """Yield a fit at each of the decreasing `lams`. Points that are not read cost nothing."""
        check_arguments(problem, warm_start)
        lams = _as_lams(lams)
        if (np.diff(lams) > 0).any():
            raise InvalidInputError("lams must decrease here. Sort them, or call path().")
        for lam, solution in zip(lams, self.solve_path(problem, lams, warm_start), strict=True):
            yield make_fit(problem, lam, solution)

    def iter_folds(self, problem: Problem, lams: ArrayLike) -> Iterator[list[Fit]]:
        """Yield, for each of the decreasing `lams`, the fits to the training sides of `problem.folds`."""
        lams = np.atleast_1d(lams)
        paths = [self.iter_path(fold.train, lams) for fold in problem.folds]
        with Parallel(self.n_jobs, require="sharedmem") as parallel:
            for _ in lams:
                yield parallel(delayed(next)(path) for path in paths)


def make_fit(problem: Problem, lam: float, solution: Solution) -> Fit:
    """A standardised solution in the units of the problem's features."""
    coef, intercept = problem.unscale(solution.theta)
    residual = solution.residual
    if residual is None:
        residual = float(np.abs(problem.residual(solution.theta)).max())
    return Fit(
        coef, intercept, float(lam), residual, solution.theta, solution.certificate, state=solution.state
    )


def _as_lams(values: ArrayLike) -> FloatArray:
    lams = as_vector(np.atleast_1d(values), "lams")
    if not len(lams) or lams.min() < 0:
        raise InvalidInputError(
            "lams is empty or holds a negative value. Pass one or more numbers from 0 up."
        )
    return lams


def check_arguments(problem: Problem, warm_start: Fit | None) -> None:
    if not isinstance(problem, Problem):
        raise InvalidInputError(
            f"Expected a Problem, not {type(problem).__name__}. Pass Problem(phi, rewards, next_phi, gamma)."
        )
    if warm_start is not None and not (
        isinstance(warm_start, Fit) and len(warm_start.coef) == len(problem.b)
    ):
        raise InvalidInputError("warm_start does not match this problem. Pass a Fit with the same features.")
