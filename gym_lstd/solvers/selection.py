"""The choice of lambda: criteria, and a search that stops once going lower cannot pay."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gym_lstd.checks import FloatArray
from gym_lstd.errors import InfeasibleError, SolverError
from gym_lstd.progress import progress_bar
from gym_lstd.solvers.problem import Fold, Problem
from gym_lstd.solvers.results import Curve, Fit


class FitsFolds(Protocol):
    """What cross-validation needs of an `Estimator`."""

    def iter_folds(self, problem: Problem, lams: FloatArray) -> Iterator[list[Fit]]: ...


@dataclass(frozen=True)
class CrossValidation:
    """The criterion that averages `score(fold, fit)` over folds, where `fit` was made on `fold.train`."""

    score: Callable[[Fold, Fit], float]

    def __call__(self, estimator: FitsFolds, problem: Problem, lams: FloatArray) -> Iterator[float]:
        for fits in estimator.iter_folds(problem, lams):
            yield float(np.mean([self.score(*pair) for pair in zip(problem.folds, fits, strict=True)]))


def _held_out_residual(fold: Fold, fit: Fit) -> float:
    return float(np.abs(fold.test.residual(fit.theta)).max())


def _whole_residual(fold: Fold, fit: Fit) -> float:
    return float(np.abs(fold.whole.residual(fit.theta)).max())


J1 = CrossValidation(_held_out_residual)
"""Equation 5 of Geist et al. (2012): `|b - A theta|_inf` on the held-out fold."""

J2 = CrossValidation(_whole_residual)
"""Equation 6 of Geist et al. (2012): `|b - A theta|_inf` on all the data, which has less variance."""


def search(lams: FloatArray, scores: Iterable[float]) -> Curve:
    """Read scores down the grid until they have turned up or levelled off, or no solution exists."""
    seen: list[float] = []
    with progress_bar("Choosing lambda", len(lams)) as bar, suppress(InfeasibleError, SolverError):
        for score in scores:
            seen.append(np.inf if np.isnan(score) else score)
            bar.update()
            if _cannot_pay(lams[: len(seen)], np.array(seen)):
                break
    return Curve(lams[: len(seen) or 1], np.array(seen or [np.inf]))


def _cannot_pay(lams: FloatArray, scores: FloatArray) -> bool:
    best = int(np.argmin(scores))
    size = abs(scores[best])
    if size == np.inf:
        return False
    rises = scores[best + 1 :] - scores[best]
    turned = len(rises) and (rises[-1] > 0.08 * size or np.count_nonzero(rises[-2:] > 0.02 * size) == 2)
    level = (
        lams[0] > 30 * lams[-1]
        and np.ptp(scores[np.count_nonzero(lams >= 30 * lams[-1]) - 1 :]) < 0.005 * size
    )
    return bool((turned and lams[-1] < lams[best] / 1.7) or level)
